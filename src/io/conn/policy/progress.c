#include "io/conn/policy/progress.h"
#include "base/lesser.h"
#include "base/ns.h"

enum {
    /* A steady reader frees about this much at a time, and shows no progress in between. */
    WRITE_CREDIT = 256 * 1024
};

/* ---- Whose turn it is ---- */

static bool listens_to_peer(const gyre_conn *conn) {
    return gyre__conn_is_open(conn) && conn->pauses == 0 && !conn->handler_is_full &&
           !conn->awaits_memory && !conn->is_moving && !gyre__conn_is_paced(conn) &&
           conn->handle.fd >= 0 && !gyre__stack_is_in_line(gyre__conn_stack(conn));
}

bool gyre__period_runs(const gyre_conn *conn, gyre_timeout which) {
    switch (which) {
    case GYRE_TIMEOUT_IDLE:
        return listens_to_peer(conn) && conn->holds == 0 && conn->sender != GYRE__SENDER_FETCHING;
    case GYRE_TIMEOUT_READ:
        return listens_to_peer(conn) && conn->input == GYRE__INPUT_OPEN && !conn->throttled &&
               (conn->holds == 0 || gyre__conn_options(conn)->read_timeout_while_held) &&
               !gyre__conn_is_due_for_throttling(conn);
    default:
        return gyre__conn_output_outstanding(conn);
    }
}

/* The peer can answer only once our last words have left. */
static bool is_peers_turn_in_handshake(const struct gyre__stack *stack) {
    const gyre_conn *conn = stack->conn;
    bool is_sending = stack->wire && conn->sender != GYRE__SENDER_BLOCKED && !conn->failed;
    return gyre__stack_is_handshaking(stack) && conn->handle.fd >= 0 && !is_sending &&
           !conn->is_moving && !gyre__conn_is_paced(conn) && !gyre__stack_is_in_line(stack);
}

/* ---- The peer's clocks ---- */

static void stop_clock(struct gyre__peer_clock *clock, gyre_ns at) {
    if (clock->is_running) {
        clock->is_running = false;
        clock->since = gyre__ns_max(clock->since, at);
    }
}

static void start_clock(struct gyre__peer_clock *clock, gyre_ns now) {
    if (!clock->is_running) {
        clock->is_running = true;
        clock->mark = gyre__ns_after(clock->mark, gyre__ns_max(now - clock->since, 0));
        clock->since = now;
    }
}

static void run_clock(struct gyre__peer_clock *clock, const gyre_conn *conn, bool runs) {
    if (runs != clock->is_running) {
        (runs ? start_clock : stop_clock)(clock, gyre__conn_now(conn));
    }
}

void gyre__peer_clock_set(struct gyre__peer_clock *clock, gyre_ns now, gyre_ns length) {
    *clock = (struct gyre__peer_clock){
        .mark = gyre__ns_after(now, length), .since = now, .is_running = clock->is_running};
}

void gyre__progress_sync_clocks(gyre_conn *conn) {
    struct gyre__stack *stack = conn->parts->stack;
    if (stack && (stack->handshake.is_running || !gyre__stack_is_ready(stack))) {
        run_clock(&stack->handshake, conn, is_peers_turn_in_handshake(stack));
    }
    if (conn->parts->times && gyre__conn_options(conn)->min_read_rate != 0) {
        run_clock(&conn->parts->times->read_paid, conn, gyre__period_runs(conn, GYRE_TIMEOUT_READ));
    }
}

/* The earliest that input which is read now may have begun to wait for us. If the clock's timer is
 * overdue, the loop has stalled for nobody knows how long. */
static gyre_ns began_to_wait(const gyre_conn *conn, gyre_ns timer_was_due, gyre_ns now) {
    return now > timer_was_due ? 0 : now - gyre__loop_busy_for(gyre__conn_loop(conn), now);
}

/* ---- Rates ---- */

static gyre_ns time_for(size_t len, uint32_t rate) {
    return (gyre_ns)(gyre__lesser(len, UINT32_MAX) * (uint64_t)GYRE_SEC(1) / rate);
}

static void pay_for_reading(gyre_conn *conn, size_t len, gyre_ns now) {
    struct gyre__peer_clock *paid = &conn->parts->times->read_paid;
    gyre_ns grace = conn->profile->rate_grace;
    if (paid->is_running) {
        /* Bytes that waited count all the same, so waiting only harms a peer that could send no
         * more meanwhile. A full buffer is the sign of that. */
        bool was_held_back = len >= gyre__loop_options(gyre__conn_loop(conn))->receive_buffer_size;
        gyre_ns due =
            gyre__ns_after(gyre__ns_after(paid->mark, grace), grace / GYRE__SLACK_DIVISOR);
        stop_clock(paid, was_held_back ? began_to_wait(conn, due, now) : now);
        start_clock(paid, now);
    }
    gyre_ns worth = time_for(len, gyre__conn_options(conn)->min_read_rate);
    paid->mark = gyre__ns_min(gyre__ns_after(paid->mark, worth), paid->since);
}

static void pay_for_writing(gyre_conn *conn, size_t len, gyre_ns now) {
    uint32_t rate = gyre__conn_options(conn)->min_write_rate;
    if (rate != 0) {
        gyre_ns *paid_until = &conn->parts->times->write_paid_until;
        *paid_until = gyre__ns_min(gyre__ns_after(*paid_until, time_for(len, rate)),
                                   gyre__ns_after(now, time_for(WRITE_CREDIT, rate)));
    }
}

/* ---- Input ---- */

static void note_input(gyre_conn *conn, gyre_ns now) {
    conn->since[GYRE_TIMEOUT_IDLE] = now;
    conn->since[GYRE_TIMEOUT_READ] = now;
}

void gyre__progress_restart(gyre_conn *conn) {
    note_input(conn, gyre__conn_now(conn));
    gyre__progress_sync(conn);
}

void gyre__progress_received(gyre_conn *conn, size_t len) {
    gyre_ns now = gyre__conn_now(conn);
    note_input(conn, now);
    if (!conn->parts) {
        return;
    }
    struct gyre__stack *stack = conn->parts->stack;
    if (stack && stack->handshake.is_running) { /* it is our turn, until we have settled */
        stop_clock(&stack->handshake, began_to_wait(conn, stack->handshake.mark, now));
        gyre__conn_unsettle(conn);
    }
    if (gyre__conn_options(conn)->min_read_rate != 0) {
        pay_for_reading(conn, len, now);
    }
}

bool gyre__progress_look_for_input(gyre_conn *conn) {
    bool found = gyre__conn_is_receiving(conn) && gyre__conn_input_has_arrived(conn);
    if (found) {
        note_input(conn, gyre__conn_now(conn));
    }
    return found;
}

/* ---- Output ---- */

/* A reader may seem to be behind its rate only because it had nothing more to read. */
static void allow_for_waiting(gyre_conn *conn, gyre_ns *paid_until) {
    gyre_ns now = gyre__conn_now(conn);
    gyre_ns grace = conn->profile->rate_grace;
    if (gyre__conn_transport(conn)->can_reset) {
        if (now - *paid_until > grace / 8) {
            (void)gyre__progress_look_at_output(conn);
        }
    } else if (conn->backlogged) { /* one read empties such a buffer, so a look proves nothing */
        gyre_ns due =
            gyre__ns_after(gyre__ns_after(*paid_until, grace), grace / GYRE__SLACK_DIVISOR);
        gyre_ns began =
            gyre__ns_max(began_to_wait(conn, due, now), conn->since[GYRE_TIMEOUT_WRITE]);
        *paid_until = gyre__ns_after(*paid_until, gyre__ns_max(now - began, 0));
    }
}

void gyre__progress_sending(gyre_conn *conn) {
    struct gyre__own_times *times = GYRE__PART(conn, times);
    if (times && gyre__conn_options(conn)->min_write_rate != 0) {
        allow_for_waiting(conn, &times->write_paid_until);
    }
    /* The peer owed nothing until now, unless this send goes on where a blocked one stopped. */
    if (!gyre__conn_output_outstanding(conn) && !conn->backlogged) {
        conn->since[GYRE_TIMEOUT_WRITE] = gyre__conn_now(conn);
        if (times) {
            times->write_paid_until =
                gyre__ns_max(times->write_paid_until, conn->since[GYRE_TIMEOUT_WRITE]);
        }
    }
}

static void add_to_kernel(gyre_conn *conn, size_t len) {
    conn->in_kernel += (uint32_t)gyre__lesser(len, UINT32_MAX - conn->in_kernel);
}

void gyre__progress_sent(gyre_conn *conn, size_t len) {
    gyre_ns now = gyre__conn_now(conn);
    const struct gyre__transport *transport = gyre__conn_transport(conn);
    conn->since[GYRE_TIMEOUT_IDLE] = now;
    conn->backlogged = gyre__conn_has_unsent(conn) && gyre__stack_is_ready(gyre__conn_stack(conn));
    if (!transport->can_reset || conn->in_kernel == 0) {
        conn->since[GYRE_TIMEOUT_WRITE] = now;
    }
    if (transport->can_reset) {
        add_to_kernel(conn, len);
        return;
    }
    /* Other sends go straight to the peer. A Unix queue is measured with unknown overhead. */
    pay_for_writing(conn, len, now);
    add_to_kernel(conn, transport->undelivered ? UINT32_MAX : 0);
}

void gyre__progress_sent_fin(gyre_conn *conn) {
    gyre__progress_sending(conn);
    add_to_kernel(conn, 1); /* TCP counts it as a byte */
}

void gyre__progress_fetched(gyre_conn *conn) {
    conn->since[GYRE_TIMEOUT_IDLE] = gyre__conn_now(conn);
    if (!gyre__conn_output_outstanding(conn)) {
        conn->backlogged = false;
    }
}

void gyre__progress_paced(gyre_conn *conn, gyre_ns since) {
    struct gyre__own_times *times = conn->parts->times;
    if (times) {
        times->write_paid_until =
            gyre__ns_after(times->write_paid_until, gyre__conn_now(conn) - since);
    }
    conn->backlogged = conn->backlogged && gyre__conn_output_outstanding(conn);
}

bool gyre__progress_look_at_output(gyre_conn *conn) {
    if (conn->in_kernel == 0) {
        return false;
    }
    /* The kernel lives in real time. Virtual time outruns its delayed acknowledgements, so there
     * what has left counts as taken, and the kernel's dates mean nothing. */
    const struct gyre__transport *transport = gyre__conn_transport(conn);
    bool is_real = !gyre__loop_is_virtual(gyre__conn_loop(conn));
    uint32_t left = (is_real ? transport->undelivered : transport->untransmitted)(conn->handle.fd);
    bool has_moved = left < conn->in_kernel;
    if (has_moved) {
        gyre_ns now = gyre__conn_now(conn);
        gyre_ns *idle_since = &conn->since[GYRE_TIMEOUT_IDLE];
        conn->since[GYRE_TIMEOUT_WRITE] = now;
        pay_for_writing(conn, transport->can_reset ? conn->in_kernel - left : 0, now);
        bool is_dated = is_real && transport->since_transmission;
        if (left > 0 || gyre__conn_has_unsent(conn) || (conn->lagging && !is_dated)) {
            *idle_since = now;
        } else if (is_dated && gyre__conn_is_open(conn)) { /* it ran empty since the last look */
            *idle_since =
                gyre__ns_max(*idle_since, now - transport->since_transmission(conn->handle.fd));
        }
    }
    conn->in_kernel = left;
    conn->lagging = left > 0;
    conn->backlogged = conn->backlogged && left > 0;
    return has_moved;
}
