/* Delayed calls. */
#include "loop/probe.h"

#include <errno.h>

struct errand {
    uint64_t id;
    size_t calls, releases;
    gyre_ns time;
};

static void run_errand(gyre_loop *loop, void *data) {
    struct errand *errand = data;
    assert_int_equal(errand->releases, 0);
    assert_int_equal(gyre_call_cancel(loop, errand->id), -ENOENT);
    errand->calls++;
    errand->time = gyre_loop_now(loop);
}

static void release_errand(void *data) {
    ((struct errand *)data)->releases++;
}

static void plan(struct errand *errand, gyre_loop *loop, gyre_ns delay) {
    *errand = (struct errand){0};
    require_ok(gyre_call_after(&errand->id, loop, delay, run_errand, errand, release_errand));
    assert_int_not_equal(errand->id, 0);
}

static void a_call_runs_once_at_its_time_and_is_then_released(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct errand errands[100];
    for (size_t i = 0; i < COUNT_OF(errands); i++) {
        plan(&errands[i], loop, GYRE_SEC((gyre_ns)i));
    }
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1000)));
    assert_false(gyre_loop_alive(loop));
    for (size_t i = 0; i < COUNT_OF(errands); i++) {
        assert_true(errands[i].calls == 1 && errands[i].releases == 1);
        assert_int_equal(errands[i].time, GYRE_SEC((gyre_ns)i));
    }
    gyre_loop_free(loop);
}

static void a_cancelled_call_is_released_by_the_loop_without_waiting_for_it(void **state) {
    (void)state;
    static const gyre_ns delays[] = {0, GYRE_NEVER};
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    for (size_t i = 0; i < COUNT_OF(delays); i++) {
        struct errand errand;
        plan(&errand, loop, delays[i]);
        require_ok(gyre_call_cancel(loop, errand.id));
        assert_int_equal(gyre_call_cancel(loop, errand.id), -ENOENT);
        assert_int_equal(errand.releases, 0);
        require_ok(gyre_loop_run(loop));
        assert_true(errand.calls == 0 && errand.releases == 1);
    }
    gyre_loop_free(loop);
}

static void an_old_or_made_up_id_cancels_nothing(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    size_t calls = 0;
    uint64_t old;
    require_ok(gyre_call_after(&old, loop, 0, count_call, &calls, NULL));
    require_ok(gyre_call_cancel(loop, old));
    assert_false(gyre_loop_alive(loop));
    struct errand errand;
    plan(&errand, loop, 0);
    const uint64_t wrong[] = {old, 0, errand.id + 1, UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_int_equal(gyre_call_cancel(loop, wrong[i]), -ENOENT);
    }
    require_ok(gyre_loop_run(loop));
    assert_true(calls == 0 && errand.calls == 1);
    gyre_loop_free(loop);
}

static void a_refused_call_leaves_the_data_with_the_caller(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    size_t releases = 0;
    uint64_t id = 7;
    assert_int_equal(gyre_call_after(&id, loop, 0, NULL, &releases, count_release), -EINVAL);
    gyre_loop_free(loop);
    assert_true(id == 7 && releases == 0);
}

static void freeing_the_loop_releases_every_call_once_and_makes_none(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct errand errands[3];
    plan(&errands[0], loop, 0);
    plan(&errands[1], loop, GYRE_SEC(1));
    plan(&errands[2], loop, GYRE_SEC(1));
    require_ok(gyre_call_cancel(loop, errands[2].id));
    gyre_loop_free(loop);
    for (size_t i = 0; i < COUNT_OF(errands); i++) {
        assert_true(errands[i].calls == 0 && errands[i].releases == 1);
    }
}

static void a_background_call_does_not_keep_the_loop_going_but_its_release_does(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct errand errand;
    plan(&errand, loop, GYRE_NEVER);
    require_ok(gyre_call_set_background(loop, errand.id, true));
    assert_false(gyre_loop_alive(loop));
    require_ok(gyre_call_cancel(loop, errand.id));
    assert_int_equal(gyre_call_set_background(loop, errand.id, true), -ENOENT);
    require_ok(gyre_loop_run(loop));
    assert_true(errand.calls == 0 && errand.releases == 1);
    gyre_loop_free(loop);
}

struct reports {
    size_t count;
    const char *kinds[4];
    gyre_any_fn *functions[4];
};

static void note_report(gyre_loop *loop, const char *kind, gyre_any_fn *fn, gyre_ns took) {
    (void)took;
    struct reports *reports = gyre_loop_data(loop);
    require(reports->count < COUNT_OF(reports->kinds));
    reports->kinds[reports->count] = kind;
    reports->functions[reports->count++] = fn;
}

static void the_slow_hook_names_the_functions_of_the_user_and_no_other(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct reports reports = {0};
    gyre_loop_set_data(loop, &reports);
    gyre_loop_on_slow(loop, -1, note_report);
    struct errand errand;
    struct probe probe;
    plan(&errand, loop, 0);
    gyre_timer_start(loop, probe_timer(&probe, NULL, NULL), 0);
    require_ok(gyre_loop_run(loop));
    static const char *const kinds[] = {"call", "release", "timer"};
    gyre_any_fn *const functions[] = {(gyre_any_fn *)run_errand, (gyre_any_fn *)release_errand,
                                      (gyre_any_fn *)probe.timer.fn};
    assert_int_equal(reports.count, COUNT_OF(kinds));
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        assert_string_equal(reports.kinds[i], kinds[i]);
        assert_true(reports.functions[i] == functions[i]);
    }
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_runs_once_at_its_time_and_is_then_released),
        cmocka_unit_test(a_cancelled_call_is_released_by_the_loop_without_waiting_for_it),
        cmocka_unit_test(an_old_or_made_up_id_cancels_nothing),
        cmocka_unit_test(a_refused_call_leaves_the_data_with_the_caller),
        cmocka_unit_test(freeing_the_loop_releases_every_call_once_and_makes_none),
        cmocka_unit_test(a_background_call_does_not_keep_the_loop_going_but_its_release_does),
        cmocka_unit_test(the_slow_hook_names_the_functions_of_the_user_and_no_other),
    };
    return RUN_SUITE(tests);
}
