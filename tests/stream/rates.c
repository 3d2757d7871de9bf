/* Minimum data rates. */
#include "stream/many.h"

#include <errno.h>

/* The peer sends so much each second, until the connection closes or the time is up. */
static void send_steadily(struct rig *rig, size_t each_second, int seconds) {
    for (int i = 0; i < seconds && rig->closes == 0; i++) {
        feed(rig, each_second);
        pass(rig, GYRE_SEC(1));
    }
}

static void read_steadily(struct rig *rig, size_t each_second, int seconds) {
    for (int i = 0; i < 10 * seconds && rig->closes == 0; i++) {
        if (gyre_conn_output_size(rig->conn) < MIB) {
            write_stream(rig, MIB);
        }
        peer_receive(&rig->peer, each_second / 10);
        pass(rig, GYRE_MS(100));
    }
}

static void a_trickle_that_renews_the_read_timeout_is_out_after_the_grace(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.read_timeout = GYRE_SEC(2), .min_read_rate = 240});
    send_steadily(&rig, 1, 60);
    expect_close(&rig, GYRE_CLOSE_TOO_SLOW, -ETIMEDOUT);
    assert_in_range(rig.closed_at, GYRE_SEC(5), GYRE_MS(5100));
    close_rig(&rig);
}

static void a_sender_at_the_rate_stays_and_earlier_speed_buys_no_time(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.min_read_rate = 240});
    send_steadily(&rig, 240, 100);
    send_steadily(&rig, MIB, 1);
    assert_int_equal(rig.closes, 0);
    assert_int_equal(stats_of(rig.loop).timers_pending, 1);
    send_steadily(&rig, 120, 60);
    expect_close(&rig, GYRE_CLOSE_TOO_SLOW, -ETIMEDOUT);
    assert_in_range(rig.closed_at, GYRE_SEC(108), GYRE_SEC(111));
    close_rig(&rig);
}

static void the_read_rate_does_not_run_while_held_or_paused(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.min_read_rate = 240, .rate_grace = GYRE_SEC(2)});
    gyre_conn_hold(rig.conn);
    pass(&rig, GYRE_SEC(100));
    gyre_conn_pause(rig.conn);
    gyre_conn_release(rig.conn);
    pass(&rig, GYRE_SEC(100));
    gyre_conn_resume(rig.conn);
    expect_close_at(&rig, GYRE_SEC(202), GYRE_CLOSE_TOO_SLOW);
    close_rig(&rig);
}

static void resume(gyre_conn *conn, void *data) {
    (void)data;
    gyre_conn_resume(conn);
}

static void release(gyre_conn *conn, void *data) {
    (void)data;
    gyre_conn_release(conn);
}

static size_t take_and_pause_for_a_moment(gyre_conn *conn, const void *bytes, size_t len) {
    bool holds = rig_of(conn)->offers % 2;
    (holds ? gyre_conn_hold : gyre_conn_pause)(conn);
    require_ok(gyre_conn_call_after(conn, GYRE_MS(100), holds ? release : resume, NULL, NULL));
    return take_all(conn, bytes, len);
}

static void a_pause_or_a_hold_is_no_fresh_start(void **state) {
    struct rig rig;
    open_rig(&rig, state,
             (gyre_conn_options){.on_data = take_and_pause_for_a_moment, .min_read_rate = 240});
    send_steadily(&rig, 1, 60);
    expect_close(&rig, GYRE_CLOSE_TOO_SLOW, -ETIMEDOUT);
    assert_in_range(rig.closed_at, GYRE_MS(5600), GYRE_MS(5700)); /* the grace, and six pauses */
    close_rig(&rig);
}

static void peers_that_wait_to_be_read_are_kept_and_cost_few_timers(void **state) {
    static struct rig rigs[300];
    const size_t each = 100 * KIB;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        join_rig(&rigs[i], loop, transport_of(state),
                 (gyre_conn_options){.min_read_rate = 100 * MIB, .rate_grace = GYRE_MS(200)});
        require(peer_send(&rigs[i].peer, each) == each);
        peer_shutdown(&rigs[i].peer);
    }
    real_sleep(GYRE_MS(300));
    gyre_ns start = real_now();
    STEP_UNTIL(loop, stats_of(loop).connections == 0);
    assert_int_equal(stats_of(loop).closes[GYRE_CLOSE_DONE], COUNT_OF(rigs));
    uint64_t looks = 3 + (uint64_t)((real_now() - start) / GYRE_MS(25));
    assert_in_range(stats_of(loop).timers_fired, 0, looks * COUNT_OF(rigs));
    close_rigs(rigs, COUNT_OF(rigs));
}

static bool forgive_once(gyre_conn *conn, gyre_timeout which) {
    return ++rig_of(conn)->timeouts[which] == 1;
}

static void on_timeout_can_grant_another_grace(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.min_read_rate = 240, .on_timeout = forgive_once});
    expect_close_at(&rig, GYRE_SEC(10), GYRE_CLOSE_TOO_SLOW);
    assert_int_equal(rig.timeouts[GYRE_TIMEOUT_READ], 2);
    close_rig(&rig);
}

static void a_reader_that_renews_the_write_timeout_is_out_when_too_slow(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.min_write_rate = 500 * KIB});
    read_steadily(&rig, 100 * KIB, 60);
    expect_close(&rig, GYRE_CLOSE_TOO_SLOW, -ETIMEDOUT);
    assert_in_range(rig.closed_at, GYRE_SEC(5), GYRE_SEC(10));
    expect_cut_stream(&rig, state);
    close_rig(&rig);
}

static void a_reader_above_the_rate_stays_however_coarse_its_progress(void **state) {
    struct rig rig;
    open_rig(&rig, state,
             (gyre_conn_options){.min_write_rate = 8 * KIB, .rate_grace = GYRE_SEC(1)});
    read_steadily(&rig, 10 * KIB, 200);
    assert_int_equal(rig.closes, 0);
    close_rig(&rig);
}

static void take_turns(gyre_loop *loop, int count) {
    for (int i = 0; i < count; i++) {
        require_ok(gyre_loop_step(loop, 0));
    }
}

/* More than one turn can serve, so some timers fire before their sockets are seen to have room. */
static void a_stall_of_the_loop_makes_no_reader_too_slow(void **state) {
    static struct rig rigs[400];
    const gyre_ns grace = GYRE_SEC(1);
    gyre_loop *loop = new_loop_with((gyre_loop_options){.max_buffered = SIZE_MAX});
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        join_rig(&rigs[i], loop, transport_of(state),
                 (gyre_conn_options){.min_write_rate = 100 * MIB, .rate_grace = grace});
        const int small = 4 * KIB;
        require_ok(
            setsockopt(gyre_conn_fd(rigs[i].conn), SOL_SOCKET, SO_SNDBUF, &small, sizeof small));
        lend_stream(&rigs[i], 64 * KIB);
    }
    take_turns(loop, 50);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        assert_in_range(peer_receive(&rigs[i].peer, SIZE_MAX), 1, 16 * KIB);
    }
    real_sleep(grace + GYRE_MS(50));
    take_turns(loop, 50);
    assert_int_equal(stats_of(loop).connections, COUNT_OF(rigs));
    close_rigs(rigs, COUNT_OF(rigs));
}

static void having_little_to_say_is_not_the_readers_fault(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.min_write_rate = MIB});
    for (int i = 0; i < 50; i++) {
        write_stream(&rig, 1);
        pass(&rig, GYRE_MS(990));
        peer_receive(&rig.peer, SIZE_MAX);
    }
    read_steadily(&rig, 0, 4);
    assert_int_equal(rig.closes, 0);
    close_rig(&rig);
}

static void in_a_crowd_only_the_tricklers_are_out(void **state) {
    static struct rig rigs[2000];
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(0), state,
              (gyre_conn_options){.min_read_rate = 240});
    for (int second = 0; second < 6; second++) {
        for (size_t i = 0; i < COUNT_OF(rigs); i++) {
            peer_send(&rigs[i].peer, i % 2 ? 1 : 250);
        }
        pass(rigs, GYRE_SEC(1));
    }
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        assert_int_equal(rigs[i].closes, i % 2);
    }
    close_rigs(rigs, COUNT_OF(rigs));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(a_trickle_that_renews_the_read_timeout_is_out_after_the_grace),
        OVER_BOTH(a_sender_at_the_rate_stays_and_earlier_speed_buys_no_time),
        OVER(UNIX, the_read_rate_does_not_run_while_held_or_paused),
        OVER(UNIX, a_pause_or_a_hold_is_no_fresh_start),
        OVER(UNIX, peers_that_wait_to_be_read_are_kept_and_cost_few_timers),
        OVER(UNIX, on_timeout_can_grant_another_grace),
        OVER_BOTH(a_reader_that_renews_the_write_timeout_is_out_when_too_slow),
        OVER_BOTH(a_reader_above_the_rate_stays_however_coarse_its_progress),
        OVER(UNIX, a_stall_of_the_loop_makes_no_reader_too_slow),
        OVER_BOTH(having_little_to_say_is_not_the_readers_fault),
        OVER(UNIX, in_a_crowd_only_the_tricklers_are_out),
    };
    return RUN_SUITE(tests);
}
