#include "io/conn/store.h"
#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MOST_SPARE_MEMORY = 4 * 1024 * 1024
};

void gyre__store_init(struct gyre__store *store, size_t max_buffered) {
    store->plenty = max_buffered / 8 < MOST_SPARE_MEMORY ? max_buffered / 8 : MOST_SPARE_MEMORY;
}

/* Spares of another size give way, or those of an old spike would keep out what is in use now. */
bool gyre__store_make_space(struct gyre__store *store, void **spares, size_t memory) {
    static const size_t capacities[GYRE__BLOCK_SIZES] = {0, GYRE__SMALL_CHUNK, GYRE__LARGE_CHUNK};
    for (size_t i = 0; gyre__count(&store->spare_memory) + memory > store->plenty;) {
        if (i == GYRE__BLOCK_SIZES) {
            return false;
        }
        if (store->spares[i] && &store->spares[i] != spares) {
            free(gyre__spares_pop(&store->spares[i]));
            gyre__count_down(&store->spare_memory, gyre__block_memory(capacities[i]));
        } else {
            i++;
        }
    }
    return true;
}

int gyre__store_take_pipe(struct gyre__pipe *out, struct gyre__store *store, int size) {
    if (store->has_pipe) {
        store->has_pipe = false;
        *out = store->pipe;
        return 0;
    }
    int ends[2];
    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0) {
        return -errno;
    }
    store->pipes++;
    *out = (struct gyre__pipe){gyre__fd_made(ends[0]), gyre__fd_made(ends[1])};
    if (out->out < 0 || out->in < 0) {
        gyre__store_give_back_pipe(store, *out, false);
        return -EMFILE;
    }
    (void)fcntl(out->in, F_SETPIPE_SZ, size);
    return 0;
}

void gyre__store_give_back_pipe(struct gyre__store *store, struct gyre__pipe pipe, bool empty) {
    if (empty && store->keeps_pipe && !store->has_pipe) {
        store->has_pipe = true;
        store->pipe = pipe;
    } else {
        store->pipes--;
        close(pipe.out);
        close(pipe.in);
    }
}

void gyre__store_stop_keeping_pipe(struct gyre__store *store) {
    store->keeps_pipe = false;
    if (store->has_pipe) {
        store->has_pipe = false;
        gyre__store_give_back_pipe(store, store->pipe, true);
    }
}

void gyre__store_destroy(struct gyre__store *store) {
    for (size_t i = 0; i < GYRE__BLOCK_SIZES; i++) {
        while (store->spares[i]) {
            free(gyre__spares_pop(&store->spares[i]));
        }
    }
    gyre__leases_destroy(&store->leases);
    gyre__store_stop_keeping_pipe(store);
}
