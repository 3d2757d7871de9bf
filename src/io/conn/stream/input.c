#include "io/conn/stream/input.h"
#include "base/lesser.h"
#include "io/conn/policy/buffer_limit.h"
#include "io/conn/state/ending.h"
#include "io/conn/state/stack.h"
#include "io/conn/stream/congestion.h"

struct offer {
    gyre_conn *conn;
    bool consumed;
};

/* A filter that on_data has just added gets the rest. */
static bool can_deliver(const gyre_conn *conn) {
    return gyre__conn_is_open(conn) && !gyre__conn_is_held_up(conn) &&
           gyre__stack_is_ready(gyre__conn_stack(conn));
}

static bool is_ready(void *offer) {
    return can_deliver(((struct offer *)offer)->conn);
}

static size_t call_on_data(gyre_conn *conn, const unsigned char *bytes, size_t len) {
    size_t (*on_data)(gyre_conn *, const void *, size_t) = gyre__conn_options(conn)->on_data;
    struct gyre__conns *conns = gyre__conns_of(conn);
    size_t consumed = len;
    if (on_data) {
        conns->in_on_data = conn;
        GYRE__TIMED(conns->loop, "on_data", on_data, consumed = on_data(conn, bytes, len));
        conns->in_on_data = NULL;
    }
    return (size_t)gyre__lesser(consumed, len);
}

static size_t take(void *who, const unsigned char *bytes, size_t len) {
    struct offer *offer = who;
    gyre_conn *conn = offer->conn;
    const struct gyre__handler *handler = gyre__conn_handler(conn);
    conn->offer_due = false;
    size_t consumed =
        handler ? handler->ops->data(conn, bytes, len) : call_on_data(conn, bytes, len);
    offer->consumed |= consumed > 0;
    return consumed;
}

/* What is waiting out a pause has not been declined. */
static void limit_inbox(gyre_conn *conn, bool consumed) {
    if (conn->inbox && !gyre__conn_has_backlog(conn)) {
        gyre__inbox_set_held(conn->inbox, gyre__conn_pool(conn), true);
        if (gyre__inbox_size(conn->inbox) > gyre__conn_limits(conn)->max_input) {
            gyre__conn_end(conn, GYRE__END_INPUT_LIMIT, 0);
        }
        gyre__conn_unsettle(conn); /* an unfinished message has a timeout */
    }
    gyre__limit_note_offer(conn, consumed);
}

static bool wants_input(const gyre_conn *conn) {
    return gyre__conn_is_open(conn) || conn->rescues ||
           gyre__stack_is_handshaking(gyre__conn_stack(conn));
}

static void feed(gyre_conn *conn, const void *bytes, size_t len) {
    struct offer offer = {.conn = conn};
    bool had_inbox = conn->inbox != NULL;
    int error = gyre__inbox_feed(&conn->inbox, gyre__conn_pool(conn),
                                 (struct gyre__reader){is_ready, take}, &offer, bytes, len);
    if (error < 0 && wants_input(conn)) {
        gyre__conn_end(conn, GYRE__END_ERROR, error);
    }
    if (had_inbox || conn->inbox) {
        limit_inbox(conn, offer.consumed);
    }
    if (conn->is_owed_a_read) {
        gyre__conn_had_its_read(conn);
    }
}

void gyre__conn_offer(gyre_conn *conn, const void *bytes, size_t len) {
    conn->heard = true;
    if (wants_input(conn)) {
        feed(conn, bytes, len);
    }
}

static void offer_eof(gyre_conn *conn) {
    const struct gyre__handler *handler = gyre__conn_handler(conn);
    GYRE__MOVE(conn, input, GYRE__INPUT_PASSED);
    if (handler) {
        handler->ops->eof(conn);
    } else {
        GYRE__CONN_TELL(conn, on_eof);
    }
}

void gyre__conn_offer_due(gyre_conn *conn) {
    bool has_had_eof = conn->input == GYRE__INPUT_PASSED && gyre__conn_hears_of_eof(conn);
    if (gyre__conn_has_backlog(conn) && !has_had_eof) {
        feed(conn, NULL, 0);
    } else if (has_had_eof || !gyre__conn_is_held_up(conn)) {
        conn->offer_due = false;
    }
    if (conn->input == GYRE__INPUT_ENDED && can_deliver(conn) && !gyre__conn_has_backlog(conn)) {
        offer_eof(conn);
    }
    /* After EOF the remainder cannot grow, and stays for on_close to peek at. */
    if (!wants_input(conn) && !gyre__conn_has_ended(conn) && conn->input != GYRE__INPUT_PASSED) {
        gyre__conn_drop_input(conn);
    }
}

void gyre__conn_drop_input(gyre_conn *conn) {
    if (conn->inbox) {
        gyre__inbox_consume(&conn->inbox, gyre__conn_pool(conn), SIZE_MAX);
        gyre__limit_note_offer(conn, true);
    }
}

size_t gyre_conn_peek(const void **bytes, const gyre_conn *conn) {
    *bytes = gyre__inbox_bytes(conn->inbox);
    return gyre__inbox_size(conn->inbox);
}
