/* Which of a connection's timeouts run, until when, and what happens then. */
#include "io/conn/policy/timeout.h"
#include "base/ns.h"
#include "io/conn/state/stack.h"
#include "io/net/dial.h"
#include "io/relay/relay.h"

#define IDLE_AFTER_EOF GYRE_SEC(60)
#define FIRST_REQUEST_WAIT GYRE_SEC(1)

enum {
    SLACK_DIVISOR = 64,
    LINGER_LIMIT_FACTOR = 6,
    /* No event says that the peer has taken some output, so a connection that is blocked or closing
     * looks this often in each period. */
    LOOKS_PER_PERIOD = 8,
};

/* When a timeout runs out, and the length that its slack goes by. */
struct expiry {
    gyre_ns at;
    gyre_ns length;
};

static const struct expiry no_expiry = {GYRE_NEVER, 0};

static const struct gyre__lengths *lengths_of(const gyre_conn *conn) {
    return conn->extra ? &conn->extra->lengths : &conn->profile->lengths;
}

static bool on_virtual_clock(const gyre_conn *conn) {
    return gyre__loop_is_virtual(gyre__conn_loop(conn));
}

/* ---- Which timeouts run, and until when ---- */

static struct expiry after(gyre_ns since, gyre_ns length) {
    return (struct expiry){gyre__ns_after(since, length), length};
}

static bool awaits_peer(const gyre_conn *conn) {
    const struct gyre__stack *stack = gyre__conn_stack(conn);
    return conn->holds == 0 && !(conn->held_up & (GYRE__PAUSED | GYRE__RELAY_FULL)) &&
           gyre__conn_is_open(conn) && conn->handle.fd >= 0 &&
           !(stack && gyre__linked(&stack->line));
}

static bool runs(const gyre_conn *conn, gyre_timeout which) {
    switch (which) {
    case GYRE_TIMEOUT_IDLE:
        return awaits_peer(conn) && conn->sender != GYRE__SENDER_FETCHING;
    case GYRE_TIMEOUT_READ:
        return awaits_peer(conn) && !conn->held_up && conn->input == GYRE__INPUT_OPEN;
    default:
        return gyre__conn_output_outstanding(conn);
    }
}

static struct expiry period_expiry(const gyre_conn *conn, gyre_timeout which) {
    gyre_ns length = lengths_of(conn)->period[which];
    if (length == 0) {
        bool saw_eof = conn->input != GYRE__INPUT_OPEN && conn->input != GYRE__INPUT_ABSENT;
        length = saw_eof ? IDLE_AFTER_EOF : GYRE_NEVER;
    }
    return length != GYRE_NEVER && runs(conn, which) ? after(conn->since[which], length)
                                                     : no_expiry;
}

static struct expiry rate_expiry(const gyre_conn *conn, gyre_timeout which) {
    const gyre_conn_options *options = gyre__conn_options(conn);
    bool reads = which == GYRE_TIMEOUT_READ;
    if ((reads ? options->min_read_rate : options->min_write_rate) == 0 || !runs(conn, which)) {
        return no_expiry;
    }
    return after(reads ? conn->extra->read_paid_until : conn->extra->write_paid_until,
                 options->rate_grace);
}

static gyre_ns handshake_end(const gyre_conn *conn) {
    const struct gyre__stack *stack = gyre__conn_stack(conn);
    return gyre__stack_is_handshaking(stack) && conn->handle.fd >= 0 ? stack->deadline : GYRE_NEVER;
}

gyre_ns gyre__conn_first_request_end(const gyre_conn *conn) {
    return conn->heard ? 0 : gyre__ns_after(conn->since[GYRE_TIMEOUT_READ], FIRST_REQUEST_WAIT);
}

/* Counts from the last input, but within a limit from when the peer took the last output. */
static gyre_ns linger_end(const gyre_conn *conn) {
    if (conn->life != GYRE__LIFE_LINGERING) {
        return GYRE_NEVER;
    }
    gyre_ns linger = lengths_of(conn)->linger;
    gyre_ns limit =
        linger > GYRE_NEVER / LINGER_LIMIT_FACTOR ? GYRE_NEVER : linger * LINGER_LIMIT_FACTOR;
    return gyre__ns_min(gyre__ns_after(conn->since[GYRE_TIMEOUT_READ], linger),
                        gyre__ns_after(conn->since[GYRE_TIMEOUT_WRITE], limit));
}

static bool awaits_last_acknowledgement(const gyre_conn *conn) {
    return conn->life == GYRE__LIFE_CLOSING && conn->output == GYRE__OUTPUT_FINISHED;
}

/* On the virtual clock, where time is free, progress is only looked for at expiry. */
static bool watches_stalled_output(const gyre_conn *conn) {
    return conn->sender == GYRE__SENDER_BLOCKED && !on_virtual_clock(conn);
}

/* How soon to look at the kernel's buffer. */
static gyre_ns until_next_look(const gyre_conn *conn) {
    gyre_ns length = GYRE_NEVER;
    gyre_ns parts = LOOKS_PER_PERIOD;
    if (awaits_last_acknowledgement(conn)) {
        length = lengths_of(conn)->linger;
        /* The first look can wait, within the slack: by then most peers have closed. */
        parts = conn->lagging || on_virtual_clock(conn) ? parts : 2 * SLACK_DIVISOR;
    } else if (watches_stalled_output(conn)) {
        length = lengths_of(conn)->period[GYRE_TIMEOUT_WRITE];
    }
    return length == GYRE_NEVER ? length : gyre__ns_max(length / parts, GYRE_MS(1));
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

/* Of what only a connection with an extra block has. */
static gyre_ns next_rare_expiry(const gyre_conn *conn) {
    gyre_ns next = gyre__ns_min(with_slack(conn, rate_expiry(conn, GYRE_TIMEOUT_READ)),
                                with_slack(conn, rate_expiry(conn, GYRE_TIMEOUT_WRITE)));
    return gyre__ns_min(next, gyre__conn_is_dialling(conn) ? conn->extra->dial_deadline
                                                           : handshake_end(conn));
}

static gyre_ns next_expiry(const gyre_conn *conn) {
    gyre_ns now = gyre_loop_now(gyre__conn_loop(conn));
    gyre_ns next = gyre__ns_min(conn->deadline, linger_end(conn));
    for (gyre_timeout which = GYRE_TIMEOUT_IDLE; which <= GYRE_TIMEOUT_WRITE; which++) {
        next = gyre__ns_min(next, with_slack(conn, period_expiry(conn, which)));
    }
    if (conn->extra) {
        next = gyre__ns_min(next, next_rare_expiry(conn));
    }
    next = gyre__ns_min(next, with_slack(conn, after(now, until_next_look(conn))));
    if (conn->due & GYRE__DUE_CLOSE_WHEN_IDLE && gyre__conn_first_request_end(conn) > now) {
        next = gyre__ns_min(next, gyre__conn_first_request_end(conn));
    }
    return next;
}

/* Whether only the three periods and the deadline can be running. */
static bool has_only_usual_timeouts(const gyre_conn *conn) {
    const gyre_conn_options *options = gyre__conn_options(conn);
    return gyre__conn_is_open(conn) && conn->input == GYRE__INPUT_OPEN &&
           conn->sender != GYRE__SENDER_BLOCKED && !(conn->due & GYRE__DUE_CLOSE_WHEN_IDLE) &&
           conn->handle.fd >= 0 && !gyre__stack_is_handshaking(gyre__conn_stack(conn)) &&
           options->min_read_rate == 0 && options->min_write_rate == 0;
}

/* A quick answer for a busy connection, whose next expiry mostly moves by less than its slack. It
 * takes every period to be running, which at worst leaves the timer early. */
static bool timer_is_still_right(const gyre_conn *conn) {
    if (!gyre_timer_pending(&conn->timer) || !has_only_usual_timeouts(conn)) {
        return false;
    }
    gyre_ns earliest = conn->deadline;
    gyre_ns latest = conn->deadline;
    for (gyre_timeout which = GYRE_TIMEOUT_IDLE; which <= GYRE_TIMEOUT_WRITE; which++) {
        gyre_ns length = lengths_of(conn)->period[which];
        if (length != 0 && length != GYRE_NEVER) {
            gyre_ns at = gyre__ns_after(conn->since[which], length);
            earliest = gyre__ns_min(earliest, at);
            latest = gyre__ns_min(
                latest, on_virtual_clock(conn) ? at : gyre__ns_after(at, length / SLACK_DIVISOR));
        }
    }
    gyre_ns set_for = gyre__timer_deadline(&conn->timer);
    return earliest <= set_for && set_for <= latest;
}

/* ---- Expiry ---- */

static bool has_passed(const gyre_conn *conn, gyre_ns time) {
    return !gyre__conn_has_ended(conn) && time <= gyre_loop_now(gyre__conn_loop(conn));
}

static bool is_kept_by_user(gyre_conn *conn, gyre_timeout which) {
    bool (*on_timeout)(gyre_conn *, gyre_timeout) = gyre__conn_options(conn)->on_timeout;
    bool keeps = false;
    if (on_timeout) {
        GYRE__TIMED(gyre__conn_loop(conn), "on_timeout", on_timeout,
                    keeps = on_timeout(conn, which));
    }
    return keeps;
}

/* A send's result is a turn away, and may be progress; the timer is overdue until then. */
static bool awaits_send(const gyre_conn *conn, gyre_timeout which) {
    bool send_due = conn->sender == GYRE__SENDER_FREE && gyre__stack_has_unsent(conn) &&
                    gyre__stack_is_ready(gyre__conn_stack(conn));
    return (send_due && which == GYRE_TIMEOUT_IDLE) ||
           (conn->sender == GYRE__SENDER_SENDING && which != GYRE_TIMEOUT_READ);
}

static void check_period(gyre_conn *conn, gyre_timeout which) {
    static const gyre_close_reason reasons[] = {
        [GYRE_TIMEOUT_IDLE] = GYRE_CLOSE_IDLE_TIMEOUT,
        [GYRE_TIMEOUT_READ] = GYRE_CLOSE_READ_TIMEOUT,
        [GYRE_TIMEOUT_WRITE] = GYRE_CLOSE_WRITE_TIMEOUT,
    };
    if (!has_passed(conn, period_expiry(conn, which).at) || awaits_send(conn, which)) {
        return;
    }
    if (which != GYRE_TIMEOUT_WRITE) {
        (void)gyre__conn_look_for_input(conn);
    }
    if (which != GYRE_TIMEOUT_READ) {
        gyre__conn_look_at_output(conn);
    }
    gyre_conn *other = which == GYRE_TIMEOUT_IDLE ? gyre__relay_other(conn) : NULL;
    if (other) { /* a relay is not idle while the far peer is still taking what this one sent */
        gyre__conn_look_at_output(other);
        conn->since[which] = gyre__ns_max(conn->since[which], other->since[which]);
    }
    if (!has_passed(conn, period_expiry(conn, which).at)) {
        return;
    }
    if (is_kept_by_user(conn, which)) {
        conn->since[which] = gyre__conn_now(conn);
    } else {
        gyre__conn_end(conn, reasons[which], -ETIMEDOUT);
    }
}

static void check_rate(gyre_conn *conn, gyre_timeout which) {
    bool reads = which == GYRE_TIMEOUT_READ;
    if (!has_passed(conn, rate_expiry(conn, which).at) || awaits_send(conn, which)) {
        return;
    }
    if (reads && gyre__conn_look_for_input(conn)) {
        return; /* the timer is overdue until that has been read and counted */
    }
    if (!reads) {
        gyre__conn_look_at_output(conn);
    }
    if (!has_passed(conn, rate_expiry(conn, which).at)) {
        return;
    }
    if (is_kept_by_user(conn, which)) {
        *(reads ? &conn->extra->read_paid_until : &conn->extra->write_paid_until) =
            gyre__conn_now(conn);
    } else if (!gyre__conn_has_ended(conn)) {
        gyre__conn_end(conn, GYRE_CLOSE_TOO_SLOW, -ETIMEDOUT);
        conn->resets |= !reads; /* or the kernel would go on feeding it */
    }
}

static void check_linger(gyre_conn *conn, bool timer_has_fired) {
    if (awaits_last_acknowledgement(conn) && (timer_has_fired || on_virtual_clock(conn))) {
        gyre__conn_look_at_output(conn);
        if (!gyre__conn_output_outstanding(conn)) {
            GYRE__MOVE(conn, life, GYRE__LIFE_LINGERING);
            gyre__conn_restart_idle_and_read(conn);
            conn->since[GYRE_TIMEOUT_WRITE] = conn->since[GYRE_TIMEOUT_READ];
        }
    }
    if (has_passed(conn, linger_end(conn))) {
        (void)gyre__conn_look_for_input(conn);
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
    if (has_passed(conn, conn->deadline)) {
        gyre__conn_end(conn, GYRE_CLOSE_DEADLINE, -ETIMEDOUT);
    }
    if (gyre__conn_is_dialling(conn) && has_passed(conn, conn->extra->dial_deadline) &&
        !gyre__dial_has_connected(conn->extra->dial)) {
        gyre__conn_end(conn, GYRE_CLOSE_CONNECT_TIMEOUT, -ETIMEDOUT);
    }
    if (has_passed(conn, handshake_end(conn))) {
        gyre__conn_end(conn, GYRE_CLOSE_HANDSHAKE_TIMEOUT, -ETIMEDOUT);
    }
    if (watches_stalled_output(conn)) {
        gyre__conn_look_at_output(conn);
    }
    check_period(conn, GYRE_TIMEOUT_WRITE);
    check_rate(conn, GYRE_TIMEOUT_WRITE);
    check_period(conn, GYRE_TIMEOUT_READ);
    check_rate(conn, GYRE_TIMEOUT_READ);
    check_period(conn, GYRE_TIMEOUT_IDLE);
    check_linger(conn, true);
}

void gyre__conn_set_timer(gyre_conn *conn) {
    if (timer_is_still_right(conn)) {
        return;
    }
    check_linger(conn, false);
    if (gyre__conn_has_ended(conn)) {
        return;
    }
    gyre_ns next = next_expiry(conn);
    /* One that is set early enough stays, or every settling would put off a look that is due. */
    bool keeps_look = until_next_look(conn) != GYRE_NEVER && gyre_timer_pending(&conn->timer) &&
                      gyre__timer_deadline(&conn->timer) <= next && !on_virtual_clock(conn);
    if (next == GYRE_NEVER) {
        gyre_timer_stop(gyre__conn_loop(conn), &conn->timer);
    } else if (!keeps_look) {
        gyre_timer_start_at(gyre__conn_loop(conn), &conn->timer, next);
    }
}

/* A timeout does not wait its turn behind a crowd that has output to send. */
static void timer_fired(gyre_loop *loop, gyre_timer *timer) {
    gyre_conn *conn = GYRE__OWNER(timer, gyre_conn, timer);
    if (gyre__loop_settling_is_behind(loop)) {
        gyre__conn_settle_now(conn);
    } else {
        gyre__conn_unsettle(conn);
    }
}

/* ---- Setting ---- */

void gyre__conn_time_handshake(gyre_conn *conn) {
    if (gyre__conn_stack(conn)) {
        gyre__conn_stack(conn)->deadline =
            gyre__ns_after(gyre__conn_now(conn), gyre__conn_options(conn)->handshake_timeout);
    }
}

void gyre__conn_restart_times(gyre_conn *conn) {
    const gyre_conn_options *options = gyre__conn_options(conn);
    gyre_ns now = gyre__conn_now(conn);
    for (gyre_timeout which = GYRE_TIMEOUT_IDLE; which <= GYRE_TIMEOUT_WRITE; which++) {
        conn->since[which] = now;
    }
    conn->deadline = gyre__ns_after(now, options->deadline);
    if (conn->extra) {
        conn->extra->lengths = conn->profile->lengths;
        conn->extra->dial_deadline = gyre__ns_after(now, options->connect_timeout);
        conn->extra->read_paid_until = conn->extra->write_paid_until = now;
        gyre__conn_time_handshake(conn);
    }
}

void gyre__conn_init_times(gyre_conn *conn) {
    gyre__timer_init_internal(&conn->timer, timer_fired, NULL);
    /* It is the connection that keeps the loop alive, or does not. */
    gyre_timer_set_background(gyre__conn_loop(conn), &conn->timer, true);
    gyre__conn_restart_times(conn);
}

/* The length of a period or of the lingering. */
static gyre_ns *length_in(struct gyre__lengths *lengths, gyre_timeout which) {
    return which == GYRE_TIMEOUT_LINGER ? &lengths->linger : &lengths->period[which];
}

static void set_length(gyre_conn *conn, gyre_timeout which, gyre_ns length) {
    if (!conn->extra && *length_in(&conn->profile->lengths, which) == length) {
        return;
    }
    if (gyre__conn_extra(conn)) {
        *length_in(&conn->extra->lengths, which) = length;
    } else {
        gyre__conn_end(conn, GYRE_CLOSE_ERROR, -ENOMEM);
    }
}

void gyre_conn_set_timeout(gyre_conn *conn, gyre_timeout which, gyre_ns length) {
    gyre_ns now = gyre__conn_now(conn);
    bool lingers = conn->life == GYRE__LIFE_LINGERING;
    switch (which) {
    case GYRE_TIMEOUT_IDLE:
    case GYRE_TIMEOUT_READ:
    case GYRE_TIMEOUT_WRITE:
        if (!lingers) {
            set_length(conn, which, gyre__ns_max(length, 1));
            conn->since[which] = now;
        }
        break;
    case GYRE_TIMEOUT_DEADLINE:
        conn->deadline = gyre__ns_after(now, length);
        break;
    case GYRE_TIMEOUT_CONNECT:
        if (gyre__conn_is_dialling(conn)) {
            conn->extra->dial_deadline = gyre__ns_after(now, length);
        }
        break;
    case GYRE_TIMEOUT_HANDSHAKE:
        if (gyre__conn_stack(conn)) {
            gyre__conn_stack(conn)->deadline = gyre__ns_after(now, length);
        }
        break;
    case GYRE_TIMEOUT_LINGER:
        set_length(conn, which, gyre__ns_max(length, 0));
        if (lingers) {
            conn->since[GYRE_TIMEOUT_READ] = now;
            conn->since[GYRE_TIMEOUT_WRITE] = now;
        }
        break;
    }
    gyre__conn_unsettle(conn);
}
