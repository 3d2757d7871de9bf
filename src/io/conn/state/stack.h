/* A connection's filters. stack.c has their states and the way up, stack_output.c the way down, and
 * handshake.c the budget of those that are not ready. */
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
    bool offer_due; /* the kept input has not been declined as it stands */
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

    gyre_ns deadline;       /* of the handshake */
    struct gyre__link line; /* while it waits for the handshakes' budget */
    bool is_first_in_line;

    bool has_spoken;   /* a layer has just sent something of its own, such as an alert */
    bool is_backed_up; /* with so much of that that reading has to wait */

    bool is_truncated;
    bool relays_truncated; /* so its last words must not vouch for its output */
    int error;             /* of the layer that failed, or 0 */
    char *failure;         /* its reason; NULL if memory ran out */

    gyre_address *addresses; /* peer and local, if a layer has set them */
    struct gyre__layer layers[GYRE_MAX_FILTERS];
    char host[]; /* the profile's may go when the options change */
};

/* What can be sent now: the first `len` bytes of a queue. */
struct gyre__run {
    const struct gyre__queue *queue;
    uint64_t len;
    bool is_last; /* nothing more is waiting behind them */
};

static inline size_t gyre__layer_index(const struct gyre__layer *layer) {
    return (size_t)(layer - gyre__conn_stack(layer->lent.conn)->layers);
}

static inline struct gyre__layer *gyre__layer_of(gyre_layer *lent) {
    return GYRE__OWNER(lent, struct gyre__layer, lent);
}

/* Here and in the next five, NULL is a connection without filters. */
static inline bool gyre__stack_is_ready(const struct gyre__stack *stack) {
    return !stack || stack->ready == stack->count;
}

/* Whether a handshake is going on. A close gives it up, unless output is waiting for it. */
static inline bool gyre__stack_is_handshaking(const struct gyre__stack *stack) {
    return !gyre__stack_is_ready(stack) && stack->error == 0 &&
           (gyre__conn_is_open(stack->conn) ||
            (stack->conn->life == GYRE__LIFE_CLOSING && gyre__queue_size(stack->conn->queue) > 0));
}

/* Whether a layer has input that it could not be offered yet. */
bool gyre__stack_has_backlog(const struct gyre__stack *stack);

/* Whether a layer is not ready, or is in the middle of some input. */
bool gyre__stack_is_busy(const struct gyre__stack *stack);

/* Runs on_stop; frees the stack. */
void gyre__stack_stop(struct gyre__stack *stack);
void gyre__stack_free(struct gyre__stack *stack);

/* Whether the connection, with filters or not, has output that it still means to send. */
static inline bool gyre__stack_has_unsent(const gyre_conn *conn) {
    const struct gyre__stack *stack = gyre__conn_stack(conn);
    if (stack && (stack->wire || stack->error != 0)) {
        return stack->wire != NULL;
    }
    return gyre__queue_size(conn->queue) > 0;
}

/* ---- stack.c ---- */

/* The filter has been checked. -ENOMEM, -ENOSPC. */
int gyre__stack_add(gyre_conn *conn, const gyre_filter *filter);

bool gyre__stack_wants_input(const struct gyre__stack *stack);

/* Bytes from the socket. */
void gyre__stack_input(struct gyre__stack *stack, const void *bytes, size_t len);

/* Starts layers, and offers them kept input and EOF, as far as that is due. */
void gyre__stack_settle(struct gyre__stack *stack);

/* Has the reason of a connection that has just ended tell of a failure or a truncation. */
void gyre__stack_amend_ending(const struct gyre__stack *stack);

/* ---- stack_output.c ---- */

/* Whether bytes pass every layer, both ways, as they are. NULL is fine. */
bool gyre__stack_is_plain(const struct gyre__stack *stack);

/* Pushes output through the filters as needed, and gives the next run for the socket. */
struct gyre__run gyre__stack_next_run(struct gyre__stack *stack);

/* So many bytes have left the wire's queue; the user's queue. */
void gyre__stack_wire_sent(struct gyre__stack *stack, size_t len);
void gyre__stack_count_passed(struct gyre__stack *stack, uint64_t len);

/* The peer has gone. If only the filters' last words were left to send, that is no more of an error
 * than a FIN would be: they are dropped, and the result is true. NULL is fine. */
bool gyre__stack_spare_last_words(struct gyre__stack *stack);

/* ---- handshake.c ---- */

/* Whether a layer that is not ready may run now. If not, the stack is in line, and is settled when
 * its time has come. */
bool gyre__handshake_may_run(struct gyre__stack *stack);

/* These two go around such a run. The first one's result is for the second. */
gyre_ns gyre__handshake_begin(void);
void gyre__handshake_end(struct gyre__stack *stack, gyre_ns began);

void gyre__handshakes_serve_line(struct gyre__conns *conns);

#endif
