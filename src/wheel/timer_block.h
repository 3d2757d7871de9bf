/* Timer blocks, in which a busy slot keeps its entries, and the pool that they come from. */
#ifndef GYRE_WHEEL_TIMER_BLOCK_H
#define GYRE_WHEEL_TIMER_BLOCK_H

#include <gyre/base.h>

enum {
    GYRE__TIMER_BLOCK_CELLS = 64,
    GYRE__CACHE_LINE = 64,
    /* Empty slabs are kept so that a load that comes and goes makes no system calls. */
    GYRE__FEW_SPARES = 2,
    GYRE__SLABS_PER_FURTHER_SPARE = 4,
};

/* Cells are filled once each, in order. All that a removal touches is in the first cache line. */
struct gyre__timer_block {
    _Alignas(GYRE__CACHE_LINE) struct gyre__wheel_entry node; /* its place in the slot's list */
    uint64_t present; /* a bit for each cell whose entry is still here */
    struct gyre__slot *slot;
    struct gyre__timer_block_slab *slab;
    unsigned count; /* of the bits in `present` */
    unsigned filled;
    bool prefetched;
    bool dissolving;
    struct gyre__wheel_entry *cells[GYRE__TIMER_BLOCK_CELLS];
};

/* Maps blocks a slab at a time, and unmaps empty slabs one by one when asked. malloc would keep
 * the memory of a spike, or give it all back in one long call. */
struct gyre__timer_block_pool {
    struct gyre__link partly_used;
    struct gyre__link spare;
    size_t slabs_in_use;
    size_t spares;
};

void gyre__timer_block_pool_init(struct gyre__timer_block_pool *pool);

static inline bool gyre__timer_block_pool_has_surplus(const struct gyre__timer_block_pool *pool) {
    return pool->spares > GYRE__FEW_SPARES + pool->slabs_in_use / GYRE__SLABS_PER_FURTHER_SPARE;
}

/* Unmaps one spare slab, of which there is one. */
void gyre__timer_block_pool_shrink(struct gyre__timer_block_pool *pool);

/* Unmaps the spare slabs, which is all of them once every block is back. */
void gyre__timer_block_pool_trim(struct gyre__timer_block_pool *pool);

/* An empty block that is in no slot, or NULL if memory is short. */
struct gyre__timer_block *gyre__timer_block_new(struct gyre__timer_block_pool *pool);

/* The block is in no list. */
void gyre__timer_block_free(struct gyre__timer_block *block);

#endif
