/* Connection churn: connect, make one small round trip, close. */
#include "sockets/client.h"
#include "sockets/meter.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    AT_ONCE = 32
};

/* The server sees an ordinary EOF, but our port skips TIME_WAIT. Ports would otherwise run out
 * within a second. */
static void close_and_forget(int fd) {
    bench_check_errno(setsockopt(fd, IPPROTO_TCP, TCP_LINGER2, &(int){-1}, sizeof(int)),
                      "TCP_LINGER2");
    close(fd);
}

/* Returns the number of connections made. */
static int64_t churn_for(int64_t length) {
    int64_t end = bench_now() + length, made = 0;
    do {
        int fds[AT_ONCE];
        const char *requests[AT_ONCE];
        for (size_t i = 0; i < AT_ONCE; i++) {
            fds[i] = client_connect();
            requests[i] = client_send(fds[i]);
        }
        for (size_t i = 0; i < AT_ONCE; i++) {
            client_await(fds[i], requests[i]);
            close_and_forget(fds[i]);
        }
        made += AT_ONCE;
    } while (bench_now() < end);
    return made;
}

int main(int argc, char **argv) {
    int64_t warm_up_ms = 100, run_ms = 1000;
    const struct bench_option options[] = {
        CLIENT_OPTIONS,
        {"warm-up-ms", "not measured", &warm_up_ms, 0, 60000, NULL},
        {"run-ms", "measured", &run_ms, 1, 240000, NULL},
        METER_OPTION,
        {0},
    };
    bench_parse(argc, argv, "Measures an echo server under short-lived connections.", options);
    client_init((warm_up_ms + run_ms) * NS_PER_MS);
    meter_open((pid_t)client_server_pid);
    churn_for(warm_up_ms * NS_PER_MS);
    meter_start();
    meter_report(churn_for(run_ms * NS_PER_MS));
    putchar('\n');
    return 0;
}
