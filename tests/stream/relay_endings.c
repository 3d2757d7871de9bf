/* How the ending of one side of a relay, rigs[0] or rigs[1], reaches the other. */
#include "stream/many.h"

#include <errno.h>
#include <unistd.h>

static struct rig rigs[2];
static struct peer *const left = &rigs[0].peer;
static struct peer *const right = &rigs[1].peer;

static void open_relay(void **state, gyre_conn_options options) {
    join_rigs(rigs, 2, new_limited_loop(0), state, options);
    require_ok(gyre_conn_relay(rigs[0].conn, rigs[1].conn));
}

static void half_close_and_begin_the_reply(void) {
    peer_shutdown(left);
    STEP_UNTIL(rigs->loop, peer_reaches_end(right));
    feed(&rigs[1], 6);
}

static void a_half_closed_relay_waits_for_a_quiet_upstream(void **state) {
    open_relay(state, (gyre_conn_options){0});
    half_close_and_begin_the_reply();
    pass(rigs, GYRE_SEC(24 * 3600));
    feed(&rigs[1], 4);
    peer_shutdown(right);
    expect_peer_to_end_with(&rigs[0], 0);
    assert_int_equal(left->received, 10);
    close_rigs(rigs, 2);
}

static void an_idle_timeout_resets_a_half_closed_relay(void **state) {
    for (size_t side = 0; side < 2; side++) {
        open_relay(state, (gyre_conn_options){0});
        gyre_conn_set_timeout(rigs[side].conn, GYRE_TIMEOUT_IDLE, GYRE_SEC(10));
        half_close_and_begin_the_reply();
        pass(rigs, GYRE_SEC(30));
        assert_int_equal(rigs[side].reason, GYRE_CLOSE_IDLE_TIMEOUT);
        expect_peer_to_end_with(&rigs[0], ECONNRESET);
        assert_int_equal(left->received, 6);
        close_rigs(rigs, 2);
    }
}

static void what_was_read_before_a_reset_reaches_a_slow_reader(void **state) {
    open_relay(state, (gyre_conn_options){0});
    STEP_UNTIL(rigs->loop, (pass(rigs, 0),
                            peer_send(left, MIB) == 0 && stats_of(rigs->loop).bytes_buffered > 0));
    uint64_t was_read = gyre_conn_bytes_received(rigs[0].conn);
    peer_reset(left);
    pass(rigs, GYRE_SEC(30));
    expect_peer_to_end_with(&rigs[1], ECONNRESET);
    assert_in_range(right->received, was_read, left->sent);
    expect_close(&rigs[0], GYRE_CLOSE_ERROR, -ECONNRESET);
    expect_close(&rigs[1], GYRE_CLOSE_ABORTED, 0);
    close_rigs(rigs, 2);
}

static void a_message_and_a_reset_reach_an_upstream_that_is_still_connecting(void **state) {
    gyre_address address;
    char text[GYRE_ADDRESS_TEXT_SIZE];
    int door = bound_socket(&address, UNIX);
    require_ok(listen(door, 0));
    int ahead = socket(AF_UNIX, SOCK_STREAM, 0);
    connect_socket(ahead, &address); /* fills the backlog */
    join_rigs(rigs, 1, new_limited_loop(0), state, (gyre_conn_options){0});
    rigs[1] = (struct rig){.loop = rigs->loop};
    gyre_conn_options options = recorded(&rigs[1], (gyre_conn_options){0});
    require_ok(
        gyre_connect(&rigs[1].conn, rigs->loop, gyre_address_format(text, &address), &options));
    require_ok(gyre_conn_relay(rigs[0].conn, rigs[1].conn));
    feed(&rigs[0], 9);
    peer_reset(left);
    expect_close(&rigs[0], GYRE_CLOSE_ERROR, -ECONNRESET);
    close(accept(door, NULL, NULL));
    pass(rigs, GYRE_SEC(5));
    expect_close(&rigs[1], GYRE_CLOSE_ABORTED, 0);
    right->fd = accept(door, NULL, NULL);
    assert_true(peer_reaches_end(right));
    assert_int_equal(right->received, 9);
    close_rigs(rigs, 2);
    close(ahead);
    close(door);
}

/* The client's close turns into a reset only when the reply reaches it. */
static void a_whole_upload_keeps_its_eof_when_its_sender_has_gone(void **state) {
    open_relay(state, (gyre_conn_options){0});
    feed(&rigs[0], MIB);
    peer_close(left);
    pass(rigs, 0);
    for (int i = 0; i < 3; i++) {
        peer_send(right, 10);
        pass(rigs, GYRE_MS(1));
    }
    assert_int_equal(rigs[0].reason, GYRE_CLOSE_ERROR);
    expect_peer_to_end_with(&rigs[1], 0);
    assert_int_equal(right->received, MIB);
    close_rigs(rigs, 2);
}

static void a_close_that_drops_input_resets_the_other_side(void **state) {
    open_relay(state, (gyre_conn_options){0});
    feed(&rigs[0], 10);
    require(peer_send(left, 10) == 10);
    gyre_conn_close(rigs[0].conn);
    expect_peer_to_end_with(&rigs[1], ECONNRESET);
    assert_int_equal(right->received, 10);
    close_rigs(rigs, 2);
}

static void a_side_is_not_idle_while_its_input_is_queued_for_the_other(void **state) {
    open_relay(state, (gyre_conn_options){.high_mark = 32 * MIB, .write_timeout = GYRE_NEVER});
    gyre_conn_set_timeout(rigs[0].conn, GYRE_TIMEOUT_IDLE, GYRE_SEC(1));
    while (gyre_conn_output_size(rigs[1].conn) == 0) {
        feed(&rigs[0], 3 * KIB);
        pass(rigs, 0);
    }
    pass(rigs, GYRE_SEC(100));
    assert_int_equal(rigs[0].closes, 0);
    close_rigs(rigs, 2);
}

/* A user's pipes share 64 MiB, and each of these holds one. */
static void all_loops_together_hold_few_pipes(void **state) {
    static struct rig stalled[3][24];
    size_t pipe_ends = 0;
    for (size_t loop = 0; loop < COUNT_OF(stalled); loop++) {
        struct rig *crowd = stalled[loop];
        join_rigs(crowd, COUNT_OF(*stalled), new_limited_loop(0), state, (gyre_conn_options){0});
        size_t fds = count_open_fds();
        for (size_t i = 0; i < COUNT_OF(*stalled); i += 2) {
            require_ok(gyre_conn_relay(crowd[i].conn, crowd[i + 1].conn));
            STEP_UNTIL(crowd->loop, (pass(crowd, 0), peer_send(&crowd[i].peer, MIB) == 0));
        }
        pipe_ends += count_open_fds() - fds;
    }
    assert_int_equal(pipe_ends, 2 * 16);
    for (size_t loop = 0; loop < COUNT_OF(stalled); loop++) {
        close_rigs(stalled[loop], COUNT_OF(*stalled));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(a_half_closed_relay_waits_for_a_quiet_upstream),
        OVER(TCP, an_idle_timeout_resets_a_half_closed_relay),
        OVER(TCP, what_was_read_before_a_reset_reaches_a_slow_reader),
        OVER(TCP, a_message_and_a_reset_reach_an_upstream_that_is_still_connecting),
        OVER(TCP, a_whole_upload_keeps_its_eof_when_its_sender_has_gone),
        OVER(TCP, a_close_that_drops_input_resets_the_other_side),
        OVER(UNIX, a_side_is_not_idle_while_its_input_is_queued_for_the_other),
        OVER(UNIX, all_loops_together_hold_few_pipes),
    };
    return RUN_SUITE(tests);
}
