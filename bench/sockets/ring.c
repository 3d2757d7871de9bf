#include "sockets/ring.h"

#include <sys/mman.h>

enum {
    SUBMISSIONS = 1024,
    COMPLETIONS = 32768,
    /* The extra cache line keeps the starts of the buffers out of each other's cache sets. */
    BUFFER_STRIDE = RING_BUFFER_SIZE + 64,
};

void ring_open(struct ring *ring) {
    struct io_uring_params params = {
        .flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                 IORING_SETUP_TASKRUN_FLAG | IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE,
        .cq_entries = COMPLETIONS,
    };
    bench_check(io_uring_queue_init_params(SUBMISSIONS, &ring->uring, &params), "io_uring");
    bench_check(io_uring_register_ring_fd(&ring->uring), "io_uring_register_ring_fd");

    ring->buffers = bench_allocate(RING_BUFFERS, BUFFER_STRIDE);
    ring->free_buffers = mmap(NULL, RING_BUFFERS * sizeof(struct io_uring_buf),
                              PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bench_check_errno((intptr_t)ring->free_buffers == -1 ? -1 : 0, "mmap");
    io_uring_buf_ring_init(ring->free_buffers);
    struct io_uring_buf_reg registration = {
        .ring_addr = (uintptr_t)ring->free_buffers,
        .ring_entries = RING_BUFFERS,
    };
    bench_check(io_uring_register_buf_ring(&ring->uring, &registration, 0), "buffer ring");
    for (int id = 0; id < RING_BUFFERS; id++) {
        ring_recycle(ring, (uint16_t)id);
    }
}

struct io_uring_sqe *ring_next_sqe(struct ring *ring) {
    struct io_uring_sqe *sqe;
    while (!(sqe = io_uring_get_sqe(&ring->uring))) {
        bench_check(io_uring_submit(&ring->uring), "io_uring_submit");
    }
    return sqe;
}

void ring_receive(struct ring *ring, int fd, uint64_t user_data) {
    struct io_uring_sqe *sqe = ring_next_sqe(ring);
    io_uring_prep_recv_multishot(sqe, fd, NULL, 0, 0);
    sqe->flags |= IOSQE_BUFFER_SELECT;
    sqe->buf_group = 0;
    sqe->user_data = user_data;
}

char *ring_buffer(const struct ring *ring, uint16_t id) {
    return ring->buffers + (size_t)id * BUFFER_STRIDE;
}

void ring_recycle(struct ring *ring, uint16_t id) {
    io_uring_buf_ring_add(ring->free_buffers, ring_buffer(ring, id), RING_BUFFER_SIZE, id,
                          io_uring_buf_ring_mask(RING_BUFFERS), 0);
    io_uring_buf_ring_advance(ring->free_buffers, 1);
}
