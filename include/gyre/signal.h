/* Signals as callbacks on the loop. Loop thread only.
 *
 * gyre installs no handler: it blocks the signal and takes it from a signalfd.
 *
 * Threads    The signal has to be blocked in every thread, or one that has not blocked it gets the
 *            default action. So start watching before you create threads, which inherit the mask.
 *            gyre's own threads block all but faults and profiling; see <gyre/job.h>. Watch a
 *            signal on one loop only.
 * Ignored    signals, such as SIGHUP under nohup, reach a watcher all the same. Only SIGCHLD has to
 *            be set from SIG_IGN back to SIG_DFL for that, which leaves children yours to reap.
 * Children   inherit the mask, also through exec, unless gyre_spawn starts them. Reset it with
 *            posix_spawnattr_setsigmask, or with sigprocmask after fork. */
#ifndef GYRE_SIGNAL_H
#define GYRE_SIGNAL_H

#include <gyre/base.h>

GYRE_BEGIN_DECLS

typedef struct gyre_signal gyre_signal;

/* The kernel merges repeats of a pending signal, so on SIGCHLD reap until no child is left. */
typedef void gyre_signal_fn(gyre_loop *loop, int number, void *data);

/* Blocks signal `number` in the calling thread, and runs `fn` whenever it arrives. The watcher
 * does not keep gyre_loop_run going, and is valid until gyre_signal_stop or gyre_loop_free. `out`
 * may be NULL.
 * -EINVAL: no `fn`, or no signal that can be caught. -EEXIST: this loop watches it already. */
GYRE_API int gyre_signal_start(gyre_signal **out, gyre_loop *loop, int number, gyre_signal_fn *fn,
                               void *data);

/* Frees the watcher; its callback will not run again. The signal stays blocked, so that a second
 * SIGTERM cannot cut a shutdown short. NULL is ignored. */
GYRE_API void gyre_signal_stop(gyre_signal *watcher);

GYRE_END_DECLS

#endif
