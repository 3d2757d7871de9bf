/* Drives many connections with random calls and random peers, and checks them against a model:
 * bytes arrive whole and in order, callbacks come only when they may, each ending has a cause,
 * nothing gets stuck, and no buffered byte is left. The suite counts descriptors, and a sanitizer
 * finds leaks. */
#ifndef TESTS_CONN_CHAOS_H
#define TESTS_CONN_CHAOS_H

#include "support/suite.h"

enum chaos_faults {
    CHAOS_NO_FAULTS,
    /* The library's allocations may fail: any call may give -ENOMEM, and any connection may end
     * with an error. The driver itself calls no allocator. */
    CHAOS_FAULTS,
};

/* Makes a loop, plays one seed on it and frees it; fails the current test on a violation. The seed
 * fixes the choices, though not the kernel's timing. Returns the loop's last statistics. */
gyre_stats run_chaos(uint64_t seed, gyre_loop_options options, enum chaos_faults faults);

#endif
