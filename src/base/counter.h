/* A number that one thread changes and any thread may read. With a single writer no locked
 * instruction is needed, so it costs what a plain integer does. */
#ifndef GYRE_BASE_COUNTER_H
#define GYRE_BASE_COUNTER_H

#include <stdatomic.h>
#include <stdint.h>

typedef struct {
    _Atomic uint64_t value;
} gyre__counter;

static inline uint64_t gyre__count(const gyre__counter *counter) {
    return atomic_load_explicit(&counter->value, memory_order_relaxed);
}

static inline void gyre__count_up(gyre__counter *counter, uint64_t amount) {
    atomic_store_explicit(&counter->value, gyre__count(counter) + amount, memory_order_relaxed);
}

static inline void gyre__count_down(gyre__counter *counter, uint64_t amount) {
    atomic_store_explicit(&counter->value, gyre__count(counter) - amount, memory_order_relaxed);
}

/* Keeps the greatest of all candidates. */
static inline void gyre__count_peak(gyre__counter *counter, int64_t candidate) {
    if (candidate > (int64_t)gyre__count(counter)) {
        atomic_store_explicit(&counter->value, (uint64_t)candidate, memory_order_relaxed);
    }
}

#endif
