/* The event loop.
 *
 * The loop works in turns. A turn waits for events, runs I/O callbacks, runs posts, runs the timers
 * that are due, and then sends what was written and delivers closes. Each of these phases has a
 * budget, so that none can starve the others. Work that does not fit goes on in the next turn, in
 * order.
 * - I/O stops after 256 events or 320 KiB. The loop reads at most one read quota (64 KiB by
 *   default) from a connection, and serves all other ready connections before it reads that one
 *   again. A listener accepts at most 64 clients at a time.
 * - Posts and timers get about a thousand each, plus as many as the loop's own callbacks added.
 * - Sending and closing serve about a thousand connections. If more are waiting, the loop runs no
 *   I/O callback until it has served them, so a loop that is behind with its output reads less.
 *
 * Threads     A loop belongs to the thread that first runs it, which need not be the one that made
 *             it. Before that first run any thread may set it up, one thread at a time.
 * Forking     You can make a loop, fork, and run it in the child, provided that it has not run and
 *             has started no job. The first process to run a loop gets it, and all others must
 *             leave their copies alone. Forking only to start a program, as posix_spawn and system
 *             do, harms no loop.
 * Exceptions  A callback has to return normally. If a C++ exception or a longjmp leaves one, the
 *             loop is stuck in mid-turn: running it gives -EBUSY, and no other call on it is safe,
 *             not even gyre_loop_free. */
#ifndef GYRE_LOOP_H
#define GYRE_LOOP_H

#include <gyre/base.h>

GYRE_BEGIN_DECLS

/* The kernel interface by which a loop does its I/O. Your program behaves the same on either. */
typedef enum {
    /* io_uring, or epoll if io_uring cannot be set up or the program is a 32-bit one. To choose
     * without recompiling, set GYRE_BACKEND=io_uring or GYRE_BACKEND=epoll in the environment. That
     * variable has no effect on a loop whose options name a backend. */
    GYRE_BACKEND_AUTO,
    GYRE_BACKEND_IO_URING, /* needs Linux 6.1; never falls back */
    GYRE_BACKEND_EPOLL,    /* works where io_uring is denied, as in many containers */
} gyre_backend;

/* The clock that a loop's timers and timeouts run on. */
typedef enum {
    GYRE_CLOCK_MONOTONIC, /* the default; stands still while the machine is suspended */
    GYRE_CLOCK_BOOTTIME,  /* also counts time spent suspended */
    GYRE_CLOCK_VIRTUAL,   /* for tests: starts at 0, and only gyre_loop_advance moves it */
} gyre_clock;

/* Options for gyre_loop_new.
 *
 * The read quota is the most that one turn reads from one connection. It is 64 KiB by default. To
 * lower it, lower receive_buffer_size: the quota is four buffers, or receive_buffers of them if
 * that is fewer. It is above 64 KiB only if a single buffer is, and is then one buffer.
 *
 * max_buffered limits the memory that the loop's connections hold for output and unconsumed input.
 * Past it, the connections that hold most have their writes refused and their input left in the
 * kernel, and are closed only if that does not help. The memory stays within twice max_buffered,
 * plus one receive pool, plus 8 KiB and any partly arrived TLS record for each connection. On top
 * of that come the messages that on_data has left unconsumed while you pause it, or while a reply
 * of more than 1/64 of the limit waits for room. */
typedef struct gyre_loop_options {
    gyre_backend backend;         /* default GYRE_BACKEND_AUTO */
    gyre_clock clock;             /* default GYRE_CLOCK_MONOTONIC */
    gyre_ns tick;                 /* 10 us to 1 s; default 1 ms, finer for short timers */
    size_t max_posts;             /* posts waiting to run; default no limit */
    size_t max_buffered;          /* as above; default 256 MiB, and SIZE_MAX turns it off */
    uint32_t job_threads;         /* most threads that run jobs, up to 1024; default 4 */
    uint32_t receive_buffers;     /* io_uring's pool: a power of two up to 32768; default 128 */
    uint32_t receive_buffer_size; /* most bytes delivered at a time, up to 1 MiB; default 16 KiB */
    uint32_t ring_entries;        /* io_uring's submission queue, 4 to 8192; default 1024 */
    bool embedded;                /* another loop will do the waiting; see gyre_loop_fd */
} gyre_loop_options;

/* A post or a delayed call. It runs on the loop's thread. */
typedef void gyre_loop_fn(gyre_loop *loop, void *data);

/* Makes a loop. Pass NULL as `options` for the defaults.
 * -EINVAL: an option is out of range, or GYRE_BACKEND names no backend; gyre_strerror says which.
 * Other errors are the kernel's, such as -EMFILE, or -EPERM if you ask for io_uring and the system
 * denies it. */
GYRE_API int gyre_loop_new(gyre_loop **out, const gyre_loop_options *options);

/* Frees the loop and everything on it. Call it from any thread, once the loop is not running. It
 * does nothing if `loop` is NULL, or if another process has run the loop.
 *
 * Callbacks run inside this call. It runs the posts that were accepted, waits for running jobs and
 * cancels the others, kills children, closes connections with GYRE_CLOSE_LOOP_FREED, and releases
 * the data that gyre owns. It waits while files write what they have accepted. It stops pending
 * timers without firing them, so free their memory only afterwards. Ports and Unix paths can be
 * bound again as soon as it returns.
 *
 * Make sure that no other thread is still calling gyre on this loop. There is one exception: once a
 * post has run, or a stop has ended a run, you may free the loop although the other thread has not
 * yet returned from gyre_loop_post or gyre_loop_stop.
 *
 * On io_uring the kernel finishes its clean-up some tens of milliseconds later. That can interrupt
 * a thread that made or ran the loop, so be ready for EINTR from a call such as epoll_wait although
 * no signal has come. */
GYRE_API void gyre_loop_free(gyre_loop *loop);

/* Runs the loop until gyre_loop_stop is called or gyre_loop_alive is false. Before it returns, it
 * hands the kernel as much of the queued output as the sockets take. It gives up after 256 rounds
 * of sending, so that a fast reader cannot keep it from returning.
 * -EBUSY: it was called from a callback.
 * -EPERM: the loop belongs to another thread or process, or had started a job before a fork.
 * Any other error means that the backend has failed, and all that you can do is free the loop. */
GYRE_API int gyre_loop_run(gyre_loop *loop);

/* Takes one turn. If there is nothing to do, it first waits for up to `max_wait` of real time: pass
 * 0 not to wait, or GYRE_NEVER for no limit. It may return sooner without having run a callback.
 * Errors as for gyre_loop_run. */
GYRE_API int gyre_loop_step(gyre_loop *loop, gyre_ns max_wait);

/* Moves the virtual clock forward by `amount` without sleeping, and runs the loop on the way. The
 * clock jumps from one deadline to the next, so each timer runs at its own time, and a repeating
 * timer runs for every period. A timer that a timer callback starts with no delay is due at the
 * next tick. Connections' timeouts have no slack.
 *
 * Before each jump the loop serves the I/O that is ready, so an `amount` of 0 does only that. It
 * does not wait for jobs or name lookups. After gyre_loop_stop the clock stays where it has got to.
 * -EINVAL: the clock is not virtual, or `amount` is negative. Others as for gyre_loop_run. */
GYRE_API int gyre_loop_advance(gyre_loop *loop, gyre_ns amount);

/* Makes gyre_loop_run, gyre_loop_step or gyre_loop_advance return after the current turn. If the
 * loop is not running, the next of those calls returns without waiting. You can run the loop again
 * afterwards. Any thread, and safe in a signal handler. */
GYRE_API void gyre_loop_stop(gyre_loop *loop);

/* Whether anything keeps gyre_loop_run going. These do, unless you have put them in the background:
 * - a pending timer (even at GYRE_NEVER), delayed call or task, and a cache entry that will expire;
 * - a queued post, and an unfinished job;
 * - a connection, a listener that is accepting, a UDP socket, a watcher and a child process.
 * Signal watchers never do, nor does a file that is open for writing and has nothing left to write.
 * To find out why a run does not return, call gyre_loop_walk. */
GYRE_API bool gyre_loop_alive(const gyre_loop *loop);

/* Has the loop call `fn` once, on its own thread. Any thread may post. Posts run in the order in
 * which they were accepted.
 * -ENOBUFS: max_posts are waiting. -EINVAL: `fn` is NULL.
 * -ECANCELED: the loop is being freed, or is a group's and has ended. */
GYRE_API int gyre_loop_post(gyre_loop *loop, gyre_loop_fn *fn, void *data);

/* The pointer that was last given to gyre_loop_set_data, or NULL. */
GYRE_API void *gyre_loop_data(const gyre_loop *loop);

/* Stores a pointer of your own, for what all of the loop's callbacks need. gyre never uses it. */
GYRE_API void gyre_loop_set_data(gyre_loop *loop, void *data);

/* The loop's clock as it was when this turn's wait ended. It does not move during a turn. */
GYRE_API gyre_ns gyre_loop_now(const gyre_loop *loop);

/* For running gyre inside another event loop. Returns a descriptor that is readable whenever this
 * loop has work, due timers included. Have the other loop watch it, level-triggered, and call
 * gyre_loop_step(loop, 0) when it is readable. Do not read or close it.
 * -EINVAL: the loop was not made with `embedded`. */
GYRE_API int gyre_loop_fd(const gyre_loop *loop);

/* The backend in use; never GYRE_BACKEND_AUTO. */
GYRE_API gyre_backend gyre_loop_backend(const gyre_loop *loop);

/* Why GYRE_BACKEND_AUTO fell back to epoll, or 0 if it did not. It is the negative errno from
 * setting up io_uring, or -EOPNOTSUPP in a 32-bit program, since io_uring has crashed some 32-bit
 * kernels. */
GYRE_API int gyre_loop_fallback_error(const gyre_loop *loop);

/* The backend's name, for a log: "auto", "io_uring" or "epoll". */
GYRE_API const char *gyre_backend_name(gyre_backend backend);

GYRE_END_DECLS

#endif
