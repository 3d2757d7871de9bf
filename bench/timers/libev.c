#include "timers/contender.h"

#include <ev.h>

const char *const contender_variants[] = {"heap", NULL};
const char contender_variants_help[] = "heap";

static struct ev_loop *loop;
static ev_timer *timers;

static void on_timer(struct ev_loop *owner, ev_timer *timer, int events) {
    (void)owner;
    (void)events;
    ++*(size_t *)timer->data;
}

void contender_open(size_t variant, bool will_sleep) {
    (void)variant;
    (void)will_sleep;
    loop = ev_loop_new(EVBACKEND_EPOLL);
    if (!loop) {
        bench_fail("ev_loop_new failed");
    }
}

void contender_make_timers(size_t count) {
    timers = bench_allocate(count, sizeof *timers);
    for (size_t i = 0; i < count; i++) {
        ev_init(&timers[i], on_timer);
        timers[i].data = &contender_fired;
    }
}

void contender_start(const struct batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        ev_timer *timer = &timers[batch->timers[i]];
        ev_timer_set(timer, batch->delays_us[i] * 1e-6, 0);
        ev_timer_start(loop, timer);
    }
}

/* ev_timer_again adjusts the heap in place, which beats a stop and a start. */
void contender_extend(const struct batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        ev_timer *timer = &timers[batch->timers[i]];
        timer->repeat = batch->delays_us[i] * 1e-6;
        ev_timer_again(loop, timer);
    }
}

void contender_cancel(const struct batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        ev_timer_stop(loop, &timers[batch->timers[i]]);
    }
}

void contender_turn(bool wait) {
    ev_run(loop, wait ? EVRUN_ONCE : EVRUN_NOWAIT);
}
