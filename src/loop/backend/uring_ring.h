/* One io_uring with its pool of receive buffers: setting up, submitting, waiting, tearing down.
 * It knows nothing of handles; uring.c decides what to ask for. */
#ifndef GYRE_LOOP_BACKEND_URING_RING_H
#define GYRE_LOOP_BACKEND_URING_RING_H

#include <gyre/loop.h>
#include <liburing.h>

enum {
    GYRE__RING_BUFFER_GROUP = 0
};

struct gyre__ring {
    struct io_uring io;
    bool enabled;
    int failure;      /* once set, nothing more is submitted */
    size_t in_flight; /* requests whose last completion has not been seen */
    int death_fd;     /* hangs up when the kernel has destroyed the ring */
    struct io_uring_sqe sink;

    struct io_uring_buf_ring *buffer_ring; /* the start of one mapping that has the buffers too */
    unsigned char *buffers;
    size_t mapped;
    uint32_t buffer_count;
    uint32_t buffer_size;
    int recycled; /* added to the buffer ring, but not yet shown to the kernel */
};

/* Sees each completion while a ring closes. */
typedef void gyre__ring_leftover_fn(void *context, const struct io_uring_cqe *cqe);

int gyre__ring_open(struct gyre__ring *ring, const gyre_loop_options *options);

/* Any thread. Afterwards the kernel holds none of the descriptors and buffers of any request. */
void gyre__ring_close(struct gyre__ring *ring, gyre__ring_leftover_fn *leftover, void *context);

/* The next entry to prepare; a full queue is submitted first. Never NULL: a ring that has failed
 * hands out a dummy, and reports the failure from the next wait. */
struct io_uring_sqe *gyre__ring_next_request(struct gyre__ring *ring);

/* Has the kernel read every prepared entry. */
void gyre__ring_submit(struct gyre__ring *ring);

/* Returns recycled buffers to the kernel, submits, and waits up to `timeout` for a completion. */
int gyre__ring_wait(struct gyre__ring *ring, gyre_ns timeout);

/* Whether a wait would find completions at once. */
bool gyre__ring_has_completions(const struct gyre__ring *ring);

/* The bytes of a completion, or NULL if it has none. They are good until gyre__ring_done. */
const void *gyre__ring_bytes(const struct gyre__ring *ring, const struct io_uring_cqe *cqe);

/* Consumes the oldest completion, which `cqe` is, and recycles its buffer. */
void gyre__ring_done(struct gyre__ring *ring, const struct io_uring_cqe *cqe);

#endif
