/* A closed-loop load: each connection sends its next request once the last has come back whole.
 *
 * It is as cheap as the bare ring, so that the server is the limit where that is possible. It
 * polls rather than sleeps, so that the server never pays for waking it. */
#include "sockets/client.h"
#include "sockets/meter.h"
#include "sockets/ring.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

enum {
    MAX_LATENCIES = 1 << 24
};

#define SEND_FAILED UINT64_MAX

struct conn {
    int fd;
    uint32_t awaited; /* bytes */
    const char *expected;
    int64_t sent_at;
    struct conn *other_end; /* through a proxy; otherwise the connection itself */
    bool is_upstream;
};

static struct ring ring;
static struct conn *conns;
static uint32_t message_size;

static int64_t round_trips;
static int64_t *latencies;
static int64_t last_request_by;
static size_t conns_active;

static void send_message(const struct conn *from, const char *message) {
    from->other_end->expected = message;
    from->other_end->awaited = message_size;
    struct io_uring_sqe *sqe = ring_next_sqe(&ring);
    io_uring_prep_send(sqe, from->fd, message, message_size, MSG_WAITALL);
    sqe->flags |= IOSQE_CQE_SKIP_SUCCESS;
    sqe->user_data = SEND_FAILED;
}

static void send_request(struct conn *conn, int64_t now) {
    conn->sent_at = now;
    send_message(conn, client_next_request());
}

static void take_bytes(struct conn *conn, const char *bytes, uint32_t size, int64_t now) {
    if (size > conn->awaited) {
        bench_fail("the server echoed too many bytes");
    }
    client_check_reply(bytes, conn->expected, size);
    conn->expected += size;
    conn->awaited -= size;
    if (conn->awaited > 0) {
        return;
    }
    if (conn->is_upstream) {
        send_message(conn, conn->expected - message_size);
        return;
    }
    if (round_trips < MAX_LATENCIES) {
        latencies[round_trips] = now - conn->sent_at;
    }
    round_trips++;
    if (now < last_request_by) {
        send_request(conn, now);
    } else {
        conns_active--;
    }
}

static void dispatch(const struct io_uring_cqe *cqe, int64_t now) {
    if (cqe->user_data == SEND_FAILED) {
        bench_check(cqe->res < 0 ? cqe->res : -EPIPE, "send");
    }
    struct conn *conn = &conns[cqe->user_data];
    if (cqe->res > 0) {
        uint16_t id = ring_buffer_id(cqe);
        take_bytes(conn, ring_buffer(&ring, id), (uint32_t)cqe->res, now);
        ring_recycle(&ring, id);
    } else if (cqe->res != -ENOBUFS) {
        bench_check(cqe->res, "receive");
        bench_fail("the server closed a connection");
    }
    if (!(cqe->flags & IORING_CQE_F_MORE)) {
        ring_receive(&ring, conn->fd, cqe->user_data);
    }
}

static void turn(void) {
    /* liburing enters the kernel only if there is something to submit or to complete. */
    bench_check(io_uring_submit(&ring.uring), "io_uring_submit");
    int64_t now = bench_now();
    unsigned head, seen = 0;
    struct io_uring_cqe *cqe;
    io_uring_for_each_cqe(&ring.uring, head, cqe) {
        dispatch(cqe, now);
        seen++;
    }
    io_uring_cq_advance(&ring.uring, seen);
}

/* Begins and ends with nothing in flight, so that the server's work meanwhile is for exactly the
 * round trips counted. With 10,000 connections, those in flight would be a large share. */
static void load_for(int64_t length, size_t count) {
    round_trips = 0;
    last_request_by = bench_now() + length;
    for (conns_active = 0; conns_active < count; conns_active++) {
        send_request(&conns[conns_active], bench_now());
    }
    while (conns_active > 0) {
        turn();
    }
}

static void join(size_t index, int fd, size_t other_end) {
    conns[index] = (struct conn){
        .fd = fd,
        .other_end = &conns[other_end],
        .is_upstream = other_end < index,
    };
    client_reset_on_close(fd);
    bench_check_errno(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)),
                      "TCP_NODELAY");
    ring_receive(&ring, fd, index);
}

/* The upstream's ends, if there are any, come after all the clients'. */
static void open_conns(size_t count) {
    conns = bench_allocate(2 * count, sizeof *conns);
    for (size_t i = 0; i < count; i++) {
        int fd = client_connect();
        if (client_upstream_fd >= 0) {
            join(i, fd, count + i);
            join(count + i, client_accept_upstream(), i);
            continue;
        }
        /* A round trip now and then keeps the listen queue from overflowing, which costs 1 s. */
        if (i % 128 == 0) {
            client_await(fd, client_send(fd));
        }
        join(i, fd, i);
    }
}

int main(int argc, char **argv) {
    int64_t count = 100, size = 64, depth = 1, warm_up_ms = 100, run_ms = 1000;
    const struct bench_option options[] = {
        CLIENT_OPTIONS,
        CLIENT_UPSTREAM_OPTION,
        {"connections", "open at once", &count, 1, CLIENT_MAX_CONNECTIONS, NULL},
        {"size", "bytes in a request", &size, 1, CLIENT_MAX_REQUEST, NULL},
        {"depth", "requests sent together", &depth, 1, 1024, NULL},
        {"warm-up-ms", "not measured", &warm_up_ms, 0, 60000, NULL},
        {"run-ms", "measured", &run_ms, 1, 240000, NULL},
        {0},
    };
    bench_parse(argc, argv, "Loads an echo server, checks its replies and measures it.", options);
    if (size * depth > CLIENT_MAX_REQUEST) {
        bench_fail("--size times --depth may be %d at most", CLIENT_MAX_REQUEST);
    }
    message_size = (uint32_t)(size * depth);
    client_init((warm_up_ms + run_ms) * NS_PER_MS);
    meter_open((pid_t)client_server_pid);
    ring_open(&ring);
    open_conns((size_t)count);

    latencies = bench_allocate(MAX_LATENCIES, sizeof *latencies);
    load_for(warm_up_ms * NS_PER_MS, (size_t)count);
    meter_start();
    load_for(run_ms * NS_PER_MS, (size_t)count);
    meter_report(round_trips * depth);
    client_report_latencies(latencies,
                            (size_t)(round_trips < MAX_LATENCIES ? round_trips : MAX_LATENCIES));
    return 0;
}
