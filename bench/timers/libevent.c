#include "timers/contender.h"

#include <event2/event.h>
#include <event2/event_struct.h>

enum {
    HEAP,
    COMMON
};

const char *const contender_variants[] = {[HEAP] = "heap", [COMMON] = "common", NULL};
const char contender_variants_help[] = "heap, or common: common timeouts, in whole seconds";

static struct event_base *base;
static struct event *timers;

/* A base allows only 256 common timeouts, so that variant rounds delays up to whole seconds. */
static bool uses_common;
static const struct timeval *common[CONTENDER_MAX_DELAY_SEC + 1];

static void on_timer(evutil_socket_t fd, short events, void *data) {
    (void)fd;
    (void)events;
    ++*(size_t *)data;
}

void contender_open(size_t variant, bool will_sleep) {
    struct event_config *config = event_config_new();
    /* The default clock is cheaper, but moves in steps of several milliseconds. */
    event_config_set_flag(config, will_sleep ? EVENT_BASE_FLAG_PRECISE_TIMER : 0);
    base = event_base_new_with_config(config);
    event_config_free(config);
    if (!base) {
        bench_fail("event_base_new failed");
    }
    uses_common = variant == COMMON;
    for (int seconds = 0; uses_common && seconds <= CONTENDER_MAX_DELAY_SEC; seconds++) {
        common[seconds] = event_base_init_common_timeout(base, &(struct timeval){seconds, 0});
    }
}

void contender_make_timers(size_t count) {
    timers = bench_allocate(count, sizeof *timers);
    for (size_t i = 0; i < count; i++) {
        evtimer_assign(&timers[i], base, on_timer, &contender_fired);
    }
}

static void add_all(evutil_socket_t fd, short events, void *data) {
    (void)fd;
    (void)events;
    const struct batch *batch = data;
    for (size_t i = 0; i < batch->count; i++) {
        uint32_t us = batch->delays_us[i];
        struct timeval exact = {us / 1000000, us % 1000000};
        event_add(&timers[batch->timers[i]],
                  uses_common ? common[(us + 999999) / 1000000] : &exact);
    }
    event_base_loopbreak(base);
}

/* libevent caches the time only inside a callback. */
void contender_start(const struct batch *batch) {
    struct event inside;
    evtimer_assign(&inside, base, add_all, (void *)batch);
    event_active(&inside, EV_TIMEOUT, 0);
    contender_turn(false);
}

void contender_extend(const struct batch *batch) {
    contender_start(batch);
}

void contender_cancel(const struct batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        event_del(&timers[batch->timers[i]]);
    }
}

void contender_turn(bool wait) {
    if (event_base_loop(base, EVLOOP_ONCE | (wait ? 0 : EVLOOP_NONBLOCK)) < 0) {
        bench_fail("event_base_loop failed");
    }
}
