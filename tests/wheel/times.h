/* Times for the wheels' random tests. */
#ifndef TESTS_WHEEL_TIMES_H
#define TESTS_WHEEL_TIMES_H

#include "base/ns.h"
#include "support/suite.h"

/* Up to `bits` bits long, every length being as likely as any other. */
static inline gyre_ns random_span(uint64_t *seed, unsigned bits) {
    uint64_t length = random_below(seed, bits + 1);
    return (gyre_ns)(random_next(seed) & ((UINT64_C(1) << length) - 1));
}

static inline gyre_ns ticks_after(gyre_ns time, gyre_ns ticks, gyre_ns tick) {
    return gyre__ns_after(time, ticks > GYRE_NEVER / tick ? GYRE_NEVER : ticks * tick);
}

static inline gyre_ns rounded_up(gyre_ns time, gyre_ns tick) {
    return gyre__ns_after(time, (tick - time % tick) % tick);
}

#endif
