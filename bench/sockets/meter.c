#include "sockets/meter.h"

#include <stdio.h>

static clockid_t server_clock;
static int64_t started_at, cpu_at_start;

void meter_open(pid_t server) {
    bench_check(-clock_getcpuclockid(server, &server_clock), "the server's CPU clock");
}

/* Another process's CPU clock lags while that process runs, so read it between requests. */
void meter_start(void) {
    started_at = bench_now();
    cpu_at_start = bench_clock(server_clock);
}

void meter_report(int64_t requests) {
    double time = (double)(bench_now() - started_at);
    double cpu = (double)(bench_clock(server_clock) - cpu_at_start);
    double served = (double)requests;
    printf("rate=%.0f cpu_us=%.4f busy_percent=%.1f", served / time * NS_PER_SEC,
           cpu / served / NS_PER_US, cpu / time * 100);
}
