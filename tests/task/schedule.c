/* Jitter, back-off, facts about a run, pauses, and tasks that are saved and added again. */
#include "support/suite.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HOUR GYRE_SEC(3600)
#define DAY (24 * HOUR)
#define TODAY (20000 * DAY)

enum {
    CROWD = 3000,
    TURN_BUDGET = 1024,
};

static gyre_loop *loop;
static gyre_tasks *tasks;

static size_t run_count;
static struct {
    gyre_task_run facts;
    gyre_ns time; /* since the test began */
    long id;
} runs[CROWD];
static void (*after_run)(const char *id);

static void record(gyre_tasks *set, const char *id, void *data) {
    (void)data;
    require(run_count < CROWD && gyre_tasks_context(set) == runs);
    require_ok(gyre_task_this_run(&runs[run_count].facts, set));
    runs[run_count].time = gyre_loop_now(loop);
    runs[run_count++].id = strtol(id, NULL, 10);
    if (after_run) {
        after_run(id);
    }
}

static gyre_tasks *new_set(uint64_t seed) {
    gyre_tasks *set;
    require_ok(gyre_tasks_new(&set, loop, &(gyre_tasks_options){.context = runs, .seed = seed}));
    return set;
}

static void start(void) {
    run_count = 0;
    after_run = NULL;
    loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(gyre_loop_set_wall_time(loop, TODAY));
    tasks = new_set(test_seed());
}

static int add(long number, gyre_task_options task) {
    char id[24];
    (void)snprintf(id, sizeof id, "%ld", number);
    task.fn = record;
    return gyre_task_add(tasks, id, &task);
}

static void advance(gyre_ns time) {
    require_ok(gyre_loop_advance(loop, time));
}

static void require_runs_in_id_order(size_t count) {
    assert_int_equal(run_count, count);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(runs[i].id, i);
    }
}

/* ---- Jitter ---- */

static void jitter_of_any_size_stays_around_the_nominal_time(void **state) {
    (void)state;
    static const double sizes[] = {1e-7, 0.02, 0.6, 1};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        start();
        gyre_task_options task = {.period = DAY, .jitter = sizes[i / 2], .times = 400};
        task.wall_time = i % 2 ? TODAY + DAY : 0;
        task.delay = i % 2 ? 0 : DAY;
        require_ok(add(0, task));
        advance(402 * DAY);
        assert_int_equal(run_count, 400);
        double most = task.jitter * (double)DAY, earliest = 0, latest = 0;
        for (size_t run = 0; run < run_count; run++) {
            double offset = (double)(runs[run].time - (gyre_ns)(run + 1) * DAY);
            require(offset >= -most && offset <= most + (double)GYRE_MS(1) &&
                    !runs[run].facts.missed);
            earliest = offset < earliest ? offset : earliest;
            latest = offset > latest ? offset : latest;
        }
        assert_true(earliest < -most / 2 && latest > most / 2);
        gyre_loop_free(loop);
    }
}

static gyre_ns task_delay_under(uint64_t seed) {
    gyre_ns left;
    tasks = new_set(seed);
    require_ok(add(0, (gyre_task_options){.delay = DAY, .jitter = 0.5}));
    require_ok(gyre_task_remaining(&left, tasks, "0"));
    return left;
}

static gyre_ns cache_ttl_under(uint64_t seed) {
    gyre_cache *cache;
    gyre_ns left;
    require_ok(gyre_cache_new(&cache, loop, &(gyre_cache_options){.jitter = 0.5, .seed = seed}));
    require_ok(gyre_cache_set(cache, "k", 1, NULL, DAY));
    require_ok(gyre_cache_remaining(&left, cache, "k", 1));
    return left;
}

static void only_a_seed_makes_jitter_repeat(void **state) {
    (void)state;
    start();
    gyre_ns (*const draws[])(uint64_t) = {task_delay_under, cache_ttl_under};
    for (size_t i = 0; i < COUNT_OF(draws); i++) {
        assert_int_equal(draws[i](7), draws[i](7));
        assert_int_not_equal(draws[i](7), draws[i](8));
        assert_int_not_equal(draws[i](0), draws[i](0));
    }
    gyre_loop_free(loop);
}

/* ---- Back-off ---- */

static void waits_grow_by_the_factor_up_to_the_longest(void **state) {
    (void)state;
    start();
    require_ok(
        add(0, (gyre_task_options){
                   .period = GYRE_SEC(1), .times = 6, .backoff = 3, .max_period = GYRE_SEC(20)}));
    advance(HOUR);
    static const int seconds[] = {0, 1, 4, 13, 33, 53};
    assert_int_equal(run_count, COUNT_OF(seconds));
    for (size_t i = 0; i < run_count; i++) {
        assert_true(runs[i].time == GYRE_SEC(seconds[i]) && runs[i].facts.due == runs[i].time);
        assert_true(runs[i].facts.number == i + 1 && runs[i].facts.last == (i == 5));
    }
    gyre_loop_free(loop);
}

static void a_late_attempt_is_followed_by_a_whole_wait(void **state) {
    (void)state;
    start();
    require_ok(add(0, (gyre_task_options){.delay = GYRE_SEC(10), .times = 2, .backoff = 2}));
    gyre_tasks_pause(tasks);
    advance(GYRE_SEC(99));
    gyre_tasks_resume(tasks);
    advance(HOUR);
    assert_true(runs[0].facts.due == GYRE_SEC(10) && runs[0].facts.missed == 0);
    assert_true(runs[0].time == GYRE_SEC(99) && runs[1].time == GYRE_SEC(109));
    gyre_loop_free(loop);
}

static void waits_without_a_limit_end_at_never(void **state) {
    (void)state;
    start();
    require_ok(
        add(0, (gyre_task_options){
                   .delay = HOUR, .jitter = 1, .times = GYRE_TASK_FOREVER, .backoff = 1e30}));
    advance(GYRE_NEVER);
    gyre_task_options left;
    require_ok(gyre_task_get(&left, tasks, "0"));
    assert_true(run_count == 2 && left.delay == GYRE_NEVER && left.period == GYRE_NEVER);
    gyre_loop_free(loop);
}

static void options_that_make_no_sense_together_are_named(void **state) {
    (void)state;
    static const struct {
        gyre_task_options options;
        const char *subject;
    } cases[] = {
        {{.times = 2, .wall_time = 1}, "period"},
        {{.times = 2, .backoff = 2}, "period"},
        {{.delay = 1, .backoff = 2}, "times"},
        {{.delay = 1, .times = 2, .backoff = 0.5}, "backoff"},
        {{.delay = 1, .times = 2, .backoff = NAN}, "backoff"},
        {{.delay = 1, .times = 2, .max_period = 1}, "max_period"},
        {{.delay = 1, .times = 2, .backoff = 2, .max_period = -1}, "max_period"},
    };
    start();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(add(0, cases[i].options), -EINVAL);
        assert_memory_equal(gyre_strerror(-EINVAL), cases[i].subject, strlen(cases[i].subject));
    }
    gyre_task_run none;
    assert_int_equal(gyre_task_this_run(&none, tasks), -ENOENT);
    gyre_loop_free(loop);
}

/* ---- Pauses ---- */

static void pause_at_every_hundredth(const char *id) {
    (void)id;
    if (run_count % 100 == 0) {
        gyre_tasks_pause(tasks);
    }
}

static void a_paused_set_runs_nothing_and_then_the_most_overdue_first(void **state) {
    (void)state;
    start();
    gyre_tasks_pause(tasks);
    for (long n = 0; n < CROWD; n++) {
        long i = n * 1009 % CROWD; /* many to a tick, on both clocks */
        gyre_ns wait = GYRE_SEC(1) + GYRE_US(10) * i;
        require_ok(add(i, i % 3 ? (gyre_task_options){.delay = wait}
                                : (gyre_task_options){.wall_time = TODAY + wait}));
    }
    after_run = pause_at_every_hundredth;
    for (size_t expected = 0; expected < CROWD; expected += 100) {
        advance(HOUR);
        assert_true(run_count == expected && gyre_loop_alive(loop));
        assert_int_equal(gyre_tasks_count(tasks), CROWD - expected);
        gyre_tasks_resume(tasks);
    }
    advance(0);
    require_runs_in_id_order(CROWD);
    assert_false(gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

static void a_backlog_is_spread_over_turns(void **state) {
    (void)state;
    start();
    gyre_tasks_pause(tasks);
    for (long i = 0; i < CROWD; i++) {
        require_ok(add(i, (gyre_task_options){0}));
    }
    advance(0);
    gyre_tasks_resume(tasks);
    while (run_count < CROWD) {
        size_t before = run_count;
        require_ok(gyre_loop_step(loop, 0));
        assert_in_range(run_count - before, 1, TURN_BUDGET);
    }
    require_runs_in_id_order(CROWD);
    gyre_loop_free(loop);
}

static void periods_that_pass_in_a_pause_are_reported_and_not_counted(void **state) {
    (void)state;
    start();
    require_ok(add(0, (gyre_task_options){.delay = GYRE_SEC(1), .times = 2}));
    gyre_tasks_pause(tasks);
    advance(GYRE_MS(5500));
    gyre_tasks_resume(tasks);
    advance(HOUR);
    assert_true(run_count == 2 && runs[0].facts.missed == 4 && runs[1].time == GYRE_SEC(6));
    gyre_loop_free(loop);
}

static void free_set(const char *id) {
    (void)id;
    gyre_tasks_free(tasks);
}

static void a_set_with_a_backlog_can_be_drained_or_freed(void **state) {
    (void)state;
    for (int frees = 0; frees <= 1; frees++) {
        start();
        for (long i = 0; i < 10; i++) {
            require_ok(
                add(i, (gyre_task_options){.data = malloc(1), .release = free, .wall_time = 1}));
        }
        after_run = free_set;
        assert_true(frees || gyre_tasks_drain(tasks, NULL, NULL) == 10);
        require_ok(gyre_loop_run(loop));
        assert_int_equal(run_count, frees);
        gyre_loop_free(loop);
    }
}

/* ---- Saving and restoring ---- */

static void copy(gyre_tasks *from, const char *id, const gyre_task_options *task, void *to) {
    (void)from;
    require_ok(gyre_task_add(to, id, task));
}

static void *copy_elsewhere(void *to) {
    for (long n = 0; n < CROWD; n++) {
        char id[24];
        gyre_task_options task;
        (void)snprintf(id, sizeof id, "%ld", n * 1009 % CROWD);
        require_ok(gyre_task_get(&task, tasks, id));
        copy(tasks, id, &task, to);
    }
    return NULL;
}

static void a_task_restored_every_day_keeps_its_times_and_its_count(void **state) {
    (void)state;
    for (int on_wall = 0; on_wall <= 1; on_wall++) {
        start();
        gyre_task_options task = {.period = DAY, .jitter = 0.1, .times = 100};
        task.wall_time = on_wall ? TODAY + DAY / 2 : 0;
        task.delay = on_wall ? 0 : DAY / 2;
        require_ok(add(0, task));
        for (size_t day = 0; day < 100; day++) {
            gyre_tasks *next = new_set(day + 1);
            gyre_ns left;
            require_ok(gyre_task_remaining(&left, tasks, "0"));
            gyre_tasks_walk(tasks, copy, next);
            gyre_tasks_free(tasks);
            tasks = next;
            advance(DAY);
            assert_true(run_count == day + 1 && runs[day].facts.number == day + 1);
            assert_int_equal(runs[day].facts.due - on_wall * TODAY, (gyre_ns)day * DAY + left);
            assert_in_range(left, DAY / 2 - DAY / 10, DAY / 2 + DAY / 10);
        }
        assert_true(runs[99].facts.last);
        gyre_loop_free(loop);
    }
}

static void restored_tasks_that_are_overdue_run_oldest_first(void **state) {
    (void)state;
    for (int from_another_thread = 0; from_another_thread <= 1; from_another_thread++) {
        start();
        gyre_tasks_pause(tasks);
        for (long i = 0; i < CROWD; i++) {
            require_ok(add(i, i % 2 ? (gyre_task_options){.delay = GYRE_SEC(i)}
                                    : (gyre_task_options){.wall_time = TODAY + GYRE_SEC(i)}));
        }
        advance(DAY);
        gyre_tasks *restored = new_set(0);
        if (from_another_thread) {
            join_thread(start_thread(copy_elsewhere, restored));
        } else {
            gyre_tasks_walk(tasks, copy, restored);
        }
        advance(0);
        require_runs_in_id_order(CROWD);
        gyre_loop_free(loop);
    }
}

static void an_offset_from_a_longer_period_causes_no_burst(void **state) {
    (void)state;
    start();
    require_ok(add(0, (gyre_task_options){.period = GYRE_SEC(1),
                                          .times = GYRE_TASK_FOREVER,
                                          .next_run = 9,
                                          .jitter_offset = HOUR}));
    advance(GYRE_SEC(10));
    assert_in_range(run_count, 11, 12);
    gyre_loop_free(loop);
}

static void stay_in_the_past(const char *id) {
    if (*id == '0') {
        require_ok(gyre_task_move_wall(tasks, id, 0));
    }
}

static void a_task_that_keeps_moving_into_the_past_starves_no_other(void **state) {
    (void)state;
    start();
    require_ok(add(0, (gyre_task_options){.wall_time = 1}));
    require_ok(add(1, (gyre_task_options){.wall_time = 2}));
    after_run = stay_in_the_past;
    require_ok(gyre_loop_step(loop, 0));
    assert_true(run_count == 2 && runs[1].id == 1);
    gyre_loop_free(loop);
}

/* ---- A wrong date ---- */

static void set_date(gyre_ns time) {
    require_ok(gyre_loop_set_wall_time(loop, time));
}

static void add_hourly(gyre_ns first) {
    require_ok(add(
        0, (gyre_task_options){.period = HOUR, .times = GYRE_TASK_FOREVER, .wall_time = first}));
}

static void a_date_that_is_briefly_wrong_costs_one_run_either_way(void **state) {
    (void)state;
    static const gyre_ns errors[] = {400 * DAY + HOUR / 3, DAY, -TODAY};
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        start();
        add_hourly(TODAY + HOUR);
        advance(HOUR + HOUR / 2);
        set_date(gyre_loop_wall_time(loop) + errors[i]);
        advance(GYRE_SEC(5));
        set_date(TODAY + gyre_loop_now(loop));
        size_t before = run_count;
        assert_int_equal(before, errors[i] > 0 ? 2 : 1);
        advance(DAY);
        assert_in_range(run_count - before, 23, 24);
        for (size_t run = before; run < run_count; run++) {
            assert_int_equal(runs[run].facts.due % HOUR, 0);
            assert_in_range(TODAY + runs[run].time - runs[run].facts.due, 0, GYRE_SEC(2));
        }
        gyre_loop_free(loop);
    }
}

static void a_corrected_date_keeps_the_start_unless_that_came_from_the_wrong_one(void **state) {
    (void)state;
    for (int chosen_wrongly = 0; chosen_wrongly <= 1; chosen_wrongly++) {
        start();
        set_date(TODAY + chosen_wrongly * (30 * DAY - HOUR));
        add_hourly(TODAY + 30 * DAY);
        set_date(TODAY + 31 * DAY);
        advance(0);
        set_date(TODAY);
        advance(DAY);
        assert_int_equal(run_count, chosen_wrongly ? 25 : 1);
        gyre_loop_free(loop);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jitter_of_any_size_stays_around_the_nominal_time),
        cmocka_unit_test(only_a_seed_makes_jitter_repeat),
        cmocka_unit_test(waits_grow_by_the_factor_up_to_the_longest),
        cmocka_unit_test(a_late_attempt_is_followed_by_a_whole_wait),
        cmocka_unit_test(waits_without_a_limit_end_at_never),
        cmocka_unit_test(options_that_make_no_sense_together_are_named),
        cmocka_unit_test(a_paused_set_runs_nothing_and_then_the_most_overdue_first),
        cmocka_unit_test(a_backlog_is_spread_over_turns),
        cmocka_unit_test(periods_that_pass_in_a_pause_are_reported_and_not_counted),
        cmocka_unit_test(a_set_with_a_backlog_can_be_drained_or_freed),
        cmocka_unit_test(a_task_restored_every_day_keeps_its_times_and_its_count),
        cmocka_unit_test(restored_tasks_that_are_overdue_run_oldest_first),
        cmocka_unit_test(an_offset_from_a_longer_period_causes_no_burst),
        cmocka_unit_test(a_task_that_keeps_moving_into_the_past_starves_no_other),
        cmocka_unit_test(a_date_that_is_briefly_wrong_costs_one_run_either_way),
        cmocka_unit_test(a_corrected_date_keeps_the_start_unless_that_came_from_the_wrong_one),
    };
    return RUN_SUITE(tests);
}
