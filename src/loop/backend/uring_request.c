/* What the io_uring backend asks of the kernel. */
#include "loop/backend/readiness.h"
#include "loop/backend/uring.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

enum {
    POLL_WISHES = GYRE__ANY_READINESS | GYRE__EDGE
};

static bool in_flight(const struct gyre__handle *handle, enum gyre__request request) {
    return handle->in_flight & 1U << request;
}

static uint16_t *named_in(struct gyre__uring *uring, const struct gyre__handle *handle) {
    return &uring->named_in[(unsigned)handle->fd % GYRE__FD_CLASSES];
}

static void launch(struct gyre__uring *uring, struct io_uring_sqe *sqe, struct gyre__handle *handle,
                   enum gyre__request request) {
    io_uring_sqe_set_data64(sqe, gyre__tag(handle->id, request));
    handle->in_flight |= (uint8_t)(1U << request);
    *named_in(uring, handle) = uring->ring.submissions;
}

/* An unsubmitted request has only the descriptor's number, which the next owner would inherit. A
 * cancellation names no descriptor, and can wait. */
void gyre__uring_forget(struct gyre__backend *backend, struct gyre__handle *handle) {
    struct gyre__uring *uring = gyre__uring_of(backend);
    if (*named_in(uring, handle) == uring->ring.submissions) {
        gyre__ring_submit(&uring->ring);
    }
}

/* ---- Cancelling ---- */

static void cancel_as(struct gyre__uring *uring, uint64_t target, enum gyre__request request) {
    struct io_uring_sqe *sqe = gyre__ring_next_request(&uring->ring);
    io_uring_prep_cancel64(sqe, target, 0);
    io_uring_sqe_set_data64(sqe, gyre__tag(gyre__tag_id(target), request));
}

void gyre__uring_cancel(struct gyre__uring *uring, uint64_t tag) {
    bool receives = gyre__tag_request(tag) == GYRE__RECEIVE;
    cancel_as(uring, tag, receives ? GYRE__CANCEL_RECEIVE : GYRE__IGNORED);
}

void gyre__uring_repeat_missed_cancels(struct gyre__uring *uring) {
    while (uring->missed_count > 0) {
        uint64_t id = uring->missed[--uring->missed_count];
        cancel_as(uring, gyre__tag(id, GYRE__RECEIVE), GYRE__IGNORED);
    }
}

void gyre__uring_note_missed_cancel(struct gyre__uring *uring, uint64_t id) {
    if (uring->missed_count == GYRE__MISSED_CANCELS) {
        gyre__uring_repeat_missed_cancels(uring);
    }
    uring->missed[uring->missed_count++] = id;
}

/* ---- Wishes ---- */

/* Not multishot, as a rule: that lets the kernel decide how much comes in, and on many kernels
 * loses an ending that arrives together with data. POLL_FIRST saves an attempt that would mostly
 * fail, and puts a socket that is ready already behind those that were woken before it.
 *
 * A receive that finds no buffer has still waited for input, which is then read directly. That
 * suits bulk better than the pool does, so such a receive is offered none. */
static void arm_receive(struct gyre__uring *uring, struct gyre__handle *handle) {
    struct io_uring_sqe *sqe = gyre__ring_next_request(&uring->ring);
    io_uring_prep_recv(sqe, handle->fd, NULL, 0, 0);
    sqe->ioprio = IORING_RECVSEND_POLL_FIRST;
    sqe->flags = IOSQE_BUFFER_SELECT;
    sqe->buf_group =
        handle->traffic >= GYRE__TRAFFIC_BULK ? GYRE__EMPTY_BUFFER_GROUP : GYRE__BUFFER_GROUP;
    if (handle->traffic == GYRE__TRAFFIC_SHORT && uring->has_multishot) {
        gyre__multishot_arm(uring, handle, sqe);
    }
    launch(uring, sqe, handle, GYRE__RECEIVE);
}

/* A flood need not be waited for. Unless that would overtake someone, it goes straight back into
 * the queue, as a receive that found no buffer. */
static bool requeue_flood(struct gyre__uring *uring, struct gyre__handle *handle) {
    struct gyre__completion ready = {gyre__tag(handle->id, GYRE__RECEIVE), -ENOBUFS, 0};
    if (handle->traffic != GYRE__TRAFFIC_FLOOD || gyre__ring_has_completions(&uring->ring) ||
        io_uring_sq_ready(&uring->ring.io) > 0 || !gyre__completions_push(&uring->events, ready)) {
        return false;
    }
    handle->in_flight |= 1U << GYRE__RECEIVE;
    return true;
}

/* The ring's own accept would take clients out of the backlog before we know that we want them. */
static void await_clients(struct gyre__uring *uring, struct gyre__handle *handle) {
    struct io_uring_sqe *sqe = gyre__ring_next_request(&uring->ring);
    io_uring_prep_poll_add(sqe, handle->fd, POLLIN);
    launch(uring, sqe, handle, GYRE__AWAIT_CLIENTS);
}

/* Multishot polls are edge-triggered; level triggering is a single poll, armed again each time.
 * The kernel always adds POLLRDHUP, which would make that spin, so then the edge has to do. */
static void arm_poll(struct gyre__uring *uring, struct gyre__handle *handle) {
    struct io_uring_sqe *sqe = gyre__ring_next_request(&uring->ring);
    if (handle->wanted & GYRE__EDGE || handle->in_flight & GYRE__POLL_OVERSHOOT) {
        io_uring_prep_poll_multishot(sqe, handle->fd, gyre__poll_bits(handle->wanted));
    } else {
        io_uring_prep_poll_add(sqe, handle->fd, gyre__poll_bits(handle->wanted));
    }
    handle->polled = handle->wanted & POLL_WISHES;
    launch(uring, sqe, handle, GYRE__POLL);
}

int gyre__uring_update(struct gyre__backend *backend, struct gyre__handle *handle) {
    struct gyre__uring *uring = gyre__uring_of(backend);
    if (in_flight(handle, GYRE__RECEIVE)) {
        bool goes_on =
            !(handle->in_flight & GYRE__HOLDS_INPUT) || handle->in_flight & GYRE__MULTISHOT;
        if (goes_on &&
            (!(handle->wanted & GYRE__DATA) || handle->in_flight & GYRE__MULTISHOT_ENDING)) {
            gyre__uring_cancel(uring, gyre__tag(handle->id, GYRE__RECEIVE));
        }
    } else if (gyre__takes_input(handle) && !requeue_flood(uring, handle)) {
        arm_receive(uring, handle);
    }

    if (in_flight(handle, GYRE__AWAIT_CLIENTS)) {
        if (!(handle->wanted & GYRE__CLIENTS)) {
            gyre__uring_cancel(uring, gyre__tag(handle->id, GYRE__AWAIT_CLIENTS));
        }
    } else if (handle->wanted & GYRE__CLIENTS) {
        await_clients(uring, handle);
    }

    if (in_flight(handle, GYRE__POLL)) {
        if (handle->polled != (handle->wanted & POLL_WISHES)) {
            gyre__uring_cancel(uring, gyre__tag(handle->id, GYRE__POLL));
        }
    } else if (handle->wanted & GYRE__ANY_READINESS) {
        arm_poll(uring, handle);
    }
    return 0;
}

/* ---- Sends ---- */

static struct msghdr *gather(struct gyre__uring *uring, const struct iovec *pieces, size_t count) {
    if (uring->gathered_count == GYRE__GATHERED_SENDS) {
        gyre__ring_submit(&uring->ring);
    }
    if (io_uring_sq_ready(&uring->ring.io) == 0 || uring->ring.failure < 0) {
        uring->gathered_count = 0;
    }
    struct gyre__gathered_send *send = &uring->gathered[uring->gathered_count++];
    memcpy(send->pieces, pieces, count * sizeof *pieces);
    send->message = (struct msghdr){.msg_iov = send->pieces, .msg_iovlen = count};
    return &send->message;
}

/* With MSG_DONTWAIT a send ends during its submission. One that waited would hold our bytes for
 * as long as the peer likes, and on a half-closed socket a kernel thread as well. */
void gyre__uring_send(struct gyre__backend *backend, struct gyre__handle *handle,
                      const struct iovec *pieces, size_t count, bool may_batch) {
    struct gyre__uring *uring = gyre__uring_of(backend);
    if (!may_batch) {
        gyre__send_directly(handle, pieces, count);
        return;
    }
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
    launch(uring, sqe, handle, GYRE__SEND);
}
