/* A loop's statistics. They are always on, and count from its creation.
 *
 * Any thread may read them. Each figure is then recent, but they are not all of one instant. */
#ifndef GYRE_STATS_H
#define GYRE_STATS_H

#include <gyre/base.h>

GYRE_BEGIN_DECLS

/* Leaves room for reasons that later releases add. */
#define GYRE_STATS_CLOSE_REASONS 24

typedef struct gyre_stats {
    uint64_t turns;
    uint64_t wakeups;        /* turns that began with nothing to do but wait */
    uint64_t timers_pending; /* everything on the wheel, connections' timeouts included */
    uint64_t timers_fired;
    gyre_ns worst_lateness; /* from a deadline to the turn that served it, rounding included */
    gyre_ns longest_turn;   /* without the wait; 0 on the virtual clock */

    uint64_t connections;    /* now open or connecting */
    uint64_t bytes_received; /* by connections */
    uint64_t bytes_sent;
    uint64_t bytes_buffered; /* input and output now held for connections */
    uint64_t accept_errors;
    uint64_t closes[GYRE_STATS_CLOSE_REASONS]; /* by gyre_close_reason */
    uint64_t buffer_memory; /* what holds bytes_buffered: capacity, records and spare chunks too */
} gyre_stats;

GYRE_API void gyre_loop_stats(gyre_stats *out, const gyre_loop *loop);

GYRE_END_DECLS

#endif
