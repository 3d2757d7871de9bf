#include "io/conn/stream/filter_input.h"
#include "base/lesser.h"
#include "io/conn/policy/buffer_limit.h"
#include "io/conn/policy/handshake_queue.h"
#include "io/conn/state/ending.h"
#include "io/conn/stream/filter.h"
#include "io/conn/stream/input.h"

enum {
    MOST_DECLINED = 128 * 1024
};

/* ---- Starting ---- */

/* Input that the user had not consumed belongs to the first layer that was added since. */
static void inherit_input(struct gyre__stack *stack, struct gyre__layer *layer) {
    gyre_conn *conn = stack->conn;
    if (conn->inbox) {
        assert(!layer->inbox);
        gyre__inbox_set_held(conn->inbox, gyre__conn_pool(conn), false);
        layer->inbox = conn->inbox;
        layer->inbox->is_due = true;
        conn->inbox = NULL;
        gyre__limit_note_offer(conn, true);
    }
}

static void start_if_due(struct gyre__stack *stack, struct gyre__layer *layer) {
    if (layer->stage != GYRE__STAGE_WAITING || layer != &stack->layers[stack->ready]) {
        return;
    }
    inherit_input(stack, layer);
    if (layer->bypass > 0 || stack->conn->handle.fd < 0 || stack->conn->is_moving ||
        !gyre__stack_is_handshaking(stack)) {
        return;
    }
    void (*on_start)(gyre_layer *) = layer->lent.filter->on_start;
    if (!on_start) {
        layer->stage = GYRE__STAGE_HANDSHAKING;
        gyre_layer_ready(&layer->lent);
    } else if (gyre__handshake_may_run(stack)) {
        layer->stage = GYRE__STAGE_HANDSHAKING;
        gyre_ns began = gyre__handshake_begin();
        GYRE__TIMED(gyre__conn_loop(stack->conn), "filter", on_start, on_start(&layer->lent));
        gyre__handshake_end(stack, began);
    }
}

/* ---- The way up ---- */

static void push_up(struct gyre__stack *stack, size_t index, const void *bytes, size_t len);

static bool lets_input_pass(const struct gyre__layer *layer) {
    return layer->stage == GYRE__STAGE_ASIDE ||
           (layer->stage == GYRE__STAGE_READY && !layer->lent.filter->on_input);
}

static bool can_offer(void *who) {
    const struct gyre__layer *layer = who;
    struct gyre__stack *stack = gyre__layer_stack(&layer->lent);
    if (gyre__stack_discards_input(stack) || layer->feed == GYRE__FEED_ENDED ||
        layer->stage == GYRE__STAGE_WAITING) {
        return false;
    }
    if (gyre__conn_has_ended(stack->conn)) {
        return layer->stage != GYRE__STAGE_HANDSHAKING;
    }
    if (gyre__stack_is_held_up(stack) ||
        gyre__stack_has_backlog(stack, gyre__layer_index(layer) + 1)) {
        return false;
    }
    return layer->stage != GYRE__STAGE_HANDSHAKING ||
           (layer->lent.filter->on_input && gyre__handshake_may_run(stack));
}

static size_t call_on_input(struct gyre__stack *stack, struct gyre__layer *layer, const void *bytes,
                            size_t len) {
    size_t (*on_input)(gyre_layer *, const void *, size_t) = layer->lent.filter->on_input;
    bool is_handshake = layer->stage == GYRE__STAGE_HANDSHAKING;
    gyre_ns began = is_handshake ? gyre__handshake_begin() : 0;
    size_t consumed;
    stack->has_spoken = false;
    GYRE__TIMED(gyre__conn_loop(stack->conn), "filter", on_input,
                consumed = on_input(&layer->lent, bytes, len));
    if (is_handshake) {
        gyre__handshake_end(stack, began);
    }
    return (size_t)gyre__lesser(consumed, len);
}

static size_t take(void *who, const unsigned char *bytes, size_t len) {
    struct gyre__layer *layer = who;
    struct gyre__stack *stack = gyre__layer_stack(&layer->lent);
    size_t consumed = lets_input_pass(layer) ? 0 : call_on_input(stack, layer, bytes, len);
    if (consumed == 0 && lets_input_pass(layer) && can_offer(layer)) {
        push_up(stack, gyre__layer_index(layer) + 1, bytes, len);
        return len;
    }
    return consumed;
}

/* A partial record counts as waiting, so max_buffered never closes a connection for one. */
static void feed(struct gyre__layer *layer, const void *bytes, size_t len) {
    gyre_conn *conn = layer->lent.conn;
    bool had_inbox = layer->inbox != NULL;
    if (gyre__inbox_feed(&layer->inbox, gyre__conn_pool(conn),
                         (struct gyre__reader){can_offer, take}, layer, bytes, len) < 0) {
        gyre__conn_end(conn, GYRE__END_ERROR, -ENOMEM);
    }
    if (gyre__inbox_is_declined(layer->inbox)) {
        gyre__conn_unsettle(conn); /* an unfinished message has a timeout */
        if (gyre__inbox_size(layer->inbox) > MOST_DECLINED) {
            gyre_layer_fail(&layer->lent, -EMSGSIZE, "a filter left more than 128 KiB unconsumed");
        }
    }
    if (had_inbox || layer->inbox) {
        gyre__limit_note_growth(conn);
    }
}

static void push_up(struct gyre__stack *stack, size_t index, const void *bytes, size_t len) {
    if (index == stack->count) {
        gyre__conn_announce(stack->conn);
    }
    if (index == stack->count) { /* unless on_ready has added a filter */
        gyre__conn_offer(stack->conn, bytes, len);
        return;
    }
    struct gyre__layer *layer = &stack->layers[index];
    start_if_due(stack, layer);
    if (!gyre__stack_discards_input(stack) && layer->feed == GYRE__FEED_OPEN) {
        feed(layer, bytes, len);
    }
}

void gyre__stack_input(struct gyre__stack *stack, const void *bytes, size_t len) {
    push_up(stack, 0, bytes, len);
    if (!gyre__conn_is_receiving(stack->conn)) {
        gyre__conn_unsettle(stack->conn);
    }
}

void gyre_layer_deliver(gyre_layer *layer, const void *bytes, size_t len) {
    const struct gyre__layer *from = gyre__layer_of(layer);
    if (len > 0 && from->stage >= GYRE__STAGE_READY && from->feed != GYRE__FEED_ENDED &&
        gyre__layer_stack(layer)->error == 0) {
        push_up(gyre__layer_stack(layer), gyre__layer_index(from) + 1, bytes, len);
    }
}

/* ---- EOF ---- */

void gyre_layer_end_input(gyre_layer *layer, bool whole) {
    struct gyre__stack *stack = gyre__layer_stack(layer);
    struct gyre__layer *from = gyre__layer_of(layer);
    gyre_conn *conn = layer->conn;
    if (from->feed == GYRE__FEED_ENDED) {
        return;
    }
    from->feed = GYRE__FEED_ENDED;
    if (from->stage < GYRE__STAGE_READY) {
        gyre_layer_fail(layer, -ECONNRESET, "the peer hung up during the handshake");
        return;
    }
    stack->may_be_truncated |= !whole;
    size_t above = gyre__layer_index(from) + 1;
    if (above < stack->count && stack->layers[above].feed == GYRE__FEED_OPEN) {
        stack->layers[above].feed = GYRE__FEED_EOF_DUE;
    } else if (above == stack->count && conn->input < GYRE__INPUT_ENDED) {
        GYRE__MOVE(conn, input, GYRE__INPUT_ENDED);
    }
    gyre__conn_unsettle(conn);
}

static void offer_eof(struct gyre__stack *stack, struct gyre__layer *layer) {
    void (*on_eof)(gyre_layer *, size_t) = layer->lent.filter->on_eof;
    size_t left = gyre__inbox_size(layer->inbox);
    if (on_eof && layer->stage != GYRE__STAGE_ASIDE) {
        GYRE__TIMED(gyre__conn_loop(stack->conn), "filter", on_eof, on_eof(&layer->lent, left));
    }
    gyre_layer_end_input(&layer->lent, left == 0);
    stack->is_truncated |= left > 0 && stack->may_be_truncated;
}

void gyre__stack_settle(struct gyre__stack *stack) {
    if (stack->conn->input == GYRE__INPUT_IN_FILTERS && stack->layers[0].feed == GYRE__FEED_OPEN) {
        stack->layers[0].feed = GYRE__FEED_EOF_DUE;
    }
    /* From the top, since what waits there holds up the layers below. */
    for (size_t i = stack->count; i > 0; i--) {
        struct gyre__layer *layer = &stack->layers[i - 1];
        start_if_due(stack, layer);
        if (gyre__inbox_is_due(layer->inbox)) {
            feed(layer, NULL, 0);
        }
    }
    for (size_t i = 0; i < stack->count; i++) {
        struct gyre__layer *layer = &stack->layers[i];
        if (layer->feed == GYRE__FEED_EOF_DUE && layer->stage != GYRE__STAGE_WAITING &&
            !gyre__inbox_is_due(layer->inbox) && !gyre__stack_discards_input(stack)) {
            offer_eof(stack, layer);
        }
        if (layer->feed == GYRE__FEED_ENDED || gyre__stack_discards_input(stack)) {
            gyre__layer_drop_input(layer);
        }
    }
}
