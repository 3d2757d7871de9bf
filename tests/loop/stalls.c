/* A loop that is blocked or late. The linker routes clock_gettime to a clock that moves only when
 * a test says so, so that the real clocks' code runs, with exact results. The timerfd
 * knows nothing of this clock, so no turn here may wait. */
#include "loop/loop.h"
#include "loop/probe.h"

#include <time.h>

static gyre_ns clock_now;
static gyre_ns coarse_lag;
static clockid_t clock_last_read;

/* The processor's counter knows nothing of this clock. */
uint64_t no_counter_window(void) __asm__("__wrap_gyre__counter_window");

uint64_t no_counter_window(void) {
    return 0;
}

int staged_clock_gettime(clockid_t id, struct timespec *out) __asm__("__wrap_clock_gettime");

int staged_clock_gettime(clockid_t id, struct timespec *out) {
    clock_last_read = id;
    *out = gyre__ns_to_timespec(clock_now - (id == CLOCK_REALTIME_COARSE ? coarse_lag : 0));
    return 0;
}

static gyre_loop *new_loop_at(gyre_ns uptime) {
    clock_now = uptime;
    return new_loop(GYRE_CLOCK_MONOTONIC);
}

static void turn_at(gyre_loop *loop, gyre_ns time) {
    clock_now = time;
    require_ok(gyre_loop_step(loop, 0));
}

static void block_then_start_other(gyre_loop *loop, struct probe *probe) {
    clock_now += GYRE_MS(50);
    gyre_timer_start(loop, probe->context, GYRE_MS(50));
}

static void a_delay_counts_from_the_call_however_long_the_turn_has_been(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_at(0);
    struct probe blocker;
    struct probe probe;
    gyre_timer *timer = probe_timer(&probe, NULL, NULL);
    gyre_timer_start(loop, probe_timer(&blocker, block_then_start_other, timer), 0);
    turn_at(loop, 0);
    turn_at(loop, GYRE_MS(100) - 1);
    assert_int_equal(probe.firings, 0);
    turn_at(loop, GYRE_MS(100));
    assert_int_equal(probe.firings, 1);
    gyre_loop_free(loop);
}

static void block_for_60_ms(gyre_loop *loop, struct probe *probe) {
    (void)loop;
    assert_true(gyre_timer_pending(&probe->timer));
    assert_int_equal(probe->last_time, GYRE_MS(100) * (gyre_ns)probe->firings);
    clock_now += GYRE_MS(60);
}

static void a_slow_callback_does_not_stretch_the_period(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_at(0);
    struct probe probe;
    gyre_timer_repeat(loop, probe_timer(&probe, block_for_60_ms, NULL), GYRE_MS(100), GYRE_MS(100));
    while (clock_now < GYRE_SEC(1)) {
        turn_at(loop, clock_now + GYRE_MS(1));
    }
    assert_int_equal(probe.firings, 10);
    assert_int_equal(probe.missed, 0);
    gyre_loop_free(loop);
}

static void missed_periods_are_skipped_and_counted(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_at(0);
    struct probe probe;
    struct probe once;
    gyre_timer_repeat(loop, probe_timer(&probe, NULL, NULL), GYRE_SEC(1), GYRE_SEC(1));
    gyre_timer_start(loop, probe_timer(&once, NULL, NULL), GYRE_SEC(2));
    turn_at(loop, GYRE_MS(5500));
    assert_int_equal(gyre_timer_missed(loop), 0);
    assert_true(once.firings == 1 && once.missed == 0);
    turn_at(loop, GYRE_SEC(6) - 1);
    assert_true(probe.firings == 1 && probe.missed == 4);
    turn_at(loop, GYRE_SEC(6));
    assert_true(probe.firings == 2 && probe.missed == 4);
    gyre_loop_free(loop);
}

static void repeating_again_restarts_the_count_and_starting_ends_it(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_at(0);
    struct probe probe;
    gyre_timer *timer = probe_timer(&probe, NULL, NULL);
    gyre_timer_repeat(loop, timer, GYRE_SEC(10), GYRE_SEC(10));
    for (int second = 1; second <= 60; second++) {
        turn_at(loop, GYRE_SEC(second));
        if (second == 7) {
            gyre_timer_repeat(loop, timer, GYRE_SEC(10), GYRE_SEC(10));
        } else if (second == 30) {
            assert_true(probe.firings == 2 && probe.last_time == GYRE_SEC(27));
            gyre_timer_start(loop, timer, GYRE_SEC(10));
        }
    }
    assert_true(probe.firings == 3 && probe.last_time == GYRE_SEC(40) && !gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

static void rounding_is_not_counted_as_a_missed_period(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_at(0);
    struct probe probe;
    gyre_timer_repeat(loop, probe_timer(&probe, NULL, NULL), GYRE_US(1100), GYRE_US(1100));
    for (gyre_ns tick = 0; tick <= 110; tick++) {
        turn_at(loop, GYRE_MS(tick) + GYRE_US(900));
    }
    assert_true(probe.firings == 100 && probe.missed == 0);
    gyre_loop_free(loop);
}

static void a_short_repeat_wakes_the_loop_once_a_period_and_misses_none(void **state) {
    (void)state;
    static const gyre_ns periods[] = {GYRE_US(250), GYRE_MS(1), GYRE_US(16667)};
    for (size_t i = 0; i < COUNT_OF(periods); i++) {
        gyre_loop *loop = new_loop_at(GYRE_US(123));
        struct probe probe;
        gyre_timer_repeat(loop, probe_timer(&probe, NULL, NULL), periods[i], periods[i]);
        for (size_t n = 1; n <= 100; n++) {
            gyre_ns alarm = gyre__timers_next(loop);
            assert_int_equal(alarm, GYRE_US(123) + (gyre_ns)n * periods[i]);
            turn_at(loop, alarm + GYRE_US(20));
            assert_true(probe.firings == n && probe.missed == 0);
        }
        turn_at(loop, clock_now + 3 * periods[i]);
        assert_true(probe.firings == 101 && probe.missed == 2);
        gyre_loop_free(loop);
    }
}

static void a_crowd_of_short_timers_shares_wake_ups(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_at(0);
    static struct probe probes[2000];
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        gyre_timer_repeat(loop, probe_timer(&probes[i], NULL, NULL), GYRE_US(10 * i), GYRE_MS(20));
    }
    while (clock_now < GYRE_MS(100)) {
        turn_at(loop, gyre__ns_max(gyre__timers_next(loop), clock_now));
    }
    assert_in_range(stats_of(loop).timers_fired, 10000, 10025);
    assert_in_range(stats_of(loop).turns, 400, 410);
    assert_in_range(stats_of(loop).worst_lateness, 0, GYRE_US(250));
    gyre_loop_free(loop);
}

static void a_wall_timer_waits_until_time_shows_its_second(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_at(GYRE_MS(9500));
    coarse_lag = GYRE_MS(4);
    struct probe before, midnight, just_passed;
    gyre_timer_start_wall(loop, probe_timer(&before, NULL, NULL), GYRE_MS(9999));
    gyre_timer_start_wall(loop, probe_timer(&midnight, NULL, NULL), GYRE_SEC(10));
    turn_at(loop, GYRE_MS(10001));
    gyre_timer_start_wall(loop, probe_timer(&just_passed, NULL, NULL), GYRE_SEC(10));
    turn_at(loop, GYRE_MS(10003));
    assert_true(before.firings == 1 && midnight.firings + just_passed.firings == 0);
    assert_in_range(gyre__timers_next(loop) - clock_now, 1, GYRE_MS(1));
    turn_at(loop, GYRE_MS(10004));
    assert_true(midnight.firings == 1 && just_passed.firings == 1);
    coarse_lag = 0;
    gyre_loop_free(loop);
}

static void after_a_jump_timers_fire_late_and_in_order_at_any_uptime(void **state) {
    (void)state;
    const gyre_ns end = sizeof(time_t) < 8 ? GYRE_SEC(INT32_MAX) : GYRE_NEVER - 1;
    const gyre_ns uptimes[] = {0, GYRE_MS(INT64_C(1) << 32) - 1, end / 2};
    static struct probe probes[5000];
    for (size_t u = 0; u < COUNT_OF(uptimes); u++) {
        gyre_loop *loop = new_loop_at(uptimes[u]);
        for (size_t i = COUNT_OF(probes); i-- > 0;) {
            gyre_ns delay = GYRE_MS((gyre_ns)(i * i) * (gyre_ns)i + 1);
            gyre_timer_start(loop, probe_timer(&probes[i], NULL, NULL), delay);
        }
        for (int turn = 0; turn < 50; turn++) {
            turn_at(loop, end);
        }
        assert_false(gyre_loop_alive(loop));
        for (size_t i = 0; i < COUNT_OF(probes); i++) {
            assert_int_equal(probes[i].last_rank, probes[0].last_rank + i);
        }
        gyre_loop_free(loop);
    }
}

static void the_loop_reads_the_clock_that_was_chosen(void **state) {
    (void)state;
    gyre_loop_free(new_loop(GYRE_CLOCK_BOOTTIME));
    assert_int_equal(clock_last_read, CLOCK_BOOTTIME);
    gyre_loop_free(new_loop(GYRE_CLOCK_MONOTONIC));
    assert_int_equal(clock_last_read, CLOCK_MONOTONIC);
}

static void a_due_timer_that_is_put_off_holds_up_no_other(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_at(0);
    struct probe put_off;
    struct probe due;
    clock_now = GYRE_SEC(1); /* far ahead of the wheel */
    gyre_timer_start(loop, probe_timer(&put_off, NULL, NULL), 0);
    gyre_timer_start(loop, probe_timer(&due, NULL, NULL), 0);
    gyre_timer_start(loop, &put_off.timer, GYRE_SEC(10));
    turn_at(loop, GYRE_SEC(1));
    assert_true(due.firings == 1 && put_off.firings == 0);
    gyre_loop_free(loop);
}

static void a_timer_without_delay_waits_for_a_wheel_that_is_behind(void **state) {
    (void)state;
    static struct probe earlier[5000];
    gyre_loop *loop = new_loop_at(0);
    for (size_t i = 0; i < COUNT_OF(earlier); i++) {
        gyre_timer_start(loop, probe_timer(&earlier[i], NULL, NULL), GYRE_SEC(10));
    }
    clock_now = GYRE_SEC(20);
    struct probe last;
    gyre_timer_start(loop, probe_timer(&last, NULL, NULL), 0);
    require_ok(gyre_loop_run(loop));
    assert_int_equal(last.last_rank, earlier[0].last_rank + COUNT_OF(earlier));
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_delay_counts_from_the_call_however_long_the_turn_has_been),
        cmocka_unit_test(a_slow_callback_does_not_stretch_the_period),
        cmocka_unit_test(missed_periods_are_skipped_and_counted),
        cmocka_unit_test(repeating_again_restarts_the_count_and_starting_ends_it),
        cmocka_unit_test(rounding_is_not_counted_as_a_missed_period),
        cmocka_unit_test(a_short_repeat_wakes_the_loop_once_a_period_and_misses_none),
        cmocka_unit_test(a_crowd_of_short_timers_shares_wake_ups),
        cmocka_unit_test(a_wall_timer_waits_until_time_shows_its_second),
        cmocka_unit_test(after_a_jump_timers_fire_late_and_in_order_at_any_uptime),
        cmocka_unit_test(the_loop_reads_the_clock_that_was_chosen),
        cmocka_unit_test(a_due_timer_that_is_put_off_holds_up_no_other),
        cmocka_unit_test(a_timer_without_delay_waits_for_a_wheel_that_is_behind),
    };
    return RUN_SUITE(tests);
}
