/* Parses the header of the PROXY protocol, as HAProxy's proxy-protocol.txt defines it. */
#ifndef GYRE_FILTER_PROXY_HEADER_H
#define GYRE_FILTER_PROXY_HEADER_H

#include <gyre/address.h>

enum {
    GYRE__PROXY_MAX_V1 = 107,
    GYRE__PROXY_MAX_V2 = 16 * 1024,
};

/* Part of the input. */
struct gyre__proxy_span {
    const uint8_t *bytes;
    size_t len;
};

struct gyre__proxy_header {
    size_t size;
    bool has_addresses;
    gyre_address peer;
    gyre_address local;
    struct gyre__proxy_span tlvs;
    const char *fault; /* a fixed text */
};

/* Reads a header from the start of the input.
 * -EAGAIN: more is needed. -EPROTO, -EMSGSIZE: no more could help, and `fault` says why. */
int gyre__proxy_parse(struct gyre__proxy_header *out, const uint8_t *bytes, size_t len);

/* As gyre_proxy_tlv, in a header's `tlvs`. */
bool gyre__proxy_find_tlv(struct gyre__proxy_span *out, struct gyre__proxy_span tlvs, uint8_t type);

#endif
