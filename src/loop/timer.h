/* The loop's timers: the wheel, the short ones, those that wait for the wall clock, and those that
 * are due already. */
#ifndef GYRE_LOOP_TIMER_H
#define GYRE_LOOP_TIMER_H

#include "base/counter.h"
#include "loop/timer_budget.h"
#include "loop/timer_short.h"
#include "loop/wall.h"

#include <gyre/inspect.h>
#include <gyre/timer.h>

/* A timer's `mode` is its period, or 0, below these marks. One word for both keeps a timer at 48
 * bytes, so that a crowd of them takes fewer cache misses. */
#define GYRE__TIMER_BACKGROUND (UINT64_C(1) << 63)
#define GYRE__TIMER_INTERNAL (UINT64_C(1) << 62)
#define GYRE__TIMER_WALL (UINT64_C(1) << 61)
#define GYRE__TIMER_SHORT (UINT64_C(1) << 60)
#define GYRE__TIMER_PERIOD (GYRE__TIMER_SHORT - 1)

struct gyre__timers {
    gyre__counter pending;
    uint64_t in_background; /* of those pending */
    gyre__counter fired;
    gyre__counter worst_lateness;

    /* Timers that need no rounding bypass the wheel. They wait in `overdue_next` for the next
     * timer phase, so that one which restarts itself cannot hold up a turn. */
    struct gyre__link overdue;
    struct gyre__link overdue_next;
    /* How many starts have ever asked for another turn at once: those that went into these lists,
     * and those on the wall clock, which sets its alarm in a turn. */
    uint64_t started_overdue;

    gyre_ns short_up_to;  /* the longest delay that is short; 0 if the user chose the tick */
    gyre_ns bounded_over; /* a longer delay can afford to count from gyre__loop_time_bound */

    bool firing;
    uint64_t missed; /* by the timer that is firing */
    struct gyre__timer_budget budget;
    struct gyre__hierarchy wheel;
    struct gyre__wall wall;
    struct gyre__short_timers shorts;
};

/* A timer or delayed call of the user's. */
struct gyre__timer_view {
    const char *kind; /* "timer" or "call" */
    gyre_any_fn *fn;
    void *data;
    const gyre_timer *timer; /* NULL for a call */
    gyre_ns deadline;        /* on the loop's clock */
    uint64_t id;             /* 0 for a timer */
};

/* Must not start or stop timers. */
typedef void gyre__timer_visitor(void *context, const struct gyre__timer_view *view);

/* For the library's own timers, which neither the slow hook nor a walk reports: their owners do. */
void gyre__timer_init_internal(gyre_timer *timer, gyre_timer_fn *fn, void *data);

/* Whether a pending timer is waiting for the wall clock. */
static inline bool gyre__timer_is_wall(const gyre_timer *timer) {
    return (timer->mode & GYRE__TIMER_WALL) != 0;
}

/* Not rounded, and on the loop's clock unless gyre__timer_is_wall. In the callback of a timer that
 * does not repeat, and until it is started again, the deadline that it fired for. */
static inline gyre_ns gyre__timer_deadline(const gyre_timer *timer) {
    return timer->entry.deadline;
}

static inline bool gyre__timers_keep_alive(const struct gyre__timers *timers) {
    return gyre__count(&timers->pending) > timers->in_background;
}

void gyre__timers_init(gyre_loop *loop, bool user_chose_tick);

/* Fires one batch of due timers and returns its size. */
size_t gyre__timers_run(gyre_loop *loop);

/* When gyre__timers_run next has work; loop->now or earlier if it has some already. */
gyre_ns gyre__timers_next(gyre_loop *loop);

/* When the tick after that of loop->now begins. */
gyre_ns gyre__timers_next_tick(const gyre_loop *loop);

/* The time to count `delay` from: gyre__loop_time_bound if it is long, or else the clock. */
gyre_ns gyre__timers_start_time(gyre_loop *loop, gyre_ns delay);

/* The finest that deadlines are rounded to. Any thread. */
gyre_ns gyre__timers_resolution(const gyre_loop *loop);

/* The latest deadline that is due in this turn for something that repeats with `period`. Rounding
 * is not lateness, so only periods up to then can have been missed. */
gyre_ns gyre__timers_due_until(const gyre_loop *loop, gyre_ns period);

/* The time from now to a deadline on either clock: 0 if it has passed, and GYRE_NEVER for that. It
 * is never more than the delay that the deadline came from. Any thread. */
gyre_ns gyre__timers_time_left(const gyre_loop *loop, gyre_ns deadline, bool on_wall_clock);

/* Visits the user's timers and calls that keep the loop alive, in no particular order. */
void gyre__timers_visit(gyre_loop *loop, gyre__timer_visitor *visit, void *context);

/* If the timer is that of a call that is still to be made, describes the call and returns true. */
bool gyre__call_describe(struct gyre__timer_view *view, const gyre_timer *timer);

/* Leaves every timer not pending. */
void gyre__timers_clear(struct gyre__timers *timers);

/* Releases the data of all delayed calls, without making them. */
void gyre__calls_clear(gyre_loop *loop);

#endif
