/* Adoption, options, facts, ids and delayed calls. */
#include "conn/rig.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

static int option_of(int fd, int level, int name) {
    int value = 0;
    require_ok(getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}));
    return value;
}

static void an_adopted_socket_is_made_ready_for_the_loop(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    int fd = gyre_conn_fd(rig.conn);
    assert_true(fcntl(fd, F_GETFL) & O_NONBLOCK);
    assert_true(fcntl(fd, F_GETFD) & FD_CLOEXEC);
    if (transport_of(state) == TCP) {
        assert_true(option_of(fd, IPPROTO_TCP, TCP_NODELAY));
        assert_true(option_of(fd, SOL_SOCKET, SO_KEEPALIVE));
    }
    assert_ptr_equal(gyre_conn_loop(rig.conn), rig.loop);
    assert_null(gyre_conn_data(rig.conn));
    assert_true(gyre_loop_alive(rig.loop));
    close_rig(&rig);
}

static void only_a_connected_stream_socket_is_adopted(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_address address;
    int pipe_ends[2];
    require_ok(pipe(pipe_ends));
    close(pipe_ends[1]);
    const struct {
        int fd, error;
    } cases[] = {
        {pipe_ends[0], -ENOTSOCK},
        {socket(AF_INET, SOCK_DGRAM, 0), -EPROTOTYPE},
        {bound_socket(&address, TCP), -ENOTCONN},
        {bound_socket(&address, UNIX), -ENOTCONN},
    };
    const gyre_conn_options options = {0};
    assert_int_equal(gyre_conn_adopt(NULL, loop, -1, &options), -EBADF);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(gyre_conn_adopt(NULL, loop, cases[i].fd, &options), cases[i].error);
        assert_false(fcntl(cases[i].fd, F_GETFL) & O_NONBLOCK);
        require_ok(close(cases[i].fd));
    }
    assert_false(gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

static void contradictory_options_are_refused_and_change_nothing(void **state) {
    static const gyre_conn_options refused[] = {
        {.idle_timeout = -1},
        {.read_timeout = -1},
        {.write_timeout = -1},
        {.connect_timeout = -1},
        {.deadline = -1},
        {.linger_timeout = -1},
        {.high_mark = 100, .low_mark = 100},
        {.high_mark = 101, .max_output = 100},
        {.high_mark = 65 * MIB},
        {.low_mark = 256 * KIB},
    };
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    int ends[2];
    socket_pair(ends, transport_of(state));
    gyre_conn *conn = NULL;
    for (size_t i = 0; i <= COUNT_OF(refused); i++) {
        const gyre_conn_options *options = i < COUNT_OF(refused) ? &refused[i] : NULL;
        assert_int_equal(gyre_conn_adopt(&conn, loop, ends[0], options), -EINVAL);
        assert_int_equal(gyre_listen(NULL, loop, "127.0.0.1:0", options, NULL), -EINVAL);
    }
    assert_null(conn);
    assert_false(gyre_loop_alive(loop));
    assert_false(fcntl(ends[0], F_GETFL) & O_NONBLOCK);
    gyre_loop_free(loop);
    require_ok(close(ends[0]));
    require_ok(close(ends[1]));
}

static void check_facts_at_the_end(gyre_conn *conn, gyre_close_reason reason, int error) {
    struct rig *rig = rig_of(conn);
    const gyre_address *expected = gyre_conn_data(conn);
    gyre_address address;
    const void *rest;
    require_ok(gyre_conn_peer_address(&address, conn));
    assert_int_equal(gyre_address_port(&address), gyre_address_port(expected));
    require_ok(gyre_conn_local_address(&address, conn));
    assert_int_equal(gyre_conn_peek(&rest, conn), 3);
    assert_null(gyre_conn_find(rig->loop, gyre_conn_id(conn)));
    assert_int_equal(gyre_conn_write(conn, "x", 1), -EPIPE);
    gyre_conn_close(conn);
    gyre_conn_abort(conn);
    rig->closes++;
    rig->reason = reason;
    rig->error = error;
}

static void facts_outlast_a_reset(void **state) {
    struct rig rig;
    open_rig(&rig, state,
             (gyre_conn_options){.on_data = take_none, .on_close = check_facts_at_the_end});
    gyre_address peer = {.length = sizeof peer.storage};
    require_ok(getsockname(rig.peer.fd, (struct sockaddr *)&peer.storage, &peer.length));
    gyre_conn_set_data(rig.conn, &peer);
    feed(&rig, 3);
    peer_reset(&rig.peer);
    expect_close(&rig, GYRE_CLOSE_ERROR, -ECONNRESET);
    assert_int_equal(stats_of(rig.loop).closes[GYRE_CLOSE_ERROR], 1);
    close_rig(&rig);
}

static void every_reason_has_a_name_of_its_own(void **state) {
    (void)state;
    const gyre_close_reason unknown = GYRE_CLOSE_TRUNCATED + 1;
    assert_string_equal(gyre_close_reason_name(GYRE_CLOSE_IDLE_TIMEOUT), "idle_timeout");
    assert_string_equal(gyre_close_reason_name(unknown), "unknown");
    for (gyre_close_reason a = GYRE_CLOSE_DONE; a < unknown; a++) {
        for (gyre_close_reason b = a + 1; b <= unknown; b++) {
            assert_string_not_equal(gyre_close_reason_name(a), gyre_close_reason_name(b));
        }
    }
}

/* ---- Ids ---- */

static void an_id_finds_its_connection_and_no_later_one(void **state) {
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    uint64_t stale = 0;
    for (int i = 0; i < 10; i++) {
        struct rig rig;
        join_rig(&rig, loop, transport_of(state), (gyre_conn_options){0});
        uint64_t id = gyre_conn_id(rig.conn);
        assert_ptr_equal(gyre_conn_find(loop, id), rig.conn);
        assert_null(gyre_conn_find(loop, stale));
        for (uint64_t near = id - 3; near < id + 3; near++) { /* the loop's own handles, too */
            assert_true(near == id || !gyre_conn_find(loop, near));
        }
        gyre_conn_abort(rig.conn);
        assert_null(gyre_conn_find(loop, id));
        expect_close(&rig, GYRE_CLOSE_ABORTED, 0);
        assert_int_equal(rig.opens, 1);
        peer_close(&rig.peer);
        stale = id;
    }
    assert_false(gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

static size_t abort_the_other(gyre_conn *conn, const void *bytes, size_t len) {
    struct rig *other = gyre_conn_data(conn);
    if (other->conn) {
        write_stream(other, 10);
        gyre_conn_abort(other->conn);
    }
    return take_all(conn, bytes, len);
}

/* The number is free only once on_close has run, so that is the soonest it can be reused. */
static void the_next_owner_of_a_descriptor_number_inherits_nothing(void **state) {
    struct rig a;
    struct rig b;
    struct rig c;
    open_rig(&a, state, (gyre_conn_options){.on_data = abort_the_other});
    join_rig(&b, a.loop, transport_of(state), (gyre_conn_options){0});
    gyre_conn_set_data(a.conn, &b);
    pass(&a, 0);
    int number = gyre_conn_fd(b.conn);
    int ends[2];
    socket_pair(ends, transport_of(state));
    peer_send(&a.peer, 1);
    peer_send(&b.peer, 100 * KIB);
    expect_close(&b, GYRE_CLOSE_ABORTED, 0);

    require(fcntl(ends[0], F_DUPFD, number) == number);
    close(ends[0]);
    c = (struct rig){.loop = a.loop, .peer.fd = ends[1]};
    gyre_conn_options options = recorded(&c, (gyre_conn_options){0});
    require_ok(gyre_conn_adopt(&c.conn, c.loop, number, &options));
    shake_hands(&c);
    peer_send(&b.peer, 100);
    peer_close(&b.peer);
    pass(&c, GYRE_SEC(1));
    assert_int_equal(c.offers + c.closes, 0);
    assert_false(peer_reaches_end(&c.peer));
    assert_int_equal(c.peer.received, 0);
    feed(&c, 10);
    assert_int_equal(c.consumed, 10);
    close_rig(&c);
    peer_close(&a.peer);
}

/* ---- Delayed calls ---- */

static void a_delayed_call_runs_on_time_and_releases_its_data(void **state) {
    struct rig rig;
    join_rig(&rig, new_loop(GYRE_CLOCK_VIRTUAL), transport_of(state), (gyre_conn_options){0});
    assert_int_equal(gyre_conn_call_after(rig.conn, 0, NULL, &rig, note_release), -EINVAL);
    require_ok(gyre_conn_call_after(rig.conn, GYRE_SEC(1), note_call, &rig, note_release));
    require_ok(gyre_conn_call_after(rig.conn, 0, note_call, &rig, NULL)); /* yet after on_open */
    assert_int_equal(rig.calls, 0);
    pass(&rig, GYRE_MS(999));
    assert_int_equal(rig.calls, 1);
    assert_int_equal(rig.releases, 0);
    pass(&rig, GYRE_MS(1));
    assert_int_equal(rig.calls, 2);
    close_rig(&rig);
    assert_int_equal(rig.releases, 1);
}

static void a_delayed_call_does_not_hold_the_connection(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.idle_timeout = GYRE_SEC(2)});
    const gyre_ns delays[] = {GYRE_SEC(3), GYRE_SEC(1), GYRE_NEVER};
    for (size_t i = 0; i < COUNT_OF(delays); i++) {
        require_ok(gyre_conn_call_after(rig.conn, delays[i], note_call, &rig, note_release));
    }
    expect_close_at(&rig, GYRE_SEC(2), GYRE_CLOSE_IDLE_TIMEOUT);
    assert_int_equal(rig.calls, 1);
    assert_int_equal(rig.releases, 3);
    assert_false(gyre_loop_alive(rig.loop));
    close_rig(&rig);
}

static void a_call_that_is_due_does_not_run_after_an_abort(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    require_ok(gyre_conn_call_after(rig.conn, 0, note_call, &rig, note_release));
    gyre_conn_abort(rig.conn);
    assert_int_equal(gyre_conn_call_after(rig.conn, 0, note_call, &rig, note_release), -EPIPE);
    expect_close(&rig, GYRE_CLOSE_ABORTED, 0);
    assert_int_equal(rig.calls, 0);
    assert_int_equal(rig.releases, 1);
    close_rig(&rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(an_adopted_socket_is_made_ready_for_the_loop),
        OVER(TCP, facts_outlast_a_reset),
        OVER(UNIX, an_id_finds_its_connection_and_no_later_one),
        OVER_BOTH(the_next_owner_of_a_descriptor_number_inherits_nothing),
        OVER(UNIX, a_delayed_call_runs_on_time_and_releases_its_data),
        OVER(UNIX, a_delayed_call_does_not_hold_the_connection),
        OVER(UNIX, a_call_that_is_due_does_not_run_after_an_abort),
    };
    const struct CMUnitTest plain_tests[] = {
        cmocka_unit_test(only_a_connected_stream_socket_is_adopted),
        cmocka_unit_test(every_reason_has_a_name_of_its_own),
        OVER(UNIX, contradictory_options_are_refused_and_change_nothing),
    };
    return RUN_THROUGH_CODEC(tests, plain_tests);
}
