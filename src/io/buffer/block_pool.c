#include "io/buffer/block_pool.h"

#include <stdlib.h>

enum {
    MOST_SPARE_MEMORY = 4 * 1024 * 1024
};

void gyre__block_pool_init(struct gyre__block_pool *pool, size_t max_buffered) {
    pool->plenty = max_buffered / 8 < MOST_SPARE_MEMORY ? max_buffered / 8 : MOST_SPARE_MEMORY;
}

/* Spares of another size give way, or those of an old spike would keep out what is in use now. */
bool gyre__block_pool_make_space(struct gyre__block_pool *pool, void **spares, size_t memory) {
    static const size_t capacities[GYRE__BLOCK_SIZES] = {0, GYRE__SMALL_CHUNK, GYRE__LARGE_CHUNK};
    for (size_t i = 0; gyre__count(&pool->spare_memory) + memory > pool->plenty;) {
        if (i == GYRE__BLOCK_SIZES) {
            return false;
        }
        if (pool->spares[i] && &pool->spares[i] != spares) {
            free(gyre__spares_pop(&pool->spares[i]));
            gyre__count_down(&pool->spare_memory, gyre__block_memory(capacities[i]));
        } else {
            i++;
        }
    }
    return true;
}

void gyre__block_pool_destroy(struct gyre__block_pool *pool) {
    for (size_t i = 0; i < GYRE__BLOCK_SIZES; i++) {
        while (pool->spares[i]) {
            free(gyre__spares_pop(&pool->spares[i]));
        }
    }
    gyre__shared_refs_destroy(&pool->refs);
    gyre__pipe_pool_close_spare(&pool->pipes);
}
