/* The epoll backend: turns readiness into completions by making the system call itself. */
#include "base/fd.h"
#include "base/list.h"
#include "base/ns.h"
#include "loop/backend/backend.h"
#include "loop/intake.h"
#include "loop/backend/readiness.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

_Static_assert(EPOLLIN == POLLIN && EPOLLOUT == POLLOUT && EPOLLERR == POLLERR &&
                   EPOLLHUP == POLLHUP && EPOLLRDHUP == POLLRDHUP,
               "epoll uses poll's bits");

struct epoll {
    struct gyre__backend base;
    struct gyre__intake intake;
    size_t next_event, event_count;
    struct epoll_event events[GYRE__BATCH_EVENTS];
};

static struct epoll *epoll_of(struct gyre__backend *backend) {
    return GYRE__OWNER(backend, struct epoll, base);
}

static uint32_t interest_for(unsigned wanted) {
    uint32_t interest = gyre__poll_bits(wanted);
    if (wanted & (GYRE__DATA | GYRE__CLIENTS)) {
        return interest | EPOLLIN; /* level-triggered, so one call for each event is enough */
    }
    return wanted & GYRE__EDGE ? interest | EPOLLET : interest;
}

static int update(struct gyre__backend *backend, struct gyre__handle *handle) {
    if (handle->wanted == handle->polled) {
        return 0;
    }
    int operation = EPOLL_CTL_MOD;
    if (handle->polled == 0) {
        operation = EPOLL_CTL_ADD;
    } else if (handle->wanted == 0) {
        operation = EPOLL_CTL_DEL;
    }
    struct epoll_event event = {.events = interest_for(handle->wanted), .data.u64 = handle->id};
    if (epoll_ctl(backend->fd, operation, handle->fd, &event) < 0) {
        return -errno;
    }
    handle->polled = handle->wanted;
    return 0;
}

static void forget(struct gyre__backend *backend, struct gyre__handle *handle) {
    (void)backend;
    (void)handle;
}

static bool holds_input(struct gyre__backend *backend, const struct gyre__handle *handle) {
    (void)backend;
    (void)handle;
    return false;
}

static bool receives(const struct gyre__handle *handle) {
    (void)handle;
    return false;
}

static void limit_share(struct gyre__backend *backend, size_t most) {
    epoll_of(backend)->intake.quota = most;
}

static void count_input(struct gyre__backend *backend, size_t len) {
    epoll_of(backend)->intake.bytes += len;
}

static bool busy(struct gyre__backend *backend) {
    return epoll_of(backend)->next_event < epoll_of(backend)->event_count;
}

static int nothing_to_do(struct gyre__backend *backend) {
    (void)backend;
    return 0;
}

static int wait_for_events(struct gyre__backend *backend, gyre_ns timeout) {
    struct epoll *epoll = epoll_of(backend);
    if (busy(backend)) {
        return 0; /* those that the last batch left out go first */
    }
    gyre_ns milliseconds = gyre__ns_after(timeout, GYRE_MS(1) - 1) / GYRE_MS(1);
    int count = epoll_wait(backend->fd, epoll->events, GYRE__BATCH_EVENTS,
                           milliseconds > INT_MAX ? -1 : (int)milliseconds);
    epoll->next_event = 0;
    epoll->event_count = count < 0 ? 0 : (size_t)count;
    return count < 0 && errno != EINTR ? -errno : 0;
}

static void serve(struct epoll *epoll, struct gyre__handle *handle, uint32_t bits) {
    if (handle->wanted & GYRE__CLIENTS) {
        gyre__intake_accept(&epoll->intake, handle);
    } else if (bits & (EPOLLIN | EPOLLERR | EPOLLHUP)) {
        (void)gyre__intake_receive(&epoll->intake, handle, 0);
    }
    /* Last, because only `ready` may free its handle. */
    unsigned events = gyre__readiness(bits, handle->wanted);
    if (events != 0) {
        handle->type->ready(handle, events);
    }
}

static size_t dispatch(struct gyre__backend *backend) {
    struct epoll *epoll = epoll_of(backend);
    gyre__intake_begin_batch(&epoll->intake);
    for (; busy(backend) && gyre__intake_has_room(&epoll->intake); epoll->intake.events++) {
        const struct epoll_event *event = &epoll->events[epoll->next_event++];
        struct gyre__handle *handle = gyre__id_find(backend->handles, event->data.u64);
        if (handle) {
            serve(epoll, handle, event->events);
        }
    }
    return epoll->intake.events;
}

static void destroy(struct epoll *epoll) {
    gyre__intake_close(&epoll->intake);
    free(epoll);
}

static void close_backend(struct gyre__backend *backend) {
    close(backend->fd);
    destroy(epoll_of(backend));
}

static const struct gyre__backend_ops epoll_ops = {
    .start = nothing_to_do,
    .update = update,
    .send = gyre__send_directly,
    .forget = forget,
    .holds_input = holds_input,
    .receives = receives,
    .limit_share = limit_share,
    .count_input = count_input,
    .busy = busy,
    .wait = wait_for_events,
    .dispatch = dispatch,
    .submit = nothing_to_do,
    .close = close_backend,
};

int gyre__epoll_open(struct gyre__backend **out, const struct gyre__id_table *handles,
                     const gyre_loop_options *options) {
    struct epoll *epoll = calloc(1, sizeof *epoll);
    if (!epoll) {
        return -ENOMEM;
    }
    int error = gyre__intake_open(&epoll->intake, &epoll->base, options);
    int fd = error < 0 ? error : gyre__fd_made(epoll_create1(EPOLL_CLOEXEC));
    if (fd < 0) {
        destroy(epoll);
        return fd;
    }
    epoll->base = (struct gyre__backend){.ops = &epoll_ops, .handles = handles, .fd = fd};
    *out = &epoll->base;
    return 0;
}
