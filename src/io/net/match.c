#include "io/net/match.h"
#include "io/net/socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

int gyre__address_pattern_open(struct gyre__address_pattern *out, const char *text) {
    out->found = NULL;
    int error = gyre__endpoint_parse(&out->endpoint, text);
    if (error == 0 && out->endpoint.kind == GYRE__ENDPOINT_NAME) {
        error = gyre__endpoint_look_up(&out->found, &out->endpoint, SOCK_STREAM);
    }
    return error;
}

void gyre__address_pattern_close(struct gyre__address_pattern *pattern) {
    if (pattern->found) {
        freeaddrinfo(pattern->found);
    }
}

bool gyre__same_host(const gyre_address *a, const gyre_address *b) {
    if (gyre__address_family(a) != gyre__address_family(b)) {
        return false;
    }
    const char *path = gyre__address_path(a);
    const char *other_path = gyre__address_path(b);
    if (path || other_path) {
        return path && other_path && strcmp(path, other_path) == 0;
    }
    gyre_address moved = *a;
    if (gyre__address_family(a) != AF_UNIX) {
        gyre__address_set_port(&moved, (uint16_t)gyre_address_port(b));
    }
    return a->length == b->length && memcmp(&moved.storage, &b->storage, b->length) == 0;
}

static bool is_ipv6_any(const gyre_address *address) {
    const struct sockaddr_in6 v6 = {.sin6_family = AF_INET6};
    const gyre_address any = gyre__address_from(&v6, sizeof v6);
    return gyre__same_host(address, &any);
}

/* `:80` and `[::]:80` give the same address, and differ only in this option. */
static bool is_dual_stack(const gyre_address *address, int fd) {
    int v6_only = 1;
    return is_ipv6_any(address) &&
           getsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &v6_only, &(socklen_t){sizeof v6_only}) == 0 &&
           !v6_only;
}

/* On a host without IPv6, that is what `:80` binds. */
static bool is_ipv4_any(const gyre_address *address) {
    const struct sockaddr_in v4 = {.sin_family = AF_INET};
    const gyre_address any = gyre__address_from(&v4, sizeof v4);
    return gyre__same_host(address, &any);
}

static bool host_lacks_ipv6(void) {
    int fd = gyre__socket_open(AF_INET6, SOCK_STREAM);
    if (fd >= 0) {
        close(fd);
    }
    return fd == -EAFNOSUPPORT;
}

bool gyre__address_pattern_matches(const struct gyre__address_pattern *pattern,
                                   const gyre_address *address, int fd) {
    const struct gyre__endpoint *endpoint = &pattern->endpoint;
    if (endpoint->port != 0 && endpoint->port != gyre_address_port(address)) {
        return false;
    }
    if (endpoint->kind == GYRE__ENDPOINT_EVERY_INTERFACE) {
        return is_dual_stack(address, fd) || (is_ipv4_any(address) && host_lacks_ipv6());
    }
    for (const struct addrinfo *each = pattern->found; each; each = each->ai_next) {
        gyre_address named = gyre__address_from(each->ai_addr, each->ai_addrlen);
        if (gyre__same_host(&named, address)) {
            return true;
        }
    }
    return !pattern->found && gyre__same_host(&endpoint->address, address) &&
           !is_dual_stack(address, fd);
}
