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
static void (*serving)(void); /* the work of contender_serve */

/* A base allows only 256 common timeouts, so that variant rounds delays up to whole seconds. */
static bool uses_common;
static const struct timeval *common[CONTENDER_MAX_DELAY_SEC + 1];

static void on_timer(evutil_socket_t fd, short events, void *data) {
    (void)fd;
    (void)events;
    contender_note(data);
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
        evtimer_assign(&timers[i], base, on_timer, contender_data(i));
    }
}

static inline void add(struct event *timer, uint32_t us) {
    struct timeval exact = {us / 1000000, us % 1000000};
    event_add(timer, uses_common ? common[(us + 999999) / 1000000] : &exact);
}

/* libevent caches the time only inside a callback. */
static void call_inside(event_callback_fn callback, void *data) {
    struct event inside;
    evtimer_assign(&inside, base, callback, data);
    event_active(&inside, EV_TIMEOUT, 0);
    contender_turn(false);
}

static void add_all(const struct batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        add(&timers[batch->timers[i]], batch->delays_us[i]);
    }
}

static void add_all_and_leave(evutil_socket_t fd, short events, void *batch) {
    (void)fd;
    (void)events;
    add_all(batch);
    event_base_loopbreak(base);
}

void contender_start(const struct batch *batch) {
    if (serving) {
        add_all(batch);
    } else {
        call_inside(add_all_and_leave, (void *)batch);
    }
}

void contender_extend(const struct batch *batch) {
    contender_start(batch);
}

void contender_replace(const struct batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        event_del(&timers[batch->timers[i]]);
        add(&timers[batch->timers[i]], batch->delays_us[i]);
    }
}

static void serve(evutil_socket_t fd, short events, void *data) {
    (void)fd;
    (void)events;
    (void)data;
    serving();
}

void contender_serve(void (*work)(void)) {
    serving = work;
    call_inside(serve, NULL);
    serving = NULL;
}

void contender_turn(bool wait) {
    if (event_base_loop(base, EVLOOP_ONCE | (wait ? 0 : EVLOOP_NONBLOCK)) < 0) {
        bench_fail("event_base_loop failed");
    }
}
