/* Measures a server's CPU time from outside, over a window of time. */
#ifndef BENCH_SOCKETS_METER_H
#define BENCH_SOCKETS_METER_H

#include "common/bench.h"

void meter_open(pid_t server);
void meter_start(void);

/* Ends the window and prints the figures per request, without a newline. */
void meter_report(int64_t requests);

#endif
