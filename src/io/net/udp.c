/* Datagram sockets. They wait for readiness and make their own system calls on both backends,
 * because a datagram may be larger than the buffers of the ring's pool. */
#include "base/invalid.h"
#include "base/ns.h"
#include "io/net/address.h"
#include "io/net/bind.h"
#include "io/net/datagram_quota.h"
#include "io/net/reply.h"
#include "io/net/socket.h"
#include "loop/loop.h"
#include "loop/reminder.h"

#include <gyre/udp.h>

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define SHORTEST_PAUSE GYRE_MS(1)
#define LONGEST_PAUSE GYRE_MS(64)

enum {
    LARGEST_DATAGRAM = 64 * 1024
};

struct gyre_udp {
    struct gyre__handle handle;
    gyre_loop *loop;
    gyre_udp_options options;
    struct gyre__binding binding;
    bool picks_source; /* see reply.h */
    bool owes_room;    /* a send was refused, and on_room has not run since */
    bool closed;
    gyre_timer reminder; /* while it is pending, room is not looked for */
    gyre_ns pause;
    unsigned char buffer[]; /* max_datagram bytes */
};

static gyre_udp *udp_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, gyre_udp, handle);
}

/* ---- Receiving ---- */

static int receive(gyre_datagram *out, gyre_udp *udp) {
    size_t room = udp->options.max_datagram;
    *out = (gyre_datagram){.bytes = udp->buffer};
    struct gyre__control control;
    struct msghdr message = {
        .msg_name = &out->peer.storage,
        .msg_namelen = sizeof out->peer.storage,
        .msg_iov = &(struct iovec){udp->buffer, room},
        .msg_iovlen = 1,
    };
    if (udp->picks_source) { /* not otherwise, or a Unix peer could push descriptors at us */
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    ssize_t full_len = recvmsg(udp->handle.fd, &message, MSG_TRUNC);
    if (full_len < 0) {
        return -errno;
    }
    out->peer.length = message.msg_namelen;
    if (udp->picks_source) {
        gyre__reply_note(&out->peer, &message, &udp->binding.address);
    } else if (out->peer.length == 0) { /* a Unix sender that has no name */
        const sa_family_t unnamed = AF_UNIX;
        out->peer = gyre__address_from(&unnamed, sizeof unnamed);
    }
    out->full_len = (size_t)full_len;
    out->len = out->full_len < room ? out->full_len : room;
    return 0;
}

/* Any other error is news of some earlier send, and reading it has cleared it. */
static void receive_quota(gyre_udp *udp) {
    int error = 0;
    for (size_t left = gyre__datagram_quota(udp->loop);
         left > 0 && !udp->closed && error != -EAGAIN; left--) {
        gyre_datagram datagram;
        error = receive(&datagram, udp);
        if (error == 0) {
            GYRE__TIMED(udp->loop, "on_datagram", udp->options.on_datagram,
                        udp->options.on_datagram(udp, &datagram));
        }
    }
}

/* ---- Sending ---- */

static int send_message(const gyre_udp *udp, const struct msghdr *message) {
    return sendmsg(udp->handle.fd, message, MSG_NOSIGNAL) < 0 ? gyre__kernel_error() : 0;
}

/* What the kernel says of a source that it cannot use: the address is gone, or was a broadcast. */
static bool may_blame_source(int error) {
    return error == -EINVAL || error == -ENETUNREACH || error == -ENODEV;
}

/* A UDP socket tells when its buffer has room. Nothing tells when a Unix receiver or an interface
 * has, and meanwhile the socket is writable, so the user would spin without a pause. */
static void owe_room(gyre_udp *udp, int refusal) {
    if (!udp->options.on_room || udp->owes_room) {
        return;
    }
    udp->owes_room = true;
    if (refusal == -ENOBUFS || gyre__address_family(&udp->binding.address) == AF_UNIX) {
        gyre_timer_start(udp->loop, &udp->reminder, udp->pause);
        udp->pause = gyre__ns_min(2 * udp->pause, LONGEST_PAUSE);
    }
    gyre__handle_unsettle(udp->loop, &udp->handle);
}

int gyre_udp_send(gyre_udp *udp, const gyre_address *to, const void *bytes, size_t len) {
    if (!to) {
        return gyre__invalid("to must not be NULL");
    }
    struct gyre__control control;
    struct msghdr message = {
        .msg_name = (void *)&to->storage,
        .msg_namelen = to->length,
        .msg_iov = &(struct iovec){(void *)bytes, len},
        .msg_iovlen = 1,
    };
    if (udp->picks_source) {
        gyre__reply_pick_source(&message, &control, to, &udp->binding.address);
    }
    int error = send_message(udp, &message);
    if (message.msg_control && may_blame_source(error)) {
        message.msg_control = NULL;
        message.msg_controllen = 0;
        error = send_message(udp, &message);
    }
    if (error == -EAGAIN || error == -ENOBUFS) {
        owe_room(udp, error);
        return -ENOBUFS;
    }
    if (error == 0) {
        udp->pause = SHORTEST_PAUSE;
    }
    return error;
}

static bool awaits_room(const gyre_udp *udp) {
    return udp->owes_room && !udp->closed && !gyre_timer_pending(&udp->reminder);
}

/* Room comes first, so that what the user has kept back goes out before new replies. */
static void ready(struct gyre__handle *handle, unsigned events) {
    gyre_udp *udp = udp_of(handle);
    if (events & GYRE__WRITABLE && awaits_room(udp)) {
        udp->owes_room = false;
        gyre__handle_unsettle(udp->loop, handle);
        GYRE__TIMED(udp->loop, "on_room", udp->options.on_room, udp->options.on_room(udp));
    }
    if (events & GYRE__READABLE) {
        receive_quota(udp);
    }
}

/* ---- Ending ---- */

void gyre_udp_close(gyre_udp *udp) {
    if (udp && !udp->closed) {
        udp->closed = true;
        gyre__handle_set_active(udp->loop, &udp->handle, false);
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
    gyre_timer_stop(udp->loop, &udp->reminder);
    close_socket(udp);
    gyre__handle_remove(udp->loop, handle);
    free(udp);
}

/* ---- Settling ---- */

static bool flush(struct gyre__handle *handle) {
    gyre_udp *udp = udp_of(handle);
    if (udp->closed) {
        close_socket(udp);
    } else {
        gyre__reminder_want(udp->loop, &udp->reminder,
                            (udp->options.on_datagram ? GYRE__READABLE : 0U) |
                                (awaits_room(udp) ? GYRE__WRITABLE : 0U));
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
    .ready = ready,
    .settle = settle,
    .flush = flush,
    .discard = destroy,
};

/* ---- Beginning ---- */

static int read_options(gyre_udp_options *out, const gyre_udp_options *given) {
    *out = given ? *given : (gyre_udp_options){0};
    out->max_datagram = out->max_datagram ? out->max_datagram : LARGEST_DATAGRAM;
    return GYRE__CHECK(
        {out->max_datagram <= LARGEST_DATAGRAM, "max_datagram must be at most 64 KiB"});
}

static int prepare(gyre_udp **out, gyre_loop *loop, const gyre_udp_options *given) {
    gyre_udp_options options;
    int error = read_options(&options, given);
    if (error == 0) {
        error = gyre__datagram_quota_prepare(loop);
    }
    if (error != 0) {
        return error;
    }
    gyre_udp *udp = malloc(sizeof *udp + (options.on_datagram ? options.max_datagram : 0));
    if (!udp) {
        return -ENOMEM;
    }
    *udp = (gyre_udp){.loop = loop, .options = options, .pause = SHORTEST_PAUSE};
    gyre__reminder_init(loop, &udp->reminder, &udp->handle);
    error = gyre__handle_add(loop, &udp->handle, &udp_type, -1);
    if (error != 0) {
        free(udp);
        return error;
    }
    *out = udp;
    return 0;
}

/* `result` is the socket, or the error that kept a prepared `udp` from getting one. */
static int start(gyre_udp **out, gyre_udp *udp, int result) {
    if (result < 0) {
        destroy(&udp->handle);
        return result;
    }
    udp->handle.fd = result;
    udp->picks_source = gyre__reply_enable(result, &udp->binding.address);
    gyre__handle_set_active(udp->loop, &udp->handle, true);
    gyre__handle_unsettle(udp->loop, &udp->handle);
    if (out) {
        *out = udp;
    }
    return 0;
}

static int open_socket(gyre_udp *udp, const char *address) {
    struct gyre__bind_options options = {.type = SOCK_DGRAM,
                                         .reuse_port = udp->options.reuse_port,
                                         .reuse_address = udp->options.reuse_address};
    return gyre__bind(&udp->binding, address, options);
}

static int adopt_socket(gyre_udp *udp, int fd) {
    int error = gyre__socket_local_address(&udp->binding.address, fd);
    if (error < 0) {
        return error;
    }
    int family = gyre__address_family(&udp->binding.address);
    int type;
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) < 0 ||
        type != SOCK_DGRAM || (family != AF_INET && family != AF_INET6 && family != AF_UNIX)) {
        return -EPROTOTYPE;
    }
    if (udp->options.reuse_port || udp->options.reuse_address) {
        return gyre__invalid(
            "reuse_port and reuse_address come too late for a socket that is adopted");
    }
    gyre__socket_take_over(fd);
    return fd;
}

int gyre_udp_open(gyre_udp **out, gyre_loop *loop, const char *address,
                  const gyre_udp_options *options) {
    gyre_udp *udp;
    int error = prepare(&udp, loop, options);
    return error != 0 ? error : start(out, udp, open_socket(udp, address));
}

int gyre_udp_adopt(gyre_udp **out, gyre_loop *loop, int fd, const gyre_udp_options *options) {
    gyre_udp *udp;
    int error = prepare(&udp, loop, options);
    return error != 0 ? error : start(out, udp, adopt_socket(udp, fd));
}

void gyre_udp_set_background(gyre_udp *udp, bool background) {
    gyre__handle_set_background(udp->loop, &udp->handle, background);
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
