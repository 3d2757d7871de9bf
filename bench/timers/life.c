/* The CPU cost of timers over their whole life, with the loop turning and time passing.
 *
 * The population is constant, as a timer that fires is started again. The clock is moved by hand,
 * so far that each turn has about the same number of events at any population. Everything that the
 * library does is timed, its turns too, and only in the steady state, so what it puts off is paid
 * for in the same run. */
#include "timers/contender.h"
#include "timers/held_clock.h"

#include <stdio.h>
#include <stdlib.h>

enum workload {
    KEEP_ALIVE, /* an event extends a timer that is chosen at random */
    REQUEST,    /* an event cancels such a timer, and starts another in its place */
    DELAY,      /* an event is a timer that fires */
};

static const char *const workloads[] = {
    [KEEP_ALIVE] = "keep-alive", [REQUEST] = "request", [DELAY] = "delay", NULL};

enum {
    TIMEOUT_SEC = 30,
    SILENT_ONE_IN = 50, /* these timers get no events, and so expire */
    DRAWN_AT_ONCE = 1 << 16,
    /* How long it takes to reach the steady state, and then the least that is timed. */
    WARM_UP_SEC = TIMEOUT_SEC + 5,
    TIMED_SEC = 2 * TIMEOUT_SEC,
};

static enum workload workload;
static int64_t count = 100000;
static int64_t per_turn = 64;
static int64_t gap_ms = 3000;
static int64_t at_least = 2000000;

/* Random numbers are drawn ahead, while the stopwatch is off. */
static uint32_t picks[DRAWN_AT_ONCE];
static uint32_t delays_us[DRAWN_AT_ONCE];
static size_t drawn_used;

static struct { int64_t cpu, turns, events, fired; } totals;

static int64_t lesser(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* Delays are whole seconds, which lets libevent use its common timeouts. */
static void draw(void) {
    uint32_t talkative = (uint32_t)(count - count / SILENT_ONE_IN);
    for (size_t i = 0; i < DRAWN_AT_ONCE; i++) {
        uint32_t seconds = workload == DELAY ? 1 + bench_random_below(TIMEOUT_SEC) : TIMEOUT_SEC;
        delays_us[i] = seconds * 1000000;
        picks[i] = bench_random_below(talkative);
    }
    drawn_used = 0;
}

static struct batch next_batch(size_t size) {
    if (drawn_used + size > DRAWN_AT_ONCE) {
        totals.cpu += bench_thread_cpu();
        draw();
        totals.cpu -= bench_thread_cpu();
    }
    struct batch batch = {&picks[drawn_used], &delays_us[drawn_used], size};
    drawn_used += size;
    return batch;
}

static void start_logged(void) {
    for (size_t done = 0; done < contender_fired;) {
        struct batch batch =
            next_batch((size_t)lesser((int64_t)(contender_fired - done), DRAWN_AT_ONCE));
        batch.timers = &contender_log[done];
        contender_start(&batch);
        done += batch.count;
    }
    contender_fired = 0;
}

static void serve_events(void) {
    totals.fired += (int64_t)contender_fired;
    totals.events += workload == DELAY ? (int64_t)contender_fired : per_turn;
    start_logged();
    if (workload != DELAY) {
        struct batch batch = next_batch((size_t)per_turn);
        (workload == KEEP_ALIVE ? contender_extend : contender_replace)(&batch);
    }
}

/* Starts the timers in random order over one timeout, so that they do not come due together. */
static void populate(int64_t step) {
    uint32_t *order = bench_allocate((size_t)count, sizeof *order);
    bench_shuffle(order, (size_t)count);
    int64_t turns = TIMEOUT_SEC * NS_PER_SEC / step + 1;
    for (int64_t turn = 1, started = 0; turn <= turns; turn++) {
        for (; started < count * turn / turns; started++) {
            contender_log[contender_fired++] = order[started];
        }
        held_clock_advance(step - 1);
        contender_serve(start_logged);
    }
    free(order);
}

static void live(int64_t step, int64_t seconds) {
    totals.cpu -= bench_thread_cpu();
    for (int64_t passed = 0; passed < seconds * NS_PER_SEC; passed += step) {
        held_clock_advance(step);
        contender_serve(serve_events);
        totals.turns++;
    }
    totals.cpu += bench_thread_cpu();
}

/* A library that left due timers for later would look cheaper than it is. */
static void check_expiries(int64_t step) {
    double seconds = (double)(totals.turns * step) / NS_PER_SEC;
    double life =
        (workload == DELAY ? (1 + TIMEOUT_SEC) / 2.0 : TIMEOUT_SEC) + 2 * (double)step / NS_PER_SEC;
    int64_t expiring = workload == DELAY ? count : count / SILENT_ONE_IN;
    double expected = (double)expiring * seconds / life;
    if ((double)totals.fired < 0.95 * expected) {
        bench_fail("%lld timers fired, where %.0f should have", (long long)totals.fired, expected);
    }
}

int main(int argc, char **argv) {
    const char *variant = contender_variants[0];
    const char *workload_name = workloads[KEEP_ALIVE];
    const struct bench_option options[] = {
        {"variant", contender_variants_help, .text = &variant},
        {"workload", "keep-alive, request or delay", .text = &workload_name},
        {"count", "timers", &count, 1000, CONTENDER_MAX_TIMERS, NULL},
        {"per-turn", "events in a turn", &per_turn, 1, 256, NULL},
        {"gap-ms", "mean time between a timer's events, but for delay", &gap_ms, 10, 10000, NULL},
        {"at-least", "go on until this many events have been timed", &at_least, 1, INT32_MAX, NULL},
        {0},
    };
    bench_parse(argc, argv, "Measures the CPU time of timers over their whole life.", options);
    workload = (enum workload)bench_choose(workload_name, workloads);
    int64_t gap = workload == DELAY ? (1 + TIMEOUT_SEC) * NS_PER_SEC / 2 : gap_ms * NS_PER_MS;
    int64_t step = gap * per_turn / count + 1;

    contender_open(bench_choose(variant, contender_variants), false);
    contender_log = bench_allocate((size_t)count, sizeof *contender_log);
    contender_make_timers((size_t)count);
    draw();
    populate(step);
    live(step, WARM_UP_SEC);
    totals.cpu = totals.turns = totals.events = totals.fired = 0;
    while (totals.events < at_least) {
        live(step, TIMED_SEC);
    }
    check_expiries(step);
    printf("event_ns=%.2f events=%lld fired=%lld turns=%lld\n",
           (double)totals.cpu / (double)totals.events, (long long)totals.events,
           (long long)totals.fired, (long long)totals.turns);
    return 0;
}
