#include "io/buffer/pipe_pool.h"
#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    MOST_PIPES = 16
};

static atomic_int open_pipes;

bool gyre__pipe_is_available(const struct gyre__pipe_pool *pool) {
    return pool->has_spare || open_pipes < MOST_PIPES;
}

int gyre__pipe_take(struct gyre__pipe *out, struct gyre__pipe_pool *pool) {
    if (pool->has_spare) {
        pool->has_spare = false;
        *out = pool->spare;
        return 0;
    }
    int ends[2];
    if (open_pipes++ >= MOST_PIPES || pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0) {
        open_pipes--;
        return -EMFILE;
    }
    *out = (struct gyre__pipe){gyre__fd_made(ends[0]), gyre__fd_made(ends[1])};
    if (out->out < 0 || out->in < 0) {
        gyre__pipe_give_back(pool, *out, false);
        return -EMFILE;
    }
    (void)fcntl(out->in, F_SETPIPE_SZ, GYRE__PIPE_SIZE);
    return 0;
}

void gyre__pipe_give_back(struct gyre__pipe_pool *pool, struct gyre__pipe pipe, bool is_empty) {
    if (is_empty && pool->keeps_spare && !pool->has_spare) {
        pool->has_spare = true;
        pool->spare = pipe;
    } else {
        close(pipe.out);
        close(pipe.in);
        open_pipes--;
    }
}

void gyre__pipe_pool_close_spare(struct gyre__pipe_pool *pool) {
    pool->keeps_spare = false;
    if (pool->has_spare) {
        pool->has_spare = false;
        gyre__pipe_give_back(pool, pool->spare, true);
    }
}
