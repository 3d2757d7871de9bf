/* Connections that come from no listener: outgoing and adopted ones. */
#include "base/invalid.h"
#include "io/conn/driver/adopt.h"
#include "io/conn/driver/conns.h"
#include "io/conn/driver/driver.h"
#include "io/conn/driver/finish.h"
#include "io/conn/policy/lengths.h"
#include "io/conn/state/ending.h"
#include "io/net/dial.h"
#include "io/net/socket.h"

#include <fcntl.h>

static int new_lone_conn(gyre_conn **out, gyre_loop *loop, const gyre_conn_options *options,
                         struct gyre__origin origin) {
    struct gyre__profile *profile;
    int error = gyre__conns_profile(&profile, loop, options, origin);
    if (error == 0) {
        error = gyre__conn_new(out, profile);
        gyre__profile_release(profile);
    }
    return error;
}

/* ---- Outgoing ---- */

static void dialled(void *owner, struct gyre__dial_result result) {
    gyre_conn *conn = owner;
    enum gyre__transport_kind transport = result.is_tcp ? GYRE__TCP : GYRE__UNIX;
    conn->parts->dial = NULL;
    if (result.fd < 0) {
        gyre__conn_end(conn, result.lookup_failed ? GYRE__END_LOOKUP : GYRE__END_ERROR,
                       result.error);
    } else if (gyre__conn_has_ended(conn)) {
        gyre__transport_of(transport)->close(result.fd, GYRE__PART_RESET);
    } else {
        gyre__times_end_connect(conn);
        gyre__conn_trim_parts(conn);
        gyre__progress_restart(conn);
        gyre__conn_attach(conn, result.fd, transport);
        if (result.error < 0) {
            gyre__conn_fail(conn, result.error);
        }
    }
}

static bool can_be_dialled(const struct gyre__endpoint *endpoint) {
    return gyre__address_family(&endpoint->address) == AF_UNIX ||
           (endpoint->kind != GYRE__ENDPOINT_EVERY_INTERFACE && endpoint->port != 0);
}

static int start_dialling(gyre_conn *conn, const struct gyre__endpoint *endpoint,
                          const gyre_address *local) {
    gyre_loop *loop = gyre__conn_loop(conn);
    int error = gyre__times_begin_connect(conn);
    if (error == 0) {
        error = gyre__dial_start(&conn->parts->dial, loop, endpoint, dialled, conn);
    }
    if (error != 0) {
        return error;
    }
    error = local ? gyre__dial_bind(conn->parts->dial, local) : 0;
    if (error < 0) {
        gyre__dial_abandon(conn->parts->dial);
        return error;
    }
    gyre__conn_unsettle(conn);
    return 0;
}

int gyre_connect(gyre_conn **out, gyre_loop *loop, const char *address,
                 const gyre_conn_options *conn) {
    struct gyre__endpoint endpoint;
    gyre_address local;
    int error = gyre__endpoint_parse(&endpoint, address);
    if (error == 0 && !can_be_dialled(&endpoint)) {
        error = gyre__invalid("expected an address with a host, and a port other than 0");
    }
    bool binds = error == 0 && conn && conn->local_address;
    if (binds) {
        error = gyre_address_parse(&local, conn->local_address);
    }
    gyre_conn *made;
    if (error == 0) {
        error = new_lone_conn(&made, loop, conn,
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
    return new_lone_conn(out, loop, options,
                         (struct gyre__origin){.has_no_default_timeouts = true});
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
        error = new_lone_conn(&made, loop, conn, (struct gyre__origin){0});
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

void gyre__conn_open_pipe(gyre_conn *conn, int fd, int mode) {
    if (mode == O_RDONLY) {
        GYRE__MOVE(conn, output, GYRE__OUTPUT_ABSENT);
    } else if (mode == O_WRONLY) {
        GYRE__MOVE(conn, input, GYRE__INPUT_ABSENT);
    }
    gyre__conn_attach(conn, fd, GYRE__PIPE);
}
