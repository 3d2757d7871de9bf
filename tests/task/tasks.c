/* Named tasks, on one thread. */
#include "support/suite.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static gyre_loop *loop;
static gyre_tasks *tasks;

/* A task's data: what happened to it, and what its callback does besides. */
struct probe {
    void (*action)(struct probe *probe);
    gyre_ns ran_at[8];
    gyre_ns remaining;
    size_t runs, drains, releases;
};

static void record_run(gyre_tasks *set, const char *id, void *data) {
    struct probe *probe = data;
    assert_true(*id);
    probe->ran_at[probe->runs++ % COUNT_OF(probe->ran_at)] = gyre_loop_now(gyre_tasks_loop(set));
    if (probe->action) {
        probe->action(probe);
    }
    assert_int_equal(probe->releases, 0);
}

static void record_release(void *data) {
    ((struct probe *)data)->releases++;
}

static void record_drain(gyre_tasks *set, const char *id, void *data, gyre_ns remaining,
                         void *context) {
    struct probe *probe = data;
    assert_int_equal(gyre_task_remove(set, id), -ENOENT);
    assert_int_equal(probe->releases, 0);
    probe->drains++;
    probe->remaining = remaining;
    if (context) {
        require_ok(gyre_task_set(set, id, context));
    }
}

#define TASK(probe, ...)                                                                           \
    &(gyre_task_options) {                                                                         \
        .fn = record_run, .data = (probe), .release = record_release, __VA_ARGS__                  \
    }

#define assert_counts(probe, run_count, release_count)                                             \
    do {                                                                                           \
        assert_int_equal((probe).runs, run_count);                                                 \
        assert_int_equal((probe).releases, release_count);                                         \
    } while (0)

static void start_with(gyre_loop_options options, size_t max_tasks) {
    loop = new_loop_with(options);
    require_ok(gyre_tasks_new(&tasks, loop, &(gyre_tasks_options){.max_tasks = max_tasks}));
}

static void start(void) {
    start_with((gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL}, 0);
}

static void advance(double seconds) {
    require_ok(gyre_loop_advance(loop, GYRE_SEC(seconds)));
}

static void a_delay_rounds_up_to_a_tick(void **state) {
    (void)state;
    start_with((gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL, .tick = GYRE_SEC(1)}, 0);
    struct probe longer = {0}, shorter = {0};
    require_ok(gyre_task_add(tasks, "longer", TASK(&longer, .delay = GYRE_MS(1900))));
    require_ok(gyre_task_add(tasks, "shorter", TASK(&shorter, .delay = GYRE_MS(500))));
    advance(10);
    assert_counts(longer, 1, 1);
    assert_int_equal(longer.ran_at[0], GYRE_SEC(2));
    assert_int_equal(shorter.ran_at[0], GYRE_SEC(1));
    gyre_loop_free(loop);
}

static void runs_n_times_or_for_ever_without_drift(void **state) {
    (void)state;
    start();
    struct probe thrice = {0}, forever = {0};
    require_ok(gyre_task_add(
        tasks, "thrice", TASK(&thrice, .delay = GYRE_SEC(1), .period = GYRE_SEC(2), .times = 3)));
    require_ok(gyre_task_add(tasks, "forever",
                             TASK(&forever, .delay = GYRE_US(62500), .times = GYRE_TASK_FOREVER)));
    advance(10);
    assert_counts(thrice, 3, 1);
    assert_int_equal(thrice.ran_at[2], GYRE_SEC(5));
    assert_counts(forever, 160, 0);
    gyre_loop_free(loop);
    assert_counts(forever, 160, 1);
}

static void a_busy_loop_skips_periods_without_counting_them(void **state) {
    (void)state;
    start_with((gyre_loop_options){0}, 0);
    struct probe probe = {0};
    require_ok(gyre_task_add(tasks, "k", TASK(&probe, .delay = GYRE_MS(5), .times = 4)));
    real_sleep(GYRE_MS(30));
    require_ok(gyre_loop_run(loop));
    assert_counts(probe, 4, 1);
    assert_true(probe.ran_at[3] - probe.ran_at[0] >= GYRE_MS(9));
    gyre_loop_free(loop);
}

static void a_moved_and_then_removed_task_never_runs(void **state) {
    (void)state;
    start();
    struct probe probe = {0};
    gyre_ns remaining;
    require_ok(gyre_task_set(tasks, "k", TASK(&probe, .delay = GYRE_SEC(8))));
    advance(6);
    require_ok(gyre_task_move(tasks, "k", GYRE_SEC(7)));
    advance(3);
    require_ok(gyre_task_remaining(&remaining, tasks, "k"));
    assert_int_equal(remaining, GYRE_SEC(4));
    require_ok(gyre_task_remove(tasks, "k"));
    assert_counts(probe, 0, 0);
    advance(0);
    assert_false(gyre_loop_alive(loop));
    assert_counts(probe, 0, 1);
    gyre_loop_free(loop);
}

static void bad_arguments_are_refused_and_release_nothing(void **state) {
    (void)state;
    start();
    struct probe probe = {0};
    static char id[GYRE_TASK_ID_MAX + 2];
    memset(id, 'x', GYRE_TASK_ID_MAX + 1);
    assert_int_equal(gyre_task_add(tasks, id, TASK(&probe, .times = 1)), -ENAMETOOLONG);
    assert_int_equal(gyre_task_add(tasks, "", TASK(&probe, .times = 1)), -EINVAL);
    assert_int_equal(gyre_task_remove(tasks, NULL), -EINVAL);
    assert_int_equal(gyre_task_move(tasks, "", 0), -EINVAL);
    assert_int_equal(gyre_task_remaining(&probe.remaining, tasks, id), -ENAMETOOLONG);
    assert_int_equal(gyre_task_add(tasks, "k", NULL), -EINVAL);
    assert_int_equal(gyre_task_add(tasks, "k", TASK(&probe, .times = -2)), -EINVAL);
    assert_int_equal(gyre_task_set(tasks, "k", TASK(&probe, .period = -1)), -EINVAL);
    assert_int_equal(gyre_task_set(tasks, "k", TASK(&probe, .jitter = 1.5)), -EINVAL);
    assert_int_equal(gyre_task_set(tasks, "k", TASK(&probe, .jitter = NAN)), -EINVAL);
    require_ok(gyre_task_add(tasks, id + 1, TASK(&probe, .times = 1)));
    advance(1);
    gyre_loop_free(loop);
    assert_counts(probe, 1, 1);
}

static void the_cap_limits_pending_tasks_and_the_backlog(void **state) {
    (void)state;
    start_with((gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL}, 1);
    struct probe probe = {0};
    const gyre_task_options *task = TASK(&probe, .delay = GYRE_NEVER);
    require_ok(gyre_task_add(tasks, "a", task));
    assert_int_equal(gyre_task_set(tasks, "b", task), -ENOBUFS);
    size_t accepted = 1;
    while (accepted < 100000 && gyre_task_set(tasks, "a", task) == 0) {
        accepted++;
    }
    assert_int_equal(accepted, 65537);
    advance(0);
    assert_counts(probe, 0, accepted - 1);
    require_ok(gyre_task_remaining(&probe.remaining, tasks, "a"));
    assert_int_equal(probe.remaining, GYRE_NEVER);
    require_ok(gyre_task_set(tasks, "a", task));
    gyre_loop_free(loop);
}

static void jitter_spreads_delays_and_periods_within_its_bounds(void **state) {
    (void)state;
    start();
    struct probe probes[200] = {0};
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        char id[24];
        (void)snprintf(id, sizeof id, "%zu", i);
        require_ok(gyre_task_add(
            tasks, id, TASK(&probes[i], .delay = GYRE_SEC(10), .times = 2, .jitter = 0.1)));
    }
    advance(30);
    for (size_t run = 0; run < 2; run++) {
        size_t early = 0, late = 0;
        for (size_t i = 0; i < COUNT_OF(probes); i++) {
            gyre_ns wait = probes[i].ran_at[run] - GYRE_SEC(10 * run); /* from the nominal time */
            assert_in_range(wait, GYRE_MS(8999), GYRE_MS(11001));
            early += wait < GYRE_MS(9500);
            late += wait > GYRE_MS(10500);
        }
        assert_true(early > 0 && late > 0);
    }
    gyre_loop_free(loop);
}

static void a_drained_id_is_handed_back_once_and_can_be_set_again(void **state) {
    (void)state;
    start();
    struct probe first = {0}, second = {0}, third = {0};
    require_ok(gyre_task_set(tasks, "k", TASK(&first, .delay = GYRE_SEC(5))));
    advance(2);
    assert_int_equal(gyre_tasks_drain(tasks, record_drain, NULL), 1);
    assert_counts(first, 0, 1);
    assert_int_equal(first.remaining, GYRE_SEC(3));
    assert_false(gyre_loop_alive(loop));

    require_ok(gyre_task_set(tasks, "k", TASK(&second, .delay = GYRE_SEC(5))));
    assert_int_equal(gyre_tasks_drain(tasks, record_drain, TASK(&third, .delay = GYRE_SEC(1))), 1);
    assert_int_equal(gyre_tasks_drain(tasks, record_drain, TASK(&third, .delay = GYRE_SEC(1))), 1);
    advance(10);
    assert_true(first.drains == 1 && second.drains == 1 && third.drains == 1);
    assert_counts(second, 0, 1);
    assert_counts(third, 1, 1);
    gyre_loop_free(loop);
}

static void the_loops_own_removals_are_released_in_one_turn(void **state) {
    (void)state;
    start();
    advance(0);
    struct probe probe = {0};
    for (int i = 0; i < 5000; i++) {
        require_ok(gyre_task_add(tasks, "k", TASK(&probe, .delay = GYRE_SEC(1))));
        require_ok(gyre_task_remove(tasks, "k"));
    }
    require_ok(gyre_loop_step(loop, 0));
    assert_counts(probe, 0, 5000);
    gyre_loop_free(loop);
}

/* ---- What a callback may do to its own task ---- */

static void remove_self(struct probe *probe) {
    (void)probe;
    require_ok(gyre_task_remove(tasks, "k"));
    assert_int_equal(gyre_task_move(tasks, "k", 0), -ENOENT);
}

static void move_self(struct probe *probe) {
    probe->action = NULL;
    require_ok(gyre_task_move(tasks, "k", GYRE_SEC(10)));
}

static void set_self_twice(struct probe *probe) {
    probe->action = NULL;
    require_ok(gyre_task_set(tasks, "k", TASK(probe, .delay = GYRE_SEC(5))));
    require_ok(gyre_task_set(tasks, "k", TASK(probe, .delay = GYRE_SEC(10))));
}

static void add_self(struct probe *probe) {
    probe->action = NULL;
    require_ok(gyre_task_remove(tasks, "k"));
    require_ok(gyre_task_add(tasks, "k", TASK(probe, .delay = GYRE_SEC(10))));
}

static void drain_self(struct probe *probe) {
    (void)probe;
    gyre_tasks_drain(tasks, record_drain, NULL);
}

static void free_set(struct probe *probe) {
    (void)probe;
    gyre_tasks_free(tasks);
}

static void add_self_twice(struct probe *probe) {
    add_self(probe);
    add_self(probe);
}

static void add_self_and_drain(struct probe *probe) {
    add_self(probe);
    drain_self(probe);
}

static void add_self_and_free_set(struct probe *probe) {
    add_self(probe);
    free_set(probe);
}

static void a_callback_changes_its_own_task_and_the_data_is_released_once(void **state) {
    (void)state;
    static const struct {
        void (*action)(struct probe *probe);
        int32_t times;
        unsigned runs;
        int last_second;
    } cases[] = {
        {remove_self, 1, 1, 1},     {remove_self, 3, 1, 1},        {move_self, 1, 2, 11},
        {move_self, 3, 3, 12},      {set_self_twice, 1, 2, 11},    {set_self_twice, 3, 2, 11},
        {add_self, 1, 2, 11},       {add_self, 3, 2, 11},          {drain_self, 1, 1, 1},
        {drain_self, 3, 1, 1},      {free_set, 1, 1, 1},           {free_set, 3, 1, 1},
        {add_self_twice, 1, 2, 11}, {add_self_and_drain, 1, 1, 1}, {add_self_and_free_set, 3, 1, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start();
        struct probe probe = {.action = cases[i].action};
        require_ok(
            gyre_task_add(tasks, "k", TASK(&probe, .delay = GYRE_SEC(1), .times = cases[i].times)));
        advance(60);
        assert_counts(probe, cases[i].runs, 1);
        assert_int_equal(probe.ran_at[probe.runs - 1], GYRE_SEC(cases[i].last_second));
        assert_false(gyre_loop_alive(loop));
        gyre_loop_free(loop);
    }
}

static void a_task_that_is_due_can_be_removed_by_an_earlier_one(void **state) {
    (void)state;
    start();
    struct probe first = {.action = remove_self}, second = {0};
    require_ok(gyre_task_add(tasks, "first", TASK(&first, .delay = GYRE_SEC(1))));
    require_ok(gyre_task_add(tasks, "k", TASK(&second, .delay = GYRE_SEC(1))));
    advance(1);
    assert_counts(first, 1, 1);
    assert_counts(second, 0, 1);
    gyre_loop_free(loop);
}

/* ---- Freeing ---- */

static void release_and_call_back(void *data) {
    record_release(data);
    assert_int_equal(gyre_task_add(tasks, "late", TASK(data, .times = 1)), -ECANCELED);
    assert_int_equal(gyre_task_remove(tasks, "filed"), -ENOENT);
}

static void freeing_the_set_or_the_loop_releases_tasks_in_every_state(void **state) {
    (void)state;
    for (int variant = 0; variant < 4; variant++) {
        start();
        struct probe probe = {0};
        gyre_task_options *task = TASK(&probe, .delay = GYRE_SEC(1));
        task->release = release_and_call_back;
        require_ok(gyre_task_add(tasks, "filed", task));
        require_ok(gyre_task_add(tasks, "removed", task));
        if (variant & 1) {
            advance(0);
        }
        require_ok(gyre_task_add(tasks, "new", task));
        require_ok(gyre_task_remove(tasks, "removed"));
        if (variant & 2) {
            gyre_tasks_free(tasks);
            assert_counts(probe, 0, 3);
            require_ok(gyre_loop_run(loop));
        }
        gyre_loop_free(loop);
        assert_counts(probe, 0, 3);
    }
}

static void release_and_free_set(void *data) {
    if (((struct probe *)data)->releases++ == 0) {
        gyre_tasks_free(tasks);
    }
}

static void a_release_may_free_the_set(void **state) {
    (void)state;
    for (int ending = 0; ending < 3; ending++) {
        start();
        struct probe probe = {0};
        gyre_task_options *task = TASK(&probe, .delay = GYRE_SEC(1));
        task->release = release_and_free_set;
        require_ok(gyre_task_add(tasks, "a", task));
        require_ok(gyre_task_add(tasks, "b", task));
        if (ending == 0) {
            require_ok(gyre_task_remove(tasks, "a"));
            advance(2);
        } else if (ending == 1) {
            gyre_tasks_drain(tasks, NULL, NULL);
        }
        gyre_loop_free(loop);
        assert_counts(probe, 0, 2);
    }
}

static void release_and_try_a_turn(void *data) {
    record_release(data);
    assert_int_equal(gyre_loop_step(loop, 0), -EBUSY);
}

static void a_release_inside_a_drain_or_a_free_cannot_run_the_loop(void **state) {
    (void)state;
    start();
    struct probe probe = {0};
    gyre_task_options *task = TASK(&probe, .delay = GYRE_SEC(1));
    task->release = release_and_try_a_turn;
    require_ok(gyre_task_add(tasks, "drained", task));
    gyre_tasks_drain(tasks, NULL, NULL);
    require_ok(gyre_task_add(tasks, "freed", task));
    gyre_tasks_free(tasks);
    assert_counts(probe, 0, 2);
    require_ok(gyre_loop_run(loop));
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_delay_rounds_up_to_a_tick),
        cmocka_unit_test(runs_n_times_or_for_ever_without_drift),
        cmocka_unit_test(a_busy_loop_skips_periods_without_counting_them),
        cmocka_unit_test(a_moved_and_then_removed_task_never_runs),
        cmocka_unit_test(bad_arguments_are_refused_and_release_nothing),
        cmocka_unit_test(the_cap_limits_pending_tasks_and_the_backlog),
        cmocka_unit_test(jitter_spreads_delays_and_periods_within_its_bounds),
        cmocka_unit_test(a_drained_id_is_handed_back_once_and_can_be_set_again),
        cmocka_unit_test(a_callback_changes_its_own_task_and_the_data_is_released_once),
        cmocka_unit_test(a_task_that_is_due_can_be_removed_by_an_earlier_one),
        cmocka_unit_test(freeing_the_set_or_the_loop_releases_tasks_in_every_state),
        cmocka_unit_test(a_release_may_free_the_set),
        cmocka_unit_test(the_loops_own_removals_are_released_in_one_turn),
        cmocka_unit_test(a_release_inside_a_drain_or_a_free_cannot_run_the_loop),
    };
    return RUN_SUITE(tests);
}
