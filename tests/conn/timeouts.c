/* Each timeout: when it runs, what renews it, on_timeout and gyre_conn_set_timeout. */
#include "conn/rig.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

static bool keep_twice(gyre_conn *conn, gyre_timeout which) {
    return ++rig_of(conn)->timeouts[which] <= 2;
}

static void by_default_a_quiet_connection_has_no_timer(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = echo});
    feed(&rig, 10);
    pass(&rig, GYRE_SEC(86400));
    assert_int_equal(rig.closes, 0);
    assert_int_equal(stats_of(rig.loop).timers_pending, 0);
    close_rig(&rig);
}

static void idle_is_renewed_by_bytes_either_way(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.idle_timeout = GYRE_SEC(3600)});
    pass(&rig, GYRE_SEC(3000));
    feed(&rig, 1);
    pass(&rig, GYRE_SEC(3000));
    write_stream(&rig, 1);
    STEP_UNTIL(rig.loop, peer_receive(&rig.peer, 1) == 1);
    expect_close_at(&rig, GYRE_SEC(9600), GYRE_CLOSE_IDLE_TIMEOUT);
    expect_whole_stream(&rig);
    close_rig(&rig);
}

static bool ping(gyre_conn *conn, gyre_timeout which) {
    write_stream(rig_of(conn), 1);
    return keep_twice(conn, which);
}

static void a_heartbeat_runs_on_read_which_only_input_renews(void **state) {
    struct rig rig;
    open_rig(&rig, state,
             (gyre_conn_options){
                 .on_timeout = ping, .read_timeout = GYRE_SEC(1), .idle_timeout = GYRE_SEC(1)});
    pass(&rig, GYRE_MS(500));
    feed(&rig, 1);
    pass(&rig, GYRE_MS(1500));
    write_stream(&rig, 1);
    expect_close_at(&rig, GYRE_MS(3500), GYRE_CLOSE_READ_TIMEOUT);
    assert_int_equal(rig.timeouts[GYRE_TIMEOUT_READ], 3);
    assert_int_equal(rig.timeouts[GYRE_TIMEOUT_IDLE], 0);
    expect_whole_stream(&rig);
    close_rig(&rig);
}

static void on_timeout_restarts_the_idle_period(void **state) {
    struct rig rig;
    open_rig(&rig, state,
             (gyre_conn_options){.on_timeout = keep_twice, .idle_timeout = GYRE_SEC(1)});
    expect_close_at(&rig, GYRE_SEC(3), GYRE_CLOSE_IDLE_TIMEOUT);
    close_rig(&rig);
}

static void expect_suspension(void **state, void (*begin)(gyre_conn *), void (*end)(gyre_conn *)) {
    for (gyre_timeout which = GYRE_TIMEOUT_IDLE; which <= GYRE_TIMEOUT_READ; which++) {
        struct rig rig;
        open_rig(&rig, state, (gyre_conn_options){0});
        gyre_conn_set_timeout(rig.conn, which, GYRE_SEC(1));
        pass(&rig, GYRE_MS(900));
        begin(rig.conn);
        pass(&rig, GYRE_SEC(3));
        end(rig.conn);
        expect_close_at(&rig, GYRE_MS(4900),
                        which == GYRE_TIMEOUT_IDLE ? GYRE_CLOSE_IDLE_TIMEOUT
                                                   : GYRE_CLOSE_READ_TIMEOUT);
        close_rig(&rig);
    }
}

static void a_pause_suspends_idle_and_read_and_restarts_them(void **state) {
    expect_suspension(state, gyre_conn_pause, gyre_conn_resume);
}

static void so_does_a_hold(void **state) {
    expect_suspension(state, gyre_conn_hold, gyre_conn_release);
}

static size_t reply_at_length(gyre_conn *conn, const void *bytes, size_t len) {
    write_stream(rig_of(conn), 8 * MIB);
    return take_all(conn, bytes, len);
}

static void read_does_not_run_while_throttled(void **state) {
    struct rig rig;
    open_rig(&rig, state,
             (gyre_conn_options){.on_data = reply_at_length, .read_timeout = GYRE_SEC(1)});
    feed(&rig, 1);
    pass(&rig, GYRE_SEC(10));
    STEP_UNTIL(rig.loop, (peer_receive(&rig.peer, SIZE_MAX), rig.drains == 1));
    expect_close_at(&rig, GYRE_SEC(11), GYRE_CLOSE_READ_TIMEOUT);
    close_rig(&rig);
}

static void a_peer_that_goes_quiet_after_fin_is_reaped_in_a_minute(void **state) {
    struct rig rig;
    open_rig(
        &rig, state,
        (gyre_conn_options){.on_data = take_tens, .on_eof = note_eof, .read_timeout = GYRE_SEC(2)});
    feed(&rig, 5);
    pass(&rig, GYRE_SEC(1));
    peer_shutdown(&rig.peer);
    STEP_UNTIL(rig.loop, rig.eofs == 1);
    expect_close_at(&rig, GYRE_SEC(61), GYRE_CLOSE_IDLE_TIMEOUT);
    close_rig(&rig);
}

static void nothing_renews_or_excuses_the_deadline(void **state) {
    struct rig rig;
    open_rig(&rig, state,
             (gyre_conn_options){.on_timeout = keep_twice,
                                 .idle_timeout = GYRE_SEC(1),
                                 .read_timeout = GYRE_SEC(1),
                                 .deadline = GYRE_SEC(3)});
    for (int i = 0; i < 5; i++) {
        pass(&rig, GYRE_MS(500));
        feed(&rig, 1);
        assert_int_equal(stats_of(rig.loop).timers_pending, 1);
    }
    gyre_conn_hold(rig.conn);
    gyre_conn_pause(rig.conn);
    expect_close_at(&rig, GYRE_SEC(3), GYRE_CLOSE_DEADLINE);
    close_rig(&rig);
}

static void set_timeout_lengthens_shortens_and_turns_off(void **state) {
    static const struct {
        gyre_timeout which;
        gyre_close_reason reason;
    } kinds[] = {
        {GYRE_TIMEOUT_IDLE, GYRE_CLOSE_IDLE_TIMEOUT},
        {GYRE_TIMEOUT_READ, GYRE_CLOSE_READ_TIMEOUT},
        {GYRE_TIMEOUT_DEADLINE, GYRE_CLOSE_DEADLINE},
    };
    const gyre_ns lengths[] = {GYRE_SEC(2), GYRE_SEC(2), GYRE_NEVER, GYRE_NEVER - 1, GYRE_SEC(99)};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct rig rig;
        open_rig(&rig, state, (gyre_conn_options){0});
        for (size_t j = 0; j < COUNT_OF(lengths); j++) {
            gyre_conn_set_timeout(rig.conn, kinds[i].which, lengths[j]);
            pass(&rig, GYRE_MS(1999));
            require(rig.closes == 0);
        }
        gyre_conn_set_timeout(rig.conn, kinds[i].which, GYRE_SEC(1));
        expect_close_at(&rig, gyre_loop_now(rig.loop) + GYRE_SEC(1), kinds[i].reason);
        close_rig(&rig);

        open_rig(&rig, state, (gyre_conn_options){0});
        gyre_conn_set_timeout(rig.conn, kinds[i].which, -5);
        pass(&rig, GYRE_MS(1));
        expect_close(&rig, kinds[i].reason, -ETIMEDOUT);
        close_rig(&rig);
    }
}

/* ---- Slow and stuck readers ---- */

/* The peer reads nothing more. Its kernel may go on taking bytes for a while, which is progress. */
static void expect_expiry_within_two_seconds(struct rig *rig, gyre_close_reason reason) {
    const gyre_ns step = GYRE_MS(50);
    gyre_ns start = gyre_loop_now(rig->loop);
    gyre_ns last_progress = start;
    for (int unread = -1; rig->closes == 0;) {
        int before = unread;
        require_ok(ioctl(rig->peer.fd, FIONREAD, &unread));
        last_progress = unread != before ? gyre_loop_now(rig->loop) : last_progress;
        require(gyre_loop_now(rig->loop) <= last_progress + GYRE_SEC(2) + step);
        pass(rig, step);
    }
    assert_true(rig->closed_at >= start + GYRE_SEC(1));
    expect_close(rig, reason, -ETIMEDOUT);
}

static void a_steady_reader_of_a_large_reply_is_not_idle(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.idle_timeout = GYRE_SEC(1)});
    for (int i = 0; i < 32; i++) {
        lend_stream(&rig, MIB);
    }
    while (rig.peer.received < rig.written) {
        pass(&rig, GYRE_MS(20));
        require(rig.closes == 0);
        size_t target = lesser(rig.peer.received + 128 * KIB, rig.written);
        STEP_UNTIL(rig.loop, (peer_receive(&rig.peer, target - rig.peer.received),
                              rig.peer.received == target));
    }
    assert_true(gyre_loop_now(rig.loop) > GYRE_SEC(5));
    write_stream(&rig, 8 * MIB);
    expect_expiry_within_two_seconds(&rig, GYRE_CLOSE_IDLE_TIMEOUT);
    expect_cut_stream(&rig, state);
    close_rig(&rig);
}

/* Too slow for the socket to become writable within a period. */
static void output_leaving_the_kernel_is_progress(void **state) {
    struct rig rig;
    open_rig(&rig, state,
             (gyre_conn_options){.idle_timeout = GYRE_SEC(1), .write_timeout = GYRE_SEC(1)});
    write_stream(&rig, 12 * MIB);
    for (int i = 0; i < 16; i++) {
        pass(&rig, GYRE_MS(400));
        require(rig.closes == 0);
        peer_receive(&rig.peer, transport_of(state) == TCP ? 256 * KIB : 40 * KIB);
    }
    close_rig(&rig);
}

static void the_end_of_a_backlog_is_progress_too(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.idle_timeout = GYRE_SEC(1)});
    write_stream(&rig, 100 * KIB);
    pass(&rig, GYRE_MS(1900));
    assert_int_equal(peer_receive(&rig.peer, SIZE_MAX), 100 * KIB);
    expect_close_at(&rig, GYRE_SEC(3), GYRE_CLOSE_IDLE_TIMEOUT);
    close_rig(&rig);
}

static void a_stuck_reader_runs_into_the_write_timeout_even_while_held(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.write_timeout = GYRE_SEC(1)});
    pass(&rig, GYRE_SEC(10));
    gyre_conn_hold(rig.conn);
    write_stream(&rig, 8 * MIB);
    expect_expiry_within_two_seconds(&rig, GYRE_CLOSE_WRITE_TIMEOUT);
    expect_cut_stream(&rig, state);
    close_rig(&rig);
}

static void neither_input_nor_more_writes_renew_the_write_timeout(void **state) {
    struct rig rig;
    open_rig(&rig, state,
             (gyre_conn_options){.on_timeout = keep_twice, .write_timeout = GYRE_NEVER});
    write_stream(&rig, MIB);
    pass(&rig, GYRE_SEC(1000));
    gyre_conn_set_timeout(rig.conn, GYRE_TIMEOUT_WRITE, GYRE_SEC(1));
    for (int i = 0; i < 100 && rig.closes == 0; i++) {
        peer_send(&rig.peer, 1);
        write_stream(&rig, 1);
        pass(&rig, GYRE_MS(300));
    }
    assert_int_equal(rig.timeouts[GYRE_TIMEOUT_WRITE], 3);
    assert_true(rig.closed_at >= GYRE_SEC(1003));
    expect_close(&rig, GYRE_CLOSE_WRITE_TIMEOUT, -ETIMEDOUT);
    close_rig(&rig);
}

/* ---- Connecting ---- */

/* A listener whose backlog is full never answers. */
static void connecting_has_its_own_timeout_and_no_other(void **state) {
    gyre_address address;
    gyre_address unused;
    char text[GYRE_ADDRESS_TEXT_SIZE];
    int door = bound_socket(&address, transport_of(state));
    int filler = bound_socket(&unused, transport_of(state));
    require_ok(listen(door, 0));
    connect_socket(filler, &address);
    gyre_address_format(text, &address);
    for (int changed = 0; changed <= 1; changed++) {
        struct rig rig = {.loop = new_loop(GYRE_CLOCK_VIRTUAL), .peer.fd = -1};
        gyre_conn_options options = recorded(
            &rig, (gyre_conn_options){.idle_timeout = 1, .read_timeout = 1, .write_timeout = 1});
        require_ok(gyre_connect(&rig.conn, rig.loop, text, &options));
        lend_stream(&rig, 10);
        pass(&rig, GYRE_SEC(20));
        if (changed) {
            gyre_conn_set_timeout(rig.conn, GYRE_TIMEOUT_CONNECT, GYRE_SEC(15));
        }
        expect_close_at(&rig, GYRE_SEC(changed ? 35 : 30), GYRE_CLOSE_CONNECT_TIMEOUT);
        assert_int_equal(rig.opens, 0);
        assert_int_equal(rig.loans_cancelled, 1);
        close_rig(&rig);
    }
    close(filler);
    close(door);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(by_default_a_quiet_connection_has_no_timer),
        OVER_BOTH(idle_is_renewed_by_bytes_either_way),
        OVER_BOTH(a_heartbeat_runs_on_read_which_only_input_renews),
        OVER(UNIX, on_timeout_restarts_the_idle_period),
        OVER_BOTH(a_pause_suspends_idle_and_read_and_restarts_them),
        OVER_BOTH(so_does_a_hold),
        OVER(UNIX, read_does_not_run_while_throttled),
        OVER_BOTH(a_peer_that_goes_quiet_after_fin_is_reaped_in_a_minute),
        OVER_BOTH(nothing_renews_or_excuses_the_deadline),
        OVER(UNIX, set_timeout_lengthens_shortens_and_turns_off),
        OVER_BOTH(a_steady_reader_of_a_large_reply_is_not_idle),
        OVER_BOTH(output_leaving_the_kernel_is_progress),
        OVER(UNIX, the_end_of_a_backlog_is_progress_too),
        OVER_BOTH(a_stuck_reader_runs_into_the_write_timeout_even_while_held),
        OVER_BOTH(neither_input_nor_more_writes_renew_the_write_timeout),
        OVER(TCP, connecting_has_its_own_timeout_and_no_other),
    };
    choose_codec();
    return RUN_SUITE(tests);
}
