/* The epoll backend: it reports readiness, and leaves the reading to the loop. */
#include "base/fd.h"
#include "base/list.h"
#include "base/ns.h"
#include "loop/backend/backend.h"
#include "loop/backend/readiness.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

_Static_assert(EPOLLIN == POLLIN && EPOLLOUT == POLLOUT && EPOLLERR == POLLERR &&
                   EPOLLHUP == POLLHUP && EPOLLRDHUP == POLLRDHUP,
               "epoll uses poll's bits");

enum {
    EVENTS_PER_WAIT = 256
};

struct epoll {
    struct gyre__backend base;
    size_t next_event, event_count;
    bool input_is_reported; /* of the next event, which has readiness to report as well */
    struct epoll_event events[EVENTS_PER_WAIT];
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

static void send_now(struct gyre__backend *backend, struct gyre__handle *handle,
                     const struct iovec *pieces, size_t count, bool may_batch) {
    (void)backend;
    (void)may_batch;
    gyre__send_directly(handle, pieces, count);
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
    int count = epoll_wait(backend->fd, epoll->events, EVENTS_PER_WAIT,
                           milliseconds > INT_MAX ? -1 : (int)milliseconds);
    epoll->next_event = 0;
    epoll->event_count = count < 0 ? 0 : (size_t)count;
    return count < 0 && errno != EINTR ? -errno : 0;
}

static enum gyre__event_kind input_in(uint32_t bits, unsigned wanted) {
    if (wanted & GYRE__CLIENTS) {
        return GYRE__EVENT_CLIENTS;
    }
    bool has_input = wanted & GYRE__DATA && bits & (EPOLLIN | EPOLLERR | EPOLLHUP);
    return has_input ? GYRE__EVENT_INPUT : GYRE__EVENT_NONE;
}

/* One of epoll's events can make two of ours: input first, and then readiness. */
static bool next(struct gyre__event *out, struct gyre__backend *backend) {
    struct epoll *epoll = epoll_of(backend);
    if (!busy(backend)) {
        return false;
    }
    const struct epoll_event *event = &epoll->events[epoll->next_event];
    *out = (struct gyre__event){.handle = gyre__id_find(backend->handles, event->data.u64)};
    unsigned wanted = out->handle ? out->handle->wanted : 0;
    out->readiness = gyre__readiness(event->events, wanted);
    out->kind = epoll->input_is_reported ? GYRE__EVENT_NONE : input_in(event->events, wanted);
    epoll->input_is_reported = out->kind != GYRE__EVENT_NONE && out->readiness != 0;
    epoll->next_event += !epoll->input_is_reported;
    if (out->kind == GYRE__EVENT_NONE && out->readiness != 0) {
        out->kind = GYRE__EVENT_READY;
    }
    return true;
}

static void close_backend(struct gyre__backend *backend) {
    close(backend->fd);
    free(epoll_of(backend));
}

static const struct gyre__backend_ops epoll_ops = {
    .start = nothing_to_do,
    .update = update,
    .send = send_now,
    .forget = forget,
    .holds_input = holds_input,
    .busy = busy,
    .wait = wait_for_events,
    .next = next,
    .submit = nothing_to_do,
    .close = close_backend,
};

int gyre__epoll_open(struct gyre__backend **out, const struct gyre__id_table *handles) {
    struct epoll *epoll = calloc(1, sizeof *epoll);
    if (!epoll) {
        return -ENOMEM;
    }
    int fd = gyre__fd_made(epoll_create1(EPOLL_CLOEXEC));
    if (fd < 0) {
        free(epoll);
        return fd;
    }
    epoll->base = (struct gyre__backend){.ops = &epoll_ops, .handles = handles, .fd = fd};
    *out = &epoll->base;
    return 0;
}
