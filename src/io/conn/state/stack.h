/* The state of a connection's filters, and the questions whose answers depend on it. A layer is one
 * filter on one connection, and the stack is all of them, from the socket up. */
#ifndef GYRE_IO_CONN_STATE_STACK_H
#define GYRE_IO_CONN_STATE_STACK_H

#include "io/conn/state/conn.h"

#include <gyre/filter.h>

enum gyre__stage {
    GYRE__STAGE_WAITING,
    GYRE__STAGE_HANDSHAKING,
    GYRE__STAGE_READY,
    GYRE__STAGE_ASIDE,
};

enum gyre__feed {
    GYRE__FEED_OPEN,
    GYRE__FEED_EOF_DUE, /* from below */
    GYRE__FEED_ENDED,   /* it has passed EOF up */
};

struct gyre__layer {
    gyre_layer lent;
    struct gyre__inbox *inbox;
    uint64_t bypass; /* output from before it was added that has yet to go past */
    enum gyre__stage stage;
    enum gyre__feed feed;
};

/* A point in time that is put off for as long as the peer is waiting for us; see
 * policy/progress.c. */
struct gyre__peer_clock {
    gyre_ns mark;
    gyre_ns since;      /* it last started or stopped */
    gyre_ns look_again; /* it is not looked at before this */
    bool is_running;
};

struct gyre__stack {
    gyre_conn *conn;
    size_t count;
    size_t ready; /* how many layers are, from the socket up */

    /* The user's output stays queued, and counted, until what the filters made of it is sent. */
    struct gyre__queue *wire;
    size_t staged;   /* so much of it */
    bool sends_wire; /* the send under way is from that queue */
    bool is_staging; /* what a layer sends now is about to leave anyway */

    bool has_spoken;   /* a layer has just sent something of its own, such as an alert */
    bool is_backed_up; /* with so much of that that reading has to wait */

    bool may_be_truncated;     /* a layer doubts that the input was whole, */
    bool is_truncated;         /* or EOF came in the middle of a record */
    bool withholds_last_words; /* they would vouch for output that may not be whole */

    bool has_answered; /* in this handshake */
    bool is_first_in_line;
    struct gyre__link line;            /* while it waits for the handshakes' budget */
    struct gyre__peer_clock handshake; /* its mark is the handshake's deadline */

    int error;     /* of the layer that failed, or 0 */
    char *failure; /* its reason; NULL if memory ran out */

    gyre_address *addresses; /* peer and local, if a layer has set them */
    struct gyre__layer layers[GYRE_MAX_FILTERS];
    char host[]; /* the profile's may go when the options change */
};

static inline struct gyre__stack *gyre__layer_stack(const gyre_layer *lent) {
    return lent->conn->parts->stack;
}

static inline size_t gyre__layer_index(const struct gyre__layer *layer) {
    return (size_t)(layer - gyre__layer_stack(&layer->lent)->layers);
}

static inline struct gyre__layer *gyre__layer_of(gyre_layer *lent) {
    return GYRE__OWNER(lent, struct gyre__layer, lent);
}

/* ---- Of a stack, where NULL is a connection without filters ---- */

static inline bool gyre__stack_is_ready(const struct gyre__stack *stack) {
    return !stack || stack->ready == stack->count;
}

/* Whether a handshake is going on. A close gives it up, unless output is waiting for it. */
static inline bool gyre__stack_is_handshaking(const struct gyre__stack *stack) {
    return !gyre__stack_is_ready(stack) && stack->error == 0 &&
           (gyre__conn_is_open(stack->conn) ||
            (stack->conn->life == GYRE__LIFE_CLOSING && gyre__queue_size(stack->conn->queue) > 0));
}

static inline bool gyre__stack_is_in_line(const struct gyre__stack *stack) {
    return stack && gyre__linked(&stack->line);
}

/* Whether a layer from `index` up has input that it could not be offered yet. */
static inline bool gyre__stack_has_backlog(const struct gyre__stack *stack, size_t index) {
    for (; stack && index < stack->count; index++) {
        if (gyre__inbox_is_due(stack->layers[index].inbox)) {
            return true;
        }
    }
    return false;
}

/* Whether a layer has any unconsumed input. */
static inline bool gyre__stack_has_input(const struct gyre__stack *stack) {
    for (size_t i = 0; stack && i < stack->count; i++) {
        if (stack->layers[i].inbox) {
            return true;
        }
    }
    return false;
}

/* Whether bytes pass every layer, both ways, as they are. */
static inline bool gyre__stack_is_plain(const struct gyre__stack *stack) {
    for (size_t i = 0; stack && i < stack->count; i++) {
        const struct gyre__layer *layer = &stack->layers[i];
        bool sees_bytes = layer->lent.filter->on_input || layer->lent.filter->on_output;
        if (layer->inbox || (layer->stage != GYRE__STAGE_ASIDE && sees_bytes)) {
            return false;
        }
    }
    return gyre__stack_is_ready(stack);
}

/* ---- Of a stack that is there ---- */

static inline bool gyre__stack_discards_input(const struct gyre__stack *stack) {
    return stack->error != 0 || !(gyre__conn_is_open(stack->conn) ||
                                  gyre__stack_is_handshaking(stack) || stack->conn->rescues);
}

/* A handshake goes on during a pause, which concerns only on_data. */
static inline bool gyre__stack_is_held_up(const struct gyre__stack *stack) {
    return (stack->is_backed_up && !stack->conn->failed) || stack->conn->is_moving ||
           (gyre__stack_is_ready(stack) && !gyre__conn_takes_input(stack->conn));
}

/* ---- Of a connection, with filters or not ---- */

/* Whether it has output that it still means to send. */
static inline bool gyre__conn_has_unsent(const gyre_conn *conn) {
    const struct gyre__stack *stack = gyre__conn_stack(conn);
    if (stack && (stack->wire || stack->error != 0)) {
        return stack->wire != NULL;
    }
    return gyre__queue_size(conn->queue) > 0;
}

/* Whether it has read input that on_data has yet to be offered. */
static inline bool gyre__conn_has_undelivered(const gyre_conn *conn) {
    return gyre__conn_has_backlog(conn) || gyre__stack_has_backlog(gyre__conn_stack(conn), 0);
}

/* Whether the socket is to be read. A closing connection reads in order to discard. A backlog is
 * offered first, or on_data could pause again and each resume would add to it. */
static inline bool gyre__conn_is_receiving(const gyre_conn *conn) {
    const struct gyre__stack *stack = gyre__conn_stack(conn);
    if (conn->input != GYRE__INPUT_OPEN) {
        return false;
    }
    if (stack ? gyre__stack_discards_input(stack) : !gyre__conn_is_open(conn)) {
        return true;
    }
    return !conn->awaits_memory && !conn->input_is_paced &&
           (stack ? !gyre__stack_is_held_up(stack) && !gyre__stack_has_backlog(stack, 0)
                  : gyre__conn_takes_input(conn));
}

#endif
