/* Restarting a server without losing a client, also under systemd.
 *
 * The server listens with the option `inherit` and then calls gyre_notify_ready. To restart,
 * usually on a signal, it calls gyre_restart. handover.h has the single steps, for other needs. */
#ifndef GYRE_RESTART_H
#define GYRE_RESTART_H

#include <gyre/process.h>

GYRE_BEGIN_DECLS

/* How to start the new process, and how long to wait. Only `arguments` is required. */
typedef struct gyre_restart_options {
    char *const *arguments; /* usually main's argv */

    /* Default: the path by which this process was started, so an upgraded file takes effect. Set it
     * if that path was relative and you have changed directory since. */
    const char *program;

    /* Runs exactly once. `failure` is NULL if the new process is serving; the drain has then begun.
     * Otherwise it tells how the new process ended, and its `error` is -ETIMEDOUT if ready_timeout
     * ran out, or -ECANCELED if this process stopped serving first. */
    void (*on_done)(gyre_loop *loop, const gyre_exit *failure, void *context);
    void *context;

    gyre_ns ready_timeout; /* for the new process to call gyre_notify_ready; default 30 s */
    gyre_ns drain_timeout; /* for this process to finish its connections; default 30 s */
} gyre_restart_options;

/* Starts the program again and hands it the sockets of all the listeners on `loop`, or on the whole
 * group if the loop belongs to one. Both processes accept until the new one calls
 * gyre_notify_ready. Then this one drains those listeners, or its group. If the new process exits
 * first, or takes too long and is stopped, this one serves on and may try again. Loop thread only.
 *
 * If this process stops serving meanwhile, the new one is stopped too. That is when the group
 * drains, or, without a group, when the loop's last listener drains or closes.
 *
 * A supervisor's NOTIFY_SOCKET gets RELOADING=1 at first. In the end it gets READY=1, with the
 * process that serves as MAINPID. Only listening sockets and the standard streams are passed on, so
 * a UDP address needs reuse_port to be bound by both processes.
 * -EALREADY: a restart is under way. -EBADF: no listener is accepting, as in a drain.
 * -EINVAL: no `arguments`, or a negative timeout. Others as for gyre_spawn. */
GYRE_API int gyre_restart(gyre_loop *loop, const gyre_restart_options *options);

/* Reports that this process is serving: call it once all your listeners exist. It tells a
 * predecessor that is waiting in gyre_restart, and sends READY=1 to a supervisor that has set
 * NOTIFY_SOCKET, such as systemd with Type=notify. It also closes the sockets that a predecessor
 * handed over and no listener has taken. With no predecessor and no supervisor it does nothing. Any
 * thread.
 *
 * An error, such as -ECONNREFUSED, means that the supervisor could not be told within a second. The
 * predecessor has been told all the same. */
GYRE_API int gyre_notify_ready(void);

GYRE_END_DECLS

#endif
