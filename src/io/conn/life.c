/* A connection's life: its birth, its end-of-turn settling, and its endings. */
#include "base/sized.h"
#include "io/conn/conn.h"
#include "io/net/socket.h"

#include <errno.h>
#include <stdlib.h>

/* ---- Options ---- */

static gyre_ns time_or(gyre_ns given, gyre_ns standard) {
    return given != 0 ? given : standard;
}

static size_t size_or(size_t given, size_t standard) {
    return given != 0 ? given : standard;
}

static void fill_defaults(gyre_conn_options *options) {
    const size_t kib = 1024;
    options->read_timeout = time_or(options->read_timeout, GYRE_NEVER);
    options->write_timeout = time_or(options->write_timeout, GYRE_SEC(60));
    options->connect_timeout = time_or(options->connect_timeout, GYRE_SEC(30));
    options->deadline = time_or(options->deadline, GYRE_NEVER);
    options->linger_timeout = time_or(options->linger_timeout, GYRE_SEC(5));
    options->max_input = size_or(options->max_input, kib * kib);
    options->max_output = size_or(options->max_output, 64 * kib * kib);
    options->high_mark = size_or(options->high_mark,
                                 options->max_output < 256 * kib ? options->max_output : 256 * kib);
    options->low_mark = size_or(options->low_mark, options->high_mark / 4);
}

static bool consistent(const gyre_conn_options *options) {
    return options->idle_timeout >= 0 && options->read_timeout > 0 && options->write_timeout > 0 &&
           options->connect_timeout > 0 && options->deadline > 0 && options->linger_timeout > 0 &&
           options->low_mark < options->high_mark && options->high_mark <= options->max_output;
}

int gyre__family_init(struct gyre__family *family, gyre_loop *loop,
                      const gyre_conn_options *options, size_t options_size) {
    *family = (struct gyre__family){.loop = loop};
    int error = GYRE__PADDED_OPTIONS(&family->options, options, options_size);
    if (error < 0) {
        return error;
    }
    fill_defaults(&family->options);
    if (!options || !consistent(&family->options)) {
        return -EINVAL;
    }
    family->throttles = !family->options.no_throttle;
    return gyre__io_get(&family->io, loop);
}

/* ---- Endings ---- */

void gyre__conn_end(gyre_conn *conn, gyre_close_reason reason, int error) {
    if (!conn->ended) {
        gyre__conn_unsettle(conn);
        conn->ended = true;
        conn->reason = (uint8_t)reason;
        conn->error = (int16_t)error;
    }
}

void gyre_conn_shutdown(gyre_conn *conn) {
    conn->shut_down = true;
    gyre__conn_unsettle(conn);
}

void gyre_conn_close(gyre_conn *conn) {
    conn->closing = true;
    gyre_conn_shutdown(conn);
}

void gyre_conn_abort(gyre_conn *conn) {
    gyre__conn_end(conn, GYRE_CLOSE_ABORTED, 0);
}

static bool ends_abruptly(const gyre_conn *conn) {
    return conn->reason == GYRE_CLOSE_ABORTED || conn->reason == GYRE_CLOSE_ERROR ||
           conn->reason == GYRE_CLOSE_WRITE_TIMEOUT || conn->reason == GYRE_CLOSE_DRAIN_TIMEOUT;
}

void gyre__conn_destroy(gyre_conn *conn) {
    struct gyre__family *family = conn->family;
    gyre_timer_stop(family->loop, &conn->timer);
    gyre__handle_remove(family->loop, &conn->handle);
    free(conn);
    gyre__count_down(&family->io->connections, 1);
    family->members--;
    family->member_left(family);
}

static void finish(gyre_conn *conn) {
    gyre__conn_announce(conn);
    if (conn->connecting) {
        gyre__dial_abandon(conn->connecting->dial);
        free(conn->connecting);
        conn->connecting = NULL;
    }
    int fd = conn->handle.fd;
    gyre__handle_forget_fd(gyre__conn_loop(conn), &conn->handle);
    if (fd >= 0 && !ends_abruptly(conn)) {
        gyre__conn_send_last_words(conn);
    }
    /* A FIN after dropped output would pass a truncated stream off as whole. */
    bool resets = ends_abruptly(conn) || conn->output.size > 0;
    gyre__conn_drop_output(conn);
    gyre__conn_drop_calls(conn);

    gyre__count_up(&conn->family->io->closes[conn->reason], 1);
    if (gyre__conn_options(conn)->on_close) {
        gyre__conn_options(conn)->on_close(conn, (gyre_close_reason)conn->reason, conn->error);
    }

    gyre__conn_drop_input(conn);
    conn->handle.fd = -1;
    if (fd >= 0 && resets) {
        gyre__socket_close_with_reset(fd, conn->is_tcp);
    } else if (fd >= 0) {
        gyre__socket_close_with_fin(fd, conn->is_tcp);
    }
    gyre__conn_destroy(conn);
}

/* ---- Settling ---- */

static unsigned wishes(const gyre_conn *conn) {
    unsigned wanted = gyre__conn_receiving(conn) ? GYRE__DATA : GYRE__FAILED | GYRE__EDGE;
    return conn->blocked ? wanted | GYRE__WRITABLE | GYRE__EDGE : wanted;
}

static bool flush(struct gyre__handle *handle) {
    gyre_conn *conn = gyre__conn_of(handle);
    if (conn->ended || conn->connecting) {
        return false;
    }
    size_t unsent = conn->sending ? 0 : conn->output.size;
    gyre__conn_send(conn);
    if (conn->broken && (conn->closing || !gyre__conn_receiving(conn))) {
        gyre__conn_end(conn, GYRE_CLOSE_ERROR, conn->error);
    }
    if (conn->fin_sent && (conn->closing ? conn->eof_seen : conn->eof_passed)) {
        gyre__conn_end(conn, GYRE_CLOSE_DONE, 0);
    }
    if (!conn->ended && wishes(conn) != handle->wanted) {
        int error = gyre__handle_want(gyre__conn_loop(conn), handle, wishes(conn));
        if (error < 0) {
            gyre__conn_end(conn, GYRE_CLOSE_ERROR, error);
        }
    }
    return unsent > 0 && (conn->sending || conn->output.size < unsent);
}

static void settle(struct gyre__handle *handle) {
    gyre_conn *conn = gyre__conn_of(handle);
    if (conn->ended) {
        /* The result of a send, one turn away, decides between FIN and reset. */
        if (!conn->sending || ends_abruptly(conn)) {
            finish(conn);
        }
        return;
    }
    /* Whatever ends the connection from here on also unsettles it for the next pass. */
    gyre__conn_announce(conn);
    gyre__conn_report_output(conn);
    gyre__conn_deliver_input(conn);
    gyre__conn_check_timeouts(conn);
    flush(handle);
    gyre__conn_set_timer(conn);
}

static void ready(struct gyre__handle *handle, unsigned events) {
    gyre_conn *conn = gyre__conn_of(handle);
    /* While receiving, an error is left to the receive, which delivers earlier input first. */
    if (events & GYRE__FAILED && !(handle->wanted & GYRE__DATA)) {
        int error = gyre__socket_error(handle->fd);
        if (error < 0) {
            gyre__conn_end(conn, GYRE_CLOSE_ERROR, error);
        }
    }
    if (events & GYRE__WRITABLE) {
        conn->blocked = false;
        gyre__conn_unsettle(conn);
    }
}

static void tear_down(struct gyre__handle *handle) {
    gyre_conn *conn = gyre__conn_of(handle);
    gyre__conn_end(conn, GYRE_CLOSE_LOOP_FREED, -ECANCELED);
    finish(conn);
}

static const struct gyre__handle_type conn_type = {
    .name = "connection",
    .ready = ready,
    .received = gyre__conn_received,
    .sent = gyre__conn_sent,
    .settle = settle,
    .flush = flush,
    .teardown = tear_down,
};

/* ---- Birth ---- */

int gyre__conn_new(gyre_conn **out, struct gyre__family *family) {
    gyre_conn *conn = malloc(sizeof *conn);
    if (!conn) {
        return -ENOMEM;
    }
    *conn = (gyre_conn){.family = family};
    int error = gyre__handle_add(family->loop, &conn->handle, &conn_type, -1);
    if (error < 0) {
        free(conn);
        return error;
    }
    gyre__conn_init_times(conn);
    family->members++;
    gyre__count_up(&family->io->connections, 1);
    gyre__handle_set_active(family->loop, &conn->handle, true);
    *out = conn;
    return 0;
}

void gyre__conn_attach(gyre_conn *conn, int fd, bool is_tcp) {
    conn->handle.fd = fd;
    conn->is_tcp = is_tcp;
    conn->open_due = true;
    gyre__conn_unsettle(conn);
}

void gyre__conn_announce(gyre_conn *conn) {
    if (conn->open_due) {
        conn->open_due = false;
        if (gyre__conn_options(conn)->on_open) {
            gyre__conn_options(conn)->on_open(conn);
        }
    }
}

/* ---- Finding ---- */

gyre_conn *gyre__conn_next(const gyre_loop *loop, uint32_t *cursor) {
    struct gyre__handle *handle = gyre__handle_next(loop, &conn_type, cursor);
    return handle ? gyre__conn_of(handle) : NULL;
}

gyre_conn *gyre_conn_find(gyre_loop *loop, uint64_t id) {
    struct gyre__handle *handle = gyre__id_find(&loop->handles, id);
    if (!handle || handle->type != &conn_type || gyre__conn_of(handle)->ended) {
        return NULL;
    }
    return gyre__conn_of(handle);
}
