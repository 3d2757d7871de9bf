/* Measures a server from outside, over a window of time: its CPU time and, on request, its system
 * calls and allocations. */
#ifndef BENCH_SOCKETS_METER_H
#define BENCH_SOCKETS_METER_H

#include "common/bench.h"

/* The file of the server's allocation counter; see count_allocations.c. When set, system calls are
 * counted too, provided that the kernel's tracepoint is within reach. */
extern const char *meter_counter_path;

/* clang-format off */
#define METER_OPTION \
    {"counter", "count system calls, and allocations in this file", .text = &meter_counter_path}
/* clang-format on */

void meter_open(pid_t server);
void meter_start(void);

/* Ends the window and prints the figures per request, without a newline. */
void meter_report(int64_t requests);

#endif
