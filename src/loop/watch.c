/* Watchers of other people's descriptors.
 *
 * Each watches its own duplicate. The owner may close the original, and its number may be reused,
 * before the loop hears of it; by that number epoll would then remove, and io_uring arm, a watch
 * on some other file. */
#include "base/invalid.h"
#include "loop/loop.h"

#include <gyre/watch.h>

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

_Static_assert((int)GYRE_WATCH_READ == GYRE__READABLE && (int)GYRE_WATCH_WRITE == GYRE__WRITABLE &&
                   (int)GYRE_WATCH_ERROR == GYRE__FAILED &&
                   (int)GYRE_WATCH_HANG_UP == GYRE__HUNG_UP,
               "events pass through unchanged");

#define REQUESTABLE ((unsigned)(GYRE_WATCH_READ | GYRE_WATCH_WRITE))

struct gyre_watch {
    struct gyre__handle handle;
    gyre_loop *loop;
    gyre_watch_fn *fn; /* NULL once stopped */
    void *data;
    int users_fd;
    unsigned events;
};

static gyre_watch *watch_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, gyre_watch, handle);
}

static void ready(struct gyre__handle *handle, unsigned events) {
    gyre_watch *watch = watch_of(handle);
    /* The backend hears of a change only at the end of the turn. */
    if (events & watch->events) {
        events &= watch->events | ~REQUESTABLE;
        GYRE__TIMED(watch->loop, "watcher", watch->fn,
                    watch->fn(watch, watch->users_fd, events, watch->data));
    }
}

static void destroy(struct gyre__handle *handle) {
    gyre__handle_remove(watch_of(handle)->loop, handle);
    close(handle->fd);
    free(watch_of(handle));
}

static void settle(struct gyre__handle *handle) {
    gyre_watch *watch = watch_of(handle);
    if (!watch->fn) {
        destroy(handle);
        return;
    }
    int error = gyre__handle_want(watch->loop, handle, watch->events);
    if (error < 0) {
        /* epoll refuses with EPERM what poll, and so io_uring, reports as always ready. */
        gyre__handle_unsettle(watch->loop, handle);
        ready(handle, error == -EPERM ? REQUESTABLE : REQUESTABLE | GYRE_WATCH_ERROR);
    }
}

static bool flush(struct gyre__handle *handle) {
    (void)gyre__handle_want(watch_of(handle)->loop, handle, watch_of(handle)->events);
    return false;
}

static const struct gyre__handle_type watch_type = {
    .name = "watcher",
    .ready = ready,
    .settle = settle,
    .flush = flush,
    .discard = destroy,
};

static const char bad_events[] = "events must be GYRE_WATCH_READ, GYRE_WATCH_WRITE, both or 0";

int gyre_watch_start(gyre_watch **out, gyre_loop *loop, int fd, unsigned events, gyre_watch_fn *fn,
                     void *data) {
    if (!fn || events & ~REQUESTABLE) {
        return gyre__invalid(fn ? bad_events : "fn must not be NULL");
    }
    /* Above standard error, which the owner may be about to close and reopen. */
    int duplicate = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (duplicate < 0) {
        return -errno;
    }
    gyre_watch *watch = malloc(sizeof *watch);
    int error = -ENOMEM;
    if (watch) {
        *watch =
            (gyre_watch){.loop = loop, .fn = fn, .data = data, .users_fd = fd, .events = events};
        error = gyre__handle_add(loop, &watch->handle, &watch_type, duplicate);
    }
    if (error < 0) {
        close(duplicate);
        free(watch);
        return error;
    }
    gyre__handle_set_active(loop, &watch->handle, true);
    gyre__handle_unsettle(loop, &watch->handle);
    if (out) {
        *out = watch;
    }
    return 0;
}

int gyre_watch_change(gyre_watch *watch, unsigned events) {
    if (events & ~REQUESTABLE) {
        return gyre__invalid(bad_events);
    }
    watch->events = events;
    gyre__handle_unsettle(watch->loop, &watch->handle);
    return 0;
}

void gyre_watch_set_background(gyre_watch *watch, bool background) {
    gyre__handle_set_background(watch->loop, &watch->handle, background);
}

void gyre_watch_stop(gyre_watch *watch) {
    if (watch) {
        watch->fn = NULL;
        gyre__handle_set_active(watch->loop, &watch->handle, false);
        (void)gyre_watch_change(watch, 0);
    }
}
