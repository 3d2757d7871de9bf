/* Signals as callbacks on the loop. Loop thread only.
 *
 * gyre installs no handler. It blocks the signal and reads it from a signalfd, so the callback is
 * an ordinary one, free of the restrictions on a handler.
 *
 * Threads   Start watching before you create threads, so that they inherit the blocked signal. A
 *           thread that has not blocked it can get the default action, which usually ends the
 *           process. gyre's own threads block all but the signals of faults and profiling; see
 *           <gyre/job.h>. Watch each signal on one loop only.
 * Ignored   A signal that is ignored, such as SIGHUP under nohup, still reaches its watcher. The
 *           kernel never sends an ignored SIGCHLD, so watching it sets it back to SIG_DFL, and you
 *           then have to reap your children.
 * Children  A child process inherits the blocked signal, also through exec, unless gyre_spawn
 *           starts it. Unblock it with posix_spawnattr_setsigmask, or sigprocmask after fork. */
#ifndef GYRE_SIGNAL_H
#define GYRE_SIGNAL_H

#include <gyre/base.h>

GYRE_BEGIN_DECLS

/* A watcher of one signal. */
typedef struct gyre_signal gyre_signal;

/* Runs when the signal has arrived. The kernel merges repeats of a pending signal, so one call can
 * stand for several: on SIGCHLD, reap until no ended child is left. */
typedef void gyre_signal_fn(gyre_loop *loop, int number, void *data);

/* Blocks signal `number` in the calling thread, and runs `fn` whenever it arrives. The watcher
 * does not keep gyre_loop_run going, and is valid until gyre_signal_stop or gyre_loop_free. `out`
 * may be NULL.
 * -EINVAL: `fn` is NULL, or `number` is not a signal that can be caught.
 * -EEXIST: this loop watches the signal already. -EMFILE: a watcher needs one descriptor. */
GYRE_API int gyre_signal_start(gyre_signal **out, gyre_loop *loop, int number, gyre_signal_fn *fn,
                               void *data);

/* Frees the watcher; its callback will not run again. The signal stays blocked, so that a second
 * SIGTERM cannot cut a shutdown short. NULL is ignored. */
GYRE_API void gyre_signal_stop(gyre_signal *watcher);

GYRE_END_DECLS

#endif
