/* Between times and tick numbers. */
#ifndef GYRE_WHEEL_TICK_H
#define GYRE_WHEEL_TICK_H

#include <gyre/base.h>

/* On some processors one 64-bit division costs a third of filing an entry, so a tick's length comes
 * with its reciprocal. Without 128-bit integers that goes unused. */
struct gyre__tick_length {
    uint64_t ns;
    uint64_t reciprocal; /* the greatest whole number below 2^(64 + shift) / ns */
    unsigned shift;      /* log2(ns), rounded down */
};

/* `ns` is positive. */
static inline struct gyre__tick_length gyre__tick_length_of(gyre_ns ns) {
    struct gyre__tick_length length = {.ns = (uint64_t)ns};
#ifdef __SIZEOF_INT128__
    length.shift = 63 - (unsigned)__builtin_clzll(length.ns);
    length.reciprocal = (uint64_t)((((__uint128_t)1 << (64 + length.shift)) - 1) / length.ns);
#endif
    return length;
}

/* The tick that `time`, which is not negative, falls in. */
static inline uint64_t gyre__tick_at(gyre_ns time, struct gyre__tick_length length) {
#ifdef __SIZEOF_INT128__
    /* Exact: over 63 bits the reciprocal loses more than nothing and at most the 1 ns added. */
    return (uint64_t)((__uint128_t)((uint64_t)time + 1) * length.reciprocal >> 64) >> length.shift;
#else
    return (uint64_t)time / length.ns;
#endif
}

/* The first tick that is not before `deadline`. */
static inline uint64_t gyre__tick_of(gyre_ns deadline, struct gyre__tick_length length) {
    return deadline <= 0 ? 0 : gyre__tick_at(deadline - 1, length) + 1;
}

/* Saturates at GYRE_NEVER. */
static inline gyre_ns gyre__tick_time(uint64_t tick, struct gyre__tick_length length) {
    gyre_ns time;
    return __builtin_mul_overflow(tick, length.ns, &time) ? GYRE_NEVER : time;
}

#endif
