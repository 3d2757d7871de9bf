/* The cheap ways out, seen from outside a connection. */
#include "conn/rig.h"
#include "fast_paths/calls.h"

#include <unistd.h>

#define CROWD ((size_t)50)
#define ROUNDS ((size_t)20)

static size_t sends(void) {
    return calls.direct_sends + calls.ring_sends;
}

static void receive_all(struct rig *rig, size_t len) {
    STEP_UNTIL(rig->loop, (peer_receive(&rig->peer, SIZE_MAX), rig->peer.received == len));
}

static void a_batch_of_replies_shares_a_system_call(void **state) {
    (void)state;
    struct throng *throng =
        throng_new(CROWD, (gyre_loop_options){0}, (gyre_conn_options){.on_data = acknowledge});
    start_counting();
    exchange(throng, 10, ROUNDS);
    assert_int_equal(sends(), CROWD * ROUNDS);
    assert_int_equal(calls.ring_sends, has_ring(throng->loop) ? sends() : 0);
    assert_in_range(calls.ring_entries, 0, 10 * ROUNDS);
    throng_free(throng);
}

static void a_lone_reply_is_sent_at_once(void **state) {
    (void)state;
    struct throng *throng =
        throng_new(1, (gyre_loop_options){0}, (gyre_conn_options){.on_data = acknowledge});
    start_counting();
    exchange(throng, 10, ROUNDS);
    assert_int_equal(calls.direct_sends, ROUNDS);
    assert_int_equal(calls.ring_sends, 0);
    throng_free(throng);
}

static void a_turns_copies_and_loans_go_in_one_send(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    for (int i = 0; i < 50; i++) {
        write_stream(&rig, 10);
        lend_stream(&rig, 10);
    }
    start_counting();
    receive_all(&rig, rig.written);
    assert_int_equal(sends(), 1);
    close_rig(&rig);
}

static void a_reply_that_takes_several_sends_goes_in_one_turn(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    for (int i = 0; i < 2000; i++) {
        lend_stream(&rig, 1);
    }
    require_ok(gyre_loop_step(rig.loop, 0));
    assert_int_equal(stats_of(rig.loop).bytes_sent, rig.written);
    close_rig(&rig);
}

static void lent_and_shared_bytes_are_sent_from_where_they_are(void **state) {
    const size_t len = 32 * KIB;
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    lend_stream(&rig, len);
    receive_all(&rig, len);
    assert_ptr_equal(calls.sent_from, stream_at(0));

    gyre_piece piece = {.kind = GYRE_PIECE_SHARED};
    require_ok(gyre_bytes_new(&piece.shared, stream_at(len), len));
    require_ok(gyre_conn_write_pieces(rig.conn, &piece, 1));
    receive_all(&rig, 2 * len);
    assert_ptr_equal(calls.sent_from, piece.shared->data);
    gyre_bytes_release(piece.shared);
    close_rig(&rig);
}

static void a_file_goes_by_sendfile_unless_a_filter_needs_its_bytes(void **state) {
    static const gyre_filter bystander = {0};
    for (int filtered = 0; filtered < 2; filtered++) {
        struct rig rig;
        open_rig(&rig, state, (gyre_conn_options){.filters = {filtered ? &bystander : NULL}});
        gyre_piece file = {.kind = GYRE_PIECE_FILE, .fd = open_stream_file(), .len = MIB};
        require_ok(gyre_conn_write_pieces(rig.conn, &file, 1));
        start_counting();
        receive_all(&rig, MIB);
        assert_int_equal(calls.bytes_by_sendfile, MIB);
        close_rig(&rig);
        close(file.fd);
    }
}

static size_t filter_calls;
static const void *filtered_from;

static void pass_down(gyre_layer *layer, const void *bytes, size_t len) {
    filter_calls++;
    filtered_from = bytes;
    gyre_layer_send(layer, bytes, len);
}

static void a_filter_gets_small_pieces_together_and_a_large_one_in_place(void **state) {
    static const gyre_filter filter = {.on_output = pass_down};
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.filters = {&filter}});
    filter_calls = 0;
    lend_stream(&rig, 8 * KIB);
    receive_all(&rig, rig.written);
    assert_ptr_equal(filtered_from, stream_at(0));
    for (int i = 0; i < 50; i++) {
        lend_stream(&rig, 10);
    }
    receive_all(&rig, rig.written);
    assert_int_equal(filter_calls, 2);
    close_rig(&rig);
}

static void the_last_bytes_wait_to_share_a_packet_with_the_fin(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    start_counting();
    write_stream(&rig, 10);
    receive_all(&rig, rig.written);
    assert_int_equal(calls.corked_sends, 0);
    write_stream(&rig, 10);
    gyre_conn_close(rig.conn);
    expect_whole_stream(&rig);
    assert_int_equal(calls.corked_sends, 1);
    close_rig(&rig);
}

static void a_socket_that_is_done_both_ways_is_just_closed(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    start_counting();
    peer_shutdown(&rig.peer);
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    assert_in_range(calls.shutdowns, 0, 1);
    close_rig(&rig);
}

static void resume(gyre_conn *conn, void *data, int error) {
    (void)data;
    require_ok(error);
    gyre_conn_resume(conn);
}

static size_t pause_until_answered(gyre_conn *conn, const void *bytes, size_t len) {
    const struct member *member = gyre_conn_context(conn);
    require_ok(gyre_conn_write_borrowed(conn, stream_at(member->received), len, resume, NULL));
    gyre_conn_pause(conn);
    return count_input(conn, bytes, len);
}

static void a_pause_that_ends_with_its_send_never_reaches_the_kernel(void **state) {
    (void)state;
    gyre_conn_options options = {.on_data = pause_until_answered};
    struct throng *throng = throng_new(1, (gyre_loop_options){0}, options);
    start_counting();
    exchange(throng, 10, ROUNDS);
    assert_int_equal(calls.cancels + calls.epoll_changes, 0);
    throng_free(throng);
}

static void a_relay_splices_bulk_through_one_pipe(void **state) {
    const size_t total = 4 * MIB;
    struct rig from, to;
    open_rig(&from, state, (gyre_conn_options){0});
    join_rig(&to, from.loop, transport_of(state), (gyre_conn_options){0});
    pass(&from, 0);
    require_ok(gyre_conn_relay(from.conn, to.conn));
    start_counting();
    while (from.peer.sent < total) {
        peer_send(&from.peer, 64 * KIB);
        receive_all(&to, from.peer.sent);
    }
    assert_in_range(calls.bytes_spliced / 2, total / 4 * 3, from.peer.sent); /* in, and out */
    assert_int_equal(calls.pipes, 1);
    close_rig(&from);
    to.loop = NULL;
    close_rig(&to);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_of_replies_shares_a_system_call),
        cmocka_unit_test(a_lone_reply_is_sent_at_once),
        OVER_BOTH(a_turns_copies_and_loans_go_in_one_send),
        OVER_BOTH(a_reply_that_takes_several_sends_goes_in_one_turn),
        OVER(UNIX, lent_and_shared_bytes_are_sent_from_where_they_are),
        OVER_BOTH(a_file_goes_by_sendfile_unless_a_filter_needs_its_bytes),
        OVER(UNIX, a_filter_gets_small_pieces_together_and_a_large_one_in_place),
        OVER(TCP, the_last_bytes_wait_to_share_a_packet_with_the_fin),
        OVER_BOTH(a_socket_that_is_done_both_ways_is_just_closed),
        cmocka_unit_test(a_pause_that_ends_with_its_send_never_reaches_the_kernel),
        OVER_BOTH(a_relay_splices_bulk_through_one_pipe),
    };
    return RUN_SUITE(tests);
}
