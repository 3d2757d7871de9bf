/* What sets one connection apart from its profile: options of its own, and the extra block. */
#include "io/conn/policy/timeout.h"
#include "io/conn/state/conn.h"
#include "io/net/socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

struct gyre__extra *gyre__conn_extra(gyre_conn *conn) {
    if (!conn->extra) {
        conn->extra = malloc(sizeof *conn->extra);
        if (conn->extra) {
            *conn->extra = (struct gyre__extra){.conn = conn, .lengths = conn->profile->lengths};
        }
    }
    return conn->extra;
}

static bool has_rates(const gyre_conn_options *options) {
    return options->min_read_rate != 0 || options->min_write_rate != 0;
}

void gyre__conn_trim_extra(gyre_conn *conn) {
    const struct gyre__extra *extra = conn->extra;
    if (!extra->dial && !extra->calls && !extra->stack && !extra->is_relayed &&
        extra->drain_allowance == 0 && !gyre__linked(&extra->room_link) &&
        !has_rates(gyre__conn_options(conn)) &&
        memcmp(&extra->lengths, &conn->profile->lengths, sizeof extra->lengths) == 0) {
        free(conn->extra);
        conn->extra = NULL;
    }
}

int gyre__conn_provide_for(gyre_conn *conn, const gyre_conn_options *options) {
    return !has_rates(options) || gyre__conn_extra(conn) ? 0 : -ENOMEM;
}

int gyre_conn_set_options(gyre_conn *conn, const gyre_conn_options *options) {
    gyre_conn_options chosen;
    struct gyre__profile *profile;
    struct gyre__profile *former = conn->profile;
    int error = gyre__conn_has_ended(conn) ? -EPIPE : gyre__options_read(&chosen, options);
    if (error == 0) {
        error = gyre__conn_provide_for(conn, &chosen);
    }
    if (error == 0) {
        error = gyre__profile_get(&profile, former->loop, &chosen, former->origin);
    }
    if (error != 0) {
        return error;
    }
    conn->profile = profile;
    if (!gyre__options_equal(&chosen, &former->options)) { /* or on_data could spin */
        conn->due |= GYRE__DUE_OFFER;
    }
    if (chosen.notsent_lowat != former->options.notsent_lowat) {
        gyre__conn_apply_notsent_lowat(conn);
    }
    gyre__profile_release(former);

    gyre__conn_restart_times(conn);
    if (chosen.no_throttle) {
        gyre__conn_let_input_go(conn, GYRE__THROTTLED);
    }
    gyre__conn_apply_marks(conn);
    gyre__conn_unsettle(conn);
    return 0;
}

void gyre__conn_apply_notsent_lowat(const gyre_conn *conn) {
    if (conn->handle.fd >= 0 && conn->transport == GYRE__TCP) {
        (void)gyre__socket_set(conn->handle.fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT,
                               (int)gyre__conn_options(conn)->notsent_lowat);
    }
}
