/* The CPU cost of starting, extending, cancelling and expiring timers, and their memory. */
#include "timers/contender.h"
#include "timers/held_clock.h"

#include <stdio.h>
#include <unistd.h>

enum {
    LEAST_MOVES_PER_TURN = 500 /* gyre makes twice as many */
};

static int64_t count = 1000000;
static int64_t at_least = 500000;
static int64_t sample = 1000000;

static struct batch batch;
static int64_t stopwatch_cost;

struct cost {
    int64_t cpu;
    size_t operations;
};

static double per_operation(struct cost cost) {
    return (double)cost.cpu / (double)cost.operations;
}

/* Reading thread CPU time is a system call, which would show in a batch of a thousand. */
static void calibrate_stopwatch(void) {
    int64_t costs[101];
    size_t tries = sizeof costs / sizeof *costs;
    for (size_t i = 0; i < tries; i++) {
        int64_t began = bench_thread_cpu();
        costs[i] = bench_thread_cpu() - began;
    }
    bench_sort(costs, tries);
    stopwatch_cost = bench_percentile(costs, tries, 50);
}

static void measure(struct cost *cost, void (*operation)(const struct batch *)) {
    int64_t began = bench_thread_cpu();
    operation(&batch);
    cost->cpu += bench_thread_cpu() - began - stopwatch_cost;
    cost->operations += batch.count;
}

/* Each batch is drawn afresh, or the branch predictor would learn the small ones. */
static void draw_delays(uint32_t from_sec, uint32_t to_sec) {
    for (size_t i = 0; i < batch.count; i++) {
        batch.delays_us[i] = from_sec * 1000000 + bench_random_below((to_sec - from_sec) * 1000000);
    }
}

static void pick_all_in_order(void) {
    batch.count = (size_t)count;
    for (uint32_t i = 0; i < count; i++) {
        batch.timers[i] = i;
    }
}

static void pick_at_random(int64_t most) {
    bench_shuffle(batch.timers, (size_t)count);
    batch.count = (size_t)(most < count ? most : count);
}

/* The loop has seen none of the minute go by, so a wheel does all its cascading in here. */
static void expire(const struct batch *pending) {
    contender_fired = 0;
    held_clock_advance(61 * NS_PER_SEC);
    for (size_t turns = 0; contender_fired < pending->count && turns <= pending->count; turns++) {
        contender_turn(false);
    }
    if (contender_fired != pending->count) {
        bench_fail("%zu of %zu timers fired", contender_fired, pending->count);
    }
}

/* Lets time pass in which no timer is due, for as many turns as a library needs to do what it has
 * put off, and adds that to the cost of the operation that put it off. */
static void charge_deferred(struct cost *cost, int64_t seconds, int64_t turns) {
    contender_fired = 0;
    held_clock_advance(seconds * NS_PER_SEC);
    int64_t began = bench_thread_cpu();
    for (int64_t turn = 0; turn < turns; turn++) {
        contender_turn(false);
    }
    cost->cpu += bench_thread_cpu() - began - stopwatch_cost;
    if (contender_fired > 0) {
        bench_fail("%zu timers fired that were extended or cancelled", contender_fired);
    }
}

int main(int argc, char **argv) {
    const char *variant = contender_variants[0];
    const struct bench_option options[] = {
        {"variant", contender_variants_help, .text = &variant},
        {"count", "timers", &count, 100, CONTENDER_MAX_TIMERS, NULL},
        {"at-least", "repeat until this many have been timed", &at_least, 1, INT32_MAX, NULL},
        {"sample", "cancel no more than this many", &sample, 1, INT32_MAX, NULL},
        {0},
    };
    bench_parse(argc, argv, "Measures the CPU time of each timer operation.", options);
    calibrate_stopwatch();
    contender_open(bench_choose(variant, contender_variants), false);
    contender_turn(false);
    batch.timers = bench_allocate((size_t)count, sizeof *batch.timers);
    batch.delays_us = bench_allocate((size_t)count, sizeof *batch.delays_us);

    struct cost start = {0}, extend = {0}, cancel = {0}, expiry = {0};
    int64_t memory = 0;
    for (int64_t done = 0; done < at_least; done += count) {
        pick_all_in_order();
        draw_delays(1, 60);
        if (done == 0) {
            memory = -bench_memory(getpid());
            contender_make_timers((size_t)count);
            contender_start(&batch);
            memory += bench_memory(getpid());
        } else {
            contender_start(&batch);
        }
        measure(&expiry, expire);

        /* Starting is timed only now, so that no heap is charged for growing its array. */
        draw_delays(1, 60);
        measure(&start, contender_start);

        pick_at_random(count);
        draw_delays(62, CONTENDER_MAX_DELAY_SEC);
        measure(&extend, contender_extend);
        charge_deferred(&extend, 61, count / LEAST_MOVES_PER_TURN + 1);

        pick_at_random(sample);
        measure(&cancel, contender_cancel);
        if (sample < count) {
            break; /* the rest are still pending */
        }
        charge_deferred(&cancel, CONTENDER_MAX_DELAY_SEC, 1);
    }
    printf("start_ns=%.2f extend_ns=%.2f cancel_ns=%.2f expire_ns=%.2f bytes=%.1f\n",
           per_operation(start), per_operation(extend), per_operation(cancel),
           per_operation(expiry), (double)memory / (double)count);
    return 0;
}
