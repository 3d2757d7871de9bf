/* What silent connections cost a server in memory and wake-ups. Each first makes one round trip,
 * so that a buffer that the server holds on to is counted. */
#include "sockets/client.h"

#include <poll.h>
#include <stdio.h>

enum {
    WARM_UP_TRIPS = 512, /* touch every buffer of a pool, which is no cost per connection */
    AT_ONCE = 16,
    SETTLE_MS = 100,
};

static void open_conns(int64_t count) {
    for (int64_t opened = 0; opened < count;) {
        int fds[AT_ONCE];
        const char *requests[AT_ONCE];
        size_t size = 0;
        for (; size < AT_ONCE && opened < count; size++, opened++) {
            fds[size] = client_connect();
            client_reset_on_close(fds[size]);
            requests[size] = client_send(fds[size]);
        }
        for (size_t i = 0; i < size; i++) {
            client_await(fds[i], requests[i]);
        }
    }
}

/* A process gives up the CPU of its own accord once for each wake-up. */
static int64_t wakeups(pid_t server) {
    return bench_proc_field(server, "status", "voluntary_ctxt_switches:");
}

int main(int argc, char **argv) {
    int64_t count = 10000, run_ms = 10000;
    const struct bench_option options[] = {
        CLIENT_OPTIONS,
        {"connections", "open at once", &count, 1, CLIENT_MAX_CONNECTIONS, NULL},
        {"run-ms", "how long to watch for wake-ups", &run_ms, 1, 58000, NULL},
        {0},
    };
    bench_parse(argc, argv, "Measures an echo server that has only silent connections.", options);
    client_init(run_ms * NS_PER_MS);
    pid_t server = (pid_t)client_server_pid;

    int first = client_connect();
    client_reset_on_close(first);
    for (int i = 0; i < WARM_UP_TRIPS; i++) {
        client_await(first, client_send(first));
    }
    int64_t memory_before = bench_memory(server);
    open_conns(count);
    poll(NULL, 0, SETTLE_MS);
    int64_t memory = bench_memory(server) - memory_before;

    int64_t wakeups_before = wakeups(server);
    poll(NULL, 0, (int)run_ms);
    printf("bytes=%.1f wakeups_per_sec=%.3f\n", (double)memory / (double)count,
           (double)(wakeups(server) - wakeups_before) * 1000 / (double)run_ms);
    return 0;
}
