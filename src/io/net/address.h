/* From the text of an address to socket addresses. */
#ifndef GYRE_IO_NET_ADDRESS_H
#define GYRE_IO_NET_ADDRESS_H

#include <gyre/address.h>
#include <netdb.h>

enum {
    GYRE__MAX_HOST_NAME = 253
};

enum gyre__endpoint_kind {
    GYRE__ENDPOINT_ADDRESS,
    GYRE__ENDPOINT_NAME,
    GYRE__ENDPOINT_EVERY_INTERFACE,
};

/* What the text says, before any lookup. */
struct gyre__endpoint {
    enum gyre__endpoint_kind kind;
    uint16_t port;
    gyre_address address;               /* GYRE__ENDPOINT_ADDRESS */
    char host[GYRE__MAX_HOST_NAME + 1]; /* GYRE__ENDPOINT_NAME */
};

/* Errors as listed in <gyre/address.h>. */
int gyre__endpoint_parse(struct gyre__endpoint *out, const char *text);

/* Looks a name up, and blocks. Any thread. The list is not empty; pass it to freeaddrinfo.
 * -ENXIO: no such name. -EAGAIN: the resolver failed for now. -EMFILE, -ENFILE, -ENOMEM. */
int gyre__endpoint_look_up(struct addrinfo **out, const struct gyre__endpoint *endpoint,
                           int socket_type);

size_t gyre__count_addresses(const struct addrinfo *found);

gyre_address gyre__address_from(const void *socket_address, socklen_t length);

/* For an IP address. */
void gyre__address_set_port(gyre_address *address, uint16_t port);

static inline int gyre__address_family(const gyre_address *address) {
    return address->storage.ss_family;
}

static inline const struct sockaddr *gyre__sockaddr(const gyre_address *address) {
    return (const struct sockaddr *)&address->storage;
}

/* The file behind a Unix address; NULL for an abstract or unnamed one, or another family. */
const char *gyre__address_path(const gyre_address *address);

#endif
