/* The longest turn, in thread CPU time, while timers come due on the real clock. */
#include "timers/contender.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_TURNS = 10000000
};

enum history {
    IN_ORDER,
    SHUFFLED,
    EXTENDED
};

static const char *const histories[] = {
    [IN_ORDER] = "in-order", [SHUFFLED] = "shuffled", [EXTENDED] = "extended", NULL};

static void draw_delays(struct batch *batch, int64_t least, int64_t span) {
    for (size_t i = 0; i < batch->count; i++) {
        batch->delays_us[i] =
            (uint32_t)(least / NS_PER_US) + bench_random_below((uint32_t)(span / NS_PER_US));
    }
}

/* Returns whether starting took so long that some timers are due already. */
static bool start_timers(size_t count, int64_t span, enum history history) {
    int64_t lead = 100 * NS_PER_MS + (int64_t)count * 300;
    struct batch batch = {
        .timers = bench_allocate(count, sizeof *batch.timers),
        .delays_us = bench_allocate(count, sizeof *batch.delays_us),
        .count = count,
    };
    for (uint32_t i = 0; i < count; i++) {
        batch.timers[i] = i;
    }
    if (history != IN_ORDER) {
        bench_shuffle(batch.timers, count);
    }
    draw_delays(&batch, lead, history == EXTENDED ? 0 : span);
    contender_make_timers(count);
    int64_t began = bench_now();
    contender_turn(false);
    contender_start(&batch);
    if (history == EXTENDED) {
        draw_delays(&batch, lead + 2 * NS_PER_SEC, span);
        contender_extend(&batch);
    }
    free(batch.timers);
    free(batch.delays_us);
    return bench_now() - began > lead;
}

int main(int argc, char **argv) {
    const char *variant = contender_variants[0];
    const char *history = histories[IN_ORDER];
    int64_t count = 1000000, span_ms = 30000;
    const struct bench_option options[] = {
        {"variant", contender_variants_help, .text = &variant},
        {"count", "timers", &count, 1, CONTENDER_MAX_TIMERS, NULL},
        {"span-ms", "they come due over this long; 0 for all at once", &span_ms, 0, 60000, NULL},
        {"history", "in-order, shuffled, or extended: from one tick", .text = &history},
        {0},
    };
    bench_parse(argc, argv, "Measures the longest turn while timers come due.", options);
    contender_open(bench_choose(variant, contender_variants), true);
    int64_t *lengths = bench_allocate(MAX_TURNS, sizeof *lengths);
    bool started_late = start_timers((size_t)count, span_ms * NS_PER_MS,
                                     (enum history)bench_choose(history, histories));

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
