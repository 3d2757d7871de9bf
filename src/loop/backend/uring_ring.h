/* One io_uring with its pool of receive buffers: setting up, submitting, waiting, tearing down.
 * It knows nothing of handles; uring.c decides what to ask for. */
#ifndef GYRE_LOOP_BACKEND_URING_RING_H
#define GYRE_LOOP_BACKEND_URING_RING_H

#include "loop/backend/uring_pool.h"

struct gyre__ring {
    struct io_uring io;
    bool embedded; /* completions land during any system call, not only in our own wait */
    bool enabled;
    bool false_alarm;     /* the last wait found nothing, although requests were said to be woken */
    int failure;          /* once set, nothing more is submitted */
    size_t in_flight;     /* requests whose last completion has not been taken */
    uint16_t submissions; /* how often the queue has run empty; wraps */
    int death_fd;         /* hangs up when the kernel has destroyed the ring */
    struct io_uring_sqe sink;
    struct gyre__buffer_pool buffers;
};

int gyre__ring_open(struct gyre__ring *ring, const gyre_loop_options *options);

/* Gives the ring to this thread for good. */
int gyre__ring_enable(struct gyre__ring *ring);

/* Any thread. Afterwards the kernel holds none of the descriptors and buffers of any request; that
 * takes it tens of milliseconds if some are still in flight. */
void gyre__ring_close(struct gyre__ring *ring);

/* The next entry to prepare; a full queue is submitted first. Never NULL: a ring that has failed
 * hands out a dummy, and reports the failure from the next wait. */
struct io_uring_sqe *gyre__ring_next_request(struct gyre__ring *ring);

/* Has the kernel read every prepared entry. */
void gyre__ring_submit(struct gyre__ring *ring);

/* Offers buffers, submits, and waits up to `timeout` for a completion. */
void gyre__ring_wait(struct gyre__ring *ring, gyre_ns timeout);

static inline unsigned gyre__ring_flags(const struct gyre__ring *ring) {
    return IO_URING_READ_ONCE(*ring->io.sq.kflags);
}

/* Whether completions have happened for which there was no room. A wait brings them in. */
static inline bool gyre__ring_overflowed(const struct gyre__ring *ring) {
    return gyre__ring_flags(ring) & IORING_SQ_CQ_OVERFLOW;
}

/* Whether requests have been woken, and will run in a wait, in that order. A wake-up from
 * another processor can set the flag just after its request has run, and then only the next
 * wake-up clears it. */
static inline bool gyre__ring_has_woken(const struct gyre__ring *ring) {
    return gyre__ring_flags(ring) & IORING_SQ_TASKRUN && !ring->false_alarm;
}

/* Whether a wait would find completions at once. */
static inline bool gyre__ring_has_completions(const struct gyre__ring *ring) {
    return io_uring_cq_ready(&ring->io) > 0 || gyre__ring_has_woken(ring) ||
           gyre__ring_overflowed(ring);
}

/* Copies the oldest completion, if there is one; gyre__ring_take then consumes it. */
static inline bool gyre__ring_peek(struct gyre__completion *out, const struct gyre__ring *ring) {
    if (io_uring_cq_ready(&ring->io) == 0) {
        return false;
    }
    const struct io_uring_cq *queue = &ring->io.cq;
    const struct io_uring_cqe *cqe = &queue->cqes[*queue->khead & queue->ring_mask];
    *out = (struct gyre__completion){cqe->user_data, cqe->res, cqe->flags};
    return true;
}

static inline void gyre__ring_take(struct gyre__ring *ring, struct gyre__completion completion) {
    ring->in_flight -= !(completion.flags & IORING_CQE_F_MORE);
    gyre__buffers_note_taken(&ring->buffers, completion);
    io_uring_cq_advance(&ring->io, 1);
}

#endif
