/* Watchers: run another library's descriptors on the loop. Loop thread only.
 *
 * Watching is level-triggered: the callback runs again for as long as the descriptor is ready.
 * Readiness can be stale, so make the descriptor non-blocking. gyre never closes it or changes its
 * flags. What poll(2) calls always ready, such as a regular file, is always ready here too. */
#ifndef GYRE_WATCH_H
#define GYRE_WATCH_H

#include <gyre/base.h>

GYRE_BEGIN_DECLS

typedef struct gyre_watch gyre_watch;

enum {
    GYRE_WATCH_READ = 1 << 0,
    GYRE_WATCH_WRITE = 1 << 1,
    /* These two are never asked for. They come with the readiness that was, so that the read or
     * write which follows finds the cause. */
    GYRE_WATCH_ERROR = 1 << 2,
    GYRE_WATCH_HANG_UP = 1 << 3,
};

typedef void gyre_watch_fn(gyre_watch *watch, int fd, unsigned events, void *data);

/* Watches `fd` for `events`: GYRE_WATCH_READ, GYRE_WATCH_WRITE, both or none. The watcher is
 * valid until gyre_watch_stop or gyre_loop_free. `out` may be NULL.
 *
 * It watches a duplicate of `fd`, and so costs one descriptor. That is why closing `fd` before
 * stopping is harmless, and why the file really closes only in the turn that follows the stop.
 * -EINVAL: no `fn`, or other bits in `events`. -EBADF, -EMFILE: from duplicating. */
GYRE_API int gyre_watch_start(gyre_watch **out, gyre_loop *loop, int fd, unsigned events,
                              gyre_watch_fn *fn, void *data);

/* Replaces the events, with effect from this call on. -EINVAL: other bits in `events`. */
GYRE_API int gyre_watch_change(gyre_watch *watch, unsigned events);

/* A watcher in the background works as before, but does not keep gyre_loop_run going. */
GYRE_API void gyre_watch_set_background(gyre_watch *watch, bool background);

/* Frees the watcher. Its callback will not run again, and `data` may be freed at once. NULL is
 * ignored. */
GYRE_API void gyre_watch_stop(gyre_watch *watch);

GYRE_END_DECLS

#endif
