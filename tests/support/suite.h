/* What every test program includes: cmocka, gyre, and the way to run a list of tests. */
#ifndef TESTS_SUPPORT_SUITE_H
#define TESTS_SUPPORT_SUITE_H

#include <gyre/gyre.h>

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Runs the tests and returns main's exit status.
 *
 * Meson starts a program once for each backend, naming it in GYRE_BACKEND, so tests make their
 * loops with GYRE_BACKEND_AUTO. Where io_uring is named but denied, every test is skipped. A test
 * without a setup or teardown of its own fails if it leaves a descriptor open. GYRE_TEST, if set,
 * is a pattern with * and ? that picks tests by name. */
#define RUN_SUITE(tests) run_suite(__FILE__, tests, COUNT_OF(tests))
int run_suite(const char *name, const struct CMUnitTest *tests, size_t count);

/* Whether the system refuses even a plain ring, or is older than Linux 6.1. It never asks gyre, so
 * that a backend which cannot start fails its tests. */
bool io_uring_is_denied(void);

/* Unlike cmocka's assertions, the static analyser knows that these do not return on failure. */
#define require(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))
#define require_ok(call) require((call) == 0)
_Noreturn void give_up(const char *condition, const char *file, int line);

/* A loop on the backend under test. */
gyre_loop *new_loop(gyre_clock clock);
gyre_loop *new_loop_with(gyre_loop_options options);

/* Takes turns until `condition` holds. The limit only turns a hang into a failure. */
#define STEP_UNTIL(loop, condition)                                                                \
    for (gyre_ns limit_ = real_now() + GYRE_SEC(30); !(condition);) {                              \
        require(real_now() < limit_ && #condition);                                                \
        require_ok(gyre_loop_step(loop, GYRE_MS(1)));                                              \
    }

/* CLOCK_MONOTONIC, and a sleep on it that signals do not cut short. */
gyre_ns real_now(void);
void real_sleep(gyre_ns length);

pthread_t start_thread(void *(*run)(void *), void *argument);
void join_thread(pthread_t thread);

size_t count_open_fds(void);

/* Seeded random numbers. test_seed is fixed unless GYRE_SEED sets it, and prints itself. */
uint64_t test_seed(void);
uint64_t random_next(uint64_t *state);
uint64_t random_below(uint64_t *state, uint64_t bound);

#endif
