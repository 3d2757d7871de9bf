/* A crowd of rigs on one loop. */
#ifndef TESTS_STREAM_MANY_H
#define TESTS_STREAM_MANY_H

#include "conn/rig.h"

#include <sys/resource.h>

static inline gyre_loop *new_limited_loop(size_t max_buffered) {
    struct rlimit limit;
    require_ok(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = limit.rlim_max;
    require_ok(setrlimit(RLIMIT_NOFILE, &limit));
    return new_loop_with(
        (gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL, .max_buffered = max_buffered});
}

static inline void join_rigs(struct rig *rigs, size_t count, gyre_loop *loop, void **state,
                             gyre_conn_options options) {
    for (size_t i = 0; i < count; i++) {
        join_rig(&rigs[i], loop, transport_of(state), options);
    }
    pass(rigs, 0);
}

static inline void close_rigs(struct rig *rigs, size_t count) {
    gyre_loop_free(rigs->loop);
    for (size_t i = 0; i < count; i++) {
        rigs[i].loop = NULL;
        close_rig(&rigs[i]);
    }
}

/* Counts in the rig, as lend_stream does. */
static inline void note_receipt(gyre_conn *conn, void *data, int error) {
    (void)data;
    ++*(error == 0 ? &rig_of(conn)->loans_sent : &rig_of(conn)->loans_cancelled);
}

#endif
