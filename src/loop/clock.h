/* The loop's clock, and the one timerfd that wakes the loop by it. */
#ifndef GYRE_LOOP_CLOCK_H
#define GYRE_LOOP_CLOCK_H

#include "loop/backend/handle.h"

#include <gyre/loop.h>
#include <stdatomic.h>
#include <time.h>

struct gyre__clock {
    bool is_virtual;
    clockid_t id;
    _Atomic gyre_ns virtual_now;
    struct gyre__handle alarm; /* a virtual clock has none */
    gyre_ns alarm_time;        /* GYRE_NEVER once the ringing has been dispatched */
};

/* Call gyre__clock_close even if this fails. */
int gyre__clock_open(gyre_loop *loop);
void gyre__clock_close(struct gyre__clock *clock);

/* The time right now. Any thread. */
static inline gyre_ns gyre__clock_read(const struct gyre__clock *clock) {
    if (clock->is_virtual) {
        return clock->virtual_now;
    }
    struct timespec now;
    clock_gettime(clock->id, &now);
    return GYRE_SEC(now.tv_sec) + now.tv_nsec;
}

/* Sees to it that the loop wakes at `time`, which is positive, or before. */
void gyre__clock_wake_by(struct gyre__clock *clock, gyre_ns time);

#endif
