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
 * turns it off. A callback is not charged for others that ran inside it. */
GYRE_API void gyre_loop_on_slow(gyre_loop *loop, gyre_ns threshold, gyre_slow_fn *hook);

/* Something that keeps a loop alive. Later releases may add kinds, and fields at the end. */
typedef struct gyre_walk_item {
    /* "connection", "listener", "udp", "watcher", "process", "group", "tasks", "cache" and "timer"
     * come with their gyre_conn, gyre_listener and so on; "call", "job" and "post" have no object.
     */
    const char *kind;
    void *object;
    gyre_any_fn *fn; /* this and `data`: of a timer, call, job or post, and otherwise NULL */
    void *data;
} gyre_walk_item;

typedef void gyre_walk_fn(gyre_loop *loop, const gyre_walk_item *item, void *context);

/* Shows `fn` what makes gyre_loop_alive true, in no particular order. It may stop, close or put in
 * the background whatever it is shown. Timers are noted beforehand, so it must not free one that it
 * has yet to see. What it starts may or may not be shown.
 * -ENOMEM: nothing was shown. -EINVAL: no `fn`. */
GYRE_API int gyre_loop_walk(gyre_loop *loop, gyre_walk_fn *fn, void *context);

GYRE_END_DECLS

#endif
