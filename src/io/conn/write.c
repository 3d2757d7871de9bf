/* The way out: from a write to the socket, and congestion. */
#include "io/conn/conn.h"

#include <errno.h>
#include <sys/socket.h>

static struct gyre__io *io_of(const gyre_conn *conn) {
    return conn->family->io;
}

/* ---- Writing ---- */

static int admit(gyre_conn *conn, size_t len) {
    size_t max_output = gyre__conn_options(conn)->max_output;
    if (conn->shut_down || conn->ended) {
        return -EPIPE;
    }
    if (len > max_output || len > gyre__conn_loop(conn)->options.max_buffered) {
        return -EMSGSIZE;
    }
    conn->wrote = true;
    if (len <= max_output - conn->output.size) {
        if (len <= gyre__io_room(io_of(conn))) {
            return 0;
        }
        conn->awaits_room = true;
        gyre__io_await_room(io_of(conn), len);
    }
    conn->congested = true;
    conn->drain_due = false;
    return -ENOBUFS;
}

static void queued(gyre_conn *conn, size_t len) {
    gyre__count_up(&io_of(conn)->buffered, len);
    if (conn->output.size > gyre__conn_options(conn)->high_mark) {
        conn->congested = true;
        conn->drain_due = false;
    }
    gyre__conn_unsettle(conn);
}

int gyre_conn_write(gyre_conn *conn, const void *bytes, size_t len) {
    int error = admit(conn, len);
    if (error == 0) {
        error = gyre__output_copy(&conn->output, &io_of(conn)->chunks, bytes, len);
    }
    if (error == 0) {
        queued(conn, len);
    }
    return error;
}

static void nobody_waits(gyre_conn *conn, void *data, int error) {
    (void)conn;
    (void)data;
    (void)error;
}

int gyre_conn_write_borrowed(gyre_conn *conn, const void *bytes, size_t len, gyre_written_fn *done,
                             void *data) {
    struct gyre__loan loan = {done ? done : nobody_waits, data};
    int error = admit(conn, len);
    if (error == 0) {
        error = gyre__output_lend(&conn->output, bytes, len, loan);
    }
    if (error == 0) {
        queued(conn, len);
    }
    return error;
}

bool gyre_conn_congested(const gyre_conn *conn) {
    return conn->congested && !conn->closing && !conn->ended;
}

size_t gyre_conn_output_size(const gyre_conn *conn) {
    return conn->output.size;
}

/* ---- Sending ---- */

/* Called only when something has given way, or a large refused write would be retried at once. */
static void check_for_drain(gyre_conn *conn) {
    if (conn->congested && !conn->awaits_room &&
        conn->output.size <= gyre__conn_options(conn)->low_mark) {
        conn->drain_due = true;
        gyre__conn_unsettle(conn);
    }
}

void gyre__conn_room_returned(gyre_conn *conn) {
    if (conn->awaits_room) {
        conn->awaits_room = false;
        check_for_drain(conn);
    }
}

static void consume(gyre_conn *conn, size_t len) {
    gyre__output_consume(&conn->output, &io_of(conn)->chunks, len);
    gyre__io_unbuffer(io_of(conn), len);
}

static void count_sent(gyre_conn *conn, size_t len) {
    consume(conn, len);
    gyre__count_up(&io_of(conn)->bytes_sent, len);
}

/* A peer that hangs up on our output has often said why first, so its input is still delivered. */
static void send_failed(gyre_conn *conn, int error) {
    if (conn->ended || (error != -EPIPE && error != -ECONNRESET)) {
        gyre__conn_end(conn, GYRE_CLOSE_ERROR, error);
        return;
    }
    conn->broken = true;
    conn->error = (int16_t)error;
    (void)shutdown(conn->handle.fd, SHUT_RD); /* so that the input is sure to end */
}

void gyre__conn_sent(struct gyre__handle *handle, ssize_t result) {
    gyre_conn *conn = gyre__conn_of(handle);
    conn->sending = false;
    if (result >= 0) {
        count_sent(conn, (size_t)result);
        gyre__conn_time_sent(conn, (size_t)result);
        check_for_drain(conn);
    } else if (result == -EAGAIN) {
        conn->blocked = true;
    } else if (result != -EINTR) {
        send_failed(conn, (int)result);
    }
    if (conn->output.first || conn->shut_down || conn->ended) {
        gyre__handle_unsettle(gyre__conn_loop(conn), handle);
    }
}

static void send_fin(gyre_conn *conn) {
    conn->fin_sent = true;
    /* This fails only after a reset, which is for the receive or the poll to report. */
    (void)shutdown(conn->handle.fd, SHUT_WR);
    gyre__conn_time_fin(conn);
}

void gyre__conn_send(gyre_conn *conn) {
    if (conn->output.size > 0 && !conn->sending && !conn->blocked && !conn->broken) {
        struct iovec pieces[GYRE__MAX_SEND_PIECES];
        size_t count = gyre__output_gather(pieces, GYRE__MAX_SEND_PIECES, &conn->output);
        gyre__conn_time_send(conn);
        conn->sending = true;
        gyre__handle_send(gyre__conn_loop(conn), &conn->handle, pieces, count);
    }
    if (conn->output.size == 0 && conn->shut_down && !conn->fin_sent) {
        send_fin(conn);
    }
}

void gyre__conn_send_last_words(gyre_conn *conn) {
    /* With a send's result outstanding there is no telling where the stream stands. */
    while (conn->output.size > 0 && !conn->sending) {
        struct iovec pieces[GYRE__MAX_SEND_PIECES];
        struct msghdr message = {
            .msg_iov = pieces,
            .msg_iovlen = gyre__output_gather(pieces, GYRE__MAX_SEND_PIECES, &conn->output),
        };
        ssize_t sent = sendmsg(conn->handle.fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent <= 0) {
            return;
        }
        count_sent(conn, (size_t)sent);
    }
}

/* ---- Telling the user ---- */

static void return_spent_loans(gyre_conn *conn, int error) {
    /* Empty loans are spent at once, so a callback could otherwise keep this going for ever. */
    for (size_t left = gyre__output_spent_loans(&conn->output); left > 0; left--) {
        struct gyre__loan loan = gyre__output_take_loan(&conn->output, &io_of(conn)->chunks);
        loan.done(conn, loan.data, error);
    }
}

void gyre__conn_report_output(gyre_conn *conn) {
    return_spent_loans(conn, 0);
    if (!conn->drain_due || conn->ended) {
        return;
    }
    conn->drain_due = false;
    conn->congested = false;
    if (conn->throttled) {
        conn->throttled = false;
        gyre__conn_restart_idle_and_read(conn);
    }
    if (!conn->closing && gyre__conn_options(conn)->on_drain) {
        gyre__conn_options(conn)->on_drain(conn);
    }
}

void gyre__conn_drop_output(gyre_conn *conn) {
    return_spent_loans(conn, 0);
    consume(conn, conn->output.size);
    return_spent_loans(conn, -ECANCELED);
}
