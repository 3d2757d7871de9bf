/* The way in: partial consumption, limits, pauses, throttling, EOF and holds. */
#include "conn/rig.h"

#include "io/buffer/inbox.h"

#include <errno.h>
#include <sys/socket.h>

static size_t take_ten_and_pause(gyre_conn *conn, const void *bytes, size_t len) {
    gyre_conn_pause(conn);
    return take_tens(conn, bytes, len);
}

static size_t take_too_much(gyre_conn *conn, const void *bytes, size_t len) {
    return take_all(conn, bytes, len) + 100;
}

/* ---- Consuming ---- */

static void the_rest_is_offered_again_and_then_kept_in_one_piece(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = take_tens});
    feed(&rig, 34);
    assert_int_equal(rig.offers, 4);
    assert_int_equal(rig.consumed, 30);
    assert_int_equal(stats_of(rig.loop).bytes_buffered, 4);
    pass(&rig, GYRE_SEC(1));
    assert_int_equal(rig.offers, 4);

    feed(&rig, 6);
    assert_int_equal(rig.offered, 10);
    assert_int_equal(stats_of(rig.loop).bytes_buffered, 0);
    close_rig(&rig);
}

static void consuming_more_than_was_offered_consumes_all(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = take_too_much});
    feed(&rig, 5);
    feed(&rig, 7);
    assert_int_equal(rig.consumed, 12);
    close_rig(&rig);
}

static void without_on_data_input_is_dropped(void **state) {
    int ends[2];
    socket_pair(ends, transport_of(state));
    struct rig rig = {.loop = new_loop(GYRE_CLOCK_VIRTUAL), .peer.fd = ends[1]};
    const gyre_conn_options options = {.filters = {codec_filter(false)}};
    require_ok(gyre_conn_adopt(NULL, rig.loop, ends[0], &options));
    STEP_UNTIL(rig.loop, peer_shakes_hands(&rig.peer));
    pass(&rig, 0);
    feed(&rig, 2 * MIB);
    assert_int_equal(stats_of(rig.loop).bytes_buffered, 0);
    peer_shutdown(&rig.peer);
    expect_whole_stream(&rig);
    gyre_loop_free(rig.loop);
    peer_close(&rig.peer);
}

static void kept_input_is_copied_in_linear_time_and_shrinks(void **state) {
    (void)state;
    struct gyre__block_pool pool = {0};
    struct gyre__inbox *inbox = NULL;
    size_t copied = 0;
    for (size_t size = 0; size < MIB; size += 8) {
        size_t capacity = inbox ? inbox->capacity : 0;
        require(gyre__inbox_append(&inbox, &pool, stream_at(size), 8) == 0 && inbox);
        copied += inbox->capacity != capacity ? size : 0;
    }
    assert_in_range(copied, 1, 3 * MIB);
    gyre__inbox_consume(&inbox, &pool, MIB - 1);
    require(inbox && is_stream(gyre__inbox_bytes(inbox), 1, MIB - 1));
    assert_in_range(gyre__count(&pool.waiting.memory), 1, KIB);
    gyre__inbox_consume(&inbox, &pool, 1);
    assert_null(inbox);
    assert_int_equal(gyre__count(&pool.waiting.memory), 0);
}

static void declining_more_than_max_input_closes(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = take_none});
    feed(&rig, MIB);
    assert_int_equal(rig.offered, MIB);
    assert_int_equal(rig.closes, 0);
    feed(&rig, 1);
    expect_close(&rig, GYRE_CLOSE_INPUT_LIMIT, -EMSGSIZE);
    assert_int_equal(stats_of(rig.loop).bytes_buffered, 0);
    close_rig(&rig);
}

/* ---- Pausing ---- */

static void a_pause_stops_data_and_eof_and_is_not_counted(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_eof = note_eof});
    gyre_conn_pause(rig.conn);
    gyre_conn_pause(rig.conn);
    peer_send(&rig.peer, 100);
    peer_shutdown(&rig.peer);
    pass(&rig, GYRE_SEC(3600));
    expect_rest(rig.loop);
    gyre_conn_resume(rig.conn);
    assert_int_equal(rig.offers + rig.eofs + rig.closes, 0);
    STEP_UNTIL(rig.loop, rig.eofs == 1);
    assert_int_equal(rig.consumed, 100);
    close_rig(&rig);
}

static void input_on_its_way_at_a_pause_is_bounded_and_not_held_against_max_input(void **state) {
    struct rig rig;
    gyre_loop *loop = new_loop_with((gyre_loop_options){
        .clock = GYRE_CLOCK_VIRTUAL, .receive_buffers = 4, .receive_buffer_size = 1024});
    join_rig(&rig, loop, transport_of(state),
             (gyre_conn_options){.on_data = take_ten_and_pause, .max_input = 10});
    for (int round = 0; round < 20; round++) {
        peer_send(&rig.peer, 4000);
        peer_send(&rig.peer, 6000);
        pass(&rig, 0);
    }
    STEP_UNTIL(loop, rig.offers > 0);
    assert_int_equal(rig.offers, 1);
    assert_in_range(stats_of(loop).bytes_buffered, 11, 2 * 4 * KIB);
    gyre_conn_resume(rig.conn);
    pass(&rig, 0);
    assert_int_equal(rig.consumed, 20);
    assert_int_equal(rig.closes, 0);
    close_rig(&rig);
}

static void resuming_reads_no_more_until_the_kept_input_has_been_offered(void **state) {
    struct rig rig;
    gyre_loop *loop = new_loop_with((gyre_loop_options){
        .clock = GYRE_CLOCK_VIRTUAL, .receive_buffers = 4, .receive_buffer_size = 1024});
    join_rig(&rig, loop, transport_of(state), (gyre_conn_options){.on_data = take_ten_and_pause});
    for (int round = 1; round <= 50; round++) {
        peer_send(&rig.peer, 4 * KIB);
        gyre_conn_resume(rig.conn);
        STEP_UNTIL(loop, rig.offers == round);
    }
    assert_in_range(stats_of(loop).bytes_buffered, 1, 2 * 4 * KIB);
    close_rig(&rig);
}

static void resuming_offers_declined_input_again(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = take_none});
    feed(&rig, 5);
    gyre_conn_pause(rig.conn);
    gyre_conn_resume(rig.conn);
    assert_int_equal(rig.offers, 1);
    pass(&rig, 0);
    assert_int_equal(rig.offers, 2);
    close_rig(&rig);
}

/* Unread input makes a Unix peer's close a reset too. */
static void a_reset_is_noticed_while_paused(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    gyre_conn_pause(rig.conn);
    write_stream(&rig, 1);
    pass(&rig, 0);
    peer_reset(&rig.peer);
    expect_close(&rig, GYRE_CLOSE_ERROR, -ECONNRESET);
    close_rig(&rig);
}

static void a_reset_is_noticed_after_eof(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_eof = note_eof});
    write_stream(&rig, 1);
    peer_shutdown(&rig.peer);
    STEP_UNTIL(rig.loop, rig.eofs == 1);
    peer_reset(&rig.peer);
    expect_close(&rig, GYRE_CLOSE_ERROR, transport_of(state) == TCP ? -EPIPE : -ECONNRESET);
    close_rig(&rig);
}

/* ---- Throttling ---- */

/* TCP can refuse a send for a moment while it waits for an ACK, before anything has backed up. */
static void send_without_reading(struct rig *rig, size_t total) {
    STEP_UNTIL(rig->loop, (pass(rig, 0), peer_send(&rig->peer, total - rig->peer.sent) == 0 &&
                                             gyre_conn_congested(rig->conn)));
}

static void an_echo_stops_reading_until_its_output_drains(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = echo});
    send_without_reading(&rig, 64 * MIB);
    assert_in_range(gyre_conn_output_size(rig.conn), 1, (256 + 16) * KIB);
    assert_in_range(stats_of(rig.loop).bytes_buffered, 1, 5 * MIB);
    expect_rest(rig.loop);
    peer_shutdown(&rig.peer);
    expect_whole_stream(&rig);
    assert_int_equal(rig.peer.received, rig.peer.sent);
    close_rig(&rig);
}

static void no_throttle_keeps_an_echo_reading(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = echo, .no_throttle = true});
    feed(&rig, 16 * MIB);
    assert_int_equal(rig.consumed, 16 * MIB);
    assert_true(gyre_conn_congested(rig.conn));
    close_rig(&rig);
}

static void congestion_from_elsewhere_does_not_throttle(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    write_stream(&rig, 8 * MIB);
    feed(&rig, MIB);
    assert_true(gyre_conn_congested(rig.conn));
    assert_int_equal(rig.consumed, MIB);
    close_rig(&rig);
}

static size_t reply_at_length(gyre_conn *conn, const void *bytes, size_t len) {
    write_stream(rig_of(conn), 8 * MIB);
    return take_tens(conn, bytes, len);
}

static void throttling_and_pausing_are_independent(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = reply_at_length});
    feed(&rig, 20);
    gyre_conn_pause(rig.conn);
    gyre_conn_resume(rig.conn);
    pass(&rig, 0);
    assert_int_equal(rig.offers, 1);

    gyre_conn_pause(rig.conn);
    STEP_UNTIL(rig.loop, (peer_receive(&rig.peer, SIZE_MAX), rig.drains == 1));
    pass(&rig, 0);
    assert_int_equal(rig.offers, 1);
    gyre_conn_resume(rig.conn);
    pass(&rig, 0);
    assert_int_equal(rig.offers, 2);
    close_rig(&rig);
}

/* ---- EOF ---- */

static void eof_leaves_the_remainder_readable_and_the_connection_writable(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = take_tens, .on_eof = note_eof});
    peer_send(&rig.peer, 23);
    peer_shutdown(&rig.peer);
    STEP_UNTIL(rig.loop, rig.eofs > 0);
    gyre_conn_pause(rig.conn);
    gyre_conn_resume(rig.conn); /* on_data must not follow on_eof */
    expect_rest(rig.loop);
    const void *rest;
    assert_int_equal(gyre_conn_peek(&rest, rig.conn), 3);
    assert_true(is_stream(rest, 3, 20));

    write_stream(&rig, MIB);
    gyre_conn_shutdown(rig.conn);
    expect_whole_stream(&rig);
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    assert_int_equal(rig.eofs, 1);
    close_rig(&rig);
}

static void an_eof_that_waits_behind_data_arrives(void **state) {
    struct rig rig;
    join_rig(&rig, new_loop(GYRE_CLOCK_VIRTUAL), transport_of(state), (gyre_conn_options){0});
    peer_send(&rig.peer, 10);
    peer_shutdown(&rig.peer);
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    assert_int_equal(rig.consumed, 10);
    close_rig(&rig);
}

/* A filter's last words then have nowhere to go. */
static void a_peer_that_hangs_up_ends_it_gracefully(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    peer_send(&rig.peer, 10);
    peer_close(&rig.peer);
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    assert_int_equal(rig.consumed, 10);
    close_rig(&rig);
}

static void a_reset_that_waits_behind_data_arrives(void **state) {
    struct rig rig;
    join_rig(&rig, new_loop(GYRE_CLOCK_VIRTUAL), transport_of(state), (gyre_conn_options){0});
    peer_send(&rig.peer, 10);
    peer_reset(&rig.peer);
    expect_close(&rig, GYRE_CLOSE_ERROR, -ECONNRESET);
    assert_int_equal(rig.consumed, 10);
    close_rig(&rig);
}

/* The kernel wakes a receive that is already waiting only once for the two. */
static void an_end_that_comes_with_the_data_arrives(void **state) {
    const size_t sizes[] = {10, KIB, 3 * KIB, 33 * KIB, 34 * KIB, 40 * KIB};
    bool resets = transport_of(state) == TCP;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct rig rig;
        gyre_loop *loop = new_loop_with(
            (gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL, .receive_buffer_size = KIB});
        join_rig(&rig, loop, transport_of(state), (gyre_conn_options){0});
        pass(&rig, 0);
        require(peer_send(&rig.peer, sizes[i]) == sizes[i]);
        peer_reset(&rig.peer);
        if (resets) {
            expect_close(&rig, GYRE_CLOSE_ERROR, -ECONNRESET);
        } else { /* an EOF, but without last words */
            expect_close(&rig, codec ? GYRE_CLOSE_TRUNCATED : GYRE_CLOSE_DONE,
                         codec ? -ENODATA : 0);
        }
        assert_int_equal(rig.consumed, sizes[i]);
        close_rig(&rig);
    }
}

/* As when a server refuses a request before having read it, and hangs up. */
static void input_that_came_before_a_failed_send_arrives(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_eof = note_eof});
    require(peer_send(&rig.peer, 40 * KIB) == 40 * KIB);
    peer_reset(&rig.peer);
    write_stream(&rig, 10);
    expect_close(&rig, GYRE_CLOSE_ERROR, transport_of(state) == TCP ? -ECONNRESET : -EPIPE);
    assert_int_equal(rig.consumed, 40 * KIB);
    assert_int_equal(rig.eofs, 0);
    close_rig(&rig);
}

static void a_failed_send_waits_for_no_further_input_and_no_resume(void **state) {
    for (int pauses = 0; pauses <= 1; pauses++) {
        struct rig rig;
        open_rig(&rig, state,
                 (gyre_conn_options){.on_data = pauses ? take_ten_and_pause : take_tens});
        peer_send(&rig.peer, 20);
        require_ok(shutdown(rig.peer.fd, SHUT_RD));
        write_stream(&rig, 10);
        expect_close(&rig, GYRE_CLOSE_ERROR, -EPIPE);
        assert_int_equal(rig.consumed, pauses ? 10 : 20);
        close_rig(&rig);
    }
}

static void without_on_eof_the_last_release_closes(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    gyre_conn_release(rig.conn); /* one too many is ignored */
    gyre_conn_hold(rig.conn);
    gyre_conn_hold(rig.conn);
    peer_shutdown(&rig.peer);
    gyre_conn_release(rig.conn);
    pass(&rig, GYRE_SEC(3600));
    write_stream(&rig, MIB);
    gyre_conn_release(rig.conn);
    expect_whole_stream(&rig);
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    close_rig(&rig);
}

static void reply_and_resume(gyre_conn *conn, void *rig) {
    write_stream(rig, 100);
    gyre_conn_resume(conn);
}

static size_t reply_later(gyre_conn *conn, const void *bytes, size_t len) {
    require_ok(gyre_conn_call_after(conn, GYRE_SEC(1), reply_and_resume, rig_of(conn), NULL));
    return take_ten_and_pause(conn, bytes, len);
}

static void pipelined_requests_with_fin_get_their_delayed_replies(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = reply_later});
    peer_send(&rig.peer, 20);
    peer_shutdown(&rig.peer);
    STEP_UNTIL(rig.loop, rig.offers > 0);
    pass(&rig, GYRE_SEC(2));
    expect_whole_stream(&rig);
    assert_int_equal(rig.peer.received, 200);
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    close_rig(&rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(the_rest_is_offered_again_and_then_kept_in_one_piece),
        OVER(UNIX, consuming_more_than_was_offered_consumes_all),
        OVER(UNIX, without_on_data_input_is_dropped),
        OVER_BOTH(declining_more_than_max_input_closes),
        OVER_BOTH(a_pause_stops_data_and_eof_and_is_not_counted),
        OVER_BOTH(input_on_its_way_at_a_pause_is_bounded_and_not_held_against_max_input),
        OVER_BOTH(resuming_reads_no_more_until_the_kept_input_has_been_offered),
        OVER(UNIX, resuming_offers_declined_input_again),
        OVER_BOTH(a_reset_is_noticed_while_paused),
        OVER_BOTH(a_reset_is_noticed_after_eof),
        OVER_BOTH(an_echo_stops_reading_until_its_output_drains),
        OVER(UNIX, no_throttle_keeps_an_echo_reading),
        OVER(UNIX, congestion_from_elsewhere_does_not_throttle),
        OVER(UNIX, throttling_and_pausing_are_independent),
        OVER_BOTH(eof_leaves_the_remainder_readable_and_the_connection_writable),
        OVER_BOTH(an_eof_that_waits_behind_data_arrives),
        OVER(TCP, a_reset_that_waits_behind_data_arrives),
        OVER_BOTH(a_peer_that_hangs_up_ends_it_gracefully),
        OVER_BOTH(an_end_that_comes_with_the_data_arrives),
        OVER_BOTH(input_that_came_before_a_failed_send_arrives),
        OVER(UNIX, a_failed_send_waits_for_no_further_input_and_no_resume),
        OVER_BOTH(without_on_eof_the_last_release_closes),
        OVER_BOTH(pipelined_requests_with_fin_get_their_delayed_replies),
    };
    const struct CMUnitTest plain_tests[] = {
        cmocka_unit_test(kept_input_is_copied_in_linear_time_and_shrinks),
    };
    return RUN_THROUGH_CODEC(tests, plain_tests);
}
