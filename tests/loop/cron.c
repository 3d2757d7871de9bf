/* The cron recipe on the virtual clock. tests/examples/test_cron.py checks its calendar. The zones
 * here are POSIX rules, so no zone files are needed. */
#include "support/suite.h"

int recipe_main(int argc, char **argv);
#define main recipe_main
#include "../../examples/recipes/cron.c" /* NOLINT(bugprone-suspicious-include) */
#undef main

#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"

struct rig {
    gyre_loop *loop;
    struct cron cron;
    char *lines;
    size_t size;
};

static gyre_ns utc(int month, int day, int hour) {
    struct tm date = {.tm_year = 2025 - 1900, .tm_mon = month - 1, .tm_mday = day, .tm_hour = hour};
    return GYRE_SEC(timegm(&date));
}

static void rig_start(struct rig *rig, const char *zone, const char *schedule, gyre_ns wall_time) {
    require_ok(setenv("TZ", zone, 1));
    rig->cron = (struct cron){.work = print_time, .data = open_memstream(&rig->lines, &rig->size)};
    require(rig->cron.data);
    require(!parse_schedule(&rig->cron.schedule, schedule));
    rig->loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(gyre_loop_set_wall_time(rig->loop, wall_time));
    cron_start(rig->loop, &rig->cron);
}

static void step_to(struct rig *rig, gyre_ns wall_time) {
    require_ok(gyre_loop_set_wall_time(rig->loop, wall_time));
    require_ok(gyre_loop_advance(rig->loop, 0));
}

static void expect_within(struct rig *rig, int hours, const char *lines) {
    require_ok(gyre_loop_advance(rig->loop, GYRE_SEC(hours * HOUR)));
    gyre_loop_free(rig->loop);
    require_ok(fclose(rig->cron.data));
    assert_string_equal(rig->lines, lines);
    free(rig->lines);
}

static void a_fixed_time_runs_once_a_day_across_both_changes(void **state) {
    (void)state;
    struct rig rig;
    rig_start(&rig, BERLIN, "30 2 * * *", utc(3, 29, 12));
    expect_within(&rig, 48, "2025-03-30 03:00:00 +0200\n2025-03-31 02:30:00 +0200\n");
    rig_start(&rig, BERLIN, "30 2 * * *", utc(10, 25, 12));
    expect_within(&rig, 48, "2025-10-26 02:30:00 +0200\n2025-10-27 02:30:00 +0100\n");
}

static void an_hourly_schedule_runs_each_hour_across_both_changes(void **state) {
    (void)state;
    struct rig rig;
    rig_start(&rig, BERLIN, "30 * * * *", utc(3, 30, 0));
    expect_within(&rig, 2, "2025-03-30 01:30:00 +0100\n2025-03-30 03:30:00 +0200\n");
    rig_start(&rig, BERLIN, "30 * * * *", utc(10, 26, 0));
    expect_within(&rig, 2, "2025-10-26 02:30:00 +0200\n2025-10-26 02:30:00 +0100\n");
}

static void a_start_in_the_second_of_a_repeated_hour_does_not_run_again(void **state) {
    (void)state;
    struct rig rig;
    rig_start(&rig, BERLIN, "30 2 * * *", utc(10, 26, 1));
    expect_within(&rig, 25, "2025-10-27 02:30:00 +0100\n");
}

static void days_stepped_over_are_one_run_and_a_short_step_back_repeats_none(void **state) {
    (void)state;
    struct rig rig;
    rig_start(&rig, "UTC0", "0 3 * * *", utc(6, 1, 12));
    step_to(&rig, utc(6, 10, 4));
    step_to(&rig, utc(6, 10, 2));
    expect_within(&rig, 26, "2025-06-10 04:00:00 +0000\n2025-06-11 03:00:00 +0000\n");
}

static void a_date_that_was_far_ahead_for_a_moment_silences_nothing(void **state) {
    (void)state;
    struct rig rig;
    rig_start(&rig, "UTC0", "30 * * * *", utc(1, 1, 12));
    step_to(&rig, utc(12, 31, 12));
    step_to(&rig, utc(1, 1, 12));
    expect_within(&rig, 1, "2025-12-31 12:00:00 +0000\n2025-01-01 12:30:00 +0000\n");
}

static void a_change_of_zone_moves_the_next_run(void **state) {
    (void)state;
    struct rig rig;
    rig_start(&rig, "UTC0", "0 3 * * *", utc(6, 1, 0));
    require_ok(setenv("TZ", BERLIN, 1));
    expect_within(&rig, 4, "2025-06-01 03:00:00 +0200\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fixed_time_runs_once_a_day_across_both_changes),
        cmocka_unit_test(an_hourly_schedule_runs_each_hour_across_both_changes),
        cmocka_unit_test(a_start_in_the_second_of_a_repeated_hour_does_not_run_again),
        cmocka_unit_test(days_stepped_over_are_one_run_and_a_short_step_back_repeats_none),
        cmocka_unit_test(a_date_that_was_far_ahead_for_a_moment_silences_nothing),
        cmocka_unit_test(a_change_of_zone_moves_the_next_run),
    };
    return RUN_SUITE(tests);
}
