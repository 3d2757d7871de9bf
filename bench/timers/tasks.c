/* The CPU cost of adding, moving and removing named tasks, and their memory. */
#include "common/bench.h"

#include <gyre/task.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    ID_LENGTH = 16,
    /* The turns are timed too, so that work which a call leaves to the loop is paid for. */
    CALLS_PER_TURN = 256,
};

struct call {
    char id[ID_LENGTH + 1];
    uint32_t delay_ms;
};

typedef int operation_fn(const struct call *call);

static gyre_loop *loop;
static gyre_tasks *tasks;
static struct call *calls;
static uint32_t *order;
static int64_t count = 1000000;

static void on_task(gyre_tasks *owner, const char *id, void *data) {
    (void)owner;
    (void)data;
    bench_fail("%s ran before it was removed", id);
}

static int add_task(const struct call *call) {
    gyre_task_options options = {.fn = on_task, .delay = GYRE_MS(call->delay_ms)};
    return gyre_task_add(tasks, call->id, &options);
}

static int move_task(const struct call *call) {
    return gyre_task_move(tasks, call->id, GYRE_MS(call->delay_ms));
}

static int remove_task(const struct call *call) {
    return gyre_task_remove(tasks, call->id);
}

/* One call for each task, in random order, with a delay of 10 to 11 minutes. */
static void draw_calls(void) {
    bench_shuffle(order, (size_t)count);
    for (int64_t i = 0; i < count; i++) {
        snprintf(calls[i].id, sizeof calls[i].id, "order:%010u", order[i]);
        calls[i].delay_ms = 600000 + bench_random_below(60000);
    }
}

static double measure(operation_fn *operation, const char *name) {
    draw_calls();
    int64_t began = bench_thread_cpu();
    for (int64_t i = 1; i <= count; i++) {
        bench_check(operation(&calls[i - 1]), name);
        if (i % CALLS_PER_TURN == 0 || i == count) {
            bench_check(gyre_loop_step(loop, 0), "gyre_loop_step");
        }
    }
    return (double)(bench_thread_cpu() - began) / (double)count;
}

int main(int argc, char **argv) {
    const struct bench_option options[] = {
        {"count", "tasks", &count, 1, 100000000, NULL},
        {0},
    };
    bench_parse(argc, argv, "Measures the CPU time of each call on named tasks.", options);
    bench_check(gyre_loop_new(&loop, NULL), "gyre_loop_new");
    bench_check(gyre_tasks_new(&tasks, loop, NULL), "gyre_tasks_new");
    bench_check(gyre_loop_step(loop, 0), "gyre_loop_step");
    calls = bench_allocate((size_t)count, sizeof *calls);
    order = bench_allocate((size_t)count, sizeof *order);
    draw_calls(); /* makes both arrays resident before the baseline */

    int64_t memory_before = bench_memory(getpid());
    double add_ns = measure(add_task, "gyre_task_add");
    int64_t memory = bench_memory(getpid()) - memory_before;
    double move_ns = measure(move_task, "gyre_task_move");
    double remove_ns = measure(remove_task, "gyre_task_remove");
    printf("add_ns=%.1f move_ns=%.1f remove_ns=%.1f bytes=%.1f\n", add_ns, move_ns, remove_ns,
           (double)memory / (double)count);
    gyre_loop_free(loop);
    free(calls);
    free(order);
    return 0;
}
