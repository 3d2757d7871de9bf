/* Named tasks on the wall clock, which is the virtual one here. */
#include "support/suite.h"

#include <errno.h>

#define HOURS(n) GYRE_SEC((n)*3600)

static gyre_loop *loop;
static gyre_tasks *tasks;
static size_t runs;
static gyre_ns ran_at;

static void record_run(gyre_tasks *set, const char *id, void *data) {
    (void)id;
    (void)data;
    runs++;
    ran_at = gyre_loop_wall_time(gyre_tasks_loop(set));
}

static void step_clock_to(gyre_ns wall_time) {
    require_ok(gyre_loop_set_wall_time(loop, wall_time));
    require_ok(gyre_loop_advance(loop, 0));
}

static void start(void) {
    runs = 0;
    loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(gyre_tasks_new(&tasks, loop, NULL));
    step_clock_to(HOURS(100));
}

static int add(gyre_task_options task) {
    task.fn = record_run;
    return gyre_task_add(tasks, "id", &task);
}

static gyre_ns remaining(void) {
    gyre_ns left;
    require_ok(gyre_task_remaining(&left, tasks, "id"));
    return left;
}

static void a_task_waits_for_its_time_however_the_clock_is_set(void **state) {
    (void)state;
    start();
    require_ok(add((gyre_task_options){.wall_time = HOURS(103), .jitter = 0.5}));
    step_clock_to(HOURS(90));
    require_ok(gyre_loop_advance(loop, HOURS(5)));
    assert_int_equal(remaining(), HOURS(8));
    step_clock_to(HOURS(102));
    assert_true(runs == 0 && gyre_loop_alive(loop));
    require_ok(gyre_loop_advance(loop, HOURS(2)));
    assert_true(runs == 1 && ran_at == HOURS(103) && !gyre_loop_alive(loop));

    require_ok(add((gyre_task_options){.wall_time = HOURS(1)}));
    require_ok(gyre_loop_advance(loop, 0));
    assert_int_equal(runs, 2);
    gyre_loop_free(loop);
}

static void steps_neither_multiply_nor_repeat_periodic_runs(void **state) {
    (void)state;
    start();
    require_ok(add((gyre_task_options){
        .wall_time = HOURS(101), .period = HOURS(1), .times = GYRE_TASK_FOREVER}));
    step_clock_to(HOURS(110.5));
    assert_true(runs == 1 && remaining() == HOURS(0.5));
    step_clock_to(HOURS(120));
    assert_true(runs == 2 && remaining() == HOURS(1));
    step_clock_to(HOURS(115));
    require_ok(gyre_loop_advance(loop, HOURS(7.5)));
    assert_true(runs == 4 && ran_at == HOURS(122));
    gyre_loop_free(loop);
}

static void *move_two_hours_on(void *error) {
    *(int *)error = gyre_task_move(tasks, "id", HOURS(2));
    return NULL;
}

static void a_move_takes_the_task_off_the_wall_clock(void **state) {
    (void)state;
    start();
    require_ok(add((gyre_task_options){.wall_time = HOURS(101)}));
    int error;
    join_thread(start_thread(move_two_hours_on, &error));
    step_clock_to(HOURS(200)); /* the timer fires before the loop sees the move */
    assert_true(error == 0 && runs == 0 && remaining() == HOURS(2));
    require_ok(gyre_loop_advance(loop, HOURS(2)));
    assert_int_equal(runs, 1);
    gyre_loop_free(loop);
}

static void save(gyre_tasks *set, const char *id, const gyre_task_options *task, void *saved) {
    (void)set;
    (void)id;
    *(gyre_task_options *)saved = *task;
}

static void a_walk_shows_the_wall_time(void **state) {
    (void)state;
    start();
    require_ok(add((gyre_task_options){.wall_time = HOURS(101)}));
    gyre_task_options saved = {0};
    gyre_tasks_walk(tasks, save, &saved);
    assert_true(saved.wall_time == HOURS(101) && saved.delay == 0);
    gyre_loop_free(loop);
}

static void a_task_has_one_start(void **state) {
    (void)state;
    start();
    assert_int_equal(add((gyre_task_options){.wall_time = 1, .delay = 1}), -EINVAL);
    assert_int_equal(add((gyre_task_options){.wall_time = -1}), -EINVAL);
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_task_waits_for_its_time_however_the_clock_is_set),
        cmocka_unit_test(steps_neither_multiply_nor_repeat_periodic_runs),
        cmocka_unit_test(a_move_takes_the_task_off_the_wall_clock),
        cmocka_unit_test(a_walk_shows_the_wall_time),
        cmocka_unit_test(a_task_has_one_start),
    };
    return RUN_SUITE(tests);
}
