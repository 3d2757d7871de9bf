/* The states of a connection's filters, and the way up through them. */
#include "base/invalid.h"
#include "base/lesser.h"
#include "io/conn/policy/buffer_limit.h"
#include "io/conn/policy/timeout.h"
#include "io/conn/state/stack.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_DECLINED = 128 * 1024,
    LONGEST_REASON = 511,
};

static const char *const TRUNCATED = "the input ended abruptly, so it may be truncated";

static struct gyre__stack *stack_of(const gyre_layer *layer) {
    return gyre__conn_stack(layer->conn);
}

/* ---- Adding and removing ---- */

static struct gyre__stack *new_stack(gyre_conn *conn) {
    size_t host_size = strlen(conn->profile->host) + 1;
    struct gyre__stack *stack = malloc(sizeof *stack + host_size);
    if (stack) {
        memset(stack, 0, sizeof *stack);
        stack->conn = conn;
        memcpy(stack->host, conn->profile->host, host_size);
    }
    return stack;
}

int gyre__stack_add(gyre_conn *conn, const gyre_filter *filter) {
    struct gyre__extra *extra = gyre__conn_extra(conn);
    if (extra && !extra->stack) {
        extra->stack = new_stack(conn);
    }
    struct gyre__stack *stack = gyre__conn_stack(conn);
    if (!stack) {
        return -ENOMEM;
    }
    if (stack->count == GYRE_MAX_FILTERS) {
        return -ENOSPC;
    }
    const struct gyre__layer layer = {
        .lent = {.conn = conn, .filter = filter, .host = *stack->host ? stack->host : NULL},
        .bypass = gyre__queue_size(conn->queue),
    };
    memcpy(&stack->layers[stack->count++], &layer, sizeof layer);
    return 0;
}

int gyre_conn_add_filter(gyre_conn *conn, const gyre_filter *filter) {
    int error = filter ? 0 : gyre__invalid("filter must not be NULL");
    if (error == 0) {
        bool is_whole = gyre__conn_is_not_shut(conn) &&
                        (conn->input == GYRE__INPUT_OPEN || conn->input == GYRE__INPUT_ABSENT);
        error = is_whole ? gyre__stack_add(conn, filter) : -EPIPE;
    }
    if (error == 0) {
        conn->due &= (uint8_t)~GYRE__DUE_READY;
        gyre__conn_time_handshake(conn);
        gyre__conn_unsettle(conn);
    }
    return error;
}

void gyre__stack_stop(struct gyre__stack *stack) {
    for (size_t i = stack ? stack->count : 0; i > 0; i--) {
        struct gyre__layer *layer = &stack->layers[i - 1];
        void (*on_stop)(gyre_layer *) = layer->lent.filter->on_stop;
        if ((layer->stage != GYRE__STAGE_WAITING || layer->lent.state) && on_stop) {
            GYRE__TIMED(gyre__conn_loop(stack->conn), "filter", on_stop, on_stop(&layer->lent));
        }
    }
}

static void drop_kept(struct gyre__layer *layer) {
    if (layer->inbox) {
        gyre__inbox_consume(&layer->inbox, gyre__conn_pool(layer->lent.conn), SIZE_MAX);
        gyre__limit_freed(gyre__conns_of(layer->lent.conn));
    }
}

void gyre__stack_free(struct gyre__stack *stack) {
    if (!stack) {
        return;
    }
    for (size_t i = 0; i < stack->count; i++) {
        drop_kept(&stack->layers[i]);
    }
    gyre__queue_abandon(&stack->wire, gyre__conn_pool(stack->conn));
    if (gyre__linked(&stack->line)) {
        gyre__unlink(&stack->line);
    }
    free(stack->failure);
    free(stack->addresses);
    free(stack);
}

gyre_layer *gyre_conn_layer(const gyre_conn *conn, const char *name) {
    struct gyre__stack *stack = gyre__conn_stack(conn);
    for (size_t i = stack ? stack->count : 0; i > 0; i--) {
        gyre_layer *layer = &stack->layers[i - 1].lent;
        if (layer->filter->name && strcmp(layer->filter->name, name) == 0) {
            return layer;
        }
    }
    return NULL;
}

/* ---- Readiness and failure ---- */

void gyre_layer_ready(gyre_layer *layer) {
    struct gyre__stack *stack = stack_of(layer);
    if (gyre__layer_of(layer)->stage == GYRE__STAGE_HANDSHAKING && stack->error == 0) {
        gyre__layer_of(layer)->stage = GYRE__STAGE_READY;
        if (++stack->ready == stack->count) {
            layer->conn->due |= GYRE__DUE_READY;
        }
        gyre__conn_unsettle(layer->conn);
    }
}

void gyre_layer_step_aside(gyre_layer *layer) {
    gyre_layer_ready(layer);
    if (gyre__layer_of(layer)->stage == GYRE__STAGE_READY) {
        gyre__layer_of(layer)->stage = GYRE__STAGE_ASIDE;
        gyre__layer_of(layer)->offer_due = true;
        gyre__conn_unsettle(layer->conn);
    }
}

/* A reason may quote the peer. */
static char *printable_copy(const char *text) {
    size_t len = strnlen(text, LONGEST_REASON);
    char *copy = malloc(len + 1);
    for (size_t i = 0; copy && i < len; i++) {
        copy[i] = (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
    }
    if (copy) {
        copy[len] = '\0';
    }
    return copy;
}

void gyre_layer_fail(gyre_layer *layer, int error, const char *reason) {
    struct gyre__stack *stack = stack_of(layer);
    gyre_conn *conn = layer->conn;
    if (stack->error != 0) {
        return;
    }
    stack->error = error < 0 && error >= INT16_MIN ? error : -EPROTO;
    stack->failure = reason ? printable_copy(reason) : NULL;
    /* With no word of explanation, a FIN would pass the stream so far off as whole. */
    bool is_cut = !stack->has_spoken &&
                  (gyre__stack_is_ready(stack) || stack->layers[stack->count - 1].bypass > 0);
    if (stack->has_spoken && !gyre__conn_is_relayed(conn) && !gyre__conn_has_ended(conn)) {
        gyre_conn_close(conn);
    } else {
        gyre__conn_end(conn, GYRE_CLOSE_FILTER, stack->error);
        gyre__stack_amend_ending(stack); /* it may have ended before, and be sending the last */
        conn->resets |= is_cut;
    }
}

void gyre__stack_amend_ending(const struct gyre__stack *stack) {
    gyre_conn *conn = stack->conn;
    if (stack->error != 0) {
        conn->reason = GYRE_CLOSE_FILTER;
        conn->error = (int16_t)stack->error;
    } else if (stack->is_truncated && conn->reason == GYRE_CLOSE_DONE &&
               conn->input == GYRE__INPUT_PASSED) {
        conn->reason = GYRE_CLOSE_TRUNCATED;
        conn->error = -ENODATA;
    }
}

const char *gyre_conn_failure(const gyre_conn *conn) {
    const struct gyre__stack *stack = gyre__conn_stack(conn);
    if (stack && stack->error != 0) {
        return stack->failure ? stack->failure : "a filter failed";
    }
    return stack && stack->is_truncated ? TRUNCATED : NULL;
}

int gyre_layer_set_addresses(gyre_layer *layer, const gyre_address *peer,
                             const gyre_address *local) {
    struct gyre__stack *stack = stack_of(layer);
    if (!stack->addresses) {
        stack->addresses = malloc(2 * sizeof *stack->addresses);
    }
    if (!stack->addresses) {
        return -ENOMEM;
    }
    stack->addresses[0] = *peer;
    stack->addresses[1] = *local;
    return 0;
}

/* ---- Starting ---- */

static bool discards_input(const struct gyre__stack *stack) {
    return stack->error != 0 || !(gyre__conn_is_open(stack->conn) ||
                                  gyre__stack_is_handshaking(stack) || stack->conn->rescues);
}

/* Input that the user had not consumed belongs to the first layer that was added since. */
static void inherit_input(struct gyre__stack *stack, struct gyre__layer *layer) {
    gyre_conn *conn = stack->conn;
    if (conn->inbox) {
        assert(!layer->inbox);
        gyre__inbox_set_declined(conn->inbox, gyre__conn_pool(conn), false);
        layer->inbox = conn->inbox;
        layer->offer_due = true;
        conn->inbox = NULL;
    }
}

static void start_if_due(struct gyre__stack *stack, struct gyre__layer *layer) {
    if (layer->stage != GYRE__STAGE_WAITING || layer != &stack->layers[stack->ready]) {
        return;
    }
    inherit_input(stack, layer);
    if (layer->bypass > 0 || stack->conn->handle.fd < 0 || !gyre__stack_is_handshaking(stack)) {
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

/* Whether a layer from `index` up has input that it could not be offered yet. */
static bool has_backlog_from(const struct gyre__stack *stack, size_t index) {
    for (; index < stack->count; index++) {
        if (stack->layers[index].inbox && stack->layers[index].offer_due) {
            return true;
        }
    }
    return false;
}

/* A handshake goes on during a pause, which concerns only on_data. */
static bool is_held_up(const struct gyre__stack *stack) {
    return stack->is_backed_up ||
           (gyre__stack_is_ready(stack) && !gyre__conn_takes_input(stack->conn));
}

static bool can_offer(struct gyre__stack *stack, const struct gyre__layer *layer) {
    if (discards_input(stack) || layer->feed == GYRE__FEED_ENDED ||
        layer->stage == GYRE__STAGE_WAITING) {
        return false;
    }
    if (gyre__conn_has_ended(stack->conn)) {
        return layer->stage != GYRE__STAGE_HANDSHAKING;
    }
    if (is_held_up(stack) || has_backlog_from(stack, gyre__layer_index(layer) + 1)) {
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

/* Offers the bytes for as long as some are taken, and returns how many were. */
static size_t offer(struct gyre__stack *stack, struct gyre__layer *layer,
                    const unsigned char *bytes, size_t len) {
    size_t taken = 0;
    layer->offer_due = false;
    while (taken < len) {
        if (!can_offer(stack, layer)) {
            layer->offer_due = true;
            break;
        }
        if (lets_input_pass(layer)) {
            push_up(stack, gyre__layer_index(layer) + 1, bytes + taken, len - taken);
            return len;
        }
        size_t consumed = call_on_input(stack, layer, bytes + taken, len - taken);
        if (consumed == 0 && !lets_input_pass(layer)) {
            break;
        }
        taken += consumed;
    }
    return taken;
}

static void keep(struct gyre__stack *stack, struct gyre__layer *layer, const void *bytes,
                 size_t len) {
    if (gyre__inbox_append(&layer->inbox, gyre__conn_pool(stack->conn), bytes, len) < 0) {
        gyre__conn_end(stack->conn, GYRE_CLOSE_ERROR, -ENOMEM);
        stack->conn->rescues = false;
    }
}

static void limit_kept(struct gyre__stack *stack, struct gyre__layer *layer) {
    bool declined = layer->inbox && !layer->offer_due;
    if (declined) {
        gyre__inbox_set_declined(layer->inbox, gyre__conn_pool(stack->conn), true);
        if (gyre__inbox_size(layer->inbox) > MOST_DECLINED) {
            gyre_layer_fail(&layer->lent, -EMSGSIZE, "a filter left more than 128 KiB unconsumed");
        }
    }
    gyre__limit_check_input(stack->conn, declined);
}

static void offer_kept(struct gyre__stack *stack, struct gyre__layer *layer) {
    struct gyre__block_pool *pool = gyre__conn_pool(stack->conn);
    gyre__inbox_set_declined(layer->inbox, pool, false);
    size_t taken =
        offer(stack, layer, gyre__inbox_bytes(layer->inbox), gyre__inbox_size(layer->inbox));
    gyre__inbox_consume(&layer->inbox, pool, taken);
    limit_kept(stack, layer);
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
    if (discards_input(stack) || layer->feed != GYRE__FEED_OPEN) {
        return;
    }
    if (layer->inbox) {
        keep(stack, layer, bytes, len);
        offer_kept(stack, layer);
        return;
    }
    size_t taken = offer(stack, layer, bytes, len);
    if (taken < len) {
        keep(stack, layer, (const unsigned char *)bytes + taken, len - taken);
        limit_kept(stack, layer);
    }
}

void gyre__stack_input(struct gyre__stack *stack, const void *bytes, size_t len) {
    push_up(stack, 0, bytes, len);
    if (!gyre__stack_wants_input(stack)) {
        gyre__conn_unsettle(stack->conn);
    }
}

void gyre_layer_deliver(gyre_layer *layer, const void *bytes, size_t len) {
    const struct gyre__layer *from = gyre__layer_of(layer);
    if (len > 0 && from->stage >= GYRE__STAGE_READY && from->feed != GYRE__FEED_ENDED &&
        stack_of(layer)->error == 0) {
        push_up(stack_of(layer), gyre__layer_index(from) + 1, bytes, len);
    }
}

bool gyre__stack_wants_input(const struct gyre__stack *stack) {
    return discards_input(stack) || !(is_held_up(stack) || has_backlog_from(stack, 0));
}

bool gyre__stack_has_backlog(const struct gyre__stack *stack) {
    return stack && has_backlog_from(stack, 0);
}

bool gyre__stack_is_busy(const struct gyre__stack *stack) {
    for (size_t i = 0; stack && i < stack->count; i++) {
        if (stack->layers[i].inbox) {
            return true;
        }
    }
    return !gyre__stack_is_ready(stack);
}

/* ---- EOF ---- */

void gyre_layer_end_input(gyre_layer *layer, bool whole) {
    struct gyre__stack *stack = stack_of(layer);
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
    stack->is_truncated |= !whole;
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
}

void gyre__stack_settle(struct gyre__stack *stack) {
    if (stack->conn->input == GYRE__INPUT_IN_FILTERS && stack->layers[0].feed == GYRE__FEED_OPEN) {
        stack->layers[0].feed = GYRE__FEED_EOF_DUE;
    }
    /* From the top, since what waits there holds up the layers below. */
    for (size_t i = stack->count; i > 0; i--) {
        struct gyre__layer *layer = &stack->layers[i - 1];
        start_if_due(stack, layer);
        if (layer->inbox && layer->offer_due) {
            offer_kept(stack, layer);
        }
    }
    for (size_t i = 0; i < stack->count; i++) {
        struct gyre__layer *layer = &stack->layers[i];
        if (layer->feed == GYRE__FEED_EOF_DUE && layer->stage != GYRE__STAGE_WAITING &&
            !(layer->inbox && layer->offer_due) && !discards_input(stack)) {
            offer_eof(stack, layer);
        }
        if (layer->feed == GYRE__FEED_ENDED || discards_input(stack)) {
            drop_kept(layer);
        }
    }
}
