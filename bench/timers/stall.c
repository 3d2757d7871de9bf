/* The longest turn, in thread CPU time, while timers come due on the real clock. */
#include "timers/contender.h"

#include <stdio.h>
#include <stdlib.h>

size_t contender_fired;

enum {
    MAX_TURNS = 10000000
};

/* Returns whether starting took so long that some timers are due already. */
static bool start_timers(size_t count, int64_t span) {
    int64_t lead = 100 * NS_PER_MS + (int64_t)count * 300;
    struct batch batch = {
        .timers = bench_allocate(count, sizeof *batch.timers),
        .delays_us = bench_allocate(count, sizeof *batch.delays_us),
        .count = count,
    };
    for (uint32_t i = 0; i < count; i++) {
        batch.timers[i] = i;
        batch.delays_us[i] =
            (uint32_t)(lead / NS_PER_US) + bench_random_below((uint32_t)(span / NS_PER_US));
    }
    contender_make_timers(count);
    int64_t began = bench_now();
    contender_turn(false);
    contender_start(&batch);
    free(batch.timers);
    free(batch.delays_us);
    return bench_now() - began > lead;
}

int main(int argc, char **argv) {
    const char *variant = contender_variants[0];
    int64_t count = 1000000, span_ms = 30000;
    const struct bench_option options[] = {
        {"variant", contender_variants_help, .text = &variant},
        {"count", "timers", &count, 1, CONTENDER_MAX_TIMERS, NULL},
        {"span-ms", "they come due over this long; 0 for all at once", &span_ms, 0, 60000, NULL},
        {0},
    };
    bench_parse(argc, argv, "Measures the longest turn while timers come due.", options);
    contender_open(bench_choose(variant, contender_variants), true);
    int64_t *lengths = bench_allocate(MAX_TURNS, sizeof *lengths);
    bool started_late = start_timers((size_t)count, span_ms * NS_PER_MS);

    size_t turns = 0, over_1ms = 0;
    int64_t total = 0;
    while (contender_fired < (size_t)count) {
        if (turns == MAX_TURNS) {
            bench_fail("only %zu timers fired in %zu turns", contender_fired, turns);
        }
        int64_t began = bench_thread_cpu();
        contender_turn(true);
        int64_t length = bench_thread_cpu() - began;
        lengths[turns++] = length;
        total += length;
        over_1ms += length > NS_PER_MS;
    }
    bench_sort(lengths, turns);
    printf("longest_ms=%.4f p99_ms=%.4f turns=%zu over_1ms=%zu timer_ns=%.1f started_late=%d\n",
           (double)bench_percentile(lengths, turns, 100) / NS_PER_MS,
           (double)bench_percentile(lengths, turns, 99) / NS_PER_MS, turns, over_1ms,
           (double)total / (double)count, started_late);
    free(lengths);
    return 0;
}
