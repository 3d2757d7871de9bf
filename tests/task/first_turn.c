/* Named tasks that are added before the loop's first turn, or before their set's. */
#include "support/suite.h"

#include <string.h>

static gyre_loop *loop;
static gyre_tasks *tasks;

static void start(gyre_clock clock) {
    loop = new_loop_with((gyre_loop_options){.clock = clock, .tick = GYRE_US(10)});
    require_ok(gyre_tasks_new(&tasks, loop, NULL));
}

static void append_id(gyre_tasks *set, const char *id, void *text) {
    (void)set;
    ((char *)text)[strlen(text)] = *id;
}

static void add(const char *id, gyre_ns delay, void *text) {
    gyre_task_options task = {.fn = append_id, .data = text, .delay = delay};
    require_ok(gyre_task_add(tasks, id, &task));
}

static void tasks_added_before_a_late_first_turn_run_in_it_by_deadline(void **state) {
    (void)state;
    start(GYRE_CLOCK_MONOTONIC);
    char order[4] = "";
    gyre_ns later;
    add("b", GYRE_MS(20), order);
    add("a", 1, order);
    bool a_is_sooner = gyre_task_remaining(&later, tasks, "b") == 0 && later > GYRE_MS(1);
    real_sleep(GYRE_MS(21));
    require_ok(gyre_loop_step(loop, 0));
    assert_int_equal(strlen(order), 2);
    assert_true(order[0] == 'a' || !a_is_sooner); /* this thread may have been held up */
    gyre_loop_free(loop);
}

static void add_second(gyre_loop *unused, void *text) {
    (void)unused;
    add("b", GYRE_SEC(1), text);
}

static void a_task_added_in_the_first_turn_does_not_overtake_earlier_ones(void **state) {
    (void)state;
    start(GYRE_CLOCK_VIRTUAL);
    char order[4] = "";
    add("a", GYRE_SEC(1), order);
    require_ok(gyre_loop_post(loop, add_second, order));
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
    assert_string_equal(order, "ab");
    gyre_loop_free(loop);
}

static void a_set_made_after_the_first_turn_uses_the_wheel_at_once(void **state) {
    (void)state;
    start(GYRE_CLOCK_VIRTUAL);
    require_ok(gyre_loop_step(loop, 0));
    require_ok(gyre_tasks_new(&tasks, loop, NULL));
    char order[4] = "";
    add("a", 0, order);
    require_ok(gyre_loop_step(loop, 0));
    assert_string_equal(order, "a");
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_added_before_a_late_first_turn_run_in_it_by_deadline),
        cmocka_unit_test(a_task_added_in_the_first_turn_does_not_overtake_earlier_ones),
        cmocka_unit_test(a_set_made_after_the_first_turn_uses_the_wheel_at_once),
    };
    return RUN_SUITE(tests);
}
