/* Shutdown, close and abort; FIN against reset; lingering; freeing the loop. */
#include "conn/rig.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void shutdown_flushes_sends_eof_and_keeps_reading(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    write_stream(&rig, 6 * MIB);
    gyre_conn_shutdown(rig.conn);
    gyre_conn_shutdown(rig.conn);
    assert_int_equal(gyre_conn_write(rig.conn, "x", 1), -EPIPE);
    expect_whole_stream(&rig);
    pass(&rig, GYRE_SEC(3600));
    feed(&rig, 100);
    assert_int_equal(rig.consumed, 100);
    peer_shutdown(&rig.peer);
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    close_rig(&rig);
}

static size_t take_ten_and_close(gyre_conn *conn, const void *bytes, size_t len) {
    write_stream(rig_of(conn), MIB);
    gyre_conn_close(conn);
    gyre_conn_close(conn);
    assert_int_equal(gyre_conn_write(conn, "x", 1), -EPIPE);
    return take_tens(conn, bytes, len);
}

static void a_reply_survives_a_close_in_the_middle_of_an_upload(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = take_ten_and_close, .on_eof = note_eof});
    feed(&rig, 4 * MIB);
    STEP_UNTIL(rig.loop, (peer_send(&rig.peer, 1000), peer_receive(&rig.peer, 64 * KIB),
                          rig.peer.received == MIB));
    expect_whole_stream(&rig);
    assert_int_equal(stats_of(rig.loop).bytes_buffered, 0);
    peer_shutdown(&rig.peer);
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    assert_int_equal(rig.offers, 1);
    assert_int_equal(rig.eofs + rig.drains, 0);
    close_rig(&rig);
}

static void a_reply_survives_a_byte_sent_after_the_linger_time(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    write_stream(&rig, MIB);
    gyre_conn_close(rig.conn);
    for (int second = 0; second < 40; second++) {
        pass(&rig, GYRE_SEC(1));
        peer_receive(&rig.peer, 8 * KIB);
    }
    assert_int_equal(rig.closes, 0);
    feed(&rig, 1);
    expect_whole_stream(&rig);
    close_rig(&rig);
}

static void a_close_waits_for_a_reader_slower_than_the_linger_limit(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    for (int i = 0; i < 50; i++) {
        lend_stream(&rig, 1000 * 1000);
    }
    gyre_conn_close(rig.conn);
    while (rig.peer.received < rig.written && gyre_loop_now(rig.loop) < GYRE_SEC(3600)) {
        pass(&rig, GYRE_SEC(1));
        peer_receive(&rig.peer, 512 * KIB);
    }
    assert_true(gyre_loop_now(rig.loop) > GYRE_SEC(60));
    expect_whole_stream(&rig);
    pass(&rig, GYRE_SEC(10));
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    close_rig(&rig);
}

static void a_silent_peer_gets_five_seconds_to_end_a_close(void **state) {
    struct rig rig;
    open_rig(&rig, state,
             (gyre_conn_options){.idle_timeout = GYRE_SEC(1), .read_timeout = GYRE_SEC(1)});
    gyre_conn_close(rig.conn);
    expect_close_at(&rig, GYRE_SEC(5), GYRE_CLOSE_DONE);
    expect_whole_stream(&rig);
    close_rig(&rig);
}

static void a_talking_peer_gets_thirty(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    gyre_conn_pause(rig.conn);
    gyre_conn_close(rig.conn);
    for (int i = 0; i < 7; i++) {
        pass(&rig, GYRE_SEC(4));
        feed(&rig, 1);
    }
    expect_close_at(&rig, GYRE_SEC(30), GYRE_CLOSE_DONE);
    close_rig(&rig);
}

static void the_linger_time_can_be_set_and_changed(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.linger_timeout = GYRE_NEVER});
    gyre_conn_close(rig.conn);
    pass(&rig, GYRE_SEC(1000));
    gyre_conn_set_timeout(rig.conn, GYRE_TIMEOUT_LINGER, GYRE_SEC(2));
    expect_close_at(&rig, GYRE_SEC(1002), GYRE_CLOSE_DONE);
    close_rig(&rig);
}

/* On TCP the kernel takes the whole MiB, so only the missing acknowledgement shows the stall. */
static void a_close_that_the_peer_never_reads_runs_into_the_write_timeout(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    write_stream(&rig, MIB);
    gyre_conn_close(rig.conn);
    pass(&rig, GYRE_SEC(59));
    assert_int_equal(rig.closes, 0);
    pass(&rig, GYRE_SEC(600));
    expect_close(&rig, GYRE_CLOSE_WRITE_TIMEOUT, -ETIMEDOUT);
    expect_cut_stream(&rig, state);
    close_rig(&rig);
}

static void abort_overrides_a_close_and_resets_within_the_turn(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    write_stream(&rig, 8 * MIB);
    gyre_conn_close(rig.conn);
    pass(&rig, 0);
    gyre_conn_abort(rig.conn);
    gyre_conn_abort(rig.conn);
    gyre_conn_close(rig.conn);
    assert_int_equal(rig.closes, 0);
    require_ok(gyre_loop_step(rig.loop, 0));
    assert_int_equal(rig.closes, 1);
    expect_close(&rig, GYRE_CLOSE_ABORTED, 0);
    expect_cut_stream(&rig, state);
    close_rig(&rig);
}

static void an_expiry_that_drops_output_resets(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.deadline = GYRE_SEC(1)});
    write_stream(&rig, 8 * MIB);
    gyre_conn_close(rig.conn);
    expect_close_at(&rig, GYRE_SEC(1), GYRE_CLOSE_DEADLINE);
    expect_cut_stream(&rig, state);
    close_rig(&rig);
}

static void an_expiry_that_drops_none_sends_eof_despite_unread_input(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.deadline = GYRE_SEC(1)});
    gyre_conn_pause(rig.conn);
    write_stream(&rig, 100);
    gyre_conn_shutdown(rig.conn); /* or the pause would owe a reply */
    pass(&rig, 0);
    peer_send(&rig.peer, 40 * KIB);
    expect_close_at(&rig, GYRE_SEC(1), GYRE_CLOSE_DEADLINE);
    expect_whole_stream(&rig);
    close_rig(&rig);
}

static bool say_goodbye(gyre_conn *conn, gyre_timeout which) {
    (void)which;
    for (int i = 0; i < 100; i++) {
        lend_stream(rig_of(conn), 10);
    }
    return false;
}

static void last_words_in_many_pieces_are_sent(void **state) {
    struct rig rig;
    open_rig(&rig, state,
             (gyre_conn_options){.on_timeout = say_goodbye, .idle_timeout = GYRE_SEC(1)});
    expect_close_at(&rig, GYRE_SEC(1), GYRE_CLOSE_IDLE_TIMEOUT);
    expect_whole_stream(&rig);
    assert_int_equal(rig.loans_sent, 100);
    close_rig(&rig);
}

static void write_with_no_timer(gyre_conn *conn) {
    rig_of(conn)->opens++;
    write_stream(rig_of(conn), 10);
    gyre_conn_set_timeout(conn, GYRE_TIMEOUT_WRITE, GYRE_NEVER);
}

static void expire_the_other(gyre_conn *conn) {
    rig_of(conn)->opens++;
    gyre_conn_set_timeout(gyre_conn_data(conn), GYRE_TIMEOUT_DEADLINE, 0);
}

static void an_expiry_in_the_turn_of_a_send_still_sends_eof(void **state) {
    struct rig rig;
    struct rig other;
    join_rig(&rig, new_loop(GYRE_CLOCK_VIRTUAL), transport_of(state),
             (gyre_conn_options){.on_open = write_with_no_timer});
    join_rig(&other, rig.loop, UNIX, (gyre_conn_options){.on_open = expire_the_other});
    gyre_conn_set_data(other.conn, rig.conn);
    expect_close(&rig, GYRE_CLOSE_DEADLINE, -ETIMEDOUT);
    expect_whole_stream(&rig);
    close_rig(&rig);
    peer_close(&other.peer);
}

static void a_write_and_a_close_queue_while_connecting(void **state) {
    gyre_address address;
    char text[GYRE_ADDRESS_TEXT_SIZE];
    int door = bound_socket(&address, transport_of(state));
    require_ok(listen(door, 1));
    gyre_address_format(text, &address);
    struct rig rig = {.loop = new_loop(GYRE_CLOCK_VIRTUAL), .peer.is_server = true};
    gyre_conn_options options = recorded(&rig, (gyre_conn_options){0});
    require_ok(gyre_connect(&rig.conn, rig.loop, text, &options));
    assert_int_equal(gyre_conn_fd(rig.conn), -ENOTCONN);
    assert_int_equal(gyre_conn_peer_address(&address, rig.conn), -ENOTCONN);
    write_stream(&rig, MIB);
    gyre_conn_close(rig.conn);
    STEP_UNTIL(rig.loop, rig.opens == 1);
    rig.peer.fd = accept(door, NULL, NULL);
    expect_whole_stream(&rig);
    peer_close(&rig.peer);
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    close_rig(&rig);
    close(door);
}

static void the_peer_sees_the_end_at_once_although_a_receive_is_armed(void **state) {
    void (*const endings[])(gyre_conn *) = {gyre_conn_shutdown, gyre_conn_close, gyre_conn_abort};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct rig rig;
        open_rig(&rig, state, (gyre_conn_options){0});
        endings[i](rig.conn);
        require_ok(gyre_loop_step(rig.loop, 0));
        struct pollfd end = {.fd = rig.peer.fd, .events = POLLIN};
        while (poll(&end, 1, 30000) < 0 && errno == EINTR) {
        }
        assert_true(peer_reaches_end(&rig.peer));
        bool resets = endings[i] == gyre_conn_abort && transport_of(state) == TCP;
        assert_int_equal(rig.peer.error, resets ? ECONNRESET : 0);
        close_rig(&rig);
    }
}

static void a_socket_that_a_child_still_holds_is_silent_once_closed(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.deadline = GYRE_SEC(1)});
    int leash[2];
    require_ok(pipe(leash));
    pid_t child = fork();
    require(child >= 0);
    if (child == 0) {
        close(leash[1]);
        _exit((int)read(leash[0], &(char){0}, 1));
    }
    expect_close_at(&rig, GYRE_SEC(1), GYRE_CLOSE_DEADLINE);
    expect_whole_stream(&rig);
    peer_send(&rig.peer, 100);
    expect_rest(rig.loop);
    assert_int_equal(rig.offers, 0);
    close(leash[0]);
    close(leash[1]);
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR) {
    }
    close_rig(&rig);
}

/* ---- Freeing the loop ---- */

static void free_the_loop(struct rig *rig) {
    gyre_loop_free(rig->loop);
    rig->loop = NULL;
    assert_int_equal(rig->reason, GYRE_CLOSE_LOOP_FREED);
    assert_int_equal(rig->error, -ECANCELED);
}

static void freeing_the_loop_opens_flushes_and_closes(void **state) {
    struct rig rig;
    join_rig(&rig, new_loop(GYRE_CLOCK_VIRTUAL), transport_of(state), (gyre_conn_options){0});
    write_stream(&rig, 100);
    free_the_loop(&rig);
    assert_int_equal(rig.opens, 1);
    expect_whole_stream(&rig);
    close_rig(&rig);
}

static void freeing_the_loop_hands_everything_back_and_resets(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = take_none});
    feed(&rig, 10);
    write_stream(&rig, 12 * MIB);
    lend_stream(&rig, 10);
    require_ok(gyre_conn_call_after(rig.conn, GYRE_SEC(1), note_call, &rig, note_release));
    require_ok(gyre_loop_step(rig.loop, 0));
    free_the_loop(&rig);
    assert_int_equal(rig.loans_cancelled, 1);
    assert_int_equal(rig.releases, 1);
    assert_int_equal(rig.calls, 0);
    expect_cut_stream(&rig, state);
    close_rig(&rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(shutdown_flushes_sends_eof_and_keeps_reading),
        OVER_BOTH(a_reply_survives_a_close_in_the_middle_of_an_upload),
        OVER_BOTH(a_reply_survives_a_byte_sent_after_the_linger_time),
        OVER_BOTH(a_close_waits_for_a_reader_slower_than_the_linger_limit),
        OVER_BOTH(a_silent_peer_gets_five_seconds_to_end_a_close),
        OVER_BOTH(a_talking_peer_gets_thirty),
        OVER_BOTH(the_linger_time_can_be_set_and_changed),
        OVER_BOTH(a_close_that_the_peer_never_reads_runs_into_the_write_timeout),
        OVER_BOTH(abort_overrides_a_close_and_resets_within_the_turn),
        OVER_BOTH(an_expiry_that_drops_output_resets),
        OVER_BOTH(an_expiry_that_drops_none_sends_eof_despite_unread_input),
        OVER_BOTH(last_words_in_many_pieces_are_sent),
        OVER_BOTH(a_write_and_a_close_queue_while_connecting),
        OVER_BOTH(the_peer_sees_the_end_at_once_although_a_receive_is_armed),
        OVER_BOTH(a_socket_that_a_child_still_holds_is_silent_once_closed),
        OVER_BOTH(freeing_the_loop_opens_flushes_and_closes),
        OVER_BOTH(freeing_the_loop_hands_everything_back_and_resets),
    };
    /* It stages the very first turn, which a handshake would take up. */
    const struct CMUnitTest plain_tests[] = {
        OVER(TCP, an_expiry_in_the_turn_of_a_send_still_sends_eof),
    };
    return RUN_THROUGH_CODEC(tests, plain_tests);
}
