/* Short timers, and the cheap time that long ones count from. */
#include "loop/loop.h"
#include "loop/probe.h"

#include <errno.h>
#include <sched.h>

static void restart_in_250_us(gyre_loop *loop, struct probe *probe) {
    gyre_timer_start(loop, &probe->timer, GYRE_US(250));
}

static void count_task(gyre_tasks *tasks, const char *id, void *count) {
    (void)id;
    count_call(gyre_tasks_loop(tasks), count);
}

static void short_delays_are_rounded_only_to_a_tick_that_was_chosen(void **state) {
    (void)state;
    for (gyre_ns tick = 0; tick <= GYRE_MS(1); tick += GYRE_MS(1)) {
        gyre_loop *loop =
            new_loop_with((gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL, .tick = tick});
        struct probe restless, longest, too_long;
        gyre_tasks *tasks;
        size_t task_runs = 0;
        require_ok(gyre_loop_advance(loop, GYRE_US(100)));
        gyre_timer_start(loop, probe_timer(&restless, restart_in_250_us, NULL), GYRE_US(250));
        gyre_timer_start(loop, probe_timer(&longest, NULL, NULL), GYRE_MS(50));
        gyre_timer_start(loop, probe_timer(&too_long, NULL, NULL), GYRE_MS(50) + 1);
        require_ok(gyre_tasks_new(&tasks, loop, NULL));
        gyre_task_options task = {.fn = count_task,
                                  .data = &task_runs,
                                  .delay = GYRE_US(250),
                                  .times = GYRE_TASK_FOREVER};
        require_ok(gyre_task_add(tasks, "k", &task));
        require_ok(gyre_loop_advance(loop, GYRE_MS(100)));
        assert_int_equal(restless.firings, tick ? 100 : 400);
        assert_int_equal(task_runs, restless.firings);
        assert_int_equal(longest.last_time, tick ? GYRE_MS(51) : GYRE_US(50100));
        assert_int_equal(too_long.last_time, GYRE_MS(51));
        gyre_loop_free(loop);
        assert_false(gyre_timer_pending(&restless.timer));
    }
}

static struct plan {
    gyre_timer timer;
    gyre_ns rounded;
} plans[4000];
static gyre_ns last_fired;

static void check_plan(gyre_loop *loop, gyre_timer *timer) {
    const struct plan *plan = timer->data;
    require(plan->rounded >= last_fired && plan->rounded <= gyre_loop_now(loop));
    last_fired = plan->rounded;
}

/* The clock jumps as it does for a loop that was busy, so both wheels have many due at once. */
static void short_and_long_timers_fire_in_one_order_and_on_time(void **state) {
    (void)state;
    uint64_t seed = test_seed();
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    for (struct plan *plan = plans; plan < plans + COUNT_OF(plans); plan++) {
        gyre_timer_init(&plan->timer, check_plan, plan);
    }
    for (int round = 0; round < 300; round++) {
        for (uint64_t left = random_below(&seed, round % 10 ? 10 : 20000); left > 0; left--) {
            struct plan *plan = &plans[random_below(&seed, COUNT_OF(plans))];
            gyre_ns delay = GYRE_US(1 + random_below(&seed, 1U << random_below(&seed, 18)));
            gyre_ns tick = delay <= GYRE_MS(50) ? 1 : GYRE_MS(1);
            plan->rounded = (gyre_loop_now(loop) + delay + tick - 1) / tick * tick;
            gyre_timer_start(loop, &plan->timer, delay);
            gyre_timer_stop(loop, &plans[random_below(&seed, COUNT_OF(plans))].timer);
        }
        gyre_ns first = GYRE_NEVER;
        for (const struct plan *plan = plans; plan < plans + COUNT_OF(plans); plan++) {
            first = gyre_timer_pending(&plan->timer) ? gyre__ns_min(first, plan->rounded) : first;
        }
        require(gyre__timers_next(loop) <= first);
        loop->clock.virtual_now += GYRE_US(random_below(&seed, 1U << random_below(&seed, 18)));
        do {
            require_ok(gyre_loop_step(loop, 0));
        } while (gyre__timers_next(loop) <= gyre_loop_now(loop));
        for (const struct plan *plan = plans; plan < plans + COUNT_OF(plans); plan++) {
            require(!gyre_timer_pending(&plan->timer) || plan->rounded > gyre_loop_now(loop));
        }
    }
    assert_true(stats_of(loop).timers_fired > COUNT_OF(plans));
    gyre_loop_free(loop);
}

static void the_time_left_is_on_the_timers_own_clock(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct probe probe;
    gyre_timer *timer = probe_timer(&probe, NULL, NULL);
    gyre_ns left;
    assert_int_equal(gyre_timer_remaining(&left, loop, timer), -ENOENT);
    gyre_timer_repeat(loop, timer, GYRE_SEC(1), GYRE_SEC(10));
    require_ok(gyre_loop_advance(loop, GYRE_SEC(4)));
    assert_true(gyre_timer_remaining(&left, loop, timer) == 0 && left == GYRE_SEC(7));
    gyre_timer_start_wall(loop, timer, GYRE_SEC(100));
    require_ok(gyre_loop_set_wall_time(loop, GYRE_SEC(70)));
    assert_true(gyre_timer_remaining(&left, loop, timer) == 0 && left == GYRE_SEC(30));
    gyre_timer_start(loop, timer, -1);
    assert_true(gyre_timer_remaining(&left, loop, timer) == 0 && left == 0);
    gyre_timer_start(loop, timer, GYRE_NEVER);
    assert_true(gyre_timer_remaining(&left, loop, timer) == 0 && left == GYRE_NEVER);
    gyre_loop_free(loop);
}

/* ---- The cheap time ---- */

static void move_to_another_core(const cpu_set_t *allowed) {
    cpu_set_t others = *allowed;
    CPU_CLR((size_t)sched_getcpu(), &others);
    require_ok(sched_setaffinity(0, sizeof others, CPU_COUNT(&others) ? &others : allowed));
}

static void a_long_delay_never_counts_from_before_the_call(void **state) {
    (void)state;
    uint64_t seed = test_seed();
    cpu_set_t allowed;
    require_ok(sched_getaffinity(0, sizeof allowed, &allowed));
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct probe probe;
    gyre_timer *timer = probe_timer(&probe, NULL, NULL);
    gyre_ns previous = 0, left;
    for (int i = 1; i <= 20000; i++) {
        gyre_ns busy = (gyre_ns)random_below(&seed, i % 100 ? 1000 : 100000);
        for (gyre_ns end = real_now() + busy; real_now() < end;) {
        }
        if (i % 1000 == 0) {
            move_to_another_core(&allowed);
        }
        gyre_ns before = real_now();
        gyre_timer_start(loop, timer, GYRE_SEC(1));
        gyre_ns from = gyre__timer_deadline(timer) - GYRE_SEC(1);
        require(from >= before && from >= previous && from <= real_now() + GYRE__BOUND_MARGIN);
        require(gyre_timer_remaining(&left, loop, timer) == 0 && left <= GYRE_SEC(1));
        before = real_now();
        previous = gyre__loop_time_bound(loop);
        require(previous >= before && previous >= from);
    }
    require_ok(sched_setaffinity(0, sizeof allowed, &allowed));
    gyre_loop_free(loop);
}

static void the_clock_is_read_unless_the_counter_vouches_for_the_last_reading(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct gyre__clock_bound *bound = &loop->clock.bound;
    const uint64_t ages = UINT64_C(1) << 50;
    const gyre_ns marked = real_now() + GYRE_SEC(1000);
    *bound = (struct gyre__clock_bound){ages, gyre__read_counter() - ages / 2, marked};
    assert_int_equal(gyre__loop_time_bound(loop), marked);
    const struct gyre__clock_bound doubtful[] = {
        {ages, gyre__read_counter() - 2 * ages, marked}, /* an old reading */
        {ages, gyre__read_counter() + ages / 2, marked}, /* a counter that was reset */
        {0, gyre__read_counter(), marked},               /* one that is not trusted */
    };
    for (size_t i = 0; i < COUNT_OF(doubtful); i++) {
        *bound = doubtful[i];
        gyre_ns before = real_now();
        gyre_ns time = gyre__loop_time_bound(loop);
        assert_in_range(time, before, real_now() + GYRE__BOUND_MARGIN);
    }
    gyre_loop_free(loop);

    loop = new_loop(GYRE_CLOCK_BOOTTIME);
    assert_int_equal(loop->clock.bound.window, 0);
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_delays_are_rounded_only_to_a_tick_that_was_chosen),
        cmocka_unit_test(short_and_long_timers_fire_in_one_order_and_on_time),
        cmocka_unit_test(the_time_left_is_on_the_timers_own_clock),
        cmocka_unit_test(a_long_delay_never_counts_from_before_the_call),
        cmocka_unit_test(the_clock_is_read_unless_the_counter_vouches_for_the_last_reading),
    };
    return RUN_SUITE(tests);
}
