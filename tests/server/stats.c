#include "client.h"

#include <string.h>
#include <unistd.h>

static gyre_stats stats_of(const gyre_loop *loop) {
    gyre_stats stats;
    gyre_loop_stats(&stats, loop);
    return stats;
}

static void block(gyre_loop *loop, void *data) {
    (void)loop;
    real_sleep(*(const gyre_ns *)data);
}

static void a_stall_shows_as_a_long_turn_and_a_late_timer(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    gyre_ns stall = GYRE_MS(40);
    gyre_ns no_stall = 0;
    require_ok(gyre_call_after(NULL, loop, GYRE_MS(10), block, &no_stall, NULL));
    require_ok(gyre_loop_post(loop, block, &stall));
    assert_int_equal(stats_of(loop).timers_pending, 1);
    require_ok(gyre_loop_run(loop));
    gyre_stats stats = stats_of(loop);
    assert_int_equal(stats.timers_pending, 0);
    assert_int_equal(stats.timers_fired, 1);
    assert_true(stats.longest_turn >= stall);
    /* Unless the machine is so busy that the timer was due before the stall began. */
    assert_true(stats.worst_lateness >= stall - GYRE_MS(10) || stats.turns == 1);
    gyre_loop_free(loop);
}

static void only_turns_that_waited_are_wake_ups(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    require_ok(gyre_loop_step(loop, 0));
    require_ok(gyre_loop_step(loop, 0));
    require_ok(gyre_loop_step(loop, GYRE_MS(1)));
    assert_int_equal(stats_of(loop).turns, 3);
    assert_int_equal(stats_of(loop).wakeups, 1);
    gyre_loop_free(loop);
}

static size_t echo_pairs(gyre_conn *conn, const void *bytes, size_t len) {
    return len < 2 ? 0 : echo(conn, bytes, 2);
}

static void connections_bytes_and_closes_are_counted(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_listener *listener;
    gyre_conn_options options = {.on_data = echo_pairs, .idle_timeout = GYRE_SEC(5)};
    require_ok(gyre_listen(&listener, loop, "127.0.0.1:0", &options, NULL));
    int talker = client_connect(gyre_listener_address(listener));
    int silent = client_connect(gyre_listener_address(listener));
    client_send(talker, "hello");
    STEP_UNTIL(loop, stats_of(loop).bytes_sent == 4 && stats_of(loop).connections == 2);
    assert_int_equal(stats_of(loop).bytes_received, 5);
    assert_int_equal(stats_of(loop).bytes_buffered, 1);

    client_expect(talker, "hell");
    close(talker);
    STEP_UNTIL(loop, stats_of(loop).connections == 1);
    require_ok(gyre_loop_advance(loop, GYRE_SEC(5)));
    gyre_stats stats = stats_of(loop);
    assert_int_equal(stats.connections, 0);
    assert_int_equal(stats.bytes_buffered, 0);
    assert_int_equal(stats.closes[GYRE_CLOSE_DONE], 1);
    assert_int_equal(stats.closes[GYRE_CLOSE_IDLE_TIMEOUT], 1);
    assert_int_equal(stats.accept_errors, 0);
    gyre_loop_free(loop);
    close(silent);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stall_shows_as_a_long_turn_and_a_late_timer),
        cmocka_unit_test(only_turns_that_waited_are_wake_ups),
        cmocka_unit_test(connections_bytes_and_closes_are_counted),
    };
    return RUN_SUITE(tests);
}
