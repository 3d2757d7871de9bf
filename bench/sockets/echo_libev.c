/* Echo on libev: one shared read buffer and a direct send. A full socket keeps the rest, and waits
 * to write instead of to read. */
#include "sockets/server.h"

#include <errno.h>
#include <ev.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct backlog {
    size_t size, sent;
    char bytes[];
};

struct conn {
    ev_io io;
    ev_timer idle;
    struct backlog *backlog;
};

static void end(struct ev_loop *loop, struct conn *conn) {
    ev_io_stop(loop, &conn->io);
    ev_timer_stop(loop, &conn->idle);
    close(conn->io.fd);
    free(conn->backlog);
    free(conn);
}

static void wait_for(struct ev_loop *loop, struct conn *conn, int events) {
    ev_io_stop(loop, &conn->io);
    ev_io_modify(&conn->io, events);
    ev_io_start(loop, &conn->io);
}

/* Sends from `*sent` on until the socket is full. False if it has failed. */
static bool send_some(int fd, const char *bytes, size_t size, size_t *sent) {
    while (*sent < size) {
        ssize_t result = send(fd, bytes + *sent, server_next_write(size - *sent), 0);
        if (result < 0) {
            return errno == EAGAIN;
        }
        *sent += (size_t)result;
    }
    return true;
}

static bool send_backlog(struct ev_loop *loop, struct conn *conn) {
    struct backlog *backlog = conn->backlog;
    if (!send_some(conn->io.fd, backlog->bytes, backlog->size, &backlog->sent)) {
        return false;
    }
    if (backlog->sent == backlog->size) {
        free(backlog);
        conn->backlog = NULL;
        wait_for(loop, conn, EV_READ);
    }
    return true;
}

static bool echo(struct ev_loop *loop, struct conn *conn) {
    static char shared[SERVER_READ_SIZE];
    ssize_t received = recv(conn->io.fd, shared, sizeof shared, 0);
    if (received <= 0) {
        return received < 0 && errno == EAGAIN;
    }
    size_t sent = 0;
    if (!send_some(conn->io.fd, shared, (size_t)received, &sent)) {
        return false;
    }
    size_t rest = (size_t)received - sent;
    if (rest > 0) {
        conn->backlog = bench_allocate(1, sizeof *conn->backlog + rest);
        conn->backlog->size = rest;
        memcpy(conn->backlog->bytes, shared + sent, rest);
        wait_for(loop, conn, EV_WRITE);
    }
    return true;
}

static void on_ready(struct ev_loop *loop, ev_io *io, int events) {
    (void)events;
    struct conn *conn = io->data;
    if (conn->backlog ? send_backlog(loop, conn) : echo(loop, conn)) {
        ev_timer_again(loop, &conn->idle);
    } else {
        end(loop, conn);
    }
}

static void on_idle(struct ev_loop *loop, ev_timer *timer, int events) {
    (void)events;
    end(loop, timer->data);
}

static void on_acceptable(struct ev_loop *loop, ev_io *listener, int events) {
    (void)events;
    int fd;
    while ((fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK)) >= 0) {
        struct conn *conn = bench_allocate(1, sizeof *conn);
        ev_io_init(&conn->io, on_ready, fd, EV_READ);
        ev_timer_init(&conn->idle, on_idle, 0, SERVER_IDLE_SEC);
        conn->io.data = conn->idle.data = conn;
        ev_io_start(loop, &conn->io);
        ev_timer_again(loop, &conn->idle);
    }
    if (errno != EAGAIN) {
        bench_check(-errno, "accept");
    }
}

int main(int argc, char **argv) {
    server_init(argc, argv);
    int fd = server_listen();
    struct ev_loop *loop = ev_loop_new(EVBACKEND_EPOLL);
    if (!loop) {
        bench_fail("ev_loop_new failed");
    }
    ev_io listener;
    ev_io_init(&listener, on_acceptable, fd, EV_READ);
    ev_io_start(loop, &listener);
    server_announce();
    return ev_run(loop, 0);
}
