/* The cheap ways in. Where a path is io_uring's alone, the test says what epoll does instead. */
#include "fast_paths/calls.h"
#include "loop/backend/uring.h"

#include <sys/utsname.h>

#define SLICE (16 * KIB)
#define SHORT ((size_t)10)
#define MIDDLING (6 * KIB) /* too long for a multishot receive, and too short for bulk */
#define CROWD ((size_t)100)
#define ROUNDS ((size_t)64)

static struct throng *listening_throng(size_t size) {
    return throng_new(size, (gyre_loop_options){0}, (gyre_conn_options){0});
}

static size_t receives_armed(void) {
    return calls.single_receives + calls.multishot_receives;
}

static bool lacks_multishot(const gyre_loop *loop) {
    struct utsname system;
    require_ok(uname(&system));
    return has_ring(loop) && !gyre__linux_has_safe_multishot(system.release);
}

/* A ring that cannot have multishot receives arms one for each message, and epoll arms none. */
static void expect_no_arming(struct throng *throng) {
    bool arms_each = lacks_multishot(throng->loop);
    start_counting();
    exchange(throng, SHORT, ROUNDS);
    assert_int_equal(receives_armed(), arms_each ? ROUNDS * throng->size : 0);
    assert_int_equal(calls.epoll_changes, 0);
}

static void after_one_short_message_no_receive_is_armed(void **state) {
    (void)state;
    struct throng *throng =
        throng_new(10, (gyre_loop_options){0}, (gyre_conn_options){.on_data = acknowledge});
    exchange(throng, SHORT, 1);
    expect_no_arming(throng);
    throng_free(throng);
}

static void short_messages_after_bulk_get_a_multishot_receive_again(void **state) {
    (void)state;
    struct throng *throng = listening_throng(1);
    exchange(throng, SHORT, 1);
    exchange(throng, 2 * READ_QUOTA, 2);
    exchange(throng, SHORT, 10);
    expect_no_arming(throng);
    throng_free(throng);
}

static void a_single_receive_waits_before_it_tries(void **state) {
    (void)state;
    struct throng *throng = listening_throng(1);
    start_counting();
    exchange(throng, MIDDLING, ROUNDS);
    assert_int_equal(calls.single_receives, has_ring(throng->loop) ? ROUNDS : 0);
    assert_int_equal(calls.eager_receives, 0);
    throng_free(throng);
}

/* The bursts add up to several batches, so some straddle the end of one. */
static void a_burst_holds_one_place_in_line(void **state) {
    (void)state;
    struct throng *throng = listening_throng(CROWD);
    if (lacks_multishot(throng->loop)) {
        throng_free(throng);
        skip(); /* only a multishot receive has bursts */
        return;
    }
    exchange(throng, SHORT, 2);
    size_t before = throng->members[0].received;
    for (size_t i = 0; i < CROWD; i++) {
        require(peer_send(&throng->members[i].peer, 3 * SLICE) == 3 * SLICE);
    }
    size_t torn = 0;
    for (int turn = 0; throng->received < CROWD * (before + 3 * SLICE); turn++) {
        require(turn < 1000);
        take_turns(throng, 1);
        for (size_t i = 0; i < CROWD; i++) {
            torn += (throng->members[i].received - before) % (3 * SLICE) != 0;
        }
    }
    assert_int_equal(torn, 0);
    throng_free(throng);
}

static void bulk_is_read_directly_in_one_call(void **state) {
    (void)state;
    struct throng *throng = listening_throng(1);
    exchange(throng, 3 * SLICE, 16);
    start_counting();
    exchange(throng, 3 * SLICE, ROUNDS);
    assert_int_equal(calls.reads, ROUNDS);
    assert_int_equal(calls.bytes_read, ROUNDS * 3 * SLICE);
    throng_free(throng);
}

/* That is how bulk is found on a socket that never says that it has more. */
static void full_slices_are_tried_as_bulk_now_and_then(void **state) {
    (void)state;
    struct throng *throng = listening_throng(1);
    start_counting();
    exchange(throng, SLICE, ROUNDS);
    if (has_ring(throng->loop)) {
        assert_in_range(calls.reads, 1, ROUNDS / 8);
    } else {
        assert_int_equal(calls.reads, ROUNDS);
    }
    throng_free(throng);
}

static void a_flood_is_read_again_without_asking_the_kernel(void **state) {
    (void)state;
    struct throng *throng = listening_throng(1);
    struct member *member = throng->members;
    for (int phase = 0; phase < 2; phase++) {
        start_counting();
        for (size_t turn = 0; turn < ROUNDS; turn++) {
            peer_send(&member->peer, 2 * READ_QUOTA - (member->peer.sent - member->received));
            take_turns(throng, 1);
        }
    }
    assert_int_equal(calls.bytes_read, ROUNDS * READ_QUOTA);
    assert_int_equal(receives_armed() + calls.ring_entries + calls.epoll_changes, 0);
    throng_free(throng);
}

static const void *buffers[128];
static size_t buffer_count;

static size_t note_buffer(gyre_conn *conn, const void *bytes, size_t len) {
    size_t i = 0;
    while (i < buffer_count && buffers[i] != bytes) {
        i++;
    }
    require(i < COUNT_OF(buffers));
    buffers[i] = bytes;
    buffer_count += i == buffer_count;
    return count_input(conn, bytes, len);
}

static void light_traffic_keeps_to_a_few_warm_buffers(void **state) {
    (void)state;
    struct throng *throng =
        throng_new(1, (gyre_loop_options){0}, (gyre_conn_options){.on_data = note_buffer});
    exchange(throng, SHORT, 2 * COUNT_OF(buffers));
    assert_in_range(buffer_count, 1, COUNT_OF(buffers) / 4);
    throng_free(throng);
}

/* An embedded ring receives for all of its sockets at once, so it gets them from the start. */
static void a_crowd_is_offered_as_many_buffers_as_it_needs(void **state) {
    (void)state;
    for (int embedded = 0; embedded < 2; embedded++) {
        gyre_loop_options options = {.embedded = embedded};
        struct throng *throng = throng_new(CROWD, options, (gyre_conn_options){0});
        exchange(throng, MIDDLING, embedded ? 0 : 4);
        start_counting();
        exchange(throng, MIDDLING, 4);
        assert_int_equal(calls.reads, has_ring(throng->loop) ? 0 : 4 * CROWD);
        throng_free(throng);
    }
}

static size_t expect_nothing_buffered(gyre_conn *conn, const void *bytes, size_t len) {
    gyre_stats stats;
    gyre_loop_stats(&stats, gyre_conn_loop(conn));
    require(stats.bytes_buffered == 0 && stats.buffer_memory == 0);
    return count_input(conn, bytes, len);
}

static void input_is_offered_where_it_was_received(void **state) {
    (void)state;
    gyre_conn_options options = {.on_data = expect_nothing_buffered};
    struct throng *throng = throng_new(1, (gyre_loop_options){0}, options);
    exchange(throng, SHORT, 2);
    exchange(throng, 3 * SLICE, 2);
    throng_free(throng);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(after_one_short_message_no_receive_is_armed),
        cmocka_unit_test(short_messages_after_bulk_get_a_multishot_receive_again),
        cmocka_unit_test(a_single_receive_waits_before_it_tries),
        cmocka_unit_test(a_burst_holds_one_place_in_line),
        cmocka_unit_test(bulk_is_read_directly_in_one_call),
        cmocka_unit_test(full_slices_are_tried_as_bulk_now_and_then),
        cmocka_unit_test(a_flood_is_read_again_without_asking_the_kernel),
        cmocka_unit_test(light_traffic_keeps_to_a_few_warm_buffers),
        cmocka_unit_test(a_crowd_is_offered_as_many_buffers_as_it_needs),
        cmocka_unit_test(input_is_offered_where_it_was_received),
    };
    return RUN_SUITE(tests);
}
