#include "io/conn/driver/expiry.h"
#include "io/conn/policy/bandwidth.h"
#include "io/conn/policy/lengths.h"
#include "io/conn/policy/timeout.h"

static bool is_kept_by_user(gyre_conn *conn, enum gyre__cause cause) {
    bool (*on_timeout)(gyre_conn *, gyre_timeout) = gyre__conn_options(conn)->on_timeout;
    gyre_timeout which;
    bool keeps = false;
    if (on_timeout && gyre__timeout_can_be_forgiven(&which, cause)) {
        GYRE__TIMED(gyre__conn_loop(conn), "on_timeout", on_timeout,
                    keeps = on_timeout(conn, which));
    }
    return keeps;
}

/* Once the peer has all the output, a stream that was cut gets its reset, and a whole one lingers.
 */
static void look_for_delivery(gyre_conn *conn) {
    (void)gyre__progress_look_at_output(conn);
    if (gyre__conn_output_outstanding(conn)) {
        return;
    }
    if (conn->cause == GYRE__END_CUT) {
        gyre__conn_end(conn, GYRE__END_CUT, 0);
    } else {
        GYRE__MOVE(conn, life, GYRE__LIFE_LINGERING);
        gyre__progress_restart(conn);
        conn->since[GYRE_TIMEOUT_WRITE] = conn->since[GYRE_TIMEOUT_READ];
    }
}

void gyre__conn_act_on_timeouts(gyre_conn *conn) {
    if (gyre__conn_is_paced(conn)) {
        gyre__bandwidth_wake(conn);
    }
    if (gyre__timeout_awaits_delivery(conn)) {
        look_for_delivery(conn);
    }
    for (enum gyre__cause cause; !gyre__conn_has_ended(conn) && !conn->is_moving &&
                                 (cause = gyre__timeout_expired(conn)) != GYRE__NO_CAUSE;) {
        if (is_kept_by_user(conn, cause)) {
            gyre__timeout_forgive(conn, cause);
        } else if (!gyre__conn_has_ended(conn)) {
            gyre__conn_end(conn, cause, 0);
        }
    }
}

void gyre__conn_set_timer(gyre_conn *conn) {
    gyre__progress_sync(conn);
    if (conn->cause == GYRE__END_CUT && gyre__timeout_awaits_delivery(conn)) {
        look_for_delivery(conn);
    }
    if (gyre__conn_has_ended(conn)) {
        return;
    }
    gyre_ns next = gyre__timeout_next(conn);
    if (next == GYRE_NEVER) {
        gyre_timer_stop(gyre__conn_loop(conn), &conn->timer);
    } else if (!gyre_timer_pending(&conn->timer) || gyre__timer_deadline(&conn->timer) != next) {
        gyre_timer_start_at(gyre__conn_loop(conn), &conn->timer, next);
    }
}

void gyre_conn_set_timeout(gyre_conn *conn, gyre_timeout which, gyre_ns length) {
    if (!gyre__conn_has_ended(conn) && gyre__times_set(conn, which, length) < 0) {
        gyre__conn_end(conn, GYRE__END_ERROR, -ENOMEM);
    }
    gyre__conn_unsettle(conn);
}
