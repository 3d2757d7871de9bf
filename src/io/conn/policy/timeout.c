#include "io/conn/policy/timeout.h"
#include "base/ns.h"
#include "io/conn/policy/bandwidth.h"
#include "io/conn/policy/lengths.h"
#include "io/net/dial.h"

#define IDLE_AFTER_EOF GYRE_SEC(60)
#define SILENCE_WITHIN_MESSAGE GYRE_SEC(60)
#define FIRST_REQUEST_WAIT GYRE_SEC(1)

enum {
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

/* Slack saves wake-ups, which cost nothing in virtual time. Apart from this length, timeouts are
 * the same on every clock. */
static gyre_ns slack_for(const gyre_conn *conn, gyre_ns length) {
    return gyre__loop_is_virtual(gyre__conn_loop(conn)) ? 0 : length / GYRE__SLACK_DIVISOR;
}

/* ---- Until when each timeout runs ---- */

static struct expiry after(gyre_ns since, gyre_ns length) {
    return (struct expiry){gyre__ns_after(since, length), length};
}

/* A length of 0 is a default that applies only to a peer that has left something undone. A
 * handler's peer may be waiting for anything, so its EOF starts nothing. */
static inline gyre_ns period_length(const gyre_conn *conn, gyre_timeout which) {
    gyre_ns length = gyre__lengths_of(conn)->period[which];
    if (length != 0) {
        return length;
    }
    if (which == GYRE_TIMEOUT_IDLE) {
        return gyre__conn_saw_eof(conn) && !gyre__conn_handler(conn) ? IDLE_AFTER_EOF : GYRE_NEVER;
    }
    const struct gyre__stack *stack = gyre__conn_stack(conn);
    bool is_within_message = gyre__inbox_is_declined(conn->inbox) ||
                             (gyre__stack_is_ready(stack) && gyre__stack_has_input(stack));
    return is_within_message ? SILENCE_WITHIN_MESSAGE : GYRE_NEVER;
}

static inline struct expiry period_expiry(const gyre_conn *conn, gyre_timeout which) {
    gyre_ns length = period_length(conn, which);
    return length != GYRE_NEVER && gyre__period_runs(conn, which)
               ? after(conn->since[which], length)
               : no_expiry;
}

static gyre_ns clock_expiry(const struct gyre__peer_clock *clock, gyre_ns grace) {
    return clock->is_running ? gyre__ns_max(gyre__ns_after(clock->mark, grace), clock->look_again)
                             : GYRE_NEVER;
}

static struct expiry rate_expiry(const gyre_conn *conn, gyre_timeout which) {
    const gyre_conn_options *options = gyre__conn_options(conn);
    gyre_ns grace = conn->profile->rate_grace;
    if (which == GYRE_TIMEOUT_READ && options->min_read_rate != 0) {
        return (struct expiry){clock_expiry(&conn->parts->times->read_paid, grace), grace};
    }
    if (which == GYRE_TIMEOUT_WRITE && options->min_write_rate != 0 &&
        conn->sender != GYRE__SENDER_PACED && gyre__period_runs(conn, which)) {
        return after(conn->parts->times->write_paid_until, grace);
    }
    return no_expiry;
}

static gyre_ns handshake_end(const gyre_conn *conn) {
    const struct gyre__stack *stack = gyre__conn_stack(conn);
    return stack ? clock_expiry(&stack->handshake, 0) : GYRE_NEVER;
}

static gyre_ns deadline_of(const gyre_conn *conn) {
    const struct gyre__own_times *times = GYRE__PART(conn, times);
    return times ? times->deadline : GYRE_NEVER;
}

static gyre_ns connect_end(const gyre_conn *conn) {
    return gyre__conn_is_dialling(conn) ? conn->parts->times->connect_end : GYRE_NEVER;
}

gyre_ns gyre__timeout_first_request_end(const gyre_conn *conn) {
    return conn->heard ? 0 : gyre__ns_after(conn->since[GYRE_TIMEOUT_READ], FIRST_REQUEST_WAIT);
}

/* Counts from the last input, but within a limit from when the peer took the last output. */
static gyre_ns linger_end(const gyre_conn *conn) {
    if (conn->life != GYRE__LIFE_LINGERING) {
        return GYRE_NEVER;
    }
    gyre_ns linger = gyre__lengths_of(conn)->linger;
    gyre_ns limit =
        linger > GYRE_NEVER / LINGER_LIMIT_FACTOR ? GYRE_NEVER : linger * LINGER_LIMIT_FACTOR;
    return gyre__ns_min(gyre__ns_after(conn->since[GYRE_TIMEOUT_READ], linger),
                        gyre__ns_after(conn->since[GYRE_TIMEOUT_WRITE], limit));
}

/* ---- When the timer should fire ---- */

static gyre_ns one_look_in(gyre_ns length) {
    return length == GYRE_NEVER ? length : gyre__ns_max(length / LOOKS_PER_PERIOD, GYRE_MS(1));
}

/* How soon to look at the kernel's buffer. */
static gyre_ns until_next_look(const gyre_conn *conn, gyre_ns now) {
    const struct gyre__lengths *lengths = gyre__lengths_of(conn);
    if (!gyre__timeout_awaits_delivery(conn)) {
        return conn->sender == GYRE__SENDER_BLOCKED
                   ? one_look_in(lengths->period[GYRE_TIMEOUT_WRITE])
                   : GYRE_NEVER;
    }
    if (conn->cause == GYRE__END_CUT) { /* the peer is waiting for its reset */
        gyre_ns quiet = gyre__ns_max(now - conn->since[GYRE_TIMEOUT_WRITE], GYRE_MS(1));
        return gyre__ns_min(quiet, GYRE_SEC(1));
    }
    /* The first look can wait, within the slack: by then most peers have closed. */
    return conn->lagging || lengths->linger == GYRE_NEVER ? one_look_in(lengths->linger)
                                                          : slack_for(conn, lengths->linger) / 2;
}

/* Rounds up to a power of two within the slack, so that many connections share each wake-up. */
static gyre_ns with_slack(const gyre_conn *conn, struct expiry expiry) {
    gyre_ns slack = expiry.at == GYRE_NEVER ? 0 : slack_for(conn, expiry.length);
    if (slack == 0) {
        return expiry.at;
    }
    gyre_ns step = INT64_C(1) << (63 - __builtin_clzll((uint64_t)slack));
    gyre_ns rounded = gyre__ns_after(expiry.at, step - 1);
    return rounded == GYRE_NEVER ? rounded : rounded & -step;
}

/* A look that is planned stays, or every settling would put it off. */
static gyre_ns next_look(const gyre_conn *conn, gyre_ns now) {
    gyre_ns look = with_slack(conn, after(now, until_next_look(conn, now)));
    return look != GYRE_NEVER && gyre_timer_pending(&conn->timer)
               ? gyre__ns_min(look, gyre__timer_deadline(&conn->timer))
               : look;
}

/* Of what only a connection with parts has. */
static gyre_ns next_rare_expiry(const gyre_conn *conn) {
    gyre_ns next = gyre__ns_min(with_slack(conn, rate_expiry(conn, GYRE_TIMEOUT_READ)),
                                with_slack(conn, rate_expiry(conn, GYRE_TIMEOUT_WRITE)));
    next = gyre__ns_min(next, gyre__ns_min(deadline_of(conn), gyre__bandwidth_next(conn)));
    return gyre__ns_min(next, gyre__ns_min(connect_end(conn), handshake_end(conn)));
}

gyre_ns gyre__timeout_next(const gyre_conn *conn) {
    gyre_ns now = gyre_loop_now(gyre__conn_loop(conn));
    gyre_ns next = gyre__ns_min(linger_end(conn), next_look(conn, now));
    next = gyre__ns_min(next, with_slack(conn, period_expiry(conn, GYRE_TIMEOUT_IDLE)));
    next = gyre__ns_min(next, with_slack(conn, period_expiry(conn, GYRE_TIMEOUT_READ)));
    next = gyre__ns_min(next, with_slack(conn, period_expiry(conn, GYRE_TIMEOUT_WRITE)));
    if (conn->parts) {
        next = gyre__ns_min(next, next_rare_expiry(conn));
    }
    if (conn->closes_when_idle && gyre__timeout_first_request_end(conn) > now) {
        next = gyre__ns_min(next, gyre__timeout_first_request_end(conn));
    }
    return next;
}

/* ---- Verdicts ---- */

static bool has_passed(const gyre_conn *conn, gyre_ns time) {
    return time <= gyre_loop_now(gyre__conn_loop(conn));
}

/* A send's result is a turn away, and may be progress; the timer is overdue until then. */
static bool awaits_send(const gyre_conn *conn, gyre_timeout which) {
    bool send_due = conn->sender == GYRE__SENDER_FREE && !conn->failed &&
                    gyre__conn_has_unsent(conn) && gyre__stack_is_ready(gyre__conn_stack(conn));
    return (send_due && which == GYRE_TIMEOUT_IDLE) ||
           (conn->sender == GYRE__SENDER_SENDING && which != GYRE_TIMEOUT_READ);
}

/* A connection is not idle while what it received is still on its way to its partner's peer. */
static void look_at_partner(gyre_conn *conn) {
    const struct gyre__handler *handler = gyre__conn_handler(conn);
    gyre_conn *partner = handler ? handler->partner : NULL;
    if (partner) {
        (void)gyre__progress_look_at_output(partner);
        gyre_ns *since = &conn->since[GYRE_TIMEOUT_IDLE];
        *since = gyre__conn_has_unsent(partner) || gyre__conn_is_paced(partner)
                     ? gyre__conn_now(conn)
                     : gyre__ns_max(*since, partner->since[GYRE_TIMEOUT_IDLE]);
    }
}

/* A peer that is working through a backlog has not yet come to what it should answer, such as a
 * ping. Megabytes can back up in the kernel without any congestion. An accepted peer that has
 * stopped reading is left to the write timeout, as it is while throttled. */
static void allow_for_backlog(gyre_conn *conn) {
    const struct gyre__transport *transport = gyre__conn_transport(conn);
    bool is_blocked = conn->sender == GYRE__SENDER_BLOCKED || conn->backlogged;
    if (conn->failed || !(is_blocked || (transport->can_reset && conn->in_kernel > 0 &&
                                         transport->untransmitted(conn->handle.fd) > 0))) {
        return;
    }
    (void)gyre__progress_look_at_output(conn);
    bool is_watched = is_blocked && conn->profile->origin.owner &&
                      period_length(conn, GYRE_TIMEOUT_WRITE) != GYRE_NEVER;
    gyre_ns *since = &conn->since[GYRE_TIMEOUT_READ];
    *since =
        gyre__ns_max(*since, is_watched ? gyre__conn_now(conn) : conn->since[GYRE_TIMEOUT_WRITE]);
}

static bool period_has_run_out(gyre_conn *conn, gyre_timeout which) {
    if (!has_passed(conn, period_expiry(conn, which).at) || awaits_send(conn, which)) {
        return false;
    }
    if (which != GYRE_TIMEOUT_WRITE) {
        (void)gyre__progress_look_for_input(conn);
    }
    if (which != GYRE_TIMEOUT_READ) {
        (void)gyre__progress_look_at_output(conn);
    } else {
        allow_for_backlog(conn);
    }
    if (which == GYRE_TIMEOUT_IDLE) {
        look_at_partner(conn);
    }
    return has_passed(conn, period_expiry(conn, which).at);
}

/* Input that is waiting for us will be counted when it has been read, which in a crowd can take
 * many turns. */
static bool is_still_behind(gyre_conn *conn, struct gyre__peer_clock *clock, gyre_ns length) {
    if (!gyre__progress_look_for_input(conn)) {
        return true;
    }
    clock->look_again = gyre__ns_after(gyre__conn_now(conn), one_look_in(length));
    return false;
}

static bool reads_too_slowly(gyre_conn *conn) {
    if (!has_passed(conn, rate_expiry(conn, GYRE_TIMEOUT_WRITE).at) ||
        awaits_send(conn, GYRE_TIMEOUT_WRITE)) {
        return false;
    }
    (void)gyre__progress_look_at_output(conn);
    /* One that has emptied the socket is waiting for us, though the loop has yet to hear of it. */
    bool has_taken_all = gyre__conn_transport(conn)->is_socket && conn->in_kernel == 0;
    return !has_taken_all && has_passed(conn, rate_expiry(conn, GYRE_TIMEOUT_WRITE).at);
}

static bool sends_too_slowly(gyre_conn *conn) {
    return has_passed(conn, rate_expiry(conn, GYRE_TIMEOUT_READ).at) &&
           is_still_behind(conn, &conn->parts->times->read_paid, conn->profile->rate_grace);
}

static bool handshake_has_run_out(gyre_conn *conn) {
    return has_passed(conn, handshake_end(conn)) &&
           is_still_behind(conn, &gyre__conn_stack(conn)->handshake, GYRE_SEC(1));
}

static bool linger_has_run_out(gyre_conn *conn) {
    if (has_passed(conn, linger_end(conn))) {
        (void)gyre__progress_look_for_input(conn);
    }
    return has_passed(conn, linger_end(conn));
}

enum gyre__cause gyre__timeout_expired(gyre_conn *conn) {
    gyre__progress_sync(conn);
    if (has_passed(conn, deadline_of(conn))) {
        return GYRE__END_DEADLINE;
    }
    if (has_passed(conn, connect_end(conn)) && !gyre__dial_has_connected(conn->parts->dial)) {
        return GYRE__END_CONNECT_TIMEOUT;
    }
    if (handshake_has_run_out(conn)) {
        return GYRE__END_HANDSHAKE_TIMEOUT;
    }
    if (conn->sender == GYRE__SENDER_BLOCKED) {
        (void)gyre__progress_look_at_output(conn);
    }
    if (period_has_run_out(conn, GYRE_TIMEOUT_WRITE)) {
        return GYRE__END_STALLED_READER;
    }
    if (reads_too_slowly(conn)) {
        return GYRE__END_SLOW_READER;
    }
    if (period_has_run_out(conn, GYRE_TIMEOUT_READ)) {
        return GYRE__END_SILENT_SENDER;
    }
    if (sends_too_slowly(conn)) {
        return GYRE__END_SLOW_SENDER;
    }
    if (period_has_run_out(conn, GYRE_TIMEOUT_IDLE)) {
        return GYRE__END_IDLE;
    }
    return linger_has_run_out(conn) ? GYRE__END_DONE : GYRE__NO_CAUSE;
}

bool gyre__timeout_can_be_forgiven(gyre_timeout *which, enum gyre__cause cause) {
    switch (cause) {
    case GYRE__END_IDLE:
        *which = GYRE_TIMEOUT_IDLE;
        return true;
    case GYRE__END_SILENT_SENDER:
    case GYRE__END_SLOW_SENDER:
        *which = GYRE_TIMEOUT_READ;
        return true;
    case GYRE__END_STALLED_READER:
    case GYRE__END_SLOW_READER:
        *which = GYRE_TIMEOUT_WRITE;
        return true;
    default:
        return false;
    }
}

void gyre__timeout_forgive(gyre_conn *conn, enum gyre__cause cause) {
    gyre_ns now = gyre__conn_now(conn);
    gyre_timeout which;
    if (cause == GYRE__END_SLOW_SENDER) {
        gyre__peer_clock_set(&conn->parts->times->read_paid, now, 0);
    } else if (cause == GYRE__END_SLOW_READER) {
        conn->parts->times->write_paid_until = now;
    } else if (gyre__timeout_can_be_forgiven(&which, cause)) {
        conn->since[which] = now;
    }
}
