/* Listeners. One outlives gyre_listener_close for as long as connections share its options. */
#include "base/ns.h"
#include "base/sized.h"
#include "io/conn/roster.h"
#include "io/net/address.h"
#include "io/net/bind.h"
#include "io/net/socket.h"
#include "loop/loop.h"

#include <gyre/listener.h>

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#define FIRST_BACK_OFF GYRE_MS(5)
#define LONGEST_BACK_OFF GYRE_MS(250)
#define REPORT_INTERVAL GYRE_SEC(10)

enum drain {
    NO_DRAIN,
    DRAIN_WAITING,
    DRAIN_OVER,
};

struct gyre_listener {
    struct gyre__handle handle;
    gyre_loop *loop;
    struct gyre__roster roster;
    gyre_listen_options options;
    struct gyre__binding binding;
    bool adopted;
    bool accepting;
    bool closed; /* the user has let go of it */
    enum drain drain;
    gyre_timer drain_timer;
    gyre_timer back_off_timer;
    gyre_ns back_off;
    gyre_ns next_report;
};

static gyre_listener *listener_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, gyre_listener, handle);
}

static void unsettle(gyre_listener *listener) {
    gyre__handle_unsettle(listener->loop, &listener->handle);
}

static bool is_tcp(const gyre_listener *listener) {
    return gyre__address_family(&listener->binding.address) != AF_UNIX;
}

/* ---- Accepting ---- */

static bool takes_clients(const gyre_listener *listener) {
    size_t cap = listener->options.max_connections;
    return listener->accepting && !gyre_timer_pending(&listener->back_off_timer) &&
           (cap == 0 || listener->roster.members < cap);
}

static void back_off_elapsed(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    unsettle(timer->data);
}

/* The client stays in the backlog, so trying again at once would spin. */
static void back_off(gyre_listener *listener, int error) {
    gyre_loop *loop = listener->loop;
    gyre__roster_count_accept_error(&listener->roster);
    unsettle(listener);
    if (error == -ECONNABORTED) { /* that client's own affair */
        return;
    }
    gyre_timer_start(loop, &listener->back_off_timer, listener->back_off);
    listener->back_off = gyre__ns_min(2 * listener->back_off, LONGEST_BACK_OFF);
    if (listener->options.on_error && gyre_loop_now(loop) >= listener->next_report) {
        listener->next_report = gyre__ns_after(gyre_loop_now(loop), REPORT_INTERVAL);
        listener->options.on_error(listener, gyre__roster_context(&listener->roster), error);
    }
}

static int update_wishes(gyre_listener *listener) {
    return gyre__handle_want(listener->loop, &listener->handle,
                             takes_clients(listener) ? GYRE__CLIENTS : 0);
}

static int admit(gyre_listener *listener, int fd) {
    if (listener->adopted && is_tcp(listener)) {
        gyre__socket_add_tcp_defaults(fd); /* it may have queued before the socket was ours */
    }
    int error = gyre__roster_admit(&listener->roster, fd, is_tcp(listener));
    if (error < 0) {
        gyre__socket_close_with_reset(fd, is_tcp(listener));
    }
    return error;
}

static void accepted(struct gyre__handle *handle, int result) {
    gyre_listener *listener = listener_of(handle);
    int error = result < 0 ? result : admit(listener, result);
    if (error == 0) {
        listener->back_off = FIRST_BACK_OFF;
    } else if (listener->accepting) {
        back_off(listener, error);
    }
    if (!takes_clients(listener)) {
        (void)update_wishes(listener);
    }
}

/* ---- Ending ---- */

static void stop_accepting(gyre_listener *listener) {
    if (!listener->accepting) {
        return;
    }
    listener->accepting = false;
    gyre__handle_set_active(listener->loop, &listener->handle, false);
    gyre_timer_stop(listener->loop, &listener->back_off_timer);
    gyre__binding_remove_file(&listener->binding);
    if (!listener->adopted) {
        /* Frees the port now, whoever else holds the socket: a ring, or a forked child. */
        (void)shutdown(listener->handle.fd, SHUT_RDWR);
    }
}

static void close_socket(gyre_listener *listener) {
    if (listener->handle.fd >= 0) {
        gyre__handle_forget_fd(listener->loop, &listener->handle);
        close(listener->handle.fd);
        listener->handle.fd = -1;
    }
}

static void destroy(struct gyre__handle *handle) {
    gyre_listener *listener = listener_of(handle);
    stop_accepting(listener);
    close_socket(listener);
    gyre_timer_stop(listener->loop, &listener->drain_timer);
    gyre__handle_remove(listener->loop, handle);
    gyre__roster_close(&listener->roster);
    free(listener);
}

static void drain_ran_out(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    gyre__roster_cut_off(&((gyre_listener *)timer->data)->roster);
}

static void advance_drain(gyre_listener *listener) {
    if (listener->drain == DRAIN_WAITING && listener->roster.members == 0) {
        listener->drain = DRAIN_OVER;
        gyre_timer_stop(listener->loop, &listener->drain_timer);
        if (listener->options.on_drained && !listener->closed) {
            listener->options.on_drained(listener, gyre__roster_context(&listener->roster));
        }
    }
}

void gyre_listener_drain(gyre_listener *listener, gyre_ns timeout) {
    gyre_loop *loop = listener->loop;
    gyre_timer *timer = &listener->drain_timer;
    gyre_ns deadline = gyre__ns_after(gyre__loop_clock(loop), timeout);
    if (listener->drain == NO_DRAIN) {
        listener->drain = DRAIN_WAITING;
        gyre__roster_drain(&listener->roster);
        stop_accepting(listener);
        unsettle(listener);
    } else if (!gyre_timer_pending(timer) || gyre__timer_deadline(timer) <= deadline) {
        return;
    }
    gyre_timer_start(loop, timer, timeout);
}

void gyre_listener_close(gyre_listener *listener) {
    if (listener) {
        listener->closed = true;
        stop_accepting(listener);
        unsettle(listener);
    }
}

/* ---- Settling ---- */

static bool flush(struct gyre__handle *handle) {
    gyre_listener *listener = listener_of(handle);
    if (listener->accepting) {
        (void)update_wishes(listener); /* `settle` follows, and deals with a failure */
    } else {
        close_socket(listener);
    }
    return false;
}

static void settle(struct gyre__handle *handle) {
    gyre_listener *listener = listener_of(handle);
    if (listener->accepting) {
        int error = update_wishes(listener);
        if (error < 0) {
            back_off(listener, error);
        }
        return;
    }
    close_socket(listener);
    advance_drain(listener);
    if (listener->closed && listener->roster.members == 0 && !handle->unsettled) {
        destroy(handle);
    }
}

static void member_left(struct gyre__roster *roster) {
    unsettle(GYRE__OWNER(roster, gyre_listener, roster));
}

static const struct gyre__handle_type listener_type = {
    .name = "listener",
    .accepted = accepted,
    .settle = settle,
    .flush = flush,
    .discard = destroy,
};

/* ---- Beginning ---- */

static int prepare(gyre_listener **out, gyre_loop *loop, const gyre_conn_options *conn,
                   size_t conn_size, const gyre_listen_options *options, size_t options_size) {
    gyre_listener *listener = calloc(1, sizeof *listener);
    if (!listener) {
        return -ENOMEM;
    }
    int error = GYRE__PADDED_OPTIONS(&listener->options, options, options_size);
    if (error == 0) {
        error = listener->options.backlog < 0
                    ? -EINVAL
                    : gyre__roster_open(&listener->roster, loop, conn, conn_size);
    }
    if (error == 0) {
        error = gyre__handle_add(loop, &listener->handle, &listener_type, -1);
    }
    if (error < 0) {
        gyre__roster_close(&listener->roster);
        free(listener);
        return error;
    }
    listener->loop = loop;
    listener->roster.member_left = member_left;
    listener->roster.on_draining = listener->options.on_draining;
    listener->back_off = FIRST_BACK_OFF;
    gyre_timer_init(&listener->back_off_timer, back_off_elapsed, listener);
    gyre_timer_init(&listener->drain_timer, drain_ran_out, listener);
    *out = listener;
    return 0;
}

/* `result` is the listening socket, or the error that kept a prepared listener from getting one. */
static int start(gyre_listener **out, gyre_listener *listener, int result) {
    if (result < 0) {
        destroy(&listener->handle);
        return result;
    }
    listener->handle.fd = result;
    listener->accepting = true;
    gyre__handle_set_active(listener->loop, &listener->handle, true);
    unsettle(listener);
    if (out) {
        *out = listener;
    }
    return 0;
}

static int open_socket(gyre_listener *listener, const char *address) {
    int fd = gyre__bind(&listener->binding, address, SOCK_STREAM, listener->options.reuse_port);
    if (fd < 0) {
        return fd;
    }
    if (is_tcp(listener)) {
        gyre__socket_set_tcp_defaults(fd);
    }
    if (listen(fd, listener->options.backlog > 0 ? listener->options.backlog : INT_MAX) < 0) {
        int error = -errno;
        gyre__binding_remove_file(&listener->binding);
        close(fd);
        return error;
    }
    return fd;
}

static int adopt_socket(gyre_listener *listener, int fd) {
    int error = gyre__socket_inspect_stream(&listener->binding.address, fd);
    if (error < 0) {
        return error;
    }
    if (!gyre__socket_is_listening(fd) || listener->options.backlog != 0 ||
        listener->options.reuse_port) {
        return -EINVAL;
    }
    gyre__socket_take_over(fd);
    listener->adopted = true;
    return fd;
}

int gyre_listen_sized(gyre_listener **out, gyre_loop *loop, const char *address,
                      const gyre_conn_options *conn, size_t conn_size,
                      const gyre_listen_options *options, size_t options_size) {
    gyre_listener *listener;
    int error = prepare(&listener, loop, conn, conn_size, options, options_size);
    return error < 0 ? error : start(out, listener, open_socket(listener, address));
}

int gyre_listener_adopt_sized(gyre_listener **out, gyre_loop *loop, int fd,
                              const gyre_conn_options *conn, size_t conn_size,
                              const gyre_listen_options *options, size_t options_size) {
    gyre_listener *listener;
    int error = prepare(&listener, loop, conn, conn_size, options, options_size);
    return error < 0 ? error : start(out, listener, adopt_socket(listener, fd));
}

/* ---- Facts ---- */

const gyre_address *gyre_listener_address(const gyre_listener *listener) {
    return &listener->binding.address;
}

int gyre_listener_port(const gyre_listener *listener) {
    return gyre_address_port(&listener->binding.address);
}

gyre_loop *gyre_listener_loop(const gyre_listener *listener) {
    return listener->loop;
}

int gyre_listener_fd(const gyre_listener *listener) {
    return listener->accepting ? listener->handle.fd : -EBADF;
}
