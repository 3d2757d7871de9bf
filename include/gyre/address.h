/* Addresses. Everything here works from any thread.
 *
 * gyre takes addresses as text, ignoring white space around it:
 *
 *   127.0.0.1:80   [::1]:80   [fe80::1%eth0]:80
 *   host:80        a name to look up
 *   :80            every interface, IPv4 and IPv6; for binding only
 *   unix:/path     a Unix socket; unix:@name for an abstract one
 *
 * To bind, port 0 picks a free port. Every call that takes such text can fail with
 *
 *   -EINVAL        the text has none of these forms
 *   -ERANGE        the port is above 65535
 *   -ENAMETOOLONG  the path is over 107 bytes, or the name over 253 */
#ifndef GYRE_ADDRESS_H
#define GYRE_ADDRESS_H

#include <gyre/base.h>
#include <sys/socket.h>

GYRE_BEGIN_DECLS

/* Private: where a datagram from `peer` arrived, so that its reply can leave from there. */
struct gyre__arrival {
    unsigned char peer[28]; /* a copy, so that changing the address voids the rest */
    unsigned char ip[16];
    uint32_t interface_index;
    uint16_t family;
    uint16_t port;
};

/* A socket address, as the kernel takes it. Copy it freely, but if you fill one in yourself, zero
 * it first. */
typedef struct gyre_address {
    struct sockaddr_storage storage; /* a sockaddr_in, sockaddr_in6 or sockaddr_un */
    socklen_t length;                /* how many bytes of `storage` are in use */
    struct gyre__arrival arrival;    /* private */
} gyre_address;

/* Room for any address as text, with its terminator. */
#define GYRE_ADDRESS_TEXT_SIZE 128

/* Reads a numeric or Unix address. It looks nothing up, so `host:80` and `:80` give -EINVAL.
 * -EMFILE: there is no descriptor for finding an interface by name, as in %eth0. */
GYRE_API int gyre_address_parse(gyre_address *out, const char *text);

/* Writes `address` into `text` and returns `text`. An IPv4 peer of an IPv6 socket is shown as
 * IPv4. A peer chooses its own Unix path, so bytes outside printable ASCII are shown as `?`. */
GYRE_API const char *gyre_address_format(char text[GYRE_ADDRESS_TEXT_SIZE],
                                         const gyre_address *address);

/* The port, or 0 for a Unix address. */
GYRE_API int gyre_address_port(const gyre_address *address);

GYRE_END_DECLS

#endif
