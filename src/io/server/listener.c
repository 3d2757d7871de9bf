/* A listener's life: accepting, backing off, and draining or closing. One outlives
 * gyre_listener_close for as long as connections share its options. */
#include "io/server/listener.h"
#include "base/ns.h"
#include "io/net/socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#define FIRST_BACK_OFF GYRE_MS(5)
#define LONGEST_BACK_OFF GYRE_MS(250)
#define REPORT_INTERVAL GYRE_SEC(10)

static gyre_listener *listener_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, gyre_listener, handle);
}

static void unsettle(gyre_listener *listener) {
    gyre__handle_unsettle(listener->loop, &listener->handle);
}

/* A walk shows what is active, so a closed listener is not. Nor is one that drains in the
 * background, for the loop would then not wait for it to settle. */
static void update_activity(gyre_listener *listener) {
    bool is_at_work = listener->state == GYRE__LISTENER_ACCEPTING ||
                      (listener->state == GYRE__LISTENER_DRAINING && !listener->handle.background);
    gyre__handle_set_active(listener->loop, &listener->handle, is_at_work && !listener->closed);
}

/* ---- Accepting ---- */

static bool takes_clients(const gyre_listener *listener) {
    size_t cap = listener->options.max_connections;
    return listener->state == GYRE__LISTENER_ACCEPTING &&
           !gyre_timer_pending(&listener->back_off_timer) &&
           (cap == 0 || listener->members.count < cap);
}

static void back_off_elapsed(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    unsettle(timer->data);
}

/* The client stays in the backlog, so trying again at once would spin. */
static void back_off(gyre_listener *listener, int error) {
    gyre_loop *loop = listener->loop;
    gyre__members_count_accept_error(&listener->members);
    unsettle(listener);
    if (error == -ECONNABORTED) { /* that client's own affair */
        return;
    }
    gyre_timer_start(loop, &listener->back_off_timer, listener->back_off);
    listener->back_off = gyre__ns_min(2 * listener->back_off, LONGEST_BACK_OFF);
    void (*on_error)(gyre_listener *, void *, int) = listener->options.on_error;
    if (on_error && !listener->closed && gyre_loop_now(loop) >= listener->next_report) {
        listener->next_report = gyre__ns_after(gyre_loop_now(loop), REPORT_INTERVAL);
        GYRE__TIMED(loop, "on_error", on_error,
                    on_error(listener, gyre__members_context(&listener->members), error));
    }
}

static int update_wishes(gyre_listener *listener) {
    unsigned wanted = takes_clients(listener) ? GYRE__CLIENTS : 0;
    bool lacks_room = wanted == 0;
    int error = 0;
    for (struct gyre__acceptor *each = listener->acceptors; each; each = each->next) {
        int result =
            each->handle.fd >= 0 ? gyre__handle_want(listener->loop, &each->handle, wanted) : 0;
        error = error < 0 ? error : result;
        lacks_room |= each->headroom.is_scarce;
    }
    gyre__members_await_departures(&listener->members, lacks_room);
    return error;
}

static void accepted(struct gyre__handle *handle, int result) {
    struct gyre__acceptor *acceptor = GYRE__OWNER(handle, struct gyre__acceptor, handle);
    gyre_listener *listener = GYRE__OWNER(acceptor->members, gyre_listener, members);
    int error = result < 0 ? result : gyre__acceptor_admit(acceptor, result);
    if (error == 0) {
        listener->back_off = FIRST_BACK_OFF;
    } else if (listener->state == GYRE__LISTENER_ACCEPTING) {
        back_off(listener, error);
    }
    if (!takes_clients(listener) || acceptor->headroom.is_scarce) {
        (void)update_wishes(listener);
    }
}

static const struct gyre__handle_type acceptor_type = {
    .accept = gyre__acceptor_accept,
    .accepted = accepted,
};

/* ---- Ending ---- */

static void end_acceptors(gyre_listener *listener, void (*end)(struct gyre__acceptor *acceptor)) {
    gyre_timer_stop(listener->loop, &listener->back_off_timer);
    for (struct gyre__acceptor *each = listener->acceptors; each; each = each->next) {
        end(each);
    }
    unsettle(listener);
}

static void free_acceptor(struct gyre__acceptor **link) {
    struct gyre__acceptor *acceptor = *link;
    *link = acceptor->next;
    gyre__acceptor_free(acceptor);
}

void gyre__listener_free(gyre_listener *listener) {
    while (listener->acceptors) {
        free_acceptor(&listener->acceptors);
    }
    gyre_timer_stop(listener->loop, &listener->back_off_timer);
    gyre_timer_stop(listener->loop, &listener->drain_timer);
    gyre__listener_set_remove(listener->set, &listener->in_set);
    gyre__handle_remove(listener->loop, &listener->handle);
    gyre__fd_reserve_count_closed(listener->members.count);
    gyre__members_close(&listener->members);
    free(listener);
}

static void drain_ran_out(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    gyre_listener *listener = timer->data;
    end_acceptors(listener, gyre__acceptor_stop);
    gyre__members_cut_off(&listener->members);
}

static void finish_drain(gyre_listener *listener) {
    listener->state = GYRE__LISTENER_DRAINED;
    update_activity(listener);
    gyre_timer_stop(listener->loop, &listener->drain_timer);
    gyre__listener_set_file(listener->set, &listener->in_set, GYRE__LISTENERS_UNREPORTED);
}

static void report_drain(gyre_listener *listener) {
    gyre__listener_set_remove(listener->set, &listener->in_set);
    void (*on_drained)(gyre_listener *, void *) = listener->options.on_drained;
    if (on_drained && !listener->closed) {
        GYRE__TIMED(listener->loop, "on_drained", on_drained,
                    on_drained(listener, gyre__members_context(&listener->members)));
    }
}

/* First, so that another loop's restart no longer looks at the sockets. */
static void stop_accepting(gyre_listener *listener, enum gyre__listener_state state) {
    if (listener->state == GYRE__LISTENER_ACCEPTING) {
        gyre__listener_set_file(listener->set, &listener->in_set, GYRE__LISTENERS_ENDING);
    }
    listener->state = state;
    gyre__members_await_departures(&listener->members, true);
}

void gyre_listener_drain(gyre_listener *listener, gyre_ns timeout) {
    gyre_loop *loop = listener->loop;
    gyre_timer *timer = &listener->drain_timer;
    gyre_ns deadline = gyre__ns_after(gyre__loop_clock(loop), timeout);
    if (listener->state == GYRE__LISTENER_ACCEPTING || listener->state == GYRE__LISTENER_STOPPED) {
        stop_accepting(listener, GYRE__LISTENER_DRAINING);
        update_activity(listener);
        listener->back_off = FIRST_BACK_OFF;
        gyre__members_drain(&listener->members);
        end_acceptors(listener, gyre__acceptor_drain);
    } else if (!gyre_timer_pending(timer) || gyre__timer_deadline(timer) <= deadline) {
        return;
    }
    gyre_timer_start(loop, timer, timeout);
}

void gyre_listener_close(gyre_listener *listener) {
    if (!listener) {
        return;
    }
    listener->closed = true;
    update_activity(listener);
    if (listener->state == GYRE__LISTENER_ACCEPTING) {
        stop_accepting(listener, GYRE__LISTENER_STOPPED);
        end_acceptors(listener, gyre__acceptor_stop);
    }
    unsettle(listener);
}

/* ---- Settling ---- */

static bool flush(struct gyre__handle *handle) {
    gyre_listener *listener = listener_of(handle);
    if (listener->state == GYRE__LISTENER_ACCEPTING) {
        (void)update_wishes(listener); /* `settle` follows, and deals with a failure */
        return false;
    }
    for (struct gyre__acceptor *each = listener->acceptors; each; each = each->next) {
        gyre__acceptor_withdraw(each);
    }
    return false;
}

static void wind_down(gyre_listener *listener) {
    for (struct gyre__acceptor **link = &listener->acceptors; *link;) {
        int result = gyre__acceptor_wind_down(*link);
        if (result == 0) {
            free_acceptor(link);
            continue;
        }
        if (result > 0) {
            unsettle(listener);
        } else if (!gyre_timer_pending(&listener->back_off_timer)) {
            back_off(listener, result);
        }
        link = &(*link)->next;
    }
}

static void settle(struct gyre__handle *handle) {
    gyre_listener *listener = listener_of(handle);
    if (listener->state == GYRE__LISTENER_ACCEPTING) {
        int error = update_wishes(listener);
        if (error < 0) {
            back_off(listener, error);
        }
        return;
    }
    wind_down(listener);
    if (listener->acceptors || listener->members.count > 0) {
        return;
    }
    gyre_timer_stop(listener->loop, &listener->back_off_timer);
    if (listener->state == GYRE__LISTENER_DRAINING) {
        finish_drain(listener);
    }
    if (listener->state == GYRE__LISTENER_DRAINED && gyre__linked(&listener->in_set) &&
        !listener->set->holds_reports) {
        report_drain(listener);
    }
    if (listener->closed && !listener->is_groups && !handle->unsettled) {
        gyre__listener_free(listener);
    }
}

static void discard(struct gyre__handle *handle) {
    gyre__listener_free(listener_of(handle));
}

static void member_left(struct gyre__members *members) {
    gyre__fd_reserve_count_closed(1);
    unsettle(GYRE__OWNER(members, gyre_listener, members));
}

static const struct gyre__handle_type listener_type = {
    .name = "listener",
    .settle = settle,
    .flush = flush,
    .discard = discard,
};

/* ---- Beginning ---- */

int gyre__listener_new(gyre_listener **out, gyre_loop *loop, const gyre_conn_options *conn,
                       const gyre_listen_options *options) {
    gyre_listener *listener = calloc(1, sizeof *listener);
    if (!listener) {
        return -ENOMEM;
    }
    int error = gyre__members_open(&listener->members, loop, conn);
    if (error == 0) {
        error = gyre__listener_set_get(&listener->set, loop);
    }
    if (error == 0) {
        error = gyre__handle_add(loop, &listener->handle, &listener_type, -1);
    }
    if (error < 0) {
        gyre__members_close(&listener->members);
        free(listener);
        return error;
    }
    listener->loop = loop;
    listener->options = *options;
    listener->members.member_left = member_left;
    listener->members.home.on_draining = options->on_draining;
    listener->members.speak_first = options->defer_accept;
    listener->back_off = FIRST_BACK_OFF;
    gyre__timer_init_internal(&listener->back_off_timer, back_off_elapsed, listener);
    gyre__timer_init_internal(&listener->drain_timer, drain_ran_out, listener);
    /* It is the listener or its connections that keep the loop alive, or do not. */
    gyre_timer_set_background(loop, &listener->drain_timer, true);
    *out = listener;
    return 0;
}

int gyre__listener_add_socket(gyre_listener *listener, struct gyre__listen_socket *sock) {
    struct gyre__acceptor **link = &listener->acceptors;
    for (; *link; link = &(*link)->next) {
        if ((*link)->sock == sock) {
            return 0;
        }
    }
    return gyre__acceptor_new(link, listener->loop, &acceptor_type, &listener->members, sock);
}

static void start_acceptors(gyre_listener *listener) {
    for (struct gyre__acceptor *each = listener->acceptors; each; each = each->next) {
        each->handle.fd = each->sock->fd;
        each->early_clients = each->sock->early_clients;
        if (listener->options.defer_accept && each->is_tcp) {
            (void)gyre__socket_set(each->sock->fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, 1);
        }
    }
    unsettle(listener);
}

void gyre__listener_start(gyre_listener *listener, bool is_groups) {
    struct gyre__listener_set *set = listener->set;
    listener->is_groups = is_groups;
    listener->address = listener->acceptors->sock->binding.address;
    update_activity(listener);
    start_acceptors(listener);
    gyre__listener_set_file(set, &listener->in_set, GYRE__LISTENERS_ACCEPTING);
    if (set->is_draining) {
        gyre_ns left = set->deadline - gyre__loop_clock(listener->loop);
        gyre_listener_drain(listener, set->deadline == GYRE_NEVER ? GYRE_NEVER : left);
    }
}

void gyre__listener_abandon(gyre_listener *ended) {
    ended->state = GYRE__LISTENER_STOPPED;
    for (struct gyre__acceptor *each = ended->acceptors; each; each = each->next) {
        gyre__acceptor_abandon(each);
    }
}

void gyre__listener_take_over(gyre_listener *listener, gyre_listener *ended) {
    if (listener->state != GYRE__LISTENER_ACCEPTING || ended->state != GYRE__LISTENER_ACCEPTING) {
        return;
    }
    for (struct gyre__acceptor *each = ended->acceptors; each; each = each->next) {
        if (gyre__listener_add_socket(listener, each->sock) < 0) {
            gyre__listen_socket_shut(each->sock);
        }
    }
    gyre__listener_abandon(ended);
    start_acceptors(listener);
}

/* ---- In service ---- */

void gyre_listener_set_background(gyre_listener *listener, bool background) {
    gyre__handle_set_background(listener->loop, &listener->handle, background);
    update_activity(listener);
    gyre_timer_set_background(listener->loop, &listener->back_off_timer, background);
}

const gyre_address *gyre_listener_address(const gyre_listener *listener) {
    return &listener->address;
}

int gyre_listener_port(const gyre_listener *listener) {
    return gyre_address_port(&listener->address);
}

gyre_loop *gyre_listener_loop(const gyre_listener *listener) {
    return listener->loop;
}

int gyre_listener_fd(const gyre_listener *listener) {
    return listener->state == GYRE__LISTENER_ACCEPTING ? listener->acceptors->handle.fd : -EBADF;
}
