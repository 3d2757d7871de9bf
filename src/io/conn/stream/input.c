/* The way in, from the filters to on_data and on_eof. */
#include "base/lesser.h"
#include "io/conn/policy/buffer_limit.h"
#include "io/conn/policy/timeout.h"
#include "io/conn/state/conn.h"
#include "io/conn/state/stack.h"
#include "io/relay/relay.h"

/* A filter that on_data has just added gets the rest. */
static bool can_deliver(const gyre_conn *conn) {
    return gyre__conn_is_open(conn) && !conn->held_up &&
           gyre__stack_is_ready(gyre__conn_stack(conn));
}

static size_t call_on_data(gyre_conn *conn, const unsigned char *bytes, size_t len) {
    size_t (*on_data)(gyre_conn *, const void *, size_t) = gyre__conn_options(conn)->on_data;
    if (!on_data) {
        return len;
    }
    size_t consumed;
    conn->wrote = false;
    GYRE__TIMED(gyre__conn_loop(conn), "on_data", on_data, consumed = on_data(conn, bytes, len));
    /* Not an outgoing one: if both ends throttled, each could wait for the other. */
    if (conn->wrote && conn->congested && !gyre__conn_options(conn)->no_throttle &&
        !conn->profile->origin.is_outgoing && !gyre__conn_is_relayed(conn)) {
        conn->held_up |= GYRE__THROTTLED;
        gyre__conn_unsettle(conn);
    }
    return (size_t)gyre__lesser(consumed, len);
}

/* Offers the bytes for as long as some are taken, and returns how many were. */
static size_t offer(gyre_conn *conn, const unsigned char *bytes, size_t len) {
    size_t taken = 0;
    for (size_t consumed = 1; consumed > 0 && taken < len && can_deliver(conn); taken += consumed) {
        conn->due &= (uint8_t)~GYRE__DUE_OFFER;
        consumed = gyre__conn_is_relayed(conn)
                       ? gyre__relay_forward(conn, bytes + taken, len - taken)
                       : call_on_data(conn, bytes + taken, len - taken);
    }
    if (!can_deliver(conn)) {
        conn->due |= GYRE__DUE_OFFER;
    }
    return taken;
}

static void keep(gyre_conn *conn, const void *bytes, size_t len) {
    bool is_wanted = gyre__conn_is_open(conn) || conn->rescues ||
                     gyre__stack_is_handshaking(gyre__conn_stack(conn));
    if (len > 0 && is_wanted &&
        gyre__inbox_append(&conn->inbox, gyre__conn_pool(conn), bytes, len) < 0) {
        gyre__conn_end(conn, GYRE_CLOSE_ERROR, -ENOMEM);
        conn->rescues = false;
    }
}

static void offer_kept(gyre_conn *conn) {
    gyre__inbox_set_declined(conn->inbox, gyre__conn_pool(conn), false);
    size_t taken = offer(conn, gyre__inbox_bytes(conn->inbox), gyre__inbox_size(conn->inbox));
    gyre__inbox_consume(&conn->inbox, gyre__conn_pool(conn), taken);
}

/* Follows an offer. What is waiting out a pause has not been declined. */
static void limit_kept(gyre_conn *conn) {
    bool declined = conn->inbox && !(conn->due & GYRE__DUE_OFFER);
    if (declined) {
        gyre__inbox_set_declined(conn->inbox, gyre__conn_pool(conn), true);
        if (gyre__inbox_size(conn->inbox) > gyre__conn_options(conn)->max_input) {
            gyre__conn_end(conn, GYRE_CLOSE_INPUT_LIMIT, -EMSGSIZE);
        }
    }
    gyre__limit_check_input(conn, declined);
}

void gyre__conn_offer(gyre_conn *conn, const void *bytes, size_t len) {
    conn->heard = true;
    if (conn->inbox) {
        keep(conn, bytes, len);
        offer_kept(conn);
        limit_kept(conn);
        return;
    }
    size_t taken = offer(conn, bytes, len);
    if (taken < len) {
        keep(conn, (const unsigned char *)bytes + taken, len - taken);
        limit_kept(conn);
    }
}

static bool hears_of_eof(const gyre_conn *conn) {
    return gyre__conn_is_relayed(conn) || gyre__conn_options(conn)->on_eof;
}

static void offer_eof(gyre_conn *conn) {
    if (conn->input == GYRE__INPUT_ENDED) {
        GYRE__MOVE(conn, input, GYRE__INPUT_PASSED);
        if (gyre__conn_is_relayed(conn)) {
            gyre__relay_pass_eof(conn);
        } else {
            GYRE__CONN_TELL(conn, on_eof);
        }
    }
    if (conn->input == GYRE__INPUT_PASSED && !hears_of_eof(conn) && conn->holds == 0) {
        gyre_conn_close(conn);
    }
}

void gyre__conn_offer_due(gyre_conn *conn) {
    bool told_of_eof = conn->input == GYRE__INPUT_PASSED && hears_of_eof(conn);
    if (conn->inbox && conn->due & GYRE__DUE_OFFER && !told_of_eof) {
        offer_kept(conn);
        limit_kept(conn);
    }
    if (conn->input != GYRE__INPUT_OPEN && can_deliver(conn) && gyre__conn_takes_input(conn)) {
        offer_eof(conn);
    }
    /* After EOF the remainder cannot grow, and stays for on_close to peek at. */
    if (!gyre__conn_is_open(conn) && !gyre__conn_has_ended(conn) &&
        conn->input != GYRE__INPUT_PASSED && !gyre__stack_is_handshaking(gyre__conn_stack(conn))) {
        gyre__conn_drop_input(conn);
    }
}

void gyre__conn_drop_input(gyre_conn *conn) {
    if (conn->inbox) {
        gyre__inbox_consume(&conn->inbox, gyre__conn_pool(conn), SIZE_MAX);
        gyre__limit_freed(gyre__conns_of(conn));
    }
}

void gyre__conn_let_input_go(gyre_conn *conn, unsigned reason) {
    if (conn->held_up & reason) {
        conn->held_up &= (uint8_t)~reason;
        gyre__conn_restart_idle_and_read(conn);
        gyre__conn_unsettle(conn);
    }
}

void gyre_conn_pause(gyre_conn *conn) {
    conn->held_up |= GYRE__PAUSED;
    gyre__conn_unsettle(conn);
}

void gyre_conn_resume(gyre_conn *conn) {
    if (conn->held_up & GYRE__PAUSED) {
        conn->due |= GYRE__DUE_OFFER;
        gyre__conn_let_input_go(conn, GYRE__PAUSED);
    }
}

size_t gyre_conn_peek(const void **bytes, const gyre_conn *conn) {
    *bytes = gyre__inbox_bytes(conn->inbox);
    return gyre__inbox_size(conn->inbox);
}
