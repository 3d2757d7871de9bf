#include "loop/loop.h"

static gyre_ns real_time(void) {
    return gyre__clock_read(&(struct gyre__clock){.id = CLOCK_MONOTONIC});
}

void gyre_loop_on_slow(gyre_loop *loop, gyre_ns threshold, gyre_slow_fn *hook) {
    loop->slow.hook = hook;
    loop->slow.threshold = threshold;
}

struct gyre__timed gyre__timed_start(struct gyre__slow_watch *watch, const char *kind,
                                     gyre_any_fn *fn) {
    struct gyre__timed timed = {watch, kind, fn, real_time(), watch->nested};
    watch->nested = 0;
    return timed;
}

/* A callback is not blamed for those inside it, as on_data is inside a filter, nor for the hook. */
void gyre__timed_stop(struct gyre__timed timed) {
    struct gyre__slow_watch *watch = timed.watch;
    gyre_ns took = real_time() - timed.began - watch->nested;
    if (watch->hook && took > watch->threshold) {
        watch->hook(GYRE__OWNER(watch, gyre_loop, slow), timed.kind, timed.fn, took);
    }
    watch->nested = timed.outer_nested + real_time() - timed.began;
}
