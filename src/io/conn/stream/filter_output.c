#include "io/conn/stream/filter_output.h"
#include "base/lesser.h"
#include "io/conn/policy/buffer_limit.h"
#include "io/conn/state/ending.h"
#include "io/conn/stream/congestion.h"
#include "io/conn/stream/file.h"

#include <string.h>

static bool changes_output(const struct gyre__layer *layer) {
    return layer->stage != GYRE__STAGE_ASIDE && layer->lent.filter->on_output;
}

/* The highest of the first `count` layers that wants to see output, or NULL. */
static struct gyre__layer *first_to_change(struct gyre__stack *stack, size_t count) {
    while (count > 0 && !changes_output(&stack->layers[count - 1])) {
        count--;
    }
    return count > 0 ? &stack->layers[count - 1] : NULL;
}

/* Passes bytes to the first `count` layers, and so to the wire's queue. */
static void push_down(struct gyre__stack *stack, size_t count, const unsigned char *bytes,
                      size_t len) {
    gyre_conn *conn = stack->conn;
    struct gyre__layer *layer = first_to_change(stack, count);
    if (!layer) {
        if (gyre__queue_add_filtered(&stack->wire, gyre__conn_pool(conn), bytes, len) < 0) {
            gyre__conn_end(conn, GYRE__END_ERROR, -ENOMEM);
        }
        return;
    }
    void (*on_output)(gyre_layer *, const void *, size_t) = layer->lent.filter->on_output;
    for (size_t at = 0, part; at < len && stack->error == 0; at += part) {
        part = (size_t)gyre__lesser(len - at, GYRE__SCRATCH_SIZE);
        GYRE__TIMED(gyre__conn_loop(conn), "filter", on_output,
                    on_output(&layer->lent, bytes + at, part));
    }
}

static void note_backlog(struct gyre__stack *stack) {
    size_t allowed = 2 * stack->staged + gyre__limit_batch_size(gyre__conns_of(stack->conn));
    stack->is_backed_up = gyre__queue_size(stack->wire) > allowed;
}

void gyre_layer_send(gyre_layer *layer, const void *bytes, size_t len) {
    gyre_conn *conn = layer->conn;
    struct gyre__stack *stack = gyre__conn_stack(conn);
    if (len > 0 && stack->error == 0 && conn->output != GYRE__OUTPUT_FINISHED &&
        conn->output != GYRE__OUTPUT_ABSENT && !conn->resets && !conn->failed) {
        push_down(stack, gyre__layer_index(gyre__layer_of(layer)), bytes, len);
        if (!stack->is_staging) {
            stack->has_spoken = stack->has_answered = true;
            note_backlog(stack);
            gyre__limit_note_growth(conn);
            gyre__conn_unsettle(conn);
        }
    }
}

/* ---- Batches ---- */

/* Gives up to `most` bytes from the front of the queue in one piece, and returns how many. With
 * none, a file is being fetched or the connection has ended. */
static size_t gather(const unsigned char **out, gyre_conn *conn, size_t most) {
    struct gyre__piece *piece = gyre__piece_unspent(conn->queue->first);
    unsigned char *scratch = gyre__conns_of(conn)->scratch;
    *out = gyre__piece_bytes(piece);
    if (*out && piece->end - piece->start >= most) {
        return most;
    }
    *out = scratch;
    size_t len = 0;
    for (; piece && piece->kind != GYRE__PIECE_PIPE && len < most;
         piece = gyre__piece_unspent(piece->next)) {
        size_t part = (size_t)gyre__lesser(piece->end - piece->start, most - len);
        if (piece->kind != GYRE__PIECE_FILE) {
            memcpy(scratch + len, gyre__piece_bytes(piece), part);
        } else {
            ssize_t got = gyre__file_read(piece, scratch + len, part);
            if (got < 0 && len == 0) {
                gyre__conn_file_failed(conn, (int)got);
            }
            if (got != (ssize_t)part) {
                return got < 0 ? len : len + (size_t)got;
            }
        }
        len += part;
    }
    return len;
}

static void finish_batch(struct gyre__stack *stack) {
    size_t staged = stack->staged;
    stack->staged = 0;
    if (staged > 0 && stack->error == 0 && !stack->conn->resets) {
        gyre__conn_output_sent(stack->conn, staged);
    }
}

static void stage_batch(struct gyre__stack *stack, size_t layers, uint64_t len) {
    gyre_conn *conn = stack->conn;
    const unsigned char *bytes;
    size_t most = (size_t)gyre__lesser(len, gyre__limit_batch_size(gyre__conns_of(conn)));
    stack->staged = gather(&bytes, conn, most);
    stack->has_spoken = false;
    stack->is_staging = true;
    push_down(stack, layers, bytes, stack->staged);
    stack->is_staging = false;
    if (!stack->wire && stack->staged > 0) { /* a filter is saving it up */
        finish_batch(stack);
        gyre__conn_unsettle(conn);
    }
}

/* A few words of the filters' own, such as a TLS ticket, share a send with the batch behind them.
 * The latest words may be an alert, though, and a file might have to be fetched first. */
static bool can_join_wire(const struct gyre__stack *stack) {
    return stack->staged == 0 && !stack->has_spoken &&
           gyre__queue_size(stack->wire) <= GYRE__SMALL_CHUNK &&
           gyre__piece_bytes(gyre__piece_unspent(stack->conn->queue->first));
}

static void seal_if_due(struct gyre__stack *stack) {
    gyre_conn *conn = stack->conn;
    bool all_passed = gyre__queue_size(conn->queue) == stack->staged || stack->error != 0;
    if (conn->output != GYRE__OUTPUT_SHUT || !all_passed || gyre__stack_is_handshaking(stack)) {
        return;
    }
    GYRE__MOVE(conn, output, GYRE__OUTPUT_SEALED);
    for (size_t i = stack->ready; i > 0 && stack->error == 0 && !stack->withholds_last_words; i--) {
        struct gyre__layer *layer = &stack->layers[i - 1];
        void (*on_shutdown)(gyre_layer *) = layer->lent.filter->on_shutdown;
        if (layer->stage == GYRE__STAGE_READY && on_shutdown) {
            GYRE__TIMED(gyre__conn_loop(conn), "filter", on_shutdown, on_shutdown(&layer->lent));
        }
    }
}

struct gyre__run gyre__stack_next_run(struct gyre__stack *stack) {
    gyre_conn *conn = stack->conn;
    /* The front of the queue goes through the layers that were there when it was written. */
    size_t layers = 0;
    while (layers < stack->count && stack->layers[layers].bypass == 0) {
        layers++;
    }
    uint64_t len =
        layers < stack->count ? stack->layers[layers].bypass : gyre__queue_size(conn->queue);
    if (len > 0 && layers <= stack->ready && stack->error == 0) {
        bool is_changed = first_to_change(stack, layers);
        if (!is_changed && !stack->wire) {
            stack->sends_wire = false;
            return (struct gyre__run){conn->queue, len, .is_last = layers == stack->count};
        }
        if (is_changed && (!stack->wire || can_join_wire(stack))) {
            stage_batch(stack, layers, len);
        }
    }
    seal_if_due(stack);
    stack->sends_wire = true;
    bool is_last = gyre__queue_size(conn->queue) == stack->staged || !gyre__stack_is_ready(stack);
    return (struct gyre__run){stack->wire, gyre__queue_size(stack->wire), is_last};
}

void gyre__stack_wire_sent(struct gyre__stack *stack, size_t len) {
    gyre__queue_consume(&stack->wire, gyre__conn_pool(stack->conn), len);
    if (!stack->wire) {
        stack->has_spoken = false;
        finish_batch(stack);
    }
    if (stack->is_backed_up) {
        note_backlog(stack);
        gyre__conn_unsettle(stack->conn);
    }
}

bool gyre__stack_spare_last_words(struct gyre__stack *stack) {
    if (!stack || stack->conn->output != GYRE__OUTPUT_SEALED ||
        gyre__queue_size(stack->conn->queue) > 0) {
        return false;
    }
    gyre__queue_abandon(&stack->wire, gyre__conn_pool(stack->conn));
    stack->is_backed_up = false;
    return true;
}
