#include "io/conn/stream/congestion.h"
#include "base/lesser.h"
#include "io/conn/policy/buffer_limit.h"
#include "io/conn/policy/progress.h"

/* ---- Throttling ---- */

/* A producer that fills the queue again in on_drain would otherwise keep the input from ever being
 * read. So between two throttlings there is one read, unless on_data itself causes the second. */
static void throttle_if_due(gyre_conn *conn) {
    bool is_own_doing = gyre__conns_of(conn)->in_on_data == conn;
    if (is_own_doing ? gyre__conn_may_throttle(conn)
                     : gyre__conn_is_due_for_throttling(conn) && !conn->is_owed_a_read) {
        conn->throttled = true;
        gyre__conn_unsettle(conn);
    }
    gyre__progress_sync(conn);
}

static void stop_throttling(gyre_conn *conn) {
    conn->throttled = false;
    conn->is_owed_a_read = true;
    gyre__progress_restart(conn);
    gyre__conn_unsettle(conn);
}

void gyre__conn_had_its_read(gyre_conn *conn) {
    conn->is_owed_a_read = false;
    if (conn->congested) {
        throttle_if_due(conn);
    }
}

/* ---- Congestion ---- */

void gyre__conn_congest(gyre_conn *conn) {
    conn->congested = true;
    conn->relief_due = false;
    throttle_if_due(conn);
}

void gyre__conn_check_congestion(gyre_conn *conn) {
    const struct gyre__handler *handler = gyre__conn_handler(conn);
    size_t mark = handler && handler->awaits_empty_queue ? 0 : gyre__conn_limits(conn)->low_mark;
    if (conn->congested && gyre__queue_size(conn->queue) <= mark) {
        gyre__limit_stop_awaiting_room(conn);
        conn->relief_due = true;
        gyre__conn_unsettle(conn);
    }
}

void gyre__conn_review_congestion(gyre_conn *conn) {
    if (conn->throttled && !gyre__conn_may_throttle(conn)) {
        stop_throttling(conn);
    }
    if (gyre__queue_size(conn->queue) > gyre__conn_limits(conn)->high_mark) {
        gyre__conn_congest(conn);
    } else {
        gyre__conn_check_congestion(conn);
    }
}

void gyre__conn_relieve(gyre_conn *conn) {
    conn->relief_due = conn->congested = false;
    if (conn->throttled || gyre__conn_always_throttles(conn)) {
        stop_throttling(conn);
    }
}

void gyre__conn_output_sent(gyre_conn *conn, uint64_t len) {
    struct gyre__stack *stack = gyre__conn_stack(conn);
    gyre__queue_consume(&conn->queue, gyre__conn_pool(conn), len);
    gyre__limit_freed(gyre__conns_of(conn));
    for (size_t i = stack ? stack->ready : 0; stack && i < stack->count; i++) {
        if (stack->layers[i].bypass > 0) {
            stack->layers[i].bypass -= len;
            gyre__conn_unsettle(conn); /* the layer may start now */
        }
    }
    if (conn->congested) {
        gyre__conn_check_congestion(conn);
    }
}

bool gyre_conn_congested(const gyre_conn *conn) {
    return conn->congested && gyre__conn_is_open(conn);
}

size_t gyre_conn_output_size(const gyre_conn *conn) {
    return (size_t)gyre__lesser(gyre__queue_size(conn->queue), SIZE_MAX);
}
