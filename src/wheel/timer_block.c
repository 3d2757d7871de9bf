#include "wheel/timer_block.h"
#include "base/list.h"

#include <sys/mman.h>

enum {
    SLAB_BYTES = 64 * 1024,
    SLAB_BLOCKS = (SLAB_BYTES - GYRE__CACHE_LINE) / sizeof(struct gyre__timer_block),
};

struct gyre__timer_block_slab {
    struct gyre__link link; /* in no list while every block is in use */
    struct gyre__timer_block_pool *pool;
    struct gyre__link returned;
    unsigned ever_used; /* the pages of the rest have not been touched */
    unsigned in_use;
    struct gyre__timer_block blocks[SLAB_BLOCKS];
};

_Static_assert(sizeof(struct gyre__timer_block_slab) <= SLAB_BYTES,
               "a slab's header is one cache line");

static struct gyre__timer_block_slab *slab_of(struct gyre__link *link) {
    return GYRE__OWNER(link, struct gyre__timer_block_slab, link);
}

static struct gyre__timer_block_slab *take_empty_slab(struct gyre__timer_block_pool *pool) {
    struct gyre__link *spare = gyre__list_pop(&pool->spare);
    if (spare) {
        pool->spares--;
        return slab_of(spare);
    }
    struct gyre__timer_block_slab *slab =
        mmap(NULL, SLAB_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slab == MAP_FAILED) {
        return NULL;
    }
    slab->pool = pool;
    gyre__list_init(&slab->returned);
    return slab;
}

void gyre__timer_block_pool_init(struct gyre__timer_block_pool *pool) {
    *pool = (struct gyre__timer_block_pool){0};
    gyre__list_init(&pool->partly_used);
    gyre__list_init(&pool->spare);
}

void gyre__timer_block_pool_shrink(struct gyre__timer_block_pool *pool) {
    munmap(slab_of(gyre__list_pop(&pool->spare)), SLAB_BYTES);
    pool->spares--;
}

void gyre__timer_block_pool_trim(struct gyre__timer_block_pool *pool) {
    while (pool->spares > 0) {
        gyre__timer_block_pool_shrink(pool);
    }
}

struct gyre__timer_block *gyre__timer_block_new(struct gyre__timer_block_pool *pool) {
    if (gyre__list_empty(&pool->partly_used)) {
        struct gyre__timer_block_slab *empty = take_empty_slab(pool);
        if (!empty) {
            return NULL;
        }
        gyre__list_append(&pool->partly_used, &empty->link);
        pool->slabs_in_use++;
    }
    struct gyre__timer_block_slab *slab = slab_of(pool->partly_used.next);
    struct gyre__link *returned = gyre__list_pop(&slab->returned);
    struct gyre__timer_block *block =
        returned ? GYRE__OWNER(returned, struct gyre__timer_block, node.link)
                 : &slab->blocks[slab->ever_used++];
    if (++slab->in_use == SLAB_BLOCKS) {
        gyre__unlink(&slab->link);
    }
    block->slab = slab;
    block->present = 0;
    block->count = 0;
    block->filled = 0;
    block->prefetched = false;
    block->dissolving = false;
    return block;
}

void gyre__timer_block_free(struct gyre__timer_block *block) {
    struct gyre__timer_block_slab *slab = block->slab;
    struct gyre__timer_block_pool *pool = slab->pool;
    gyre__list_append(&slab->returned, &block->node.link);
    if (slab->in_use-- == SLAB_BLOCKS) {
        gyre__list_append(&pool->partly_used, &slab->link);
    } else if (slab->in_use == 0) {
        gyre__unlink(&slab->link);
        gyre__list_append(&pool->spare, &slab->link);
        pool->spares++;
        pool->slabs_in_use--;
    }
}
