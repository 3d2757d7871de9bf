#include "base/ns.h"
#include "loop/loop.h"

#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* The wheel advances by the clock, so the timerfd is never read. */
static void alarm_rang(struct gyre__handle *handle, unsigned events) {
    (void)events;
    GYRE__OWNER(handle, struct gyre__clock, alarm)->alarm_time = GYRE_NEVER;
}

static const struct gyre__handle_type alarm_type = {.ready = alarm_rang};

int gyre__clock_open(gyre_loop *loop) {
    struct gyre__clock *clock = &loop->clock;
    clock->is_virtual = loop->options.clock == GYRE_CLOCK_VIRTUAL;
    if (clock->is_virtual) {
        return 0;
    }
    clock->id = loop->options.clock == GYRE_CLOCK_BOOTTIME ? CLOCK_BOOTTIME : CLOCK_MONOTONIC;
    clock->alarm_time = GYRE_NEVER;
    int fd = timerfd_create(clock->id, TFD_NONBLOCK | TFD_CLOEXEC);
    if (fd < 0) {
        return -errno;
    }
    int error = gyre__handle_add(loop, &clock->alarm, &alarm_type, fd);
    return error < 0 ? error : gyre__handle_want(loop, &clock->alarm, GYRE__READABLE | GYRE__EDGE);
}

void gyre__clock_close(struct gyre__clock *clock) {
    if (clock->alarm.type) {
        close(clock->alarm.fd);
    }
}

void gyre__clock_wake_by(struct gyre__clock *clock, gyre_ns time) {
    /* An alarm that is too early costs one needless turn; moving it later would cost a system
     * call every time that a timeout is renewed. */
    if (clock->is_virtual || clock->alarm_time <= time) {
        return;
    }
    clock->alarm_time = time;
    struct itimerspec setting = {.it_value = gyre__ns_to_timespec(time)};
    timerfd_settime(clock->alarm.fd, TFD_TIMER_ABSTIME, &setting, NULL);
}
