/* gyre-jobs: delivers the jobs in a PostgreSQL table as HTTP requests. See docs/jobs.md. */
#include "dispatcher.h"
#include "flags.h"
#include "serve.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_CONCURRENCY = 10000
};

struct program {
    struct dispatcher dispatcher;
    gyre_ns drain_time;
};

static const char summary[] =
    "POSTs each job in the PostgreSQL table gyre_jobs when it is due, at least once. Makes the\n"
    "table if need be, and then prints \"ready\". Any number of instances can share it. Schedule\n"
    "a job with: INSERT INTO gyre_jobs (id, due, url, body) VALUES (...)\n"
    "Durations read like 250ms, 1.5s or 2m.";

static void configure(struct program *program, int argc, char **argv) {
    struct dispatcher *dispatcher = &program->dispatcher;
    const struct flag flags[] = {
        {"database", "CONNINFO", "such as 'dbname=shop' or postgresql://user@host/shop",
         .text = &dispatcher->db.conninfo},
        {"concurrency", "N", "requests at a time", "64", .count = &dispatcher->concurrency},
        {"lease", "DURATION", "others take over a dead instance's jobs after this", "30s",
         .duration = &dispatcher->lease_time},
        {"timeout", "DURATION", "limit for each request", "30s",
         .timeout = &dispatcher->poster.timeout},
        {"attempts", "N", "give up after so many; the waits double from 1s to 1h", "36",
         .count = &dispatcher->max_attempts},
        {"drain", "DURATION", "how long requests may go on after SIGTERM", "5s",
         .duration = &program->drain_time},
        {"ca", "FILE", "trust these authorities for https, in place of the system's",
         .text = &dispatcher->poster.ca_file},
        {"proxy", "URL", "send every request through this proxy",
         .text = &dispatcher->poster.proxy},
        {0},
    };
    parse_command_line(argc, argv, &(struct command){summary, NULL, flags});
    if (!dispatcher->db.conninfo) {
        die("--database is needed; see --help");
    }
    if (dispatcher->concurrency < 1 || dispatcher->concurrency > MAX_CONCURRENCY) {
        die("--concurrency must be from 1 to %d", MAX_CONCURRENCY);
    }
    if (dispatcher->lease_time < GYRE_MS(100) || dispatcher->lease_time > GYRE_SEC(24 * 3600)) {
        die("--lease must be from 100ms to 24h");
    }
    if (dispatcher->max_attempts < 1) {
        die("--attempts must be at least 1");
    }
    if (dispatcher->poster.ca_file && access(dispatcher->poster.ca_file, R_OK) < 0) {
        die("--ca '%s': %s", dispatcher->poster.ca_file, strerror(errno));
    }
}

static void on_signal(gyre_loop *loop, int number, void *data) {
    (void)loop;
    (void)number;
    struct program *program = data;
    dispatcher_drain(&program->dispatcher, program->drain_time);
}

int main(int argc, char **argv) {
    static struct program program;
    configure(&program, argc, argv);
    (void)signal(SIGPIPE, SIG_IGN);

    /* A lease runs out while the machine is suspended too. */
    gyre_loop *loop = NULL;
    check_loop(gyre_loop_new(&loop, &(gyre_loop_options){.clock = GYRE_CLOCK_BOOTTIME}));
    program.dispatcher.loop = loop;
    int error = gyre_signal_start(NULL, loop, SIGINT, on_signal, &program);
    if (error == 0) {
        error = gyre_signal_start(NULL, loop, SIGTERM, on_signal, &program);
    }
    if (error == 0) {
        dispatcher_open(&program.dispatcher);
        error = gyre_loop_run(loop);
    }
    if (error < 0) {
        die("the loop failed: %s", gyre_strerror(error));
    }
    if (!dispatcher_close(&program.dispatcher)) {
        _exit(EXIT_SUCCESS); /* rather than wait for a database that may never answer */
    }
    gyre_loop_free(loop);
    return EXIT_SUCCESS;
}
