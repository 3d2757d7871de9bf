/* Child processes, and pipes as connections. Loop thread only. Needs Linux 5.4.
 *
 * gyre installs no SIGCHLD handler and reaps only its own children. Do not wait for "any child"
 * yourself, or you will take their statuses. Ignoring SIGCHLD would discard them too, so gyre_spawn
 * sets an ignored SIGCHLD back to the default. */
#ifndef GYRE_PROCESS_H
#define GYRE_PROCESS_H

#include <gyre/conn.h>
#include <sys/types.h>

GYRE_BEGIN_DECLS

/* A child process. Valid until its on_exit returns, or until gyre_process_detach. */
typedef struct gyre_process gyre_process;

/* How a child ended. Valid during the callback. Later releases may add fields at the end. */
typedef struct gyre_exit {
    int code;   /* its exit status, or -1 if it did not exit by itself */
    int signal; /* the signal that killed it, or 0 */

    /* Usually 0.
     * -ETIMEDOUT: its deadline had come. -ECANCELED: the loop was freed, which killed it.
     * -EPERM: the loop was freed, but gyre may not kill the child, so it is still running.
     * -ECHILD: some other code has reaped it. */
    int error;
} gyre_exit;

/* What gyre_spawn starts, and how. Only `arguments` is required. */
typedef struct gyre_spawn_options {
    const char *const *arguments; /* from argv[0], ending with NULL */
    const char *program;          /* default arguments[0]; without a slash, found on your PATH */
    const char *directory;        /* default yours; a relative `program` is found from there */

    /* Changes to your environment, ending with NULL: "NAME=value" sets and "NAME" removes. */
    const char *const *environment;

    /* Makes standard input, output or error a pipe, whose other end is a connection with these
     * options. A pipe can outlast the child: output may come after on_exit, for as long as any
     * grandchild holds the pipe. */
    const gyre_conn_options *pipes[3];

    /* The child's descriptor n is a copy of fds[n], or /dev/null for -1; `pipes` takes precedence.
     * Standard streams that neither sets are shared with you. It gets no other descriptor. */
    const int *fds;
    size_t fd_count; /* how many `fds` has */

    /* Runs exactly once, when the child has been reaped. */
    void (*on_exit)(gyre_process *process, const gyre_exit *exit, void *context);
    void *context; /* passed to on_exit */

    gyre_ns deadline;   /* from gyre_spawn until the child gets SIGTERM; default off */
    gyre_ns kill_after; /* from that SIGTERM until SIGKILL; default 5 s */

    bool empty_environment; /* applies `environment` to an empty one, instead of to yours */

    /* The child leads a new process group, and signals go to the whole group. If the child exits
     * after its deadline, the rest of the group is killed. */
    bool own_group;

    /* With own_group: whenever the child exits, the rest of its group gets SIGKILL before on_exit
     * runs. So the workers of a server that has crashed do not keep its port. */
    bool kill_group_on_exit;
} gyre_spawn_options;

/* Starts a program, with no signal blocked or ignored but those that libc keeps for itself. The
 * call blocks until the exec has succeeded or failed. The child keeps gyre_loop_run going. `out`
 * may be NULL.
 * -ENOENT, -EACCES, -ENOEXEC and the like: from the exec, or the change of directory.
 * -EINVAL: no arguments, a negative time, kill_group_on_exit without own_group, or `pipes` as for
 * gyre_connect. -EBADF: a descriptor in `fds` is not open. */
GYRE_API int gyre_spawn(gyre_process **out, gyre_loop *loop, const gyre_spawn_options *options);

/* The connection to the child's descriptor 0, 1 or 2. NULL if that is not a pipe, or has closed. */
GYRE_API gyre_conn *gyre_process_pipe(const gyre_process *process, int fd);

/* The child's process id. */
GYRE_API pid_t gyre_process_pid(const gyre_process *process);

/* Sends a signal to the child, or with own_group to its process group. It never reaches another
 * process that has reused the id.
 * -ESRCH: the child has been reaped. -EINVAL: no such signal. -EPERM: not permitted. */
GYRE_API int gyre_process_signal(gyre_process *process, int number);

/* Replaces the deadline, counting from now. Unlike in the options, 0 means now, and so stops the
 * child; GYRE_NEVER turns the deadline off. Once SIGTERM has been sent, this does nothing. */
GYRE_API void gyre_process_set_deadline(gyre_process *process, gyre_ns delay);

/* In the background, the child does not keep gyre_loop_run going. Its pipes still do, unless you
 * call gyre_conn_set_background on them. */
GYRE_API void gyre_process_set_background(gyre_process *process, bool background);

/* Frees `process` and leaves the child running. on_exit does not run, so reap the child yourself if
 * it ends before you do. Harmless inside on_exit. */
GYRE_API void gyre_process_detach(gyre_process *process);

/* Makes a connection of a pipe or terminal, such as standard input. It works on a descriptor of its
 * own, so `fd` stays yours, and a pipe's reader sees EOF only when both are closed. A named pipe,
 * or one that /proc cannot open anew, becomes non-blocking for all who share it. `out` may be NULL.
 *
 * A reading end refuses writes, and closes once its EOF has been passed on. A writing end closes
 * after its shutdown, or with -EPIPE when its reader has gone. Neither lingers or can be reset.
 *
 * Standard input and output work however they are supplied. A file or /dev/null is treated as by
 * gyre_conn_adopt_file. A stream socket on descriptor 0, 1 or 2 is treated as a named pipe that
 * goes one way. Standard output and error are not read unless the options have an on_data.
 * -EBADF, -ENOTTY: `fd` is none of these. -EINVAL: as for gyre_connect. */
GYRE_API int gyre_conn_adopt_pipe(gyre_conn **out, gyre_loop *loop, int fd,
                                  const gyre_conn_options *conn);

GYRE_END_DECLS

#endif
