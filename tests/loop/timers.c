/* When timers fire and in what order, mostly on the virtual clock. */
#include "loop/probe.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    TURN_BUDGET = 1024
};

static void a_thousand_periods_do_not_drift(void **state) {
    (void)state;
    static const gyre_ns periods[] = {GYRE_MS(10), GYRE_US(10300)};
    for (size_t i = 0; i < COUNT_OF(periods); i++) {
        gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
        struct probe probe;
        gyre_timer_repeat(loop, probe_timer(&probe, NULL, NULL), periods[i], periods[i]);
        require_ok(gyre_loop_advance(loop, 1000 * periods[i] + GYRE_MS(5)));
        assert_int_equal(probe.firings, 1000);
        assert_int_equal(probe.last_time, 1000 * periods[i]);
        gyre_loop_free(loop);
    }
}

static void restart_at_once(gyre_loop *loop, struct probe *probe) {
    assert_false(gyre_timer_pending(&probe->timer));
    gyre_timer_start(loop, &probe->timer, 0);
}

static void a_timer_that_restarts_itself_fires_once_a_turn_beside_io(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct line line;
    line_open(&line, loop, 0);
    struct probe probe;
    gyre_timer_start(loop, probe_timer(&probe, restart_at_once, NULL), 0);
    for (size_t turn = 1; turn <= 20; turn++) {
        line_send_byte(&line);
        require_ok(gyre_loop_step(loop, GYRE_NEVER));
        assert_int_equal(probe.firings, turn);
        assert_int_equal(line.received, turn);
    }
    gyre_loop_free(loop);
    close(line.peer);
}

static void restart_in_the_past(gyre_loop *loop, struct probe *probe) {
    gyre_timer_start_at(loop, &probe->timer, 0);
}

static void timers_that_keep_restarting_in_the_past_do_not_starve_the_rest(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    static struct probe restless[2 * TURN_BUDGET];
    for (size_t i = 0; i < COUNT_OF(restless); i++) {
        gyre_timer_start_at(loop, probe_timer(&restless[i], restart_in_the_past, NULL), 0);
    }
    struct probe patient;
    gyre_timer_start(loop, probe_timer(&patient, NULL, NULL), GYRE_MS(1));
    real_sleep(GYRE_MS(2));
    for (int turn = 0; turn < 10; turn++) {
        require_ok(gyre_loop_step(loop, 0));
    }
    gyre_loop_free(loop);
    assert_int_equal(patient.firings, 1);
}

static void stop_and_free_other(gyre_loop *loop, struct probe *probe) {
    struct probe *other = probe->context;
    gyre_timer_stop(loop, &other->timer);
    free(other);
}

static void a_due_timer_can_be_stopped_and_freed_by_its_neighbour(void **state) {
    (void)state;
    for (gyre_ns delay = 0; delay <= GYRE_SEC(1); delay += GYRE_SEC(1)) {
        gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
        struct probe a;
        struct probe *b = malloc(sizeof *b);
        struct probe c;
        require(b);
        gyre_timer_start(loop, probe_timer(&a, stop_and_free_other, b), delay);
        gyre_timer_start(loop, probe_timer(b, NULL, NULL), delay);
        gyre_timer_start(loop, probe_timer(&c, NULL, NULL), delay);
        require_ok(gyre_loop_advance(loop, GYRE_SEC(5)));
        for (int i = 0; i < 2; i++) {
            gyre_timer_stop(loop, &a.timer);
            gyre_timer_stop(loop, &c.timer);
        }
        assert_int_equal(c.firings, 1);
        assert_int_equal(stats_of(loop).timers_fired, 2);
        assert_int_equal(stats_of(loop).timers_pending, 0);
        gyre_loop_free(loop);
    }
}

static void a_repeating_timer_can_stop_and_free_itself(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct probe *probe = malloc(sizeof *probe);
    require(probe);
    gyre_timer_repeat(loop, probe_timer(probe, stop_and_free_other, probe), 1, 1);
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
    assert_int_equal(stats_of(loop).timers_fired, 1);
    assert_false(gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

static void postpone_other(gyre_loop *loop, struct probe *probe) {
    gyre_timer_start(loop, probe->context, GYRE_SEC(1));
}

static void a_due_timer_moved_by_its_neighbour_fires_only_at_the_new_time(void **state) {
    (void)state;
    for (gyre_ns delay = 0; delay <= GYRE_SEC(1); delay += GYRE_SEC(1)) {
        gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
        struct probe a;
        struct probe b;
        gyre_timer_start(loop, probe_timer(&a, postpone_other, &b.timer), delay);
        gyre_timer_start(loop, probe_timer(&b, NULL, NULL), delay);
        require_ok(gyre_loop_advance(loop, GYRE_SEC(5)));
        assert_int_equal(b.firings, 1);
        assert_int_equal(b.last_time, delay + GYRE_SEC(1));
        gyre_loop_free(loop);
    }
}

static void restarting_replaces_whatever_was_set(void **state) {
    (void)state;
    static const gyre_ns delays[] = {0, GYRE_MS(1), GYRE_MS(127), GYRE_MS(128), GYRE_SEC(9000)};
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    for (size_t from = 0; from < COUNT_OF(delays); from++) {
        for (size_t to = 0; to < COUNT_OF(delays); to++) {
            struct probe probe;
            gyre_ns start = gyre_loop_now(loop);
            gyre_timer_repeat(loop, probe_timer(&probe, NULL, NULL), delays[from], GYRE_SEC(1));
            gyre_timer_start(loop, &probe.timer, delays[to]);
            require_ok(gyre_loop_advance(loop, GYRE_SEC(10000)));
            assert_int_equal(probe.firings, 1);
            assert_int_equal(probe.last_time, start + delays[to]);
        }
    }
    gyre_loop_free(loop);
}

static void never_does_not_fire_and_costs_a_repeater_nothing_at_any_boundary(void **state) {
    (void)state;
    const gyre_ns tick = GYRE_US(10);
    gyre_loop *loop = new_loop_with((gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL, .tick = tick});
    struct probe never;
    gyre_timer_start(loop, probe_timer(&never, NULL, NULL), GYRE_NEVER);
    for (gyre_ns boundary = tick;; boundary *= 64) {
        gyre_ns lead = boundary - GYRE_SEC(5) - gyre_loop_now(loop);
        require_ok(gyre_loop_advance(loop, lead > 0 ? lead : 0));
        struct probe repeater;
        gyre_timer_repeat(loop, probe_timer(&repeater, NULL, NULL), GYRE_SEC(1), GYRE_SEC(1));
        for (size_t second = 1; second <= 10; second++) {
            require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
            assert_int_equal(repeater.firings, second);
            assert_int_equal(repeater.last_time, gyre_loop_now(loop));
        }
        gyre_timer_stop(loop, &repeater.timer);
        if (boundary > GYRE_NEVER / 64) {
            break;
        }
    }
    struct probe saturated;
    gyre_timer_start(loop, probe_timer(&saturated, NULL, NULL), GYRE_NEVER - 1);
    require_ok(gyre_loop_advance(loop, GYRE_NEVER));
    assert_int_equal(never.firings + saturated.firings, 0);
    assert_true(gyre_timer_pending(&never.timer) && gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

/* One tick before, on and after the first and second slot of each of seven levels. */
static gyre_ns boundary_deadline(size_t index) {
    gyre_ns slot = INT64_C(64) << (index / 6 * 6);
    return GYRE_MS(slot * (gyre_ns)(index / 3 % 2 + 1) + (gyre_ns)(index % 3) - 1);
}

static void deadlines_around_level_boundaries_fire_on_their_ticks(void **state) {
    (void)state;
    for (int by_steps = 0; by_steps <= 1; by_steps++) {
        gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
        struct probe probes[42 - 3]; /* the last three would be past the end of time */
        for (size_t i = COUNT_OF(probes); i-- > 0;) {
            gyre_timer_start_at(loop, probe_timer(&probes[i], NULL, NULL), boundary_deadline(i));
        }
        for (size_t i = 0; by_steps && i < COUNT_OF(probes); i++) {
            require_ok(gyre_loop_advance(loop, boundary_deadline(i) - 1 - gyre_loop_now(loop)));
            assert_int_equal(probes[i].firings, 0);
        }
        require_ok(gyre_loop_advance(loop, GYRE_NEVER));
        for (size_t i = 0; i < COUNT_OF(probes); i++) {
            assert_int_equal(probes[i].firings, 1);
            assert_int_equal(probes[i].last_time, boundary_deadline(i));
        }
        gyre_loop_free(loop);
    }
}

static void timers_for_one_instant_fire_as_started_across_level_boundaries(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    const gyre_ns instant = GYRE_MS(1 << 25);
    struct probe probes[25];
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        gyre_timer_start_at(loop, probe_timer(&probes[i], NULL, NULL), instant);
        require_ok(gyre_loop_advance(loop, (instant - gyre_loop_now(loop)) / 2));
    }
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        assert_int_equal(probes[i].last_time, instant);
        assert_int_equal(probes[i].last_rank, probes[0].last_rank + i);
    }
    gyre_loop_free(loop);
}

static void a_past_deadline_on_a_quiet_loop_fires_next_turn(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_with((gyre_loop_options){.tick = GYRE_SEC(1)});
    const gyre_ns deadlines[] = {INT64_MIN, -1, 0, gyre_loop_now(loop)};
    for (size_t i = 0; i < COUNT_OF(deadlines); i++) {
        struct probe at;
        struct probe after;
        gyre_timer_start_at(loop, probe_timer(&at, NULL, NULL), deadlines[i]);
        gyre_timer_start(loop, probe_timer(&after, NULL, NULL), deadlines[i % 3]);
        assert_int_equal(at.firings + after.firings, 0);
        require_ok(gyre_loop_step(loop, GYRE_NEVER));
        assert_int_equal(at.firings + after.firings, 2);
    }
    gyre_loop_free(loop);
}

static void expect_in_array_order(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    gyre_timer **expected = timer->data;
    require(timer == (*expected)++);
}

static void stop_loop(gyre_loop *loop, gyre_timer *timer) {
    expect_in_array_order(loop, timer);
    gyre_loop_stop(loop);
}

static void a_million_timers_in_one_tick_leave_the_socket_served_every_turn(void **state) {
    (void)state;
    enum {
        MILLION = 1000000
    };
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct line line;
    line_open(&line, loop, 0);
    gyre_timer *timers = calloc(MILLION, sizeof *timers);
    require(timers);
    gyre_timer *expected = timers;
    for (size_t i = 0; i < MILLION; i++) {
        gyre_timer_init(&timers[i], i == 0 ? stop_loop : expect_in_array_order, &expected);
        gyre_timer_start(loop, &timers[i], GYRE_SEC(1));
    }
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
    assert_in_range(expected - timers, 1, TURN_BUDGET);
    /* Moving them down a level has already taken many turns. */
    assert_true(stats_of(loop).turns > MILLION / (4 * TURN_BUDGET));
    for (size_t turn = 1; expected < timers + MILLION; turn++) {
        const gyre_timer *before = expected;
        line_send_byte(&line);
        require_ok(gyre_loop_step(loop, 0));
        assert_int_equal(line.received, turn);
        assert_in_range(expected - before, 1, TURN_BUDGET);
    }
    gyre_loop_free(loop);
    free(timers);
    close(line.peer);
}

static void a_background_timer_fires_but_does_not_keep_the_loop_going(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct probe probe;
    gyre_timer *timer = probe_timer(&probe, NULL, NULL);
    gyre_timer_set_background(loop, timer, true);
    gyre_timer_repeat(loop, timer, GYRE_SEC(1), GYRE_SEC(1));
    require_ok(gyre_loop_advance(loop, GYRE_SEC(3)));
    assert_int_equal(probe.firings, 3);
    assert_false(gyre_loop_alive(loop));
    gyre_timer_stop(loop, timer);
    gyre_timer_start(loop, timer, 0);
    assert_false(gyre_loop_alive(loop));
    static const bool marks[] = {true, false, false, true};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        gyre_timer_set_background(loop, timer, marks[i]);
        assert_int_equal(gyre_loop_alive(loop), !marks[i]);
    }
    gyre_timer_stop(loop, timer);
    gyre_timer_start(loop, probe_timer(&probe, NULL, NULL), 0);
    assert_true(gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thousand_periods_do_not_drift),
        cmocka_unit_test(a_timer_that_restarts_itself_fires_once_a_turn_beside_io),
        cmocka_unit_test(timers_that_keep_restarting_in_the_past_do_not_starve_the_rest),
        cmocka_unit_test(a_due_timer_can_be_stopped_and_freed_by_its_neighbour),
        cmocka_unit_test(a_repeating_timer_can_stop_and_free_itself),
        cmocka_unit_test(a_due_timer_moved_by_its_neighbour_fires_only_at_the_new_time),
        cmocka_unit_test(restarting_replaces_whatever_was_set),
        cmocka_unit_test(never_does_not_fire_and_costs_a_repeater_nothing_at_any_boundary),
        cmocka_unit_test(deadlines_around_level_boundaries_fire_on_their_ticks),
        cmocka_unit_test(timers_for_one_instant_fire_as_started_across_level_boundaries),
        cmocka_unit_test(a_past_deadline_on_a_quiet_loop_fires_next_turn),
        cmocka_unit_test(a_million_timers_in_one_tick_leave_the_socket_served_every_turn),
        cmocka_unit_test(a_background_timer_fires_but_does_not_keep_the_loop_going),
    };
    return RUN_SUITE(tests);
}
