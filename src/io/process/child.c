/* A child's life on the loop: its deadline, and its one exit. */
#include "base/invalid.h"
#include "io/conn/driver/adopt.h"
#include "io/process/launch.h"
#include "loop/loop.h"
#include "loop/reminder.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define BY_PIDFD ((idtype_t)3) /* P_PIDFD, which older libcs lack */

enum state {
    RUNNING,
    STOPPING, /* its deadline has come */
    GONE,     /* reaped or detached; only the memory is left */
};

struct gyre_process {
    struct gyre__handle handle; /* of the pidfd */
    gyre_loop *loop;
    pid_t pid;
    enum state state;
    bool own_group;
    bool kill_group_on_exit;
    uint64_t pipes[GYRE__STREAMS]; /* the connections' ids, or 0 */
    void (*on_exit)(gyre_process *process, const gyre_exit *exit, void *context);
    void *context;
    gyre_ns kill_after;
    gyre_timer deadline;
    gyre_timer reminder;
};

static gyre_process *process_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, gyre_process, handle);
}

/* ---- Signals and the deadline ---- */

int gyre_process_signal(gyre_process *process, int number) {
    if (process->state == GONE) {
        return -ESRCH;
    }
    /* A group has no pidfd, but its id cannot be reused while its leader is unreaped. */
    int alone = process->own_group ? 0 : number;
    if (syscall(SYS_pidfd_send_signal, process->handle.fd, alone, NULL, 0U) < 0) {
        return gyre__kernel_error();
    }
    return process->own_group && kill(-process->pid, number) < 0 ? -errno : 0;
}

/* The group as well, and the child even if it has left that. */
static bool kill_outright(gyre_process *process) {
    (void)gyre_process_signal(process, SIGKILL);
    return syscall(SYS_pidfd_send_signal, process->handle.fd, SIGKILL, NULL, 0U) == 0;
}

static void deadline_came(gyre_loop *loop, gyre_timer *timer) {
    gyre_process *process = timer->data;
    if (process->state == STOPPING) {
        (void)kill_outright(process);
        return;
    }
    process->state = STOPPING;
    (void)gyre_process_signal(process, SIGTERM);
    (void)gyre_process_signal(process, SIGCONT); /* or one that is stopped could not react */
    gyre_timer_start(loop, timer, process->kill_after);
}

void gyre_process_set_deadline(gyre_process *process, gyre_ns delay) {
    if (process->state == RUNNING && delay == GYRE_NEVER) {
        gyre_timer_stop(process->loop, &process->deadline);
    } else if (process->state == RUNNING) {
        gyre_timer_start(process->loop, &process->deadline, delay);
    }
}

/* ---- Ending ---- */

void gyre_process_detach(gyre_process *process) {
    process->state = GONE;
    gyre_timer_stop(process->loop, &process->deadline);
    gyre__handle_set_active(process->loop, &process->handle, false);
    gyre__handle_unsettle(process->loop, &process->handle);
}

/* False if the child is still running. */
static bool wait_for(gyre_exit *out, const gyre_process *process, int flags) {
    siginfo_t info = {0};
    *out = (gyre_exit){.code = -1};
    while (waitid(BY_PIDFD, (id_t)process->handle.fd, &info, WEXITED | flags) < 0) {
        if (errno != EINTR) {
            out->error = -errno;
            return true;
        }
    }
    *(info.si_code == CLD_EXITED ? &out->code : &out->signal) = info.si_status;
    return info.si_pid != 0;
}

static void reap(gyre_process *process, int flags, int error) {
    gyre_exit exit;
    (void)wait_for(&exit, process, flags);
    exit.error = exit.error < 0 ? exit.error : error;
    gyre_process_detach(process);
    if (process->on_exit) {
        GYRE__TIMED(process->loop, "on_exit", process->on_exit,
                    process->on_exit(process, &exit, process->context));
    }
}

static bool has_exited(const gyre_process *process) {
    gyre_exit exit;
    return wait_for(&exit, process, WNOHANG | WNOWAIT);
}

static void reap_if_exited(gyre_process *process) {
    if (process->state == GONE || !has_exited(process)) {
        return;
    }
    if (process->kill_group_on_exit || (process->state == STOPPING && process->own_group)) {
        (void)kill_outright(process);
    }
    reap(process, 0, process->state == STOPPING ? -ETIMEDOUT : 0);
}

static void ready(struct gyre__handle *handle, unsigned events) {
    (void)events;
    reap_if_exited(process_of(handle));
}

static void tear_down(struct gyre__handle *handle) {
    gyre_process *process = process_of(handle);
    reap_if_exited(process);
    if (process->state != GONE) {
        bool is_dying = kill_outright(process);
        reap(process, is_dying ? 0 : WNOHANG, is_dying ? -ECANCELED : -EPERM);
    }
}

static void destroy(struct gyre__handle *handle) {
    gyre_process *process = process_of(handle);
    gyre_timer_stop(process->loop, &process->reminder);
    gyre__handle_remove(process->loop, handle);
    if (handle->fd >= 0) {
        close(handle->fd);
    }
    free(process);
}

static void settle(struct gyre__handle *handle) {
    gyre_process *process = process_of(handle);
    if (process->state == GONE) {
        destroy(handle);
        return;
    }
    gyre__reminder_want(process->loop, &process->reminder, GYRE__READABLE);
    if (gyre_timer_pending(&process->reminder)) { /* while it cannot be watched, it is polled */
        reap_if_exited(process);
    }
}

static const struct gyre__handle_type process_type = {
    .name = "process",
    .ready = ready,
    .settle = settle,
    .teardown = tear_down,
    .discard = destroy,
};

/* ---- Beginning ---- */

static int prepare(gyre_process **out, gyre_loop *loop, const gyre_spawn_options *options) {
    int error = GYRE__CHECK(
        {options->arguments && options->arguments[0], "arguments must name a program"},
        {options->fd_count == 0 || options->fds, "fds must not be NULL unless fd_count is 0"},
        {options->deadline >= 0, "deadline must not be negative"},
        {options->kill_after >= 0, "kill_after must not be negative"},
        {options->own_group || !options->kill_group_on_exit, "kill_group_on_exit needs own_group"});
    if (error < 0) {
        return error;
    }
    gyre_process *process = malloc(sizeof *process);
    if (!process) {
        return -ENOMEM;
    }
    *process = (gyre_process){
        .loop = loop,
        .own_group = options->own_group,
        .kill_group_on_exit = options->kill_group_on_exit,
        .on_exit = options->on_exit,
        .context = options->context,
        .kill_after = options->kill_after != 0 ? options->kill_after : GYRE_SEC(5),
    };
    error = gyre__handle_add(loop, &process->handle, &process_type, -1);
    if (error < 0) {
        free(process);
        return error;
    }
    gyre__timer_init_internal(&process->deadline, deadline_came, process);
    gyre_timer_set_background(loop, &process->deadline, true);
    gyre__reminder_init(loop, &process->reminder, &process->handle);
    *out = process;
    return 0;
}

static int start(gyre_process *process, const gyre_spawn_options *options) {
    gyre_conn *pipes[GYRE__STREAMS] = {0};
    struct gyre__launched launched;
    int error = 0;
    for (int i = 0; i < GYRE__STREAMS && error == 0; i++) {
        error =
            options->pipes[i] ? gyre__conn_prepare(&pipes[i], process->loop, options->pipes[i]) : 0;
    }
    if (error == 0) {
        error = gyre__launch(&launched, options);
    }
    for (int i = 0; i < GYRE__STREAMS; i++) {
        if (error != 0) {
            gyre__conn_unprepare(pipes[i]);
        } else if (pipes[i]) {
            gyre__conn_open_pipe(pipes[i], launched.pipes[i],
                                 i == STDIN_FILENO ? O_WRONLY : O_RDONLY);
            process->pipes[i] = gyre_conn_id(pipes[i]);
        }
    }
    if (error == 0) {
        process->pid = launched.pid;
        process->handle.fd = launched.pidfd;
    }
    return error;
}

int gyre_spawn(gyre_process **out, gyre_loop *loop, const gyre_spawn_options *options) {
    gyre_spawn_options chosen = options ? *options : (gyre_spawn_options){0};
    gyre_process *process;
    int error = prepare(&process, loop, &chosen);
    if (error != 0) {
        return error;
    }
    error = start(process, &chosen);
    if (error != 0) {
        destroy(&process->handle);
        return error;
    }
    gyre_process_set_deadline(process, chosen.deadline != 0 ? chosen.deadline : GYRE_NEVER);
    gyre__handle_set_active(loop, &process->handle, true);
    gyre__handle_unsettle(loop, &process->handle);
    if (out) {
        *out = process;
    }
    return 0;
}

/* ---- Facts ---- */

gyre_conn *gyre_process_pipe(const gyre_process *process, int fd) {
    return fd >= 0 && fd < GYRE__STREAMS ? gyre_conn_find(process->loop, process->pipes[fd]) : NULL;
}

pid_t gyre_process_pid(const gyre_process *process) {
    return process->pid;
}

void gyre_process_set_background(gyre_process *process, bool background) {
    gyre__handle_set_background(process->loop, &process->handle, background);
}
