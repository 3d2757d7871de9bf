/* A handshake can cost a thousand times what a request does, so a storm of them would hold up
 * everything else. They share a slice of each turn, first come, first served. */
#include "io/conn/policy/timeout.h"
#include "io/conn/state/stack.h"

#include <time.h>

#define SLICE GYRE_MS(1)

gyre_ns gyre__handshake_begin(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return GYRE_SEC(now.tv_sec) + now.tv_nsec;
}

void gyre__handshake_end(struct gyre__stack *stack, gyre_ns began) {
    gyre__conns_of(stack->conn)->handshakes.spent += gyre__handshake_begin() - began;
}

static bool slice_is_spent(struct gyre__conns *conns) {
    struct gyre__handshakes *handshakes = &conns->handshakes;
    if (handshakes->turn != gyre__loop_turn_number(conns->loop)) {
        handshakes->turn = gyre__loop_turn_number(conns->loop);
        handshakes->spent = 0;
    }
    return handshakes->spent >= SLICE;
}

bool gyre__handshake_may_run(struct gyre__stack *stack) {
    struct gyre__conns *conns = gyre__conns_of(stack->conn);
    struct gyre__link *line = &conns->handshakes.line;
    if (!slice_is_spent(conns) && (stack->is_first_in_line || gyre__list_empty(line))) {
        return true;
    }
    if (!gyre__linked(&stack->line)) {
        gyre__list_append(line, &stack->line);
        gyre__conn_unsettle(stack->conn); /* so that it stops reading */
        gyre__conns_unsettle(conns);
    }
    return false;
}

void gyre__handshakes_serve_line(struct gyre__conns *conns) {
    struct gyre__link *line = &conns->handshakes.line;
    while (!gyre__list_empty(line) && !slice_is_spent(conns)) {
        struct gyre__stack *stack = GYRE__OWNER(gyre__list_pop(line), struct gyre__stack, line);
        gyre__conn_restart_idle_and_read(stack->conn);
        stack->is_first_in_line = true;
        gyre__stack_settle(stack);
        stack->is_first_in_line = false;
        gyre__conn_unsettle(stack->conn);
    }
    if (!gyre__list_empty(line)) {
        gyre__conns_unsettle(conns);
    }
}
