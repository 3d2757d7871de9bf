/* An io_uring with DEFER_TASKRUN and a ring of receive buffers, for the bare echo and the load. */
#ifndef BENCH_SOCKETS_RING_H
#define BENCH_SOCKETS_RING_H

#include "common/bench.h"

#include <liburing.h>

/* The same as gyre's defaults. */
enum {
    RING_BUFFERS = 128,
    RING_BUFFER_SIZE = 16 * 1024,
};

struct ring {
    struct io_uring uring;
    struct io_uring_buf_ring *free_buffers;
    char *buffers;
};

void ring_open(struct ring *ring);

/* Never NULL: a full queue is submitted first. */
struct io_uring_sqe *ring_next_sqe(struct ring *ring);

/* Queues a multishot receive. */
void ring_receive(struct ring *ring, int fd, uint64_t user_data);

char *ring_buffer(const struct ring *ring, uint16_t id);
void ring_recycle(struct ring *ring, uint16_t id);

static inline uint16_t ring_buffer_id(const struct io_uring_cqe *cqe) {
    return (uint16_t)(cqe->flags >> IORING_CQE_BUFFER_SHIFT);
}

#endif
