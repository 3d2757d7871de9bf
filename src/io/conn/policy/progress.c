/* Notes a connection's progress, for its timeouts and minimum rates. Only evidence about this very
 * connection counts. */
#include "base/lesser.h"
#include "base/ns.h"
#include "io/conn/policy/timeout.h"
#include "io/conn/state/stack.h"
#include "io/net/socket.h"

enum {
    /* A steady reader frees about this much at a time, and shows no progress in between. */
    WRITE_CREDIT = 256 * 1024
};

/* ---- Rates ---- */

static gyre_ns time_for(size_t len, uint32_t rate) {
    return (gyre_ns)(gyre__lesser(len, UINT32_MAX) * (uint64_t)GYRE_SEC(1) / rate);
}

static void pay_for_writing(gyre_conn *conn, size_t len, gyre_ns now) {
    uint32_t rate = gyre__conn_options(conn)->min_write_rate;
    if (rate != 0) {
        gyre_ns *paid_until = &conn->extra->write_paid_until;
        *paid_until = gyre__ns_min(gyre__ns_after(*paid_until, time_for(len, rate)),
                                   gyre__ns_after(now, time_for(WRITE_CREDIT, rate)));
    }
}

/* The peer owed nothing until now. */
static void restart_writing(gyre_conn *conn, gyre_ns now) {
    conn->since[GYRE_TIMEOUT_WRITE] = now;
    if (conn->extra) {
        conn->extra->write_paid_until = gyre__ns_max(conn->extra->write_paid_until, now);
    }
}

/* ---- Input ---- */

static void note_input(gyre_conn *conn, gyre_ns now) {
    conn->since[GYRE_TIMEOUT_IDLE] = now;
    conn->since[GYRE_TIMEOUT_READ] = now;
}

void gyre__conn_restart_idle_and_read(gyre_conn *conn) {
    gyre_ns now = gyre__conn_now(conn);
    note_input(conn, now);
    if (conn->extra) {
        conn->extra->read_paid_until = now;
    }
}

void gyre__conn_time_received(gyre_conn *conn, size_t len, gyre_ns now) {
    note_input(conn, now);
    if (conn->extra && gyre__conn_options(conn)->min_read_rate != 0) {
        gyre_ns worth = time_for(len, gyre__conn_options(conn)->min_read_rate);
        conn->extra->read_paid_until =
            gyre__ns_min(gyre__ns_after(conn->extra->read_paid_until, worth), now);
    }
}

bool gyre__conn_look_for_input(gyre_conn *conn) {
    bool found = gyre__conn_receiving(conn) && gyre__conn_input_has_arrived(conn);
    if (found) {
        note_input(conn, gyre__conn_now(conn));
    }
    return found;
}

void gyre_conn_hold(gyre_conn *conn) {
    conn->holds++;
}

void gyre_conn_release(gyre_conn *conn) {
    if (conn->holds > 0 && --conn->holds == 0) {
        gyre__conn_restart_idle_and_read(conn);
        gyre__conn_unsettle(conn);
    }
}

/* ---- Output ---- */

void gyre__conn_time_send(gyre_conn *conn) {
    const gyre_conn_options *options = gyre__conn_options(conn);
    /* Or output that was taken long ago would count as having waited ever since. */
    if (options->min_write_rate != 0 && conn->transport == GYRE__TCP &&
        gyre__conn_now(conn) - conn->extra->write_paid_until > options->rate_grace / 8) {
        gyre__conn_look_at_output(conn);
    }
    /* A send that goes on where a blocked one stopped is no fresh start. */
    if (!gyre__conn_output_outstanding(conn) && !conn->backlogged) {
        restart_writing(conn, gyre__conn_now(conn));
    }
}

static void add_to_kernel(gyre_conn *conn, size_t len) {
    conn->in_kernel += (uint32_t)gyre__lesser(len, UINT32_MAX - conn->in_kernel);
}

void gyre__conn_time_sent(gyre_conn *conn, size_t len, gyre_ns now) {
    conn->since[GYRE_TIMEOUT_IDLE] = now;
    conn->backlogged = gyre__stack_has_unsent(conn) && gyre__stack_is_ready(gyre__conn_stack(conn));
    if (conn->transport != GYRE__TCP || conn->in_kernel == 0) {
        conn->since[GYRE_TIMEOUT_WRITE] = now;
    }
    if (conn->transport == GYRE__TCP) {
        add_to_kernel(conn, len);
        return;
    }
    /* Other sends go straight to the peer. A Unix queue is measured with unknown overhead. */
    pay_for_writing(conn, len, now);
    add_to_kernel(conn, conn->transport == GYRE__UNIX ? UINT32_MAX : 0);
}

void gyre__conn_time_fin(gyre_conn *conn) {
    gyre__conn_time_send(conn);
    add_to_kernel(conn, 1); /* TCP counts it as a byte */
}

void gyre__conn_time_fetched(gyre_conn *conn) {
    conn->since[GYRE_TIMEOUT_IDLE] = gyre__conn_now(conn);
    if (!gyre__conn_output_outstanding(conn)) {
        conn->backlogged = false;
    }
}

/* The kernel's buffer has run empty at some time since the last look. */
static void note_last_transmission(gyre_conn *conn) {
    gyre_ns *idle_since = &conn->since[GYRE_TIMEOUT_IDLE];
    gyre_ns ago = gyre__socket_since_transmission(conn->handle.fd);
    *idle_since = gyre__ns_max(*idle_since, gyre__conn_now(conn) - ago);
}

void gyre__conn_look_at_output(gyre_conn *conn) {
    if (conn->in_kernel == 0) {
        return;
    }
    /* Virtual time outruns a delayed acknowledgement, so there what has left counts as taken. */
    bool is_real = !gyre__loop_is_virtual(gyre__conn_loop(conn));
    bool is_tcp = conn->transport == GYRE__TCP;
    uint32_t left = is_real || !is_tcp ? gyre__socket_unacknowledged(conn->handle.fd)
                                       : gyre__socket_untransmitted(conn->handle.fd);
    if (left < conn->in_kernel) {
        gyre_ns now = gyre__conn_now(conn);
        conn->since[GYRE_TIMEOUT_WRITE] = now;
        pay_for_writing(conn, is_tcp ? conn->in_kernel - left : 0, now);
        /* Only TCP can tell when the last of a backlog left. */
        bool dated = is_real && is_tcp;
        if (left > 0 || gyre__stack_has_unsent(conn) || (conn->lagging && !dated)) {
            conn->since[GYRE_TIMEOUT_IDLE] = now;
        } else if (dated && gyre__conn_is_open(conn)) {
            note_last_transmission(conn);
        }
    }
    conn->in_kernel = left;
    conn->lagging = left > 0;
    conn->backlogged = conn->backlogged && left > 0;
}
