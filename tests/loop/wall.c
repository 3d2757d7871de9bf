/* Timers on the wall clock. Only the virtual one is ever set. */
#include "loop/probe.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>

#define NOON GYRE_SEC(1700049600)
#define HOUR GYRE_SEC(3600)

enum {
    CROWD = 50000,
    TURN_BUDGET = 1024,
};

static gyre_loop *new_loop_at(gyre_ns wall_time) {
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(gyre_loop_set_wall_time(loop, wall_time));
    return loop;
}

static void a_wall_deadline_follows_a_step_and_a_delay_does_not(void **state) {
    (void)state;
    static const gyre_ns steps[] = {0, HOUR / 2, -HOUR / 2, -1000 * HOUR, GYRE_US(300)};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        gyre_loop *loop = new_loop_at(NOON);
        struct probe wall;
        struct probe delay;
        gyre_timer_start_wall(loop, probe_timer(&wall, NULL, NULL), NOON + HOUR);
        gyre_timer_start(loop, probe_timer(&delay, NULL, NULL), HOUR);
        require_ok(gyre_loop_advance(loop, GYRE_SEC(60)));
        assert_int_equal(gyre_loop_wall_time(loop), NOON + GYRE_SEC(60));
        require_ok(gyre_loop_set_wall_time(loop, NOON + GYRE_SEC(60) + steps[i]));
        assert_true(gyre_timer_pending(&wall.timer) && gyre_loop_alive(loop));
        require_ok(gyre_loop_advance(loop, 2000 * HOUR));
        assert_true(wall.firings == 1 && delay.firings == 1);
        assert_int_equal(wall.last_time, HOUR - steps[i]);
        assert_int_equal(delay.last_time, HOUR);
        assert_false(gyre_loop_alive(loop));
        gyre_loop_free(loop);
    }
}

static void a_step_over_a_crowd_fires_it_in_order_in_batches_and_is_no_lateness(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_at(NOON);
    struct probe *probes = calloc(CROWD, sizeof *probes);
    require(probes);
    for (gyre_ns n = 0; n < CROWD; n++) {
        gyre_ns i = n * 7919 % CROWD;
        gyre_timer_start_wall(loop, probe_timer(&probes[i], NULL, NULL), NOON + GYRE_MS(i + 1));
    }
    require_ok(gyre_loop_step(loop, 0));
    require_ok(gyre_loop_set_wall_time(loop, NOON + HOUR));
    for (size_t turns = 0; gyre_loop_alive(loop); turns++) {
        uint64_t before = stats_of(loop).timers_fired;
        require_ok(gyre_loop_step(loop, GYRE_NEVER));
        require(stats_of(loop).timers_fired - before <= TURN_BUDGET && turns < CROWD / 100);
    }
    for (size_t i = 0; i < CROWD; i++) {
        require(probes[i].firings == 1 && probes[i].last_rank == probes[0].last_rank + i);
    }
    assert_int_equal(stats_of(loop).worst_lateness, 0);
    gyre_loop_free(loop);
    free(probes);
}

static void a_crowd_that_is_placed_anew_after_a_step_back_holds_up_no_other(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_at(NOON);
    struct probe *probes = calloc(CROWD, sizeof *probes);
    require(probes);
    for (size_t i = 0; i < CROWD; i++) {
        gyre_timer_start_wall(loop, probe_timer(&probes[i], NULL, NULL), NOON + HOUR);
    }
    require_ok(gyre_loop_step(loop, 0));
    for (gyre_ns time = NOON - HOUR; time >= NOON - 3 * HOUR; time -= HOUR) {
        struct probe soon;
        require_ok(gyre_loop_set_wall_time(loop, time));
        gyre_timer_start_wall(loop, probe_timer(&soon, NULL, NULL), time + GYRE_MS(1));
        require_ok(gyre_loop_set_wall_time(loop, time + GYRE_MS(1)));
        require_ok(gyre_loop_step(loop, 0));
        assert_int_equal(soon.firings, 1);
    }
    require_ok(gyre_loop_advance(loop, 5 * HOUR));
    for (size_t i = 0; i < CROWD; i++) {
        require(probes[i].last_time == 4 * HOUR - GYRE_MS(1));
        require(probes[i].firings == 1 && probes[i].last_rank == probes[0].last_rank + i);
    }
    gyre_loop_free(loop);
    free(probes);
}

enum kind {
    STOPPED,
    BY_DELAY,
    BY_WALL,
    KINDS
};

struct plan {
    struct probe probe;
    enum kind kind;
    gyre_ns deadline;
};

static gyre_ns clock_of(const gyre_loop *loop, const struct plan *plan) {
    return plan->kind == BY_WALL ? gyre_loop_wall_time(loop) : gyre_loop_now(loop);
}

static void check_not_early(gyre_loop *loop, struct probe *probe) {
    struct plan *plan = probe->context;
    require(plan->kind != STOPPED && clock_of(loop, plan) >= plan->deadline);
    plan->kind = STOPPED;
}

static gyre_ns random_ms(uint64_t *seed) {
    return GYRE_MS((gyre_ns)random_below(seed, UINT64_C(1) << random_below(seed, 26)));
}

static void replan(gyre_loop *loop, struct plan *plan, uint64_t *seed) {
    plan->kind = (enum kind)random_below(seed, KINDS);
    plan->deadline = clock_of(loop, plan) + GYRE_MS(1) + random_ms(seed);
    if (plan->kind == BY_WALL) {
        gyre_timer_start_wall(loop, &plan->probe.timer, plan->deadline);
    } else if (plan->kind == BY_DELAY) {
        gyre_timer_start_at(loop, &plan->probe.timer, plan->deadline);
    } else {
        gyre_timer_stop(loop, &plan->probe.timer);
    }
}

static void under_random_steps_and_restarts_no_timer_is_early_or_late(void **state) {
    (void)state;
    uint64_t seed = test_seed();
    gyre_loop *loop = new_loop_at(NOON);
    struct plan plans[200] = {0};
    for (size_t i = 0; i < COUNT_OF(plans); i++) {
        (void)probe_timer(&plans[i].probe, check_not_early, &plans[i]);
    }
    for (int round = 0; round < 1000; round++) {
        for (int change = 0; change < 20; change++) {
            replan(loop, &plans[random_below(&seed, COUNT_OF(plans))], &seed);
            if (random_below(&seed, 20) == 0) {
                gyre_ns step = random_ms(&seed);
                step = random_below(&seed, 2) == 0 ? step : -step;
                require_ok(gyre_loop_set_wall_time(loop, gyre_loop_wall_time(loop) + step));
            }
        }
        require_ok(gyre_loop_advance(loop, random_ms(&seed)));
        for (const struct plan *plan = plans; plan < plans + COUNT_OF(plans); plan++) {
            require(gyre_timer_pending(&plan->probe.timer) == (plan->kind != STOPPED));
            require(plan->kind == STOPPED || clock_of(loop, plan) < plan->deadline);
        }
    }
    assert_true(stats_of(loop).timers_fired > 1000 && stats_of(loop).worst_lateness == 0);
    gyre_loop_free(loop);
    for (size_t i = 0; i < COUNT_OF(plans); i++) {
        assert_false(gyre_timer_pending(&plans[i].probe.timer));
    }
}

static void a_past_wall_deadline_fires_next_turn_and_never_does_not(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_at(NOON);
    static const gyre_ns times[] = {INT64_MIN, 0, NOON, GYRE_NEVER};
    struct probe probes[COUNT_OF(times)];
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        gyre_timer_start_wall(loop, probe_timer(&probes[i], NULL, NULL), times[i]);
    }
    require_ok(gyre_loop_step(loop, 0));
    assert_int_equal(stats_of(loop).timers_fired, 3);
    require_ok(gyre_loop_advance(loop, GYRE_NEVER));
    assert_int_equal(gyre_loop_wall_time(loop), GYRE_NEVER - 1);
    require_ok(gyre_loop_set_wall_time(loop, 0));
    require_ok(gyre_loop_step(loop, 0));
    assert_true(gyre_timer_pending(&probes[3].timer));
    gyre_loop_free(loop);
}

static void only_a_virtual_wall_clock_can_be_set(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    assert_int_equal(gyre_loop_set_wall_time(loop, NOON), -EINVAL);
    gyre_loop_free(loop);
    loop = new_loop(GYRE_CLOCK_VIRTUAL);
    assert_int_equal(gyre_loop_set_wall_time(loop, -1), -EINVAL);
    assert_int_equal(gyre_loop_set_wall_time(loop, GYRE_NEVER), -EINVAL);
    assert_int_equal(gyre_loop_wall_time(loop), 0);
    gyre_loop_free(loop);
}

/* Returns how many turns it took. */
static uint64_t sleep_until_wall_deadline(gyre_loop *loop) {
    struct probe probe;
    uint64_t turns = stats_of(loop).turns;
    gyre_ns deadline = gyre_loop_wall_time(loop) + GYRE_MS(20);
    gyre_timer_start_wall(loop, probe_timer(&probe, NULL, NULL), deadline);
    require_ok(gyre_loop_run(loop));
    assert_true(probe.firings == 1 && gyre_loop_wall_time(loop) >= deadline);
    return stats_of(loop).turns - turns;
}

static void the_loop_sleeps_until_a_real_wall_deadline(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    for (int i = 0; i < 2; i++) {
        assert_in_range(sleep_until_wall_deadline(loop), 1, 10);
    }
    gyre_loop_free(loop);
}

static void a_wall_deadline_is_kept_without_a_descriptor_to_spare(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    require_ok(gyre_loop_step(loop, 0));
    struct rlimit usual;
    require_ok(getrlimit(RLIMIT_NOFILE, &usual));
    require_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}));
    uint64_t turns = sleep_until_wall_deadline(loop);
    require_ok(setrlimit(RLIMIT_NOFILE, &usual));
    assert_in_range(turns, 1, 10);
    gyre_loop_free(loop);
}

static void a_wall_deadline_wakes_the_host_of_an_embedded_loop(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_with((gyre_loop_options){.embedded = true});
    struct probe probe;
    require_ok(gyre_loop_step(loop, 0));
    gyre_timer_start_wall(loop, probe_timer(&probe, NULL, NULL),
                          gyre_loop_wall_time(loop) + GYRE_MS(20));
    for (int steps = 0; probe.firings == 0; steps++) {
        int ready = poll(&(struct pollfd){.fd = gyre_loop_fd(loop), .events = POLLIN}, 1, 30000);
        require((ready == 1 || (ready < 0 && errno == EINTR)) && steps < 20);
        require_ok(gyre_loop_step(loop, 0));
    }
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wall_deadline_follows_a_step_and_a_delay_does_not),
        cmocka_unit_test(a_step_over_a_crowd_fires_it_in_order_in_batches_and_is_no_lateness),
        cmocka_unit_test(a_crowd_that_is_placed_anew_after_a_step_back_holds_up_no_other),
        cmocka_unit_test(under_random_steps_and_restarts_no_timer_is_early_or_late),
        cmocka_unit_test(a_past_wall_deadline_fires_next_turn_and_never_does_not),
        cmocka_unit_test(only_a_virtual_wall_clock_can_be_set),
        cmocka_unit_test(the_loop_sleeps_until_a_real_wall_deadline),
        cmocka_unit_test(a_wall_deadline_is_kept_without_a_descriptor_to_spare),
        cmocka_unit_test(a_wall_deadline_wakes_the_host_of_an_embedded_loop),
    };
    return RUN_SUITE(tests);
}
