/* One library's timers. Each executable links one implementation, since libev and libevent export
 * the same names. Calls take whole batches, so that the timed loops call the library directly. */
#ifndef BENCH_TIMERS_CONTENDER_H
#define BENCH_TIMERS_CONTENDER_H

#include "common/bench.h"

enum {
    CONTENDER_MAX_TIMERS = 100000000,
    CONTENDER_MAX_DELAY_SEC = 120,
};

/* Timer `timers[i]` is to fire `delays_us[i]` after the loop's cached time. */
struct batch {
    uint32_t *timers;
    uint32_t *delays_us;
    size_t count;
};

/* The ways in which this library can be used, the default first and NULL last. */
extern const char *const contender_variants[];
extern const char contender_variants_help[];

/* Each timer's data points here, and its callback adds one. */
extern size_t contender_fired;

/* Makes the loop. `will_sleep` says that contender_turn will be asked to wait. */
void contender_open(size_t variant, bool will_sleep);

/* Allocates and initialises the timers, as one array. */
void contender_make_timers(size_t count);

void contender_start(const struct batch *batch);  /* of timers that are not pending */
void contender_extend(const struct batch *batch); /* of pending timers */
void contender_cancel(const struct batch *batch);

/* Takes one turn, which also updates the cached time. */
void contender_turn(bool wait);

#endif
