/* What the file benchmarks share. */
#ifndef BENCH_FILES_SCRATCH_H
#define BENCH_FILES_SCRATCH_H

#include <gyre/gyre.h>

#define MIB (INT64_C(1024) * 1024)

/* An empty file in `folder`, open for reading and writing. It goes with its last descriptor, so
 * keep one, or the contender is charged for deleting it. */
int scratch_open(const char *folder);

/* Appends `size` bytes, a multiple of 64 KiB. */
void scratch_fill(int fd, int64_t size);

void scratch_expect_size(int fd, int64_t size);

/* Of all the process's threads, in nanoseconds. */
int64_t process_cpu(void);

/* An on_close that fails the benchmark for any reason but GYRE_CLOSE_DONE. */
void expect_done(gyre_conn *conn, gyre_close_reason reason, int error);

#endif
