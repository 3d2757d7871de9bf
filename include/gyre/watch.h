/* Watchers: have the loop tell you when a descriptor is ready, as you need to run another library's
 * sockets on it. Loop thread only.
 *
 * Watching is level-triggered: the callback runs again for as long as the descriptor is ready. Make
 * the descriptor non-blocking, because it may no longer be ready by the time the callback runs.
 * gyre never closes it or changes its flags. A regular file is always ready, as for poll(2). */
#ifndef GYRE_WATCH_H
#define GYRE_WATCH_H

#include <gyre/base.h>

GYRE_BEGIN_DECLS

/* A watcher of one descriptor. */
typedef struct gyre_watch gyre_watch;

/* The bits of `events`. You ask for the first two. The other two only ever come together with one
 * that you asked for, so that the read or write which you then make finds the cause. */
enum {
    GYRE_WATCH_READ = 1 << 0,    /* a read would not block */
    GYRE_WATCH_WRITE = 1 << 1,   /* a write would not block */
    GYRE_WATCH_ERROR = 1 << 2,   /* the descriptor has an error */
    GYRE_WATCH_HANG_UP = 1 << 3, /* the other end has closed, or sends no more */
};

/* Runs when the descriptor is ready. `fd` is the number that you passed to gyre_watch_start. */
typedef void gyre_watch_fn(gyre_watch *watch, int fd, unsigned events, void *data);

/* Watches `fd` for `events`: GYRE_WATCH_READ, GYRE_WATCH_WRITE, both or none. The watcher is
 * valid until gyre_watch_stop or gyre_loop_free. `out` may be NULL.
 *
 * gyre watches a duplicate of `fd`, so a watcher costs one descriptor. You may therefore close `fd`
 * before you stop the watcher, but the file stays open until the loop has dealt with the stop, at
 * the end of a turn.
 * -EINVAL: `fn` is NULL, or `events` has other bits. -EBADF: `fd` is not open.
 * -EMFILE: there is no descriptor left for the duplicate. */
GYRE_API int gyre_watch_start(gyre_watch **out, gyre_loop *loop, int fd, unsigned events,
                              gyre_watch_fn *fn, void *data);

/* Replaces the events to watch for. From this call on, the callback gets only the new ones.
 * -EINVAL: `events` has bits other than GYRE_WATCH_READ and GYRE_WATCH_WRITE. */
GYRE_API int gyre_watch_change(gyre_watch *watch, unsigned events);

/* A watcher in the background works as before, but does not keep gyre_loop_run going. */
GYRE_API void gyre_watch_set_background(gyre_watch *watch, bool background);

/* Frees the watcher. Its callback will not run again, and `data` may be freed at once. NULL is
 * ignored. */
GYRE_API void gyre_watch_stop(gyre_watch *watch);

GYRE_END_DECLS

#endif
