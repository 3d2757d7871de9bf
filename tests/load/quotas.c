/* How much a turn takes in, and from whom. */
#include "load/throng.h"
#include "loop/loop.h"

#include <fcntl.h>
#include <liburing.h>
#include <poll.h>
#include <unistd.h>

static const gyre_loop_options setups[] = {
    {.ring_entries = 0},
    {.receive_buffers = 1},
    {.receive_buffers = 4, .receive_buffer_size = 512, .ring_entries = 4},
    {.embedded = true},
    {.embedded = true, .receive_buffers = 2, .ring_entries = 4},
};

static void flood(struct member *member) {
    peer_send(&member->peer, 2 * READ_QUOTA - (member->peer.sent - member->received));
}

static void a_turn_takes_one_quota_from_a_flood_and_offers_it_in_slices(void **state) {
    (void)state;
    struct throng *throng = throng_new(1, (gyre_loop_options){0}, (gyre_conn_options){0});
    struct member *member = throng->members;
    size_t most = 0;
    for (int turn = 0; turn < 50; turn++) {
        size_t before = member->received;
        flood(member);
        take_turns(throng, 1);
        most = member->received - before > most ? member->received - before : most;
    }
    assert_int_equal(most, READ_QUOTA);
    assert_int_equal(member->largest_offer, 16 * KIB);
    throng_free(throng);
}

static void a_message_just_over_a_buffer_comes_in_one_turn(void **state) {
    (void)state;
    struct throng *throng = throng_new(0, (gyre_loop_options){0}, (gyre_conn_options){0});
    int ends[2];
    socket_pair(ends, TCP); /* not every kernel says that a Unix socket has more */
    struct member member = {.peer.fd = ends[1]};
    gyre_conn_options options = {.on_data = count_input, .context = &member};
    require_ok(gyre_conn_adopt(NULL, throng->loop, ends[0], &options));
    for (int round = 0; round < 3; round++) {
        size_t before = member.received;
        require(peer_send(&member.peer, 17 * KIB) == 17 * KIB);
        STEP_UNTIL(throng->loop, member.received > before);
        assert_int_equal(member.received, member.peer.sent);
    }
    throng_free(throng);
    close(ends[1]);
}

static void a_lowered_quota_holds_until_it_is_restored(void **state) {
    (void)state;
    struct throng *throng = throng_new(1, (gyre_loop_options){0}, (gyre_conn_options){0});
    for (size_t limit = KIB;; limit = 0) {
        gyre__loop_limit_read_quota(throng->loop, limit);
        size_t before = 0;
        for (int turn = 0; turn < 100; turn++) {
            before = throng->received;
            flood(throng->members);
            take_turns(throng, 1);
        }
        assert_int_equal(throng->received - before, limit > 0 ? limit : READ_QUOTA);
        if (limit == 0) {
            break;
        }
    }
    throng_free(throng);
}

/* Linux 6.1 runs the requests that one wait finds in reverse, so neighbours can swap places. */
static bool ring_reverses_wake_ups(void) {
    struct io_uring ring;
    require_ok(
        io_uring_queue_init(2, &ring, IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN));
    int ends[2];
    socket_pair(ends, UNIX);
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
        io_uring_prep_poll_add(sqe, ends[i], POLLIN);
        io_uring_sqe_set_data64(sqe, i);
    }
    require(io_uring_submit(&ring) == 2 && write(ends[1], "0", 1) == 1 &&
            write(ends[0], "1", 1) == 1);
    struct io_uring_cqe *first;
    while (io_uring_wait_cqe(&ring, &first) < 0) { /* an earlier test's ring may interrupt it */
    }
    bool reverses = first->user_data == 1;
    io_uring_queue_exit(&ring);
    close(ends[0]);
    close(ends[1]);
    return reverses;
}

static void nobody_is_served_again_before_everyone_has_been_served(void **state) {
    (void)state;
    enum {
        FLOODS = 100
    };
    for (size_t setup = 0; setup < COUNT_OF(setups); setup++) {
        struct throng *throng = throng_new(FLOODS, setups[setup], (gyre_conn_options){0});
        bool has_ring = gyre_loop_backend(throng->loop) == GYRE_BACKEND_IO_URING;
        size_t lead = has_ring && ring_reverses_wake_ups() ? 2 : 1;
        size_t seen[FLOODS] = {0};
        size_t served[FLOODS] = {0};
        for (size_t fewest = 0; fewest < 3;) {
            for (size_t i = 0; i < FLOODS; i++) {
                flood(&throng->members[i]);
            }
            take_turns(throng, 1);
            size_t most = 0;
            fewest = SIZE_MAX;
            for (size_t i = 0; i < FLOODS; i++) {
                served[i] += throng->members[i].received > seen[i];
                seen[i] = throng->members[i].received;
                fewest = lesser(fewest, served[i]);
                most = served[i] > most ? served[i] : most;
            }
            assert_in_range(most, fewest, fewest + lead);
        }
        throng_free(throng);
    }
}

/* All but the first two are floods. */
static void take_a_flooded_turn(struct throng *throng) {
    for (size_t i = 2; i < throng->size; i++) {
        flood(&throng->members[i]);
    }
    take_turns(throng, 1);
}

/* The pause cancels a receive, whose end then stands in line in place of the input. A round of
 * these floods takes twenty turns. */
static void a_short_pause_does_not_cost_a_second_wait_in_line(void **state) {
    (void)state;
    struct throng *throng = throng_new(102, (gyre_loop_options){0}, (gyre_conn_options){0});
    struct member *pauser = &throng->members[0];
    struct member *neighbour = &throng->members[1];
    while (throng->received < 2 * throng->size * READ_QUOTA) {
        take_a_flooded_turn(throng);
    }
    gyre_conn_pause(pauser->conn);
    take_a_flooded_turn(throng);
    take_a_flooded_turn(throng);
    gyre_conn_resume(pauser->conn);
    take_a_flooded_turn(throng);
    require(peer_send(&pauser->peer, 1) == 1 && peer_send(&neighbour->peer, 1) == 1);
    for (int turn = 0; neighbour->received == 0; turn++) {
        require(turn < 100);
        take_a_flooded_turn(throng);
    }
    take_a_flooded_turn(throng);
    assert_int_equal(pauser->received, 1);
    throng_free(throng);
}

static void a_turn_serves_a_good_batch_and_no_more(void **state) {
    (void)state;
    for (size_t setup = 0; setup < COUNT_OF(setups); setup++) {
        struct throng *throng = throng_new(600, setups[setup], (gyre_conn_options){0});
        for (size_t i = 0; i < throng->size; i++) {
            peer_send(&throng->members[i].peer, 1);
        }
        take_turns(throng, 1);
        assert_in_range(throng->received, 64, 256);
        throng_free(throng);
    }
}

static void a_flood_does_not_make_short_requests_wait_for_many_turns(void **state) {
    (void)state;
    struct throng *throng = throng_new(600, (gyre_loop_options){0}, (gyre_conn_options){0});
    struct member *flooder = throng->members;
    flood(flooder);
    for (size_t i = 1; i < throng->size; i++) {
        peer_send(&throng->members[i].peer, 1);
    }
    take_turns(throng, 2);
    assert_in_range(throng->received - flooder->received, 125, 512);
    throng_free(throng);
}

static size_t take_a_byte_and_pause(gyre_conn *conn, const void *bytes, size_t len) {
    (void)len;
    gyre_conn_pause(conn);
    return count_input(conn, bytes, 1);
}

static void write_to_all(struct throng *throng) {
    for (size_t i = 1; i < throng->size; i++) {
        require_ok(gyre_conn_write(throng->members[i].conn, "x", 1));
    }
}

/* The broadcast keeps the pause from reaching the backend for several turns. */
static void a_pause_takes_in_no_second_quota_while_it_waits_to_settle(void **state) {
    (void)state;
    struct throng *throng = throng_new(3500, (gyre_loop_options){0},
                                       (gyre_conn_options){.on_data = take_a_byte_and_pause});
    peer_send(&throng->members[0].peer, 10);
    write_to_all(throng);
    STEP_UNTIL(throng->loop, throng->received > 0);
    flood(throng->members);
    take_turns(throng, 20);
    gyre_stats stats;
    gyre_loop_stats(&stats, throng->loop);
    assert_int_equal(stats.bytes_received, 10);
    throng_free(throng);
}

static size_t publish(gyre_conn *conn, const void *bytes, size_t len) {
    struct throng *throng = throng_of(conn);
    for (size_t i = 1; i < throng->size; i++) {
        gyre_conn *subscriber = throng->members[i].conn;
        assert_in_range(gyre_conn_output_size(subscriber), 0, gyre__loop_read_quota(throng->loop));
        require_ok(gyre_conn_write(subscriber, bytes, len));
    }
    return count_input(conn, bytes, len);
}

static void a_publisher_is_not_read_faster_than_its_subscribers_are_sent_to(void **state) {
    (void)state;
    struct throng *throng = throng_new(3500, (gyre_loop_options){.receive_buffer_size = 16},
                                       (gyre_conn_options){.on_data = publish});
    require(peer_send(&throng->members[0].peer, 300) == 300);
    STEP_UNTIL(throng->loop, throng->received == 300);
    throng_free(throng);
}

static void count_readiness(gyre_watch *watch, int fd, unsigned events, void *count) {
    (void)watch;
    (void)fd;
    (void)events;
    ++*(size_t *)count;
}

static void pipes_that_are_always_ready_share_the_turns_with_sockets(void **state) {
    (void)state;
    enum {
        WATCHERS = 400
    };
    struct throng *throng = throng_new(WATCHERS, (gyre_loop_options){0}, (gyre_conn_options){0});
    int ends[2];
    require(pipe2(ends, O_CLOEXEC) == 0 && write(ends[1], "x", 1) == 1);
    size_t counts[WATCHERS] = {0};
    for (size_t i = 0; i < WATCHERS; i++) {
        require_ok(gyre_watch_start(NULL, throng->loop, ends[0], GYRE_WATCH_READ, count_readiness,
                                    &counts[i]));
    }
    take_turns(throng, 1);
    for (size_t i = 0; i < throng->size; i++) {
        peer_send(&throng->members[i].peer, 1);
    }
    take_turns(throng, 10);
    assert_int_equal(throng->received, throng->size);
    for (size_t i = 0; i < WATCHERS; i++) {
        assert_in_range(counts[i] + 1, counts[0] > 2 ? counts[0] : 2, counts[0] + 2);
    }
    throng_free(throng);
    close(ends[0]);
    close(ends[1]);
}

enum {
    MANY_WATCHERS = 600
};

static size_t readiness_calls;

static void send_early_and_stop_late(gyre_watch *watch, int fd, unsigned events, void *data) {
    struct throng *throng = data;
    count_readiness(watch, fd, events, &readiness_calls);
    if (readiness_calls == MANY_WATCHERS) {
        peer_send(&throng->members[0].peer, 1);
    } else if (readiness_calls / MANY_WATCHERS == 5) {
        gyre_loop_stop(throng->loop);
    }
}

/* In a run, since a step ends by looking for completions whatever else is waiting. */
static void a_socket_is_heard_however_many_others_are_always_ready(void **state) {
    (void)state;
    int ends[2];
    require(pipe2(ends, O_CLOEXEC) == 0 && write(ends[1], "x", 1) == 1);
    for (uint32_t buffers = 1; buffers <= 64; buffers *= 4) {
        struct throng *throng =
            throng_new(1, (gyre_loop_options){.receive_buffers = buffers}, (gyre_conn_options){0});
        for (size_t i = 0; i < MANY_WATCHERS; i++) {
            require_ok(gyre_watch_start(NULL, throng->loop, ends[0], GYRE_WATCH_READ,
                                        send_early_and_stop_late, throng));
        }
        readiness_calls = 0;
        require_ok(gyre_loop_run(throng->loop));
        assert_int_equal(throng->received, 1);
        throng_free(throng);
    }
    close(ends[0]);
    close(ends[1]);
}

static void count_client(gyre_conn *conn) {
    ++*(size_t *)gyre_conn_context(conn);
}

static void clients_leave_the_backlog_only_as_they_are_served(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    static size_t opened;
    gyre_listener *listener;
    gyre_conn_options options = {.on_open = count_client, .context = &opened};
    require_ok(gyre_listen(&listener, loop, "127.0.0.1:0", &options, NULL));
    int clients[100];
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = bound_socket(&(gyre_address){0}, TCP);
        connect_socket(clients[i], gyre_listener_address(listener));
    }
    size_t descriptors = count_open_fds();
    STEP_UNTIL(loop, opened > 0);
    assert_in_range(opened, 1, 64);
    assert_int_equal(count_open_fds(), descriptors + opened);
    STEP_UNTIL(loop, opened == COUNT_OF(clients));
    gyre_loop_free(loop);
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        close(clients[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_turn_takes_one_quota_from_a_flood_and_offers_it_in_slices),
        cmocka_unit_test(a_message_just_over_a_buffer_comes_in_one_turn),
        cmocka_unit_test(a_lowered_quota_holds_until_it_is_restored),
        cmocka_unit_test(nobody_is_served_again_before_everyone_has_been_served),
        cmocka_unit_test(a_short_pause_does_not_cost_a_second_wait_in_line),
        cmocka_unit_test(a_turn_serves_a_good_batch_and_no_more),
        cmocka_unit_test(a_flood_does_not_make_short_requests_wait_for_many_turns),
        cmocka_unit_test(a_pause_takes_in_no_second_quota_while_it_waits_to_settle),
        cmocka_unit_test(a_publisher_is_not_read_faster_than_its_subscribers_are_sent_to),
        cmocka_unit_test(pipes_that_are_always_ready_share_the_turns_with_sockets),
        cmocka_unit_test(a_socket_is_heard_however_many_others_are_always_ready),
        cmocka_unit_test(clients_leave_the_backlog_only_as_they_are_served),
    };
    return RUN_SUITE(tests);
}
