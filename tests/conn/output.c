/* The way out: writes, loans, congestion, max_output and the loop's max_buffered. */
#include "conn/rig.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

static int try_write(struct rig *rig, size_t len) {
    int error = gyre_conn_write(rig->conn, stream_at(rig->written), len);
    rig->written += error == 0 ? len : 0;
    return error;
}

static void writes_are_copied_and_sent_together_before_the_loop_returns(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    for (unsigned char piece[10]; rig.written < 1000; rig.written += sizeof piece) {
        memcpy(piece, stream_at(rig.written), sizeof piece);
        require_ok(gyre_conn_write(rig.conn, piece, sizeof piece));
    }
    require_ok(gyre_conn_write(rig.conn, NULL, 0));
    assert_int_equal(gyre_conn_output_size(rig.conn), 1000);
    assert_int_equal(peer_receive(&rig.peer, SIZE_MAX), 0);
    require_ok(gyre_loop_step(rig.loop, 0));
    assert_int_equal(peer_receive(&rig.peer, SIZE_MAX), 1000);
    close_rig(&rig);
}

static size_t reply_and_stop(gyre_conn *conn, const void *bytes, size_t len) {
    gyre_loop_stop(gyre_conn_loop(conn));
    return echo(conn, bytes, len);
}

static void the_last_turn_of_a_run_sends_its_writes(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = reply_and_stop});
    peer_send(&rig.peer, 10);
    require_ok(gyre_loop_run(rig.loop));
    assert_int_equal(peer_receive(&rig.peer, SIZE_MAX), 10);
    close_rig(&rig);
}

static void a_write_is_taken_whole_or_not_at_all(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.max_output = 1000});
    assert_int_equal(try_write(&rig, 1001), -EMSGSIZE);
    assert_int_equal(try_write(&rig, 600), 0);
    assert_false(gyre_conn_congested(rig.conn));
    assert_int_equal(try_write(&rig, 401), -ENOBUFS);
    assert_true(gyre_conn_congested(rig.conn));
    assert_int_equal(try_write(&rig, 400), 0);
    pass(&rig, 0);
    assert_int_equal(rig.drains, 1);
    assert_int_equal(peer_receive(&rig.peer, SIZE_MAX), 1000);
    close_rig(&rig);
}

static void the_default_marks_are_256_kib_and_64_mib(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    write_stream(&rig, 256 * KIB);
    assert_false(gyre_conn_congested(rig.conn));
    write_stream(&rig, 1);
    assert_true(gyre_conn_congested(rig.conn));
    while (rig.written < 64 * MIB) {
        lend_stream(&rig, lesser(MIB, 64 * MIB - rig.written));
    }
    assert_int_equal(try_write(&rig, 1), -ENOBUFS);
    close_rig(&rig);
}

static void on_drain_comes_once_at_the_low_mark(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.high_mark = 4 * MIB, .low_mark = MIB});
    write_stream(&rig, 12 * MIB);
    while (rig.peer.received < rig.written) {
        pass(&rig, 0);
        bool above = gyre_conn_output_size(rig.conn) > MIB;
        assert_int_equal(gyre_conn_congested(rig.conn), above);
        assert_int_equal(rig.drains, !above);
        peer_receive(&rig.peer, 128 * KIB);
    }
    assert_int_equal(rig.drains, 1);
    close_rig(&rig);
}

static void loans_and_copies_stay_in_order(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    require_ok(gyre_conn_write_borrowed(rig.conn, stream_at(0), 10, NULL, NULL));
    rig.written = 10;
    for (size_t i = 0; i < 200; i++) {
        lend_stream(&rig, i * i);
        write_stream(&rig, i % 7 * 1000);
    }
    assert_int_equal(rig.loans_sent, 0);
    gyre_conn_close(rig.conn);
    expect_whole_stream(&rig);
    pass(&rig, 0);
    assert_int_equal(rig.loans_sent, 200);
    close_rig(&rig);
    assert_int_equal(rig.loans_cancelled, 0);
}

static gyre_loop *new_limited_loop(size_t max_buffered) {
    return new_loop_with(
        (gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL, .max_buffered = max_buffered});
}

#if SIZE_MAX > UINT32_MAX
/* A mapped file can be this large; a length in an io_uring request cannot. */
static void a_loan_of_four_gib_is_sent(void **state) {
    const size_t len = 4096 * MIB;
    void *zeros = mmap(NULL, len, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (zeros == MAP_FAILED) {
        skip();
    }
    struct rig rig;
    join_rig(&rig, new_limited_loop(SIZE_MAX), transport_of(state),
             (gyre_conn_options){.max_output = SIZE_MAX});
    require_ok(gyre_conn_write_borrowed(rig.conn, zeros, len, NULL, NULL));
    expect_rest(rig.loop);
    assert_in_range(gyre_conn_output_size(rig.conn), 1, len - 1);
    close_rig(&rig);
    require_ok(munmap(zeros, len));
}
#endif

static void unsent_loans_come_back_cancelled_before_on_close(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    lend_stream(&rig, 10);
    for (int i = 0; i < 16; i++) {
        lend_stream(&rig, MIB);
    }
    pass(&rig, 0);
    int sent = rig.loans_sent;
    assert_in_range(sent, 1, 16);
    gyre_conn_abort(rig.conn);
    assert_int_equal(rig.loans_cancelled, 0);
    expect_close(&rig, GYRE_CLOSE_ABORTED, 0);
    assert_int_equal(rig.loans_sent + rig.loans_cancelled, 17);
    assert_true(rig.loans_cancelled > 0);
    close_rig(&rig);
}

static void writing_after_a_reset_closes_once_and_raises_no_sigpipe(void **state) {
    void (*previous)(int) = signal(SIGPIPE, SIG_DFL);
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_eof = note_eof});
    peer_reset(&rig.peer);
    write_stream(&rig, 10);
    lend_stream(&rig, 10);
    STEP_UNTIL(rig.loop, rig.closes > 0);
    assert_int_equal(rig.reason, GYRE_CLOSE_ERROR);
    assert_true(rig.error == -ECONNRESET || rig.error == -EPIPE);
    close_rig(&rig);
    (void)signal(SIGPIPE, previous);
}

static void a_full_half_closed_socket_does_not_spin(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    write_stream(&rig, 8 * MIB);
    peer_shutdown(&rig.peer);
    expect_rest(rig.loop);
    expect_whole_stream(&rig);
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    close_rig(&rig);
}

/* ---- max_buffered ---- */

static void a_write_refused_for_anothers_output_is_followed_by_on_drain(void **state) {
    struct rig hog;
    struct rig rig;
    gyre_loop *loop = new_limited_loop(MIB);
    join_rig(&hog, loop, transport_of(state), (gyre_conn_options){0});
    join_rig(&rig, loop, transport_of(state), (gyre_conn_options){0});
    assert_int_equal(try_write(&rig, MIB + 1), -EMSGSIZE);
    write_stream(&hog, MIB);
    pass(&rig, 0);
    assert_int_equal(try_write(&rig, MIB), -ENOBUFS);
    expect_rest(loop);
    assert_true(gyre_conn_congested(rig.conn));

    gyre_conn_abort(hog.conn);
    pass(&rig, 0);
    assert_int_equal(rig.drains, 1);
    assert_int_equal(try_write(&rig, MIB), 0);
    close_rig(&rig);
    peer_close(&hog.peer);
}

static void declined_input_past_max_buffered_closes_the_one_that_holds_most(void **state) {
    struct rig first;
    struct rig rig;
    gyre_loop *loop = new_limited_loop(20 * KIB);
    join_rig(&first, loop, transport_of(state), (gyre_conn_options){.on_data = take_none});
    join_rig(&rig, loop, transport_of(state), (gyre_conn_options){.on_data = take_none});
    feed(&first, 16 * KIB);
    feed(&rig, 6 * KIB);
    assert_int_equal(try_write(&rig, 1), -ENOBUFS);
    assert_int_equal(first.closes, 0);
    feed(&rig, KIB);
    feed(&first, 4 * KIB);
    pass(&rig, GYRE_SEC(5));
    expect_close(&first, GYRE_CLOSE_BUFFER_LIMIT, -ENOBUFS);
    assert_int_equal(rig.closes, 0);
    assert_int_equal(stats_of(loop).bytes_buffered, 7 * KIB);
    close_rig(&rig);
    peer_close(&first.peer);
}

static void an_echo_is_not_wedged_by_its_own_kept_input(void **state) {
    struct rig rig;
    join_rig(&rig, new_limited_loop(20 * KIB), transport_of(state),
             (gyre_conn_options){.on_data = echo, .high_mark = KIB});
    STEP_UNTIL(rig.loop, (peer_send(&rig.peer, 2 * MIB - rig.peer.sent),
                          peer_receive(&rig.peer, SIZE_MAX), rig.peer.received == 2 * MIB));
    close_rig(&rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER(UNIX, writes_are_copied_and_sent_together_before_the_loop_returns),
        OVER(UNIX, the_last_turn_of_a_run_sends_its_writes),
        OVER(UNIX, a_write_is_taken_whole_or_not_at_all),
        OVER(UNIX, the_default_marks_are_256_kib_and_64_mib),
        OVER_BOTH(on_drain_comes_once_at_the_low_mark),
        OVER_BOTH(loans_and_copies_stay_in_order),
#if SIZE_MAX > UINT32_MAX
        OVER(UNIX, a_loan_of_four_gib_is_sent),
#endif
        OVER_BOTH(unsent_loans_come_back_cancelled_before_on_close),
        OVER_BOTH(writing_after_a_reset_closes_once_and_raises_no_sigpipe),
        OVER_BOTH(a_full_half_closed_socket_does_not_spin),
        OVER(UNIX, a_write_refused_for_anothers_output_is_followed_by_on_drain),
        OVER(UNIX, declined_input_past_max_buffered_closes_the_one_that_holds_most),
        OVER_BOTH(an_echo_is_not_wedged_by_its_own_kept_input),
    };
    choose_codec();
    return RUN_SUITE(tests);
}
