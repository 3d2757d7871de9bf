#include "io/buffer/block_pool.h"
#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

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

int gyre__block_pool_take_pipe(struct gyre__pipe *out, struct gyre__block_pool *pool, int size) {
    if (pool->has_pipe) {
        pool->has_pipe = false;
        *out = pool->pipe;
        return 0;
    }
    int ends[2];
    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0) {
        return -errno;
    }
    pool->pipes++;
    *out = (struct gyre__pipe){gyre__fd_made(ends[0]), gyre__fd_made(ends[1])};
    if (out->out < 0 || out->in < 0) {
        gyre__block_pool_give_back_pipe(pool, *out, false);
        return -EMFILE;
    }
    (void)fcntl(out->in, F_SETPIPE_SZ, size);
    return 0;
}

void gyre__block_pool_give_back_pipe(struct gyre__block_pool *pool, struct gyre__pipe pipe,
                                     bool empty) {
    if (empty && pool->keeps_pipe && !pool->has_pipe) {
        pool->has_pipe = true;
        pool->pipe = pipe;
    } else {
        pool->pipes--;
        close(pipe.out);
        close(pipe.in);
    }
}

void gyre__block_pool_stop_keeping_pipe(struct gyre__block_pool *pool) {
    pool->keeps_pipe = false;
    if (pool->has_pipe) {
        pool->has_pipe = false;
        gyre__block_pool_give_back_pipe(pool, pool->pipe, true);
    }
}

void gyre__block_pool_destroy(struct gyre__block_pool *pool) {
    for (size_t i = 0; i < GYRE__BLOCK_SIZES; i++) {
        while (pool->spares[i]) {
            free(gyre__spares_pop(&pool->spares[i]));
        }
    }
    gyre__shared_refs_destroy(&pool->refs);
    gyre__block_pool_stop_keeping_pipe(pool);
}
