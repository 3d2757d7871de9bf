/* The one rule for endings: a clean end means a whole stream.
 *
 * The peer gets an EOF, after any last words of the filters, only if no output was dropped and none
 * is owed. Otherwise it gets a reset. By closing or shutting down, the program says that it owes
 * nothing more. docs/connections.md has this table in words. */
#include "io/conn/state/ending.h"
#include "io/conn/state/stack.h"

enum sight {
    EOF_IF_WHOLE,
    EOF_AFTER_ALERT, /* the filter has told the peer that the stream is broken */
    RESET,
};

enum {
    GIVEN = 1 /* the error comes with the cause */
};

static const struct {
    enum sight peer_sees;
    gyre_close_reason reason;
    int error;
} endings[GYRE__NO_CAUSE] = {
    /* clang-format off */
    [GYRE__END_DONE]              = {EOF_IF_WHOLE,    GYRE_CLOSE_DONE,              0},
    [GYRE__END_ABORT]             = {RESET,           GYRE_CLOSE_ABORTED,           0},
    [GYRE__END_CUT]               = {RESET,           GYRE_CLOSE_ABORTED,           0},
    [GYRE__END_ERROR]             = {RESET,           GYRE_CLOSE_ERROR,             GIVEN},
    [GYRE__END_LOOKUP]            = {RESET,           GYRE_CLOSE_LOOKUP_FAILED,     GIVEN},
    [GYRE__END_CONNECT_TIMEOUT]   = {RESET,           GYRE_CLOSE_CONNECT_TIMEOUT,   -ETIMEDOUT},
    [GYRE__END_HANDSHAKE_TIMEOUT] = {EOF_IF_WHOLE,    GYRE_CLOSE_HANDSHAKE_TIMEOUT, -ETIMEDOUT},
    [GYRE__END_IDLE]              = {EOF_IF_WHOLE,    GYRE_CLOSE_IDLE_TIMEOUT,      -ETIMEDOUT},
    [GYRE__END_SILENT_SENDER]     = {EOF_IF_WHOLE,    GYRE_CLOSE_READ_TIMEOUT,      -ETIMEDOUT},
    [GYRE__END_SLOW_SENDER]       = {EOF_IF_WHOLE,    GYRE_CLOSE_TOO_SLOW,          -ETIMEDOUT},
    [GYRE__END_STALLED_READER]    = {RESET,           GYRE_CLOSE_WRITE_TIMEOUT,     -ETIMEDOUT},
    [GYRE__END_SLOW_READER]       = {RESET,           GYRE_CLOSE_TOO_SLOW,          -ETIMEDOUT},
    [GYRE__END_DEADLINE]          = {EOF_IF_WHOLE,    GYRE_CLOSE_DEADLINE,          -ETIMEDOUT},
    [GYRE__END_INPUT_LIMIT]       = {EOF_IF_WHOLE,    GYRE_CLOSE_INPUT_LIMIT,       -EMSGSIZE},
    [GYRE__END_BUFFER_LIMIT]      = {RESET,           GYRE_CLOSE_BUFFER_LIMIT,      -ENOBUFS},
    [GYRE__END_DRAIN_TIMEOUT]     = {RESET,           GYRE_CLOSE_DRAIN_TIMEOUT,     -ETIMEDOUT},
    [GYRE__END_LOOP_FREED]        = {EOF_IF_WHOLE,    GYRE_CLOSE_LOOP_FREED,        -ECANCELED},
    [GYRE__END_HANDSHAKE_FAILED]  = {EOF_IF_WHOLE,    GYRE_CLOSE_FILTER,            GIVEN},
    [GYRE__END_FILTER_ALERT]      = {EOF_AFTER_ALERT, GYRE_CLOSE_FILTER,            GIVEN},
    [GYRE__END_FILTER_FAILED]     = {RESET,           GYRE_CLOSE_FILTER,            GIVEN},
    /* clang-format on */
};

/* ---- EOF or reset ---- */

bool gyre__conn_owes(const gyre_conn *conn) {
    if (conn->output != GYRE__OUTPUT_OPEN) {
        return conn->output == GYRE__OUTPUT_CUT;
    }
    bool producer_waits = conn->congested && (gyre__conn_options(conn)->on_drain ||
                                              conn->refused_by != GYRE_LIMIT_NONE);
    bool is_half_closed = conn->input == GYRE__INPUT_PASSED && gyre__conn_hears_of_eof(conn);
    return conn->holds > 0 || conn->pauses != 0 || conn->flush_due || conn->is_moving ||
           producer_waits || is_half_closed || gyre__conn_has_undelivered(conn);
}

/* A handler's stream ends when the handler says so, or with an idle timeout while it is open in
 * both directions. */
static bool handler_owes(const gyre_conn *conn, enum gyre__cause cause) {
    const struct gyre__handler *handler = gyre__conn_handler(conn);
    return handler && conn->output == GYRE__OUTPUT_OPEN &&
           (cause != GYRE__END_IDLE || handler->is_half_closed || conn->congested);
}

static bool calls_for_reset(const gyre_conn *conn, enum gyre__cause cause) {
    if (endings[cause].peer_sees != EOF_IF_WHOLE) {
        return endings[cause].peer_sees == RESET;
    }
    bool drops_output = cause == GYRE__END_HANDSHAKE_FAILED && gyre__queue_size(conn->queue) > 0;
    return drops_output || gyre__conn_owes(conn) || handler_owes(conn, cause);
}

enum gyre__parting gyre__conn_parting(const gyre_conn *conn) {
    if (conn->resets || gyre__conn_has_unsent(conn)) {
        return GYRE__PART_RESET;
    }
    /* Behind a filter the input can have ended before the socket's has. */
    bool is_spent = conn->output == GYRE__OUTPUT_FINISHED && gyre__conn_saw_eof(conn) &&
                    !gyre__conn_stack(conn);
    return is_spent ? GYRE__PART_SPENT : GYRE__PART_EOF;
}

/* ---- What on_close gets ---- */

gyre_close_reason gyre__conn_close_reason(const gyre_conn *conn) {
    const struct gyre__stack *stack = gyre__conn_stack(conn);
    if (stack && stack->error != 0) {
        return GYRE_CLOSE_FILTER; /* however the sending of its alert ended */
    }
    if (stack && stack->may_be_truncated && conn->cause == GYRE__END_DONE &&
        conn->input == GYRE__INPUT_PASSED) {
        return GYRE_CLOSE_TRUNCATED;
    }
    return endings[conn->cause].reason;
}

int gyre__conn_error(const gyre_conn *conn) {
    switch (gyre__conn_close_reason(conn)) {
    case GYRE_CLOSE_FILTER:
        return gyre__conn_stack(conn)->error;
    case GYRE_CLOSE_TRUNCATED:
        return -ENODATA;
    default:
        return endings[conn->cause].error == GIVEN ? -(int)conn->error_number
                                                   : endings[conn->cause].error;
    }
}

/* ---- Recording ---- */

/* After a resume, input flows again only once the connection has settled. */
static bool is_paused_or_resuming(const gyre_conn *conn) {
    return gyre__conn_is_held_up(conn) ? conn->pauses != 0 : conn->offer_due;
}

void gyre__conn_end(gyre_conn *conn, enum gyre__cause cause, int error) {
    if (gyre__conn_has_ended(conn)) {
        conn->resets |= endings[cause].peer_sees == RESET && conn->output != GYRE__OUTPUT_FINISHED;
        conn->rescues &= error != -ENOMEM; /* the input has a hole */
        return;
    }
    gyre__conn_unsettle(conn);
    conn->resets = conn->failed || calls_for_reset(conn, cause);
    if (conn->resets && gyre__conn_writes_a_file(conn) && endings[cause].peer_sees != RESET) {
        /* A file has no peer to warn. It gets what was written, without a filter's last words. */
        conn->resets = false;
        if (conn->output == GYRE__OUTPUT_OPEN) {
            GYRE__MOVE(conn, output, GYRE__OUTPUT_CUT);
        }
    }
    conn->rescues = cause == GYRE__END_ERROR && error != -ENOMEM && gyre__conn_is_open(conn) &&
                    is_paused_or_resuming(conn) && conn->handle.fd >= 0;
    GYRE__MOVE(conn, life, GYRE__LIFE_ENDED);
    conn->cause = cause & 31U;
    conn->error_number = (unsigned)-error & GYRE__MAX_ERRNO;
}

void gyre__conn_end_by_disk(gyre_conn *conn, int error) {
    gyre__conn_end(conn, GYRE__END_ERROR, error);
    conn->resets = true;
    if (conn->cause != GYRE__END_ERROR) {
        conn->cause = GYRE__END_ERROR;
        conn->error_number = (unsigned)-error & GYRE__MAX_ERRNO;
    }
}

void gyre__conn_fail(gyre_conn *conn, int error) {
    if (gyre__conn_has_ended(conn)) {
        gyre__conn_end(conn, GYRE__END_ERROR, error);
    } else if (!conn->failed) {
        conn->failed = true;
        conn->error_number = (unsigned)-error & GYRE__MAX_ERRNO;
        conn->throttled = false; /* the output will never drain */
        gyre__conn_unsettle(conn);
        if (gyre__conn_handler(conn)) {
            gyre__conn_handler(conn)->ops->failed(conn);
        }
    }
}

void gyre_conn_shutdown(gyre_conn *conn) {
    if (conn->output == GYRE__OUTPUT_OPEN) {
        GYRE__MOVE(conn, output, GYRE__OUTPUT_SHUT);
    }
    gyre__conn_unsettle(conn);
}

void gyre_conn_close(gyre_conn *conn) {
    if (gyre__conn_is_open(conn)) {
        GYRE__MOVE(conn, life, GYRE__LIFE_CLOSING);
        gyre_conn_shutdown(conn);
        if (gyre__conn_handler(conn)) {
            gyre__conn_handler(conn)->ops->closing(conn);
        }
    }
}

void gyre__conn_cut(gyre_conn *conn) {
    if (!gyre__conn_is_open(conn)) {
        return;
    }
    if (conn->output == GYRE__OUTPUT_OPEN && conn->bytes_sent == 0 && !conn->queue) {
        gyre__conn_end(conn, GYRE__END_CUT, 0); /* no connect or handshake is worth finishing */
        return;
    }
    GYRE__MOVE(conn, life, GYRE__LIFE_CLOSING);
    if (conn->output == GYRE__OUTPUT_OPEN) {
        GYRE__MOVE(conn, output, GYRE__OUTPUT_CUT);
    }
    conn->cause = GYRE__END_CUT;
    gyre__conn_unsettle(conn);
}

void gyre_conn_close_when_idle(gyre_conn *conn) {
    conn->closes_when_idle = true;
    gyre__conn_unsettle(conn);
}

void gyre_conn_abort(gyre_conn *conn) {
    if (!gyre__conn_has_ended(conn)) {
        gyre__conn_end(conn, GYRE__END_ABORT, 0);
    }
}
