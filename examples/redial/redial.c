/* gyre-redial: rounds of phone calls as named tasks. A round that is answered is removed by id. */
#include "flags.h"
#include "serve.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TRIES = 3
};

struct round {
    const char *id;
    gyre_ns delay;
    int answered_try; /* 0 if nobody ever picks up */
    int tries;
    gyre_ns origin; /* of the timeline */
};

static void call(gyre_tasks *tasks, const char *id, void *data) {
    struct round *round = data;
    bool answered = ++round->tries == round->answered_try;
    long tenths = (long)((gyre_loop_now(gyre_tasks_loop(tasks)) - round->origin) / GYRE_MS(100));
    printf("%02ld:%02ld.%ld  %s, try %d of %d: %s\n", tenths / 600, tenths / 10 % 60, tenths % 10,
           id, round->tries, TRIES, answered ? "answered" : "no answer");
    flush_output();
    if (answered) {
        gyre_task_remove(tasks, id);
    }
}

static void check(int error) {
    if (error < 0) {
        die("%s", strerror(-error));
    }
}

int main(int argc, char **argv) {
    bool real_time = false;
    const struct flag flags[] = {
        {"real-time", NULL, "wait for each call, which takes 12 minutes", .on = &real_time},
        {0},
    };
    parse_command_line(
        argc, argv,
        &(struct command){"Prints the timeline of three rounds of calls.", .flags = flags});

    struct round rounds[] = {
        {.id = "round 1", .delay = GYRE_SEC(0.5)},
        {.id = "round 2", .delay = GYRE_SEC(5 * 60), .answered_try = 2},
        {.id = "round 3", .delay = GYRE_SEC(10 * 60)},
    };
    gyre_loop *loop = NULL;
    gyre_clock clock = real_time ? GYRE_CLOCK_MONOTONIC : GYRE_CLOCK_VIRTUAL;
    check_loop(gyre_loop_new(&loop, &(gyre_loop_options){.clock = clock}));
    gyre_tasks *tasks;
    check(gyre_tasks_new(&tasks, loop, NULL));
    for (size_t i = 0; i < sizeof rounds / sizeof *rounds; i++) {
        rounds[i].origin = gyre_loop_now(loop);
        gyre_task_options task = {
            .fn = call,
            .data = &rounds[i],
            .delay = rounds[i].delay,
            .period = GYRE_SEC(60),
            .times = TRIES,
        };
        check(gyre_task_add(tasks, rounds[i].id, &task));
    }
    check(real_time ? gyre_loop_run(loop) : gyre_loop_advance(loop, GYRE_SEC(3600)));
    gyre_loop_free(loop);
    return EXIT_SUCCESS;
}
