/* Running, stopping and freeing a loop, and which thread may do it. */
#include "loop/probe.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/* One that runs until it is stopped. */
static gyre_loop *new_endless_loop(void) {
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    require_ok(gyre_call_after(NULL, loop, GYRE_NEVER, stop_call, NULL, NULL));
    return loop;
}

static void run_returns_at_once_when_nothing_keeps_it_going(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    assert_false(gyre_loop_alive(loop));
    require_ok(gyre_loop_run(loop));
    assert_int_equal(stats_of(loop).turns, 0);
    gyre_loop_free(loop);
}

static void stops_before_a_run_end_that_run_and_no_other(void **state) {
    (void)state;
    gyre_loop *loop = new_endless_loop();
    gyre_loop_stop(loop);
    require_ok(gyre_loop_step(loop, GYRE_NEVER));
    gyre_loop_stop(loop);
    gyre_loop_stop(loop);
    require_ok(gyre_loop_run(loop));
    gyre_ns start = real_now();
    require_ok(gyre_call_after(NULL, loop, GYRE_MS(2), stop_call, NULL, NULL));
    require_ok(gyre_loop_run(loop));
    assert_true(real_now() >= start + GYRE_MS(2));
    gyre_loop_free(loop);
}

static void *stop_from_here(void *loop) {
    gyre_loop_stop(loop);
    return NULL;
}

static void *post_a_stop_from_here(void *loop) {
    require_ok(gyre_loop_post(loop, stop_call, NULL));
    return NULL;
}

static void a_loop_can_be_freed_as_soon_as_another_threads_stop_or_post_shows(void **state) {
    (void)state;
    for (int round = 0; round < 60; round++) {
        gyre_loop *loop = new_endless_loop();
        pthread_t thread = start_thread(round % 2 ? stop_from_here : post_a_stop_from_here, loop);
        require_ok(gyre_loop_run(loop));
        assert_true(gyre_loop_alive(loop));
        gyre_loop_free(loop);
        join_thread(thread);
    }
}

static gyre_loop *_Atomic signalled_loop;

static void stop_on_signal(int number) {
    (void)number;
    gyre_loop_stop(signalled_loop); // NOLINT(bugprone-signal-handler): that it is safe is the point
}

static void raise_signal(gyre_loop *loop, void *unused) {
    (void)loop;
    (void)unused;
    require_ok(raise(SIGUSR1));
}

static void *raise_signal_later(void *unused) {
    real_sleep(GYRE_MS(5));
    raise_signal(NULL, unused);
    return NULL;
}

static void stop_works_in_a_signal_handler_on_any_thread(void **state) {
    (void)state;
    gyre_loop *loop = new_endless_loop();
    signalled_loop = loop;
    struct sigaction previous;
    require_ok(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stop_on_signal}, &previous));
    require_ok(gyre_loop_post(loop, raise_signal, NULL));
    require_ok(gyre_loop_run(loop));
    pthread_t thread = start_thread(raise_signal_later, NULL);
    require_ok(gyre_loop_run(loop));
    join_thread(thread);
    assert_true(gyre_loop_alive(loop));
    require_ok(sigaction(SIGUSR1, &previous, NULL));
    gyre_loop_free(loop);
}

static void expect_busy(gyre_loop *loop, void *counter) {
    assert_int_equal(gyre_loop_run(loop), -EBUSY);
    assert_int_equal(gyre_loop_step(loop, 0), -EBUSY);
    assert_int_equal(gyre_loop_advance(loop, 0), -EBUSY);
    count_call(loop, counter);
}

static void a_nested_run_is_refused(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    size_t calls = 0;
    require_ok(gyre_loop_post(loop, expect_busy, &calls));
    require_ok(gyre_call_after(NULL, loop, 0, expect_busy, &calls, NULL));
    require_ok(gyre_loop_run(loop));
    require_ok(gyre_loop_post(loop, expect_busy, &calls));
    gyre_loop_free(loop);
    assert_int_equal(calls, 3);
}

struct attempt {
    gyre_loop *loop;
    int result;
};

static void *attempt_run(void *argument) {
    struct attempt *attempt = argument;
    attempt->result = gyre_loop_run(attempt->loop);
    return NULL;
}

static int run_on_new_thread(gyre_loop *loop) {
    struct attempt attempt = {.loop = loop};
    join_thread(start_thread(attempt_run, &attempt));
    return attempt.result;
}

static void a_loop_belongs_to_the_first_thread_that_runs_it(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    size_t calls = 0;
    require_ok(gyre_call_after(NULL, loop, GYRE_MS(1), count_call, &calls, NULL));
    require_ok(run_on_new_thread(loop));
    assert_int_equal(calls, 1);
    assert_int_equal(gyre_loop_run(loop), -EPERM);
    assert_int_equal(gyre_loop_step(loop, 0), -EPERM);
    /* The next thread usually inherits the first one's pthread_t. */
    int result = run_on_new_thread(loop);
    gyre_loop_free(loop);
    assert_int_equal(result, -EPERM);
}

static void expect_refusals(gyre_loop *loop, void *counter) {
    const gyre_conn_options options = {0};
    assert_int_equal(gyre_loop_post(loop, count_call, counter), -ECANCELED);
    assert_int_equal(gyre_call_after(NULL, loop, 0, count_call, counter, NULL), -ECANCELED);
    assert_int_equal(gyre_job_start(NULL, loop, count_release, NULL, counter), -ECANCELED);
    assert_int_equal(gyre_listen(NULL, loop, "127.0.0.1:0", &options, NULL), -ECANCELED);
    char own_address[GYRE_ADDRESS_TEXT_SIZE];
    (void)snprintf(own_address, sizeof own_address, "unix:@gyre-lifetime-%d", getpid());
    assert_int_equal(gyre_connect(NULL, loop, own_address, &options), -ECANCELED);
    count_call(loop, counter);
}

static void start_timer(gyre_loop *loop, void *timer) {
    gyre_timer_start(loop, timer, GYRE_SEC(1));
}

static void *free_from_here(void *loop) {
    gyre_loop_free(loop);
    return NULL;
}

static void free_on_another_thread_runs_posts_closes_connections_and_drops_timers(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct line line;
    line_open(&line, loop, 0);
    static const gyre_ns delays[] = {0, 1, GYRE_SEC(1), GYRE_SEC(86400), GYRE_NEVER};
    struct probe probes[COUNT_OF(delays) + 1];
    for (size_t i = 0; i < COUNT_OF(delays); i++) {
        gyre_timer_repeat(loop, probe_timer(&probes[i], NULL, NULL), delays[i], GYRE_MS(1));
    }
    gyre_timer *started_late = probe_timer(&probes[COUNT_OF(delays)], NULL, NULL);
    require_ok(gyre_loop_post(loop, start_timer, started_late));
    size_t calls = 0;
    for (int i = 0; i < 3000; i++) {
        require_ok(gyre_loop_post(loop, i == 0 ? expect_refusals : count_call, &calls));
    }
    join_thread(start_thread(free_from_here, loop));
    assert_int_equal(calls, 3000);
    assert_true(line.closes == 1 && line.reason == GYRE_CLOSE_LOOP_FREED);
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        assert_true(probes[i].firings == 0 && !gyre_timer_pending(&probes[i].timer));
    }
    close(line.peer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(run_returns_at_once_when_nothing_keeps_it_going),
        cmocka_unit_test(stops_before_a_run_end_that_run_and_no_other),
        cmocka_unit_test(a_loop_can_be_freed_as_soon_as_another_threads_stop_or_post_shows),
        cmocka_unit_test(stop_works_in_a_signal_handler_on_any_thread),
        cmocka_unit_test(a_nested_run_is_refused),
        cmocka_unit_test(a_loop_belongs_to_the_first_thread_that_runs_it),
        cmocka_unit_test(free_on_another_thread_runs_posts_closes_connections_and_drops_timers),
    };
    return RUN_SUITE(tests);
}
