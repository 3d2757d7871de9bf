/* Between times and tick numbers. */
#ifndef GYRE_WHEEL_TICK_H
#define GYRE_WHEEL_TICK_H

#include <gyre/base.h>

/* The first tick that is not before `deadline`. */
static inline uint64_t gyre__tick_of(gyre_ns deadline, uint64_t tick_length) {
    return deadline <= 0 ? 0 : ((uint64_t)deadline - 1) / tick_length + 1;
}

/* Saturates at GYRE_NEVER. */
static inline gyre_ns gyre__tick_time(uint64_t tick, uint64_t tick_length) {
    gyre_ns time;
    return __builtin_mul_overflow(tick, tick_length, &time) ? GYRE_NEVER : time;
}

#endif
