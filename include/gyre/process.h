/* Child processes, and pipes as connections. Loop thread only. Needs Linux 5.4.
 *
 * gyre installs no SIGCHLD handler and reaps only its own children. So do not wait for "any child"
 * yourself. If SIGCHLD is ignored, which would discard every status, gyre_spawn stops that. */
#ifndef GYRE_PROCESS_H
#define GYRE_PROCESS_H

#include <gyre/conn.h>
#include <sys/types.h>

GYRE_BEGIN_DECLS

/* Valid until on_exit returns, or gyre_process_detach. */
typedef struct gyre_process gyre_process;

/* Lent to on_exit. Later releases may add fields at the end. */
typedef struct gyre_exit {
    int code;   /* what it passed to exit, or else -1 */
    int signal; /* what killed it, or else 0 */
    /* 0; -ETIMEDOUT: its deadline had come; -ECANCELED: the loop was freed, which kills it;
     * -EPERM: it may not be killed, and runs on; -ECHILD: somebody else took its status. */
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
     * options. The pipes live their own lives: output may still come after on_exit, and for as long
     * as any grandchild holds them. */
    const gyre_conn_options *pipes[3];

    /* The child's descriptor n is a copy of fds[n], or /dev/null for -1, unless it is a pipe. Those
     * of 0, 1 and 2 that are not named are yours. It gets no others. */
    const int *fds;
    size_t fd_count;

    /* Runs exactly once, when the child has been reaped. */
    void (*on_exit)(gyre_process *process, const gyre_exit *exit, void *context);
    void *context;

    gyre_ns deadline;   /* from the call until SIGTERM; default off */
    gyre_ns kill_after; /* from there until SIGKILL; default 5 s */

    bool empty_environment; /* start from none, in place of yours */

    /* The child leads a new process group, and signals go to the whole group. If the child exits
     * after its deadline, the rest of the group is killed. */
    bool own_group;

    /* With own_group: whenever the child exits, the rest of its group gets SIGKILL before on_exit
     * runs. So the workers of a server that has crashed do not keep its port. */
    bool kill_group_on_exit;
} gyre_spawn_options;

/* Starts a program, with no signal blocked or ignored but those that libc keeps for itself. The
 * call lasts until its exec has succeeded or failed. The child keeps gyre_loop_run going. `out` may
 * be NULL.
 * -ENOENT, -EACCES, -ENOEXEC and the like: from the exec, or the change of directory.
 * -EINVAL: no arguments, a negative time, or `pipes` as for gyre_connect. -EBADF: in `fds`. */
GYRE_API int gyre_spawn(gyre_process **out, gyre_loop *loop, const gyre_spawn_options *options);

/* The connection to its descriptor 0, 1 or 2. NULL if that is no pipe, or has ended. */
GYRE_API gyre_conn *gyre_process_pipe(const gyre_process *process, int fd);

/* The child's process id. */
GYRE_API pid_t gyre_process_pid(const gyre_process *process);

/* Never reaches a stranger that has the same id. -ESRCH: it has been reaped. -EINVAL, -EPERM. */
GYRE_API int gyre_process_signal(gyre_process *process, int number);

/* Replaces the deadline, counting from now: 0 stops the child, and GYRE_NEVER turns it off. Once
 * SIGTERM has been sent it does nothing. */
GYRE_API void gyre_process_set_deadline(gyre_process *process, gyre_ns delay);

/* In the background it does not keep gyre_loop_run going. Each pipe has a switch of its own. */
GYRE_API void gyre_process_set_background(gyre_process *process, bool background);

/* Frees `process` and leaves the child running, as for a successor. on_exit does not run, and the
 * child is yours to reap if it ends before you do. Harmless inside on_exit. */
GYRE_API void gyre_process_detach(gyre_process *process);

/* Makes a connection of a pipe or terminal, such as standard input. It works on a descriptor of its
 * own, so `fd` stays yours, and a pipe's reader sees EOF only when both are closed. A named pipe,
 * or one that /proc cannot open anew, becomes non-blocking for all who share it. `out` may be NULL.
 *
 * A reading end refuses writes, and closes once its EOF has been passed on. A writing end closes
 * after its shutdown, or with -EPIPE when its reader has gone. Neither lingers or can be reset.
 * -EBADF, -ENOTTY: `fd` is neither. -EINVAL: as for gyre_connect. */
GYRE_API int gyre_conn_adopt_pipe(gyre_conn **out, gyre_loop *loop, int fd,
                                  const gyre_conn_options *conn);

GYRE_END_DECLS

#endif
