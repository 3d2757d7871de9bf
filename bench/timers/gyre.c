#include "timers/contender.h"

#include <gyre/gyre.h>

enum {
    START,
    START_AT
};

const char *const contender_variants[] = {[START] = "start", [START_AT] = "start_at", NULL};
const char contender_variants_help[] = "start, or start_at, which counts from the turn's time";

static gyre_loop *loop;
static gyre_timer *timers;
static bool counts_from_call;

static void on_timer(gyre_loop *owner, gyre_timer *timer) {
    (void)owner;
    contender_note(timer->data);
}

void contender_open(size_t variant, bool will_sleep) {
    (void)will_sleep;
    counts_from_call = variant == START;
    bench_check(gyre_loop_new(&loop, NULL), "gyre_loop_new");
}

void contender_make_timers(size_t count) {
    timers = bench_allocate(count, sizeof *timers);
    for (size_t i = 0; i < count; i++) {
        gyre_timer_init(&timers[i], on_timer, contender_data(i));
    }
}

void contender_start(const struct batch *batch) {
    if (counts_from_call) {
        for (size_t i = 0; i < batch->count; i++) {
            gyre_timer_start(loop, &timers[batch->timers[i]], GYRE_US(batch->delays_us[i]));
        }
        return;
    }
    gyre_ns now = gyre_loop_now(loop);
    for (size_t i = 0; i < batch->count; i++) {
        gyre_timer_start_at(loop, &timers[batch->timers[i]], now + GYRE_US(batch->delays_us[i]));
    }
}

void contender_extend(const struct batch *batch) {
    contender_start(batch);
}

void contender_replace(const struct batch *batch) {
    gyre_ns now = gyre_loop_now(loop);
    for (size_t i = 0; i < batch->count; i++) {
        gyre_timer *timer = &timers[batch->timers[i]];
        gyre_timer_stop(loop, timer);
        if (counts_from_call) {
            gyre_timer_start(loop, timer, GYRE_US(batch->delays_us[i]));
        } else {
            gyre_timer_start_at(loop, timer, now + GYRE_US(batch->delays_us[i]));
        }
    }
}

void contender_turn(bool wait) {
    bench_check(gyre_loop_step(loop, wait ? GYRE_NEVER : 0), "gyre_loop_step");
}

void contender_serve(void (*work)(void)) {
    contender_turn(false);
    work();
}
