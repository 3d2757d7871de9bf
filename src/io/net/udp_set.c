#include "io/net/udp_set.h"
#include "base/lesser.h"
#include "loop/backend/epoll_set.h"
#include "loop/reminder.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static struct gyre__udp_set *set_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, struct gyre__udp_set, handle);
}

static void ready(struct gyre__handle *handle, unsigned events) {
    (void)events;
    const struct gyre__udp_set *set = set_of(handle);
    struct gyre__epoll_set_event batch[GYRE__EPOLL_SET_BATCH];
    size_t count = gyre__epoll_set_collect(batch, handle->fd);
    for (size_t i = 0; i < count; i++) {
        uint64_t quota =
            gyre__lesser(GYRE__DATAGRAMS_PER_TURN / count, GYRE__LARGEST_DATAGRAM_QUOTA);
        set->serve(set->loop, batch[i].id, batch[i].bits, (size_t)quota);
    }
}

static void settle(struct gyre__handle *handle) {
    gyre__reminder_want(set_of(handle)->loop, &set_of(handle)->reminder, GYRE__READABLE);
}

static bool flush(struct gyre__handle *handle) {
    settle(handle);
    return false;
}

static void discard(struct gyre__handle *handle) {
    struct gyre__udp_set *set = set_of(handle);
    gyre_timer_stop(set->loop, &set->reminder);
    gyre__handle_remove(set->loop, handle);
    close(handle->fd);
    free(set);
}

static const struct gyre__handle_type set_type = {
    .ready = ready,
    .settle = settle,
    .flush = flush,
    .discard = discard,
};

static int attach(gyre_loop *loop, gyre__udp_serve_fn *serve, int fd) {
    struct gyre__udp_set *set = malloc(sizeof *set);
    int error = set ? gyre__handle_add(loop, &set->handle, &set_type, fd) : -ENOMEM;
    if (error != 0) {
        free(set);
        close(fd);
        return error;
    }
    set->loop = loop;
    set->serve = serve;
    gyre__reminder_init(loop, &set->reminder, &set->handle);
    gyre__loop_attach(loop, GYRE__ATTACHED_DATAGRAMS, &set->handle);
    /* Active in the background, so that waiting to settle does not keep the loop alive. */
    gyre__handle_set_background(loop, &set->handle, true);
    gyre__handle_set_active(loop, &set->handle, true);
    gyre__handle_unsettle(loop, &set->handle);
    return 0;
}

int gyre__udp_set_get(struct gyre__udp_set **out, gyre_loop *loop, gyre__udp_serve_fn *serve) {
    if (!gyre__loop_attached(loop, GYRE__ATTACHED_DATAGRAMS)) {
        int fd = gyre__epoll_set_open();
        int error = fd < 0 ? fd : attach(loop, serve, fd);
        if (error < 0) {
            return error;
        }
    }
    *out = set_of(gyre__loop_attached(loop, GYRE__ATTACHED_DATAGRAMS));
    return 0;
}
