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

static inline void note_accepted(gyre_conn *conn) {
    rig_of(conn)->conn = conn;
    rig_of(conn)->opens++;
}

/* As join_rig, for a connection that a listener has accepted. The listener is then closed. */
static inline void accept_rig(struct rig *rig, gyre_loop *loop, enum transport transport,
                              gyre_conn_options options) {
    gyre_address address;
    gyre_listener *listener;
    int door = bound_socket(&address, transport);
    require_ok(listen(door, 1));
    *rig = (struct rig){.loop = loop, .peer.fd = socket(address.storage.ss_family, SOCK_STREAM, 0)};
    options.on_open = note_accepted;
    options = recorded(rig, options);
    require_ok(gyre_listener_adopt(&listener, loop, door, &options, NULL));
    connect_socket(rig->peer.fd, &address);
    STEP_UNTIL(loop, rig->opens == 1);
    gyre_listener_close(listener);
    pass(rig, 0);
}

/* The peer reads all that it is sent, and then finds this error, or with 0 an EOF. */
static inline void expect_peer_to_end_with(struct rig *rig, int error) {
    for (gyre_ns limit = real_now() + GYRE_SEC(30); !peer_reaches_end(&rig->peer);) {
        require(real_now() < limit);
        require(!rig->loop || gyre_loop_advance(rig->loop, GYRE_MS(1)) == 0);
    }
    assert_int_equal(rig->peer.error, error);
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
