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

static bool keeps_loop_alive(const struct gyre__handle *handle) {
    return handle->active && !handle->background;
}

void gyre__handle_set_active(gyre_loop *loop, struct gyre__handle *handle, bool active) {
    loop->keepers -= keeps_loop_alive(handle);
    handle->active = active;
    loop->keepers += keeps_loop_alive(handle);
}

void gyre__handle_set_background(gyre_loop *loop, struct gyre__handle *handle, bool background) {
    loop->keepers -= keeps_loop_alive(handle);
    handle->background = background;
    loop->keepers += keeps_loop_alive(handle);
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
    while (*cursor < loop->handles.used) {
        struct gyre__handle *handle = loop->handles.slots[(*cursor)++].object;
        if (handle && (!type || handle->type == type)) {
            return handle;
        }
    }
    return NULL;
}

size_t gyre__handles_settle(gyre_loop *loop) {
    size_t count = 0;
    for (int pass = 0; pass < SETTLE_PASSES && loop->first_unsettled; pass++) {
        struct gyre__handle *next = loop->first_unsettled;
        loop->first_unsettled = NULL;
        loop->unsettled_end = &loop->first_unsettled;
        while (next) {
            struct gyre__handle *handle = next;
            next = handle->next_unsettled;
            handle->unsettled = false;
            handle->type->settle(handle);
            count++;
        }
    }
    return count;
}

void gyre__handles_flush(gyre_loop *loop) {
    for (struct gyre__handle *handle = loop->first_unsettled; handle;
         handle = handle->next_unsettled) {
        if (handle->type->flush) {
            (void)handle->type->flush(handle);
        }
    }
}
