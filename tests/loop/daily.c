/* The recipe for "every day at 03:00 local time", on the virtual clock. The zones are POSIX rules,
 * so no zone files are needed. */
#include "support/suite.h"

int recipe_main(void);
#define main recipe_main
#include "../../examples/recipes/daily.c" /* NOLINT(bugprone-suspicious-include) */
#undef main

#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
#define HELSINKI "EET-2EEST,M3.5.0/3,M10.5.0/4" /* skips 03:00, and has it twice */

struct rig {
    gyre_loop *loop;
    gyre_timer timer;
    char *lines;
    size_t size;
};

static gyre_ns noon_utc(int month, int day) {
    struct tm date = {.tm_year = 2025 - 1900, .tm_mon = month - 1, .tm_mday = day, .tm_hour = 12};
    return GYRE_SEC(timegm(&date));
}

static void rig_start(struct rig *rig, const char *zone, gyre_ns wall_time) {
    require_ok(setenv("TZ", zone, 1));
    FILE *stream = open_memstream(&rig->lines, &rig->size);
    require(stream);
    rig->loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(gyre_loop_set_wall_time(rig->loop, wall_time));
    gyre_timer_init(&rig->timer, run_daily, stream);
    start_for_next_run(rig->loop, &rig->timer);
}

/* The caller frees the result. */
static char *rig_finish_after(struct rig *rig, gyre_ns days) {
    require_ok(gyre_loop_advance(rig->loop, days * GYRE_SEC(DAY)));
    gyre_loop_free(rig->loop);
    require_ok(fclose(rig->timer.data));
    return rig->lines;
}

static void it_runs_once_a_day_across_both_changes(void **state) {
    (void)state;
    static const struct {
        const char *zone;
        int month, day;
        const char *lines;
    } cases[] = {
        {BERLIN, 3, 28,
         "2025-03-29 03:00:00 +0100\n2025-03-30 03:00:00 +0200\n2025-03-31 03:00:00 +0200\n"},
        {BERLIN, 10, 24,
         "2025-10-25 03:00:00 +0200\n2025-10-26 03:00:00 +0100\n2025-10-27 03:00:00 +0100\n"},
        {HELSINKI, 3, 28,
         "2025-03-29 03:00:00 +0200\n2025-03-30 04:00:00 +0300\n2025-03-31 03:00:00 +0300\n"},
        {HELSINKI, 10, 24,
         "2025-10-25 03:00:00 +0300\n2025-10-26 03:00:00 +0300\n2025-10-27 03:00:00 +0200\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig rig;
        rig_start(&rig, cases[i].zone, noon_utc(cases[i].month, cases[i].day));
        char *lines = rig_finish_after(&rig, 3);
        assert_string_equal(lines, cases[i].lines);
        free(lines);
    }
}

static void a_year_has_365_runs_at_three_east_and_west(void **state) {
    (void)state;
    static const char *const zones[] = {
        "UTC0",    BERLIN,  "PST8PDT,M3.2.0,M11.1.0",           "NZST-12NZDT,M9.5.0,M4.1.0/3",
        "LINT-14", "SST11", "LHST-10:30LHDT-11,M10.1.0,M4.1.0",
    };
    for (size_t i = 0; i < COUNT_OF(zones); i++) {
        struct rig rig;
        rig_start(&rig, zones[i], noon_utc(1, 1));
        char *lines = rig_finish_after(&rig, 365);
        size_t runs = 0;
        for (const char *at = lines; (at = strstr(at, " 03:00:00 ")); at++) {
            runs++;
        }
        assert_int_equal(runs, 365);
        assert_int_equal(strlen(lines), runs * strlen("2025-01-01 03:00:00 +0000\n"));
        free(lines);
    }
}

static void days_stepped_over_are_one_run_and_a_step_back_repeats_none(void **state) {
    (void)state;
    struct rig rig;
    rig_start(&rig, "UTC0", noon_utc(6, 1));
    require_ok(gyre_loop_set_wall_time(rig.loop, noon_utc(6, 10)));
    require_ok(gyre_loop_advance(rig.loop, 0));
    require_ok(gyre_loop_set_wall_time(rig.loop, noon_utc(6, 9)));
    char *lines = rig_finish_after(&rig, 2);
    assert_string_equal(lines, "2025-06-10 12:00:00 +0000\n2025-06-11 03:00:00 +0000\n");
    free(lines);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_runs_once_a_day_across_both_changes),
        cmocka_unit_test(a_year_has_365_runs_at_three_east_and_west),
        cmocka_unit_test(days_stepped_over_are_one_run_and_a_step_back_repeats_none),
    };
    return RUN_SUITE(tests);
}
