/* How long after its deadline a timer fires on an otherwise idle loop, or on a bare timerfd. */
#include "common/bench.h"

#include <gyre/gyre.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    IO_URING,
    EPOLL,
    TIMERFD
};

static int64_t count = 1000;
static int64_t *lateness;
static int64_t deadline;
static size_t taken;

static void draw_deadline(void) {
    deadline = bench_now() + 200 * NS_PER_US + bench_random_below(NS_PER_MS);
}

/* Returns whether more samples are wanted. */
static bool take_sample(void) {
    lateness[taken++] = bench_now() - deadline;
    return taken < (size_t)count;
}

static void sample_timerfd(void) {
    int fd = bench_check_errno(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "timerfd_create");
    do {
        draw_deadline();
        struct itimerspec when = {.it_value = {deadline / NS_PER_SEC, deadline % NS_PER_SEC}};
        bench_check_errno(timerfd_settime(fd, TFD_TIMER_ABSTIME, &when, NULL), "timerfd_settime");
        uint64_t expiries;
        bench_check_errno((int)read(fd, &expiries, sizeof expiries), "read");
    } while (take_sample());
    close(fd);
}

static void start_next(gyre_loop *loop, gyre_timer *timer) {
    draw_deadline();
    gyre_timer_start_at(loop, timer, deadline);
}

static void on_timer(gyre_loop *loop, gyre_timer *timer) {
    if (take_sample()) {
        start_next(loop, timer);
    }
}

static void sample_loop(gyre_backend backend, gyre_ns tick) {
    gyre_loop *loop;
    gyre_loop_options options = {.backend = backend, .tick = tick};
    bench_check(gyre_loop_new(&loop, &options), "gyre_loop_new");
    gyre_timer timer;
    gyre_timer_init(&timer, on_timer, NULL);
    start_next(loop, &timer);
    bench_check(gyre_loop_run(loop), "gyre_loop_run");
    gyre_loop_free(loop);
}

int main(int argc, char **argv) {
    static const char *const variants[] = {
        [IO_URING] = "io_uring", [EPOLL] = "epoll", [TIMERFD] = "timerfd", NULL};
    const char *variant = variants[0];
    int64_t tick_us = 1000;
    const struct bench_option options[] = {
        {"variant", "io_uring, epoll, or timerfd for no loop at all", .text = &variant},
        {"tick-us", "the loop's tick", &tick_us, 10, 1000000, NULL},
        {"count", "timers, one after another", &count, 1, 1000000, NULL},
        {0},
    };
    bench_parse(argc, argv, "Measures how late timers fire.", options);
    size_t chosen = bench_choose(variant, variants);
    lateness = bench_allocate((size_t)count, sizeof *lateness);
    if (chosen == TIMERFD) {
        sample_timerfd();
    } else {
        sample_loop(chosen == EPOLL ? GYRE_BACKEND_EPOLL : GYRE_BACKEND_IO_URING, GYRE_US(tick_us));
    }

    bench_sort(lateness, taken);
    size_t early = 0;
    while (early < taken && lateness[early] < 0) {
        early++;
    }
    printf("p50_us=%.1f p99_us=%.1f early=%zu\n",
           (double)bench_percentile(lateness, taken, 50) / NS_PER_US,
           (double)bench_percentile(lateness, taken, 99) / NS_PER_US, early);
    free(lateness);
    return 0;
}
