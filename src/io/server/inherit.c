/* The option `inherit`: which of the sockets that were passed to this process a listener takes. */
#include "base/invalid.h"
#include "io/net/match.h"
#include "io/net/socket.h"
#include "io/server/handover.h"

#include <errno.h>
#include <string.h>

enum {
    LONGEST_NAME = 255
};

bool gyre__is_inherit_name(const char *name) {
    size_t len = strlen(name);
    return len > 0 && len <= LONGEST_NAME && !strchr(name, ':');
}

/* Passes over what is not a listening stream socket. */
static int consider(struct gyre__listen_sockets *sockets, const struct gyre__passed *passed) {
    if (!gyre__passed_is_unclaimed(passed)) {
        return 0;
    }
    int error = gyre__listen_sockets_borrow(sockets, passed->fd, passed->origin, passed->name,
                                            passed->name_len);
    gyre__explain(NULL);
    return error == -ENOMEM ? error : 0;
}

static int bind_copies(struct gyre__listen_sockets *sockets, size_t copies, const char *address,
                       const gyre_listen_options *options) {
    int error = gyre__listen_sockets_bind(sockets, address, options);
    return error < 0 ? error : gyre__listen_sockets_multiply(sockets, copies, address, options);
}

/* ---- From a predecessor ---- */

static bool has_host(const struct gyre__listen_sockets *sockets, const gyre_address *address) {
    for (size_t i = 0; i < sockets->count; i++) {
        if (gyre__same_host(&sockets->each[i]->binding.address, address)) {
            return true;
        }
    }
    return false;
}

/* For all_addresses, where the name has more of them than the predecessor served. */
static int bind_the_rest(struct gyre__listen_sockets *sockets, size_t copies,
                         const struct gyre__address_pattern *pattern,
                         const gyre_listen_options *options) {
    int error = 0;
    for (const struct addrinfo *each = pattern->found; each && error == 0; each = each->ai_next) {
        gyre_address address = gyre__address_from(each->ai_addr, each->ai_addrlen);
        if (has_host(sockets, &address)) {
            continue;
        }
        char text[GYRE_ADDRESS_TEXT_SIZE];
        struct gyre__listen_sockets more = {0};
        gyre__address_set_port(&address, pattern->endpoint.port);
        error = bind_copies(&more, copies, gyre_address_format(text, &address), options);
        if (error == 0) {
            error = gyre__listen_sockets_append(sockets, &more);
        } else if (error == -EAFNOSUPPORT || error == -EADDRNOTAVAIL) {
            error = 0; /* this host does not have it */
        }
        gyre__listen_sockets_truncate(&more, 0);
    }
    return error;
}

/* Takes those that the predecessor had bound, if they are where this process is told to listen. */
static int borrow_matching(struct gyre__listen_sockets *sockets, size_t copies, const char *address,
                           const gyre_listen_options *options, const struct gyre__passed *passed,
                           const struct gyre__passed *end) {
    struct gyre__address_pattern pattern;
    int error = gyre__address_pattern_open(&pattern, address);
    for (; passed < end && error == 0; passed++) {
        if (passed->origin == GYRE__SOCKET_INHERITED &&
            gyre__address_pattern_matches(&pattern, &passed->address, passed->fd)) {
            error = consider(sockets, passed);
        }
        if (sockets->count > 0) { /* port 0 stands for one port, and not for all */
            pattern.endpoint.port = (uint16_t)gyre_address_port(&sockets->each[0]->binding.address);
        }
    }
    if (error == 0 && sockets->count > 0 && options->all_addresses) {
        error = bind_the_rest(sockets, copies, &pattern, options);
    }
    gyre__address_pattern_close(&pattern);
    return error;
}

static int borrow_from_predecessor(struct gyre__listen_sockets *sockets,
                                   struct gyre__passed_cache *cache, size_t copies,
                                   const char *address, const gyre_listen_options *options) {
    const struct gyre__passed *passed;
    int count = gyre__passed_find(&passed, cache, GYRE__PREDECESSOR, options->inherit);
    int error = count < 0 ? count : 0;
    bool has_bound = false;
    for (int i = 0; i < count; i++) {
        has_bound |= passed[i].origin == GYRE__SOCKET_INHERITED;
    }
    if (has_bound && address) {
        error = borrow_matching(sockets, copies, address, options, passed, passed + count);
    }
    /* Where a supervisor's socket listens is the supervisor's choice. */
    for (int i = 0; i < count && error == 0; i++) {
        if (passed[i].origin == GYRE__SOCKET_ADOPTED || !address) {
            error = consider(sockets, &passed[i]);
        }
    }
    return error;
}

/* ---- From a supervisor ---- */

static bool has_connection(struct gyre__passed_cache *cache, const char *name) {
    const struct gyre__passed *passed;
    int count = gyre__passed_find(&passed, cache, GYRE__SUPERVISOR, name);
    for (int i = 0; i < count; i++) {
        gyre_address address;
        if (gyre__socket_inspect_stream(&address, passed[i].fd) == 0 &&
            gyre__socket_peer_address(&address, passed[i].fd) == 0) {
            return true;
        }
    }
    return false;
}

static int borrow_from_supervisor(struct gyre__listen_sockets *sockets,
                                  struct gyre__passed_cache *cache, const char *name) {
    const struct gyre__passed *passed;
    int count = gyre__passed_find(&passed, cache, GYRE__SUPERVISOR, name);
    int error = count < 0 ? count : 0;
    for (int i = 0; i < count && error == 0; i++) {
        error = consider(sockets, &passed[i]);
    }
    /* Unless told otherwise, systemd gives such a socket the name "connection". */
    if (error == 0 && sockets->count == 0 &&
        (has_connection(cache, name) || has_connection(cache, "connection"))) {
        error = gyre__invalid("the supervisor passed a connection in place of a listening socket; "
                              "set Accept=no in the socket unit");
    }
    return error;
}

int gyre__listen_sockets_inherit_or_bind(struct gyre__listen_sockets *sockets,
                                         struct gyre__passed_cache *cache, size_t copies,
                                         const char *address, const gyre_listen_options *options) {
    int error =
        options->inherit ? borrow_from_predecessor(sockets, cache, copies, address, options) : 0;
    if (error == 0 && sockets->count == 0 && options->inherit) {
        error = borrow_from_supervisor(sockets, cache, options->inherit);
    }
    return error < 0 || sockets->count > 0 ? error : bind_copies(sockets, copies, address, options);
}
