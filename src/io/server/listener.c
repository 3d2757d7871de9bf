/* Listeners. One outlives gyre_listener_close for as long as connections share its options. */
#include "base/ns.h"
#include "base/sized.h"
#include "io/conn/conn.h"
#include "io/net/bind.h"
#include "io/net/socket.h"

#include <gyre/listener.h>

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#define FIRST_BACK_OFF GYRE_MS(5)
#define LONGEST_BACK_OFF GYRE_MS(250)
#define REPORT_INTERVAL GYRE_SEC(10)

enum {
    ACCEPT_BUDGET = 64
};

enum drain {
    NO_DRAIN,
    DRAIN_UNANNOUNCED,
    DRAIN_WAITING,
    DRAIN_OVER,
};

struct gyre_listener {
    struct gyre__handle handle;
    struct gyre__family family;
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
    gyre__handle_unsettle(listener->family.loop, &listener->handle);
}

static bool is_tcp(const gyre_listener *listener) {
    return gyre__address_family(&listener->binding.address) != AF_UNIX;
}

/* ---- Accepting ---- */

static bool takes_clients(const gyre_listener *listener) {
    size_t cap = listener->options.max_connections;
    return listener->accepting && !gyre_timer_pending(&listener->back_off_timer) &&
           (cap == 0 || listener->family.members < cap);
}

static void back_off_elapsed(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    unsettle(timer->data);
}

/* The client stays in the backlog, so trying again at once would spin. */
static void back_off(gyre_listener *listener, int error) {
    gyre_loop *loop = listener->family.loop;
    gyre__count_up(&listener->family.io->accept_errors, 1);
    unsettle(listener);
    if (error == -ECONNABORTED) { /* that client's own affair */
        return;
    }
    gyre_timer_start(loop, &listener->back_off_timer, listener->back_off);
    listener->back_off = gyre__ns_min(2 * listener->back_off, LONGEST_BACK_OFF);
    if (listener->options.on_error && gyre_loop_now(loop) >= listener->next_report) {
        listener->next_report = gyre__ns_after(gyre_loop_now(loop), REPORT_INTERVAL);
        listener->options.on_error(listener, listener->family.options.context, error);
    }
}

static void accepted(struct gyre__handle *handle, int result) {
    gyre_listener *listener = listener_of(handle);
    gyre_conn *conn;
    int error = listener->accepting && result >= 0 ? gyre__conn_new(&conn, &listener->family) : -1;
    if (error < 0) {
        if (result >= 0) {
            gyre__socket_close_with_reset(result, is_tcp(listener));
        }
        if (listener->accepting) {
            back_off(listener, result < 0 ? result : error);
        }
        return;
    }
    listener->back_off = FIRST_BACK_OFF;
    if (listener->adopted && is_tcp(listener)) {
        gyre__socket_set_tcp_defaults(result); /* it may have queued before the socket was ours */
    }
    gyre__conn_attach(conn, result, is_tcp(listener));
    gyre__conn_announce(conn);
}

static void accept_one_by_one(struct gyre__handle *handle, unsigned events) {
    (void)events;
    gyre_listener *listener = listener_of(handle);
    for (int i = 0; i < ACCEPT_BUDGET && takes_clients(listener); i++) {
        int fd = accept4(handle->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && errno == EAGAIN) {
            break;
        }
        accepted(handle, fd < 0 ? -errno : fd);
    }
    unsettle(listener);
}

/* A backend accepts ahead, up to the whole backlog. That would overshoot a cap, and rob whoever
 * shares an adopted socket of clients that this listener, having ended, can only reset. */
static int update_wishes(gyre_listener *listener) {
    bool one_by_one = listener->options.max_connections != 0 || listener->adopted;
    unsigned wish = one_by_one ? GYRE__READABLE : GYRE__CLIENTS;
    return gyre__handle_want(listener->family.loop, &listener->handle,
                             takes_clients(listener) ? wish : 0);
}

/* ---- Ending ---- */

static void stop_accepting(gyre_listener *listener) {
    if (!listener->accepting) {
        return;
    }
    listener->accepting = false;
    gyre__handle_set_active(listener->family.loop, &listener->handle, false);
    gyre_timer_stop(listener->family.loop, &listener->back_off_timer);
    gyre__binding_remove_file(&listener->binding);
    if (!listener->adopted) {
        /* Frees the port now, whoever else holds the socket: a ring, or a forked child. */
        (void)shutdown(listener->handle.fd, SHUT_RDWR);
    }
}

static void close_socket(gyre_listener *listener) {
    if (listener->handle.fd >= 0) {
        gyre__handle_forget_fd(listener->family.loop, &listener->handle);
        close(listener->handle.fd);
        listener->handle.fd = -1;
    }
}

static void destroy(struct gyre__handle *handle) {
    gyre_listener *listener = listener_of(handle);
    stop_accepting(listener);
    close_socket(listener);
    gyre_timer_stop(listener->family.loop, &listener->drain_timer);
    gyre__handle_remove(listener->family.loop, handle);
    free(listener);
}

static void for_each_member(gyre_listener *listener, void (*visit)(gyre_conn *conn)) {
    gyre_conn *conn;
    for (uint32_t cursor = 0; (conn = gyre__conn_next(listener->family.loop, &cursor));) {
        if (conn->family == &listener->family && !conn->ended) {
            visit(conn);
        }
    }
}

static void cut_off(gyre_conn *conn) {
    gyre__conn_end(conn, GYRE_CLOSE_DRAIN_TIMEOUT, -ETIMEDOUT);
}

static void tell_of_drain(gyre_conn *conn) {
    const gyre_listener *listener = GYRE__OWNER(conn->family, gyre_listener, family);
    if (listener->options.on_draining && !conn->closing) {
        listener->options.on_draining(conn);
    }
}

static void announce_drain(gyre_listener *listener) {
    if (listener->drain == DRAIN_UNANNOUNCED) {
        listener->drain = DRAIN_WAITING;
        for_each_member(listener, tell_of_drain);
    }
}

static void drain_ran_out(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    announce_drain(timer->data); /* timers run before the settling that would have done it */
    for_each_member(timer->data, cut_off);
}

static void advance_drain(gyre_listener *listener) {
    announce_drain(listener);
    if (listener->drain == DRAIN_WAITING && listener->family.members == 0) {
        listener->drain = DRAIN_OVER;
        gyre_timer_stop(listener->family.loop, &listener->drain_timer);
        if (listener->options.on_drained && !listener->closed) {
            listener->options.on_drained(listener, listener->family.options.context);
        }
    }
}

void gyre_listener_drain(gyre_listener *listener, gyre_ns timeout) {
    gyre_loop *loop = listener->family.loop;
    gyre_timer *timer = &listener->drain_timer;
    gyre_ns deadline = gyre__ns_after(gyre__loop_clock(loop), timeout);
    if (listener->drain == NO_DRAIN) {
        listener->drain = DRAIN_UNANNOUNCED;
        stop_accepting(listener);
        unsettle(listener);
    } else if (!gyre_timer_pending(timer) || timer->entry.deadline <= deadline) {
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
    if (listener->closed && listener->family.members == 0 && !handle->unsettled) {
        destroy(handle);
    }
}

static void member_left(struct gyre__family *family) {
    unsettle(GYRE__OWNER(family, gyre_listener, family));
}

static const struct gyre__handle_type listener_type = {
    .name = "listener",
    .ready = accept_one_by_one,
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
                    : gyre__family_init(&listener->family, loop, conn, conn_size);
    }
    if (error == 0) {
        error = gyre__handle_add(loop, &listener->handle, &listener_type, -1);
    }
    if (error < 0) {
        free(listener);
        return error;
    }
    listener->family.member_left = member_left;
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
    gyre__handle_set_active(listener->family.loop, &listener->handle, true);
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
    return listener->family.loop;
}

int gyre_listener_fd(const gyre_listener *listener) {
    return listener->accepting ? listener->handle.fd : -EBADF;
}
