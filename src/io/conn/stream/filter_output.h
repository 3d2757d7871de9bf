/* The way down through a connection's filters.
 *
 * Output goes through them one batch at a time, and only when the socket has taken the last. So a
 * slow reader's backlog waits as the user wrote it, shared and lent pieces included. */
#ifndef GYRE_IO_CONN_STREAM_FILTER_OUTPUT_H
#define GYRE_IO_CONN_STREAM_FILTER_OUTPUT_H

#include "io/conn/state/stack.h"

/* What can be sent now: the first `len` bytes of a queue. */
struct gyre__run {
    const struct gyre__queue *queue;
    uint64_t len;
    bool is_last; /* nothing more is waiting behind them */
};

/* Pushes output through the filters as needed, and gives the next run for the socket. */
struct gyre__run gyre__stack_next_run(struct gyre__stack *stack);

/* So many bytes have left the wire's queue. */
void gyre__stack_wire_sent(struct gyre__stack *stack, size_t len);

/* The peer has gone. If only the filters' last words were left to send, that is no more of an error
 * than a FIN would be: they are dropped, and the result is true. NULL is fine. */
bool gyre__stack_spare_last_words(struct gyre__stack *stack);

#endif
