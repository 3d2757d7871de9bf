/* A closed-loop load for a durable log: each client appends its next line once the last has been
 * acknowledged. Both servers answer with the line's number, and each number must come once. */
#include "sockets/client.h"
#include "sockets/meter.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum {
    LINE_LEN = 200,
    MAX_CLIENTS = 1000,
    MAX_APPENDS = 1 << 23,
};

struct client {
    int fd;
    int64_t sent_at;
    size_t len;
    char answer[32];
};

static struct client clients[MAX_CLIENTS];
static char request[2 * LINE_LEN];
static size_t request_len;
static bool is_redis;

static bool *is_answered;
static int64_t *latencies;
static size_t sent, measured;

static void send_all(int fd, const char *bytes, size_t len) {
    if (send(fd, bytes, len, MSG_NOSIGNAL) != (ssize_t)len) {
        bench_fail("the server did not take a request");
    }
}

static void append(struct client *client) {
    client->sent_at = bench_now();
    client->len = 0;
    sent++;
    send_all(client->fd, request, request_len);
}

/* Whether the answer is whole. */
static bool receive(struct client *client) {
    size_t space = sizeof client->answer - 1 - client->len;
    ssize_t got = recv(client->fd, client->answer + client->len, space, 0);
    if (got <= 0) {
        bench_fail("a connection ended, or its answer is too long");
    }
    client->len += (size_t)got;
    client->answer[client->len] = '\0';
    if (client->answer[client->len - 1] != '\n') {
        return false;
    }
    char *end;
    unsigned long number = strtoul(client->answer + is_redis, &end, 10);
    if (strcmp(end, is_redis ? "\r\n" : "\n") != 0 || number == 0 || number > sent ||
        is_answered[number - 1]) {
        bench_fail("wrong answer: %s", client->answer);
    }
    is_answered[number - 1] = true;
    latencies[measured++] = bench_now() - client->sent_at;
    return true;
}

/* Begins and ends with nothing in flight. */
static void load_for(int64_t length, int poller, size_t count) {
    int64_t last_request_by = bench_now() + length;
    measured = 0;
    for (size_t i = 0; i < count; i++) {
        append(&clients[i]);
    }
    while (count > 0) {
        struct epoll_event events[MAX_CLIENTS];
        int ready = bench_check_errno(epoll_wait(poller, events, MAX_CLIENTS, 0), "epoll_wait");
        for (int i = 0; i < ready; i++) {
            if (!receive(events[i].data.ptr)) {
                continue;
            }
            if (bench_now() < last_request_by && sent < MAX_APPENDS - MAX_CLIENTS) {
                append(events[i].data.ptr);
            } else {
                count--;
            }
        }
    }
}

int main(int argc, char **argv) {
    int64_t count = 100, warm_up_ms = 100, run_ms = 1000;
    const char *protocol = "journal";
    const struct bench_option options[] = {
        CLIENT_OPTIONS,
        {"protocol", "journal, or redis for RPUSH", NULL, 0, 0, &protocol},
        {"connections", "open at once", &count, 1, MAX_CLIENTS, NULL},
        {"warm-up-ms", "not measured", &warm_up_ms, 0, 60000, NULL},
        {"run-ms", "measured", &run_ms, 1, 60000, NULL},
        {0},
    };
    bench_parse(argc, argv, "Appends lines to an empty durable log, and times that.", options);
    is_redis = bench_choose(protocol, (const char *const[]){"journal", "redis", NULL}) == 1;
    char line[LINE_LEN + 1] = {0};
    memset(line, 'x', LINE_LEN);
    request_len = (size_t)(is_redis ? snprintf(request, sizeof request,
                                               "*3\r\n$5\r\nRPUSH\r\n$3\r\nlog\r\n$%d\r\n%s\r\n",
                                               LINE_LEN, line)
                                    : snprintf(request, sizeof request, "%s\n", line));
    client_init((warm_up_ms + run_ms) * NS_PER_MS);
    meter_open((pid_t)client_server_pid);
    is_answered = bench_allocate(MAX_APPENDS, sizeof *is_answered);
    latencies = bench_allocate(MAX_APPENDS, sizeof *latencies);

    int poller = bench_check_errno(epoll_create1(0), "epoll_create1");
    for (struct client *each = clients; each < clients + count; each++) {
        each->fd = client_connect();
        client_reset_on_close(each->fd);
        struct epoll_event event = {EPOLLIN, {.ptr = each}};
        bench_check_errno(epoll_ctl(poller, EPOLL_CTL_ADD, each->fd, &event), "epoll_ctl");
        if (!is_redis) {
            send_all(each->fd, "log\n", 4);
        }
    }
    load_for(warm_up_ms * NS_PER_MS, poller, (size_t)count);
    meter_start();
    int64_t began = bench_now();
    load_for(run_ms * NS_PER_MS, poller, (size_t)count);
    printf("each_us=%.3f ", (double)(bench_now() - began) / NS_PER_US / (double)measured);
    meter_report((int64_t)measured);
    client_report_latencies(latencies, measured);
    return 0;
}
