/* The loop's timers: the wheel, and those that were already due when they were started. */
#ifndef GYRE_LOOP_TIMER_H
#define GYRE_LOOP_TIMER_H

#include "base/counter.h"
#include "wheel/hierarchy.h"

#include <gyre/timer.h>

struct gyre__timers {
    gyre__counter pending;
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
