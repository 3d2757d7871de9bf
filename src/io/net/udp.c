/* Datagram sockets. They wait for readiness and make their own system calls on both backends,
 * because a datagram may be larger than the buffers of the ring's pool. */
#include "base/invalid.h"
#include "base/ns.h"
#include "io/net/address.h"
#include "io/net/bind.h"
#include "io/net/reply.h"
#include "io/net/socket.h"
#include "io/net/udp_set.h"
#include "loop/backend/epoll_set.h"
#include "loop/backend/readiness.h"
#include "loop/reminder.h"

#include <gyre/udp.h>

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define SHORTEST_PAUSE GYRE_MS(1)
#define LONGEST_PAUSE GYRE_MS(64)
#define WATCH_RETRY_DELAY GYRE_MS(100)

enum {
    LARGEST_DATAGRAM = 64 * 1024
};

struct gyre_udp {
    struct gyre__handle handle; /* without the descriptor, which the backend must not hold */
    gyre_loop *loop;
    struct gyre__udp_set *set;
    int fd;
    unsigned watched; /* what the set is watching it for */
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
    ssize_t full_len = recvmsg(udp->fd, &message, MSG_TRUNC);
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
static void receive_quota(gyre_udp *udp, size_t quota) {
    int error = 0;
    for (size_t left = quota; left > 0 && !udp->closed && error != -EAGAIN; left--) {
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
    return sendmsg(udp->fd, message, MSG_NOSIGNAL) < 0 ? gyre__kernel_error() : 0;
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
static void ready(gyre_udp *udp, unsigned events, size_t quota) {
    if (events & GYRE__WRITABLE && awaits_room(udp)) {
        udp->owes_room = false;
        gyre__handle_unsettle(udp->loop, &udp->handle);
        GYRE__TIMED(udp->loop, "on_room", udp->options.on_room, udp->options.on_room(udp));
    }
    if (events & GYRE__READABLE) {
        receive_quota(udp, quota);
    }
}

/* ---- Ending ---- */

static int watch(gyre_udp *udp, unsigned wanted) {
    return gyre__epoll_set_change(udp->set->handle.fd, udp->fd, udp->handle.id, &udp->watched,
                                  wanted);
}

static void close_socket(gyre_udp *udp) {
    gyre__binding_remove_file(&udp->binding);
    if (udp->fd >= 0) {
        close(udp->fd);
        udp->fd = -1;
    }
}

void gyre_udp_close(gyre_udp *udp) {
    if (udp && !udp->closed) {
        udp->closed = true;
        (void)watch(udp, 0); /* or a forked child's copy of the socket would keep it in the set */
        close_socket(udp);
        gyre__handle_set_active(udp->loop, &udp->handle, false);
        gyre__handle_unsettle(udp->loop, &udp->handle);
    }
}

static void destroy(struct gyre__handle *handle) {
    gyre_udp *udp = udp_of(handle);
    gyre_timer_stop(udp->loop, &udp->reminder);
    close_socket(udp);
    gyre__handle_remove(udp->loop, handle);
    free(udp);
}

/* ---- Settling ---- */

/* Watching fails only while the kernel is short of memory, and the datagrams keep. */
static bool flush(struct gyre__handle *handle) {
    gyre_udp *udp = udp_of(handle);
    unsigned wanted =
        (udp->options.on_datagram ? GYRE__READABLE : 0U) | (awaits_room(udp) ? GYRE__WRITABLE : 0U);
    if (!udp->closed && watch(udp, wanted) < 0) {
        gyre_timer_start(udp->loop, &udp->reminder, WATCH_RETRY_DELAY);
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
    .settle = settle,
    .flush = flush,
    .discard = destroy,
};

static void serve(gyre_loop *loop, uint64_t id, unsigned bits, size_t quota) {
    struct gyre__handle *handle = gyre__handle_find(loop, &udp_type, id);
    if (handle) {
        ready(udp_of(handle), gyre__readiness(bits, udp_of(handle)->watched), quota);
    }
}

/* ---- Beginning ---- */

static int read_options(gyre_udp_options *out, const gyre_udp_options *given) {
    *out = given ? *given : (gyre_udp_options){0};
    out->max_datagram = out->max_datagram ? out->max_datagram : LARGEST_DATAGRAM;
    return GYRE__CHECK(
        {out->max_datagram <= LARGEST_DATAGRAM, "max_datagram must be at most 64 KiB"});
}

static int prepare(gyre_udp **out, gyre_loop *loop, const gyre_udp_options *given) {
    gyre_udp_options options;
    struct gyre__udp_set *set = NULL;
    int error = read_options(&options, given);
    if (error == 0) {
        error = gyre__udp_set_get(&set, loop, serve);
    }
    if (error != 0) {
        return error;
    }
    gyre_udp *udp = malloc(sizeof *udp + (options.on_datagram ? options.max_datagram : 0));
    if (!udp) {
        return -ENOMEM;
    }
    *udp =
        (gyre_udp){.loop = loop, .set = set, .fd = -1, .options = options, .pause = SHORTEST_PAUSE};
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
    udp->fd = result;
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
    return udp->fd;
}

gyre_loop *gyre_udp_loop(const gyre_udp *udp) {
    return udp->loop;
}

void *gyre_udp_context(const gyre_udp *udp) {
    return udp->options.context;
}
