/* Finding what is wrong with a loop. Loop thread only. Nothing here costs time until it is used. */
#ifndef GYRE_INSPECT_H
#define GYRE_INSPECT_H

#include <gyre/base.h>

GYRE_BEGIN_DECLS

/* Stands for a function of any type: compare it, or have dladdr name it. */
typedef void gyre_any_fn(void);

/* `kind` is a fixed name for the sort of callback, such as "on_data" or "timer". */
typedef void gyre_slow_fn(gyre_loop *loop, const char *kind, gyre_any_fn *fn, gyre_ns took);

/* Runs `hook` after each callback that took more than `threshold` of real time, on any clock. NULL
 * turns it off. */
GYRE_API void gyre_loop_on_slow(gyre_loop *loop, gyre_ns threshold, gyre_slow_fn *hook);

GYRE_END_DECLS

#endif
