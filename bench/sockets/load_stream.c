/* One long stream, back from an echo server or through a proxy. Its figures are per MiB. */
#include "sockets/client.h"
#include "sockets/meter.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

enum {
    MIB = 1024 * 1024,
    CHUNK = 256 * 1024,
    PERIOD = 262139, /* a prime, so that a buffer that is lost or repeated shows */
};

static char pattern[PERIOD + CHUNK];

static void draw_pattern(void) {
    for (size_t i = 0; i < sizeof pattern; i++) {
        pattern[i] = (char)(i < PERIOD ? (int)bench_random_below(256) : pattern[i - PERIOD]);
    }
}

static int64_t send_some(int fd, int64_t sent, int64_t total) {
    size_t size = (size_t)(total - sent < CHUNK ? total - sent : CHUNK);
    int result = (int)send(fd, pattern + sent % PERIOD, size, MSG_DONTWAIT);
    return result < 0 && errno == EAGAIN ? 0 : bench_check_errno(result, "send");
}

static int64_t receive_some(int fd, int64_t received) {
    static char bytes[CHUNK];
    int size = bench_check_errno((int)recv(fd, bytes, sizeof bytes, 0), "recv");
    if (size == 0) {
        bench_fail("the server closed a connection");
    }
    client_check_reply(bytes, pattern + received % PERIOD, (size_t)size);
    return size;
}

/* It never sleeps, so that the server never pays for waking it. */
static void stream(int source, int sink, int64_t total) {
    for (int64_t sent = 0, received = 0; received < total;) {
        struct pollfd ends[] = {{sent < total ? source : -1, POLLOUT, 0}, {sink, POLLIN, 0}};
        bench_check_errno(poll(ends, 2, 0), "poll");
        sent += ends[0].revents ? send_some(source, sent, total) : 0;
        received += ends[1].revents ? receive_some(sink, received) : 0;
    }
}

int main(int argc, char **argv) {
    int64_t mib = 1024;
    const struct bench_option options[] = {
        CLIENT_OPTIONS,
        CLIENT_UPSTREAM_OPTION,
        {"mib", "how much to send", &mib, 1, 65536, NULL},
        {0},
    };
    bench_parse(argc, argv, "Streams through a server, checks every byte and measures it.",
                options);
    client_init(mib * 20 * NS_PER_MS);
    meter_open((pid_t)client_server_pid);
    draw_pattern();
    int source = client_connect();
    client_reset_on_close(source);
    int sink = client_upstream_fd < 0 ? source : client_accept_upstream();

    stream(source, sink, mib * MIB / 16); /* the kernel's buffers grow to their size */
    meter_start();
    stream(source, sink, mib * MIB);
    meter_report(mib);
    putchar('\n');
    return 0;
}
