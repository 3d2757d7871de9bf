/* The io_uring backend: keeps each handle's requests in line with its wishes.
 *
 * A handle has at most one request of each kind in flight. One that is no longer wanted is
 * cancelled, and its successor is armed only after its last completion, so completions can never
 * be taken for each other's. */
#include "base/list.h"
#include "loop/backend/backend.h"
#include "loop/backend/id_queue.h"
#include "loop/backend/readiness.h"
#include "loop/backend/uring_ring.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Stored in the spare bits of a handle's id to make a request's user_data. */
enum request {
    IGNORED,
    RECEIVE,
    ACCEPT,
    POLL,
    SEND,
};

/* handle->in_flight has a bit for each kind of request, and these. */
enum {
    STARVED = 1 << 6,        /* it is queued for a receive buffer */
    POLL_OVERSHOOT = 1 << 7, /* its poll keeps reporting something that it did not ask for */
};

enum {
    COMPLETION_BUDGET = 1024,
    GATHERED_SENDS = 32,
    BURST_LIMIT = 16,
    POLL_WISHES = GYRE__ANY_READINESS | GYRE__EDGE,
};

/* What sendmsg points to, which has to last until it is submitted. */
struct gathered_send {
    struct msghdr message;
    struct iovec pieces[GYRE__MAX_SEND_PIECES];
};

struct uring {
    struct gyre__backend base;
    struct gyre__ring ring;
    struct gyre__id_queue starved; /* at most one for each connection */
    unsigned burst_receives;       /* that left more in their socket; wraps */
    size_t gathered_count;
    struct gathered_send gathered[GATHERED_SENDS];
};

static struct uring *uring_of(struct gyre__backend *backend) {
    return GYRE__OWNER(backend, struct uring, base);
}

static uint64_t tag(const struct gyre__handle *handle, enum request request) {
    return handle->id | (uint64_t)request << GYRE__ID_INDEX_BITS;
}

static enum request request_of(const struct io_uring_cqe *cqe) {
    return (enum request)((cqe->user_data & GYRE__ID_SPARE_BITS) >> GYRE__ID_INDEX_BITS);
}

static struct gyre__handle *handle_of(const struct uring *uring, uint64_t user_data) {
    return gyre__id_find(uring->base.handles, user_data & ~GYRE__ID_SPARE_BITS);
}

static bool in_flight(const struct gyre__handle *handle, enum request request) {
    return handle->in_flight & 1U << request;
}

/* ---- Requests ---- */

static void launch(struct io_uring_sqe *sqe, struct gyre__handle *handle, enum request request) {
    io_uring_sqe_set_data64(sqe, tag(handle, request));
    handle->in_flight |= (uint8_t)(1U << request);
}

static void cancel(struct uring *uring, uint64_t user_data) {
    struct io_uring_sqe *sqe = gyre__ring_next_request(&uring->ring);
    io_uring_prep_cancel64(sqe, user_data, 0);
    io_uring_sqe_set_data64(sqe, IGNORED);
}

/* Never with IORING_RECVSEND_POLL_FIRST: on Linux 7.3 a multishot receive then misses a reset, or a
 * Unix EOF, that is already waiting behind data. */
static void arm_receive(struct uring *uring, struct gyre__handle *handle, bool multishot) {
    struct io_uring_sqe *sqe = gyre__ring_next_request(&uring->ring);
    io_uring_prep_recv(sqe, handle->fd, NULL, 0, 0);
    sqe->ioprio = multishot ? IORING_RECV_MULTISHOT : 0;
    sqe->flags = IOSQE_BUFFER_SELECT;
    sqe->buf_group = GYRE__RING_BUFFER_GROUP;
    launch(sqe, handle, RECEIVE);
}

static void arm_accept(struct uring *uring, struct gyre__handle *handle) {
    struct io_uring_sqe *sqe = gyre__ring_next_request(&uring->ring);
    io_uring_prep_multishot_accept(sqe, handle->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    launch(sqe, handle, ACCEPT);
}

/* Multishot polls are edge-triggered; level triggering is a single poll, armed again each time.
 * The kernel always adds POLLRDHUP, which would make that spin, so then the edge has to do. */
static void arm_poll(struct uring *uring, struct gyre__handle *handle) {
    struct io_uring_sqe *sqe = gyre__ring_next_request(&uring->ring);
    if (handle->wanted & GYRE__EDGE || handle->in_flight & POLL_OVERSHOOT) {
        io_uring_prep_poll_multishot(sqe, handle->fd, gyre__poll_bits(handle->wanted));
    } else {
        io_uring_prep_poll_add(sqe, handle->fd, gyre__poll_bits(handle->wanted));
    }
    handle->polled = handle->wanted & POLL_WISHES;
    launch(sqe, handle, POLL);
}

/* ---- An empty pool ----
 * Arming every starved receive again at once would fail for most of them, turn after turn, so
 * they queue, and take turns at a single receive: a multishot one can empty the whole pool. */

static bool any_starved(const struct uring *uring) {
    return !gyre__id_queue_empty(&uring->starved);
}

/* Without memory for the queue the handle simply tries again in the next turn. */
static void starve(struct gyre__id_queue *queue, struct gyre__handle *handle) {
    if (gyre__id_queue_push(queue, handle->id) == 0) {
        handle->in_flight |= STARVED;
    }
}

static void feed_starved(struct uring *uring) {
    uint32_t share = (uring->ring.buffer_count + 1) / 2;
    for (; share > 0 && any_starved(uring); share--) {
        struct gyre__handle *handle = handle_of(uring, gyre__id_queue_pop(&uring->starved));
        if (handle) {
            handle->in_flight &= (uint8_t)~STARVED;
            if (handle->wanted & GYRE__DATA) {
                arm_receive(uring, handle, false);
            }
        }
    }
}

/* Overtakes nobody who is waiting for a buffer. */
static void start_receiving(struct uring *uring, struct gyre__handle *handle) {
    if (any_starved(uring)) {
        starve(&uring->starved, handle);
    }
    if (!(handle->in_flight & STARVED)) {
        arm_receive(uring, handle, true);
    }
}

/* ---- Wishes and sends ---- */

static int update(struct gyre__backend *backend, struct gyre__handle *handle) {
    struct uring *uring = uring_of(backend);
    if (in_flight(handle, RECEIVE)) {
        if (!(handle->wanted & GYRE__DATA)) {
            cancel(uring, tag(handle, RECEIVE));
        }
    } else if (handle->wanted & GYRE__DATA && !(handle->in_flight & STARVED)) {
        start_receiving(uring, handle);
    }

    if (in_flight(handle, ACCEPT)) {
        if (!(handle->wanted & GYRE__CLIENTS)) {
            cancel(uring, tag(handle, ACCEPT));
        }
    } else if (handle->wanted & GYRE__CLIENTS) {
        arm_accept(uring, handle);
    }

    if (in_flight(handle, POLL)) {
        if (handle->polled != (handle->wanted & POLL_WISHES)) {
            cancel(uring, tag(handle, POLL));
        }
    } else if (handle->wanted & GYRE__ANY_READINESS) {
        arm_poll(uring, handle);
    }
    return 0;
}

static struct msghdr *gather(struct uring *uring, const struct iovec *pieces, size_t count) {
    if (uring->gathered_count == GATHERED_SENDS) {
        gyre__ring_submit(&uring->ring);
    }
    if (io_uring_sq_ready(&uring->ring.io) == 0 || uring->ring.failure < 0) {
        uring->gathered_count = 0;
    }
    struct gathered_send *send = &uring->gathered[uring->gathered_count++];
    memcpy(send->pieces, pieces, count * sizeof *pieces);
    send->message = (struct msghdr){.msg_iov = send->pieces, .msg_iovlen = count};
    return &send->message;
}

/* With MSG_DONTWAIT a send ends during its submission. One that waited would hold our bytes for
 * as long as the peer likes, and on a half-closed socket a kernel thread as well. */
static void queue_send(struct gyre__backend *backend, struct gyre__handle *handle,
                       const struct iovec *pieces, size_t count) {
    struct uring *uring = uring_of(backend);
    const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    if (io_uring_sq_space_left(&uring->ring.io) == 0) {
        gyre__ring_submit(&uring->ring); /* or `gather` could be overtaken by the next line's */
    }
    struct msghdr *message = count > 1 ? gather(uring, pieces, count) : NULL;
    struct io_uring_sqe *sqe = gyre__ring_next_request(&uring->ring);
    if (message) {
        io_uring_prep_sendmsg(sqe, handle->fd, message, (unsigned)flags);
    } else {
        size_t len = pieces->iov_len < INT_MAX ? pieces->iov_len : INT_MAX; /* all that fits */
        io_uring_prep_send(sqe, handle->fd, pieces->iov_base, len, flags);
    }
    launch(sqe, handle, SEND);
}

/* An unsubmitted request has only the descriptor's number, which the next owner would inherit. */
static void forget(struct gyre__backend *backend, struct gyre__handle *handle) {
    if (handle->in_flight != 0) {
        gyre__ring_submit(&uring_of(backend)->ring);
    }
}

/* ---- Completions ---- */

/* The request ended through no fault of its descriptor, and is armed again if still wanted. */
static bool merely_interrupted(int result) {
    return result == -ECANCELED || result == -EINTR || result == -EAGAIN;
}

/* After 33 buffers in a row the kernel (7.3 too) has a multishot receive yield, and forgets a reset
 * or a Unix EOF that was waiting behind them. A fresh receive finds it. Such a burst's completions
 * are adjacent, so one count serves all handles. */
static void break_long_burst(struct uring *uring, const struct io_uring_cqe *cqe) {
    if (cqe->flags & IORING_CQE_F_SOCK_NONEMPTY && ++uring->burst_receives % BURST_LIMIT == 0) {
        cancel(uring, cqe->user_data);
    }
}

static void complete_receive(struct uring *uring, struct gyre__handle *handle,
                             const struct io_uring_cqe *cqe) {
    if (cqe->res == -ENOBUFS) {
        starve(&uring->starved, handle);
    } else if (!merely_interrupted(cqe->res)) {
        if (cqe->res <= 0) {
            handle->wanted &= (uint8_t)~GYRE__DATA;
        }
        break_long_burst(uring, cqe);
        handle->type->received(handle, gyre__ring_bytes(&uring->ring, cqe), cqe->res);
    }
}

static void complete_accept(struct gyre__handle *handle, int result) {
    if (!merely_interrupted(result)) {
        if (result < 0) {
            handle->wanted &= (uint8_t)~GYRE__CLIENTS;
        }
        handle->type->accepted(handle, result);
    }
}

static void complete_poll(struct gyre__handle *handle, int result) {
    if (merely_interrupted(result)) {
        return;
    }
    unsigned events = gyre__readiness(result < 0 ? POLLERR : (unsigned)result, handle->wanted);
    if (events == 0) {
        handle->in_flight |= POLL_OVERSHOOT;
        return;
    }
    if (handle->in_flight & POLL_OVERSHOOT && !(handle->wanted & GYRE__EDGE)) {
        handle->in_flight &= (uint8_t)~POLL_OVERSHOOT;
        handle->polled = 0; /* has the multishot poll replaced by a single one */
    }
    handle->type->ready(handle, events);
}

static void drop(const struct io_uring_cqe *cqe) {
    if (request_of(cqe) == ACCEPT && cqe->res >= 0) {
        close(cqe->res);
    }
}

static void complete(struct uring *uring, const struct io_uring_cqe *cqe) {
    bool last = !(cqe->flags & IORING_CQE_F_MORE);
    enum request request = request_of(cqe);
    struct gyre__handle *handle = handle_of(uring, cqe->user_data);
    if (!handle) {
        drop(cqe);
        if (!last) {
            cancel(uring, cqe->user_data); /* in case the first one missed it */
        }
        return;
    }
    if (last) {
        handle->in_flight &= (uint8_t) ~(1U << request);
    }
    if (request == SEND) {
        handle->type->sent(handle, cqe->res);
        return;
    }
    if (request == RECEIVE) {
        complete_receive(uring, handle, cqe);
    } else if (request == ACCEPT) {
        complete_accept(handle, cqe->res);
    } else {
        complete_poll(handle, cqe->res);
        handle = handle_of(uring, cqe->user_data); /* `ready` may have freed it */
    }
    if (handle) {
        (void)update(&uring->base, handle);
    }
}

static size_t dispatch(struct gyre__backend *backend) {
    struct uring *uring = uring_of(backend);
    size_t count = 0;
    unsigned head;
    struct io_uring_cqe *cqe;
    io_uring_for_each_cqe(&uring->ring.io, head, cqe) {
        complete(uring, cqe);
        gyre__ring_done(&uring->ring, cqe);
        if (++count == COMPLETION_BUDGET) {
            break;
        }
    }
    return count;
}

static bool holds_input(struct gyre__backend *backend, const struct gyre__handle *handle) {
    struct io_uring *io = &uring_of(backend)->ring.io;
    unsigned head;
    struct io_uring_cqe *cqe;
    io_uring_for_each_cqe(io, head, cqe) {
        if (cqe->user_data == tag(handle, RECEIVE) && cqe->res >= 0) {
            return true;
        }
    }
    return io_uring_cq_has_overflow(io); /* those cannot be searched */
}

static bool busy(struct gyre__backend *backend) {
    const struct uring *uring = uring_of(backend);
    return any_starved(uring) || gyre__ring_has_completions(&uring->ring);
}

static int wait_for_completions(struct gyre__backend *backend, gyre_ns timeout) {
    struct uring *uring = uring_of(backend);
    feed_starved(uring);
    return gyre__ring_wait(&uring->ring, timeout);
}

/* Waits for no time at all, since a cancelled request lets go of its socket only in a wait. */
static int submit(struct gyre__backend *backend) {
    struct gyre__ring *ring = &uring_of(backend)->ring;
    (void)gyre__ring_wait(ring, 0);
    gyre__ring_submit(ring);
    return ring->failure;
}

static void complete_leftover(void *context, const struct io_uring_cqe *cqe) {
    struct gyre__handle *handle = handle_of(context, cqe->user_data);
    if (handle && request_of(cqe) == SEND) {
        handle->type->sent(handle, cqe->res);
    } else {
        drop(cqe);
    }
}

static void close_backend(struct gyre__backend *backend) {
    struct uring *uring = uring_of(backend);
    gyre__ring_close(&uring->ring, complete_leftover, uring);
    gyre__id_queue_destroy(&uring->starved);
    free(uring);
}

static const struct gyre__backend_ops uring_ops = {
    .update = update,
    .send = queue_send,
    .forget = forget,
    .holds_input = holds_input,
    .busy = busy,
    .wait = wait_for_completions,
    .dispatch = dispatch,
    .submit = submit,
    .close = close_backend,
};

int gyre__uring_open(struct gyre__backend **out, const struct gyre__id_table *handles,
                     const gyre_loop_options *options) {
    struct uring *uring = calloc(1, sizeof *uring);
    if (!uring) {
        return -ENOMEM;
    }
    int error = gyre__ring_open(&uring->ring, options);
    if (error < 0) {
        free(uring);
        return error;
    }
    uring->base =
        (struct gyre__backend){.ops = &uring_ops, .handles = handles, .fd = uring->ring.io.ring_fd};
    if (options->embedded) {
        /* Lasting requests have to come from the loop's thread; this asks the host for a turn. */
        struct io_uring_sqe *sqe = gyre__ring_next_request(&uring->ring);
        io_uring_prep_nop(sqe);
        io_uring_sqe_set_data64(sqe, IGNORED);
        gyre__ring_submit(&uring->ring);
    }
    *out = &uring->base;
    return 0;
}
