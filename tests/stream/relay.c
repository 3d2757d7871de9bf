/* The relay, between rigs[0] and rigs[1]. */
#include "io/relay/splice.h"
#include "stream/many.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

static struct rig rigs[2];
static struct peer *const left = &rigs[0].peer;
static struct peer *const right = &rigs[1].peer;

static bool splices(const gyre_conn *conn) {
    return gyre__conn_handler(conn)->reads_itself;
}

static void open_relay(void **state, size_t max_buffered, gyre_conn_options options) {
    join_rigs(rigs, 2, new_limited_loop(max_buffered), state, options);
    require_ok(gyre_conn_relay(rigs[0].conn, rigs[1].conn));
}

/* Returns the most descriptors that were open meanwhile, beyond those at the start. */
static size_t pump(struct peer *from, struct peer *to, size_t len) {
    size_t end = from->sent + len;
    size_t before = count_open_fds();
    size_t most = before;
    for (gyre_ns limit = real_now() + GYRE_SEC(30); to->received < end;) {
        require(real_now() < limit);
        peer_send(from, end - from->sent);
        require_ok(gyre_loop_step(rigs->loop, 0));
        peer_receive(to, SIZE_MAX);
        size_t open = count_open_fds();
        most = open > most ? open : most;
    }
    return most - before;
}

/* TCP can refuse a send for a moment while it waits for an ACK, before anything has backed up. */
static void fill_up(struct peer *from) {
    STEP_UNTIL(rigs->loop, (pass(rigs, 0),
                            peer_send(from, MIB) == 0 && stats_of(rigs->loop).bytes_buffered > 0));
}

static void both_directions_flow_and_half_close_by_themselves(void **state) {
    open_relay(state, 0, (gyre_conn_options){.on_eof = note_eof});
    pump(left, right, 100);
    pump(right, left, 8 * MIB);
    pump(left, right, 8 * MIB);
    peer_shutdown(left);
    STEP_UNTIL(rigs->loop, peer_reaches_end(right));
    pump(right, left, 3 * MIB);
    peer_shutdown(right);
    STEP_UNTIL(rigs->loop, peer_reaches_end(left));
    for (size_t i = 0; i < 2; i++) {
        expect_close(&rigs[i], GYRE_CLOSE_DONE, 0);
        assert_int_equal(rigs[i].peer.error, 0);
        assert_int_equal(rigs[i].offers + rigs[i].eofs + rigs[i].drains, 0);
    }
    assert_int_equal(stats_of(rigs->loop).bytes_received, 19 * MIB + 100);
    assert_int_equal(stats_of(rigs->loop).bytes_sent, 19 * MIB + 100);
    close_rigs(rigs, 2);
}

static void only_bulk_is_spliced_and_an_idle_relay_holds_no_pipe(void **state) {
    open_relay(state, 0, (gyre_conn_options){0});
    size_t idle = count_open_fds();
    for (int i = 0; i < 20; i++) {
        assert_int_equal(pump(left, right, 1000), 0);
    }
    assert_in_range(pump(left, right, 8 * MIB), 2, 4);
    pass(rigs, GYRE_SEC(1));
    assert_int_equal(count_open_fds(), idle);
    expect_rest(rigs->loop);
    pump(left, right, 10);
    close_rigs(rigs, 2);
}

static void only_a_run_of_small_pieces_ends_the_splicing(void **state) {
    open_relay(state, 0, (gyre_conn_options){0});
    pump(left, right, MIB);
    while (!splices(rigs[0].conn)) {
        require(left->sent < 2 * MIB);
        pump(left, right, 32 * KIB);
    }
    for (int i = 0; i < 10; i++) {
        pump(left, right, 32 * KIB);
        pump(left, right, 200);
        assert_true(splices(rigs[0].conn));
    }
    for (int i = 0; i < 3; i++) {
        pump(left, right, 200);
    }
    assert_false(splices(rigs[0].conn));
    close_rigs(rigs, 2);
}

static void without_descriptors_for_a_pipe_it_copies(void **state) {
    open_relay(state, 0, (gyre_conn_options){0});
    struct rlimit limit;
    require_ok(getrlimit(RLIMIT_NOFILE, &limit));
    int lowest_free = dup(0);
    close(lowest_free);
    require_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free + 1, limit.rlim_max}));
    size_t pipes = pump(left, right, 4 * MIB);
    require_ok(setrlimit(RLIMIT_NOFILE, &limit));
    assert_int_equal(pipes, 0);
    close_rigs(rigs, 2);
}

static void kept_input_and_an_earlier_eof_go_first(void **state) {
    join_rigs(rigs, 2, new_limited_loop(0), state,
              (gyre_conn_options){.on_data = take_tens, .on_eof = note_eof});
    feed(&rigs[0], 27);
    peer_shutdown(left);
    STEP_UNTIL(rigs->loop, rigs[0].eofs == 1);
    gyre_conn_pause(rigs[0].conn);
    write_stream(&rigs[1], 20);
    require_ok(gyre_conn_relay(rigs[0].conn, rigs[1].conn));
    STEP_UNTIL(rigs->loop, peer_reaches_end(right));
    assert_int_equal(right->received, 27);
    close_rigs(rigs, 2);
}

static void a_sink_that_does_not_read_holds_the_source_up(void **state) {
    open_relay(state, 0, (gyre_conn_options){.read_timeout = GYRE_SEC(5)});
    gyre_conn_set_timeout(rigs[1].conn, GYRE_TIMEOUT_READ, GYRE_NEVER);
    fill_up(left);
    assert_in_range(stats_of(rigs->loop).bytes_buffered, 1, MIB + 64 * KIB);
    expect_rest(rigs->loop);
    pass(rigs, GYRE_SEC(30));
    assert_int_equal(rigs[0].closes, 0);
    pump(right, left, MIB);
    pump(left, right, MIB);
    close_rigs(rigs, 2);
}

static void small_limits_only_slow_it_down(void **state) {
    open_relay(state, 3000, (gyre_conn_options){.max_output = 5000});
    assert_int_equal(pump(left, right, MIB), 0);
    close_rigs(rigs, 2);
}

static void a_reset_of_one_side_resets_the_other(void **state) {
    void (*previous)(int) = signal(SIGPIPE, SIG_DFL);
    open_relay(state, 0, (gyre_conn_options){0});
    fill_up(left);
    peer_reset(right);
    expect_close(&rigs[0], GYRE_CLOSE_ABORTED, 0);
    assert_int_equal(rigs[1].reason, GYRE_CLOSE_ERROR);
    assert_int_equal(stats_of(rigs->loop).bytes_buffered, 0);
    close_rigs(rigs, 2);
    (void)signal(SIGPIPE, previous);
}

static void bytes_left_in_a_pipe_never_reach_another_relay(void **state) {
    open_relay(state, 0, (gyre_conn_options){0});
    gyre_loop *loop = rigs->loop;
    fill_up(left);
    gyre_conn_abort(rigs[1].conn);
    pass(rigs, 0);
    peer_close(left);
    peer_close(right);
    join_rigs(rigs, 2, loop, state, (gyre_conn_options){0});
    require_ok(gyre_conn_relay(rigs[0].conn, rigs[1].conn));
    pump(left, right, 4 * MIB);
    close_rigs(rigs, 2);
}

static void a_stalled_sink_times_out_and_takes_the_source_with_it(void **state) {
    open_relay(state, 0, (gyre_conn_options){.write_timeout = GYRE_SEC(5)});
    fill_up(left);
    pass(rigs, GYRE_SEC(15));
    expect_close(&rigs[1], GYRE_CLOSE_WRITE_TIMEOUT, -ETIMEDOUT);
    expect_close(&rigs[0], GYRE_CLOSE_ABORTED, 0);
    close_rigs(rigs, 2);
}

static void a_close_or_an_idle_timeout_closes_the_other_side_whole(void **state) {
    for (int idles = 0; idles <= 1; idles++) {
        open_relay(state, 0, (gyre_conn_options){0});
        gyre_conn_set_timeout(rigs[0].conn, GYRE_TIMEOUT_IDLE, GYRE_SEC(1));
        feed(&rigs[0], 50 * KIB);
        if (!idles) {
            gyre_conn_close(rigs[0].conn);
        }
        pass(rigs, GYRE_SEC(2));
        rigs[1].written = left->sent;
        expect_whole_stream(&rigs[1]);
        peer_close(right);
        expect_close(&rigs[1], GYRE_CLOSE_DONE, 0);
        close_rigs(rigs, 2);
    }
}

static void a_side_that_is_still_connecting_gets_everything(void **state) {
    gyre_address address;
    char text[GYRE_ADDRESS_TEXT_SIZE];
    int door = bound_socket(&address, transport_of(state));
    require_ok(listen(door, 1));
    join_rigs(rigs, 1, new_limited_loop(0), state, (gyre_conn_options){.on_data = take_none});
    feed(&rigs[0], 100 * KIB);
    rigs[1] = (struct rig){.loop = rigs->loop};
    gyre_conn_options options = recorded(&rigs[1], (gyre_conn_options){0});
    require_ok(
        gyre_connect(&rigs[1].conn, rigs->loop, gyre_address_format(text, &address), &options));
    require_ok(gyre_conn_relay(rigs[0].conn, rigs[1].conn));
    STEP_UNTIL(rigs->loop, rigs[1].opens == 1);
    right->fd = accept(door, NULL, NULL);
    pump(left, right, MIB);
    close_rigs(rigs, 2);
    assert_int_equal(rigs[0].reason, GYRE_CLOSE_LOOP_FREED);
    assert_int_equal(rigs[1].reason, GYRE_CLOSE_LOOP_FREED);
    close(door);
}

static void what_cannot_be_joined_is_refused(void **state) {
    struct rig others[2];
    struct rig stranger;
    open_relay(state, 0, (gyre_conn_options){0});
    join_rigs(others, 2, rigs->loop, state, (gyre_conn_options){0});
    open_rig(&stranger, state, (gyre_conn_options){0});
    assert_int_equal(gyre_conn_relay(others[0].conn, others[0].conn), -EINVAL);
    assert_int_equal(gyre_conn_relay(others[0].conn, stranger.conn), -EINVAL);
    assert_int_equal(gyre_conn_relay(others[0].conn, rigs[0].conn), -EBUSY);
    gyre_conn_shutdown(others[1].conn);
    assert_int_equal(gyre_conn_relay(others[0].conn, others[1].conn), -EPIPE);
    close_rigs(rigs, 2);
    close_rig(&stranger);
    peer_close(&others[0].peer);
    peer_close(&others[1].peer);
}

static void a_crowd_of_relays_keeps_its_streams_apart(void **state) {
    static struct rig crowd[200];
    const size_t each = 600 * KIB;
    join_rigs(crowd, COUNT_OF(crowd), new_limited_loop(8 * MIB), state, (gyre_conn_options){0});
    for (size_t i = 0; i < COUNT_OF(crowd); i += 2) {
        require_ok(gyre_conn_relay(crowd[i].conn, crowd[i + 1].conn));
        crowd[i].peer.sent = crowd[i + 1].peer.received = i;
    }
    uint64_t random = test_seed();
    gyre_ns limit = real_now() + GYRE_SEC(60);
    for (size_t done = 0; done < COUNT_OF(crowd) / 2;) {
        require(real_now() < limit);
        done = 0;
        for (size_t i = 0; i < COUNT_OF(crowd); i += 2) {
            peer_send(&crowd[i].peer, each - crowd[i].peer.sent);
            peer_receive(&crowd[i + 1].peer, (size_t)random_below(&random, 100 * KIB));
            done += crowd[i + 1].peer.received == each;
        }
        require_ok(gyre_loop_step(crowd->loop, 0));
        assert_in_range(stats_of(crowd->loop).bytes_buffered, 0, 24 * MIB);
    }
    close_rigs(crowd, COUNT_OF(crowd));
}

/* Every relay always has more to pass on, until the last of them has passed on 2 MiB. */
static void a_crowd_of_bulk_keeps_to_the_budget_of_a_turn_and_starves_nobody(void **state) {
    static struct rig crowd[80];
    join_rigs(crowd, COUNT_OF(crowd), new_limited_loop(0), state, (gyre_conn_options){0});
    for (size_t i = 0; i < COUNT_OF(crowd); i += 2) {
        require_ok(gyre_conn_relay(crowd[i].conn, crowd[i + 1].conn));
    }
    size_t most_splicing = 0;
    gyre_ns limit = real_now() + GYRE_SEC(60);
    for (size_t done = 0; done < COUNT_OF(crowd) / 2;) {
        require(real_now() < limit);
        uint64_t before = stats_of(crowd->loop).bytes_received;
        require_ok(gyre_loop_step(crowd->loop, 0));
        assert_in_range(stats_of(crowd->loop).bytes_received - before, 0, 320 * KIB + MIB);
        size_t splicing = done = 0;
        for (size_t i = 0; i < COUNT_OF(crowd); i += 2) {
            peer_send(&crowd[i].peer, 128 * KIB);
            peer_receive(&crowd[i + 1].peer, SIZE_MAX);
            done += crowd[i + 1].peer.received >= 2 * MIB;
            splicing += splices(crowd[i].conn);
        }
        most_splicing = splicing > most_splicing ? splicing : most_splicing;
    }
    assert_in_range(most_splicing, COUNT_OF(crowd) / 4, COUNT_OF(crowd) / 2);
    close_rigs(crowd, COUNT_OF(crowd));
}

static void expect_two_resets(void) {
    gyre_loop_free(rigs->loop);
    for (size_t i = 0; i < 2; i++) {
        assert_true(peer_reaches_end(&rigs[i].peer) && rigs[i].peer.error == ECONNRESET);
        peer_close(&rigs[i].peer);
    }
}

static void any_other_ending_resets_both_sides(void **state) {
    for (int frees = 0; frees <= 1; frees++) {
        open_relay(state, 0, (gyre_conn_options){0});
        pump(left, right, 1000);
        if (!frees) {
            gyre_conn_set_timeout(rigs[1].conn, GYRE_TIMEOUT_DEADLINE, 0);
            pass(rigs, 0);
        }
        expect_two_resets();
    }
}

static void a_side_that_sends_too_slowly_resets_both(void **state) {
    open_relay(state, 0, (gyre_conn_options){.min_read_rate = 240});
    pump(left, right, 10);
    pass(rigs, GYRE_SEC(60));
    assert_true(rigs[0].reason == GYRE_CLOSE_TOO_SLOW || rigs[1].reason == GYRE_CLOSE_TOO_SLOW);
    expect_two_resets();
}

static void a_relay_is_never_between_requests(void **state) {
    open_relay(state, 0, (gyre_conn_options){0});
    pump(left, right, 10);
    gyre_conn_close_when_idle(rigs[0].conn);
    pass(rigs, GYRE_SEC(10));
    pump(right, left, MIB);
    close_rigs(rigs, 2);
}

static void a_side_is_not_idle_while_the_far_peer_reads_its_upload(void **state) {
    open_relay(state, 0, (gyre_conn_options){0});
    gyre_conn_set_timeout(rigs[0].conn, GYRE_TIMEOUT_IDLE, GYRE_SEC(3));
    for (int i = 0; i < 6; i++) {
        feed(&rigs[0], 32 * KIB);
        pass(rigs, 0);
    }
    while (right->received < left->sent) {
        pass(rigs, GYRE_SEC(1));
        assert_int_equal(rigs[0].closes, 0);
        peer_receive(right, 32 * KIB);
    }
    pump(right, left, 10);
    close_rigs(rigs, 2);
}

static size_t reply_at_length_and_relay(gyre_conn *conn, const void *bytes, size_t len) {
    write_stream(rig_of(conn), 8 * MIB);
    require_ok(gyre_conn_relay(rigs[0].conn, rigs[1].conn));
    return take(conn, bytes, len, 0);
}

static void a_relay_begun_in_on_data_is_not_throttled(void **state) {
    join_rigs(rigs, 2, new_limited_loop(0), state,
              (gyre_conn_options){.on_data = reply_at_length_and_relay});
    pump(left, right, 100);
    close_rigs(rigs, 2);
}

static void stalled_relays_starve_no_other_and_hold_few_pipes(void **state) {
    static struct rig stalled[200];
    for (size_t limit = 0; limit <= MIB; limit += MIB) {
        open_relay(state, limit, (gyre_conn_options){0});
        join_rigs(stalled, COUNT_OF(stalled), rigs->loop, state, (gyre_conn_options){0});
        size_t fds = count_open_fds();
        for (size_t i = 0; i < COUNT_OF(stalled); i += 2) {
            require_ok(gyre_conn_relay(stalled[i].conn, stalled[i + 1].conn));
            fill_up(&stalled[i].peer);
        }
        assert_in_range(count_open_fds() - fds, 0, 2 * 16);
        pump(left, right, 200 * KIB);
        close_rigs(stalled, COUNT_OF(stalled));
        peer_close(left);
        peer_close(right);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(both_directions_flow_and_half_close_by_themselves),
        OVER_BOTH(only_bulk_is_spliced_and_an_idle_relay_holds_no_pipe),
        OVER(TCP, only_a_run_of_small_pieces_ends_the_splicing),
        OVER(TCP, without_descriptors_for_a_pipe_it_copies),
        OVER_BOTH(kept_input_and_an_earlier_eof_go_first),
        OVER_BOTH(a_sink_that_does_not_read_holds_the_source_up),
        OVER(UNIX, small_limits_only_slow_it_down),
        OVER_BOTH(a_reset_of_one_side_resets_the_other),
        OVER_BOTH(bytes_left_in_a_pipe_never_reach_another_relay),
        OVER_BOTH(a_stalled_sink_times_out_and_takes_the_source_with_it),
        OVER_BOTH(a_close_or_an_idle_timeout_closes_the_other_side_whole),
        OVER_BOTH(a_side_that_is_still_connecting_gets_everything),
        OVER(UNIX, what_cannot_be_joined_is_refused),
        OVER_BOTH(a_crowd_of_relays_keeps_its_streams_apart),
        OVER_BOTH(a_crowd_of_bulk_keeps_to_the_budget_of_a_turn_and_starves_nobody),
        OVER(TCP, any_other_ending_resets_both_sides),
        OVER(TCP, a_side_that_sends_too_slowly_resets_both),
        OVER(UNIX, a_relay_is_never_between_requests),
        OVER(UNIX, a_side_is_not_idle_while_the_far_peer_reads_its_upload),
        OVER(UNIX, a_relay_begun_in_on_data_is_not_throttled),
        OVER(UNIX, stalled_relays_starve_no_other_and_hold_few_pipes),
    };
    return RUN_SUITE(tests);
}
