/* After a shortage, the loop is as prompt as before. */
#include "conn/rig.h"

#include <sys/resource.h>
#include <unistd.h>

static void connections_queued_for_a_buffer_are_heard_by_a_loop_that_sleeps(void **state) {
    (void)state;
    const gyre_ns hang = GYRE_SEC(10);
    gyre_loop *loop = new_loop_with((gyre_loop_options){.receive_buffers = 1});
    struct rig rigs[16];
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        join_rig(&rigs[i], loop, UNIX, (gyre_conn_options){0});
    }
    gyre_ns began = real_now();
    for (size_t speaker = 0; speaker < COUNT_OF(rigs); speaker++) {
        for (size_t i = 0; i < COUNT_OF(rigs); i++) {
            peer_send(&rigs[i].peer, 1);
        }
        for (size_t i = 0; i < COUNT_OF(rigs); i++) {
            STEP_UNTIL(loop, rigs[i].consumed == rigs[i].peer.sent);
        }
        /* The speaker may now be queued behind others that have nothing to say. */
        peer_send(&rigs[speaker].peer, 1);
        while (rigs[speaker].consumed < rigs[speaker].peer.sent) {
            require_ok(gyre_loop_step(loop, hang));
            require(real_now() - began < hang);
        }
    }
    gyre_loop_free(loop);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        peer_close(&rigs[i].peer);
    }
}

/* Returns a client that the listener has been failing to accept for `length`. */
static int connect_without_descriptors(gyre_loop *loop, gyre_listener *listener, gyre_ns length) {
    gyre_address own;
    int client = bound_socket(&own, TCP);
    connect_socket(client, gyre_listener_address(listener));
    struct rlimit original;
    require_ok(getrlimit(RLIMIT_NOFILE, &original));
    require_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){.rlim_max = original.rlim_max}));
    uint64_t errors = stats_of(loop).accept_errors;
    STEP_UNTIL(loop, stats_of(loop).accept_errors > errors);
    require_ok(gyre_loop_advance(loop, length));
    require_ok(setrlimit(RLIMIT_NOFILE, &original));
    return client;
}

static void a_listeners_back_off_starts_short_again_after_an_accept(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_listener *listener;
    require_ok(gyre_listen(&listener, loop, "127.0.0.1:0", &(gyre_conn_options){0},
                           &(gyre_listen_options){.max_connections = 8}));
    int first = connect_without_descriptors(loop, listener, GYRE_SEC(2));
    require_ok(gyre_loop_advance(loop, GYRE_MS(250)));
    assert_int_equal(stats_of(loop).connections, 1);
    int second = connect_without_descriptors(loop, listener, 0);
    require_ok(gyre_loop_advance(loop, GYRE_MS(10)));
    assert_int_equal(stats_of(loop).connections, 2);
    gyre_loop_free(loop);
    close(first);
    close(second);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(connections_queued_for_a_buffer_are_heard_by_a_loop_that_sleeps),
        cmocka_unit_test(a_listeners_back_off_starts_short_again_after_an_accept),
    };
    return RUN_SUITE(tests);
}
