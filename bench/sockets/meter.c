#include "sockets/meter.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

const char *meter_counter_path;

struct reading {
    int64_t time, cpu, syscalls, allocations;
};

static clockid_t server_clock;
static int syscalls_fd = -1, allocations_fd = -1;
static struct reading first;

/* -1 without tracefs, or without the right to use it. */
static int open_syscall_counter(pid_t server) {
    int id_fd = open("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id", O_RDONLY);
    if (id_fd < 0) {
        return -1;
    }
    char id[32] = {0};
    bench_check_errno((int)read(id_fd, id, sizeof id - 1), "tracefs");
    close(id_fd);
    struct perf_event_attr event = {
        .type = PERF_TYPE_TRACEPOINT,
        .size = sizeof event,
        .config = strtoull(id, NULL, 10),
    };
    return (int)syscall(SYS_perf_event_open, &event, server, -1, -1, 0);
}

void meter_open(pid_t server) {
    bench_check(-clock_getcpuclockid(server, &server_clock), "the server's CPU clock");
    if (meter_counter_path) {
        allocations_fd = bench_check_errno(open(meter_counter_path, O_RDONLY), meter_counter_path);
        syscalls_fd = open_syscall_counter(server);
    }
}

/* Another process's CPU clock lags while that process runs, so read it between requests. */
static struct reading take_reading(void) {
    struct reading now = {.time = bench_now(), .cpu = bench_clock(server_clock)};
    if (syscalls_fd >= 0 && read(syscalls_fd, &now.syscalls, sizeof(int64_t)) <= 0) {
        bench_fail("cannot read the count of system calls");
    }
    if (allocations_fd >= 0 && pread(allocations_fd, &now.allocations, sizeof(int64_t), 0) <= 0) {
        bench_fail("%s is empty: is the counter preloaded into the server?", meter_counter_path);
    }
    return now;
}

void meter_start(void) {
    first = take_reading();
}

void meter_report(int64_t requests) {
    struct reading last = take_reading();
    double served = (double)requests;
    double time = (double)(last.time - first.time), cpu = (double)(last.cpu - first.cpu);
    printf("rate=%.0f cpu_us=%.4f busy_percent=%.1f", served / time * NS_PER_SEC,
           cpu / served / NS_PER_US, cpu / time * 100);
    if (syscalls_fd >= 0) {
        printf(" syscalls=%.4g", (double)(last.syscalls - first.syscalls) / served);
    }
    if (allocations_fd >= 0) {
        printf(" allocations=%.4g", (double)(last.allocations - first.allocations) / served);
    }
}
