/* The way in: from the socket to on_data and on_eof. */
#include "io/conn/conn.h"

#include <errno.h>

static bool discards_input(const gyre_conn *conn) {
    return conn->ended || conn->closing;
}

static bool can_deliver(const gyre_conn *conn) {
    return !discards_input(conn) && !conn->paused && !conn->throttled;
}

/* Offers the bytes for as long as on_data takes some, and returns how many it took. */
static size_t offer(gyre_conn *conn, const unsigned char *bytes, size_t len) {
    size_t (*on_data)(gyre_conn *, const void *, size_t) = gyre__conn_options(conn)->on_data;
    size_t taken = 0;
    conn->offer_due = false;
    while (taken < len && can_deliver(conn)) {
        conn->wrote = false;
        size_t consumed = on_data ? on_data(conn, bytes + taken, len - taken) : len;
        if (conn->wrote && conn->congested && conn->family->throttles) {
            conn->throttled = true;
            gyre__conn_unsettle(conn);
        }
        if (consumed == 0) {
            break;
        }
        taken += consumed < len - taken ? consumed : len - taken;
    }
    if (!can_deliver(conn)) {
        conn->offer_due = true;
    }
    return taken;
}

static void count_as_waiting(gyre_conn *conn) {
    if (conn->declined) {
        conn->declined = false;
        gyre__count_up(&conn->family->io->waiting, gyre__input_size(conn->input));
        gyre__io_unbuffer(conn->family->io, gyre__input_size(conn->input));
    }
}

static void consume_kept(gyre_conn *conn, size_t len) {
    count_as_waiting(conn);
    gyre__input_consume(&conn->input, len);
    gyre__count_down(&conn->family->io->waiting, len);
}

void gyre__conn_drop_input(gyre_conn *conn) {
    consume_kept(conn, gyre__input_size(conn->input));
}

static void keep(gyre_conn *conn, const void *bytes, size_t len) {
    if (len == 0 || discards_input(conn)) {
        return;
    }
    count_as_waiting(conn);
    if (gyre__input_append(&conn->input, bytes, len) < 0) {
        gyre__conn_end(conn, GYRE_CLOSE_ERROR, -ENOMEM);
        return;
    }
    gyre__count_up(&conn->family->io->waiting, len);
}

/* Follows an offer. What is waiting out a pause has not been declined. */
static void limit_declined(gyre_conn *conn) {
    struct gyre__io *io = conn->family->io;
    size_t size = gyre__input_size(conn->input);
    if (size == 0 || conn->offer_due) {
        return;
    }
    conn->declined = true;
    gyre__count_down(&io->waiting, size);
    gyre__count_up(&io->buffered, size);
    if (size > gyre__conn_options(conn)->max_input) {
        gyre__conn_end(conn, GYRE_CLOSE_INPUT_LIMIT, -EMSGSIZE);
    } else if (gyre__count(&io->buffered) > gyre__conn_loop(conn)->options.max_buffered) {
        gyre__conn_end(conn, GYRE_CLOSE_BUFFER_LIMIT, -ENOBUFS);
    }
}

/* The allowance on top of max_buffered is what one pause may have to keep. */
static void limit_waiting(gyre_conn *conn) {
    const gyre_loop_options *options = &gyre__conn_loop(conn)->options;
    size_t allowance = 2 * (size_t)options->receive_buffers * options->receive_buffer_size;
    size_t waiting = gyre__count(&conn->family->io->waiting);
    if (conn->input && !conn->declined && !discards_input(conn) && waiting > allowance &&
        waiting - allowance > options->max_buffered) {
        gyre__conn_end(conn, GYRE_CLOSE_BUFFER_LIMIT, -ENOBUFS);
    }
}

static void offer_kept(gyre_conn *conn) {
    count_as_waiting(conn);
    consume_kept(conn, offer(conn, gyre__input_bytes(conn->input), gyre__input_size(conn->input)));
}

void gyre__conn_received(struct gyre__handle *handle, const void *bytes, ssize_t result) {
    gyre_conn *conn = gyre__conn_of(handle);
    if (result < 0 || (result == 0 && conn->broken)) {
        gyre__conn_end(conn, GYRE_CLOSE_ERROR, conn->broken ? conn->error : (int)result);
        return;
    }
    gyre__conn_restart_idle_and_read(conn);
    if (result == 0) {
        conn->eof_seen = true;
        gyre__conn_unsettle(conn);
        return;
    }
    size_t len = (size_t)result;
    gyre__count_up(&conn->family->io->bytes_received, len);
    gyre__conn_announce(conn);
    if (conn->input) {
        keep(conn, bytes, len);
        offer_kept(conn);
    } else {
        size_t taken = offer(conn, bytes, len);
        keep(conn, (const unsigned char *)bytes + taken, len - taken);
    }
    limit_declined(conn);
    limit_waiting(conn);
}

void gyre__conn_deliver_input(gyre_conn *conn) {
    const gyre_conn_options *options = gyre__conn_options(conn);
    bool told_of_eof = conn->eof_passed && options->on_eof;
    if (conn->input && conn->offer_due && !told_of_eof) {
        offer_kept(conn);
        limit_declined(conn);
    }
    bool all_offered = can_deliver(conn) && !(conn->input && conn->offer_due);
    if (conn->eof_seen && !conn->eof_passed && all_offered) {
        conn->eof_passed = true;
        if (options->on_eof) {
            options->on_eof(conn);
        }
    }
    if (conn->eof_passed && !options->on_eof && conn->holds == 0 && all_offered) {
        conn->closing = true;
        conn->shut_down = true;
    }
    /* After EOF the remainder cannot grow, and stays for on_close to peek at. */
    if (conn->closing && !conn->eof_passed) {
        gyre__conn_drop_input(conn);
    }
}

void gyre_conn_pause(gyre_conn *conn) {
    conn->paused = true;
    gyre__conn_unsettle(conn);
}

void gyre_conn_resume(gyre_conn *conn) {
    if (conn->paused) {
        conn->paused = false;
        conn->offer_due = true;
        gyre__conn_restart_idle_and_read(conn);
        gyre__conn_unsettle(conn);
    }
}

size_t gyre_conn_peek(const void **bytes, const gyre_conn *conn) {
    *bytes = gyre__input_bytes(conn->input);
    return gyre__input_size(conn->input);
}
