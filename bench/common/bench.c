#include "common/bench.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void bench_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(1);
}

int bench_check(int result, const char *what) {
    if (result < 0) {
        bench_fail("%s: %s", what, strerror(-result));
    }
    return result;
}

int bench_check_errno(int result, const char *what) {
    return bench_check(result < 0 ? -errno : result, what);
}

void *bench_allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) {
        bench_fail("out of memory");
    }
    return memory;
}

int64_t bench_clock(clockid_t clock) {
    struct timespec time;
    bench_check_errno(clock_gettime(clock, &time), "clock_gettime");
    return time.tv_sec * NS_PER_SEC + time.tv_nsec;
}

int64_t bench_now(void) {
    return bench_clock(CLOCK_MONOTONIC);
}

int64_t bench_thread_cpu(void) {
    return bench_clock(CLOCK_THREAD_CPUTIME_ID);
}

int64_t bench_proc_field(pid_t pid, const char *file, const char *field) {
    char path[64], line[256];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
    FILE *stream = fopen(path, "re");
    if (!stream) {
        bench_fail("%s: %s", path, strerror(errno));
    }
    while (fgets(line, sizeof line, stream)) {
        if (strncmp(line, field, strlen(field)) == 0) {
            fclose(stream);
            return strtoll(line + strlen(field), NULL, 10);
        }
    }
    bench_fail("%s has no %s", path, field);
}

/* smaps_rollup walks the page tables; the counters in status and statm are approximate. */
int64_t bench_memory(pid_t pid) {
    return bench_proc_field(pid, "smaps_rollup", "Anonymous:") * 1024;
}

/* The high bits of a linear congruential generator, with Knuth's MMIX constants. */
uint32_t bench_random_below(uint32_t limit) {
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)((state >> 32) * limit >> 32);
}

void bench_shuffle(uint32_t *order, size_t count) {
    for (uint32_t i = 0; i < count; i++) {
        uint32_t other = bench_random_below(i + 1);
        order[i] = order[other];
        order[other] = i;
    }
}

static int compare_samples(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

void bench_sort(int64_t *samples, size_t count) {
    qsort(samples, count, sizeof *samples, compare_samples);
}

int64_t bench_percentile(const int64_t *sorted, size_t count, double percent) {
    return sorted[count - 1 - (size_t)((double)count * (100 - percent) / 100)];
}
