#include "base/fd.h"
#include "base/ns.h"
#include "loop/loop.h"

#include <sys/timerfd.h>
#include <unistd.h>

/* The wheel advances by the clock, so the timerfd is never read. */
static void alarm_rang(struct gyre__handle *handle, unsigned events) {
    (void)events;
    GYRE__OWNER(handle, struct gyre__alarm, handle)->time = GYRE_NEVER;
}

static const struct gyre__handle_type alarm_type = {.ready = alarm_rang};

/* After a failure it may be called again. */
static int open_alarm(gyre_loop *loop, struct gyre__alarm *alarm, clockid_t id) {
    if (!alarm->handle.type) {
        int fd = gyre__fd_made(timerfd_create(id, TFD_NONBLOCK | TFD_CLOEXEC));
        if (fd < 0) {
            return fd;
        }
        int error = gyre__handle_add(loop, &alarm->handle, &alarm_type, fd);
        if (error < 0) {
            alarm->handle.type = NULL;
            close(fd);
            return error;
        }
    }
    return gyre__handle_want(loop, &alarm->handle, GYRE__READABLE | GYRE__EDGE);
}

static void close_alarm(struct gyre__alarm *alarm) {
    if (alarm->handle.type) {
        close(alarm->handle.fd);
    }
}

static void set_alarm(struct gyre__alarm *alarm, gyre_ns time) {
    alarm->time = time;
    gyre_ns latest = sizeof(time_t) < sizeof(gyre_ns) ? GYRE_SEC(INT32_MAX) : GYRE_NEVER;
    struct itimerspec setting = {.it_value = gyre__ns_to_timespec(gyre__ns_min(time, latest))};
    timerfd_settime(alarm->handle.fd, TFD_TIMER_ABSTIME, &setting, NULL);
}

/* An alarm that is too early costs one needless turn; moving it later would cost a system call
 * every time that a timeout is renewed. */
static bool needs_setting(const struct gyre__clock *clock, const struct gyre__alarm *alarm,
                          gyre_ns time) {
    return !clock->is_virtual && !gyre__alarm_rings_by(alarm, time);
}

int gyre__clock_open(gyre_loop *loop) {
    struct gyre__clock *clock = &loop->clock;
    clock->is_virtual = loop->options.clock == GYRE_CLOCK_VIRTUAL;
    clock->id = loop->options.clock == GYRE_CLOCK_BOOTTIME ? CLOCK_BOOTTIME : CLOCK_MONOTONIC;
    /* The boot clock also counts a suspend, which the counter may not. */
    bool follows_counter = loop->options.clock == GYRE_CLOCK_MONOTONIC;
    clock->bound.window = follows_counter ? gyre__counter_window() : 0;
    clock->alarm.time = GYRE_NEVER;
    clock->wall_alarm.time = GYRE_NEVER;
    return clock->is_virtual ? 0 : open_alarm(loop, &clock->alarm, clock->id);
}

void gyre__clock_close(struct gyre__clock *clock) {
    close_alarm(&clock->alarm);
    close_alarm(&clock->wall_alarm);
}

gyre_ns gyre__clock_renew_bound(struct gyre__clock *clock) {
    if (clock->bound.window == 0) {
        return gyre__clock_read(clock);
    }
    clock->bound.counter = gyre__read_counter();
    clock->bound.time = gyre__clock_read(clock) + GYRE__BOUND_MARGIN;
    return clock->bound.time;
}

gyre_ns gyre__clock_read_wall(const struct gyre__clock *clock) {
    if (!clock->is_virtual) {
        return gyre__clock_read(&(struct gyre__clock){.id = CLOCK_REALTIME});
    }
    gyre_ns offset = clock->virtual_wall_offset; /* first, so that the sum is not negative */
    gyre_ns time;
    bool overflows = __builtin_add_overflow(gyre__clock_read(clock), offset, &time);
    return gyre__ns_min(overflows ? GYRE_NEVER : time, GYRE_NEVER - 1);
}

gyre_ns gyre__clock_wall_reached(const struct gyre__clock *clock, gyre_ns wall_time) {
    if (clock->is_virtual) {
        return wall_time;
    }
    struct timespec coarse;
    clock_gettime(CLOCK_REALTIME_COARSE, &coarse);
    return gyre__ns_min(wall_time, gyre__ns_after(GYRE_SEC(coarse.tv_sec), GYRE_SEC(1) - 1));
}

void gyre__clock_wake_by(struct gyre__clock *clock, gyre_ns time) {
    if (needs_setting(clock, &clock->alarm, time)) {
        set_alarm(&clock->alarm, time);
    }
}

/* The kernel keeps an absolute time on this clock through every step and suspend, so there is no
 * need to be told of them. */
void gyre__clock_wake_by_wall(gyre_loop *loop, gyre_ns time) {
    struct gyre__alarm *alarm = &loop->clock.wall_alarm;
    if (needs_setting(&loop->clock, alarm, time) && open_alarm(loop, alarm, CLOCK_REALTIME) == 0) {
        set_alarm(alarm, time);
    }
}
