/* The loop's clock and the wall clock, and for each a timerfd that wakes the loop by it. */
#ifndef GYRE_LOOP_CLOCK_H
#define GYRE_LOOP_CLOCK_H

#include "loop/backend/handle.h"
#include "loop/clock_bound.h"

#include <gyre/loop.h>
#include <stdatomic.h>
#include <time.h>

struct gyre__alarm {
    struct gyre__handle handle; /* has no type until the timerfd is made */
    gyre_ns time;               /* GYRE_NEVER once the ringing has been dispatched */
};

struct gyre__clock {
    bool is_virtual; /* then there are no alarms */
    clockid_t id;
    struct gyre__clock_bound bound;
    _Atomic gyre_ns virtual_now;
    _Atomic gyre_ns virtual_wall_offset;
    struct gyre__alarm alarm;
    struct gyre__alarm wall_alarm;
};

static inline bool gyre__alarm_rings_by(const struct gyre__alarm *alarm, gyre_ns time) {
    return alarm->time <= time;
}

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

/* Reads the clock, and returns the bound that holds from now on. */
gyre_ns gyre__clock_renew_bound(struct gyre__clock *clock);

/* The wall time right now, from 0 to GYRE_NEVER - 1. Any thread. */
gyre_ns gyre__clock_read_wall(const struct gyre__clock *clock);

/* `wall_time`, which was just read, or less if time() has yet to reach its second. That call reads
 * a clock that lags by up to a jiffy. Any thread. */
gyre_ns gyre__clock_wall_reached(const struct gyre__clock *clock, gyre_ns wall_time);

/* Sees to it that the loop wakes at `time`, which is positive, or before. */
void gyre__clock_wake_by(struct gyre__clock *clock, gyre_ns time);

/* The same for a wall time, however the clock is set or the machine suspended meanwhile. Inside a
 * turn only. The first call makes the alarm, and if it cannot, gyre__alarm_rings_by stays false. */
void gyre__clock_wake_by_wall(gyre_loop *loop, gyre_ns time);

#endif
