/* Signals, through a signalfd each. A handler would need global state to find its loop. */
#include "loop/signal.h"
#include "base/fd.h"
#include "base/invalid.h"
#include "loop/loop.h"
#include "loop/reminder.h"

#include <gyre/signal.h>

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

struct gyre_signal {
    struct gyre__handle handle;
    gyre_loop *loop;
    gyre_signal_fn *fn; /* NULL once stopped */
    void *data;
    int number;
    gyre_timer retry;
};

static gyre_signal *watcher_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, gyre_signal, handle);
}

static void ready(struct gyre__handle *handle, unsigned events) {
    (void)events;
    gyre_signal *watcher = watcher_of(handle);
    struct signalfd_siginfo info;
    if (watcher->fn && read(handle->fd, &info, sizeof info) == sizeof info) {
        GYRE__TIMED(watcher->loop, "signal", watcher->fn,
                    watcher->fn(watcher->loop, watcher->number, watcher->data));
    }
}

static void destroy(struct gyre__handle *handle) {
    gyre_signal *watcher = watcher_of(handle);
    gyre_timer_stop(watcher->loop, &watcher->retry);
    gyre__handle_remove(watcher->loop, handle);
    close(handle->fd);
    free(watcher);
}

static void settle(struct gyre__handle *handle) {
    gyre_signal *watcher = watcher_of(handle);
    if (!watcher->fn) {
        destroy(handle);
    } else {
        gyre__reminder_want(watcher->loop, &watcher->retry, GYRE__READABLE);
    }
}

static const struct gyre__handle_type signal_type = {
    .ready = ready,
    .settle = settle,
    .discard = destroy,
};

static bool is_watched(const gyre_loop *loop, int number) {
    struct gyre__handle *handle;
    for (uint32_t cursor = 0; (handle = gyre__handle_next(loop, &signal_type, &cursor));) {
        if (watcher_of(handle)->fn && watcher_of(handle)->number == number) {
            return true;
        }
    }
    return false;
}

void gyre__stop_ignoring_children(void) {
    struct sigaction action;
    if (sigaction(SIGCHLD, NULL, &action) == 0 && action.sa_handler == SIG_IGN) {
        action.sa_handler = SIG_DFL;
        (void)sigaction(SIGCHLD, &action, NULL);
    }
}

int gyre_signal_start(gyre_signal **out, gyre_loop *loop, int number, gyre_signal_fn *fn,
                      void *data) {
    sigset_t set;
    sigemptyset(&set);
    if (!fn || number == SIGKILL || number == SIGSTOP || sigaddset(&set, number) < 0) {
        return gyre__invalid(fn ? "the signal must be one that a program can catch"
                                : "fn must not be NULL");
    }
    if (is_watched(loop, number)) {
        return -EEXIST;
    }
    int fd = gyre__fd_made(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC));
    if (fd < 0) {
        return fd;
    }
    gyre_signal *watcher = malloc(sizeof *watcher);
    int error = -ENOMEM;
    if (watcher) {
        *watcher = (gyre_signal){.loop = loop, .fn = fn, .data = data, .number = number};
        gyre__reminder_init(loop, &watcher->retry, &watcher->handle);
        error = gyre__handle_add(loop, &watcher->handle, &signal_type, fd);
    }
    if (error < 0) {
        close(fd);
        free(watcher);
        return error;
    }
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    if (number == SIGCHLD) {
        gyre__stop_ignoring_children();
    }
    gyre__handle_unsettle(loop, &watcher->handle);
    if (out) {
        *out = watcher;
    }
    return 0;
}

void gyre_signal_stop(gyre_signal *watcher) {
    if (watcher) {
        watcher->fn = NULL;
        gyre__handle_unsettle(watcher->loop, &watcher->handle);
    }
}
