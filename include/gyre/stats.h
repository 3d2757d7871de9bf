/* A loop's statistics. They are always on, and count from the loop's creation. */
#ifndef GYRE_STATS_H
#define GYRE_STATS_H

#include <gyre/base.h>

GYRE_BEGIN_DECLS

/* The length of `closes`. Entries beyond the last gyre_close_reason are 0. */
#define GYRE_STATS_CLOSE_REASONS 24

/* What gyre_loop_stats reports. A count is a running total unless it says "now". */
typedef struct gyre_stats {
    uint64_t turns;          /* see loop.h */
    uint64_t wakeups;        /* turns that began with nothing to do but wait */
    uint64_t timers_pending; /* now; includes gyre's own, such as connections' timeouts */
    uint64_t timers_fired;   /* also includes gyre's own */
    gyre_ns worst_lateness;  /* the longest time from a deadline to the turn that served it */
    gyre_ns longest_turn;    /* not counting the wait; 0 on the virtual clock */

    uint64_t connections;    /* now open or connecting */
    uint64_t bytes_received; /* by connections, as on the wire; datagrams do not count */
    uint64_t bytes_sent;     /* the same */
    uint64_t bytes_buffered; /* input and output that gyre now holds for connections */
    uint64_t accept_errors;  /* times that a listener failed to accept a client */
    uint64_t closes[GYRE_STATS_CLOSE_REASONS]; /* connections closed, by gyre_close_reason */
    uint64_t buffer_memory; /* now used to hold bytes_buffered, with overhead and spare buffers */
} gyre_stats;

/* Copies the loop's statistics to `out`. Any thread. While the loop runs on another thread each
 * figure is recent, but they are not all from one instant. worst_lateness includes the rounding of
 * deadlines to a tick. */
GYRE_API void gyre_loop_stats(gyre_stats *out, const gyre_loop *loop);

GYRE_END_DECLS

#endif
