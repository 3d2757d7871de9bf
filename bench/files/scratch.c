#include "files/scratch.h"
#include "common/bench.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int scratch_open(const char *folder) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/scratch-XXXXXX", folder);
    int fd = bench_check_errno(mkstemp(path), folder);
    bench_check_errno(unlink(path), path);
    return fd;
}

void scratch_fill(int fd, int64_t size) {
    static char bytes[64 * 1024];
    memset(bytes, 'x', sizeof bytes);
    while (size > 0) {
        size -= bench_check_errno((int)write(fd, bytes, sizeof bytes), "write");
    }
}

void scratch_expect_size(int fd, int64_t size) {
    if (lseek(fd, 0, SEEK_END) != size) {
        bench_fail("the file has the wrong size");
    }
}

int64_t process_cpu(void) {
    return bench_clock(CLOCK_PROCESS_CPUTIME_ID);
}

void expect_done(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)conn;
    if (reason != GYRE_CLOSE_DONE) {
        bench_fail("closed with %s: %s", gyre_close_reason_name(reason), strerror(-error));
    }
}
