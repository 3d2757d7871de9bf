/* Trays, in which a busy slot keeps its entries, and the pool that they come from. */
#ifndef GYRE_WHEEL_TRAY_H
#define GYRE_WHEEL_TRAY_H

#include <gyre/base.h>

enum {
    GYRE__TRAY_CELLS = 64,
    GYRE__CACHE_LINE = 64,
    /* Empty slabs are kept so that a load that comes and goes makes no system calls. */
    GYRE__FEW_SPARES = 2,
    GYRE__SLABS_PER_FURTHER_SPARE = 4,
};

/* Cells are filled once each, in order. All that a removal touches is in the first cache line. */
struct gyre__tray {
    _Alignas(GYRE__CACHE_LINE) struct gyre__wheel_entry node; /* its place in the slot's list */
    uint64_t present; /* a bit for each cell whose entry is still here */
    struct gyre__slot *slot;
    struct gyre__tray_slab *slab;
    unsigned count; /* of the bits in `present` */
    unsigned filled;
    bool prefetched;
    bool dissolving;
    struct gyre__wheel_entry *cells[GYRE__TRAY_CELLS];
};

/* Maps trays a slab at a time, and unmaps empty slabs one by one when asked. malloc would keep
 * the memory of a spike, or give it all back in one long call. */
struct gyre__tray_pool {
    struct gyre__link partly_used;
    struct gyre__link spare;
    size_t slabs_in_use;
    size_t spares;
};

void gyre__tray_pool_init(struct gyre__tray_pool *pool);

static inline bool gyre__tray_pool_has_surplus(const struct gyre__tray_pool *pool) {
    return pool->spares > GYRE__FEW_SPARES + pool->slabs_in_use / GYRE__SLABS_PER_FURTHER_SPARE;
}

/* Unmaps one spare slab, of which there is one. */
void gyre__tray_pool_shrink(struct gyre__tray_pool *pool);

/* Unmaps the spare slabs, which is all of them once every tray is back. */
void gyre__tray_pool_trim(struct gyre__tray_pool *pool);

/* An empty tray that is in no slot, or NULL if memory is short. */
struct gyre__tray *gyre__tray_new(struct gyre__tray_pool *pool);

/* The tray is in no list. */
void gyre__tray_free(struct gyre__tray *tray);

#endif
