/* Does something every day at 03:00 local time, which TZ may set. Usage: daily
 *
 * A repeating timer will not do: some days have 23 hours or 25, and the clock may be set. So each
 * run works out the next. Where 03:00 comes twice, the first counts. Where it is skipped, the run
 * is when it would have been without the change. Runs that are missed during a suspend, or that a
 * step of the clock passes over, become one run, at once. */
#include <gyre/gyre.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    DAY = 24 * 60 * 60,
    RUN_AT = 3 * 60 * 60, /* seconds after midnight */
};

/* How many seconds local time is ahead of UTC at that moment. */
static time_t offset_at(time_t moment) {
    struct tm local;
    return localtime_r(&moment, &local) ? local.tm_gmtoff : 0;
}

/* When local clocks show `shown`, in seconds since they showed 1970. mktime would do, but for a
 * time that is skipped or repeated its answer differs between C libraries, and even calls. */
static time_t moment_showing(time_t shown) {
    time_t by_old_offset = shown - offset_at(shown - DAY);
    time_t offset = offset_at(by_old_offset);
    return offset_at(shown - offset) == offset ? shown - offset : by_old_offset;
}

static void start_for_next_run(gyre_loop *loop, gyre_timer *timer) {
    tzset(); /* the zone may have been changed */
    time_t now = (time_t)(gyre_loop_wall_time(loop) / GYRE_SEC(1));
    time_t shown = (now / DAY - 1) * DAY + RUN_AT;
    while (moment_showing(shown) <= now) {
        shown += DAY;
    }
    gyre_timer_start_wall(loop, timer, GYRE_SEC(moment_showing(shown)));
}

/* The timer's data is the stream to write to. */
static void run_daily(gyre_loop *loop, gyre_timer *timer) {
    time_t now = (time_t)(gyre_loop_wall_time(loop) / GYRE_SEC(1));
    start_for_next_run(loop, timer);

    struct tm local;
    char text[64];
    if (localtime_r(&now, &local) && strftime(text, sizeof text, "%F %T %z", &local) > 0) {
        (void)fprintf(timer->data, "%s\n", text);
        (void)fflush(timer->data);
    }
}

int main(void) {
    gyre_loop *loop;
    int error = gyre_loop_new(&loop, NULL);
    if (error == 0) {
        gyre_timer timer;
        gyre_timer_init(&timer, run_daily, stdout);
        start_for_next_run(loop, &timer);
        error = gyre_loop_run(loop);
        gyre_loop_free(loop);
    }
    if (error < 0) {
        (void)fprintf(stderr, "cannot run a loop: %s\n", gyre_strerror(error));
    }
    return error < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
