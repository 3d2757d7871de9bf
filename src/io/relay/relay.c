/* A relay joins two connections. It is the handler of both, and passes on what happens to either:
 * bytes, back-pressure, an EOF, and the difference between a whole stream and a cut one. */
#include "base/invalid.h"
#include "base/lesser.h"
#include "io/conn/policy/progress.h"
#include "io/conn/state/ending.h"
#include "io/conn/stream/congestion.h"
#include "io/relay/splice.h"

#include <stdlib.h>

enum {
    LARGEST_PART = 16 * 1024,
    ALWAYS_FITS = 2048, /* in an empty queue, however full max_buffered is */
};

/* ---- Bytes and back-pressure ---- */

static void hold_up(gyre_conn *conn) {
    conn->handler_is_full = true;
    gyre__progress_sync(conn);
    gyre__conn_unsettle(conn);
}

/* `conn` takes output again, or will never send any more. */
static void let_other_go_on(gyre_conn *conn) {
    gyre_conn *other = gyre__relay_other(conn);
    if (other && other->handler_is_full) {
        other->handler_is_full = false;
        gyre__progress_restart(other);
        gyre__conn_unsettle(other);
    }
}

static size_t forward(gyre_conn *conn, const void *bytes, size_t len) {
    gyre_conn *other = gyre__relay_other(conn);
    if (other && other->failed) {
        /* This side's reset follows. Until then its peer may need to write in order to read. */
        return len;
    }
    if (!other || gyre__conn_has_ended(other)) {
        hold_up(conn); /* its ending is about to be passed on */
        return 0;
    }
    size_t part =
        (size_t)gyre__lesser(gyre__lesser(len, LARGEST_PART), gyre__relay_largest_write(other));
    int error = gyre_conn_write(other, bytes, part);
    if (error == -ENOBUFS && part > ALWAYS_FITS) {
        part = ALWAYS_FITS;
        error = gyre_conn_write(other, bytes, part);
    }
    if (error < 0 && error != -ENOBUFS) {
        gyre__conn_end(other, GYRE__END_ERROR, error);
    }
    if (error < 0 || other->congested) {
        hold_up(conn);
    }
    gyre__splice_consider(conn, len);
    return error < 0 ? 0 : part;
}

static void splice_input(gyre_conn *conn) {
    if (gyre__splice(conn)) {
        hold_up(conn);
    }
}

/* ---- Endings ---- */

/* An EOF without the filters' last words is all that a Unix socket has for a reset. Over TCP many
 * peers just leave them out, so there it is passed on as it came. A file has no peer to judge that,
 * and its clean end would vouch for the upload. */
static bool eof_is_a_cut(const gyre_conn *conn, const gyre_conn *other) {
    const struct gyre__stack *stack = gyre__conn_stack(conn);
    bool can_pass_doubt = gyre__conn_transport(conn)->can_reset && !gyre__conn_is_on_disk(other);
    return stack && (stack->is_truncated || (stack->may_be_truncated && !can_pass_doubt));
}

static void pass_eof(gyre_conn *conn) {
    gyre_conn *other = gyre__relay_other(conn);
    if (!other) {
        return;
    }
    gyre__conn_handler(conn)->is_half_closed = gyre__conn_handler(other)->is_half_closed = true;
    if (eof_is_a_cut(conn, other)) {
        gyre__splice_stop(other);
        gyre__conn_cut(other);
        return;
    }
    if (gyre__conn_stack(conn) && gyre__conn_stack(other)) {
        gyre__conn_stack(other)->withholds_last_words = gyre__conn_stack(conn)->may_be_truncated;
    }
    gyre_conn_shutdown(other);
}

static bool has_unforwarded_input(const gyre_conn *conn) {
    return conn->inbox || gyre__stack_has_input(gyre__conn_stack(conn)) ||
           (conn->input == GYRE__INPUT_OPEN && conn->handle.fd >= 0 &&
            (gyre__conn_transport(conn)->unread(conn->handle.fd) > 0 ||
             gyre__handle_has_input_in_transit(gyre__conn_loop(conn), &conn->handle)));
}

/* The program's close vouches for what the other side has been given, not for what it has not. */
static void pass_close(gyre_conn *conn) {
    gyre_conn *other = gyre__relay_other(conn);
    gyre__splice_stop(conn);
    if (other && gyre__conn_is_open(other)) {
        gyre__splice_stop(other);
        (has_unforwarded_input(conn) ? gyre__conn_cut : gyre_conn_close)(other);
    }
}

static void pass_ending(gyre_conn *conn) {
    gyre_conn *other = gyre__relay_other(conn);
    if (!other) {
        return;
    }
    gyre__splice_stop(conn);
    gyre__splice_stop(other);
    gyre__conn_handler(conn)->partner = gyre__conn_handler(other)->partner = NULL;
    bool is_orderly = conn->cause == GYRE__END_DONE ||
                      (conn->cause == GYRE__END_IDLE && !gyre__conn_handler(conn)->is_half_closed &&
                       !gyre__stack_has_input(gyre__conn_stack(conn)));
    gyre_close_reason reason = gyre__conn_close_reason(conn);
    if (conn->cause == GYRE__END_LOOP_FREED) {
        gyre__conn_end(other, GYRE__END_LOOP_FREED, 0);
    } else if (is_orderly && !conn->resets && !conn->inbox && reason != GYRE_CLOSE_FILTER) {
        gyre_conn_close(other);
    } else if (conn->cause == GYRE__END_ABORT || conn->cause == GYRE__END_DRAIN_TIMEOUT) {
        gyre_conn_abort(other); /* the program wants the pair gone now */
    } else {
        gyre__conn_cut(other);
    }
}

static const struct gyre__handler_ops relay_ops = {
    .data = forward,
    .eof = pass_eof,
    .drained = let_other_go_on,
    .readable = splice_input,
    .failed = let_other_go_on,
    .closing = pass_close,
    .ended = pass_ending,
};

/* ---- Joining ---- */

static bool goes_one_way(const gyre_conn *conn) {
    return conn->input == GYRE__INPUT_ABSENT || conn->output == GYRE__OUTPUT_ABSENT;
}

static void join(gyre_conn *conn, gyre_conn *other, struct gyre__relay_side *side) {
    *side = (struct gyre__relay_side){
        .handler = {.ops = &relay_ops,
                    .partner = other,
                    .is_half_closed = goes_one_way(conn) || goes_one_way(other)},
    };
    conn->parts->handler = &side->handler;
    conn->offer_due = true;
    gyre_conn_remove_pause(conn, UINT16_MAX);
    gyre__conn_review_congestion(conn);
    if (conn->input == GYRE__INPUT_PASSED) {
        GYRE__MOVE(conn, input, GYRE__INPUT_ENDED); /* the relay has not had it */
    }
    gyre__conn_unsettle(conn);
}

int gyre_conn_relay(gyre_conn *one, gyre_conn *other) {
    if (one == other || gyre__conn_loop(one) != gyre__conn_loop(other)) {
        return gyre__invalid("a relay needs two different connections of one loop");
    }
    if (gyre__conn_handler(one) || gyre__conn_handler(other) || one->is_moving ||
        other->is_moving) {
        return -EBUSY;
    }
    if (!gyre__conn_is_not_shut(one) || !gyre__conn_is_not_shut(other)) {
        return -EPIPE;
    }
    struct gyre__relay_side *sides[2] = {malloc(sizeof *sides[0]), malloc(sizeof *sides[1])};
    if (!sides[0] || !sides[1] || !gyre__conn_parts(one) || !gyre__conn_parts(other)) {
        free(sides[0]);
        free(sides[1]);
        return -ENOMEM;
    }
    join(one, other, sides[0]);
    join(other, one, sides[1]);
    return 0;
}
