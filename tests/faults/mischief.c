#include "mischief.h"
#include "faults/ring_entry.h"
#include "loop/backend/uring.h"
#include "loop/intake.h"
#include "support/suite.h"
#include "wrap.h"

#include <errno.h>
#include <liburing.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

uint64_t tricks_played[TRICK_COUNT];

static uint64_t dice;
static struct io_uring *live_ring;
static bool dispatching; /* tells the library's receives from those of a test's peers */

void mischief_seed(uint64_t seed) {
    dice = seed;
}

static bool plays(enum trick trick) {
    bool played = random_below(&dice, 5) == 0;
    tricks_played[trick] += played;
    return played;
}

/* ---- Both backends: sends ---- */

static const struct gyre__backend_ops *honest_ops;
static struct gyre__backend_ops tricky_ops;

static void send_trickily(struct gyre__backend *backend, struct gyre__handle *handle,
                          const struct iovec *pieces, size_t count, bool may_batch) {
    if (plays(INTERRUPTED_SEND)) {
        handle->type->sent(handle, -EINTR);
        return;
    }
    struct iovec fewer[GYRE__MAX_SEND_PIECES];
    memcpy(fewer, pieces, count * sizeof *pieces);
    if (plays(SHORT_SEND)) {
        count = 1 + (size_t)random_below(&dice, count);
        fewer[count - 1].iov_len = 1 + (size_t)random_below(&dice, pieces[count - 1].iov_len);
    }
    honest_ops->send(backend, handle, fewer, count, may_batch);
}

static int corrupt(struct gyre__backend **backend, int result) {
    if (result == 0) {
        honest_ops = (*backend)->ops;
        tricky_ops = *honest_ops;
        tricky_ops.send = send_trickily;
        (*backend)->ops = &tricky_ops;
    }
    return result;
}

WRAP(int, gyre__uring_open, struct gyre__backend **out, const struct gyre__id_table *handles,
     const gyre_loop_options *options) {
    int error = REAL(gyre__uring_open)(out, handles, options);
    live_ring = error == 0 ? &gyre__uring_of(*out)->ring.io : NULL;
    return corrupt(out, error);
}

WRAP(int, gyre__epoll_open, struct gyre__backend **out, const struct gyre__id_table *handles) {
    return corrupt(out, REAL(gyre__epoll_open)(out, handles));
}

WRAP(size_t, gyre__intake_serve, struct gyre__intake *intake, struct gyre__backend *backend) {
    dispatching = true;
    size_t count = REAL(gyre__intake_serve)(intake, backend);
    dispatching = false;
    return count;
}

/* ---- epoll ---- */

static int interrupt(void) {
    errno = EINTR;
    return -1;
}

WRAP(ssize_t, recv, int fd, void *bytes, size_t len, int flags) {
    if (dispatching && plays(INTERRUPTED_REQUEST)) {
        return interrupt();
    }
    return REAL(recv)(fd, bytes, dispatching && plays(ONE_BYTE_RECEIVE) ? 1 : len, flags);
}

WRAP(int, epoll_wait, int fd, struct epoll_event *events, int max, int timeout) {
    /* Only a wait that could sleep is ever interrupted. */
    return timeout != 0 && plays(INTERRUPTED_WAIT) ? interrupt()
                                                   : REAL(epoll_wait)(fd, events, max, timeout);
}

/* ---- io_uring ---- */

/* A request that is to fail becomes a no-op, with the errno in the top byte of its user_data. That
 * is part of an id's generation, which no test drives so high. */
enum {
    ERRNO_SHIFT = 56
};

#define FOR_EACH_UNSUBMITTED(ring, sqe)                                                            \
    for (unsigned at_ = *(ring)->sq.khead;                                                         \
         at_ != (ring)->sq.sqe_tail && ((sqe) = &(ring)->sq.sqes[at_ & (ring)->sq.ring_mask]);     \
         at_++)

static void fail_with(struct io_uring_sqe *sqe, uint64_t error) {
    *sqe = (struct io_uring_sqe){.opcode = IORING_OP_NOP,
                                 .user_data = sqe->user_data | error << ERRNO_SHIFT};
}

static void tamper(struct io_uring_sqe *sqe) {
    bool receives = sqe->opcode == IORING_OP_RECV;
    if (!receives && sqe->opcode != IORING_OP_POLL_ADD) {
        return;
    }
    if (plays(INTERRUPTED_REQUEST)) {
        fail_with(sqe, random_below(&dice, 2) ? EINTR : ECANCELED);
    } else if (receives && plays(EMPTY_POOL)) {
        fail_with(sqe, ENOBUFS);
    } else if (receives && plays(ONE_BYTE_RECEIVE)) {
        sqe->len = 1;
    } else if (!receives && plays(EARLY_END)) {
        sqe->len = 0; /* a poll's multishot flag */
    }
}

static void before_entering(struct io_uring *ring) {
    struct io_uring_sqe *sqe;
    FOR_EACH_UNSUBMITTED (ring, sqe) {
        tamper(sqe);
    }
}

static int after_entering(struct io_uring *ring, int result) {
    unsigned head;
    struct io_uring_cqe *cqe;
    io_uring_for_each_cqe(ring, head, cqe) {
        if (cqe->user_data >> ERRNO_SHIFT) {
            cqe->res = -(int)(cqe->user_data >> ERRNO_SHIFT);
            cqe->user_data &= (UINT64_C(1) << ERRNO_SHIFT) - 1;
        }
    }
    return result;
}

static bool is_cancel(const struct io_uring_cqe *cqe) {
    return gyre__tag_request(cqe->user_data) >= GYRE__CANCEL_RECEIVE;
}

/* The completions of cancels may come before or after their targets'. */
static int after_waiting(struct io_uring *ring, int result) {
    after_entering(ring, result);
    struct io_uring_cqe *earlier = NULL;
    unsigned head;
    struct io_uring_cqe *cqe;
    io_uring_for_each_cqe(ring, head, cqe) {
        if (earlier && is_cancel(earlier) != is_cancel(cqe) && plays(CANCEL_OVERTAKEN)) {
            struct io_uring_cqe held = *earlier;
            *earlier = *cqe;
            *cqe = held;
        }
        earlier = cqe;
    }
    return result;
}

int wrapped_enter(unsigned fd, unsigned count, unsigned awaited, unsigned flags, void *argument,
                  size_t size) {
    struct io_uring *ring = live_ring;
    if (!ring) {
        return real_enter(fd, count, awaited, flags, argument, size);
    }
    bool waits = flags & IORING_ENTER_GETEVENTS;
    if (!waits && plays(INTERRUPTED_WAIT)) {
        return -EAGAIN;
    }
    before_entering(ring);
    if (awaited > 0 && plays(INTERRUPTED_WAIT)) {
        return after_entering(ring, real_enter(fd, count, 0, 0, NULL, 0) < 0 ? -EAGAIN : -EINTR);
    }
    int result = real_enter(fd, count, awaited, flags, argument, size);
    return waits ? after_waiting(ring, result) : after_entering(ring, result);
}

/* ---- What a sanitizer cannot see ---- */

static bool points_into(uint64_t address, void *block) {
    return address - (uintptr_t)block < malloc_usable_size(block);
}

static bool sends_from(const struct io_uring_sqe *sqe, void *block) {
    if (sqe->opcode != IORING_OP_SENDMSG) {
        return sqe->opcode == IORING_OP_SEND && points_into(sqe->addr, block);
    }
    const struct msghdr *message;
    memcpy(&message, &sqe->addr, sizeof(void *));
    for (size_t i = 0; i < message->msg_iovlen; i++) {
        if (points_into((uintptr_t)message->msg_iov[i].iov_base, block)) {
            return true;
        }
    }
    return false;
}

WRAP(void, free, void *block) {
    const struct io_uring_sqe *sqe;
    if (live_ring && block) {
        FOR_EACH_UNSUBMITTED (live_ring, sqe) {
            require(!sends_from(sqe, block));
        }
    }
    REAL(free)(block);
}

/* The receive buffers go right after the ring, so ask the kernel what it still has in flight. */
WRAP(void, io_uring_queue_exit, struct io_uring *ring) {
    live_ring = NULL;
    char line[256];
    (void)snprintf(line, sizeof line, "/proc/self/fdinfo/%d", ring->ring_fd);
    FILE *info = fopen(line, "r");
    require(info);
    while (fgets(line, sizeof line, info)) {
        require(!strstr(line, " op="));
    }
    (void)fclose(info);
    REAL(io_uring_queue_exit)(ring);
}
