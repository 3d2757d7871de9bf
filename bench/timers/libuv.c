#include "timers/contender.h"

#include <uv.h>

const char *const contender_variants[] = {"heap", NULL};
const char contender_variants_help[] = "heap";

static uv_loop_t loop;
static uv_timer_t *timers;

static void on_timer(uv_timer_t *timer) {
    contender_note(timer->data);
}

void contender_open(size_t variant, bool will_sleep) {
    (void)variant;
    (void)will_sleep;
    bench_check(uv_loop_init(&loop), "uv_loop_init");
}

void contender_make_timers(size_t count) {
    timers = bench_allocate(count, sizeof *timers);
    for (size_t i = 0; i < count; i++) {
        uv_timer_init(&loop, &timers[i]);
        timers[i].data = contender_data(i);
    }
}

void contender_start(const struct batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        uv_timer_start(&timers[batch->timers[i]], on_timer, (batch->delays_us[i] + 999) / 1000, 0);
    }
}

void contender_extend(const struct batch *batch) {
    contender_start(batch);
}

void contender_replace(const struct batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        uv_timer_t *timer = &timers[batch->timers[i]];
        uv_timer_stop(timer);
        uv_timer_start(timer, on_timer, (batch->delays_us[i] + 999) / 1000, 0);
    }
}

void contender_turn(bool wait) {
    uv_run(&loop, wait ? UV_RUN_ONCE : UV_RUN_NOWAIT);
}

void contender_serve(void (*work)(void)) {
    contender_turn(false);
    work();
}
