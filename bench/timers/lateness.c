/* How long after its deadline a timer fires on an otherwise idle loop, or on a bare timerfd. Each
 * timer is started by the callback of the one before. */
#include "common/bench.h"

#include <ev.h>
#include <gyre/gyre.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    GYRE,
    IO_URING,
    EPOLL,
    LIBEV,
    TIMERFD
};

static int64_t count = 1000;
static int64_t delay_us = 1000;
static int64_t *lateness;
static int64_t deadline;
static size_t taken;

static void note_deadline(void) {
    deadline = bench_now() + delay_us * NS_PER_US;
}

/* Returns whether more samples are wanted. */
static bool take_sample(void) {
    lateness[taken++] = bench_now() - deadline;
    return taken < (size_t)count;
}

static void sample_timerfd(void) {
    int fd = bench_check_errno(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "timerfd_create");
    do {
        note_deadline();
        struct itimerspec when = {.it_value = {deadline / NS_PER_SEC, deadline % NS_PER_SEC}};
        bench_check_errno(timerfd_settime(fd, TFD_TIMER_ABSTIME, &when, NULL), "timerfd_settime");
        uint64_t expiries;
        bench_check_errno((int)read(fd, &expiries, sizeof expiries), "read");
    } while (take_sample());
    close(fd);
}

static void start_next(gyre_loop *loop, gyre_timer *timer) {
    note_deadline();
    gyre_timer_start(loop, timer, GYRE_US(delay_us));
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

/* libev counts from its cached time, so it would fire early without the update. */
static void start_next_in_libev(struct ev_loop *loop, ev_timer *timer) {
    note_deadline();
    ev_now_update(loop);
    ev_timer_set(timer, (double)delay_us * 1e-6, 0);
    ev_timer_start(loop, timer);
}

static void on_libev_timer(struct ev_loop *loop, ev_timer *timer, int events) {
    (void)events;
    if (take_sample()) {
        start_next_in_libev(loop, timer);
    }
}

static void sample_libev(void) {
    struct ev_loop *loop = ev_loop_new(EVBACKEND_EPOLL);
    if (!loop) {
        bench_fail("ev_loop_new failed");
    }
    ev_timer timer;
    ev_init(&timer, on_libev_timer);
    start_next_in_libev(loop, &timer);
    ev_run(loop, 0);
    ev_loop_destroy(loop);
}

int main(int argc, char **argv) {
    static const char *const variants[] = {
        [GYRE] = "gyre",   [IO_URING] = "io_uring", [EPOLL] = "epoll",
        [LIBEV] = "libev", [TIMERFD] = "timerfd",   NULL};
    const char *variant = variants[0];
    int64_t tick_us = 0;
    const struct bench_option options[] = {
        {"variant", "gyre, gyre on io_uring or epoll, libev, or timerfd for no loop",
         .text = &variant},
        {"delay-us", "each timer's delay", &delay_us, 1, 1000000, NULL},
        {"tick-us", "gyre's tick, or 0 to set none", &tick_us, 0, 1000000, NULL},
        {"count", "timers, one after another", &count, 1, 1000000, NULL},
        {0},
    };
    bench_parse(argc, argv, "Measures how late timers fire.", options);
    size_t chosen = bench_choose(variant, variants);
    lateness = bench_allocate((size_t)count, sizeof *lateness);
    if (chosen == TIMERFD) {
        sample_timerfd();
    } else if (chosen == LIBEV) {
        sample_libev();
    } else {
        static const gyre_backend backends[] = {[GYRE] = GYRE_BACKEND_AUTO,
                                                [IO_URING] = GYRE_BACKEND_IO_URING,
                                                [EPOLL] = GYRE_BACKEND_EPOLL};
        sample_loop(backends[chosen], GYRE_US(tick_us));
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
