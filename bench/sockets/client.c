#include "sockets/client.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    REQUEST_OFFSETS = 16 * 1024
};

int64_t client_port, client_server_pid, client_upstream_fd = -1;

static char noise[REQUEST_OFFSETS + CLIENT_MAX_REQUEST];

static void give_up(int signal_number) {
    (void)signal_number;
    static const char message[] = "the server has stopped answering\n";
    _exit(write(STDERR_FILENO, message, sizeof message - 1) < 0 ? 2 : 1);
}

void client_init(int64_t planned) {
    if (client_port == 0 || client_server_pid == 0) {
        bench_fail("--port and --pid are required; the server prints both");
    }
    for (size_t i = 0; i < sizeof noise; i++) {
        noise[i] = (char)bench_random_below(256);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGALRM, give_up);
    alarm((unsigned)(planned / NS_PER_SEC) + CLIENT_PATIENCE_SEC);
}

int client_connect(void) {
    int fd = bench_check_errno(socket(AF_INET, SOCK_STREAM, 0), "socket");
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)client_port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    bench_check_errno(connect(fd, (struct sockaddr *)&address, sizeof address), "connect");
    return fd;
}

int client_accept_upstream(void) {
    return bench_check_errno(accept((int)client_upstream_fd, NULL, NULL), "accept");
}

void client_reset_on_close(int fd) {
    struct linger at_once = {.l_onoff = 1};
    bench_check_errno(setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once), "SO_LINGER");
}

const char *client_next_request(void) {
    return noise + bench_random_below(REQUEST_OFFSETS);
}

void client_check_reply(const char *reply, const char *expected, size_t size) {
    if (memcmp(reply, expected, size) != 0) {
        bench_fail("the server echoed the wrong bytes");
    }
}

const char *client_send(int fd) {
    const char *request = client_next_request();
    bench_check_errno((int)send(fd, request, CLIENT_SMALL_REQUEST, 0), "send");
    return request;
}

void client_await(int fd, const char *request) {
    char reply[CLIENT_SMALL_REQUEST];
    int size = bench_check_errno((int)recv(fd, reply, sizeof reply, MSG_WAITALL), "recv");
    if (size < CLIENT_SMALL_REQUEST) {
        bench_fail("the server closed a connection");
    }
    client_check_reply(reply, request, sizeof reply);
}

void client_report_latencies(int64_t *latencies, size_t count) {
    bench_sort(latencies, count);
    printf(" p50_us=%.1f p99_us=%.1f\n", (double)bench_percentile(latencies, count, 50) / NS_PER_US,
           (double)bench_percentile(latencies, count, 99) / NS_PER_US);
}
