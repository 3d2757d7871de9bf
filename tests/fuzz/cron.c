/* Any text is refused, or is a schedule that has a next run, whatever the letter case. */
#include "fuzz.h"

int recipe_main(int argc, char **argv);
#define main recipe_main
#include "../../examples/recipes/cron.c" /* NOLINT(bugprone-suspicious-include) */
#undef main

static void check_schedule(const struct schedule *schedule) {
    for (int index = 0; index < FIELD_COUNT; index++) {
        uint64_t allowed =
            (UINT64_C(2) << fields[index].last) - (UINT64_C(1) << fields[index].first);
        must(schedule->values[index] != 0 && (schedule->values[index] & ~allowed) == 0);
    }
    time_t now = 1761438600; /* half an hour before the zone's clocks go back */
    time_t run = next_run(schedule, now);
    must(run > now && run % MINUTE == 0 && next_run(schedule, run - 1) == run);
}

static void check_text(char *text) {
    struct schedule schedule, shouted;
    const char *problem = parse_schedule(&schedule, text);
    for (char *each = text; *each; each++) {
        *each = (char)toupper((unsigned char)*each);
    }
    must(parse_schedule(&shouted, text) == problem);
    if (!problem) {
        must(memcmp(schedule.values, shouted.values, sizeof schedule.values) == 0);
        check_schedule(&schedule);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    must(setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1) == 0);
    tzset();
    char *text = text_of(data, size);
    check_text(text);
    free(text);
    return 0;
}
