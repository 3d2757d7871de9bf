/* The loop's timers: the wheel, and those that were already due when they were started. */
#ifndef GYRE_LOOP_TIMER_H
#define GYRE_LOOP_TIMER_H

#include "base/counter.h"
#include "wheel/hierarchy.h"

#include <gyre/timer.h>

struct gyre__timers {
    gyre__counter pending;
    uint64_t in_background; /* of those pending */
    gyre__counter fired;
    gyre__counter worst_lateness;

    /* Timers that need no rounding bypass the wheel. They wait in `overdue_next` for the next
     * timer phase, so that one which restarts itself cannot hold up a turn. */
    struct gyre__link overdue;
    struct gyre__link overdue_next;
    gyre_ns overdue_end;      /* nothing in those lists has a later deadline */
    uint64_t started_overdue; /* how many were ever put there by a start, rather than a repeat */

    bool firing;
    uint64_t missed; /* by the timer that is firing */
    struct gyre__hierarchy wheel;
};

/* For the library's own timers, which neither the slow hook nor a walk reports: their owners do. */
void gyre__timer_init_internal(gyre_timer *timer, gyre_timer_fn *fn, void *data);

/* On the loop's clock, and not rounded. In the callback of a timer that does not repeat, and until
 * it is started again, the deadline that it fired for. */
static inline gyre_ns gyre__timer_deadline(const gyre_timer *timer) {
    return timer->entry.deadline;
}

static inline bool gyre__timers_keep_alive(const struct gyre__timers *timers) {
    return gyre__count(&timers->pending) > timers->in_background;
}

void gyre__timers_init(gyre_loop *loop);

/* Fires one batch of due timers and returns its size. */
size_t gyre__timers_run(gyre_loop *loop);

/* When gyre__timers_run next has work; loop->now or earlier if it has some already. */
gyre_ns gyre__timers_next(gyre_loop *loop);

/* When the tick of loop->now began, and when the one after it begins. */
gyre_ns gyre__timers_this_tick(const gyre_loop *loop);
gyre_ns gyre__timers_next_tick(const gyre_loop *loop);

/* Leaves every timer not pending. */
void gyre__timers_clear(struct gyre__timers *timers);

/* Releases the data of all delayed calls, without making them. */
void gyre__calls_clear(gyre_loop *loop);

#endif
