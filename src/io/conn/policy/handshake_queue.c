#include "io/conn/policy/handshake_queue.h"

#include <time.h>

#define SLICE GYRE_MS(1)

enum line {
    ANSWERED,
    OUTGOING,
    NEW,
    NO_LINE
};

_Static_assert((int)NO_LINE == (int)GYRE__HANDSHAKE_LINES, "the queue has each line");

gyre_ns gyre__handshake_begin(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return GYRE_SEC(now.tv_sec) + now.tv_nsec;
}

void gyre__handshake_end(struct gyre__stack *stack, gyre_ns began) {
    gyre__conns_of(stack->conn)->handshakes.spent += gyre__handshake_begin() - began;
}

static bool slice_is_spent(struct gyre__conns *conns) {
    struct gyre__handshake_queue *queue = &conns->handshakes;
    if (queue->turn != gyre__loop_turn_number(conns->loop)) {
        queue->turn = gyre__loop_turn_number(conns->loop);
        queue->spent = 0;
    }
    return queue->spent >= SLICE;
}

static enum line line_for(const struct gyre__stack *stack) {
    if (stack->has_answered) {
        return ANSWERED;
    }
    return stack->conn->profile->origin.is_outgoing ? OUTGOING : NEW;
}

static enum line first_line(const struct gyre__handshake_queue *queue) {
    enum line line = ANSWERED;
    while (line < NO_LINE && gyre__list_empty(&queue->lines[line])) {
        line++;
    }
    return line;
}

static void remind(struct gyre__conns *conns) {
    if (!conns->handshakes.is_reminded && !gyre__loop_is_freeing(conns->loop)) {
        conns->handshakes.is_reminded = true;
        gyre__loop_send(conns->loop, &conns->handshakes.reminder);
    }
}

bool gyre__handshake_may_run(struct gyre__stack *stack) {
    struct gyre__conns *conns = gyre__conns_of(stack->conn);
    enum line own = line_for(stack);
    if (gyre__stack_is_in_line(stack)) {
        return false;
    }
    if (!slice_is_spent(conns) &&
        (stack->is_first_in_line || own < first_line(&conns->handshakes))) {
        return true;
    }
    /* One whose time ran out between two steps keeps its place. */
    struct gyre__link *line = &conns->handshakes.lines[own];
    gyre__list_append(stack->is_first_in_line ? line->next : line, &stack->line);
    gyre__conn_unsettle(stack->conn); /* so that it stops reading */
    remind(conns);
    return false;
}

/* Only turns that begin a handshake count, or those that finish one could take every other. */
static bool is_turn_of_newest(struct gyre__handshake_queue *queue) {
    if (queue->last_began_in != queue->turn) {
        queue->last_began_in = queue->turn;
        queue->takes_newest = !queue->takes_newest;
    }
    return queue->takes_newest;
}

struct gyre__stack *gyre__handshake_next(struct gyre__conns *conns) {
    enum line line = first_line(&conns->handshakes);
    if (line == NO_LINE) {
        return NULL;
    }
    if (slice_is_spent(conns)) {
        remind(conns);
        return NULL;
    }
    struct gyre__handshake_queue *queue = &conns->handshakes;
    bool takes_newest = line != ANSWERED && is_turn_of_newest(queue);
    struct gyre__link *link = takes_newest ? queue->lines[line].prev : queue->lines[line].next;
    gyre__unlink(link);
    return GYRE__OWNER(link, struct gyre__stack, line);
}
