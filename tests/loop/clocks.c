/* Sleeping on the real clocks, and advancing the virtual one. */
#include "loop/probe.h"

#include <errno.h>
#include <time.h>
#include <unistd.h>

static gyre_ns read_clock(clockid_t id) {
    struct timespec now;
    require_ok(clock_gettime(id, &now));
    return GYRE_SEC(now.tv_sec) + now.tv_nsec;
}

static void the_loop_sleeps_until_its_timer_on_either_real_clock(void **state) {
    (void)state;
    for (gyre_clock clock = GYRE_CLOCK_MONOTONIC; clock <= GYRE_CLOCK_BOOTTIME; clock++) {
        clockid_t id = clock == GYRE_CLOCK_BOOTTIME ? CLOCK_BOOTTIME : CLOCK_MONOTONIC;
        gyre_loop *loop = new_loop(clock);
        struct probe probe;
        gyre_ns start = read_clock(id);
        gyre_timer_start(loop, probe_timer(&probe, NULL, NULL), GYRE_MS(40));
        require_ok(gyre_loop_run(loop));
        assert_in_range(probe.last_time, start + GYRE_MS(40), read_clock(id));
        assert_in_range(stats_of(loop).turns, 1, 4);
        gyre_loop_free(loop);
    }
}

static void an_idle_loop_does_not_tick(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct probe soon;
    struct probe distant;
    gyre_timer_start(loop, probe_timer(&soon, NULL, NULL), GYRE_MS(1));
    gyre_timer_start(loop, probe_timer(&distant, NULL, NULL), GYRE_SEC(3600));
    require_ok(gyre_loop_post(loop, stop_call, NULL));
    STEP_UNTIL(loop, soon.firings > 0);
    /* The timerfd and the eventfd have both rung, and neither is ever read. */
    uint64_t before = stats_of(loop).turns;
    for (gyre_ns end = real_now() + GYRE_MS(50); real_now() < end;) {
        require_ok(gyre_loop_step(loop, GYRE_MS(50)));
    }
    assert_in_range(stats_of(loop).turns - before, 0, 4);
    gyre_loop_free(loop);
}

static void an_earlier_timer_brings_the_alarm_forward(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct probe distant;
    gyre_timer_start(loop, probe_timer(&distant, NULL, NULL), GYRE_SEC(86400));
    for (int round = 0; round < 3; round++) {
        require_ok(gyre_loop_step(loop, GYRE_MS(1)));
        require_ok(gyre_call_after(NULL, loop, GYRE_MS(2), stop_call, NULL, NULL));
        require_ok(gyre_loop_run(loop));
    }
    assert_int_equal(distant.firings, 0);
    gyre_loop_free(loop);
}

static void only_advance_moves_the_virtual_clock(void **state) {
    (void)state;
    gyre_loop *loop =
        new_loop_with((gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL, .tick = GYRE_MS(1)});
    struct probe probe;
    gyre_timer_start(loop, probe_timer(&probe, NULL, NULL), 1);
    require_ok(gyre_loop_step(loop, GYRE_MS(2)));
    assert_int_equal(gyre_loop_advance(loop, -1), -EINVAL);
    assert_int_equal(gyre_loop_now(loop), 0);
    require_ok(gyre_loop_advance(loop, GYRE_MS(1) - 1));
    assert_int_equal(probe.firings, 0);
    require_ok(gyre_loop_advance(loop, 2));
    assert_int_equal(probe.last_time, GYRE_MS(1));
    assert_int_equal(gyre_loop_now(loop), GYRE_MS(1) + 1);
    gyre_loop_free(loop);

    loop = new_loop(GYRE_CLOCK_MONOTONIC);
    assert_int_equal(gyre_loop_advance(loop, 1), -EINVAL);
    gyre_loop_free(loop);
}

static void stop_leaves_the_virtual_clock_where_it_has_got_to(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(gyre_call_after(NULL, loop, GYRE_SEC(3), stop_call, NULL, NULL));
    require_ok(gyre_loop_advance(loop, GYRE_SEC(10)));
    assert_int_equal(gyre_loop_now(loop), GYRE_SEC(3));
    require_ok(gyre_loop_advance(loop, GYRE_SEC(10)));
    assert_int_equal(gyre_loop_now(loop), GYRE_SEC(13));
    gyre_loop_free(loop);
}

static void advance_skips_no_period_however_short(void **state) {
    (void)state;
    static const struct {
        gyre_ns period;
        size_t firings;
    } cases[] = {{0, 3}, {-1, 3}, {GYRE_MS(250), 9}, {GYRE_US(200), 10001}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        gyre_loop *loop =
            new_loop_with((gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL, .tick = GYRE_SEC(1)});
        struct probe probe;
        gyre_timer_repeat(loop, probe_timer(&probe, NULL, NULL), 0, cases[i].period);
        require_ok(gyre_loop_advance(loop, GYRE_SEC(2)));
        gyre_loop_free(loop);
        assert_int_equal(probe.firings, cases[i].firings);
        assert_int_equal(probe.missed, 0);
    }
}

static void restart_at_once(gyre_loop *loop, struct probe *probe) {
    gyre_timer_start(loop, &probe->timer, 0);
}

static void a_timer_that_restarts_itself_fires_once_a_virtual_tick(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct probe probe;
    gyre_timer_start(loop, probe_timer(&probe, restart_at_once, NULL), 0);
    require_ok(gyre_loop_advance(loop, GYRE_MS(10)));
    assert_int_equal(probe.firings, 11);
    gyre_loop_free(loop);
}

/* More timers than one turn fires, all started anew in every turn until `punctual` has fired. */
struct treadmill {
    struct probe restless[1025];
    struct probe punctual;
};

static void restart_all(gyre_loop *loop, void *data) {
    struct treadmill *mill = data;
    if (mill->punctual.firings == 0 && gyre_loop_post(loop, restart_all, mill) == 0) {
        for (size_t i = 0; i < COUNT_OF(mill->restless); i++) {
            gyre_timer_start(loop, &mill->restless[i].timer, 0);
        }
    }
}

static void endless_work_neither_holds_virtual_time_nor_makes_a_timer_late(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(gyre_loop_advance(loop, GYRE_US(500)));
    static struct treadmill mill;
    for (size_t i = 0; i < COUNT_OF(mill.restless); i++) {
        (void)probe_timer(&mill.restless[i], NULL, NULL);
    }
    gyre_timer_start_at(loop, probe_timer(&mill.punctual, NULL, NULL), GYRE_MS(1));
    require_ok(gyre_loop_post(loop, restart_all, &mill));
    require_ok(gyre_loop_advance(loop, GYRE_MS(1)));
    assert_int_equal(gyre_loop_now(loop), GYRE_US(1500));
    assert_int_equal(mill.punctual.last_time, GYRE_MS(1));
    gyre_loop_free(loop);
}

static void an_hour_long_idle_timeout_on_a_real_socket_is_exact(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct line line;
    line_open(&line, loop, GYRE_SEC(3600));
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1000)));
    line_send_byte(&line); /* served before the clock moves */
    require_ok(gyre_loop_advance(loop, GYRE_SEC(3600) - 1));
    assert_true(line.received == 1 && line.closes == 0);
    require_ok(gyre_loop_advance(loop, 1));
    assert_true(line.closes == 1 && line.reason == GYRE_CLOSE_IDLE_TIMEOUT);
    gyre_loop_free(loop);
    close(line.peer);
}

static void a_wait_of_under_a_millisecond_does_not_spin(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    for (gyre_ns end = real_now() + GYRE_MS(10); real_now() < end;) {
        require_ok(gyre_loop_step(loop, GYRE_US(500)));
    }
    assert_in_range(stats_of(loop).turns, 0, 40);
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_loop_sleeps_until_its_timer_on_either_real_clock),
        cmocka_unit_test(an_idle_loop_does_not_tick),
        cmocka_unit_test(an_earlier_timer_brings_the_alarm_forward),
        cmocka_unit_test(only_advance_moves_the_virtual_clock),
        cmocka_unit_test(stop_leaves_the_virtual_clock_where_it_has_got_to),
        cmocka_unit_test(advance_skips_no_period_however_short),
        cmocka_unit_test(a_timer_that_restarts_itself_fires_once_a_virtual_tick),
        cmocka_unit_test(endless_work_neither_holds_virtual_time_nor_makes_a_timer_late),
        cmocka_unit_test(an_hour_long_idle_timeout_on_a_real_socket_is_exact),
        cmocka_unit_test(a_wait_of_under_a_millisecond_does_not_spin),
    };
    return RUN_SUITE(tests);
}
