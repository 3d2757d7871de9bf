#include "io/server/acceptor.h"
#include "io/net/socket.h"

#include <errno.h>
#include <stdlib.h>

enum {
    QUEUE_SIZE = 1024,
    CLIENTS_IN_BATCH = 64,
    /* Ends the collecting from a socket that cannot refuse newcomers, whatever keeps arriving. */
    MOST_IN_BACKLOG = 65536,
};

int gyre__acceptor_new(struct gyre__acceptor **out, gyre_loop *loop,
                       const struct gyre__handle_type *type, struct gyre__members *members,
                       struct gyre__listen_socket *sock) {
    struct gyre__acceptor *acceptor = malloc(sizeof *acceptor);
    if (!acceptor) {
        return -ENOMEM;
    }
    *acceptor = (struct gyre__acceptor){
        .loop = loop,
        .members = members,
        .is_tcp = gyre__listen_socket_is_tcp(sock),
        .allowance = MOST_IN_BACKLOG,
    };
    int error = gyre__handle_add(loop, &acceptor->handle, type, -1);
    if (error < 0) {
        free(acceptor);
        return error;
    }
    acceptor->sock = gyre__listen_socket_retain(sock);
    *out = acceptor;
    return 0;
}

int gyre__acceptor_accept(struct gyre__handle *handle) {
    struct gyre__acceptor *acceptor = GYRE__OWNER(handle, struct gyre__acceptor, handle);
    return gyre__accept_within_reserve(&acceptor->headroom, acceptor->sock->fd);
}

static void turn_away(const struct gyre__acceptor *acceptor, int fd) {
    gyre__socket_close_with_reset(fd, acceptor->is_tcp);
    gyre__fd_reserve_count_closed(1);
}

int gyre__acceptor_admit(struct gyre__acceptor *acceptor, int fd) {
    if (acceptor->admitted++ < acceptor->early_clients) {
        gyre__socket_add_tcp_defaults(fd);
    }
    int error = gyre__members_admit(acceptor->members, fd, acceptor->is_tcp);
    if (error < 0) {
        turn_away(acceptor, fd);
    }
    return error;
}

/* ---- Emptying the backlog ---- */

static void leave(struct gyre__acceptor *acceptor) {
    if (acceptor->state != GYRE__ACCEPTOR_LEAVING) {
        acceptor->state = GYRE__ACCEPTOR_LEAVING;
        gyre__listen_socket_shut(acceptor->sock);
    }
}

static void end_serving(struct gyre__acceptor *acceptor) {
    if (acceptor->state == GYRE__ACCEPTOR_SERVING) {
        acceptor->state = GYRE__ACCEPTOR_COLLECTING;
        acceptor->outwaits_ring = acceptor->sock->origin != GYRE__SOCKET_ADOPTED &&
                                  !gyre__listen_socket_is_private(acceptor->sock);
    }
}

/* -EAGAIN: the backlog is empty, and the acceptor is leaving. */
static int collect(struct gyre__acceptor *acceptor) {
    int result = -EAGAIN;
    if (acceptor->state == GYRE__ACCEPTOR_COLLECTING && acceptor->allowance > 0) {
        result = gyre__acceptor_accept(&acceptor->handle);
    }
    acceptor->allowance -= result >= 0;
    /* Accepting can fail for want of a descriptor even though nobody is waiting. */
    if (result == -EAGAIN || result == -EINVAL ||
        (result < 0 && !gyre__socket_has_input(acceptor->sock->fd))) {
        leave(acceptor);
        return -EAGAIN;
    }
    return result;
}

/* Most backlogs fit the queue, so that the port is free when gyre_listener_drain returns. */
static void fill_queue(struct gyre__acceptor *acceptor) {
    acceptor->queue = malloc(QUEUE_SIZE * sizeof *acceptor->queue);
    for (int fd;
         acceptor->queue && acceptor->queue_end < QUEUE_SIZE && (fd = collect(acceptor)) >= 0;) {
        acceptor->queue[acceptor->queue_end++] = fd;
    }
    if (acceptor->queue_end == 0) {
        free(acceptor->queue);
        acceptor->queue = NULL;
    }
}

void gyre__acceptor_drain(struct gyre__acceptor *acceptor) {
    if (acceptor->state != GYRE__ACCEPTOR_SERVING) {
        return;
    }
    end_serving(acceptor);
    if (gyre__listen_socket_has_successor(acceptor->sock)) {
        leave(acceptor);
    } else if (gyre__listen_socket_is_private(acceptor->sock)) {
        gyre__listen_socket_refuse_newcomers(acceptor->sock);
        fill_queue(acceptor);
    }
}

void gyre__acceptor_stop(struct gyre__acceptor *acceptor) {
    end_serving(acceptor);
    leave(acceptor);
    while (acceptor->queue_start < acceptor->queue_end) {
        turn_away(acceptor, acceptor->queue[acceptor->queue_start++]);
    }
}

/* ---- Letting go ---- */

/* A ring keeps a socket open until the turn after it was withdrawn. Where closing is what ends the
 * listening, more clients would get in meanwhile, and a socket file would seem to be in use. */
static bool ring_may_hold_socket(const struct gyre__acceptor *acceptor) {
    return acceptor->outwaits_ring &&
           acceptor->withdrawn_in == gyre__loop_turn_number(acceptor->loop);
}

void gyre__acceptor_abandon(struct gyre__acceptor *acceptor) {
    acceptor->state = GYRE__ACCEPTOR_LEAVING;
    acceptor->handle.fd = -1;
    gyre__listen_socket_release(acceptor->sock);
    acceptor->sock = NULL;
}

void gyre__acceptor_withdraw(struct gyre__acceptor *acceptor) {
    if (acceptor->handle.fd >= 0) {
        gyre__handle_forget_fd(acceptor->loop, &acceptor->handle);
        acceptor->handle.fd = -1;
        acceptor->withdrawn_in = gyre__loop_turn_number(acceptor->loop);
    }
    if (acceptor->state == GYRE__ACCEPTOR_LEAVING && !ring_may_hold_socket(acceptor)) {
        gyre__acceptor_abandon(acceptor);
    }
}

int gyre__acceptor_wind_down(struct gyre__acceptor *acceptor) {
    gyre__acceptor_withdraw(acceptor);
    if (ring_may_hold_socket(acceptor)) {
        return 1;
    }
    for (int i = 0; i < CLIENTS_IN_BATCH; i++) {
        int result = acceptor->queue_start < acceptor->queue_end
                         ? acceptor->queue[acceptor->queue_start++]
                         : collect(acceptor);
        if (result == -EAGAIN) {
            return 0;
        }
        gyre__loop_spend(acceptor->loop, 1);
        int error = result < 0 ? result : gyre__acceptor_admit(acceptor, result);
        if (error < 0) {
            return error;
        }
    }
    return 1;
}

void gyre__acceptor_free(struct gyre__acceptor *acceptor) {
    gyre__acceptor_stop(acceptor);
    gyre__handle_remove(acceptor->loop, &acceptor->handle);
    gyre__listen_socket_release(acceptor->sock);
    free(acceptor->queue);
    free(acceptor);
}
