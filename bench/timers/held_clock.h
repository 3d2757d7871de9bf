/* Holds the clocks still for the whole process, shared libraries included, so that a
 * minute of timers can expire without a minute's sleep. Reading one costs what it always does. */
#ifndef BENCH_TIMERS_HELD_CLOCK_H
#define BENCH_TIMERS_HELD_CLOCK_H

#include "common/bench.h"

void held_clock_advance(int64_t ns);

#endif
