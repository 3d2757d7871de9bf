/* The pipes that one loop splices through.
 *
 * All of a user's pipes share 64 MiB, and past that every new one, in any process, holds only
 * 8 KiB. So the whole process has at most 16 of these, however many loops it runs. */
#ifndef GYRE_IO_BUFFER_PIPE_POOL_H
#define GYRE_IO_BUFFER_PIPE_POOL_H

#include <gyre/base.h>

enum {
    GYRE__PIPE_SIZE = 1024 * 1024
};

struct gyre__pipe {
    int out, in;
};

/* A zeroed pool is empty. */
struct gyre__pipe_pool {
    bool keeps_spare; /* set it to have the next empty pipe kept open */
    bool has_spare;
    struct gyre__pipe spare;
};

/* Whether gyre__pipe_take is worth trying. */
bool gyre__pipe_is_available(const struct gyre__pipe_pool *pool);

/* A non-blocking pipe, of GYRE__PIPE_SIZE if the kernel allows that. -EMFILE and the like. */
int gyre__pipe_take(struct gyre__pipe *out, struct gyre__pipe_pool *pool);
void gyre__pipe_give_back(struct gyre__pipe_pool *pool, struct gyre__pipe pipe, bool is_empty);

/* Closes the spare pipe, and keeps no other until `keeps_spare` is set again. */
void gyre__pipe_pool_close_spare(struct gyre__pipe_pool *pool);

#endif
