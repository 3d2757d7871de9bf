#include "wheel/tray.h"
#include "base/list.h"

#include <sys/mman.h>

enum {
    SLAB_BYTES = 64 * 1024,
    SLAB_TRAYS = (SLAB_BYTES - GYRE__CACHE_LINE) / sizeof(struct gyre__tray),
};

struct gyre__tray_slab {
    struct gyre__link link; /* in no list while every tray is in use */
    struct gyre__tray_pool *pool;
    struct gyre__link returned;
    unsigned ever_used; /* the pages of the rest have not been touched */
    unsigned in_use;
    struct gyre__tray trays[SLAB_TRAYS];
};

_Static_assert(sizeof(struct gyre__tray_slab) <= SLAB_BYTES, "a slab's header is one cache line");

static struct gyre__tray_slab *slab_of(struct gyre__link *link) {
    return GYRE__OWNER(link, struct gyre__tray_slab, link);
}

static struct gyre__tray_slab *take_empty_slab(struct gyre__tray_pool *pool) {
    struct gyre__link *spare = gyre__list_pop(&pool->spare);
    if (spare) {
        pool->spares--;
        return slab_of(spare);
    }
    struct gyre__tray_slab *slab =
        mmap(NULL, SLAB_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slab == MAP_FAILED) {
        return NULL;
    }
    slab->pool = pool;
    gyre__list_init(&slab->returned);
    return slab;
}

void gyre__tray_pool_init(struct gyre__tray_pool *pool) {
    *pool = (struct gyre__tray_pool){0};
    gyre__list_init(&pool->partly_used);
    gyre__list_init(&pool->spare);
}

void gyre__tray_pool_shrink(struct gyre__tray_pool *pool) {
    munmap(slab_of(gyre__list_pop(&pool->spare)), SLAB_BYTES);
    pool->spares--;
}

void gyre__tray_pool_trim(struct gyre__tray_pool *pool) {
    while (pool->spares > 0) {
        gyre__tray_pool_shrink(pool);
    }
}

struct gyre__tray *gyre__tray_new(struct gyre__tray_pool *pool) {
    if (gyre__list_empty(&pool->partly_used)) {
        struct gyre__tray_slab *empty = take_empty_slab(pool);
        if (!empty) {
            return NULL;
        }
        gyre__list_append(&pool->partly_used, &empty->link);
        pool->slabs_in_use++;
    }
    struct gyre__tray_slab *slab = slab_of(pool->partly_used.next);
    struct gyre__link *returned = gyre__list_pop(&slab->returned);
    struct gyre__tray *tray = returned ? GYRE__OWNER(returned, struct gyre__tray, node.link)
                                       : &slab->trays[slab->ever_used++];
    if (++slab->in_use == SLAB_TRAYS) {
        gyre__unlink(&slab->link);
    }
    tray->slab = slab;
    tray->present = 0;
    tray->count = 0;
    tray->filled = 0;
    tray->prefetched = false;
    tray->dissolving = false;
    return tray;
}

void gyre__tray_free(struct gyre__tray *tray) {
    struct gyre__tray_slab *slab = tray->slab;
    struct gyre__tray_pool *pool = slab->pool;
    gyre__list_append(&slab->returned, &tray->node.link);
    if (slab->in_use-- == SLAB_TRAYS) {
        gyre__list_append(&pool->partly_used, &slab->link);
    } else if (slab->in_use == 0) {
        gyre__unlink(&slab->link);
        gyre__list_append(&pool->spare, &slab->link);
        pool->spares++;
        pool->slabs_in_use--;
    }
}
