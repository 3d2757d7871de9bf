/* A cache that records its callbacks. Keys are strings here. */
#ifndef TESTS_TASK_CACHE_FIXTURE_H
#define TESTS_TASK_CACHE_FIXTURE_H

#include "support/suite.h"

#include <errno.h>
#include <string.h>

#define KEY(text) text, strlen(text)

enum {
    MAX_LOADS = 4
};

struct value {
    size_t releases;
    gyre_cache_reason reason;
    gyre_ns released_at;
};

struct fixture {
    gyre_loop *loop;
    gyre_cache *cache;
    gyre_cache_load *loads[MAX_LOADS]; /* in the order they began */
    size_t load_count;
    struct value *instant_value; /* if set, loads finish with it at once */
};

/* Supplies `release`, `load` and `context`. */
void fixture_start(struct fixture *fixture, gyre_clock clock, gyre_cache_options options);

void advance(const struct fixture *fixture, double seconds);

/* NULL for a miss. */
struct value *get(const struct fixture *fixture, const char *key);

gyre_cache_counts stats_of(const struct fixture *fixture);

#define assert_released(value, why) assert_true((value).releases == 1 && (value).reason == (why))

#endif
