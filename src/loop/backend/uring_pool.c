#include "loop/backend/uring_pool.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

static size_t offers_size(const struct gyre__buffer_pool *pool) {
    return pool->count * sizeof(struct io_uring_buf);
}

static size_t memory_size(const struct gyre__buffer_pool *pool) {
    return (size_t)pool->count * pool->size;
}

static void *map(size_t size, int sharing) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

int gyre__buffers_open(struct gyre__buffer_pool *pool, struct io_uring *io,
                       const gyre_loop_options *options) {
    uint32_t count = options->receive_buffers;
    *pool = (struct gyre__buffer_pool){
        .count = count,
        /* An embedded ring also receives between its waits, without limit. */
        .demand = options->embedded || count < GYRE__RUN_AT_ONCE ? count : GYRE__RUN_AT_ONCE,
        .size = options->receive_buffer_size,
        .usable_size = options->receive_buffer_size,
    };
    /* The kernel pins this, so a forked child's private copy would be one that it never sees. */
    pool->offers = map(offers_size(pool), MAP_SHARED);
    pool->memory = pool->size <= SIZE_MAX / count ? map(memory_size(pool), MAP_PRIVATE) : NULL;
    pool->spares = malloc(count * sizeof *pool->spares);
    if (!pool->offers || !pool->memory || !pool->spares) {
        return -ENOMEM;
    }
    for (; pool->spare_count < count; pool->spare_count++) {
        pool->spares[pool->spare_count] = (uint16_t)pool->spare_count;
    }
    io_uring_buf_ring_init(pool->offers);
    struct io_uring_buf_reg registration = {
        .ring_addr = (uintptr_t)pool->offers,
        .ring_entries = count,
        .bgid = GYRE__BUFFER_GROUP,
    };
    return io_uring_register_buf_ring(io, &registration, 0);
}

void gyre__buffers_close(struct gyre__buffer_pool *pool) {
    if (pool->offers) {
        munmap(pool->offers, offers_size(pool));
    }
    if (pool->memory) {
        munmap(pool->memory, memory_size(pool));
    }
    free(pool->spares);
}

void gyre__buffers_offer(struct gyre__buffer_pool *pool) {
    int added = 0;
    for (; pool->offered_count < pool->demand && pool->spare_count > 0; pool->offered_count++) {
        uint16_t index = pool->spares[--pool->spare_count];
        io_uring_buf_ring_add(pool->offers, pool->memory + (size_t)index * pool->size,
                              pool->usable_size, index, io_uring_buf_ring_mask(pool->count),
                              added++);
    }
    io_uring_buf_ring_advance(pool->offers, added);
}
