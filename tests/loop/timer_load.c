/* Timers in crowds, counted in turns. As in stalls.c, the clock moves only when a test says so. */
#include "loop/loop.h"
#include "loop/probe.h"

#include <stdlib.h>
#include <time.h>

enum {
    TURN_BUDGET = 1024,
    BURST = 5000,
};

static gyre_ns clock_now;

/* The processor's counter knows nothing of this clock. */
uint64_t no_counter_window(void) __asm__("__wrap_gyre__counter_window");

uint64_t no_counter_window(void) {
    return 0;
}

int staged_clock_gettime(clockid_t id, struct timespec *out) __asm__("__wrap_clock_gettime");

int staged_clock_gettime(clockid_t id, struct timespec *out) {
    (void)id;
    *out = (struct timespec){.tv_sec = (time_t)(clock_now / GYRE_SEC(1)),
                             .tv_nsec = (long)(clock_now % GYRE_SEC(1))};
    return 0;
}

static gyre_loop *new_staged_loop(void) {
    clock_now = 0;
    return new_loop(GYRE_CLOCK_MONOTONIC);
}

/* Returns how many timers fired. */
static uint64_t turn_after(gyre_loop *loop, gyre_ns time) {
    uint64_t before = stats_of(loop).timers_fired;
    clock_now += time;
    require_ok(gyre_loop_step(loop, 0));
    return stats_of(loop).timers_fired - before;
}

struct input {
    gyre_ns delay;
    gyre_loop_fn *then;
};

static void do_nothing(gyre_loop *loop, void *data) {
    (void)loop;
    (void)data;
}

static void follow_up(gyre_loop *loop, void *data) {
    require_ok(gyre_call_after(NULL, loop, 0, do_nothing, data, NULL));
}

static void admit_burst(gyre_loop *loop, void *data) {
    const struct input *input = data;
    for (int i = 0; i < BURST; i++) {
        require_ok(gyre_call_after(NULL, loop, input->delay, input->then, NULL, NULL));
    }
}

static void post_burst(gyre_loop *loop, void *input) {
    require_ok(gyre_loop_post(loop, admit_burst, input));
}

static void time_burst(gyre_loop *loop, void *input) {
    require_ok(gyre_call_after(NULL, loop, 0, admit_burst, input, NULL));
}

/* Turns take no time here, so only the number of starts can make their budget grow. */
static void timers_are_retired_as_fast_as_they_are_started(void **state) {
    (void)state;
    gyre_loop_fn *const sources[] = {post_burst, time_burst, admit_burst};
    gyre_loop_fn *const ends[] = {do_nothing, follow_up};
    for (size_t i = 0; i < COUNT_OF(sources) * COUNT_OF(ends); i++) {
        if (sources[i / 2] == time_burst && ends[i % 2] == follow_up) {
            continue; /* looks the same as a crowd that restarts itself, which gets no more */
        }
        gyre_loop *loop = new_staged_loop();
        struct input input = {0, ends[i % 2]};
        for (int turn = 0; turn < 20; turn++) {
            sources[i / 2](loop, &input);
            (void)turn_after(loop, 0);
            assert_in_range(stats_of(loop).timers_pending, 0, 6 * BURST);
        }
        gyre_loop_free(loop);
    }
}

static void a_steady_flood_of_delayed_calls_stays_on_time(void **state) {
    (void)state;
    static const gyre_ns delays[] = {GYRE_MS(10), GYRE_SEC(60)};
    for (size_t i = 0; i < COUNT_OF(delays); i++) {
        gyre_loop *loop = new_staged_loop();
        struct input input = {delays[i], do_nothing};
        for (int turn = 0; turn < 30; turn++) {
            post_burst(loop, &input);
            (void)turn_after(loop, delays[i] / 10);
            assert_in_range(stats_of(loop).timers_pending, 0, 11 * BURST);
        }
        assert_int_equal(stats_of(loop).worst_lateness, 0);
        gyre_loop_free(loop);
    }
}

static void a_flood_that_was_admitted_earlier_is_retired_in_slow_turns_too(void **state) {
    (void)state;
    gyre_loop *loop = new_staged_loop();
    struct input input = {GYRE_SEC(60), do_nothing};
    for (int turn = 0; turn < 20; turn++) {
        post_burst(loop, &input);
        (void)turn_after(loop, GYRE_MS(10));
    }
    while (gyre_loop_alive(loop)) {
        (void)turn_after(loop, GYRE_MS(10));
    }
    assert_in_range(stats_of(loop).worst_lateness, 0, GYRE_MS(30));
    gyre_loop_free(loop);
}

static void restart_at_once(gyre_loop *loop, gyre_timer *timer) {
    gyre_timer_start(loop, timer, 0);
}

static gyre_timer *new_timers(size_t count, gyre_timer_fn *fn) {
    gyre_timer *timers = calloc(count, sizeof *timers);
    require(timers);
    for (size_t i = 0; i < count; i++) {
        gyre_timer_init(&timers[i], fn, NULL);
    }
    return timers;
}

static void neither_one_load_nor_restarts_nor_one_long_pause_lengthen_a_turn(void **state) {
    (void)state;
    gyre_loop *loop = new_staged_loop();
    gyre_timer *timers = new_timers(BURST, restart_at_once);
    for (size_t i = 0; i < BURST; i++) {
        gyre_timer_start(loop, &timers[i], 0);
    }
    for (int turn = 0; turn < 20; turn++) {
        assert_int_equal(turn_after(loop, turn == 10 ? GYRE_SEC(1) : 0), TURN_BUDGET);
    }
    gyre_loop_free(loop);
    free(timers);
}

static void must_not_fire(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    (void)timer;
    fail();
}

/* With a tick this short, a slot of 20,000 is as crowded as one of two million is by default. The
 * loop gets one turn for every 16 ticks. */
static void a_crowd_that_was_extended_delays_no_timer_that_is_due(void **state) {
    (void)state;
    enum {
        CROWD = 200000
    };
    const gyre_ns gap = GYRE_US(160);
    const gyre_ns first_deadline = GYRE_MS(50);
    static const gyre_ns notices[] = {GYRE_MS(50), GYRE_MS(6)};
    for (size_t n = 0; n < COUNT_OF(notices); n++) {
        clock_now = 0;
        gyre_loop *loop = new_loop_with((gyre_loop_options){.tick = GYRE_US(10)});
        gyre_timer *timers = new_timers(CROWD, must_not_fire);
        for (size_t i = 0; i < CROWD; i++) {
            gyre_timer_start_at(loop, &timers[i], first_deadline);
        }
        (void)turn_after(loop, first_deadline - notices[n]);
        for (size_t i = 0; i < CROWD; i++) {
            gyre_timer_start_at(loop, &timers[i], GYRE_SEC(3600));
        }
        struct probe heartbeat;
        gyre_timer_repeat(loop, probe_timer(&heartbeat, NULL, NULL), gap, gap);
        while (clock_now < first_deadline + GYRE_MS(10)) {
            require(turn_after(loop, gap) == 1);
        }
        gyre_loop_free(loop);
        free(timers);
    }
}

static void a_crowd_that_is_due_just_after_a_timer_does_not_delay_it(void **state) {
    (void)state;
    enum {
        CROWD = 500000
    };
    gyre_loop *loop = new_staged_loop();
    gyre_timer *timers = new_timers(CROWD, must_not_fire);
    for (size_t i = 0; i < CROWD; i++) {
        gyre_timer_start_at(loop, &timers[i], GYRE_MS(1023));
    }
    struct probe heartbeat;
    gyre_timer_repeat(loop, probe_timer(&heartbeat, NULL, NULL), GYRE_MS(10), GYRE_MS(10));
    while (clock_now < GYRE_MS(1020)) {
        require(turn_after(loop, GYRE_MS(10)) == 1);
    }
    gyre_loop_free(loop);
    free(timers);
}

static void lateness_counts_for_timers_without_delay_and_on_the_wall_clock(void **state) {
    (void)state;
    for (int by_wall = 0; by_wall <= 1; by_wall++) {
        gyre_loop *loop = new_staged_loop();
        struct probe probe;
        if (by_wall) {
            gyre_timer_start_wall(loop, probe_timer(&probe, NULL, NULL), GYRE_MS(1));
        } else {
            clock_now = GYRE_MS(1);
            gyre_timer_start(loop, probe_timer(&probe, NULL, NULL), 0);
        }
        assert_int_equal(turn_after(loop, GYRE_MS(301) - clock_now), 1);
        assert_int_equal(stats_of(loop).worst_lateness, GYRE_MS(300));
        gyre_loop_free(loop);
    }
}

static void releasing_a_call_that_was_cancelled_between_runs_is_no_lateness(void **state) {
    (void)state;
    gyre_loop *loop = new_staged_loop();
    uint64_t id;
    size_t releases = 0;
    require_ok(gyre_call_after(&id, loop, GYRE_NEVER, do_nothing, &releases, count_release));
    clock_now = GYRE_SEC(100);
    require_ok(gyre_call_cancel(loop, id));
    (void)turn_after(loop, 0);
    assert_true(releases == 1 && stats_of(loop).worst_lateness == 0);
    gyre_loop_free(loop);
}

struct item {
    gyre_timer timer;
    struct item **place;
    gyre_ns deadline;
};

static void forget_item(gyre_loop *loop, struct item *item) {
    gyre_timer_stop(loop, &item->timer);
    *item->place = NULL;
    free(item);
}

static void expire_item(gyre_loop *loop, gyre_timer *timer) {
    struct item *item = timer->data;
    require(item->deadline == gyre_loop_now(loop));
    struct item *neighbour = item->place[1];
    forget_item(loop, item);
    if (neighbour && neighbour->deadline % GYRE_MS(3) == 0) {
        forget_item(loop, neighbour);
    }
}

/* Large enough for blocks on every level. The sanitizers see any use of a timer that was freed. */
static void a_large_crowd_under_random_changes_fires_exactly_on_time(void **state) {
    (void)state;
    enum {
        CROWD = 60000
    };
    uint64_t seed = test_seed();
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    static struct item *items[CROWD + 1];
    for (int round = 0; round < 30; round++) {
        uint64_t stop_one_in = 1 + random_below(&seed, 4);
        uint64_t spread = UINT64_C(1) << random_below(&seed, 12);
        gyre_ns least = GYRE_MS(INT64_C(1) << random_below(&seed, 19));
        for (int change = 0; change < CROWD / 2; change++) {
            struct item **place = &items[random_below(&seed, CROWD)];
            if (*place && random_below(&seed, stop_one_in) == 0) {
                forget_item(loop, *place);
            }
            if (!*place) {
                *place = malloc(sizeof **place);
                require(*place);
                gyre_timer_init(&(*place)->timer, expire_item, *place);
                (*place)->place = place;
            }
            (*place)->deadline =
                gyre_loop_now(loop) + least + GYRE_MS((gyre_ns)random_below(&seed, spread));
            gyre_timer_start_at(loop, &(*place)->timer, (*place)->deadline);
        }
        require_ok(gyre_loop_advance(loop, GYRE_MS(INT64_C(1) << random_below(&seed, 17))));
    }
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1000)));
    for (size_t i = 0; i < CROWD; i++) {
        require(!items[i]);
    }
    assert_int_equal(stats_of(loop).timers_pending, 0);
    gyre_loop_free(loop);
}

static size_t slabs_held(const gyre_loop *loop, bool by_wall) {
    const struct gyre__timers *timers = &loop->timers;
    const struct gyre__timer_block_pool *blocks =
        by_wall ? &timers->wall.calendar.wheel.blocks : &timers->wheel.blocks;
    return blocks->slabs_in_use + blocks->spares;
}

static void the_memory_of_a_spike_comes_back_a_little_each_turn(void **state) {
    (void)state;
    enum {
        CROWD = 1600000 / sizeof(void *) /* a block holds pointers */
    };
    for (int by_wall = 0; by_wall <= 1; by_wall++) {
        gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
        gyre_timer *timers = new_timers(CROWD, must_not_fire);
        for (size_t i = 0; i < CROWD; i++) {
            (by_wall ? gyre_timer_start_wall : gyre_timer_start_at)(loop, &timers[i], GYRE_SEC(60));
        }
        require_ok(gyre_loop_advance(loop, 0));
        size_t peak = slabs_held(loop, by_wall);
        for (size_t i = 0; i < CROWD; i++) {
            gyre_timer_stop(loop, &timers[i]);
        }
        require_ok(gyre_loop_step(loop, 0));
        assert_in_range(slabs_held(loop, by_wall), peak - 4, peak - 1);
        require_ok(gyre_loop_advance(loop, 0));
        assert_true(peak > 20 && slabs_held(loop, by_wall) <= 2);
        gyre_loop_free(loop);
        free(timers);
    }
}

static void add_deadline(void *sum, const struct gyre__timer_view *view) {
    require(view->fn == (view->timer ? (gyre_any_fn *)must_not_fire : (gyre_any_fn *)do_nothing));
    *(gyre_ns *)sum += view->deadline;
}

static void a_visit_meets_each_timer_of_a_crowd_that_keeps_the_loop_alive(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    const gyre_ns wall_time = GYRE_SEC(1000);
    require_ok(gyre_loop_set_wall_time(loop, wall_time));
    gyre_timer *timers = new_timers(BURST, must_not_fire);
    gyre_ns expected = GYRE_SEC(7);
    require_ok(gyre_call_after(NULL, loop, expected, do_nothing, NULL, NULL));
    for (gyre_ns i = 0; i < BURST; i++) {
        gyre_ns deadline = GYRE_SEC(1) + i;
        if (i % 2 == 0) {
            gyre_timer_start_at(loop, &timers[i], deadline);
        } else {
            gyre_timer_start_wall(loop, &timers[i], wall_time + deadline);
        }
        if (i % 3 == 0) {
            gyre_timer_stop(loop, &timers[i]);
        }
        gyre_timer_set_background(loop, &timers[i], i % 5 == 0);
        expected += i % 3 != 0 && i % 5 != 0 ? deadline : 0;
    }
    gyre_ns sum = 0;
    gyre__timers_visit(loop, add_deadline, &sum);
    assert_int_equal(sum, expected);
    gyre_loop_free(loop);
    free(timers);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_are_retired_as_fast_as_they_are_started),
        cmocka_unit_test(a_steady_flood_of_delayed_calls_stays_on_time),
        cmocka_unit_test(a_flood_that_was_admitted_earlier_is_retired_in_slow_turns_too),
        cmocka_unit_test(neither_one_load_nor_restarts_nor_one_long_pause_lengthen_a_turn),
        cmocka_unit_test(a_crowd_that_was_extended_delays_no_timer_that_is_due),
        cmocka_unit_test(a_crowd_that_is_due_just_after_a_timer_does_not_delay_it),
        cmocka_unit_test(lateness_counts_for_timers_without_delay_and_on_the_wall_clock),
        cmocka_unit_test(releasing_a_call_that_was_cancelled_between_runs_is_no_lateness),
        cmocka_unit_test(a_large_crowd_under_random_changes_fires_exactly_on_time),
        cmocka_unit_test(the_memory_of_a_spike_comes_back_a_little_each_turn),
        cmocka_unit_test(a_visit_meets_each_timer_of_a_crowd_that_keeps_the_loop_alive),
    };
    return RUN_SUITE(tests);
}
