/* Arithmetic on gyre_ns. */
#ifndef GYRE_BASE_NS_H
#define GYRE_BASE_NS_H

#include <gyre/base.h>
#include <time.h>

/* `delay` after `time`, which is not negative. Saturates, and takes a negative delay as none. */
static inline gyre_ns gyre__ns_after(gyre_ns time, gyre_ns delay) {
    if (delay <= 0) {
        return time;
    }
    return delay > GYRE_NEVER - time ? GYRE_NEVER : time + delay;
}

static inline gyre_ns gyre__ns_min(gyre_ns a, gyre_ns b) {
    return a < b ? a : b;
}

static inline gyre_ns gyre__ns_max(gyre_ns a, gyre_ns b) {
    return a > b ? a : b;
}

/* Saturates where time_t has 32 bits. */
static inline struct timespec gyre__ns_to_timespec(gyre_ns time) {
    gyre_ns seconds = gyre__ns_min(time / GYRE_SEC(1), sizeof(time_t) < 8 ? INT32_MAX : INT64_MAX);
    return (struct timespec){.tv_sec = (time_t)seconds, .tv_nsec = (long)(time % GYRE_SEC(1))};
}

#endif
