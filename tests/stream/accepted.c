/* The defaults that protect a server from the peers that it accepts. */
#include "stream/many.h"

#include <errno.h>

static void open_accepted(struct rig *rig, void **state, gyre_conn_options options) {
    accept_rig(rig, new_loop(GYRE_CLOCK_VIRTUAL), transport_of(state), options);
}

/* ---- Unfinished messages ---- */

static void silence_is_timed_only_within_a_message(void **state) {
    struct rig rig;
    open_accepted(&rig, state, (gyre_conn_options){.on_data = take_tens});
    feed(&rig, 20);
    pass(&rig, GYRE_SEC(1000));
    feed(&rig, 5);
    pass(&rig, GYRE_SEC(59));
    feed(&rig, 5);
    pass(&rig, GYRE_SEC(941));
    feed(&rig, 15);
    expect_close_at(&rig, GYRE_SEC(2060), GYRE_CLOSE_READ_TIMEOUT);
    close_rig(&rig);
}

static size_t await_ten_bytes(gyre_layer *layer, const void *bytes, size_t len) {
    gyre_layer_deliver(layer, bytes, len < 10 ? 0 : 10);
    return len < 10 ? 0 : 10;
}

static void a_filters_partial_record_is_an_unfinished_message(void **state) {
    static const gyre_filter records = {.on_input = await_ten_bytes};
    struct rig rig;
    open_accepted(&rig, state, (gyre_conn_options){.filters = {&records}});
    feed(&rig, 15);
    expect_close_at(&rig, GYRE_SEC(60), GYRE_CLOSE_READ_TIMEOUT);
    close_rig(&rig);
}

static void that_timeout_spares_a_held_connection_and_can_be_turned_off(void **state) {
    for (int holds = 0; holds <= 1; holds++) {
        struct rig rig;
        open_accepted(
            &rig, state,
            (gyre_conn_options){.on_data = take_none, .read_timeout = holds ? 0 : GYRE_NEVER});
        if (holds) {
            gyre_conn_hold(rig.conn);
        }
        feed(&rig, 5);
        pass(&rig, GYRE_SEC(3600));
        assert_int_equal(rig.closes, 0);
        close_rig(&rig);
    }
}

/* ---- Throttling ---- */

static void reply(gyre_conn *conn, void *data) {
    (void)data;
    write_stream(rig_of(conn), 64 * KIB);
}

static size_t reply_later(gyre_conn *conn, const void *bytes, size_t len) {
    require_ok(gyre_conn_call_after(conn, GYRE_MS(1), reply, NULL, NULL));
    return take(conn, bytes, len, 1);
}

static void replies_from_a_timer_throttle_a_peer_that_does_not_read(void **state) {
    struct rig rig;
    open_accepted(&rig, state, (gyre_conn_options){.on_data = reply_later});
    for (int i = 0; i < 200; i++) {
        require(peer_send(&rig.peer, 1) == 1);
        pass(&rig, GYRE_MS(2));
        assert_in_range(gyre_conn_output_size(rig.conn), 0, MIB);
    }
    assert_in_range(rig.consumed, 1, 199);
    STEP_UNTIL(rig.loop, (pass(&rig, GYRE_MS(1)), peer_receive(&rig.peer, SIZE_MAX),
                          rig.peer.received == 200 * 64 * KIB));
    close_rig(&rig);
}

static void refill(gyre_conn *conn) {
    lend_stream(rig_of(conn), MIB);
}

static void an_endless_feed_does_not_keep_the_input_from_being_read(void **state) {
    struct rig rig;
    open_accepted(&rig, state, (gyre_conn_options){.on_drain = refill});
    refill(rig.conn);
    for (size_t i = 1; i <= 3; i++) {
        pass(&rig, 0);
        require(peer_send(&rig.peer, 10) == 10);
        STEP_UNTIL(rig.loop, (peer_receive(&rig.peer, SIZE_MAX), rig.consumed == 10 * i));
    }
    close_rig(&rig);
}

static bool count_timeout(gyre_conn *conn, gyre_timeout which) {
    rig_of(conn)->timeouts[which]++;
    return true;
}

/* A heartbeat's ping would wait behind the feed: in the queue, and then in the kernel. */
static void the_read_timeout_waits_for_a_peer_that_is_catching_up(void **state) {
    struct rig rig;
    open_accepted(&rig, state,
                  (gyre_conn_options){.on_timeout = count_timeout, .read_timeout = GYRE_SEC(15)});
    const int small = 64 * KIB; /* what waits in the peer's own buffer cannot be seen */
    require_ok(setsockopt(rig.peer.fd, SOL_SOCKET, SO_RCVBUF, &small, sizeof small));
    write_stream(&rig, 8 * MIB);
    while (rig.peer.received < 7 * MIB) {
        peer_receive(&rig.peer, 64 * KIB);
        pass(&rig, GYRE_SEC(1));
    }
    assert_int_equal(rig.timeouts[GYRE_TIMEOUT_READ], 0);
    STEP_UNTIL(rig.loop, (peer_receive(&rig.peer, SIZE_MAX), rig.peer.received == rig.written));
    pass(&rig, GYRE_SEC(15));
    assert_int_equal(rig.timeouts[GYRE_TIMEOUT_READ], 1);
    close_rig(&rig);
}

/* Here nothing is throttled: the feed stays below the high mark, or throttling is off. */
static void the_read_timeout_waits_behind_a_feed_that_throttles_nothing(void **state) {
    for (int no_throttle = 0; no_throttle <= 1; no_throttle++) {
        struct rig rig;
        open_accepted(&rig, state,
                      (gyre_conn_options){.on_timeout = count_timeout,
                                          .read_timeout = GYRE_SEC(15),
                                          .no_throttle = no_throttle});
        for (int second = 0; second < 100; second++) {
            while (gyre_conn_output_size(rig.conn) < (no_throttle ? MIB : 240 * KIB)) {
                write_stream(&rig, 16 * KIB);
                pass(&rig, 0);
            }
            peer_receive(&rig.peer, 64 * KIB);
            pass(&rig, GYRE_SEC(1));
        }
        assert_int_equal(rig.timeouts[GYRE_TIMEOUT_READ], 0);
        close_rig(&rig);
    }
}

static void it_waits_for_an_upload_too_but_only_while_that_moves(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.read_timeout = GYRE_SEC(15)});
    write_stream(&rig, 16 * MIB);
    for (int second = 0; second < 100; second++) {
        peer_receive(&rig.peer, 64 * KIB);
        pass(&rig, GYRE_SEC(1));
    }
    assert_int_equal(rig.closes, 0);
    pass(&rig, GYRE_SEC(30));
    expect_close(&rig, GYRE_CLOSE_READ_TIMEOUT, -ETIMEDOUT);
    close_rig(&rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(silence_is_timed_only_within_a_message),
        OVER(UNIX, a_filters_partial_record_is_an_unfinished_message),
        OVER(UNIX, that_timeout_spares_a_held_connection_and_can_be_turned_off),
        OVER(UNIX, replies_from_a_timer_throttle_a_peer_that_does_not_read),
        OVER_BOTH(an_endless_feed_does_not_keep_the_input_from_being_read),
        OVER_BOTH(the_read_timeout_waits_for_a_peer_that_is_catching_up),
        OVER_BOTH(the_read_timeout_waits_behind_a_feed_that_throttles_nothing),
        OVER_BOTH(it_waits_for_an_upload_too_but_only_while_that_moves),
    };
    return RUN_SUITE(tests);
}
