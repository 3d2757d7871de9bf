/* The PROXY protocol, versions 1 and 2, by which a load balancer names the client that it relays.
 *
 *     gyre_conn_options conn = {.filters = {gyre_proxy_filter()}, .on_ready = ...};
 *
 * Whoever sends the header is believed, so let only your own proxies reach such a listener. */
#ifndef GYRE_PROXY_H
#define GYRE_PROXY_H

#include <gyre/conn.h>

GYRE_BEGIN_DECLS

/* A filter that requires the header, reads it and then passes all bytes unchanged. From on_ready
 * on, the connection's peer and local addresses are those that the proxy saw. A LOCAL or UNKNOWN
 * header, or one of no stated family, leaves them as they are. In version 1 the two may be of
 * different families, as nginx sends them from behind another proxy. A CRC32C is checked if there
 * is one.
 *
 * Without a valid header nothing is sent, and the connection ends with GYRE_CLOSE_FILTER and a
 * reason in gyre_conn_failure. -EPROTO: the header is missing, wrong or cut short. -EMSGSIZE: it is
 * over 107 bytes in version 1, or 16 KiB in version 2. handshake_timeout limits the wait.
 *
 * Any thread. The filter is static, so there is nothing to free. */
GYRE_API const gyre_filter *gyre_proxy_filter(void);

/* Finds the first TLV of this type in a version 2 header, such as 0x02 for the host name that the
 * client asked for. Types 0x21 to 0x2F are looked for inside the SSL TLV, 0x20, whose first five
 * bytes say whether a certificate was verified. `*value` is not terminated, and is valid until
 * on_close returns. Loop thread only.
 * -ENOENT: there is none, or no header yet. A header that leaves the addresses alone has none. */
GYRE_API int gyre_proxy_tlv(const void **value, size_t *len, const gyre_conn *conn, uint8_t type);

GYRE_END_DECLS

#endif
