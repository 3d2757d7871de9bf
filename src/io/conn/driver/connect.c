/* Connections that come from no listener: outgoing and adopted ones. */
#include "base/invalid.h"
#include "base/ns.h"
#include "io/conn/driver/adopt.h"
#include "io/conn/policy/timeout.h"
#include "io/conn/state/conn.h"
#include "io/net/dial.h"
#include "io/net/socket.h"

#include <fcntl.h>

static int new_lone_conn(gyre_conn **out, gyre_loop *loop, const gyre_conn_options *options,
                         struct gyre__origin origin) {
    struct gyre__profile *profile;
    int error = gyre__profile_get(&profile, loop, options, origin);
    if (error == 0) {
        error = gyre__conn_new(out, profile);
        gyre__profile_release(profile);
    }
    return error;
}

/* ---- Outgoing ---- */

static void dialled(void *owner, struct gyre__dial_result result) {
    gyre_conn *conn = owner;
    conn->extra->dial = NULL;
    if (result.fd < 0) {
        gyre__conn_end(conn, result.lookup_failed ? GYRE_CLOSE_LOOKUP_FAILED : GYRE_CLOSE_ERROR,
                       result.error);
    } else if (gyre__conn_has_ended(conn)) {
        gyre__socket_close_with_reset(result.fd, result.is_tcp);
    } else {
        gyre__conn_trim_extra(conn);
        gyre__conn_restart_idle_and_read(conn);
        gyre__conn_attach(conn, result.fd, result.is_tcp ? GYRE__TCP : GYRE__UNIX);
    }
}

static bool can_be_dialled(const struct gyre__endpoint *endpoint) {
    return gyre__address_family(&endpoint->address) == AF_UNIX ||
           (endpoint->kind != GYRE__ENDPOINT_EVERY_INTERFACE && endpoint->port != 0);
}

static int start_dialling(gyre_conn *conn, const struct gyre__endpoint *endpoint,
                          const gyre_address *local) {
    gyre_loop *loop = gyre__conn_loop(conn);
    struct gyre__extra *extra = gyre__conn_extra(conn);
    int error = extra ? gyre__dial_start(&extra->dial, loop, endpoint, dialled, conn) : -ENOMEM;
    if (error < 0) {
        return error;
    }
    error = local ? gyre__dial_bind(extra->dial, local) : 0;
    if (error < 0) {
        gyre__dial_abandon(extra->dial);
        return error;
    }
    extra->dial_deadline =
        gyre__ns_after(gyre__loop_clock(loop), gyre__conn_options(conn)->connect_timeout);
    gyre__conn_unsettle(conn);
    return 0;
}

int gyre_connect(gyre_conn **out, gyre_loop *loop, const char *address,
                 const gyre_conn_options *conn) {
    struct gyre__endpoint endpoint;
    gyre_conn_options options;
    gyre_address local;
    int error = gyre__endpoint_parse(&endpoint, address);
    if (error == 0) {
        error = can_be_dialled(&endpoint)
                    ? gyre__options_read(&options, conn)
                    : gyre__invalid("expected an address with a host, and a port other than 0");
    }
    bool binds = error == 0 && options.local_address;
    if (binds) {
        error = gyre_address_parse(&local, options.local_address);
    }
    gyre_conn *made;
    if (error == 0) {
        error = new_lone_conn(&made, loop, &options,
                              (struct gyre__origin){.host = endpoint.host, .is_outgoing = true});
    }
    if (error != 0) {
        return error;
    }
    error = start_dialling(made, &endpoint, binds ? &local : NULL);
    if (error < 0) {
        gyre__conn_destroy(made);
    } else if (out) {
        *out = made;
    }
    return error;
}

/* ---- Adopted ---- */

int gyre__conn_prepare(gyre_conn **out, gyre_loop *loop, const gyre_conn_options *options) {
    gyre_conn_options chosen;
    int error = gyre__options_read(&chosen, options);
    return error < 0 ? error : new_lone_conn(out, loop, &chosen, (struct gyre__origin){0});
}

void gyre__conn_unprepare(gyre_conn *conn) {
    if (conn) {
        gyre__conn_destroy(conn);
    }
}

int gyre_conn_adopt(gyre_conn **out, gyre_loop *loop, int fd, const gyre_conn_options *conn) {
    gyre_address local;
    gyre_address peer;
    gyre_conn *made;
    int error = gyre__socket_inspect_stream(&local, fd);
    if (error == 0) {
        error = gyre__socket_peer_address(&peer, fd);
    }
    if (error == 0) {
        error = gyre__conn_prepare(&made, loop, conn);
    }
    if (error != 0) {
        return error;
    }
    bool is_tcp = gyre__address_family(&local) != AF_UNIX;
    gyre__socket_take_over(fd);
    if (is_tcp) {
        gyre__socket_add_tcp_defaults(fd);
    }
    gyre__conn_attach(made, fd, is_tcp ? GYRE__TCP : GYRE__UNIX);
    if (out) {
        *out = made;
    }
    return 0;
}

void gyre__conn_open_pipe(gyre_conn *conn, int fd) {
    int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
    if (mode == O_RDONLY) {
        GYRE__MOVE(conn, output, GYRE__OUTPUT_FINISHED);
    } else if (mode == O_WRONLY) {
        GYRE__MOVE(conn, input, GYRE__INPUT_ABSENT);
    }
    gyre__conn_attach(conn, fd, GYRE__PIPE);
}
