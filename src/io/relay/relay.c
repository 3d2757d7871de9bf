#include "io/relay/relay.h"
#include "base/invalid.h"
#include "base/lesser.h"
#include "io/conn/policy/buffer_limit.h"
#include "io/conn/policy/timeout.h"
#include "io/conn/state/stack.h"

#include <fcntl.h>

enum {
    SPLICE_SHARE = 1024 * 1024,
    SHARE_AS_GOOD_AS_SPENT = SPLICE_SHARE / 4 * 3, /* the rest would only cut a packet in two */
    ALWAYS_FITS = 2048, /* in an empty queue, however full max_buffered is */
    /* Below this, two more system calls cost more than the copies that they save. */
    BULKY = 16 * 1024,
    WORTH_SPLICING = 4 * 1024,
    /* Bulk has small pieces too, at the end of each of its sender's writes. */
    MOST_SMALL_SPLICES = 4,
};

/* ---- Joining ---- */

static void join(gyre_conn *conn, gyre_conn *other) {
    conn->extra->relay = other;
    conn->extra->is_relayed = true;
    conn->due |= GYRE__DUE_OFFER;
    gyre__conn_let_input_go(conn, GYRE__PAUSED | GYRE__THROTTLED);
    if (conn->input == GYRE__INPUT_PASSED) {
        GYRE__MOVE(conn, input, GYRE__INPUT_ENDED); /* the relay has not had it */
    }
    gyre__conn_unsettle(conn);
}

int gyre_conn_relay(gyre_conn *one, gyre_conn *other) {
    if (one == other || gyre__conn_loop(one) != gyre__conn_loop(other)) {
        return gyre__invalid("a relay needs two different connections of one loop");
    }
    if (gyre__conn_is_relayed(one) || gyre__conn_is_relayed(other)) {
        return -EBUSY;
    }
    if (!gyre__conn_is_not_shut(one) || !gyre__conn_is_not_shut(other)) {
        return -EPIPE;
    }
    if (!gyre__conn_extra(one) || !gyre__conn_extra(other)) {
        return -ENOMEM;
    }
    join(one, other);
    join(other, one);
    return 0;
}

/* ---- Passing things on ---- */

static void hold_up(gyre_conn *conn) {
    conn->held_up |= GYRE__RELAY_FULL;
    gyre__conn_unsettle(conn);
}

/* The most that `conn` could ever take in one write. */
static size_t largest_write(const gyre_conn *conn) {
    return (size_t)gyre__lesser(gyre__conn_options(conn)->max_output,
                                gyre__loop_options(gyre__conn_loop(conn))->max_buffered);
}

size_t gyre__relay_forward(gyre_conn *conn, const void *bytes, size_t len) {
    gyre_conn *other = gyre__relay_other(conn);
    if (gyre__conn_has_ended(other)) {
        hold_up(conn); /* its ending is about to be passed on */
        return 0;
    }
    size_t part = (size_t)gyre__lesser(gyre__lesser(len, BULKY), largest_write(other));
    int error = gyre_conn_write(other, bytes, part);
    if (error == -ENOBUFS && part > ALWAYS_FITS) {
        part = ALWAYS_FITS;
        error = gyre_conn_write(other, bytes, part);
    }
    if (error < 0 && error != -ENOBUFS) {
        gyre__conn_end(other, GYRE_CLOSE_ERROR, error);
    }
    if (error < 0 || other->congested) {
        hold_up(conn);
    }
    return error < 0 ? 0 : part;
}

void gyre__relay_pass_eof(gyre_conn *conn) {
    gyre_conn *other = gyre__relay_other(conn);
    if (gyre__conn_stack(conn) && gyre__conn_stack(other)) {
        gyre__conn_stack(other)->relays_truncated = gyre__conn_stack(conn)->is_truncated;
    }
    gyre_conn_shutdown(other);
}

void gyre__relay_pass_relief(gyre_conn *conn) {
    if (gyre__relay_other(conn)) {
        gyre__conn_let_input_go(gyre__relay_other(conn), GYRE__RELAY_FULL);
    }
}

static void stop_splicing(gyre_conn *conn) {
    conn->extra->splices = false;
    gyre__conn_unsettle(conn);
}

void gyre__relay_pass_close(gyre_conn *conn) {
    if (gyre__relay_other(conn)) {
        stop_splicing(conn);
        gyre_conn_close(gyre__relay_other(conn));
    }
}

void gyre__relay_pass_ending(gyre_conn *conn) {
    gyre_conn *other = gyre__relay_other(conn);
    if (!other) {
        return;
    }
    conn->extra->relay = other->extra->relay = NULL;
    stop_splicing(other);
    bool is_orderly = conn->reason == GYRE_CLOSE_DONE || conn->reason == GYRE_CLOSE_TRUNCATED ||
                      conn->reason == GYRE_CLOSE_IDLE_TIMEOUT;
    if (conn->reason == GYRE_CLOSE_LOOP_FREED) {
        gyre__conn_end(other, GYRE_CLOSE_LOOP_FREED, conn->error);
    } else if (is_orderly && !conn->resets && !conn->inbox) {
        gyre_conn_close(other);
    } else {
        gyre_conn_abort(other); /* an EOF would pass a broken stream off as whole */
    }
}

/* ---- Splicing ---- */

static bool is_plain_socket(const gyre_conn *conn) {
    return gyre__conn_is_open(conn) && conn->handle.fd >= 0 && conn->transport != GYRE__PIPE &&
           gyre__stack_is_plain(gyre__conn_stack(conn));
}

static bool can_splice(const gyre_conn *conn) {
    const gyre_conn *other = gyre__relay_other(conn);
    return is_plain_socket(conn) && is_plain_socket(other) && other->output == GYRE__OUTPUT_OPEN &&
           gyre__block_pool_has_pipe_to_give(gyre__conn_pool(conn)) &&
           largest_write(other) >= SPLICE_SHARE &&
           gyre__limit_fits(other, (struct gyre__demand){SPLICE_SHARE, SPLICE_SHARE, 1});
}

void gyre__relay_consider_splicing(gyre_conn *conn, size_t len) {
    uint32_t full = gyre__loop_options(gyre__conn_loop(conn))->receive_buffer_size;
    if (len >= gyre__lesser(full, BULKY) && len >= WORTH_SPLICING && can_splice(conn)) {
        conn->extra->splices = true;
        conn->extra->small_splices = 0;
        gyre__conn_unsettle(conn);
    }
}

/* Returns how many bytes are now in a pipe in the other side's queue, or what a receive would. */
static ssize_t fill_pipe(gyre_conn *conn, struct gyre__pipe pipe, size_t most) {
    struct gyre__block_pool *pool = gyre__conn_pool(conn);
    ssize_t len = splice(conn->handle.fd, NULL, pipe.in, NULL, most, SPLICE_F_NONBLOCK);
    ssize_t result = len < 0 ? -errno : len;
    if (len > 0 &&
        gyre__queue_add_pipe(&gyre__relay_other(conn)->queue, pool, pipe, (size_t)len) < 0) {
        result = -ENOMEM;
    }
    if (result <= 0) {
        gyre__block_pool_give_back_pipe(pool, pipe, len <= 0);
    }
    return result;
}

static void await_empty_queue(gyre_conn *conn) {
    gyre_conn *other = gyre__relay_other(conn);
    other->congested = true;
    other->due &= (uint8_t)~GYRE__DUE_RELIEF;
    hold_up(conn);
}

/* Returns as `fill_pipe` does, and 0 if splicing is not possible. */
static ssize_t splice_once(gyre_conn *conn, size_t most) {
    struct gyre__pipe pipe;
    if (!can_splice(conn) ||
        gyre__block_pool_take_pipe(&pipe, gyre__conn_pool(conn), SPLICE_SHARE) < 0) {
        return 0;
    }
    ssize_t result = fill_pipe(conn, pipe, most);
    if (result > 0) {
        gyre__conn_count_received(conn, (size_t)result, gyre__conn_now(conn));
        (void)gyre__conn_send(gyre__relay_other(conn));
        gyre__conn_unsettle(gyre__relay_other(conn));
    }
    return result;
}

static bool is_backed_up(const gyre_conn *conn) {
    return gyre__queue_size(gyre__relay_other(conn)->queue) > 0;
}

/* More bulk has often come while the last was being sent, and asking is cheaper than a turn. */
static void splice_share(gyre_conn *conn) {
    size_t moved = 0;
    ssize_t result;
    do {
        result = splice_once(conn, SPLICE_SHARE - moved);
        moved += result > 0 ? (size_t)result : 0;
    } while (result >= BULKY && moved < SHARE_AS_GOOD_AS_SPENT && !is_backed_up(conn));
    gyre__loop_count_input(gyre__conn_loop(conn), moved);

    conn->extra->small_splices = moved < WORTH_SPLICING ? conn->extra->small_splices + 1 : 0;
    if (moved == 0 || conn->extra->small_splices == MOST_SMALL_SPLICES) {
        stop_splicing(conn); /* a receive also gets past urgent data, where a splice sticks */
    }
    if (result < 0 && result != -EAGAIN && result != -EINTR) {
        gyre__conn_take_read(conn, NULL, result, gyre__conn_now(conn));
    }
}

void gyre__relay_splice(gyre_conn *conn) {
    /* Bytes that an earlier receive has taken go first. */
    if (!gyre__relay_splices(conn) ||
        gyre__handle_is_receiving(gyre__conn_loop(conn), &conn->handle)) {
        return;
    }
    if (!is_backed_up(conn)) {
        gyre__conns_keep_pipe(gyre__conns_of(conn));
        splice_share(conn);
    }
    if (is_backed_up(conn)) {
        await_empty_queue(conn);
    }
}
