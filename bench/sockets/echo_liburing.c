/* The floor: echo on bare liburing. It sends straight from the receive buffer, and has no
 * timeouts, no copy and no back-pressure. It ignores --write-size.
 *
 * With ANSWER_HTTP it is the floor for HTTP: each receive gets gyre-http's reply, unparsed. */
#include "sockets/ring.h"
#include "sockets/server.h"

#include <errno.h>
#include <unistd.h>

enum {
    MAX_FDS = 1 << 16
};

enum operation {
    ACCEPT,
    RECEIVE,
    SEND
};

/* Concurrent sends on one socket can overtake each other, so its buffers wait in a queue. */
struct conn {
    uint16_t first, last, queued;
    bool ended;
    int next_starved;
};

struct filled_buffer {
    size_t size;
    uint16_t next;
};

static struct ring ring;
static struct conn conns[MAX_FDS];
static struct filled_buffer filled[RING_BUFFERS];
static int buffers_free = RING_BUFFERS;

/* Sockets whose receive found no buffer, oldest first. 0 is none. */
static int first_starved, last_starved;

static uint64_t tag(enum operation operation, int fd) {
    return (uint64_t)fd << 32 | operation;
}

static void accept_all(int listener) {
    struct io_uring_sqe *sqe = ring_next_sqe(&ring);
    io_uring_prep_multishot_accept(sqe, listener, NULL, NULL, 0);
    sqe->user_data = tag(ACCEPT, listener);
}

static void send_first(int fd) {
    struct io_uring_sqe *sqe = ring_next_sqe(&ring);
#ifdef ANSWER_HTTP
    static const char reply[] = "HTTP/1.1 200 OK\r\nDate: Thu, 01 Jan 1970 00:00:00 GMT\r\n"
                                "Content-Type: text/plain\r\nContent-Length: 6\r\n\r\nhello\n";
    io_uring_prep_send(sqe, fd, reply, sizeof reply - 1, MSG_WAITALL);
#else
    uint16_t id = conns[fd].first;
    io_uring_prep_send(sqe, fd, ring_buffer(&ring, id), filled[id].size, MSG_WAITALL);
#endif
    sqe->user_data = tag(SEND, fd);
}

static void close_if_done(int fd) {
    if (conns[fd].ended && conns[fd].queued == 0) {
        struct io_uring_sqe *sqe = ring_next_sqe(&ring);
        io_uring_prep_close(sqe, fd);
        sqe->flags |= IOSQE_CQE_SKIP_SUCCESS;
        sqe->user_data = UINT64_MAX;
    }
}

static void on_accept(int listener, const struct io_uring_cqe *cqe) {
    int fd = bench_check(cqe->res < MAX_FDS ? cqe->res : -EMFILE, "accept");
    conns[fd] = (struct conn){0};
    ring_receive(&ring, fd, tag(RECEIVE, fd));
    if (!(cqe->flags & IORING_CQE_F_MORE)) {
        accept_all(listener);
    }
}

static void enqueue(int fd, uint16_t id, size_t size) {
    struct conn *conn = &conns[fd];
    buffers_free--;
    filled[id].size = size;
    if (conn->queued++ == 0) {
        conn->first = id;
        send_first(fd);
    } else {
        filled[conn->last].next = id;
    }
    conn->last = id;
}

static void starve(int fd) {
    conns[fd].next_starved = 0;
    *(first_starved ? &conns[last_starved].next_starved : &first_starved) = fd;
    last_starved = fd;
}

static void feed_starved(void) {
    for (int room = buffers_free; first_starved && room > 0; room--) {
        ring_receive(&ring, first_starved, tag(RECEIVE, first_starved));
        first_starved = conns[first_starved].next_starved;
    }
}

static void on_receive(int fd, const struct io_uring_cqe *cqe) {
    if (cqe->res > 0) {
        enqueue(fd, ring_buffer_id(cqe), (size_t)cqe->res);
    } else if (cqe->flags & IORING_CQE_F_BUFFER) {
        ring_recycle(&ring, ring_buffer_id(cqe));
    }
    if (cqe->flags & IORING_CQE_F_MORE) {
        return;
    }
    if (cqe->res > 0 || cqe->res == -ENOBUFS) {
        starve(fd);
    } else {
        conns[fd].ended = true;
        close_if_done(fd);
    }
}

/* A failed send needs no handling: the receive fails too. */
static void on_send(int fd) {
    struct conn *conn = &conns[fd];
    ring_recycle(&ring, conn->first);
    buffers_free++;
    conn->first = filled[conn->first].next;
    if (--conn->queued > 0) {
        send_first(fd);
    }
    close_if_done(fd);
}

static void dispatch(const struct io_uring_cqe *cqe) {
    int fd = (int)(cqe->user_data >> 32);
    switch ((uint32_t)cqe->user_data) {
    case ACCEPT:
        on_accept(fd, cqe);
        break;
    case RECEIVE:
        on_receive(fd, cqe);
        break;
    case SEND:
        on_send(fd);
        break;
    default:
        bench_check(cqe->res, "close");
    }
}

int main(int argc, char **argv) {
    server_init(argc, argv);
    int listener = server_listen();
    ring_open(&ring);
    accept_all(listener);
    server_announce();
    for (;;) {
        feed_starved();
        int result = io_uring_submit_and_wait(&ring.uring, 1);
        bench_check(result == -EINTR ? 0 : result, "io_uring_submit_and_wait");
        unsigned head, seen = 0;
        struct io_uring_cqe *cqe;
        io_uring_for_each_cqe(&ring.uring, head, cqe) {
            dispatch(cqe);
            seen++;
        }
        io_uring_cq_advance(&ring.uring, seen);
    }
}
