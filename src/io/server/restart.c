/* The usual restart: hand over, start the successor, wait until it serves, and drain. */
#include "base/fd.h"
#include "base/invalid.h"
#include "io/server/group.h"
#include "io/server/handover.h"
#include "io/server/listener.h"
#include "io/server/notify.h"

#include <gyre/restart.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define DEFAULT_TIMEOUT GYRE_SEC(30)

enum {
    STANDARD_STREAMS = 3
};

/* It is freed when both the successor and the line have gone. */
struct restart {
    struct gyre__handle handle;
    struct gyre__listener_set *set;
    gyre_restart_options options;
    gyre_handover *handover;
    gyre_process *successor; /* NULL once the outcome is known */
    gyre_conn *line;         /* on which the successor says that it is serving */
    bool is_stopping;        /* the successor has been told to, so its word no longer counts */
    int error;               /* why, unless it closed the line itself */
};

static bool has_stopped_serving(const struct gyre__listener_set *set) {
    return set->group ? set->group->draining
                      : !gyre__listener_set_has(set, GYRE__LISTENERS_ACCEPTING);
}

/* A group has one restart at a time, as a loop has. */
static bool begin_exclusive(struct restart *restart) {
    struct gyre__listener_set *set = restart->set;
    if (set->restart || (set->group && atomic_exchange(&set->group->restarting, true))) {
        return false;
    }
    set->restart = &restart->handle;
    return true;
}

static void end_exclusive(struct gyre__listener_set *set) {
    set->restart = NULL;
    if (set->group) {
        set->group->restarting = false;
    }
}

/* ---- The outcome ---- */

static void let_go(struct restart *restart, bool taken) {
    restart->successor = NULL;
    gyre_handover_end(restart->handover, taken);
    if (restart->line) {
        gyre_conn_abort(restart->line);
    }
    gyre__handle_unsettle(restart->set->loop, &restart->handle);
}

static void report(const struct restart *restart, const gyre_exit *failure) {
    const gyre_restart_options *options = &restart->options;
    gyre_loop *loop = restart->set->loop;
    end_exclusive(restart->set);
    if (options->on_done) {
        GYRE__TIMED(loop, "on_done", options->on_done,
                    options->on_done(loop, failure, options->context));
    }
}

static void succeed(struct restart *restart) {
    (void)gyre__notify_serving(gyre_process_pid(restart->successor));
    gyre_process_detach(restart->successor);
    let_go(restart, true);
    if (restart->set->group) {
        gyre_group_drain(restart->set->group, restart->options.drain_timeout);
    } else {
        gyre__listener_set_drain(restart->set, restart->options.drain_timeout);
    }
    report(restart, NULL);
}

static void successor_exited(gyre_process *successor, const gyre_exit *exit, void *context) {
    (void)successor;
    struct restart *restart = context;
    gyre_exit failure = *exit;
    if (failure.error == 0 || failure.error == -ETIMEDOUT) { /* the deadline only stops it */
        failure.error = restart->error;
    }
    let_go(restart, false);
    if (!has_stopped_serving(restart->set) && !gyre__loop_is_freeing(restart->set->loop)) {
        (void)gyre__notify_serving(getpid());
    }
    report(restart, &failure);
}

static void stop_successor(struct restart *restart, int error) {
    if (restart->successor && !restart->is_stopping) {
        restart->is_stopping = true;
        restart->error = error;
        gyre_process_set_deadline(restart->successor, 0);
    }
}

static void call_off_if_not_serving(struct restart *restart) {
    if (restart->successor && has_stopped_serving(restart->set)) {
        stop_successor(restart, -ECANCELED);
    }
}

static size_t hear_ready(gyre_conn *line, const void *bytes, size_t len) {
    (void)bytes;
    struct restart *restart = gyre_conn_context(line);
    call_off_if_not_serving(restart);
    if (restart->successor && !restart->is_stopping) {
        succeed(restart);
    }
    return len;
}

static void line_closed(gyre_conn *line, gyre_close_reason reason, int error) {
    (void)error;
    struct restart *restart = gyre_conn_context(line);
    restart->line = NULL;
    stop_successor(restart, reason == GYRE_CLOSE_DEADLINE ? -ETIMEDOUT : 0);
    gyre__handle_unsettle(restart->set->loop, &restart->handle);
}

static struct restart *restart_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, struct restart, handle);
}

static void settle(struct gyre__handle *handle) {
    struct restart *restart = restart_of(handle);
    call_off_if_not_serving(restart);
    if (!restart->successor && !restart->line && !handle->unsettled) {
        gyre__handle_remove(restart->set->loop, handle);
        free(restart);
    }
}

static void discard(struct gyre__handle *handle) {
    free(restart_of(handle));
}

static const struct gyre__handle_type restart_type = {.settle = settle, .discard = discard};

/* ---- Beginning ---- */

/* The lock keeps a listener of another loop accepting, and its sockets as they are. */
static int add_own_listeners(gyre_handover **handover, struct gyre__listener_set *set) {
    int error = 0;
    const struct gyre__link *list = &set->lists[GYRE__LISTENERS_ACCEPTING];
    pthread_mutex_lock(&set->lock);
    for (struct gyre__link *link = list->next; link != list && error == 0; link = link->next) {
        gyre_listener *listener = gyre__listener_in_set(link);
        error = listener->is_groups ? 0 : gyre_listener_hand_over(handover, listener);
    }
    pthread_mutex_unlock(&set->lock);
    return error;
}

static int add_listeners(gyre_handover **handover, struct gyre__listener_set *set) {
    gyre_group *group = set->group;
    int error = group ? gyre_group_hand_over(handover, group) : add_own_listeners(handover, set);
    for (size_t i = 0; group && i < group->size && error == 0; i++) {
        error = add_own_listeners(handover, group->members[i].set);
    }
    return error == 0 && (!*handover || (*handover)->fd_count == 0) ? -EBADF : error;
}

/* /proc/self/exe would be the old file after an upgrade. */
static const char *own_program(void) {
    return (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
}

static int spawn_successor(struct restart *restart, int ready_fd) {
    const gyre_handover *handover = restart->handover;
    size_t last = STANDARD_STREAMS + handover->fd_count;
    int *fds = calloc(last + 1, sizeof *fds);
    if (!fds) {
        return -ENOMEM;
    }
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) {
        fds[fd] = fcntl(fd, F_GETFD) < 0 ? -1 : fd;
    }
    memcpy(fds + STANDARD_STREAMS, handover->fds, handover->fd_count * sizeof *fds);
    fds[last] = ready_fd;
    char ready[sizeof GYRE__READY_VARIABLE "=18446744073709551615"];
    (void)snprintf(ready, sizeof ready, GYRE__READY_VARIABLE "=%zu", last);
    const gyre_spawn_options options = {
        .arguments = (const char *const *)restart->options.arguments,
        .program = restart->options.program ? restart->options.program : own_program(),
        /* Those that are removed name this process. WATCHDOG_PID would turn its watchdog off. */
        .environment = (const char *[]){handover->variable, ready, "LISTEN_PID", "LISTEN_FDS",
                                        "LISTEN_FDNAMES", "WATCHDOG_PID", NULL},
        .fds = fds,
        .fd_count = last + 1,
        .on_exit = successor_exited,
        .context = restart,
    };
    int error = gyre_spawn(&restart->successor, restart->set->loop, &options);
    free(fds);
    return error;
}

/* The timeout is the line's and not the process's, so that a successor which has been told to stop
 * is never taken for serving. */
static int open_line_and_spawn(struct restart *restart) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return -errno;
    }
    const gyre_conn_options line = {
        .on_data = hear_ready,
        .on_close = line_closed,
        .context = restart,
        .idle_timeout = GYRE_NEVER,
        .deadline = restart->options.ready_timeout,
    };
    int ours = gyre__fd_made(ends[0]);
    int theirs = gyre__fd_made(ends[1]);
    int error = ours < 0 ? ours : gyre_conn_adopt(&restart->line, restart->set->loop, ours, &line);
    if (error < 0 && ours >= 0) {
        close(ours);
    }
    if (error == 0) {
        (void)gyre__notify_reloading(); /* first, or the successor's READY=1 could overtake it */
        error = theirs < 0 ? theirs : spawn_successor(restart, theirs);
        if (error < 0) {
            (void)gyre__notify_serving(getpid());
        }
    }
    if (theirs >= 0) {
        close(theirs);
    }
    return error;
}

static int begin(struct restart *restart) {
    if (!begin_exclusive(restart)) {
        return -EALREADY;
    }
    int error = add_listeners(&restart->handover, restart->set);
    if (error == 0) {
        error = open_line_and_spawn(restart);
    }
    if (error < 0) {
        end_exclusive(restart->set);
    }
    return error;
}

int gyre_restart(gyre_loop *loop, const gyre_restart_options *options) {
    gyre_restart_options chosen = options ? *options : (gyre_restart_options){0};
    chosen.ready_timeout = chosen.ready_timeout ? chosen.ready_timeout : DEFAULT_TIMEOUT;
    chosen.drain_timeout = chosen.drain_timeout ? chosen.drain_timeout : DEFAULT_TIMEOUT;
    struct gyre__listener_set *set = NULL;
    int error =
        GYRE__CHECK({chosen.arguments && chosen.arguments[0], "arguments must name a program"},
                    {chosen.ready_timeout > 0, "ready_timeout must not be negative"},
                    {chosen.drain_timeout > 0, "drain_timeout must not be negative"});
    if (error == 0) {
        error = gyre__listener_set_get(&set, loop);
    }
    if (error != 0) {
        return error;
    }
    struct restart *restart = calloc(1, sizeof *restart);
    error = restart ? gyre__handle_add(loop, &restart->handle, &restart_type, -1) : -ENOMEM;
    if (error != 0) {
        free(restart);
        return error;
    }
    restart->set = set;
    restart->options = chosen;
    error = begin(restart);
    if (error < 0) {
        let_go(restart, false);
    }
    return error;
}
