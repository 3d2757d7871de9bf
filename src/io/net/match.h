/* Whether a socket that is bound already is one that binding some text could have made. */
#ifndef GYRE_IO_NET_MATCH_H
#define GYRE_IO_NET_MATCH_H

#include "io/net/address.h"

struct gyre__address_pattern {
    struct gyre__endpoint endpoint; /* port 0 matches any */
    struct addrinfo *found;         /* the addresses of a name, or NULL */
};

/* Looks a name up, and so may block. Errors as for gyre__endpoint_parse and its lookup. */
int gyre__address_pattern_open(struct gyre__address_pattern *out, const char *text);
void gyre__address_pattern_close(struct gyre__address_pattern *pattern);

/* `address` is the one that `fd` is bound to. */
bool gyre__address_pattern_matches(const struct gyre__address_pattern *pattern,
                                   const gyre_address *address, int fd);

/* The same IP address, whatever the ports, or the same Unix name. */
bool gyre__same_host(const gyre_address *a, const gyre_address *b);

#endif
