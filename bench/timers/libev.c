#include "timers/contender.h"

#include <ev.h>

enum {
    HEAP,
    LAZY
};

const char *const contender_variants[] = {[HEAP] = "heap", [LAZY] = "lazy", NULL};
const char contender_variants_help[] = "heap, or lazy: extending only notes the new deadline";

/* The idiom of libev's manual: the callback finds out that it is early, and starts over. */
struct lazy_timer {
    ev_timer timer;
    ev_tstamp deadline;
};

static struct ev_loop *loop;
static bool is_lazy;
static ev_timer *timers;
static struct lazy_timer *lazy_timers;

static ev_timer *timer_at(size_t number) {
    return is_lazy ? &lazy_timers[number].timer : &timers[number];
}

static void on_timer(struct ev_loop *owner, ev_timer *timer, int events) {
    (void)owner;
    (void)events;
    contender_note(timer->data);
}

static void on_lazy_timer(struct ev_loop *owner, ev_timer *timer, int events) {
    ev_tstamp left = ((struct lazy_timer *)timer)->deadline - ev_now(owner);
    if (left > 0) {
        ev_timer_set(timer, left, 0);
        ev_timer_start(owner, timer);
    } else {
        on_timer(owner, timer, events);
    }
}

void contender_open(size_t variant, bool will_sleep) {
    (void)will_sleep;
    is_lazy = variant == LAZY;
    loop = ev_loop_new(EVBACKEND_EPOLL);
    if (!loop) {
        bench_fail("ev_loop_new failed");
    }
}

void contender_make_timers(size_t count) {
    if (is_lazy) {
        lazy_timers = bench_allocate(count, sizeof *lazy_timers);
    } else {
        timers = bench_allocate(count, sizeof *timers);
    }
    for (size_t i = 0; i < count; i++) {
        ev_timer *timer = timer_at(i);
        ev_init(timer, is_lazy ? on_lazy_timer : on_timer);
        timer->data = contender_data(i);
    }
}

static inline void start(size_t number, ev_tstamp delay) {
    ev_timer *timer = timer_at(number);
    ev_timer_set(timer, delay, 0);
    ev_timer_start(loop, timer);
    if (is_lazy) {
        lazy_timers[number].deadline = ev_now(loop) + delay;
    }
}

void contender_start(const struct batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        start(batch->timers[i], batch->delays_us[i] * 1e-6);
    }
}

void contender_extend(const struct batch *batch) {
    if (is_lazy) {
        ev_tstamp now = ev_now(loop);
        for (size_t i = 0; i < batch->count; i++) {
            lazy_timers[batch->timers[i]].deadline = now + batch->delays_us[i] * 1e-6;
        }
        return;
    }
    /* ev_timer_again adjusts the heap in place, which beats a stop and a start. */
    for (size_t i = 0; i < batch->count; i++) {
        ev_timer *timer = &timers[batch->timers[i]];
        timer->repeat = batch->delays_us[i] * 1e-6;
        ev_timer_again(loop, timer);
        timer->repeat = 0;
    }
}

void contender_replace(const struct batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        ev_timer_stop(loop, timer_at(batch->timers[i]));
        start(batch->timers[i], batch->delays_us[i] * 1e-6);
    }
}

void contender_turn(bool wait) {
    ev_run(loop, wait ? EVRUN_ONCE : EVRUN_NOWAIT);
}

void contender_serve(void (*work)(void)) {
    contender_turn(false);
    work();
}
