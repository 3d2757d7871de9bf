/* Timers and delayed calls. Loop thread only.
 *
 * Precision  Nothing fires early. By default a deadline that is at most 50 ms away is kept to the
 *            microsecond, and a later one is rounded up to a millisecond, so that long timers share
 *            wake-ups. If you set the loop's `tick`, every deadline is rounded up to that instead.
 *            To save reading the clock, a delay of over 50 ms may start up to 50 us late.
 * Zero       A delay of zero or less means now, not off, and so does a deadline that has passed.
 *            Such a timer is not rounded, and fires by the next turn.
 * Order      Timers fire in the order of their rounded deadlines, and those with the same one in
 *            the order they were started. One that was restarted while pending may take any place
 *            among its equals. A timer started in a timer callback fires in a later turn.
 * Bursts     A turn fires about a thousand timers, plus one for each that was started since the
 *            turn before. The rest fire in the next turns, late but still in order. */
#ifndef GYRE_TIMER_H
#define GYRE_TIMER_H

#include <gyre/loop.h>

GYRE_BEGIN_DECLS

/* A timer that lives in your memory. */
typedef struct gyre_timer gyre_timer;

/* Called when a timer fires. It may restart the timer, or stop and free it. */
typedef void gyre_timer_fn(gyre_loop *loop, gyre_timer *timer);

/* A timer. Embed it anywhere. While pending it must not be moved, freed or initialised again.
 * Starting and stopping are O(1) and cannot fail. Where many timers are due close together, the
 * loop maps memory to serve them faster, 9 bytes or more for each, and does without if it can get
 * none. */
struct gyre_timer {
    void *data; /* yours; the other fields are private */
    gyre_timer_fn *fn;
    struct gyre__wheel_entry entry;
    uint64_t mode; /* the period and three flags in one word, as every connection has a timer */
};

/* Call it once, before the first start. `data` becomes `timer->data`. */
GYRE_API void gyre_timer_init(gyre_timer *timer, gyre_timer_fn *fn, void *data);

/* Fires once, `delay` after this call, however long the turn has taken so far. Like the next three
 * calls, it replaces whatever the timer was set to do, a repeat included. */
GYRE_API void gyre_timer_start(gyre_loop *loop, gyre_timer *timer, gyre_ns delay);

/* Fires once, at `deadline` on the clock of gyre_loop_now. */
GYRE_API void gyre_timer_start_at(gyre_loop *loop, gyre_timer *timer, gyre_ns deadline);

/* Fires `first` after this call and then every `period`, without drift, until stopped. Call it
 * again to restart the count. Periods that pass while the loop is busy are skipped. A `period` of
 * zero or less means one tick, not off. One of more than 36 years counts as GYRE_NEVER. */
GYRE_API void gyre_timer_repeat(gyre_loop *loop, gyre_timer *timer, gyre_ns first, gyre_ns period);

/* Fires once, when gyre_loop_wall_time has reached `time`, rounded up to a tick, however the clock
 * is set or the machine suspended meanwhile. If the clock is set forwards past several timers, they
 * fire at once, in order. It also waits until time() shows that second, which can take a few
 * milliseconds. A loop's first use of this takes a descriptor. While none is free, a change of the
 * clock is noticed up to a second late. */
GYRE_API void gyre_timer_start_wall(gyre_loop *loop, gyre_timer *timer, gyre_ns time);

/* Reads the wall clock: nanoseconds since 1970 began, in UTC. Any thread. With the virtual clock it
 * starts at 0 and moves along with that. */
GYRE_API gyre_ns gyre_loop_wall_time(const gyre_loop *loop);

/* Sets the wall time of a loop on the virtual clock, forwards or back. gyre_loop_now stays where it
 * is. -EINVAL: the clock is not virtual, or `time` is negative or GYRE_NEVER. */
GYRE_API int gyre_loop_set_wall_time(gyre_loop *loop, gyre_ns time);

/* Stops the timer. The callback will not run, even if it was due, and the timer may be freed at
 * once. Harmless on a timer that is not pending. */
GYRE_API void gyre_timer_stop(gyre_loop *loop, gyre_timer *timer);

/* A background timer fires like any other, but does not keep gyre_loop_run going. The mark lasts
 * across starts and stops, until gyre_timer_init. */
GYRE_API void gyre_timer_set_background(gyre_loop *loop, gyre_timer *timer, bool background);

/* Whether the timer is going to fire. In its own callback, a repeating timer is pending and any
 * other is not. */
GYRE_API bool gyre_timer_pending(const gyre_timer *timer);

/* The time until the timer next fires: 0 if it is due, GYRE_NEVER if that was its delay.
 * -ENOENT: it is not pending. */
GYRE_API int gyre_timer_remaining(gyre_ns *out, const gyre_loop *loop, const gyre_timer *timer);

/* In a repeating timer's callback, how many periods were skipped before this one. Otherwise 0. */
GYRE_API uint64_t gyre_timer_missed(const gyre_loop *loop);

/* Calls `fn` once, `delay` after this call, with no timer struct to keep. `release`, unless NULL,
 * gets `data` exactly once: after `fn`, after a cancel, or when the loop is freed. `*id`, unless
 * `id` is NULL, receives a number that is never 0.
 * -EINVAL: no `fn`. */
GYRE_API int gyre_call_after(uint64_t *id, gyre_loop *loop, gyre_ns delay, gyre_loop_fn *fn,
                             void *data, gyre_release_fn *release);

/* Cancels a call by its id. `fn` will not run, and the loop calls `release` later.
 * -ENOENT: the call has already started or been cancelled. */
GYRE_API int gyre_call_cancel(gyre_loop *loop, uint64_t id);

/* A background call is made like any other, but does not keep gyre_loop_run going. If it is left
 * when the loop is freed, it is only released.
 * -ENOENT: the call has already started or been cancelled. */
GYRE_API int gyre_call_set_background(gyre_loop *loop, uint64_t id, bool background);

GYRE_END_DECLS

#endif
