/* Does something on a cron schedule in local time, which TZ may set: here it prints the time.
 * Usage: cron SCHEDULE [YEAR]      With a year, it lists that year's runs and ends.
 *
 *   cron '0,30 9-17 * * Mon-Fri'
 *
 * The fields are minute, hour, day of month, month and day of week (0 or 7 is Sunday). Each is a
 * list, with commas, of `*`, values and ranges, any of which may have a step: 0-30/10. Months and
 * days of the week have English names, whole or of three letters, in any letter case. As in cron, a
 * day must match both of its fields if either begins with `*`, and otherwise just one of them.
 *
 * When daylight saving begins or ends, a schedule that has all 24 hours goes on by the clock: a
 * repeated hour runs twice, and a skipped one not at all. Any other runs a repeated time the first
 * time only, and makes up for skipped times with one run, as the clocks jump.
 *
 * Runs that are missed during a suspend, or that a step of the clock passes over, become one run,
 * at once. A step back repeats no run, unless it is of over three hours: that corrects a date. */
#include <gyre/gyre.h>

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum {
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
};

/* ---- Reading a schedule ---- */

enum {
    MINUTES,
    HOURS,
    DAYS,
    MONTHS,
    WEEKDAYS,
    FIELD_COUNT,
};

struct schedule {
    uint64_t values[FIELD_COUNT]; /* a bit for each */
    bool either_day_field;
};

static const struct field {
    int first, last;
    const char *names[13];
    const char *expected;
} fields[FIELD_COUNT] = {
    {0, 59, {0}, "minutes are from 0 to 59"},
    {0, 23, {0}, "hours are from 0 to 23"},
    {1, 31, {0}, "days of the month are from 1 to 31"},
    {1,
     12,
     {"january", "february", "march", "april", "may", "june", "july", "august", "september",
      "october", "november", "december"},
     "months are from 1 to 12, or jan to dec"},
    {0,
     6,
     {"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"},
     "days of the week are from 0 to 7, or sun to sat"},
};

static bool has(const struct schedule *schedule, int field, int value) {
    return schedule->values[field] >> value & 1;
}

static bool take(const char **text, char wanted) {
    bool found = **text == wanted;
    *text += found;
    return found;
}

static void skip_spaces(const char **text) {
    while (isspace((unsigned char)**text)) {
        ++*text;
    }
}

/* Returns -1 if there is no digit, and at most 999. */
static int read_number(const char **text) {
    int number = -1;
    for (; isdigit((unsigned char)**text); ++*text) {
        number = number < 100 ? (number < 0 ? 0 : 10 * number) + (**text - '0') : 999;
    }
    return number;
}

static int read_value(const char **text, const struct field *field) {
    size_t length = 0;
    while (isalpha((unsigned char)(*text)[length])) {
        length++;
    }
    for (int i = 0; field->names[i]; i++) {
        const char *name = field->names[i];
        if ((length == 3 || length == strlen(name)) && strncasecmp(*text, name, length) == 0) {
            *text += length;
            return field->first + i;
        }
    }
    return read_number(text);
}

/* Adds one item of a list. Returns NULL, or what is wrong. */
static const char *read_item(struct schedule *schedule, int index, const char **text) {
    const struct field *field = &fields[index];
    int from = field->first, to = field->last, highest = field->last + (index == WEEKDAYS);
    if (!take(text, '*')) {
        from = read_value(text, field);
        if (take(text, '-')) {
            to = read_value(text, field);
        } else if (**text != '/' || from > to) { /* 5/15 is 5-59/15 */
            to = from;
        }
    }
    if (from < field->first || from > highest || to < field->first || to > highest) {
        return field->expected;
    }
    if (index == WEEKDAYS && from > 0 && to == 0) { /* as in fri-sun */
        to = 7;
    }
    if (from > to) {
        return "a range must go upwards: write 22-2 as 22-23,0-2";
    }
    int step = take(text, '/') ? read_number(text) : 1;
    if (step < 1 || step > field->last - field->first + 1) {
        return "a step is from 1 to the number of values that its field has";
    }
    for (int value = from; value <= to; value += step) {
        unsigned bit = (unsigned)value % (index == WEEKDAYS ? 7 : 64);
        schedule->values[index] |= UINT64_C(1) << bit;
    }
    return **text && **text != ',' && !isspace((unsigned char)**text) ? field->expected : NULL;
}

/* Every date falls on every day of the week in some year. */
static bool ever_runs(const struct schedule *schedule) {
    static const int month_lengths[] = {31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    for (int month = 1; month <= 12; month++) {
        uint64_t days = (UINT64_C(2) << month_lengths[month - 1]) - 1;
        if (has(schedule, MONTHS, month) && (schedule->values[DAYS] & days)) {
            return true;
        }
    }
    return schedule->either_day_field;
}

/* Returns NULL, or what is wrong. */
static const char *parse_schedule(struct schedule *schedule, const char *text) {
    static const char five[] =
        "a schedule has five fields: minute, hour, day of month, month and day of week";
    *schedule = (struct schedule){.either_day_field = true};
    for (int index = 0; index < FIELD_COUNT; index++) {
        skip_spaces(&text);
        if (*text == '\0' || *text == '@') {
            return five;
        }
        if (*text == '*' && (index == DAYS || index == WEEKDAYS)) {
            schedule->either_day_field = false;
        }
        for (bool more = true; more; more = take(&text, ',')) {
            if (isspace((unsigned char)*text)) {
                return "a list has no space after its commas";
            }
            const char *problem = read_item(schedule, index, &text);
            if (problem) {
                return problem;
            }
        }
    }
    skip_spaces(&text);
    if (*text) {
        return five;
    }
    return ever_runs(schedule) ? NULL : "none of those months has such a day";
}

/* ---- Finding the next run ----
 *
 * A `shown` time is what local clocks show, in seconds since they showed 1970. mktime could turn it
 * into a moment, but for one that is skipped or repeated its answer differs between C libraries. */

static bool is_the_day(const struct schedule *schedule, const struct tm *date) {
    bool of_month = has(schedule, DAYS, date->tm_mday);
    bool of_week = has(schedule, WEEKDAYS, date->tm_wday);
    return has(schedule, MONTHS, date->tm_mon + 1) &&
           (schedule->either_day_field ? of_month || of_week : of_month && of_week);
}

/* The first shown time after this one that the schedule names. */
static time_t next_match(const struct schedule *schedule, time_t shown) {
    for (int unit = MINUTE;;) {
        shown += unit - shown % unit;
        struct tm date;
        gmtime_r(&shown, &date);
        if (!is_the_day(schedule, &date)) {
            unit = DAY;
        } else if (!has(schedule, HOURS, date.tm_hour)) {
            unit = HOUR;
        } else if (!has(schedule, MINUTES, date.tm_min)) {
            unit = MINUTE;
        } else {
            return shown;
        }
    }
}

/* How many seconds local time is ahead of UTC at that moment. */
static time_t offset_at(time_t moment) {
    struct tm local;
    return localtime_r(&moment, &local) ? local.tm_gmtoff : 0;
}

static time_t least(time_t a, time_t b) {
    return a < b ? a : b;
}

/* The first moment after `now` at which a match runs, or 0. */
static time_t run_for(const struct schedule *schedule, time_t shown, time_t now) {
    bool every_hour = schedule->values[HOURS] == (1 << 24) - 1;
    time_t before = offset_at(shown - DAY), after = offset_at(shown + DAY);
    bool by_before = offset_at(shown - before) == before;
    bool by_after = offset_at(shown - after) == after;
    time_t run = 0;
    if (by_before && (shown - before > now || !every_hour)) {
        run = shown - before;
    } else if (by_after) {
        run = shown - after;
    } else if (!by_before && !every_hour) { /* skipped, so find the jump */
        for (run = shown - after; run < shown - before && offset_at(run) == before;) {
            run += MINUTE;
        }
    }
    return run > now ? run : 0;
}

/* Where the clocks go back, a later match can run first, so this looks at all that could: from
 * now by the offset that is to come, up to the best run by the offset that was. */
static time_t next_run(const struct schedule *schedule, time_t now) {
    time_t shown = now + least(offset_at(now), offset_at(now + DAY)), best = 0;
    while (best == 0 || shown < best + offset_at(best - DAY)) {
        shown = next_match(schedule, shown);
        time_t run = run_for(schedule, shown, now);
        if (run != 0) {
            best = best == 0 ? run : least(best, run);
        }
    }
    return best;
}

/* ---- On the loop ---- */

struct cron {
    struct schedule schedule;
    void (*work)(time_t now, void *data);
    void *data;
    time_t last_run, due;
    gyre_timer timer, review;
};

static time_t wall_seconds(const gyre_loop *loop) {
    return (time_t)(gyre_loop_wall_time(loop) / GYRE_SEC(1));
}

static void plan(gyre_loop *loop, struct cron *cron, time_t now) {
    tzset(); /* the zone may have been changed */
    bool stepped_back = cron->last_run > now && cron->last_run - now <= 3 * HOUR;
    cron->due = next_run(&cron->schedule, stepped_back ? cron->last_run : now);
    gyre_timer_start_wall(loop, &cron->timer, GYRE_SEC(cron->due));
}

static void on_due(gyre_loop *loop, gyre_timer *timer) {
    struct cron *cron = timer->data;
    cron->last_run = wall_seconds(loop);
    plan(loop, cron, cron->last_run);
    cron->work(cron->last_run, cron->data);
}

/* Without this, a date that was a year ahead for a moment would put the next run off for a year. */
static void on_review(gyre_loop *loop, gyre_timer *timer) {
    struct cron *cron = timer->data;
    time_t now = wall_seconds(loop);
    if (now < cron->due) {
        plan(loop, cron, now);
    }
}

/* Call it with the first three fields set, and the rest zero. To end, stop both timers. */
static void cron_start(gyre_loop *loop, struct cron *cron) {
    gyre_timer_init(&cron->timer, on_due, cron);
    gyre_timer_init(&cron->review, on_review, cron);
    gyre_timer_repeat(loop, &cron->review, GYRE_SEC(MINUTE), GYRE_SEC(MINUTE));
    plan(loop, cron, wall_seconds(loop));
}

/* ---- The program ---- */

static void print_time(time_t moment, void *stream) {
    struct tm local;
    char text[64];
    if (localtime_r(&moment, &local) && strftime(text, sizeof text, "%F %T %z", &local) > 0) {
        (void)fprintf(stream, "%s\n", text);
    }
}

static const char *list_year(const struct schedule *schedule, const char *text) {
    char *rest;
    long year = strtol(text, &rest, 10);
    if (*rest || year < 1980 || year > (sizeof(time_t) < 8 ? 2036 : 2200)) {
        return "the year is not a number, or is out of range";
    }
    tzset();
    time_t run = timegm(&(struct tm){.tm_year = (int)year - 1900, .tm_mday = 1}) - DAY;
    for (struct tm local = {0}; local.tm_year + 1900 <= year;) {
        run = next_run(schedule, run);
        if (localtime_r(&run, &local) && local.tm_year + 1900 == year) {
            print_time(run, stdout);
        }
    }
    return fflush(stdout) == 0 && !ferror(stdout) ? NULL : "cannot write the output";
}

static const char *run_for_ever(struct cron *cron) {
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    gyre_loop *loop;
    int error = gyre_loop_new(&loop, NULL);
    if (error == 0) {
        cron_start(loop, cron);
        error = gyre_loop_run(loop);
        gyre_loop_free(loop);
    }
    return error < 0 ? gyre_strerror(error) : NULL;
}

int main(int argc, char **argv) {
    struct cron cron = {.work = print_time, .data = stdout};
    const char *problem = argc == 2 || argc == 3
                              ? parse_schedule(&cron.schedule, argv[1])
                              : "usage: cron SCHEDULE [YEAR], with the schedule in quotes";
    if (!problem) {
        problem = argc == 3 ? list_year(&cron.schedule, argv[2]) : run_for_ever(&cron);
    }
    if (problem) {
        (void)fprintf(stderr, "%s\n", problem);
    }
    return problem ? EXIT_FAILURE : EXIT_SUCCESS;
}
