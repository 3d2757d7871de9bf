/* A time that is cheap to get and never before the real one.
 *
 * clock_gettime waits for every earlier instruction, so the cache misses of consecutive timer
 * starts cannot overlap. Reading the processor's counter does not wait. The counter is never turned
 * into a time: it only shows that the last reading of the clock is recent, and then that reading
 * plus a margin is an upper bound. After a long callback, a sleep or a lost processor the counter
 * has moved on, and the clock is read again. */
#ifndef GYRE_LOOP_CLOCK_BOUND_H
#define GYRE_LOOP_CLOCK_BOUND_H

#include <gyre/base.h>

/* The most by which a bound is ahead of the clock. */
#define GYRE__BOUND_MARGIN GYRE_US(50)

/* A zeroed one never trusts the counter. */
struct gyre__clock_bound {
    uint64_t window;  /* a number of counts that takes well under the margin, or 0 */
    uint64_t counter; /* just before the last reading */
    gyre_ns time;     /* that reading plus the margin */
};

static inline uint64_t gyre__read_counter(void) {
#if defined(__x86_64__) || defined(__i386__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t counter;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(counter));
    return counter;
#else
    return 0;
#endif
}

/* The value for `window`: 0 unless the kernel itself keeps time by the counter. */
uint64_t gyre__counter_window(void);

/* Whether `time` is still a bound. `known` is a time that has come: comparing with it keeps out a
 * bound that was never set, and serves programs that replace clock_gettime. A counter that went
 * back gives a huge difference. */
static inline bool gyre__clock_bound_holds(const struct gyre__clock_bound *bound, gyre_ns known) {
    return bound->time > known && gyre__read_counter() - bound->counter < bound->window;
}

#endif
