/* What the benchmark programs share. Each prints its result as one line of name=value pairs, and
 * on any failure prints the cause and exits with status 1. */
#ifndef BENCH_COMMON_BENCH_H
#define BENCH_COMMON_BENCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdnoreturn.h>
#include <sys/types.h>
#include <time.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SEC INT64_C(1000000000)

/* Either `number` or `text` is set, and points at the default. */
struct bench_option {
    const char *name;
    const char *help;
    int64_t *number;
    int64_t min, max;
    const char **text;
};

/* Reads --name=value arguments and answers --help. `options` ends with one that has no name. */
void bench_parse(int argc, char **argv, const char *purpose, const struct bench_option *options);

/* The place of `name` in `names`, which ends with NULL. */
size_t bench_choose(const char *name, const char *const *names);

noreturn void bench_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Both return `result` unless it is a failure: a negative errno, or -1 with errno set. */
int bench_check(int result, const char *what);
int bench_check_errno(int result, const char *what);

/* Zeroed, and never NULL. */
void *bench_allocate(size_t count, size_t size) __attribute__((returns_nonnull));

int64_t bench_clock(clockid_t clock);
int64_t bench_now(void);
int64_t bench_thread_cpu(void);

/* The number after `field`, such as "VmRSS:", in /proc/PID/`file`. */
int64_t bench_proc_field(pid_t pid, const char *file, const char *field);

/* A process's resident heap, stack and anonymous mappings, in bytes. */
int64_t bench_memory(pid_t pid);

/* Every run of a program draws the same sequence. */
uint32_t bench_random_below(uint32_t limit);

/* Fills `order` with the numbers below `count`, in random order. */
void bench_shuffle(uint32_t *order, size_t count);

void bench_sort(int64_t *samples, size_t count);

/* The least sample that `percent` of them do not exceed. `count` is not 0. */
int64_t bench_percentile(const int64_t *sorted, size_t count, double percent);

#endif
