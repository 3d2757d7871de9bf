/* What a protocol library needs of a connection: independent pauses, a hold that keeps the read
 * timeout, and a call before the turn's output leaves. */
#include "stream/many.h"

static void input_flows_only_when_every_reason_has_gone(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    gyre_conn_pause(rig.conn);
    gyre_conn_add_pause(rig.conn, 1 << 1 | 1 << 15);
    gyre_conn_add_pause(rig.conn, 1 << 1);
    require(peer_send(&rig.peer, 10) == 10);
    gyre_conn_resume(rig.conn);
    gyre_conn_remove_pause(rig.conn, 1 << 15 | 1 << 7);
    pass(&rig, GYRE_SEC(1));
    assert_int_equal(rig.consumed, 0);
    gyre_conn_remove_pause(rig.conn, 1 << 1);
    STEP_UNTIL(rig.loop, rig.consumed == 10);
    close_rig(&rig);
}

static void a_hold_can_keep_the_read_timeout(void **state) {
    struct rig rig;
    open_rig(&rig, state,
             (gyre_conn_options){.idle_timeout = GYRE_SEC(5),
                                 .read_timeout = GYRE_SEC(15),
                                 .read_timeout_while_held = true});
    gyre_conn_hold(rig.conn);
    pass(&rig, GYRE_SEC(10));
    gyre_conn_release(rig.conn);
    gyre_conn_hold(rig.conn);
    expect_close_at(&rig, GYRE_SEC(15), GYRE_CLOSE_READ_TIMEOUT);
    close_rig(&rig);
}

/* ---- on_flush ---- */

static size_t take_and_flush(gyre_conn *conn, const void *bytes, size_t len) {
    write_stream(rig_of(conn), 1);
    gyre_conn_flush_soon(conn);
    return take_tens(conn, bytes, len);
}

static void write_the_rest(gyre_conn *conn) {
    struct rig *rig = rig_of(conn);
    rig->calls++;
    assert_int_equal(gyre_conn_bytes_sent(conn), 0);
    write_stream(rig, 100);
}

static const gyre_conn_options flushing = {.on_data = take_and_flush, .on_flush = write_the_rest};

static void on_flush_runs_once_and_shares_the_turns_packet(void **state) {
    struct rig rig;
    open_rig(&rig, state, flushing);
    feed(&rig, 50);
    STEP_UNTIL(rig.loop, (peer_receive(&rig.peer, SIZE_MAX), rig.peer.received == 105));
    assert_int_equal(rig.calls, 1);
    assert_int_equal(peer_segments_received(&rig.peer), 1);
    close_rig(&rig);
}

static void on_flush_comes_before_the_close_that_an_eof_brings(void **state) {
    struct rig rig;
    open_rig(&rig, state, flushing);
    gyre_conn_pause(rig.conn);
    require(peer_send(&rig.peer, 10) == 10);
    peer_shutdown(&rig.peer);
    pass(&rig, 0);
    gyre_conn_close_when_idle(rig.conn);
    gyre_conn_resume(rig.conn);
    expect_whole_stream(&rig);
    assert_int_equal(rig.peer.received, 101);
    close_rig(&rig);
}

/* More than one turn settles. */
static void in_a_crowd_no_output_overtakes_on_flush(void **state) {
    static struct rig rigs[1500];
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(0), state, flushing);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        write_stream(&rigs[i], 1);
        gyre_conn_flush_soon(rigs[i].conn);
    }
    pass(rigs, 0);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        assert_int_equal(peer_receive(&rigs[i].peer, SIZE_MAX), 101);
    }
    close_rigs(rigs, COUNT_OF(rigs));
}

/* ---- Facts ---- */

static void options_can_be_changed_one_at_a_time(void **state) {
    struct rig rig;
    gyre_conn_options options;
    open_rig(&rig, state, (gyre_conn_options){.on_data = take_none});
    gyre_conn_set_timeout(rig.conn, GYRE_TIMEOUT_IDLE, GYRE_SEC(7));
    feed(&rig, 10);
    gyre_conn_get_options(&options, rig.conn);
    options.on_data = take_all;
    options.max_output = 1000; /* which a default high_mark, once filled in, would contradict */
    require_ok(gyre_conn_set_options(rig.conn, &options));
    expect_close_at(&rig, GYRE_SEC(7), GYRE_CLOSE_IDLE_TIMEOUT);
    assert_int_equal(rig.consumed, 10);
    close_rig(&rig);
}

static void a_connection_counts_its_bytes(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    feed(&rig, 300 * KIB);
    write_stream(&rig, 3 * MIB);
    STEP_UNTIL(rig.loop, (peer_receive(&rig.peer, SIZE_MAX), rig.peer.received == 3 * MIB));
    pass(&rig, 0);
    assert_int_equal(gyre_conn_bytes_received(rig.conn), 300 * KIB);
    assert_int_equal(gyre_conn_bytes_sent(rig.conn), 3 * MIB);
    close_rig(&rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER(UNIX, input_flows_only_when_every_reason_has_gone),
        OVER(UNIX, a_hold_can_keep_the_read_timeout),
        OVER(TCP, on_flush_runs_once_and_shares_the_turns_packet),
        OVER_BOTH(on_flush_comes_before_the_close_that_an_eof_brings),
        OVER(UNIX, in_a_crowd_no_output_overtakes_on_flush),
        OVER(UNIX, options_can_be_changed_one_at_a_time),
        OVER_BOTH(a_connection_counts_its_bytes),
    };
    return RUN_SUITE(tests);
}
