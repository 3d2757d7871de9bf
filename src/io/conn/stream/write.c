/* The way out, from a write to the queue: limits, congestion and receipts. */
#include "base/invalid.h"
#include "base/lesser.h"
#include "io/conn/policy/buffer_limit.h"
#include "io/conn/state/conn.h"
#include "io/conn/state/stack.h"
#include "io/relay/relay.h"

#include <errno.h>
/* ---- Congestion ---- */

static void congest(gyre_conn *conn) {
    conn->congested = true;
    conn->due &= (uint8_t)~GYRE__DUE_RELIEF;
}

void gyre__conn_check_congestion(gyre_conn *conn) {
    /* Each splice takes a pipe of its own, so the next waits until the last is empty. */
    size_t low_mark = gyre__relay_is_spliced_into(conn) ? 0 : gyre__conn_options(conn)->low_mark;
    if (conn->congested && gyre__queue_size(conn->queue) <= low_mark) {
        gyre__limit_stop_awaiting(conn);
        conn->due |= GYRE__DUE_RELIEF;
        gyre__conn_unsettle(conn);
    }
}

void gyre__conn_apply_marks(gyre_conn *conn) {
    if (gyre__queue_size(conn->queue) > gyre__conn_options(conn)->high_mark) {
        congest(conn);
    } else {
        gyre__conn_check_congestion(conn);
    }
}

bool gyre_conn_congested(const gyre_conn *conn) {
    return conn->congested && gyre__conn_is_open(conn);
}

size_t gyre_conn_output_size(const gyre_conn *conn) {
    return (size_t)gyre__lesser(gyre__queue_size(conn->queue), SIZE_MAX);
}

/* ---- Writing ---- */

static int refuse(gyre_conn *conn, gyre_limit limit, int error) {
    conn->refused_by = (uint8_t)limit;
    if (error == -ENOBUFS) {
        conn->wrote = true;
        congest(conn);
    }
    return error;
}

static inline int admit(gyre_conn *conn, struct gyre__demand demand) {
    size_t max_output = gyre__conn_options(conn)->max_output;
    conn->refused_by = GYRE_LIMIT_NONE;
    if (conn->output != GYRE__OUTPUT_OPEN || gyre__conn_has_ended(conn)) {
        return -EPIPE;
    }
    if (demand.held > max_output) {
        return refuse(conn, GYRE_LIMIT_MAX_OUTPUT, -EMSGSIZE);
    }
    if (!gyre__limit_could_fit(&gyre__conns_of(conn)->room, demand)) {
        return refuse(conn, GYRE_LIMIT_MAX_BUFFERED, -EMSGSIZE);
    }
    if (gyre__queue_held(conn->queue) > max_output - demand.held) {
        return refuse(conn, GYRE_LIMIT_MAX_OUTPUT, -ENOBUFS);
    }
    if (!gyre__limit_fits(conn, demand)) {
        int error = gyre__limit_await(conn, (size_t)demand.held);
        return error < 0 ? error : refuse(conn, GYRE_LIMIT_MAX_BUFFERED, -ENOBUFS);
    }
    return 0;
}

static void note_write(gyre_conn *conn) {
    conn->wrote = true;
    if (gyre__queue_size(conn->queue) > gyre__conn_options(conn)->high_mark) {
        congest(conn);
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
    int error = admit(conn, (struct gyre__demand){len, len, 1});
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
    return enqueue(conn, (struct gyre__demand){len, len, 1}, &loan, 1);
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
    struct gyre__demand demand = {.records = 1};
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

gyre_limit gyre_conn_refused_by(const gyre_conn *conn) {
    return (gyre_limit)conn->refused_by;
}

/* ---- Telling the user ---- */

void gyre__conn_output_sent(gyre_conn *conn, uint64_t len) {
    gyre__queue_consume(&conn->queue, gyre__conn_pool(conn), len);
    gyre__limit_freed(gyre__conns_of(conn));
    if (gyre__conn_stack(conn)) {
        gyre__stack_count_passed(gyre__conn_stack(conn), len);
    }
    if (conn->congested) {
        gyre__conn_check_congestion(conn);
    }
}

static void give_receipts(gyre_conn *conn, int error) {
    /* Empty pieces are spent at once, so a callback could otherwise keep this going for ever. */
    for (size_t left = gyre__queue_receipts_due(conn->queue); left > 0; left--) {
        struct gyre__receipt receipt =
            gyre__queue_take_receipt(&conn->queue, gyre__conn_pool(conn));
        gyre__limit_freed(gyre__conns_of(conn));
        GYRE__TIMED(gyre__conn_loop(conn), "written", receipt.done,
                    receipt.done(conn, receipt.data, error));
    }
}

void gyre__conn_report_output(gyre_conn *conn) {
    give_receipts(conn, 0);
    if (gyre__conn_has_ended(conn) || !gyre__conn_take_due(conn, GYRE__DUE_RELIEF)) {
        return;
    }
    conn->congested = false;
    gyre__conn_let_input_go(conn, GYRE__THROTTLED);
    if (gyre__conn_is_relayed(conn)) {
        gyre__relay_pass_relief(conn);
    } else if (gyre__conn_is_open(conn)) {
        GYRE__CONN_TELL(conn, on_drain);
    }
}

void gyre__conn_drop_output(gyre_conn *conn) {
    give_receipts(conn, 0);
    gyre__queue_abandon(&conn->queue, gyre__conn_pool(conn));
    give_receipts(conn, -ECANCELED);
}
