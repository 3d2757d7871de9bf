/* The loop's register of handles, and the end-of-turn work on them. */
#include "loop/loop.h"

#include <assert.h>
#include <errno.h>

/* Settling runs callbacks, which unsettle more. A few passes finish the usual chains, such as one
 * side of a proxy closing the other; an endless one goes on next turn. */
enum {
    SETTLE_PASSES = 4
};

int gyre__handle_add(gyre_loop *loop, struct gyre__handle *handle,
                     const struct gyre__handle_type *type, int fd) {
    if (loop->freeing) {
        return -ECANCELED;
    }
    *handle = (struct gyre__handle){.type = type, .fd = fd};
    return gyre__id_add(&handle->id, &loop->handles, handle);
}

void gyre__handle_remove(gyre_loop *loop, struct gyre__handle *handle) {
    assert(!handle->unsettled || loop->freeing);
    gyre__handle_set_active(loop, handle, false);
    gyre__handle_forget_fd(loop, handle);
    gyre__id_remove(&loop->handles, handle->id);
}

void gyre__handle_set_active(gyre_loop *loop, struct gyre__handle *handle, bool active) {
    loop->keepers -= gyre__handle_keeps_loop_alive(handle);
    handle->active = active;
    loop->keepers += gyre__handle_keeps_loop_alive(handle);
}

void gyre__handle_set_background(gyre_loop *loop, struct gyre__handle *handle, bool background) {
    loop->keepers -= gyre__handle_keeps_loop_alive(handle);
    handle->background = background;
    loop->keepers += gyre__handle_keeps_loop_alive(handle);
}

int gyre__handle_want(gyre_loop *loop, struct gyre__handle *handle, unsigned wanted) {
    handle->wanted = (uint8_t)wanted;
    return loop->backend->ops->update(loop->backend, handle);
}

void gyre__handle_forget_fd(gyre_loop *loop, struct gyre__handle *handle) {
    if (handle->fd >= 0 && loop->backend) {
        (void)gyre__handle_want(loop, handle, 0);
        loop->backend->ops->forget(loop->backend, handle);
    }
}

struct gyre__handle *gyre__handle_next(const gyre_loop *loop, const struct gyre__handle_type *type,
                                       uint32_t *cursor) {
    struct gyre__handle *handle;
    do {
        handle = gyre__id_next(&loop->handles, cursor);
    } while (handle && type && handle->type != type);
    return handle;
}

bool gyre__handles_await_settling(const gyre_loop *loop) {
    const struct gyre__handle *handle = loop->unsettled.first;
    while (handle && handle->active && handle->background) {
        handle = handle->next_unsettled;
    }
    return handle != NULL;
}

static void settle_first(gyre_loop *loop) {
    struct gyre__unsettled *queue = &loop->unsettled;
    struct gyre__handle *handle = queue->first;
    queue->first = handle->next_unsettled;
    if (--queue->count == 0) {
        queue->end = &queue->first;
    }
    queue->arrears -= queue->arrears > 0;

    bool had_spent_quota = handle->quota_spent;
    uint64_t id = handle->id;
    handle->unsettled = handle->quota_spent = false;
    handle->type->settle(handle);
    if (had_spent_quota && (handle = gyre__id_find(&loop->handles, id)) && handle->fd >= 0) {
        (void)loop->backend->ops->update(loop->backend, handle);
    }
}

size_t gyre__handles_settle(gyre_loop *loop) {
    struct gyre__unsettled *queue = &loop->unsettled;
    if (queue->arrears == 0) {
        queue->arrears = queue->count;
    }
    if (queue->spent > GYRE__SETTLE_BUDGET / 2) {
        queue->spent = GYRE__SETTLE_BUDGET / 2; /* or heavy timers could leave nothing, for ever */
    }
    size_t count = 0;
    for (int pass = 0; pass < SETTLE_PASSES; pass++) {
        for (size_t left = queue->count; left > 0 && queue->spent < GYRE__SETTLE_BUDGET; left--) {
            settle_first(loop);
            queue->spent++;
            count++;
        }
    }
    queue->spent = 0;
    return count;
}

static bool flush(gyre_loop *loop, size_t budget) {
    struct gyre__unsettled *queue = &loop->unsettled;
    bool moved = false;
    for (struct gyre__handle *handle = queue->first; handle && queue->spent < budget;
         handle = handle->next_unsettled) {
        if (handle->type->flush && handle->type->flush(handle)) {
            moved = true;
        }
        queue->spent++;
    }
    queue->spent = 0;
    return moved;
}

void gyre__handles_flush_batch(gyre_loop *loop) {
    (void)flush(loop, GYRE__SETTLE_BUDGET);
}

bool gyre__handles_flush_all(gyre_loop *loop) {
    return flush(loop, SIZE_MAX);
}
