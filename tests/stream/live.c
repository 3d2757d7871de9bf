/* Changing a live connection, and the options and calls that go with a long life. */
#include "stream/many.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

static void set_options(struct rig *rig, gyre_conn_options options) {
    options = recorded(rig, options);
    require_ok(gyre_conn_set_options(rig->conn, &options));
}

/* ---- Options ---- */

static size_t upgrade_after_ten(gyre_conn *conn, const void *bytes, size_t len) {
    set_options(rig_of(conn), (gyre_conn_options){.on_data = take_all, .on_eof = note_eof});
    return take(conn, bytes, len, 10);
}

static void the_rest_of_the_input_goes_to_the_new_callbacks(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = upgrade_after_ten});
    feed(&rig, 25);
    assert_int_equal(rig.offers, 2);
    assert_int_equal(rig.offered, 15);
    peer_shutdown(&rig.peer);
    STEP_UNTIL(rig.loop, rig.eofs == 1);
    close_rig(&rig);
}

static void declined_input_is_offered_to_a_new_on_data(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = take_none});
    feed(&rig, 25);
    set_options(&rig, (gyre_conn_options){.on_data = take_all});
    assert_int_equal(rig.consumed, 0);
    pass(&rig, 0);
    assert_int_equal(rig.consumed, 25);
    close_rig(&rig);
}

static void new_timeouts_replace_all_the_old_and_start_afresh(void **state) {
    struct rig rigs[2];
    const gyre_conn_options before = {.deadline = GYRE_SEC(3), .read_timeout = GYRE_SEC(4)};
    join_rigs(rigs, 2, new_limited_loop(0), state, before);
    gyre_conn_set_timeout(rigs[0].conn, GYRE_TIMEOUT_IDLE, GYRE_SEC(5));
    pass(rigs, GYRE_SEC(2));
    set_options(&rigs[0], (gyre_conn_options){.idle_timeout = GYRE_SEC(10)});
    expect_close_at(&rigs[1], GYRE_SEC(3), GYRE_CLOSE_DEADLINE);
    expect_close_at(&rigs[0], GYRE_SEC(12), GYRE_CLOSE_IDLE_TIMEOUT);
    close_rigs(rigs, 2);
}

static void new_marks_and_limits_apply_to_what_is_queued(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    write_stream(&rig, 2 * MIB);
    pass(&rig, 0);
    set_options(&rig, (gyre_conn_options){.high_mark = 16 * MIB});
    pass(&rig, 0);
    assert_int_equal(rig.drains, 1);
    set_options(&rig, (gyre_conn_options){.max_output = KIB});
    assert_true(gyre_conn_congested(rig.conn));
    assert_int_equal(gyre_conn_write(rig.conn, "x", 1), -ENOBUFS);
    gyre_conn_close(rig.conn);
    expect_whole_stream(&rig);
    close_rig(&rig);
}

static void bad_options_change_nothing(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    const gyre_conn_options bad[] = {
        {.low_mark = 2, .high_mark = 1},
        {.rate_grace = -1},
        {.handshake_timeout = -1},
        {.notsent_lowat = UINT32_MAX},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(gyre_conn_set_options(rig.conn, &bad[i]), -EINVAL);
    }
    feed(&rig, 5);
    assert_int_equal(rig.consumed, 5);
    gyre_conn_abort(rig.conn);
    assert_int_equal(gyre_conn_set_options(rig.conn, &(gyre_conn_options){0}), -EPIPE);
    close_rig(&rig);
}

/* ---- Sockets ---- */

static int tcp_option(const struct rig *rig, int name) {
    int value;
    require_ok(
        getsockopt(gyre_conn_fd(rig->conn), IPPROTO_TCP, name, &value, &(socklen_t){sizeof value}));
    return value;
}

static void with_notsent_lowat_congestion_is_felt_early(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.notsent_lowat = 16 * KIB});
    write_stream(&rig, MIB);
    pass(&rig, 0);
    assert_true(gyre_conn_congested(rig.conn));
    assert_in_range(stats_of(rig.loop).bytes_sent, 1, 512 * KIB);
    set_options(&rig, (gyre_conn_options){0});
    assert_int_equal(tcp_option(&rig, TCP_NOTSENT_LOWAT), 0);
    gyre_conn_close(rig.conn);
    expect_whole_stream(&rig);
    close_rig(&rig);
}

static void a_vanished_peer_is_found_within_eight_minutes(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    assert_in_range(tcp_option(&rig, TCP_KEEPIDLE) +
                        tcp_option(&rig, TCP_KEEPCNT) * tcp_option(&rig, TCP_KEEPINTVL),
                    60, 8 * 60);
    close_rig(&rig);
}

static void an_adopted_socket_keeps_its_own_keep_alive(void **state) {
    int ends[2];
    socket_pair(ends, transport_of(state));
    require_ok(setsockopt(ends[0], SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int)));
    require_ok(setsockopt(ends[0], IPPROTO_TCP, TCP_KEEPIDLE, &(int){7}, sizeof(int)));
    struct rig rig = {.loop = new_loop(GYRE_CLOCK_VIRTUAL), .peer.fd = ends[1]};
    gyre_conn_options options = recorded(&rig, (gyre_conn_options){0});
    require_ok(gyre_conn_adopt(&rig.conn, rig.loop, ends[0], &options));
    assert_int_equal(tcp_option(&rig, TCP_KEEPIDLE), 7);
    close_rig(&rig);
}

static void an_outgoing_connection_can_bind_first(void **state) {
    gyre_address address;
    char text[GYRE_ADDRESS_TEXT_SIZE];
    int door = bound_socket(&address, transport_of(state));
    require_ok(listen(door, 1));
    gyre_address_format(text, &address);
    struct rig rig = {.loop = new_loop(GYRE_CLOCK_VIRTUAL), .peer.fd = -1};
    gyre_conn_options options = recorded(&rig, (gyre_conn_options){.local_address = "localhost:0"});
    assert_int_equal(gyre_connect(NULL, rig.loop, text, &options), -EINVAL);
    options.local_address = "unix:/nowhere";
    assert_int_equal(gyre_connect(NULL, rig.loop, text, &options), -EINVAL);
    options.local_address = "127.0.0.7:0";
    require_ok(gyre_connect(&rig.conn, rig.loop, text, &options));
    STEP_UNTIL(rig.loop, rig.opens == 1);
    require_ok(gyre_conn_local_address(&address, rig.conn));
    assert_memory_equal(gyre_address_format(text, &address), "127.0.0.7:", 10);
    close_rig(&rig);
    close(door);
}

/* ---- Calls, and the background ---- */

static void a_cancelled_call_is_only_released(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    assert_int_equal(gyre_conn_call_cancel(rig.conn, note_call, &rig), -ENOENT);
    require_ok(gyre_conn_call_after(rig.conn, GYRE_SEC(1), note_call, &rig, note_release));
    require_ok(gyre_conn_call_after(rig.conn, GYRE_SEC(9), note_call, &rig, note_release));
    assert_int_equal(gyre_conn_call_cancel(rig.conn, note_call, NULL), -ENOENT);
    assert_int_equal(gyre_conn_call_cancel(rig.conn, note_call, &rig), 0);
    assert_int_equal(rig.releases, 0);
    pass(&rig, 0);
    assert_int_equal(rig.releases, 1);
    pass(&rig, GYRE_SEC(1));
    assert_int_equal(rig.calls, 1);
    assert_int_equal(gyre_conn_call_cancel(rig.conn, note_call, &rig), -ENOENT);
    pass(&rig, GYRE_SEC(60));
    close_rig(&rig);
    assert_int_equal(rig.calls, 1);
    assert_int_equal(rig.releases, 2);
}

static void a_background_connection_works_but_keeps_nothing_running(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.idle_timeout = GYRE_SEC(10)});
    require_ok(gyre_conn_call_after(rig.conn, GYRE_SEC(1), note_call, &rig, NULL));
    gyre_conn_set_background(rig.conn, true);
    write_stream(&rig, 10);
    require_ok(gyre_loop_run(rig.loop));
    assert_int_equal(peer_receive(&rig.peer, SIZE_MAX), 10);
    gyre_conn_set_background(rig.conn, false);
    assert_true(gyre_loop_alive(rig.loop));
    gyre_conn_set_background(rig.conn, true);
    expect_close_at(&rig, GYRE_SEC(10), GYRE_CLOSE_IDLE_TIMEOUT);
    assert_int_equal(rig.calls, 1);
    assert_false(gyre_loop_alive(rig.loop));
    close_rig(&rig);
}

/* ---- Closing between requests ---- */

static void expect_still_open(struct rig *rig) {
    pass(rig, GYRE_SEC(30));
    assert_false(peer_reaches_end(&rig->peer));
}

static void a_request_that_has_begun_is_finished_first(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = take_tens});
    feed(&rig, 10);
    peer_send(&rig.peer, 13);
    gyre_conn_close_when_idle(rig.conn);
    expect_still_open(&rig);
    gyre_conn_hold(rig.conn);
    feed(&rig, 7);
    expect_still_open(&rig);
    write_stream(&rig, MIB);
    gyre_conn_release(rig.conn);
    expect_whole_stream(&rig);
    assert_int_equal(rig.consumed, 30);
    close_rig(&rig);
}

static void a_newcomer_gets_a_second_for_its_first_request(void **state) {
    struct rig rigs[2];
    join_rigs(rigs, 2, new_limited_loop(0), state, (gyre_conn_options){.on_data = echo});
    gyre_conn_close_when_idle(rigs[0].conn);
    gyre_conn_close_when_idle(rigs[1].conn);
    pass(rigs, GYRE_MS(999));
    feed(&rigs[0], 10);
    expect_whole_stream(&rigs[0]);
    assert_int_equal(rigs[0].peer.received, 10);
    assert_false(peer_reaches_end(&rigs[1].peer));
    pass(rigs, GYRE_MS(1));
    expect_whole_stream(&rigs[1]);
    close_rigs(rigs, 2);
}

/* ---- The last input ---- */

static size_t take_ten_and_pause(gyre_conn *conn, const void *bytes, size_t len) {
    gyre_conn_pause(conn);
    return take_tens(conn, bytes, len);
}

static void take_the_rest(gyre_conn *conn, gyre_close_reason reason, int error) {
    struct rig *rig = rig_of(conn);
    const void *rest;
    size_t len = gyre_conn_peek(&rest, conn);
    require(is_stream(rest, len, rig->consumed));
    rig->consumed += len;
    rig->reason = reason;
    rig->error = error;
    rig->closes++;
}

static void on_close_sees_what_a_paused_connection_had_not_consumed(void **state) {
    struct rig rig;
    open_rig(&rig, state,
             (gyre_conn_options){.on_data = take_ten_and_pause, .on_close = take_the_rest});
    write_stream(&rig, 1); /* unread, it makes a Unix peer's close a reset too */
    feed(&rig, 100);
    pass(&rig, 0);
    require(peer_send(&rig.peer, 30 * KIB) == 30 * KIB);
    peer_reset(&rig.peer);
    expect_close(&rig, GYRE_CLOSE_ERROR, -ECONNRESET);
    assert_int_equal(rig.offers, 1);
    assert_int_equal(rig.consumed, rig.peer.sent);
    close_rig(&rig);
}

/* The reset is noticed by a poll or by a send, and either before input flows again. */
static void a_resume_that_meets_a_reset_loses_no_input(void **state) {
    for (size_t reply = 0; reply <= 1; reply++) {
        struct rig rig;
        open_rig(&rig, state,
                 (gyre_conn_options){.on_data = take_ten_and_pause, .on_close = take_the_rest});
        write_stream(&rig, 1);
        feed(&rig, 100);
        pass(&rig, 0);
        require(peer_send(&rig.peer, 30 * KIB) == 30 * KIB);
        peer_reset(&rig.peer);
        write_stream(&rig, reply);
        gyre_conn_resume(rig.conn);
        STEP_UNTIL(rig.loop, rig.closes == 1);
        assert_int_equal(rig.reason, GYRE_CLOSE_ERROR);
        assert_int_equal(rig.consumed, rig.peer.sent);
        close_rig(&rig);
    }
}

/* ---- Timeouts beside a crowd ---- */

static struct rig audience[6000];

static void broadcast(gyre_loop *loop, void *data) {
    for (size_t i = 0; i < COUNT_OF(audience); i++) {
        write_stream(&audience[i], 10);
    }
    gyre_conn_set_data(audience[COUNT_OF(audience) - 1].conn, data);
    *(uint64_t *)data = stats_of(loop).turns;
}

static void expect_no_delay(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)error;
    const uint64_t *broadcast_turn = gyre_conn_data(conn);
    if (broadcast_turn) {
        assert_int_equal(reason, GYRE_CLOSE_DEADLINE);
        assert_in_range(stats_of(gyre_conn_loop(conn)).turns - *broadcast_turn, 0, 2);
    }
    rig_of(conn)->closes++;
}

static void a_broadcast_does_not_delay_a_timeout(void **state) {
    struct rig *last = &audience[COUNT_OF(audience) - 1];
    uint64_t turn;
    join_rigs(audience, COUNT_OF(audience), new_limited_loop(0), state,
              (gyre_conn_options){.on_close = expect_no_delay});
    require_ok(gyre_call_after(NULL, last->loop, GYRE_SEC(1), broadcast, &turn, NULL));
    gyre_conn_set_timeout(last->conn, GYRE_TIMEOUT_DEADLINE, GYRE_SEC(1));
    pass(last, GYRE_SEC(1));
    assert_int_equal(last->closes, 1);
    close_rigs(audience, COUNT_OF(audience));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER(UNIX, the_rest_of_the_input_goes_to_the_new_callbacks),
        OVER(UNIX, declined_input_is_offered_to_a_new_on_data),
        OVER(UNIX, new_timeouts_replace_all_the_old_and_start_afresh),
        OVER(UNIX, new_marks_and_limits_apply_to_what_is_queued),
        OVER(UNIX, bad_options_change_nothing),
        OVER(TCP, with_notsent_lowat_congestion_is_felt_early),
        OVER(TCP, a_vanished_peer_is_found_within_eight_minutes),
        OVER(TCP, an_adopted_socket_keeps_its_own_keep_alive),
        OVER(TCP, an_outgoing_connection_can_bind_first),
        OVER(UNIX, a_cancelled_call_is_only_released),
        OVER(UNIX, a_background_connection_works_but_keeps_nothing_running),
        OVER_BOTH(a_request_that_has_begun_is_finished_first),
        OVER_BOTH(a_newcomer_gets_a_second_for_its_first_request),
        OVER_BOTH(on_close_sees_what_a_paused_connection_had_not_consumed),
        OVER_BOTH(a_resume_that_meets_a_reset_loses_no_input),
        OVER(UNIX, a_broadcast_does_not_delay_a_timeout),
    };
    return RUN_SUITE(tests);
}
