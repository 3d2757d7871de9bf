/* Moving a connection to another loop. One thread steps both, so every moment can be staged. */
#include "stream/many.h"

#include <errno.h>
#include <unistd.h>

static gyre_loop *loops[2];
static struct rig rig;
static int arrivals, drain_notices, drains_over;

static void make_loops(void) {
    loops[0] = new_loop(GYRE_CLOCK_VIRTUAL);
    loops[1] = new_loop(GYRE_CLOCK_VIRTUAL);
    arrivals = drain_notices = drains_over = 0;
}

static void open_on_first(void **state, gyre_conn_options options) {
    make_loops();
    join_rig(&rig, loops[0], transport_of(state), options);
    pass(&rig, 0);
}

static void pass_on_both(gyre_ns amount) {
    for (size_t i = 0; i < 4; i++) {
        require(!loops[i % 2] || gyre_loop_advance(loops[i % 2], i < 2 ? 0 : amount) == 0);
    }
}

#define PASS_UNTIL(condition)                                                                      \
    for (gyre_ns limit_ = real_now() + GYRE_SEC(30); !(condition); pass_on_both(0)) {              \
        require(real_now() < limit_ && #condition);                                                \
    }

static void free_loop(size_t which) {
    gyre_loop_free(loops[which]);
    loops[which] = NULL;
}

static void close_all(void) {
    free_loop(0);
    free_loop(1);
    rig.loop = NULL;
    close_rig(&rig);
}

static void note_arrival(gyre_conn *conn) {
    require(gyre_conn_loop(conn) == rig.loop && conn == rig.conn);
    require(gyre_conn_find(rig.loop, gyre_conn_id(conn)) == conn);
    arrivals++;
}

/* The rig's loop becomes the one that the connection is heading for. */
static void move_over(gyre_conn *conn) {
    rig.loop = loops[gyre_conn_loop(conn) == loops[0]];
    require_ok(gyre_conn_move(conn, rig.loop, note_arrival));
}

/* ---- What goes along ---- */

static size_t echo_some_and_move(gyre_conn *conn, const void *bytes, size_t len) {
    require(gyre_conn_loop(conn) == rig.loop);
    size_t taken = echo(conn, bytes, lesser(len, 10000));
    move_over(conn);
    return taken;
}

static void a_move_in_every_on_data_loses_no_byte(void **state) {
    open_on_first(state, (gyre_conn_options){.on_data = echo_some_and_move});
    for (size_t size = 1; size <= 2 * MIB; size += size < 20 ? 1 : size) {
        size_t end = rig.peer.sent + size;
        PASS_UNTIL((peer_send(&rig.peer, end - rig.peer.sent), peer_receive(&rig.peer, 30 * KIB),
                    rig.peer.received == end));
    }
    peer_shutdown(&rig.peer);
    PASS_UNTIL(rig.closes > 0);
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    assert_int_equal(arrivals, rig.offers);
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(stats_of(loops[i]).connections + stats_of(loops[i]).bytes_buffered, 0);
    }
    close_all();
}

/* After short messages, io_uring keeps a receive armed, which takes more while it is cancelled. */
static void input_that_is_in_flight_goes_along(void **state) {
    open_on_first(state, (gyre_conn_options){0});
    for (int i = 0; i < 40; i++) {
        for (int message = 0; message < i % 10; message++) {
            feed(&rig, 10);
        }
        peer_send(&rig.peer, 100);
        move_over(rig.conn);
        peer_send(&rig.peer, 100);
        PASS_UNTIL(arrivals == i + 1 && rig.consumed == rig.peer.sent);
    }
    close_all();
}

static void every_kind_of_output_goes_along(void **state) {
    gyre_piece shared = {GYRE_PIECE_SHARED, .done = note_receipt};
    int file = open_stream_file();
    open_on_first(state, (gyre_conn_options){0});
    write_stream(&rig, 8 * MIB);
    lend_stream(&rig, 1000);
    require_ok(gyre_bytes_new(&shared.shared, stream_at(rig.written), 1000));
    const gyre_piece pieces[] = {
        shared,
        {GYRE_PIECE_FILE, file, .offset = stream_file_offset(rig.written + 1000), .len = MIB},
    };
    require_ok(gyre_conn_write_pieces(rig.conn, pieces, 2));
    rig.written += 1000 + MIB;
    gyre_bytes_release(shared.shared);
    pass(&rig, 0);
    uint64_t buffered = stats_of(loops[0]).bytes_buffered;
    move_over(rig.conn);
    gyre_conn_close(rig.conn);
    PASS_UNTIL(arrivals == 1);
    assert_int_equal(stats_of(loops[0]).bytes_buffered, 0);
    assert_in_range(stats_of(loops[1]).bytes_buffered, 2000, buffered);
    free_loop(0);
    expect_whole_stream(&rig);
    assert_int_equal(rig.loans_sent, 2);
    assert_int_equal(stats_of(loops[1]).bytes_buffered, 0);
    close_all();
    close(file);
}

static void shared_bytes_still_count_once(void **state) {
    struct rig others[10];
    gyre_piece piece = {.kind = GYRE_PIECE_SHARED};
    make_loops();
    join_rigs(others, COUNT_OF(others), loops[0], state, (gyre_conn_options){0});
    require_ok(gyre_bytes_new(&piece.shared, stream_at(0), MIB));
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        require_ok(gyre_conn_write_pieces(others[i].conn, &piece, 1));
        require_ok(gyre_conn_move(others[i].conn, loops[1], NULL));
        others[i].loop = loops[1];
    }
    gyre_bytes_release(piece.shared);
    PASS_UNTIL(stats_of(loops[1]).connections == COUNT_OF(others));
    assert_int_equal(stats_of(loops[0]).bytes_buffered, 0);
    assert_int_equal(stats_of(loops[1]).bytes_buffered, MIB);
    free_loop(0);
    close_rigs(others, COUNT_OF(others));
}

static void note_call_on_arrival(gyre_conn *conn, void *data) {
    require(arrivals == 1 && (size_t)rig.calls == *(const size_t *)data);
    note_call(conn, &rig);
}

static void timeouts_calls_holds_and_pauses_go_along(void **state) {
    static size_t order[] = {0, 1, 2};
    open_on_first(state,
                  (gyre_conn_options){.deadline = GYRE_SEC(20), .idle_timeout = GYRE_SEC(5)});
    pass_on_both(GYRE_SEC(4));
    uint64_t id = gyre_conn_id(rig.conn);
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        gyre_ns delay = i == 0 ? 0 : GYRE_SEC(3);
        require_ok(gyre_conn_call_after(rig.conn, delay, note_call_on_arrival, &order[i], NULL));
    }
    gyre_conn_hold(rig.conn);
    gyre_conn_add_pause(rig.conn, 4);
    peer_send(&rig.peer, 10);
    move_over(rig.conn);
    assert_null(gyre_conn_find(loops[0], id));
    pass_on_both(GYRE_SEC(2));
    assert_int_equal(rig.calls, 1);
    assert_null(gyre_conn_find(loops[1], id));
    pass_on_both(GYRE_SEC(1));
    assert_int_equal(rig.calls, 3);
    assert_int_equal(rig.consumed, 0);
    gyre_conn_remove_pause(rig.conn, 4);
    expect_close_at(&rig, GYRE_SEC(20), GYRE_CLOSE_DEADLINE);
    assert_int_equal(rig.consumed, 10);
    assert_false(gyre_loop_alive(loops[0]));
    close_all();
}

static void calls_that_fall_due_on_the_way_keep_their_order(void **state) {
    static size_t order[] = {4, 0, 5, 2, 1, 6, 3};
    open_on_first(state, (gyre_conn_options){0});
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        gyre_ns delay = GYRE_MS(100) * (gyre_ns)(1 + (order[i] == 5 ? 4 : order[i]));
        require_ok(gyre_conn_call_after(rig.conn, delay, note_call_on_arrival, &order[i], NULL));
    }
    move_over(rig.conn);
    require_ok(gyre_loop_advance(loops[1], GYRE_SEC(1)));
    PASS_UNTIL(rig.calls == COUNT_OF(order));
    close_all();
}

static void a_wait_for_bandwidth_goes_along(void **state) {
    gyre_conn_options options = {0};
    require_ok(gyre_bucket_new(&options.write_bandwidth.shared, 10000, 0));
    open_on_first(state, options);
    gyre_bucket_release(options.write_bandwidth.shared);
    write_stream(&rig, MIB);
    for (int i = 0; i < 100; i++) {
        move_over(rig.conn);
        pass_on_both(0);
        pass_on_both(GYRE_MS(30));
    }
    assert_in_range(gyre_conn_bytes_sent(rig.conn), 30000, 31000);
    close_all();
}

static void move_on_open(gyre_conn *conn) {
    rig.opens++;
    move_over(conn);
}

static void note_ready_on_arrival(gyre_conn *conn) {
    require(arrivals == 1 && gyre_conn_loop(conn) == loops[1]);
    rig.readies++;
}

static void a_move_in_on_open_leaves_on_ready_to_the_new_loop(void **state) {
    open_on_first(state,
                  (gyre_conn_options){.on_open = move_on_open, .on_ready = note_ready_on_arrival});
    PASS_UNTIL(rig.readies == 1);
    assert_int_equal(rig.opens, 1);
    close_all();
}

static void input_and_then_a_reset_arrive_on_the_new_loop(void **state) {
    open_on_first(state, (gyre_conn_options){0});
    move_over(rig.conn);
    peer_send(&rig.peer, 100);
    peer_reset(&rig.peer);
    PASS_UNTIL(rig.closes > 0);
    expect_close(&rig, GYRE_CLOSE_ERROR, -ECONNRESET);
    assert_int_equal(rig.consumed, 100);
    assert_int_equal(arrivals, 1);
    close_all();
}

/* ---- Moves that do not happen ---- */

static void on_close_runs_once_whichever_loop_ends_when(void **state) {
    for (size_t which = 0; which < 4; which++) {
        open_on_first(state, (gyre_conn_options){.on_data = take_none});
        feed(&rig, 10);
        write_stream(&rig, 10);
        lend_stream(&rig, 10);
        require_ok(gyre_conn_call_after(rig.conn, GYRE_SEC(1), note_call, &rig, note_release));
        move_over(rig.conn);
        bool has_left = which >= 2;
        STEP_UNTIL(loops[0], !has_left || stats_of(loops[0]).connections == 0);
        free_loop(which % 2);
        pass_on_both(0);
        bool arrives = which == 2;
        assert_int_equal(arrivals, arrives);
        assert_int_equal(rig.closes + rig.releases + rig.loans_cancelled, arrives ? 0 : 3);
        if (!arrives) {
            assert_int_equal(rig.reason, GYRE_CLOSE_LOOP_FREED);
            assert_true(peer_reaches_end(&rig.peer) && rig.peer.error == ECONNRESET);
        }
        close_all();
    }
}

static void an_abort_ends_it_where_it_is(void **state) {
    open_on_first(state, (gyre_conn_options){0});
    move_over(rig.conn);
    gyre_conn_abort(rig.conn);
    STEP_UNTIL(loops[0], rig.closes == 1);
    pass_on_both(0);
    assert_int_equal(arrivals, 0);
    close_all();
}

static void what_cannot_move_is_refused_and_goes_on(void **state) {
    struct rig others[3];
    gyre_conn *dialling;
    gyre_loop *real = new_loop(GYRE_CLOCK_MONOTONIC);
    open_on_first(state, (gyre_conn_options){0});
    join_rigs(others, 3, loops[0], state, (gyre_conn_options){0});
    require_ok(gyre_conn_relay(others[0].conn, others[1].conn));
    require_ok(
        gyre_connect(&dialling, loops[0], "unix:@gyre-never-dialled", &(gyre_conn_options){0}));
    assert_int_equal(gyre_conn_move(dialling, loops[1], NULL), -EBUSY);
    gyre_conn_abort(dialling);
    assert_int_equal(gyre_conn_move(others[0].conn, loops[1], NULL), -EBUSY);
    assert_int_equal(gyre_conn_move(rig.conn, real, NULL), -EINVAL);
    assert_int_equal(gyre_conn_move(rig.conn, NULL, NULL), -EINVAL);
    feed(&rig, 10);
    move_over(rig.conn);
    assert_int_equal(gyre_conn_move(rig.conn, loops[1], NULL), -EBUSY);
    assert_int_equal(gyre_conn_relay(rig.conn, others[2].conn), -EBUSY);
    gyre_conn_close(others[2].conn);
    assert_int_equal(gyre_conn_move(others[2].conn, loops[1], NULL), -EPIPE);
    PASS_UNTIL(arrivals == 1);
    close_all();
    gyre_loop_free(real);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        peer_close(&others[i].peer);
    }
}

/* ---- Its place in its listener ---- */

static void accept_and_move(gyre_conn *conn) {
    note_accepted(conn);
    move_over(conn);
}

static void note_draining(gyre_conn *conn) {
    require(gyre_conn_loop(conn) == rig.loop && gyre_conn_draining(conn));
    drain_notices++;
}

static void note_drained(gyre_listener *listener, void *context) {
    (void)listener;
    (void)context;
    require(rig.closes == 1);
    drains_over++;
}

static int dial(const gyre_listener *listener) {
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    connect_socket(fd, gyre_listener_address(listener));
    return fd;
}

static gyre_listener *accept_one_and_move_it(void) {
    gyre_listener *listener;
    make_loops();
    rig = (struct rig){.loop = loops[0]};
    gyre_conn_options options = recorded(&rig, (gyre_conn_options){.on_open = accept_and_move});
    const gyre_listen_options one_at_a_time = {
        .on_draining = note_draining, .on_drained = note_drained, .max_connections = 1};
    require_ok(gyre_listen(&listener, loops[0], "127.0.0.1:0", &options, &one_at_a_time));
    rig.peer.fd = dial(listener);
    PASS_UNTIL(arrivals == 1);
    return listener;
}

static void it_counts_against_max_connections_until_it_ends(void **state) {
    (void)state;
    int next = dial(accept_one_and_move_it());
    pass_on_both(GYRE_SEC(1));
    assert_int_equal(rig.opens, 1);
    gyre_conn_abort(rig.conn);
    STEP_UNTIL(loops[1], rig.closes == 1);
    rig.closes = rig.opens = 0;
    PASS_UNTIL(arrivals == 2);
    close_all();
    close(next);
}

static void it_hears_of_the_drain_once_wherever_it_goes_and_is_cut_off(void **state) {
    (void)state;
    for (int moves = 0; moves < 3; moves++) {
        gyre_listener_drain(accept_one_and_move_it(), GYRE_SEC(5));
        for (int i = 0; i < moves; i++) {
            move_over(rig.conn);
            PASS_UNTIL(arrivals == i + 2);
        }
        pass_on_both(GYRE_SEC(4));
        assert_int_equal(drain_notices, 1);
        assert_int_equal(rig.closes + drains_over, 0);
        pass_on_both(GYRE_SEC(1));
        PASS_UNTIL(drains_over == 1);
        expect_close(&rig, GYRE_CLOSE_DRAIN_TIMEOUT, -ETIMEDOUT);
        assert_int_equal(drain_notices, 1);
        close_all();
    }
}

static void it_outlives_its_listeners_loop(void **state) {
    (void)state;
    accept_one_and_move_it();
    free_loop(0);
    feed(&rig, 100);
    peer_shutdown(&rig.peer);
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    close_all();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(a_move_in_every_on_data_loses_no_byte),
        OVER_BOTH(input_that_is_in_flight_goes_along),
        OVER_BOTH(every_kind_of_output_goes_along),
        OVER(UNIX, timeouts_calls_holds_and_pauses_go_along),
        OVER(UNIX, shared_bytes_still_count_once),
        OVER(UNIX, calls_that_fall_due_on_the_way_keep_their_order),
        OVER(UNIX, a_wait_for_bandwidth_goes_along),
        OVER(UNIX, a_move_in_on_open_leaves_on_ready_to_the_new_loop),
        OVER(TCP, input_and_then_a_reset_arrive_on_the_new_loop),
        OVER(TCP, on_close_runs_once_whichever_loop_ends_when),
        OVER(UNIX, an_abort_ends_it_where_it_is),
        OVER(UNIX, what_cannot_move_is_refused_and_goes_on),
        cmocka_unit_test(it_counts_against_max_connections_until_it_ends),
        cmocka_unit_test(it_hears_of_the_drain_once_wherever_it_goes_and_is_cut_off),
        cmocka_unit_test(it_outlives_its_listeners_loop),
    };
    return RUN_SUITE(tests);
}
