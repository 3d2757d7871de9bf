/* All of a connection's timeouts, on its one timer.
 *
 * Activity only notes the time. The timer is set when the connection settles, and if it turns out
 * to have been set too early, that merely leads to another settling. */
#include "base/ns.h"
#include "io/conn/conn.h"
#include "io/net/socket.h"

#include <errno.h>

#define IDLE_AFTER_EOF GYRE_SEC(60)

enum {
    SLACK_DIVISOR = 64,
    LINGER_LIMIT_FACTOR = 6,
    /* No event says that the peer has acknowledged everything, so a closing connection looks this
     * often in each linger period. */
    LOOKS_PER_LINGER = 8,
};

/* When a timeout runs out, and the length that its slack goes by. */
struct expiry {
    gyre_ns at;
    gyre_ns length;
};

static const struct expiry no_expiry = {GYRE_NEVER, 0};

/* Never the turn's cached time, which can be older than the activity. */
static gyre_ns clock_now(const gyre_conn *conn) {
    return gyre__clock_read(&gyre__conn_loop(conn)->clock);
}

static bool on_virtual_clock(const gyre_conn *conn) {
    return gyre__conn_loop(conn)->clock.is_virtual;
}

/* Output that is merely queued is not yet the peer's to take. */
static bool output_outstanding(const gyre_conn *conn) {
    return conn->sending || conn->blocked || (conn->is_tcp && conn->in_kernel > 0);
}

/* ---- Noting activity ---- */

void gyre__conn_restart_idle_and_read(gyre_conn *conn) {
    gyre_ns now = clock_now(conn);
    conn->times.since[GYRE_TIMEOUT_IDLE] = now;
    conn->times.since[GYRE_TIMEOUT_READ] = now;
}

void gyre__conn_time_send(gyre_conn *conn) {
    if (!output_outstanding(conn)) {
        conn->times.since[GYRE_TIMEOUT_WRITE] = clock_now(conn);
    }
}

static void add_to_kernel(gyre_conn *conn, size_t len) {
    conn->in_kernel =
        len < UINT32_MAX - conn->in_kernel ? conn->in_kernel + (uint32_t)len : UINT32_MAX;
}

void gyre__conn_time_sent(gyre_conn *conn, size_t len) {
    gyre_ns now = clock_now(conn);
    conn->times.since[GYRE_TIMEOUT_IDLE] = now;
    /* A Unix send goes straight to the peer, whose queue is measured with unknown overhead. */
    if (!conn->is_tcp || conn->in_kernel == 0) {
        conn->times.since[GYRE_TIMEOUT_WRITE] = now;
    }
    add_to_kernel(conn, conn->is_tcp ? len : UINT32_MAX);
}

void gyre__conn_time_fin(gyre_conn *conn) {
    gyre__conn_time_send(conn);
    add_to_kernel(conn, 1); /* TCP counts it as a byte */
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

/* ---- Which timeouts run, and until when ---- */

static struct expiry after(gyre_ns since, gyre_ns length) {
    return (struct expiry){gyre__ns_after(since, length), length};
}

static struct expiry period_expiry(const gyre_conn *conn, gyre_timeout which) {
    bool awaits_peer = conn->holds == 0 && !conn->paused && !conn->closing;
    bool runs = awaits_peer;
    gyre_ns length = conn->times.length[which];
    if (which == GYRE_TIMEOUT_WRITE) {
        runs = output_outstanding(conn);
    } else if (which == GYRE_TIMEOUT_READ) {
        runs = awaits_peer && !conn->throttled && !conn->eof_seen;
    } else if (length == 0) {
        length = conn->eof_seen ? IDLE_AFTER_EOF : GYRE_NEVER;
    }
    return runs && !conn->connecting ? after(conn->times.since[which], length) : no_expiry;
}

/* Once lingering, the write period stands still at the moment that the peer had everything, and
 * the read period goes on noting late input. */
static gyre_ns linger_end(const gyre_conn *conn) {
    const struct gyre__conn_times *times = &conn->times;
    if (!conn->lingering) {
        return GYRE_NEVER;
    }
    gyre_ns limit = times->linger > GYRE_NEVER / LINGER_LIMIT_FACTOR
                        ? GYRE_NEVER
                        : times->linger * LINGER_LIMIT_FACTOR;
    return gyre__ns_min(gyre__ns_after(times->since[GYRE_TIMEOUT_READ], times->linger),
                        gyre__ns_after(times->since[GYRE_TIMEOUT_WRITE], limit));
}

static bool awaits_last_acknowledgement(const gyre_conn *conn) {
    return conn->closing && conn->fin_sent && !conn->lingering;
}

/* Rounds up to a power of two within the slack, so that many connections share each wake-up. */
static gyre_ns with_slack(const gyre_conn *conn, struct expiry expiry) {
    uint64_t slack = (uint64_t)expiry.length / SLACK_DIVISOR;
    if (slack == 0 || expiry.at == GYRE_NEVER || on_virtual_clock(conn)) {
        return expiry.at;
    }
    gyre_ns step = INT64_C(1) << (63 - __builtin_clzll(slack));
    gyre_ns rounded = gyre__ns_after(expiry.at, step - 1);
    return rounded == GYRE_NEVER ? rounded : rounded & -step;
}

static void set_timer(gyre_conn *conn) {
    gyre_loop *loop = gyre__conn_loop(conn);
    gyre_ns next = gyre__ns_min(conn->times.deadline, linger_end(conn));
    for (gyre_timeout which = GYRE_TIMEOUT_IDLE; which <= GYRE_TIMEOUT_WRITE; which++) {
        next = gyre__ns_min(next, with_slack(conn, period_expiry(conn, which)));
    }
    if (conn->connecting) {
        next = gyre__ns_min(next, conn->connecting->deadline);
    }
    if (awaits_last_acknowledgement(conn) && conn->times.linger != GYRE_NEVER) {
        gyre_ns pause = gyre__ns_max(conn->times.linger / LOOKS_PER_LINGER, GYRE_MS(1));
        next = gyre__ns_min(next, with_slack(conn, after(loop->now, pause)));
    }
    if (next == GYRE_NEVER) {
        gyre_timer_stop(loop, &conn->timer);
    } else {
        gyre_timer_start_at(loop, &conn->timer, next);
    }
}

/* ---- Looking for activity that the loop has not heard of ---- */

static void look_for_input(gyre_conn *conn) {
    gyre_loop *loop = gyre__conn_loop(conn);
    struct gyre__handle *handle = &conn->handle;
    /* In this order, since input moves from the socket to the backend. */
    if (gyre__conn_receiving(conn) &&
        (gyre__socket_has_input(handle->fd) || gyre__handle_has_input_in_transit(loop, handle))) {
        gyre__conn_restart_idle_and_read(conn);
        /* Settling now starts a fresh receive. Had the old one missed its wake-up, the same input
         * would renew the timeout for ever. */
        (void)gyre__handle_want(loop, handle, handle->wanted & ~(unsigned)GYRE__DATA);
        gyre__conn_unsettle(conn);
    }
}

/* The kernel's buffer has run empty at some time since the last look. */
static void note_last_transmission(gyre_conn *conn) {
    gyre_ns *idle_since = &conn->times.since[GYRE_TIMEOUT_IDLE];
    gyre_ns ago = gyre__socket_since_transmission(conn->handle.fd);
    *idle_since = gyre__ns_max(*idle_since, clock_now(conn) - ago);
}

static void look_at_output(gyre_conn *conn) {
    if (conn->in_kernel == 0) {
        return;
    }
    /* Virtual time outruns a delayed acknowledgement, so there what has left counts as taken. */
    bool real = !on_virtual_clock(conn);
    uint32_t left = real || !conn->is_tcp ? gyre__socket_unacknowledged(conn->handle.fd)
                                          : gyre__socket_untransmitted(conn->handle.fd);
    if (left < conn->in_kernel) {
        conn->times.since[GYRE_TIMEOUT_WRITE] = clock_now(conn);
        /* Only TCP can tell when the last of a backlog left. */
        bool dated = real && conn->is_tcp;
        if (left > 0 || conn->output.size > 0 || (conn->lagging && !dated)) {
            conn->times.since[GYRE_TIMEOUT_IDLE] = conn->times.since[GYRE_TIMEOUT_WRITE];
        } else if (dated) {
            note_last_transmission(conn);
        }
    }
    conn->in_kernel = left;
    conn->lagging = left > 0;
}

/* ---- Expiry ---- */

static bool has_passed(const gyre_conn *conn, gyre_ns time) {
    return !conn->ended && time <= gyre__conn_loop(conn)->now;
}

static void check_period(gyre_conn *conn, gyre_timeout which) {
    static const gyre_close_reason reasons[] = {
        [GYRE_TIMEOUT_IDLE] = GYRE_CLOSE_IDLE_TIMEOUT,
        [GYRE_TIMEOUT_READ] = GYRE_CLOSE_READ_TIMEOUT,
        [GYRE_TIMEOUT_WRITE] = GYRE_CLOSE_WRITE_TIMEOUT,
    };
    /* A send's result is a turn away, and may be progress; the timer is overdue until then. */
    bool send_due = conn->output.size > 0 && !conn->blocked && which == GYRE_TIMEOUT_IDLE;
    bool result_pending = send_due || (conn->sending && which != GYRE_TIMEOUT_READ);
    if (!has_passed(conn, period_expiry(conn, which).at) || result_pending) {
        return;
    }
    if (which != GYRE_TIMEOUT_WRITE) {
        look_for_input(conn);
    }
    if (which != GYRE_TIMEOUT_READ) {
        look_at_output(conn);
    }
    if (!has_passed(conn, period_expiry(conn, which).at)) {
        return;
    }
    bool (*on_timeout)(gyre_conn *, gyre_timeout) = gyre__conn_options(conn)->on_timeout;
    if (on_timeout && on_timeout(conn, which)) {
        conn->times.since[which] = clock_now(conn);
    } else {
        gyre__conn_end(conn, reasons[which], -ETIMEDOUT);
    }
}

static void check_linger(gyre_conn *conn) {
    if (awaits_last_acknowledgement(conn) && !conn->ended) {
        look_at_output(conn);
        if (!output_outstanding(conn)) {
            conn->lingering = true;
            gyre__conn_restart_idle_and_read(conn);
            conn->times.since[GYRE_TIMEOUT_WRITE] = conn->times.since[GYRE_TIMEOUT_READ];
        }
    }
    if (has_passed(conn, linger_end(conn))) {
        look_for_input(conn);
    }
    if (has_passed(conn, linger_end(conn))) {
        gyre__conn_end(conn, GYRE_CLOSE_DONE, 0);
    }
}

void gyre__conn_check_timeouts(gyre_conn *conn) {
    /* Nothing can have run out while the timer is still waiting. */
    if (gyre_timer_pending(&conn->timer)) {
        return;
    }
    if (has_passed(conn, conn->times.deadline)) {
        gyre__conn_end(conn, GYRE_CLOSE_DEADLINE, -ETIMEDOUT);
    }
    if (conn->connecting && has_passed(conn, conn->connecting->deadline) &&
        !gyre__dial_has_connected(conn->connecting->dial)) {
        gyre__conn_end(conn, GYRE_CLOSE_CONNECT_TIMEOUT, -ETIMEDOUT);
    }
    check_period(conn, GYRE_TIMEOUT_WRITE);
    check_period(conn, GYRE_TIMEOUT_READ);
    check_period(conn, GYRE_TIMEOUT_IDLE);
}

void gyre__conn_set_timer(gyre_conn *conn) {
    check_linger(conn);
    if (!conn->ended) {
        set_timer(conn);
    }
}

static void timer_fired(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    gyre__conn_unsettle(GYRE__OWNER(timer, gyre_conn, timer));
}

/* ---- Setting ---- */

void gyre__conn_init_times(gyre_conn *conn) {
    const gyre_conn_options *options = gyre__conn_options(conn);
    gyre_ns now = clock_now(conn);
    conn->times = (struct gyre__conn_times){
        .length = {options->idle_timeout, options->read_timeout, options->write_timeout},
        .since = {now, now, now},
        .deadline = gyre__ns_after(now, options->deadline),
        .linger = options->linger_timeout,
    };
    gyre_timer_init(&conn->timer, timer_fired, NULL);
}

void gyre_conn_set_timeout(gyre_conn *conn, gyre_timeout which, gyre_ns length) {
    struct gyre__conn_times *times = &conn->times;
    gyre_ns now = clock_now(conn);
    switch (which) {
    case GYRE_TIMEOUT_IDLE:
    case GYRE_TIMEOUT_READ:
    case GYRE_TIMEOUT_WRITE:
        if (!conn->lingering) {
            times->length[which] = gyre__ns_max(length, 1);
            times->since[which] = now;
        }
        break;
    case GYRE_TIMEOUT_DEADLINE:
        times->deadline = gyre__ns_after(now, length);
        break;
    case GYRE_TIMEOUT_CONNECT:
        if (conn->connecting) {
            conn->connecting->deadline = gyre__ns_after(now, length);
        }
        break;
    case GYRE_TIMEOUT_LINGER:
        times->linger = gyre__ns_max(length, 0);
        if (conn->lingering) {
            times->since[GYRE_TIMEOUT_READ] = now;
            times->since[GYRE_TIMEOUT_WRITE] = now;
        }
        break;
    }
    gyre__conn_unsettle(conn);
}
