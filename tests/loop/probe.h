/* What the loop's tests share: a timer that records its firings, and a socket to keep in use. */
#ifndef TESTS_LOOP_PROBE_H
#define TESTS_LOOP_PROBE_H

#include "support/suite.h"

#include <stdatomic.h>

struct probe {
    gyre_timer timer;
    size_t firings;
    gyre_ns last_time;
    uint64_t last_rank; /* counts all probes' firings */
    uint64_t missed;    /* in total */
    /* If set, runs after each firing has been recorded. */
    void (*then)(gyre_loop *loop, struct probe *probe);
    void *context;
};

/* Initialises the probe and returns its timer. */
gyre_timer *probe_timer(struct probe *probe, void (*then)(gyre_loop *, struct probe *),
                        void *context);

/* A connection on the loop that counts its input, and the other end of it. */
struct line {
    int peer;
    gyre_conn *conn;
    size_t received;
    size_t closes;
    gyre_close_reason reason;
};

/* Takes one turn. Close `peer` when done. */
void line_open(struct line *line, gyre_loop *loop, gyre_ns idle_timeout);
void line_send_byte(const struct line *line);

/* Add one to the size_t at `counter`. */
void count_call(gyre_loop *loop, void *counter);
void count_release(void *counter);

/* Stops the loop. */
void stop_call(gyre_loop *loop, void *unused);

gyre_stats stats_of(const gyre_loop *loop);

/* Sleeps until another thread has raised `*count` to `least`. */
void await_count(const atomic_size_t *count, size_t least);

#endif
