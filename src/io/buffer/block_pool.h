/* Where one loop's buffers come from, and the count of what they hold. */
#ifndef GYRE_IO_BUFFER_BLOCK_POOL_H
#define GYRE_IO_BUFFER_BLOCK_POOL_H

#include "base/counter.h"
#include "io/buffer/pipe_pool.h"
#include "io/buffer/shared_ref.h"

#include <stdlib.h>

/* Blocks of these three sizes are kept for reuse, so that steady traffic allocates nothing. */
enum {
    GYRE__RECORD_SIZE = 56,
    GYRE__SMALL_CHUNK = 1024,      /* bytes behind a record */
    GYRE__LARGE_CHUNK = 16 * 1024, /* the same */
    GYRE__BLOCK_SIZES = 3,
    GYRE__MALLOC_OVERHEAD = 16,
};

/* `memory` is what holds the `bytes`: capacity, records and the allocator's overhead. */
struct gyre__tally {
    gyre__counter bytes;
    gyre__counter memory;
};

struct gyre__block_pool {
    /* Waiting input is counted apart. It can only leave through on_data, which may need to write,
     * so if it took the room of output the two could wait for each other for ever. */
    struct gyre__tally held;    /* output, and input that on_data has declined */
    struct gyre__tally waiting; /* all other input: behind a pause, or a filter's partial record */

    gyre__counter spare_memory;
    size_t plenty; /* the most memory to keep spare, and to round up to a reusable size */
    bool is_tight; /* memory is short, so inboxes grow by small steps */
    void *spares[GYRE__BLOCK_SIZES];

    struct gyre__shared_refs refs;
    struct gyre__pipe_pool pipes;
};

/* The pool is zeroed. */
void gyre__block_pool_init(struct gyre__block_pool *pool, size_t max_buffered);
void gyre__block_pool_destroy(struct gyre__block_pool *pool);

static inline size_t gyre__block_memory(size_t capacity) {
    return GYRE__RECORD_SIZE + capacity + GYRE__MALLOC_OVERHEAD;
}

/* Each spare block begins with a pointer to the next. NULL for a size that is not kept. */
static inline void **gyre__block_pool_spares(struct gyre__block_pool *pool, size_t capacity) {
    switch (capacity) {
    case 0:
        return &pool->spares[0];
    case GYRE__SMALL_CHUNK:
        return &pool->spares[1];
    case GYRE__LARGE_CHUNK:
        return &pool->spares[2];
    default:
        return NULL;
    }
}

static inline void *gyre__spares_pop(void **spares) {
    void *block = *spares;
    *spares = *(void **)block;
    return block;
}

/* Frees others than `spares` until `memory` more can be kept. False if that is not enough. */
bool gyre__block_pool_make_space(struct gyre__block_pool *pool, void **spares, size_t memory);

/* A record with `capacity` bytes behind it, counted as held memory. NULL without memory. */
static inline void *gyre__block_take(struct gyre__block_pool *pool, size_t capacity) {
    void **spares = gyre__block_pool_spares(pool, capacity);
    void *block;
    if (spares && *spares) {
        block = gyre__spares_pop(spares);
        gyre__count_down(&pool->spare_memory, gyre__block_memory(capacity));
    } else {
        block = malloc(GYRE__RECORD_SIZE + capacity);
    }
    gyre__count_up(&pool->held.memory, block ? gyre__block_memory(capacity) : 0);
    return block;
}

static inline void gyre__block_give_back(struct gyre__block_pool *pool, void *block,
                                         size_t capacity) {
    void **spares = gyre__block_pool_spares(pool, capacity);
    size_t memory = gyre__block_memory(capacity);
    gyre__count_down(&pool->held.memory, memory);
    bool has_space = gyre__count(&pool->spare_memory) + memory <= pool->plenty;
    if (spares && (has_space || gyre__block_pool_make_space(pool, spares, memory))) {
        *(void **)block = *spares;
        *spares = block;
        gyre__count_up(&pool->spare_memory, memory);
    } else {
        free(block);
    }
}

#endif
