/* Finding slow callbacks, and what keeps a loop alive. Loop thread only. Nothing here costs time
 * until it is used. */
#ifndef GYRE_INSPECT_H
#define GYRE_INSPECT_H

#include <gyre/base.h>

GYRE_BEGIN_DECLS

/* Stands for a function of any type. Do not call it: compare it, or have dladdr name it. */
typedef void gyre_any_fn(void);

/* Reports that the callback `fn` ran for `took`. `kind` is a constant string that says which sort
 * of callback it was, such as "on_data" or "timer". */
typedef void gyre_slow_fn(gyre_loop *loop, const char *kind, gyre_any_fn *fn, gyre_ns took);

/* Runs `hook` after each callback that took more than `threshold` of real time, whichever clock the
 * loop uses. NULL turns it off. A callback is not charged for others that ran inside it. */
GYRE_API void gyre_loop_on_slow(gyre_loop *loop, gyre_ns threshold, gyre_slow_fn *hook);

/* Something that keeps a loop alive. Later releases may add kinds, and fields at the end. */
typedef struct gyre_walk_item {
    /* "connection", "listener", "udp", "watcher", "process", "group", "tasks", "cache", "timer",
     * "call", "job" or "post". */
    const char *kind;
    void *object;    /* the gyre_conn, gyre_listener and so on; NULL for a call, job or post */
    gyre_any_fn *fn; /* the function of a timer, call, job or post; otherwise NULL */
    void *data;      /* the data of a timer, call, job or post; otherwise NULL */
    uint64_t id;     /* of a call or job, as for gyre_call_cancel or gyre_job_cancel; otherwise 0 */
} gyre_walk_item;

/* Is shown one item, which is valid until it returns. */
typedef void gyre_walk_fn(gyre_loop *loop, const gyre_walk_item *item, void *context);

/* Calls `fn`, inside this call, for each thing that makes gyre_loop_alive true, in no particular
 * order. `fn` may stop, cancel or close what it is shown, or put it in the background. The timers
 * are listed before the first call, so it must not free a timer that it has yet to see. Things that
 * it starts may or may not be shown.
 * -ENOMEM: nothing was shown. -EINVAL: no `fn`. */
GYRE_API int gyre_loop_walk(gyre_loop *loop, gyre_walk_fn *fn, void *context);

GYRE_END_DECLS

#endif
