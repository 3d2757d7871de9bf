/* An open-loop HTTP load: requests fall due at a fixed rate, whatever the server does.
 *
 * Latency counts from when a request was due, not from when it could be sent, so a server that
 * stalls is charged for every request that it held up. The load polls rather than sleeps. */
#include "sockets/client.h"
#include "sockets/meter.h"

#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum {
    EVENTS_AT_ONCE = 64
};

static const char request[] = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
static const char status[] = "HTTP/1.1 200 ", head_end[] = "\r\n\r\n", body[] = "hello\n";

struct conn {
    int fd;
    bool waiting;
    int64_t due_at;
    size_t received;
    char reply[512];
};

static struct conn *conns;
static int epoll_fd;
static int64_t count = 100, rate = 20000;

static void open_conns(void) {
    epoll_fd = bench_check_errno(epoll_create1(0), "epoll_create1");
    conns = bench_allocate((size_t)count, sizeof *conns);
    for (struct conn *conn = conns; conn < conns + count; conn++) {
        conn->fd = client_connect();
        client_reset_on_close(conn->fd);
        struct epoll_event event = {.events = EPOLLIN, .data.ptr = conn};
        bench_check_errno(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, conn->fd, &event), "epoll_ctl");
    }
}

static void ask(struct conn *conn, int64_t due_at) {
    *conn = (struct conn){.fd = conn->fd, .waiting = true, .due_at = due_at};
    bench_check_errno((int)send(conn->fd, request, strlen(request), 0), "send");
}

/* Returns whether the reply is now whole. */
static bool receive(struct conn *conn) {
    size_t room = sizeof conn->reply - 1 - conn->received;
    int size =
        bench_check_errno((int)recv(conn->fd, conn->reply + conn->received, room, 0), "recv");
    if (size == 0 || !conn->waiting) {
        bench_fail("the server closed a connection, or sent too much");
    }
    conn->received += (size_t)size;
    const char *gap = strstr(conn->reply, head_end);
    if (!gap || strlen(gap) < strlen(head_end) + strlen(body)) {
        return false;
    }
    if (strncmp(conn->reply, status, strlen(status)) != 0 ||
        strcmp(gap + strlen(head_end), body) != 0) {
        bench_fail("the server gave a wrong reply");
    }
    conn->waiting = false;
    return true;
}

static void load(int64_t *latencies, int64_t requests) {
    int64_t began = bench_now();
    for (int64_t asked = 0, answered = 0; answered < requests;) {
        int64_t due_at = began + asked * NS_PER_SEC / rate;
        struct conn *next = &conns[asked % count];
        if (asked < requests && !next->waiting && bench_now() >= due_at) {
            ask(next, due_at);
            asked++;
        }
        struct epoll_event events[EVENTS_AT_ONCE];
        int ready =
            bench_check_errno(epoll_wait(epoll_fd, events, EVENTS_AT_ONCE, 0), "epoll_wait");
        for (int i = 0; i < ready; i++) {
            struct conn *conn = events[i].data.ptr;
            if (receive(conn)) {
                latencies[answered++] = bench_now() - conn->due_at;
            }
        }
    }
}

int main(int argc, char **argv) {
    int64_t warm_up_ms = 100, run_ms = 1000;
    const struct bench_option options[] = {
        CLIENT_OPTIONS,
        {"connections", "open at once, and used in turn", &count, 1, CLIENT_MAX_CONNECTIONS, NULL},
        {"rate", "requests a second", &rate, 1000, 1000000, NULL},
        {"warm-up-ms", "not measured", &warm_up_ms, 0, 60000, NULL},
        {"run-ms", "measured", &run_ms, 1, 240000, NULL},
        {0},
    };
    bench_parse(argc, argv, "Measures an HTTP server's latency at a fixed rate.", options);
    client_init((warm_up_ms + run_ms) * NS_PER_MS);
    meter_open((pid_t)client_server_pid);
    open_conns();

    int64_t warm_ups = count + rate * warm_up_ms / 1000, requests = rate * run_ms / 1000;
    int64_t *latencies = bench_allocate((size_t)(warm_ups + requests), sizeof *latencies);
    load(latencies, warm_ups);
    meter_start();
    load(latencies, requests);
    meter_report(requests);
    client_report_latencies(latencies, (size_t)requests);
    return 0;
}
