/* The event loop.
 *
 * One turn: wait; run I/O callbacks; run posts; run due timers; send what was written and deliver
 * closes. Each phase has a budget, and what it cuts short goes on in the next turn, in order:
 * - I/O: 256 events or 320 KiB. A connection gets one share, and then waits until all others that
 *   are ready have had theirs. A listener accepts 64 clients at a time.
 * - Posts and timers: about a thousand each, plus as many as the loop's own callbacks have added.
 * - Sending and closing: about a thousand connections. No I/O callback runs until those that a
 *   turn left over have been served, so a loop that is behind reads less.
 *
 * A loop belongs to the thread that first runs it, which need not be the one that made it. Until
 * then, one thread at a time may set it up.
 *
 * That thread may be in a forked child, unless a job was started before the fork. All other
 * processes must then leave their copies alone, as must the child of a loop that has already run.
 * Forking by itself, as posix_spawn and system do, harms no loop.
 *
 * A callback has to return. After a C++ exception or a longjmp has left one, the loop is stuck in
 * mid-turn: running it gives -EBUSY, and no other call on it is safe, not even gyre_loop_free. */
#ifndef GYRE_LOOP_H
#define GYRE_LOOP_H

#include <gyre/base.h>

GYRE_BEGIN_DECLS

typedef enum {
    /* io_uring, or epoll if that cannot be set up or the program is a 32-bit one.
     * GYRE_BACKEND=io_uring or GYRE_BACKEND=epoll in the environment turns this choice, and only
     * this one, into the named backend. */
    GYRE_BACKEND_AUTO,
    GYRE_BACKEND_IO_URING, /* needs Linux 6.1; never falls back */
    GYRE_BACKEND_EPOLL,
} gyre_backend;

typedef enum {
    GYRE_CLOCK_MONOTONIC,
    GYRE_CLOCK_BOOTTIME, /* also counts time spent suspended */
    GYRE_CLOCK_VIRTUAL,  /* starts at 0, and only gyre_loop_advance moves it */
} gyre_clock;

/* A share, the most that a turn reads from one connection, is four times receive_buffer_size, or
 * the whole pool if that is smaller. It is never above 64 KiB, unless a single buffer is.
 *
 * max_buffered counts output and declined input. Past it, a connection may still hold an eighth of
 * what is left up to one and a half times the limit, and 4 KiB in any case, so those that hold most
 * are refused first; if declined input does not fit, they are closed. The memory for all this stays
 * within twice the limit. Input that waits out a pause may take as much again, plus one pool, and
 * after that a share is 1 KiB. */
typedef struct gyre_loop_options {
    gyre_backend backend;
    gyre_clock clock;
    gyre_ns tick;                 /* timer resolution, from 10 us to 1 s; default 1 ms */
    size_t max_posts;             /* posts waiting to run; default no limit */
    size_t max_buffered;          /* bytes held for all connections, as above; default no limit */
    uint32_t job_threads;         /* most threads that run jobs, up to 1024; default 4 */
    uint32_t receive_buffers;     /* io_uring's pool: a power of two up to 32768; default 128 */
    uint32_t receive_buffer_size; /* most bytes delivered at a time, up to 1 MiB; default 16 KiB */
    uint32_t ring_entries;        /* io_uring's submission queue, 4 to 8192; default 1024 */
    bool embedded;                /* another loop will do the waiting; see gyre_loop_fd */
} gyre_loop_options;

typedef void gyre_loop_fn(gyre_loop *loop, void *data);

/* Makes a loop. `options` may be NULL.
 * -EINVAL: an option is out of range, or GYRE_BACKEND names no backend.
 * Otherwise the kernel's error, such as -EMFILE, or -EPERM where io_uring is named but denied. */
GYRE_API int gyre_loop_new(gyre_loop **out, const gyre_loop_options *options);

/* Frees the loop and everything on it. Any thread, once the loop is not running; NULL is ignored.
 *
 * Callbacks run inside this call: accepted posts run, running jobs are awaited and the rest
 * cancelled, children are killed, connections close with GYRE_CLOSE_LOOP_FREED, and data is
 * released. Timers do not fire; they end up not pending, so their memory must still be valid. Ports
 * and Unix paths can be bound again at once. A post or stop from another thread is waited out if
 * its effect has been seen; ruling out any other concurrent call is up to you. Where another
 * process has run the loop, this does nothing.
 *
 * On io_uring the kernel finishes the job some tens of milliseconds later, and may then interrupt a
 * thread that made or ran the loop: a call such as epoll_wait gives EINTR, although no signal has
 * come. */
GYRE_API void gyre_loop_free(gyre_loop *loop);

/* Takes turns until the loop is stopped or gyre_loop_alive is false. Before it returns it hands the
 * kernel all the output that there is room for, in up to 256 sends for each connection.
 * -EBUSY: called from a callback.
 * -EPERM: the loop belongs to another thread or process, or has lost its job threads in a fork.
 * Any other error is the backend's, and leaves gyre_loop_free as the only useful call. */
GYRE_API int gyre_loop_run(gyre_loop *loop);

/* Takes one turn, waiting up to `max_wait` of real time (0 and GYRE_NEVER work) for something to
 * do. It may return sooner without having run a callback. Errors as for gyre_loop_run. */
GYRE_API int gyre_loop_step(gyre_loop *loop, gyre_ns max_wait);

/* Moves the virtual clock forward without sleeping. Each timer runs at its own time, and I/O that
 * is ready is served before each jump; jobs and lookups are not waited for. No period of a
 * repeating timer is skipped, timeouts have no slack, and a timer started in a timer callback is
 * due at the next tick at the soonest. gyre_loop_stop leaves the clock where it has got to.
 * -EINVAL: the clock is not virtual, or `amount` is negative. Others as for gyre_loop_run. */
GYRE_API int gyre_loop_advance(gyre_loop *loop, gyre_ns amount);

/* Makes the current run, step or advance return after this turn; if there is none, the next one
 * returns without waiting. Any thread, and safe in a signal handler. */
GYRE_API void gyre_loop_stop(gyre_loop *loop);

/* Whether anything keeps gyre_loop_run going: a pending timer (even at GYRE_NEVER), delayed call,
 * task or expiring cache entry; a queued post; an unfinished job; a connection; a listener that
 * is accepting; a UDP socket; a watcher; a child process. Signal watchers do not count, nor does
 * anything that has been put in the background. gyre_loop_walk lists them. */
GYRE_API bool gyre_loop_alive(const gyre_loop *loop);

/* Runs `fn` once on the loop. Any thread. Posts run in the order in which they were accepted.
 * -ENOBUFS: max_posts are waiting. -EINVAL: no `fn`.
 * -ECANCELED: the loop is being freed, or is a group's and has ended. */
GYRE_API int gyre_loop_post(gyre_loop *loop, gyre_loop_fn *fn, void *data);

/* A pointer of your own, at first NULL, for whatever all of a loop's callbacks share. gyre never
 * looks at it. */
GYRE_API void *gyre_loop_data(const gyre_loop *loop);
GYRE_API void gyre_loop_set_data(gyre_loop *loop, void *data);

/* The loop's clock as it was when this turn's wait ended. */
GYRE_API gyre_ns gyre_loop_now(const gyre_loop *loop);

/* A descriptor that is readable whenever the loop has work, timers included: have your own loop
 * watch it, level-triggered, and call gyre_loop_step(loop, 0). Do not read or close it.
 * -EINVAL: the loop was not made with `embedded`. */
GYRE_API int gyre_loop_fd(const gyre_loop *loop);

/* The backend in use; never GYRE_BACKEND_AUTO. */
GYRE_API gyre_backend gyre_loop_backend(const gyre_loop *loop);

/* Why GYRE_BACKEND_AUTO fell back to epoll: the negative errno of io_uring's setup, or
 * -EOPNOTSUPP in a 32-bit program, where some kernels' io_uring is unsound. Otherwise 0. */
GYRE_API int gyre_loop_fallback_error(const gyre_loop *loop);

/* "auto", "io_uring" or "epoll". */
GYRE_API const char *gyre_backend_name(gyre_backend backend);

GYRE_END_DECLS

#endif
