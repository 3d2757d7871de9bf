/* Timers and delayed calls. Loop thread only.
 *
 * Nothing fires early: a deadline rounds up to a multiple of the loop's tick. A delay of zero or
 * less, or a deadline that has passed, counts as now, unrounded, and fires by the next turn. Timers
 * fire in tick order, and within a tick in the order they were started; one that was restarted
 * while pending may take any place in its tick. A timer started in a timer callback fires in a
 * later turn. When more are due than one turn allows, the rest fire late and still in order.
 *
 * A turn allows about a thousand, plus one for each timer started since the turn before, so input
 * cannot start timers faster than they fire. While some are left over, it also allows one for each
 * microsecond that the rest of the loop takes. */
#ifndef GYRE_TIMER_H
#define GYRE_TIMER_H

#include <gyre/loop.h>

GYRE_BEGIN_DECLS

typedef struct gyre_timer gyre_timer;
typedef void gyre_timer_fn(gyre_loop *loop, gyre_timer *timer);

/* Embed it anywhere. While pending it must not be moved, freed or initialised again. Starting and
 * stopping are O(1) and cannot fail. Where many timers are due close together, the loop maps memory
 * to serve them faster, 9 bytes or more for each, and does without if it can get none. */
struct gyre_timer {
    void *data; /* yours; the other fields are private */
    gyre_timer_fn *fn;
    struct gyre__wheel_entry entry;
    uint64_t mode; /* the period and three flags in one word, as every connection has a timer */
};

GYRE_API void gyre_timer_init(gyre_timer *timer, gyre_timer_fn *fn, void *data);

/* Fires once, `delay` after this call, which reads the clock. Like the next three calls, it
 * replaces whatever the timer was set to do. */
GYRE_API void gyre_timer_start(gyre_loop *loop, gyre_timer *timer, gyre_ns delay);

/* Fires once, at `deadline` on the clock of gyre_loop_now. Cheaper, as it reads no clock. */
GYRE_API void gyre_timer_start_at(gyre_loop *loop, gyre_timer *timer, gyre_ns deadline);

/* Fires `first` after this call and then every `period`, without drift, until stopped. Periods
 * that pass while the loop is busy are skipped. A `period` of zero or less means one tick, and
 * one of more than 73 years never ends. */
GYRE_API void gyre_timer_repeat(gyre_loop *loop, gyre_timer *timer, gyre_ns first, gyre_ns period);

/* Fires once, when gyre_loop_wall_time has reached `time`, rounded up to a tick, however the clock
 * is set or the machine suspended meanwhile. Timers that a step passes over fire at once, in order.
 * The first use takes a descriptor; while there is none, a step is noticed up to a second late. */
GYRE_API void gyre_timer_start_wall(gyre_loop *loop, gyre_timer *timer, gyre_ns time);

/* Reads the wall clock: nanoseconds since 1970 began, in UTC. Any thread. With the virtual clock it
 * starts at 0 and moves along with that. */
GYRE_API gyre_ns gyre_loop_wall_time(const gyre_loop *loop);

/* Steps a virtual wall clock either way. gyre_loop_now stays where it is.
 * -EINVAL: the clock is not virtual, or `time` is negative or GYRE_NEVER. */
GYRE_API int gyre_loop_set_wall_time(gyre_loop *loop, gyre_ns time);

/* The callback will not run, even if it was due, and the timer may be freed at once. Harmless on
 * a timer that is not pending. */
GYRE_API void gyre_timer_stop(gyre_loop *loop, gyre_timer *timer);

/* A background timer fires like any other, but does not keep gyre_loop_run going. The mark lasts
 * across starts and stops, until gyre_timer_init. */
GYRE_API void gyre_timer_set_background(gyre_loop *loop, gyre_timer *timer, bool background);

/* In its own callback, a repeating timer is pending and any other is not. */
GYRE_API bool gyre_timer_pending(const gyre_timer *timer);

/* In a repeating timer's callback, how many periods were skipped before this one. Otherwise 0. */
GYRE_API uint64_t gyre_timer_missed(const gyre_loop *loop);

/* Calls `fn` once, `delay` after this call, with no timer struct to keep. `release`, unless NULL,
 * gets `data` exactly once: after `fn`, after a cancel, or when the loop is freed. `*id`, unless
 * `id` is NULL, receives a number that is never 0.
 * -EINVAL: no `fn`. */
GYRE_API int gyre_call_after(uint64_t *id, gyre_loop *loop, gyre_ns delay, gyre_loop_fn *fn,
                             void *data, gyre_release_fn *release);

/* `fn` will not run; `release` follows from the loop.
 * -ENOENT: the call has already started or been cancelled. */
GYRE_API int gyre_call_cancel(gyre_loop *loop, uint64_t id);

/* As for a timer. A background call that is left when the loop is freed is only released.
 * -ENOENT: as above. */
GYRE_API int gyre_call_set_background(gyre_loop *loop, uint64_t id, bool background);

GYRE_END_DECLS

#endif
