#include "loop/intake.h"
#include "base/fd.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

enum {
    SLICES_IN_QUOTA = 4,
    /* Two of these are below a connection's default high_mark: one being sent, one just read. */
    LARGEST_SLICED_QUOTA = 64 * 1024,
    ACCEPT_QUOTA = 64,
};

static size_t lesser(size_t a, size_t b) {
    return a < b ? a : b;
}

size_t gyre__read_quota(const gyre_loop_options *options) {
    size_t slice = options->receive_buffer_size;
    size_t slices = lesser(options->receive_buffers, SLICES_IN_QUOTA);
    return slice > LARGEST_SLICED_QUOTA ? slice : lesser(slices * slice, LARGEST_SLICED_QUOTA);
}

int gyre__intake_open(struct gyre__intake *intake, struct gyre__backend *backend,
                      const gyre_loop_options *options) {
    size_t quota = gyre__read_quota(options);
    *intake = (struct gyre__intake){
        .backend = backend,
        .buffer = malloc(quota),
        .quota = quota,
        .slice = options->receive_buffer_size,
    };
    return intake->buffer ? 0 : -ENOMEM;
}

void gyre__intake_close(struct gyre__intake *intake) {
    free(intake->buffer);
}

void gyre__intake_deliver(struct gyre__intake *intake, struct gyre__handle *handle,
                          const unsigned char *bytes, ssize_t result) {
    if (result <= 0) {
        handle->wanted &= (uint8_t)~GYRE__DATA;
        handle->type->received(handle, NULL, result);
    } else {
        size_t len = (size_t)result;
        intake->bytes += len;
        for (size_t at = 0; at < len; at += intake->slice) {
            handle->type->received(handle, bytes + at, (ssize_t)lesser(len - at, intake->slice));
        }
    }
    handle->quota_spent = handle->unsettled;
}

size_t gyre__intake_receive(struct gyre__intake *intake, struct gyre__handle *handle,
                            size_t taken) {
    bool takes_more = taken > 0 ? handle->wanted & GYRE__DATA : gyre__takes_input(handle);
    if (!takes_more || taken >= intake->quota) {
        return 0;
    }
    ssize_t result = recv(handle->fd, intake->buffer, intake->quota - taken, MSG_DONTWAIT);
    if (result < 0) {
        result = -errno;
    }
    if (result != -EAGAIN && result != -EINTR) {
        intake->backend->transfers++;
        gyre__intake_deliver(intake, handle, intake->buffer, result);
    }
    return result > 0 ? (size_t)result : 0;
}

static bool has_client(const struct gyre__handle *handle) {
    return poll(&(struct pollfd){.fd = handle->fd, .events = POLLIN}, 1, 0) != 0;
}

void gyre__intake_accept(struct gyre__intake *intake, struct gyre__handle *handle) {
    for (int i = 0; i < ACCEPT_QUOTA && handle->wanted & GYRE__CLIENTS; i++) {
        /* Most clients come alone, and an accept makes a socket even to find that nobody is there.
         */
        if (i == 1 && !has_client(handle)) {
            return;
        }
        int result = gyre__fd_made(accept4(handle->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
        if (result == -EAGAIN || result == -EINTR) {
            return;
        }
        if (result < 0) {
            handle->wanted &= (uint8_t)~GYRE__CLIENTS;
        }
        intake->events++;
        handle->type->accepted(handle, result);
    }
}
