/* Reading and replacing the options of a live connection. */
#include "io/conn/driver/conns.h"
#include "io/conn/policy/bandwidth.h"
#include "io/conn/policy/lengths.h"
#include "io/conn/stream/congestion.h"

static gyre_ns own_or(gyre_ns own, gyre_ns shared, gyre_ns given) {
    if (own == shared) {
        return given;
    }
    return own > 0 ? own : 1; /* in the options, 0 would mean the default */
}

void gyre_conn_get_options(gyre_conn_options *out, const gyre_conn *conn) {
    const struct gyre__lengths *own = gyre__lengths_of(conn);
    const struct gyre__lengths *shared = &conn->profile->lengths;
    *out = *gyre__conn_options(conn);
    gyre_ns *periods[] = {
        [GYRE_TIMEOUT_IDLE] = &out->idle_timeout,
        [GYRE_TIMEOUT_READ] = &out->read_timeout,
        [GYRE_TIMEOUT_WRITE] = &out->write_timeout,
    };
    for (gyre_timeout which = GYRE_TIMEOUT_IDLE; which <= GYRE_TIMEOUT_WRITE; which++) {
        *periods[which] = own_or(own->period[which], shared->period[which], *periods[which]);
    }
    out->linger_timeout = own_or(own->linger, shared->linger, out->linger_timeout);
}

int gyre_conn_set_options(gyre_conn *conn, const gyre_conn_options *options) {
    const struct gyre__transport *transport = gyre__conn_transport(conn);
    struct gyre__profile *former = conn->profile;
    struct gyre__profile *profile = NULL;
    int error = gyre__conn_has_ended(conn)
                    ? -EPIPE
                    : gyre__conns_profile(&profile, former->loop, options, former->origin);
    if (error == 0) {
        error = gyre__times_provide(conn, options);
    }
    if (error == 0) {
        error = gyre__bandwidth_provide(conn, options);
    }
    if (error != 0) {
        gyre__profile_release(profile);
        return error;
    }
    if (!gyre__options_same_bandwidth(options, &former->options)) {
        gyre__bandwidth_let_go(conn);
    }
    conn->profile = profile;
    conn->offer_due |= !gyre__options_equal(options, &former->options); /* or on_data could spin */
    if (options->notsent_lowat != former->options.notsent_lowat && conn->handle.fd >= 0 &&
        transport->limit_unsent) {
        transport->limit_unsent(conn->handle.fd, options->notsent_lowat);
    }
    gyre__profile_release(former);

    gyre__times_restart(conn);
    gyre__conn_review_congestion(conn);
    gyre__conn_unsettle(conn);
    return 0;
}
