/* A ring's receive buffers.
 *
 * The kernel goes round all the buffers that it is offered, so it is offered no more than one wait
 * has needed, and those the most recently used: they are still in the processor's cache. */
#ifndef GYRE_LOOP_BACKEND_URING_POOL_H
#define GYRE_LOOP_BACKEND_URING_POOL_H

#include "loop/backend/completion_queue.h"

#include <gyre/loop.h>
#include <liburing.h>

enum {
    GYRE__BUFFER_GROUP = 0,
    GYRE__EMPTY_BUFFER_GROUP = 1, /* never has a buffer */
    /* From about Linux 6.13 one system call runs no more woken requests than this. */
    GYRE__RUN_AT_ONCE = 20,
};

struct gyre__buffer_pool {
    struct io_uring_buf_ring *offers;
    unsigned char *memory;
    uint16_t *spares; /* a stack */
    uint32_t count, spare_count, offered_count;
    uint32_t demand; /* how many to keep on offer */
    uint32_t size;
    uint32_t usable_size; /* how much of each the kernel may fill */
};

/* Call gyre__buffers_close even if this fails, but only once the ring has been closed. */
int gyre__buffers_open(struct gyre__buffer_pool *pool, struct io_uring *io,
                       const gyre_loop_options *options);
void gyre__buffers_close(struct gyre__buffer_pool *pool);

/* Goes before a wait. */
void gyre__buffers_offer(struct gyre__buffer_pool *pool);

/* A receive has found none on offer. */
static inline void gyre__buffers_note_shortage(struct gyre__buffer_pool *pool) {
    pool->demand += pool->demand < pool->count;
}

/* A completion has left the ring, perhaps with a buffer. */
static inline void gyre__buffers_note_taken(struct gyre__buffer_pool *pool,
                                            struct gyre__completion completion) {
    pool->offered_count -= (completion.flags & IORING_CQE_F_BUFFER) != 0;
}

/* Whether there are enough for one wait, or as many as there will ever be. */
static inline bool gyre__buffers_suffice(const struct gyre__buffer_pool *pool) {
    uint32_t available = pool->spare_count + pool->offered_count;
    return available >= GYRE__RUN_AT_ONCE || available == pool->count;
}

/* How many bytes a completion has in its buffer, if it has one. */
static inline size_t gyre__buffers_len(struct gyre__completion completion) {
    return completion.flags & IORING_CQE_F_BUFFER && completion.result > 0
               ? (size_t)completion.result
               : 0;
}

/* The bytes of a completion that has some. They are good until gyre__buffers_recycle. */
static inline const unsigned char *gyre__buffers_bytes(const struct gyre__buffer_pool *pool,
                                                       struct gyre__completion completion) {
    return pool->memory + (size_t)(completion.flags >> IORING_CQE_BUFFER_SHIFT) * pool->size;
}

static inline void gyre__buffers_recycle(struct gyre__buffer_pool *pool,
                                         struct gyre__completion completion) {
    if (completion.flags & IORING_CQE_F_BUFFER) {
        pool->spares[pool->spare_count++] = (uint16_t)(completion.flags >> IORING_CQE_BUFFER_SHIFT);
    }
}

#endif
