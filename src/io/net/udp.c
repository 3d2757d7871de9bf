/* Datagram sockets. They wait for readiness and make their own system calls on both backends,
 * because a datagram may be larger than the buffers of the ring's pool. */
#include "base/sized.h"
#include "io/net/address.h"
#include "io/net/bind.h"
#include "loop/loop.h"

#include <gyre/udp.h>

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define WATCH_RETRY_DELAY GYRE_MS(100)

enum {
    LARGEST_DATAGRAM = 64 * 1024,
    RECEIVE_BUDGET = 64,
};

struct gyre_udp {
    struct gyre__handle handle;
    gyre_loop *loop;
    gyre_udp_options options;
    struct gyre__binding binding;
    bool closed;
    gyre_timer watch_retry;
    unsigned char buffer[]; /* max_datagram bytes */
};

static gyre_udp *udp_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, gyre_udp, handle);
}

/* ---- Datagrams ---- */

static int receive(gyre_datagram *out, gyre_udp *udp) {
    size_t room = udp->options.max_datagram;
    *out = (gyre_datagram){.bytes = udp->buffer, .peer.length = sizeof out->peer.storage};
    ssize_t full_len = recvfrom(udp->handle.fd, udp->buffer, room, MSG_TRUNC,
                                (struct sockaddr *)&out->peer.storage, &out->peer.length);
    if (full_len < 0) {
        return -errno;
    }
    if (out->peer.length == 0) { /* a Unix sender that has no name */
        const sa_family_t unnamed = AF_UNIX;
        out->peer = gyre__address_from(&unnamed, sizeof unnamed);
    }
    out->full_len = (size_t)full_len;
    out->len = out->full_len < room ? out->full_len : room;
    return 0;
}

/* Any other error is news of some earlier send, and reading it has cleared it. */
static void receive_batch(struct gyre__handle *handle, unsigned events) {
    (void)events;
    gyre_udp *udp = udp_of(handle);
    int error = 0;
    for (int i = 0; i < RECEIVE_BUDGET && !udp->closed && error != -EAGAIN; i++) {
        gyre_datagram datagram;
        error = receive(&datagram, udp);
        if (error == 0) {
            udp->options.on_datagram(udp, &datagram);
        }
    }
}

int gyre_udp_send(gyre_udp *udp, const gyre_address *to, const void *bytes, size_t len) {
    if (!to) {
        return -EINVAL;
    }
    if (sendto(udp->handle.fd, bytes, len, MSG_NOSIGNAL, gyre__sockaddr(to), to->length) < 0) {
        return errno == EAGAIN ? -ENOBUFS : -errno;
    }
    return 0;
}

/* ---- Ending ---- */

void gyre_udp_close(gyre_udp *udp) {
    if (udp && !udp->closed) {
        udp->closed = true;
        gyre__handle_set_active(udp->loop, &udp->handle, false);
        gyre_timer_stop(udp->loop, &udp->watch_retry);
        gyre__binding_remove_file(&udp->binding);
        gyre__handle_unsettle(udp->loop, &udp->handle);
    }
}

static void close_socket(gyre_udp *udp) {
    if (udp->handle.fd >= 0) {
        gyre__handle_forget_fd(udp->loop, &udp->handle);
        close(udp->handle.fd);
        udp->handle.fd = -1;
    }
}

static void destroy(struct gyre__handle *handle) {
    gyre_udp *udp = udp_of(handle);
    gyre__binding_remove_file(&udp->binding);
    close_socket(udp);
    gyre__handle_remove(udp->loop, handle);
    free(udp);
}

/* ---- Settling ---- */

static void retry_watching(gyre_loop *loop, gyre_timer *timer) {
    gyre_udp *udp = timer->data;
    gyre__handle_unsettle(loop, &udp->handle);
}

/* Watching fails only while the kernel is short of memory. Datagrams wait in the socket. */
static bool flush(struct gyre__handle *handle) {
    gyre_udp *udp = udp_of(handle);
    if (udp->closed) {
        close_socket(udp);
    } else if (udp->options.on_datagram &&
               gyre__handle_want(udp->loop, handle, GYRE__READABLE) < 0) {
        gyre_timer_start(udp->loop, &udp->watch_retry, WATCH_RETRY_DELAY);
    }
    return false;
}

static void settle(struct gyre__handle *handle) {
    if (udp_of(handle)->closed) {
        destroy(handle);
    } else {
        flush(handle);
    }
}

static const struct gyre__handle_type udp_type = {
    .name = "udp",
    .ready = receive_batch,
    .settle = settle,
    .flush = flush,
    .discard = destroy,
};

/* ---- Beginning ---- */

static int prepare(gyre_udp **out, gyre_loop *loop, gyre_udp_options options) {
    if (options.max_datagram > LARGEST_DATAGRAM) {
        return -EINVAL;
    }
    options.max_datagram = options.max_datagram ? options.max_datagram : LARGEST_DATAGRAM;
    gyre_udp *udp = malloc(sizeof *udp + (options.on_datagram ? options.max_datagram : 0));
    if (!udp) {
        return -ENOMEM;
    }
    *udp = (gyre_udp){.loop = loop, .options = options};
    gyre_timer_init(&udp->watch_retry, retry_watching, udp);
    int error = gyre__handle_add(loop, &udp->handle, &udp_type, -1);
    if (error < 0) {
        free(udp);
        return error;
    }
    *out = udp;
    return 0;
}

int gyre_udp_open_sized(gyre_udp **out, gyre_loop *loop, const char *address,
                        const gyre_udp_options *options, size_t options_size) {
    gyre_udp_options chosen;
    gyre_udp *udp;
    int error = GYRE__PADDED_OPTIONS(&chosen, options, options_size);
    if (error == 0) {
        error = prepare(&udp, loop, chosen);
    }
    if (error != 0) {
        return error;
    }
    int result = gyre__bind(&udp->binding, address, SOCK_DGRAM, chosen.reuse_port);
    if (result < 0) {
        destroy(&udp->handle);
        return result;
    }
    udp->handle.fd = result;
    gyre__handle_set_active(loop, &udp->handle, true);
    gyre__handle_unsettle(loop, &udp->handle);
    if (out) {
        *out = udp;
    }
    return 0;
}

/* ---- Facts ---- */

const gyre_address *gyre_udp_address(const gyre_udp *udp) {
    return &udp->binding.address;
}

int gyre_udp_fd(const gyre_udp *udp) {
    return udp->handle.fd;
}

gyre_loop *gyre_udp_loop(const gyre_udp *udp) {
    return udp->loop;
}

void *gyre_udp_context(const gyre_udp *udp) {
    return udp->options.context;
}
