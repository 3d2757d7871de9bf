#include "restart.h"
#include "flags.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* Names the descriptor on which the new process says that it is serving. */
#define READY_VARIABLE "GYRE_READY_FD"

enum {
    STANDARD_STREAMS = 3
};

static struct {
    struct restart_settings settings;
    gyre_group *group;
    gyre_ns drain_time;
    bool is_leaving;

    /* Of the attempt under way. */
    gyre_handover *handover;
    gyre_process *successor;
    gyre_conn *line;
    bool timed_out;
} restart;

/* ---- The outcome ---- */

static void end_attempt(bool succeeded) {
    gyre_handover_end(restart.handover, succeeded);
    restart.handover = NULL;
    restart.successor = NULL;
    if (restart.line) {
        gyre_conn_abort(restart.line);
        restart.line = NULL;
    }
}

static size_t on_serving(gyre_conn *line, const void *bytes, size_t len) {
    (void)bytes;
    if (line == restart.line && !restart.is_leaving) {
        restart.is_leaving = true;
        gyre_process_detach(restart.successor);
        end_attempt(true);
        gyre_group_drain(restart.group, restart.drain_time);
    }
    return len;
}

/* The timeout is the line's and not the process's, so that one which has been told to stop can
 * never be taken for serving. */
static void on_line_closed(gyre_conn *line, gyre_close_reason reason, int error) {
    (void)error;
    if (line == restart.line) {
        restart.line = NULL;
        restart.timed_out = reason == GYRE_CLOSE_DEADLINE;
        gyre_process_set_deadline(restart.successor, 0);
    }
}

static void on_successor_exit(gyre_process *process, const gyre_exit *exit, void *context) {
    (void)process;
    (void)context;
    end_attempt(false);
    if (restart.is_leaving) {
        return;
    }
    if (restart.timed_out) {
        complain("cannot restart: the new process was not serving in time");
    } else if (exit->signal != 0) {
        complain("cannot restart: the new process was killed by signal %d", exit->signal);
    } else {
        complain("cannot restart: the new process exited with status %d", exit->code);
    }
}

/* ---- The attempt ---- */

/* The path as it was run. /proc/self/exe would be the old file after an upgrade. */
static const char *own_program(void) {
    return (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
}

static int spawn_successor(gyre_loop *loop, int ready_fd) {
    const gyre_handover *handover = restart.handover;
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
    char ready[sizeof READY_VARIABLE "=18446744073709551615"];
    (void)snprintf(ready, sizeof ready, READY_VARIABLE "=%zu", last);
    gyre_spawn_options options = {
        .program = own_program(),
        .arguments = (const char *const *)restart.settings.arguments,
        .environment = (const char *[]){handover->variable, ready, NULL},
        .fds = fds,
        .fd_count = last + 1,
        .on_exit = on_successor_exit,
    };
    int error = gyre_spawn(&restart.successor, loop, &options);
    free(fds);
    return error;
}

static int begin_attempt(gyre_loop *loop) {
    restart.timed_out = false;
    int error = gyre_group_hand_over(&restart.handover, restart.group);
    int ends[2];
    if (error < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return error < 0 ? error : -errno;
    }
    gyre_conn_options line = {
        .on_data = on_serving, .on_close = on_line_closed, .deadline = restart.settings.timeout};
    error = gyre_conn_adopt(&restart.line, loop, ends[0], &line);
    if (error == 0) {
        error = spawn_successor(loop, ends[1]);
    } else {
        close(ends[0]);
    }
    close(ends[1]);
    return error;
}

static void on_sigusr2(gyre_loop *loop, int number, void *data) {
    (void)number;
    (void)data;
    int error = restart.is_leaving || restart.successor ? 0 : begin_attempt(loop);
    if (error < 0) {
        end_attempt(false);
        complain("cannot restart: %s: %s", own_program(), gyre_strerror(error));
    }
}

int restart_on_sigusr2(gyre_group *group, const struct restart_settings *settings,
                       gyre_ns drain_time) {
    if (!settings->arguments) {
        return 0;
    }
    restart.settings = *settings;
    restart.group = group;
    restart.drain_time = drain_time;
    return gyre_signal_start(NULL, gyre_group_loop(group, 0), SIGUSR2, on_sigusr2, NULL);
}

void restart_call_off(void) {
    restart.is_leaving = true;
    if (restart.successor) {
        gyre_process_set_deadline(restart.successor, 0);
    }
}

/* ---- In the new process ---- */

void restart_report_serving(void) {
    const char *text = restart.settings.arguments ? getenv(READY_VARIABLE) : NULL;
    long fd = text ? strtol(text, NULL, 10) : -1;
    /* One that is close-on-exec was not inherited: the variable is somebody else's. */
    if (fd >= STANDARD_STREAMS && fd <= INT_MAX && fcntl((int)fd, F_GETFD) == 0) {
        (void)send((int)fd, "\n", 1, MSG_NOSIGNAL);
        close((int)fd);
    }
}
