/* Delayed calls: a timer that the loop allocates, found by id. */
#include "base/invalid.h"
#include "loop/loop.h"

#include <errno.h>
#include <stdlib.h>

struct call {
    gyre_timer timer; /* first */
    gyre_loop_fn *fn; /* NULL once cancelled */
    gyre_release_fn *release;
    uint64_t id;
};

static void finish(gyre_loop *loop, gyre_timer *timer) {
    struct call *call = GYRE__OWNER(timer, struct call, timer);
    gyre__id_remove(&loop->calls, call->id);
    if (call->fn) {
        GYRE__TIMED(loop, "call", call->fn, call->fn(loop, timer->data));
    }
    if (call->release) {
        GYRE__TIMED(loop, "release", call->release, call->release(timer->data));
    }
    free(call);
}

int gyre_call_after(uint64_t *id, gyre_loop *loop, gyre_ns delay, gyre_loop_fn *fn, void *data,
                    gyre_release_fn *release) {
    if (!fn) {
        return gyre__invalid("fn must not be NULL");
    }
    if (loop->freeing) {
        return -ECANCELED;
    }
    struct call *call = malloc(sizeof *call);
    if (!call || gyre__id_add(&call->id, &loop->calls, call) < 0) {
        free(call);
        return -ENOMEM;
    }
    call->fn = fn;
    call->release = release;
    gyre__timer_init_internal(&call->timer, finish, data);
    gyre_timer_start(loop, &call->timer, delay);
    if (id) {
        *id = call->id;
    }
    return 0;
}

int gyre_call_cancel(gyre_loop *loop, uint64_t id) {
    struct call *call = gyre__id_find(&loop->calls, id);
    if (!call || !call->fn) {
        return -ENOENT;
    }
    call->fn = NULL;
    if (call->release) {
        gyre_timer_set_background(loop, &call->timer, false);
        gyre_timer_start(loop, &call->timer, 0); /* no callback runs inside a call */
    } else {
        gyre_timer_stop(loop, &call->timer);
        finish(loop, &call->timer);
    }
    return 0;
}

int gyre_call_set_background(gyre_loop *loop, uint64_t id, bool background) {
    struct call *call = gyre__id_find(&loop->calls, id);
    if (!call || !call->fn) {
        return -ENOENT;
    }
    gyre_timer_set_background(loop, &call->timer, background);
    return 0;
}

bool gyre__call_describe(struct gyre__timer_view *view, const gyre_timer *timer) {
    if (timer->fn != finish) {
        return false;
    }
    const struct call *call = (const struct call *)(const void *)timer;
    view->kind = "call";
    view->fn = (gyre_any_fn *)call->fn;
    view->timer = NULL;
    view->id = call->id;
    return call->fn != NULL;
}

void gyre__calls_clear(gyre_loop *loop) {
    struct call *call;
    for (uint32_t cursor = 0; (call = gyre__id_next(&loop->calls, &cursor));) {
        call->fn = NULL;
        gyre_timer_stop(loop, &call->timer);
        finish(loop, &call->timer);
    }
}
