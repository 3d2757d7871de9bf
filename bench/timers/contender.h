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

/* How many timers have fired, and, unless NULL, room for their numbers in that order. */
extern size_t contender_fired;
extern uint32_t *contender_log;

/* A timer's data is its number, which its callback passes to contender_note. */
static inline void *contender_data(size_t number) {
    return (void *)number; /* NOLINT(performance-no-int-to-ptr) */
}

static inline void contender_note(const void *data) {
    if (contender_log) {
        contender_log[contender_fired] = (uint32_t)(uintptr_t)data;
    }
    contender_fired++;
}

/* Makes the loop. `will_sleep` says that contender_turn will be asked to wait. */
void contender_open(size_t variant, bool will_sleep);

/* Allocates and initialises the timers, as one array. */
void contender_make_timers(size_t count);

void contender_start(const struct batch *batch);  /* of timers that are not pending */
void contender_extend(const struct batch *batch); /* of pending timers */

/* Cancels each timer outright, as if its memory were to be freed, and starts it afresh. */
void contender_replace(const struct batch *batch);

/* Takes one turn without waiting, and calls `work` while that turn's time is cached. */
void contender_serve(void (*work)(void));

/* Takes one turn, which also updates the cached time. */
void contender_turn(bool wait);

#endif
