/* The states of a connection's filters: added, ready, failed and stopped. */
#include "io/conn/stream/filter.h"
#include "base/invalid.h"
#include "io/conn/policy/buffer_limit.h"
#include "io/conn/policy/lengths.h"
#include "io/conn/state/ending.h"

#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_REASON = 511
};

static const char *const TRUNCATED = "the input ended abruptly, so it may be truncated";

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
    struct gyre__parts *parts = gyre__conn_parts(conn);
    if (parts && !parts->stack) {
        parts->stack = new_stack(conn);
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
        conn->ready_due = false;
        gyre__conn_stack(conn)->has_answered = false;
        gyre__times_begin_handshake(conn);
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

void gyre__layer_drop_input(struct gyre__layer *layer) {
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
        gyre__layer_drop_input(&stack->layers[i]);
    }
    gyre__queue_abandon(&stack->wire, gyre__conn_pool(stack->conn));
    if (gyre__stack_is_in_line(stack)) {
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
    struct gyre__stack *stack = gyre__layer_stack(layer);
    if (gyre__layer_of(layer)->stage == GYRE__STAGE_HANDSHAKING && stack->error == 0) {
        gyre__layer_of(layer)->stage = GYRE__STAGE_READY;
        if (++stack->ready == stack->count) {
            layer->conn->ready_due = true;
        }
        gyre__conn_unsettle(layer->conn);
    }
}

void gyre_layer_step_aside(gyre_layer *layer) {
    gyre_layer_ready(layer);
    if (gyre__layer_of(layer)->stage == GYRE__STAGE_READY) {
        gyre__layer_of(layer)->stage = GYRE__STAGE_ASIDE;
        if (gyre__layer_of(layer)->inbox) {
            gyre__layer_of(layer)->inbox->is_due = true;
        }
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
    struct gyre__stack *stack = gyre__layer_stack(layer);
    gyre_conn *conn = layer->conn;
    if (stack->error != 0) {
        return;
    }
    stack->error = error < 0 && error >= INT16_MIN ? error : -EPROTO;
    stack->failure = reason ? printable_copy(reason) : NULL;
    if (stack->has_spoken && !gyre__conn_handler(conn) && !gyre__conn_has_ended(conn)) {
        gyre_conn_close(conn); /* which lingers, so that the alert arrives */
        gyre__conn_unsettle(conn);
    } else if (stack->has_spoken) {
        gyre__conn_end(conn, GYRE__END_FILTER_ALERT, 0);
    } else {
        bool had_begun = gyre__stack_is_ready(stack) || stack->layers[stack->count - 1].bypass > 0;
        gyre__conn_end(conn, had_begun ? GYRE__END_FILTER_FAILED : GYRE__END_HANDSHAKE_FAILED, 0);
    }
}

const char *gyre_conn_failure(const gyre_conn *conn) {
    const struct gyre__stack *stack = gyre__conn_stack(conn);
    if (stack && stack->error != 0) {
        return stack->failure ? stack->failure : "a filter failed";
    }
    return stack && stack->may_be_truncated ? TRUNCATED : NULL;
}

int gyre_layer_set_addresses(gyre_layer *layer, const gyre_address *peer,
                             const gyre_address *local) {
    struct gyre__stack *stack = gyre__layer_stack(layer);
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
