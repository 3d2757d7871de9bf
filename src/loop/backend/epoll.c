/* The epoll backend: turns readiness into completions by making the system call itself. */
#include "base/list.h"
#include "base/ns.h"
#include "loop/backend/backend.h"
#include "loop/backend/readiness.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

_Static_assert(EPOLLIN == POLLIN && EPOLLOUT == POLLOUT && EPOLLERR == POLLERR &&
                   EPOLLHUP == POLLHUP && EPOLLRDHUP == POLLRDHUP,
               "epoll uses poll's bits");

enum {
    EVENT_BUDGET = 256,
    ACCEPT_BUDGET = 64,
};

struct epoll {
    struct gyre__backend base;
    size_t event_count;
    struct epoll_event events[EVENT_BUDGET];
    size_t buffer_size;
    unsigned char buffer[];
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
                     const struct iovec *pieces, size_t count) {
    (void)backend;
    const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = count};
    ssize_t sent = count == 1 ? send(handle->fd, pieces->iov_base, pieces->iov_len, flags)
                              : sendmsg(handle->fd, &message, flags);
    handle->type->sent(handle, sent < 0 ? -errno : sent);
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
    (void)backend;
    return false;
}

static int submit(struct gyre__backend *backend) {
    (void)backend;
    return 0;
}

static int wait_for_events(struct gyre__backend *backend, gyre_ns timeout) {
    struct epoll *epoll = epoll_of(backend);
    gyre_ns milliseconds = gyre__ns_after(timeout, GYRE_MS(1) - 1) / GYRE_MS(1);
    int count = epoll_wait(backend->fd, epoll->events, EVENT_BUDGET,
                           milliseconds > INT_MAX ? -1 : (int)milliseconds);
    epoll->event_count = count < 0 ? 0 : (size_t)count;
    return count < 0 && errno != EINTR ? -errno : 0;
}

static void receive(struct epoll *epoll, struct gyre__handle *handle) {
    ssize_t result = recv(handle->fd, epoll->buffer, epoll->buffer_size, MSG_DONTWAIT);
    if (result < 0) {
        result = -errno;
    }
    if (result == -EAGAIN || result == -EINTR) {
        return;
    }
    if (result <= 0) {
        handle->wanted &= (uint8_t)~GYRE__DATA;
    }
    handle->type->received(handle, epoll->buffer, result);
}

static void accept_clients(struct gyre__handle *handle) {
    for (int i = 0; i < ACCEPT_BUDGET && handle->wanted & GYRE__CLIENTS; i++) {
        int result = accept4(handle->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (result < 0) {
            result = -errno;
            if (result == -EAGAIN || result == -EINTR) {
                return;
            }
            handle->wanted &= (uint8_t)~GYRE__CLIENTS;
        }
        handle->type->accepted(handle, result);
    }
}

static size_t dispatch(struct gyre__backend *backend) {
    struct epoll *epoll = epoll_of(backend);
    for (size_t i = 0; i < epoll->event_count; i++) {
        const struct epoll_event *event = &epoll->events[i];
        struct gyre__handle *handle = gyre__id_find(backend->handles, event->data.u64);
        if (!handle) {
            continue;
        }
        if (handle->wanted & GYRE__CLIENTS) {
            accept_clients(handle);
        } else if (handle->wanted & GYRE__DATA && event->events & (EPOLLIN | EPOLLERR | EPOLLHUP)) {
            receive(epoll, handle);
        }
        /* Last, because only `ready` may free its handle. */
        unsigned events = gyre__readiness(event->events, handle->wanted);
        if (events != 0) {
            handle->type->ready(handle, events);
        }
    }
    return epoll->event_count;
}

static void close_backend(struct gyre__backend *backend) {
    close(backend->fd);
    free(epoll_of(backend));
}

static const struct gyre__backend_ops epoll_ops = {
    .update = update,
    .send = send_now,
    .forget = forget,
    .holds_input = holds_input,
    .busy = busy,
    .wait = wait_for_events,
    .dispatch = dispatch,
    .submit = submit,
    .close = close_backend,
};

int gyre__epoll_open(struct gyre__backend **out, const struct gyre__id_table *handles,
                     const gyre_loop_options *options) {
    struct epoll *epoll = malloc(sizeof *epoll + options->receive_buffer_size);
    if (!epoll) {
        return -ENOMEM;
    }
    int fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd < 0) {
        int error = -errno;
        free(epoll);
        return error;
    }
    epoll->base = (struct gyre__backend){.ops = &epoll_ops, .handles = handles, .fd = fd};
    epoll->event_count = 0;
    epoll->buffer_size = options->receive_buffer_size;
    *out = &epoll->base;
    return 0;
}
