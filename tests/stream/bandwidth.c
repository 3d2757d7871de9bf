/* Bandwidth limits: of one connection and shared, in both directions. */
#include "stream/many.h"

#include <errno.h>
#include <unistd.h>

#define STEP GYRE_MS(10)

enum {
    RATE = 1000 * 1000
};

static void assert_near(size_t value, size_t expected, size_t percent) {
    assert_in_range(value, expected - expected / 100 * percent,
                    expected + expected / 100 * percent);
}

static void refill(gyre_conn *conn) {
    lend_stream(rig_of(conn), 512 * KIB);
}

/* The peers read all that they get, and if `sends`, send all that they can. */
static void run_for(struct rig *rigs, size_t count, gyre_ns length, bool sends) {
    for (gyre_ns end = gyre_loop_now(rigs->loop) + length; gyre_loop_now(rigs->loop) < end;) {
        for (size_t i = 0; i < count; i++) {
            peer_send(&rigs[i].peer, sends ? 64 * KIB : 0);
        }
        pass(rigs, STEP);
        for (size_t i = 0; i < count; i++) {
            peer_receive(&rigs[i].peer, SIZE_MAX);
        }
    }
}

static gyre_bucket *new_bucket(uint64_t rate) {
    gyre_bucket *bucket;
    require_ok(gyre_bucket_new(&bucket, rate, 0));
    return bucket;
}

/* ---- One connection ---- */

static void output_keeps_to_the_rate_after_one_burst(void **state) {
    struct rig rig;
    open_rig(&rig, state,
             (gyre_conn_options){.on_drain = refill, .write_bandwidth = {RATE, .burst = 50000}});
    pass(&rig, GYRE_SEC(100)); /* which saves up no more than the burst */
    refill(rig.conn);
    pass(&rig, 0);
    assert_in_range(gyre_conn_bytes_sent(rig.conn), 49999, 50000);
    assert_true(gyre_conn_congested(rig.conn));
    run_for(&rig, 1, GYRE_SEC(5), false);
    assert_near(gyre_conn_bytes_sent(rig.conn), 5 * RATE + 50000, 1);
    close_rig(&rig);
}

static void input_keeps_to_the_rate_and_waits_in_the_kernel(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.read_bandwidth.rate = RATE / 10});
    run_for(&rig, 1, GYRE_SEC(5), true);
    assert_near(rig.consumed, RATE / 2 + RATE / 100, 2);
    assert_int_equal(stats_of(rig.loop).bytes_buffered, 0);
    assert_in_range(stats_of(rig.loop).timers_fired, 1, 5 * 25);
    close_rig(&rig);
}

static size_t take_and_pause_once(gyre_conn *conn, const void *bytes, size_t len) {
    if (rig_of(conn)->consumed == 0) {
        gyre_conn_pause(conn);
    }
    return take_all(conn, bytes, len);
}

static void a_pause_saves_up_no_more_than_the_burst(void **state) {
    struct rig rig;
    open_rig(&rig, state,
             (gyre_conn_options){.on_data = take_and_pause_once,
                                 .read_bandwidth = {.rate = 1000, .burst = 90000}});
    peer_send(&rig.peer, 90000);
    pass(&rig, GYRE_SEC(100));
    size_t before = rig.consumed;
    assert_in_range(before, 1, 80000);
    gyre_conn_resume(rig.conn);
    for (int i = 0; i < 5; i++) {
        peer_send(&rig.peer, 90000);
        pass(&rig, 0);
    }
    assert_in_range(rig.consumed - before, 89000, 90000);
    close_rig(&rig);
}

static void a_file_is_limited_and_arrives_whole(void **state) {
    struct rig rig;
    int file = open_stream_file();
    open_rig(&rig, state, (gyre_conn_options){.write_bandwidth.rate = RATE / 10});
    require_ok(
        gyre_conn_write_pieces(rig.conn, &(gyre_piece){GYRE_PIECE_FILE, file, .len = 500000}, 1));
    rig.written = 500000;
    gyre_conn_close(rig.conn);
    STEP_UNTIL(rig.loop, (pass(&rig, STEP), peer_reaches_end(&rig.peer)));
    assert_true(gyre_loop_now(rig.loop) >= GYRE_MS(4900));
    expect_whole_stream(&rig);
    close_rig(&rig);
    close(file);
}

static void a_relay_is_limited_on_either_side(void **state) {
    for (size_t side = 0; side < 2; side++) {
        struct rig rigs[2];
        gyre_conn_options options;
        join_rigs(rigs, 2, new_limited_loop(0), state, (gyre_conn_options){0});
        require_ok(gyre_conn_relay(rigs[0].conn, rigs[1].conn));
        gyre_conn_get_options(&options, rigs[side].conn);
        (side == 0 ? &options.read_bandwidth : &options.write_bandwidth)->rate = RATE;
        require_ok(gyre_conn_set_options(rigs[side].conn, &options));
        run_for(rigs, 2, GYRE_SEC(2), true);
        assert_near(rigs[1].peer.received, 2 * RATE + RATE / 10, 5);
        assert_true(rigs[0].peer.received > 4 * RATE); /* the other direction is free */
        close_rigs(rigs, 2);
    }
}

static void lifting_the_limit_ends_the_wait(void **state) {
    struct rig rig;
    gyre_conn_options options;
    open_rig(&rig, state, (gyre_conn_options){.write_bandwidth.rate = 1, .read_bandwidth.rate = 1});
    write_stream(&rig, 1000);
    require(peer_send(&rig.peer, 1000) == 1000);
    pass(&rig, 0);
    assert_int_equal(gyre_conn_bytes_sent(rig.conn) + rig.consumed, 2);
    gyre_conn_get_options(&options, rig.conn);
    options.read_bandwidth.rate = options.write_bandwidth.rate = 0;
    require_ok(gyre_conn_set_options(rig.conn, &options));
    STEP_UNTIL(rig.loop, gyre_conn_bytes_sent(rig.conn) + rig.consumed == 2000);
    close_rig(&rig);
}

static void an_ending_that_leaves_limited_output_resets(void **state) {
    struct rig rig;
    open_rig(&rig, state,
             (gyre_conn_options){.deadline = GYRE_SEC(1), .write_bandwidth.rate = 100});
    write_stream(&rig, 1000);
    gyre_conn_close(rig.conn);
    expect_close_at(&rig, GYRE_SEC(1), GYRE_CLOSE_DEADLINE);
    expect_cut_stream(&rig, state);
    close_rig(&rig);
}

/* ---- Timeouts ---- */

static const gyre_conn_options impatient = {
    .idle_timeout = GYRE_SEC(1),
    .read_timeout = GYRE_SEC(1),
    .write_timeout = GYRE_SEC(1),
    .rate_grace = GYRE_SEC(1),
    .min_read_rate = 100000,
    .min_write_rate = 100000,
};

/* Each waits five seconds for every turn. */
static void waiting_times_nobody_out(void **state) {
    static struct rig rigs[100];
    for (int reads = 0; reads <= 1; reads++) {
        gyre_conn_options options = impatient;
        gyre_bucket *bucket = new_bucket(20000);
        (reads ? &options.read_bandwidth : &options.write_bandwidth)->shared = bucket;
        join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(0), state, options);
        gyre_bucket_release(bucket);
        for (size_t i = 0; i < COUNT_OF(rigs); i++) {
            reads ? (void)peer_send(&rigs[i].peer, 30000) : write_stream(&rigs[i], 30000);
        }
        pass(rigs, GYRE_SEC(30));
        gyre_stats stats = stats_of(rigs->loop);
        assert_int_equal(stats.connections, COUNT_OF(rigs));
        assert_near((size_t)(stats.bytes_received + stats.bytes_sent), 30 * 20000, 1);
        close_rigs(rigs, COUNT_OF(rigs));
    }
}

static void say_goodbye(gyre_layer *layer) {
    gyre_layer_send(layer, stream_at(0), 10);
}

/* As TLS sends its close_notify. Nothing waits any more for a connection that has timed out. */
static void an_empty_bucket_does_not_turn_an_idle_timeout_into_a_reset(void **state) {
    static const gyre_filter polite = {.on_shutdown = say_goodbye};
    struct rig rigs[2];
    gyre_conn_options options = {.idle_timeout = GYRE_SEC(1), .filters = {&polite}};
    options.write_bandwidth.shared = new_bucket(1000);
    join_rigs(rigs, 2, new_limited_loop(0), state, options);
    gyre_bucket_release(options.write_bandwidth.shared);
    write_stream(&rigs[1], 100000);
    expect_close_at(rigs, GYRE_SEC(1), GYRE_CLOSE_IDLE_TIMEOUT);
    expect_peer_to_end_with(rigs, 0);
    assert_int_equal(rigs[0].peer.received, 10);
    close_rigs(rigs, 2);
}

static void a_reader_that_stalls_is_still_timed_out(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_drain = refill, .write_bandwidth.rate = RATE});
    refill(rig.conn);
    pass(&rig, GYRE_SEC(200));
    expect_close(&rig, GYRE_CLOSE_WRITE_TIMEOUT, -ETIMEDOUT);
    close_rig(&rig);
}

/* ---- Shared ---- */

static void connections_on_two_loops_share_evenly(void **state) {
    static struct rig rigs[20];
    const size_t few = 3;
    gyre_conn_options options = {.on_drain = refill, .write_bandwidth.shared = new_bucket(RATE)};
    join_rigs(rigs, few, new_limited_loop(0), state, options);
    join_rigs(rigs + few, COUNT_OF(rigs) - few, new_limited_loop(0), state, options);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        refill(rigs[i].conn);
    }
    for (int step = 0; step < 600; step++) {
        for (size_t i = 0; step == 100 && i < COUNT_OF(rigs); i++) {
            rigs[i].offered = rigs[i].peer.received; /* the first one has had the burst */
        }
        run_for(rigs, few, STEP, false);
        run_for(rigs + few, COUNT_OF(rigs) - few, STEP, false);
    }
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        assert_near(rigs[i].peer.received - rigs[i].offered, 5 * RATE / COUNT_OF(rigs), 10);
    }
    close_rigs(rigs, few);
    close_rigs(rigs + few, COUNT_OF(rigs) - few);
    gyre_bucket_release(options.write_bandwidth.shared);
}

static void what_the_limited_stalled_and_gone_do_not_use_goes_to_the_rest(void **state) {
    static struct rig rigs[50];
    gyre_conn_options options = {.on_drain = refill, .write_bandwidth.shared = new_bucket(RATE)};
    join_rigs(rigs + 1, COUNT_OF(rigs) - 1, new_limited_loop(0), state, options);
    options.write_bandwidth.rate = RATE / 10;
    join_rigs(rigs, 1, rigs[1].loop, state, options);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        refill(rigs[i].conn);
    }
    run_for(rigs, 2, GYRE_SEC(1), false);
    for (size_t i = 10; i < COUNT_OF(rigs); i++) {
        gyre_conn_abort(rigs[i].conn);
    }
    run_for(rigs, 2, GYRE_SEC(5), false);
    size_t before[] = {rigs[0].peer.received, rigs[1].peer.received};
    run_for(rigs, 2, GYRE_SEC(5), false);
    assert_near(rigs[0].peer.received - before[0], RATE / 2, 5);
    assert_near(rigs[1].peer.received - before[1], 9 * RATE / 2, 5);
    close_rigs(rigs, COUNT_OF(rigs));
    gyre_bucket_release(options.write_bandwidth.shared);
}

static void bad_limits_are_refused(void **state) {
    struct rig rig;
    gyre_bucket *bucket;
    assert_int_equal(gyre_bucket_new(&bucket, 0, 100), -EINVAL);
    open_rig(&rig, state, (gyre_conn_options){.write_bandwidth = {UINT64_MAX, UINT64_MAX, NULL}});
    int error = gyre_conn_set_options(rig.conn, &(gyre_conn_options){.read_bandwidth.burst = 1});
    assert_string_equal(gyre_strerror(error), "read_bandwidth.burst needs a rate beside it");
    write_stream(&rig, 4 * MIB);
    gyre_conn_close(rig.conn);
    expect_whole_stream(&rig);
    close_rig(&rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(output_keeps_to_the_rate_after_one_burst),
        OVER_BOTH(input_keeps_to_the_rate_and_waits_in_the_kernel),
        OVER(UNIX, a_pause_saves_up_no_more_than_the_burst),
        OVER_BOTH(a_file_is_limited_and_arrives_whole),
        OVER(UNIX, a_relay_is_limited_on_either_side),
        OVER(UNIX, lifting_the_limit_ends_the_wait),
        OVER(TCP, an_ending_that_leaves_limited_output_resets),
        OVER_BOTH(waiting_times_nobody_out),
        OVER(TCP, an_empty_bucket_does_not_turn_an_idle_timeout_into_a_reset),
        OVER_BOTH(a_reader_that_stalls_is_still_timed_out),
        OVER(UNIX, connections_on_two_loops_share_evenly),
        OVER(UNIX, what_the_limited_stalled_and_gone_do_not_use_goes_to_the_rest),
        OVER(UNIX, bad_limits_are_refused),
    };
    return RUN_SUITE(tests);
}
