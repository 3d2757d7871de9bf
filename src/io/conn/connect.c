/* Connections that come from no listener: outgoing and adopted ones. */
#include "base/ns.h"
#include "io/conn/conn.h"
#include "io/net/socket.h"

#include <errno.h>
#include <stdlib.h>

static void free_family(struct gyre__family *family) {
    free(family);
}

static int new_lone_conn(gyre_conn **out, gyre_loop *loop, const gyre_conn_options *options,
                         size_t options_size) {
    struct gyre__family *family = malloc(sizeof *family);
    if (!family) {
        return -ENOMEM;
    }
    int error = gyre__family_init(family, loop, options, options_size);
    if (error == 0) {
        family->member_left = free_family;
        error = gyre__conn_new(out, family);
    }
    if (error != 0) {
        free(family);
    }
    return error;
}

static void dialled(void *owner, struct gyre__dial_result result) {
    gyre_conn *conn = owner;
    free(conn->connecting);
    conn->connecting = NULL;
    if (result.fd < 0) {
        gyre__conn_end(conn, result.lookup_failed ? GYRE_CLOSE_LOOKUP_FAILED : GYRE_CLOSE_ERROR,
                       result.error);
    } else if (conn->ended) {
        gyre__socket_close_with_reset(result.fd, result.is_tcp);
    } else {
        gyre__conn_restart_idle_and_read(conn);
        gyre__conn_attach(conn, result.fd, result.is_tcp);
    }
}

static bool can_be_dialled(const struct gyre__endpoint *endpoint) {
    return gyre__address_family(&endpoint->address) == AF_UNIX ||
           (endpoint->kind != GYRE__ENDPOINT_EVERY_INTERFACE && endpoint->port != 0);
}

static int start_dialling(gyre_conn *conn, const struct gyre__endpoint *endpoint) {
    gyre_loop *loop = gyre__conn_loop(conn);
    struct gyre__connecting *connecting = malloc(sizeof *connecting);
    if (!connecting) {
        return -ENOMEM;
    }
    int error = gyre__dial_start(&connecting->dial, loop, endpoint, dialled, conn);
    if (error < 0) {
        free(connecting);
        return error;
    }
    connecting->deadline =
        gyre__ns_after(gyre__clock_read(&loop->clock), gyre__conn_options(conn)->connect_timeout);
    conn->connecting = connecting;
    gyre__conn_unsettle(conn);
    return 0;
}

int gyre_connect_sized(gyre_conn **out, gyre_loop *loop, const char *address,
                       const gyre_conn_options *conn, size_t conn_size) {
    struct gyre__endpoint endpoint;
    int error = gyre__endpoint_parse(&endpoint, address);
    if (error < 0) {
        return error;
    }
    if (!can_be_dialled(&endpoint)) {
        return -EINVAL;
    }
    gyre_conn *made;
    error = new_lone_conn(&made, loop, conn, conn_size);
    if (error != 0) {
        return error;
    }
    made->family->throttles = false; /* if both ends throttled, each could wait for the other */
    error = start_dialling(made, &endpoint);
    if (error < 0) {
        gyre__conn_destroy(made);
    } else if (out) {
        *out = made;
    }
    return error;
}

int gyre_conn_adopt_sized(gyre_conn **out, gyre_loop *loop, int fd, const gyre_conn_options *conn,
                          size_t conn_size) {
    gyre_address local;
    gyre_address peer;
    gyre_conn *made;
    int error = gyre__socket_inspect_stream(&local, fd);
    if (error == 0) {
        error = gyre__socket_peer_address(&peer, fd);
    }
    if (error == 0) {
        error = new_lone_conn(&made, loop, conn, conn_size);
    }
    if (error != 0) {
        return error;
    }
    bool is_tcp = gyre__address_family(&local) != AF_UNIX;
    gyre__socket_take_over(fd);
    if (is_tcp) {
        gyre__socket_set_tcp_defaults(fd);
    }
    gyre__conn_attach(made, fd, is_tcp);
    if (out) {
        *out = made;
    }
    return 0;
}
