/* Named tasks, changed from other threads. Those only count; the main thread asserts. */
#include "support/suite.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    IDS = 5000
};

struct fate {
    atomic_int adds, removals, runs, releases;
};

static gyre_loop *loop;
static gyre_tasks *tasks;
static pthread_t loop_thread;
static struct fate fates[IDS];
static atomic_int surprises, finished_threads;

static void expect(bool condition) {
    surprises += !condition;
}

static void count_run(gyre_tasks *set, const char *id, void *data) {
    (void)set;
    (void)id;
    expect(pthread_equal(pthread_self(), loop_thread));
    ((struct fate *)data)->runs++;
}

static void count_release(void *data) {
    expect(pthread_equal(pthread_self(), loop_thread));
    ((struct fate *)data)->releases++;
}

struct id {
    char text[24];
};

static struct id id_of(size_t index) {
    struct id id;
    (void)snprintf(id.text, sizeof id.text, "task %zu", index);
    return id;
}

static int add(size_t index, gyre_ns delay) {
    gyre_task_options task = {
        .fn = count_run, .data = &fates[index], .release = count_release, .delay = delay};
    int error = gyre_task_add(tasks, id_of(index).text, &task);
    fates[index].adds += error == 0;
    return error;
}

static int take_away(size_t index) {
    int error = gyre_task_remove(tasks, id_of(index).text);
    fates[index].removals += error == 0;
    return error;
}

static void start(gyre_clock clock) {
    for (size_t i = 0; i < IDS; i++) {
        fates[i].adds = fates[i].removals = fates[i].runs = fates[i].releases = 0;
    }
    surprises = 0;
    loop_thread = pthread_self();
    loop = new_loop_with((gyre_loop_options){.clock = clock, .tick = GYRE_US(10)});
    require_ok(gyre_tasks_new(&tasks, loop, NULL));
}

/* Every task that was added ran or was removed, never both, and was released. */
static void finish(void) {
    require_ok(gyre_loop_run(loop));
    assert_int_equal(gyre_tasks_count(tasks), 0);
    for (size_t i = 0; i < IDS; i++) {
        assert_int_equal(fates[i].runs + fates[i].removals, fates[i].adds);
        assert_int_equal(fates[i].releases, fates[i].adds);
    }
    assert_int_equal(surprises, 0);
    gyre_loop_free(loop);
}

typedef void *thread_fn(void *argument);

static void run_on_another_thread(thread_fn *fn) {
    join_thread(start_thread(fn, NULL));
}

/* Each thread gets a seed, and ends by counting itself in finished_threads. */
static void race_with_the_loop(thread_fn *fn) {
    pthread_t threads[2];
    uint64_t seeds[2] = {test_seed()};
    seeds[1] = ~seeds[0];
    finished_threads = 0;
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        threads[i] = start_thread(fn, &seeds[i]);
    }
    STEP_UNTIL(loop, finished_threads == COUNT_OF(threads));
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        join_thread(threads[i]);
    }
}

static void *add_all(void *argument) {
    (void)argument;
    for (size_t i = 0; i < IDS; i++) {
        int error = add(i, GYRE_SEC(3600));
        expect(error == 0 || error == -EEXIST);
    }
    finished_threads++;
    return NULL;
}

static void *remove_all(void *argument) {
    (void)argument;
    for (size_t i = 0; i < IDS; i++) {
        take_away(i);
    }
    finished_threads++;
    return NULL;
}

static void one_of_two_threads_wins_each_add_and_each_remove(void **state) {
    (void)state;
    start(GYRE_CLOCK_MONOTONIC);
    race_with_the_loop(add_all);
    race_with_the_loop(remove_all);
    for (size_t i = 0; i < IDS; i++) {
        assert_true(fates[i].adds == 1 && fates[i].removals == 1);
    }
    finish();
}

static void *add_remove_add(void *argument) {
    (void)argument;
    expect(add(0, 0) == 0 && take_away(0) == 0 && take_away(0) == -ENOENT);
    expect(add(1, 0) == 0 && take_away(1) == 0 && add(1, 0) == 0 && add(1, 0) == -EEXIST);
    expect(gyre_tasks_count(tasks) == 1);
    return NULL;
}

static void calls_take_effect_in_order_without_the_loop(void **state) {
    (void)state;
    start(GYRE_CLOCK_MONOTONIC);
    run_on_another_thread(add_remove_add);
    finish();
    assert_true(fates[0].runs == 0 && fates[1].runs == 1);
}

static void *churn(void *seed) {
    for (int i = 0; i < 20000; i++) {
        size_t index = random_below(seed, 64);
        gyre_ns delay = GYRE_US(random_below(seed, 3) * 20), remaining;
        switch (random_below(seed, 4)) {
        case 0:
            take_away(index);
            break;
        case 1:
            gyre_task_move(tasks, id_of(index).text, delay);
            break;
        case 2:
            expect(gyre_task_remaining(&remaining, tasks, id_of(index).text) < 0 ||
                   remaining <= GYRE_US(40));
            break;
        default:
            add(index, delay);
        }
    }
    finished_threads++;
    return NULL;
}

static void a_remove_that_races_with_the_run_tells_the_truth(void **state) {
    (void)state;
    start(GYRE_CLOCK_MONOTONIC);
    race_with_the_loop(churn);
    finish();
}

static void *move_all_later(void *argument) {
    (void)argument;
    for (size_t i = 0; i < IDS; i++) {
        expect(gyre_task_move(tasks, id_of(i).text, GYRE_SEC(1)) == 0);
    }
    return NULL;
}

static void change_from_another_thread(gyre_loop *unused, gyre_timer *timer) {
    (void)unused;
    run_on_another_thread(*(thread_fn **)timer->data);
}

static void a_change_holds_even_if_the_timer_fires_before_the_loop_sees_it(void **state) {
    (void)state;
    thread_fn *changes[] = {move_all_later, remove_all};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        start(GYRE_CLOCK_VIRTUAL);
        gyre_timer just_before;
        gyre_timer_init(&just_before, change_from_another_thread, &changes[i]);
        gyre_timer_start(loop, &just_before, GYRE_SEC(3600));
        add_all(NULL);
        require_ok(gyre_loop_advance(loop, GYRE_SEC(3600.5)));
        for (size_t index = 0; index < IDS; index++) {
            assert_int_equal(fates[index].runs, 0);
        }
        require_ok(gyre_loop_advance(loop, GYRE_SEC(0.5)));
        finish();
    }
}

static void other_threads_changes_reach_the_wheel_in_batches(void **state) {
    (void)state;
    start(GYRE_CLOCK_VIRTUAL);
    require_ok(gyre_loop_step(loop, 0));
    run_on_another_thread(add_all);
    require_ok(gyre_loop_step(loop, 0));
    gyre_stats stats;
    gyre_loop_stats(&stats, loop);
    assert_in_range(stats.timers_pending, 1, 1024);
    require_ok(gyre_loop_advance(loop, GYRE_SEC(3600)));
    finish();
}

static void *add_after_a_while(void *argument) {
    (void)argument;
    real_sleep(GYRE_MS(10));
    expect(add(0, GYRE_MS(1)) == 0);
    return NULL;
}

static void an_add_wakes_a_sleeping_loop(void **state) {
    (void)state;
    start(GYRE_CLOCK_MONOTONIC);
    pthread_t thread = start_thread(add_after_a_while, NULL);
    gyre_ns limit = real_now() + GYRE_SEC(30);
    while (fates[0].runs == 0) {
        require_ok(gyre_loop_step(loop, GYRE_SEC(30)));
        require(real_now() < limit);
    }
    join_thread(thread);
    finish();
}

static void *free_loop(void *argument) {
    (void)argument;
    loop_thread = pthread_self();
    gyre_loop_free(loop);
    return NULL;
}

static void another_thread_frees_the_loop_with_changes_queued(void **state) {
    (void)state;
    start(GYRE_CLOCK_MONOTONIC);
    require_ok(gyre_loop_step(loop, 0));
    run_on_another_thread(add_all);
    require_ok(gyre_loop_step(loop, 0));
    run_on_another_thread(free_loop);
    for (size_t i = 0; i < IDS; i++) {
        assert_true(fates[i].runs == 0 && fates[i].releases == 1);
    }
}

static void add_elsewhere_and_free_set(gyre_loop *unused, void *data) {
    (void)unused;
    (void)data;
    run_on_another_thread(add_after_a_while);
    gyre_tasks_free(tasks);
}

static void a_set_is_freed_while_word_of_a_change_is_on_its_way(void **state) {
    (void)state;
    start(GYRE_CLOCK_MONOTONIC);
    require_ok(gyre_loop_post(loop, add_elsewhere_and_free_set, NULL));
    require_ok(gyre_loop_run(loop));
    gyre_loop_free(loop);
    assert_true(fates[0].runs == 0 && fates[0].releases == 1 && surprises == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_of_two_threads_wins_each_add_and_each_remove),
        cmocka_unit_test(calls_take_effect_in_order_without_the_loop),
        cmocka_unit_test(a_remove_that_races_with_the_run_tells_the_truth),
        cmocka_unit_test(a_change_holds_even_if_the_timer_fires_before_the_loop_sees_it),
        cmocka_unit_test(other_threads_changes_reach_the_wheel_in_batches),
        cmocka_unit_test(an_add_wakes_a_sleeping_loop),
        cmocka_unit_test(another_thread_frees_the_loop_with_changes_queued),
        cmocka_unit_test(a_set_is_freed_while_word_of_a_change_is_on_its_way),
    };
    return RUN_SUITE(tests);
}
