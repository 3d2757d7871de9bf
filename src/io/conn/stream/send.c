/* A send that empties the queue goes to the backend, which may batch it with others and answer a
 * turn later. Any other is made here and now, so that the next can follow it. */
#include "io/conn/stream/send.h"
#include "base/lesser.h"
#include "io/conn/policy/bandwidth.h"
#include "io/conn/policy/linger.h"
#include "io/conn/policy/progress.h"
#include "io/conn/state/ending.h"
#include "io/conn/stream/congestion.h"
#include "io/conn/stream/disk.h"
#include "io/conn/stream/file.h"
#include "io/conn/stream/filter_output.h"

enum {
    /* For one settling. */
    SEND_QUOTA = 1024 * 1024,
    MOST_SENDS = 64,
    /* A connection that has ended gets this many quotas, however fast its peer reads. */
    LAST_QUOTAS = 64,
    BYTES_PER_SETTLING = 8 * 1024, /* cost about as much as one */
};

/* ---- Results ---- */

/* A peer that hangs up on our output has often said why first, so its input is still delivered. */
static void send_failed(gyre_conn *conn, int error) {
    const struct gyre__transport *transport = gyre__conn_transport(conn);
    if (error != -EPIPE && error != -ECONNRESET && error != -ETIMEDOUT) {
        gyre__conn_end(conn, GYRE__END_ERROR, error);
        return;
    }
    gyre__conn_fail(conn, error);
    if (transport->end_input) {
        transport->end_input(conn->handle.fd); /* so that the input is sure to end */
    }
}

static void count_sent(gyre_conn *conn, size_t len) {
    struct gyre__stack *stack = gyre__conn_stack(conn);
    gyre__count_up(&gyre__conns_of(conn)->bytes_sent, len);
    conn->bytes_sent += len;
    if (stack && stack->sends_wire) {
        gyre__stack_wire_sent(stack, len);
    } else {
        gyre__conn_output_sent(conn, len);
    }
    gyre__progress_sent(conn, len);
}

static void take_result(gyre_conn *conn, ssize_t result) {
    if (result == -EPIPE && gyre__stack_spare_last_words(gyre__conn_stack(conn))) {
        result = 0;
    }
    GYRE__MOVE(conn, sender, result == -EAGAIN ? GYRE__SENDER_BLOCKED : GYRE__SENDER_FREE);
    if (result < 0 && result != -EAGAIN && result != -EINTR) {
        send_failed(conn, (int)result);
    }
    if (result > 0) {
        count_sent(conn, (size_t)result);
    }
    if (gyre__bandwidth_is_limited(conn, GYRE__OUT)) {
        gyre__bandwidth_spend(conn, GYRE__OUT, result > 0 ? (size_t)result : 0,
                              result > 0 && gyre__conn_has_unsent(conn));
    }
}

static bool has_more_to_do(const gyre_conn *conn) {
    return conn->queue || gyre__conn_has_unsent(conn) || conn->output != GYRE__OUTPUT_OPEN ||
           conn->closes_when_idle || conn->is_moving ||
           !gyre__stack_is_ready(gyre__conn_stack(conn));
}

void gyre__conn_sent(struct gyre__handle *handle, ssize_t result) {
    gyre_conn *conn = gyre__conn_of(handle);
    if (conn->life == GYRE__LIFE_GONE) {
        return;
    }
    take_result(conn, result);
    if (has_more_to_do(conn) || gyre__conn_has_ended(conn)) {
        gyre__handle_unsettle(gyre__conn_loop(conn), handle);
    }
}

/* ---- Sending ---- */

static void begin_send(gyre_conn *conn) {
    gyre__progress_sending(conn);
    GYRE__MOVE(conn, sender, GYRE__SENDER_SENDING);
}

static size_t end_send(gyre_conn *conn, ssize_t result) {
    take_result(conn, result);
    gyre__conn_unsettle(conn);
    return result > 0 ? (size_t)result : 0;
}

/* Bytes from the front of a queue, for one send. */
struct batch {
    struct iovec pieces[GYRE__MAX_SEND_PIECES];
    size_t count, len;
    size_t copied;    /* from files, into the scratch buffer */
    int error;        /* of the file that it stops at */
    bool file_is_due; /* it stops at a file that goes by sendfile */
};

static void gather(struct batch *batch, gyre_conn *conn, struct gyre__piece *piece, size_t most) {
    batch->count = batch->len = batch->copied = 0;
    batch->error = 0;
    batch->file_is_due = false;
    for (; piece && batch->count < GYRE__MAX_SEND_PIECES && batch->len < most;
         piece = gyre__piece_unspent(piece->next)) {
        struct iovec part = {(void *)gyre__piece_bytes(piece),
                             (size_t)gyre__lesser(piece->end - piece->start, most - batch->len)};
        if (!part.iov_base) {
            size_t space = GYRE__SCRATCH_SIZE - batch->copied;
            bool is_file = piece->kind == GYRE__PIECE_FILE;
            batch->file_is_due = is_file && !gyre__file_is_copied(piece);
            if (!is_file || batch->file_is_due || space == 0) {
                return;
            }
            part.iov_base = gyre__conns_of(conn)->scratch + batch->copied;
            ssize_t got =
                gyre__file_read(piece, part.iov_base, (size_t)gyre__lesser(part.iov_len, space));
            if (got < 0) {
                batch->error = (int)got;
                return;
            }
            part.iov_len = (size_t)got;
            batch->copied += part.iov_len;
        }
        batch->pieces[batch->count++] = part;
        batch->len += part.iov_len;
        if (part.iov_len < piece->end - piece->start) {
            return;
        }
    }
}

/* These send up to `most` bytes from the front of a queue, and return how many are known to have
 * gone. */
static size_t send_memory(gyre_conn *conn, struct gyre__run run, size_t most) {
    struct batch batch;
    gather(&batch, conn, gyre__piece_unspent(run.queue->first), most);
    if (batch.len == 0) {
        gyre__conn_file_failed(conn, batch.error);
        return 0;
    }
    const struct gyre__transport *transport = gyre__conn_transport(conn);
    bool is_last = batch.len == run.len && run.is_last;
    /* Held back for a moment, the bytes share a packet with the FIN or the file behind them. */
    bool more =
        transport->push && (is_last ? conn->output == GYRE__OUTPUT_SEALED : batch.file_is_due);
    begin_send(conn);
    if (is_last && !more && batch.copied == 0 && transport->is_socket &&
        !gyre__conn_has_ended(conn)) {
        gyre__handle_send(gyre__conn_loop(conn), &conn->handle, batch.pieces, batch.count);
        return batch.len;
    }
    return end_send(conn, transport->send(conn->handle.fd, batch.pieces, batch.count, more));
}

/* It asks for all that is queued, or a filter's batches would get smaller turns than others. */
static size_t allowed_now(gyre_conn *conn, struct gyre__run run) {
    uint64_t most = gyre__lesser(run.len, SEND_QUOTA);
    if (gyre__bandwidth_is_limited(conn, GYRE__OUT)) {
        uint64_t wanted = gyre__greater(run.len, gyre__queue_size(conn->queue));
        most = gyre__lesser(most, gyre__bandwidth_allow(conn, GYRE__OUT, wanted));
    }
    return (size_t)most;
}

static void count_written(gyre_conn *conn, size_t len) {
    begin_send(conn);
    (void)end_send(conn, (ssize_t)len);
}

static size_t send_front(gyre_conn *conn, struct gyre__run run) {
    struct gyre__piece *piece = gyre__piece_unspent(run.queue->first);
    size_t most = allowed_now(conn, run);
    if (most == 0) {
        return 0;
    }
    if (gyre__conn_is_on_disk(conn)) {
        gyre__disk_write(conn, run.queue, most, count_written);
        return 0;
    }
    bool is_file = piece->kind == GYRE__PIECE_FILE;
    if (is_file ? gyre__file_is_copied(piece) : piece->kind != GYRE__PIECE_PIPE) {
        return send_memory(conn, run, most);
    }
    size_t len = (size_t)gyre__lesser(piece->end - piece->start, most);
    if (is_file && !gyre__file_is_ready(piece, len)) {
        gyre__conn_file_failed(conn, -EINPROGRESS);
        return 0;
    }
    begin_send(conn);
    return end_send(conn, is_file ? gyre__file_send(conn, piece, len)
                                  : gyre__conn_transport(conn)->splice_out(conn->handle.fd,
                                                                           piece->pipe.out, len));
}

static struct gyre__run next_run(gyre_conn *conn) {
    if (gyre__conn_stack(conn)) {
        return gyre__stack_next_run(gyre__conn_stack(conn));
    }
    if (conn->output == GYRE__OUTPUT_SHUT) {
        GYRE__MOVE(conn, output, GYRE__OUTPUT_SEALED);
    }
    return (struct gyre__run){conn->queue, gyre__queue_size(conn->queue), .is_last = true};
}

static void send_fin(gyre_conn *conn) {
    const struct gyre__transport *transport = gyre__conn_transport(conn);
    GYRE__MOVE(conn, output, GYRE__OUTPUT_FINISHED);
    if (transport->end_output) {
        transport->end_output(conn->handle.fd);
        gyre__progress_sent_fin(conn);
        gyre__linger_consider(conn);
    }
}

static bool can_send(const gyre_conn *conn) {
    return conn->sender == GYRE__SENDER_FREE && !conn->resets && !conn->failed;
}

bool gyre__conn_send(gyre_conn *conn) {
    bool has_ended = gyre__conn_has_ended(conn);
    if (has_ended && conn->sender == GYRE__SENDER_BLOCKED) {
        GYRE__MOVE(conn, sender, GYRE__SENDER_FREE);
    }
    size_t quotas = has_ended ? LAST_QUOTAS : 1;
    size_t sent = 0;
    for (size_t sends = 0; sends < quotas * MOST_SENDS && sent < quotas * SEND_QUOTA; sends++) {
        if (!can_send(conn)) {
            break;
        }
        struct gyre__run run = next_run(conn);
        if (run.len == 0 || conn->resets ||
            (gyre__conn_is_on_disk(conn) && gyre__disk_gathers(conn))) {
            break;
        }
        sent += send_front(conn, run);
    }
    if (conn->output == GYRE__OUTPUT_SEALED && can_send(conn) && !gyre__conn_has_unsent(conn) &&
        !gyre__conn_has_ended(conn)) {
        send_fin(conn);
    }
    if (sent >= BYTES_PER_SETTLING) {
        gyre__loop_spend(gyre__conn_loop(conn), sent / BYTES_PER_SETTLING);
    }
    return sent > 0;
}
