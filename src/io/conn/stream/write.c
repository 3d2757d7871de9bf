#include "io/conn/stream/write.h"
#include "base/invalid.h"
#include "base/lesser.h"
#include "io/conn/policy/buffer_limit.h"
#include "io/conn/stream/congestion.h"
#include "io/conn/stream/input.h"

/* ---- Writing ---- */

static int refuse(gyre_conn *conn, gyre_limit limit, int error) {
    conn->refused_by = limit & 3U;
    if (error == -ENOBUFS) {
        gyre__conn_congest(conn);
    }
    return error;
}

static inline int admit(gyre_conn *conn, struct gyre__demand demand) {
    size_t max_output = gyre__conn_limits(conn)->max_output;
    conn->refused_by = GYRE_LIMIT_NONE;
    if (conn->output != GYRE__OUTPUT_OPEN || gyre__conn_has_ended(conn)) {
        return -EPIPE;
    }
    if (demand.held > max_output) {
        return refuse(conn, GYRE_LIMIT_MAX_OUTPUT, -EMSGSIZE);
    }
    if (!gyre__limit_could_fit(gyre__conns_of(conn), demand)) {
        return refuse(conn, GYRE_LIMIT_MAX_BUFFERED, -EMSGSIZE);
    }
    if (gyre__queue_held(conn->queue) > max_output - demand.held) {
        return refuse(conn, GYRE_LIMIT_MAX_OUTPUT, -ENOBUFS);
    }
    if (!gyre__limit_fits(conn, demand)) {
        int error = gyre__limit_await_room(conn, (size_t)demand.held);
        return error < 0 ? error : refuse(conn, GYRE_LIMIT_MAX_BUFFERED, -ENOBUFS);
    }
    return 0;
}

static void note_write(gyre_conn *conn) {
    if (gyre__queue_size(conn->queue) > gyre__conn_limits(conn)->high_mark) {
        gyre__conn_congest(conn);
    }
    gyre__conn_unsettle(conn);
}

static int enqueue(gyre_conn *conn, struct gyre__demand demand, const gyre_piece *pieces,
                   size_t count) {
    int error = admit(conn, demand);
    if (error == 0) {
        error = gyre__queue_add(&conn->queue, gyre__conn_pool(conn), pieces, count);
    }
    if (error == 0) {
        note_write(conn);
    }
    return error;
}

int gyre_conn_write(gyre_conn *conn, const void *bytes, size_t len) {
    int error = admit(conn, (struct gyre__demand){len, len, 0});
    if (error == 0) {
        error = gyre__queue_add_copy(&conn->queue, gyre__conn_pool(conn), bytes, len);
    }
    if (error == 0) {
        note_write(conn);
    }
    return error;
}

int gyre_conn_write_borrowed(gyre_conn *conn, const void *bytes, size_t len, gyre_written_fn *done,
                             void *data) {
    const gyre_piece loan = {
        .kind = GYRE_PIECE_BORROWED, .bytes = bytes, .len = len, .done = done, .data = data};
    return enqueue(conn, (struct gyre__demand){len, len, 0}, &loan, 1);
}

static bool is_valid(const gyre_piece *piece) {
    switch (piece->kind) {
    case GYRE_PIECE_COPY:
    case GYRE_PIECE_BORROWED:
        return true;
    case GYRE_PIECE_SHARED:
        return piece->shared && piece->offset == 0 && piece->len == 0;
    case GYRE_PIECE_FILE:
        return piece->fd >= 0 && piece->offset <= INT64_MAX &&
               piece->len <= INT64_MAX - piece->offset;
    }
    return false;
}

static uint64_t saturating_sum(uint64_t a, uint64_t b) {
    return a + gyre__lesser(b, UINT64_MAX - a);
}

int gyre_conn_write_pieces(gyre_conn *conn, const gyre_piece *pieces, size_t count) {
    struct gyre__demand demand = {0};
    uint64_t size = gyre__queue_size(conn->queue);
    for (size_t i = 0; i < count; i++) {
        const gyre_piece *piece = &pieces[i];
        if (!is_valid(piece)) {
            return refuse(conn, GYRE_LIMIT_NONE,
                          gyre__invalid("a piece needs a known kind; a shared one needs shared and "
                                        "no range, and a file an fd and a range below 2^63"));
        }
        uint64_t held = piece->kind == GYRE_PIECE_FILE ? 0 : gyre__piece_len(piece);
        bool is_counted = piece->kind == GYRE_PIECE_SHARED &&
                          gyre__shared_ref_find(&gyre__conn_pool(conn)->refs, piece->shared);
        demand.records += piece->kind != GYRE_PIECE_COPY || piece->done; /* copies merge */
        size = saturating_sum(size, gyre__piece_len(piece));
        demand.held = saturating_sum(demand.held, held);
        demand.added = saturating_sum(demand.added, is_counted ? 0 : held);
    }
    if (size == UINT64_MAX) {
        return refuse(conn, GYRE_LIMIT_MAX_OUTPUT, -EMSGSIZE);
    }
    return enqueue(conn, demand, pieces, count);
}

void gyre_conn_flush_soon(gyre_conn *conn) {
    conn->flush_due = gyre__conn_is_open(conn);
    gyre__conn_unsettle(conn);
}

gyre_limit gyre_conn_refused_by(const gyre_conn *conn) {
    return (gyre_limit)conn->refused_by;
}

/* ---- Telling the user ---- */

static void give_receipts(gyre_conn *conn, int error) {
    /* Empty pieces are spent at once, so a callback could otherwise keep this going for ever. */
    for (size_t left = gyre__queue_receipts_due(conn->queue); left > 0 && !conn->is_moving;
         left--) {
        struct gyre__receipt receipt =
            gyre__queue_take_receipt(&conn->queue, gyre__conn_pool(conn));
        gyre__limit_freed(gyre__conns_of(conn));
        GYRE__TIMED(gyre__conn_loop(conn), "written", receipt.done,
                    receipt.done(conn, receipt.data, error));
    }
}

void gyre__conn_report_output(gyre_conn *conn) {
    if (gyre__queue_has_receipt_due(conn->queue)) {
        give_receipts(conn, 0);
    }
    if (gyre__conn_has_ended(conn) || conn->is_moving || !conn->relief_due) {
        return;
    }
    gyre__conn_relieve(conn);
    if (gyre__conn_handler(conn)) {
        gyre__conn_handler(conn)->ops->drained(conn);
    } else if (gyre__conn_is_open(conn)) {
        GYRE__CONN_TELL(conn, on_drain);
    }
}

void gyre__conn_drop_output(gyre_conn *conn) {
    give_receipts(conn, 0);
    gyre__queue_abandon(&conn->queue, gyre__conn_pool(conn));
    give_receipts(conn, -ECANCELED);
}
