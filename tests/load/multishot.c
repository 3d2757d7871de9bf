/* Connections that exchange short messages get a multishot receive on some kernels. These
 * chat first, and then do all that such a receive is bad at. */
#include "load/throng.h"
#include "loop/backend/uring.h"

enum {
    CHATTERS = 50,
    ROUNDS = 60,
    MESSAGE = 10,
};

static struct throng *chatting_throng(gyre_loop_options options,
                                      size_t (*on_data)(gyre_conn *, const void *, size_t)) {
    struct throng *throng = throng_new(CHATTERS, options, (gyre_conn_options){.on_data = on_data});
    for (size_t round = 1; round <= ROUNDS; round++) {
        for (size_t i = 0; i < CHATTERS; i++) {
            peer_send(&throng->members[i].peer, MESSAGE);
        }
        STEP_UNTIL(throng->loop, throng->received == round * MESSAGE * CHATTERS);
    }
    take_turns(throng, 2);
    return throng;
}

static void a_sudden_flood_gets_one_quota_a_turn(void **state) {
    (void)state;
    struct throng *throng = chatting_throng((gyre_loop_options){0}, count_input);
    for (size_t i = 0; i < CHATTERS; i++) {
        struct member *member = &throng->members[i];
        peer_send(&member->peer, 3 * READ_QUOTA);
        for (size_t before; (before = member->received) < member->peer.sent;) {
            take_turns(throng, 1);
            assert_in_range(member->received - before, 0, READ_QUOTA);
        }
    }
    throng_free(throng);
}

static size_t pause_after_the_chat(gyre_conn *conn, const void *bytes, size_t len) {
    if (((struct member *)gyre_conn_context(conn))->received < ROUNDS * MESSAGE) {
        return count_input(conn, bytes, len);
    }
    gyre_conn_pause(conn);
    return 0;
}

static uint64_t held_after_a_flood_and_a_pause(gyre_loop_options options) {
    struct throng *throng = chatting_throng(options, pause_after_the_chat);
    for (size_t i = 0; i < CHATTERS; i++) {
        peer_send(&throng->members[i].peer, 3 * READ_QUOTA);
    }
    require_ok(gyre_loop_advance(throng->loop, 0));
    gyre_stats stats;
    gyre_loop_stats(&stats, throng->loop);
    throng_free(throng);
    return stats.bytes_buffered;
}

static void a_pause_keeps_one_quota_and_under_a_limit_less(void **state) {
    (void)state;
    assert_in_range(held_after_a_flood_and_a_pause((gyre_loop_options){0}), CHATTERS,
                    CHATTERS * READ_QUOTA);

    const size_t pool = 8 * (16 * KIB);
    const gyre_loop_options limited = {.max_buffered = READ_QUOTA, .receive_buffers = 8};
    assert_in_range(held_after_a_flood_and_a_pause(limited), CHATTERS,
                    3 * READ_QUOTA + pool + CHATTERS * 2 * KIB);
}

/* Behind 34 buffers or more, every kernel's multishot receive forgets an ending. */
static void an_ending_behind_any_amount_of_data_arrives(void **state) {
    (void)state;
    struct throng *throng =
        chatting_throng((gyre_loop_options){.receive_buffer_size = 64}, count_input);
    for (size_t i = 0; i < CHATTERS; i++) {
        peer_send(&throng->members[i].peer, i * 60);
        peer_close(&throng->members[i].peer);
        STEP_UNTIL(throng->loop, throng->closed == i + 1);
        assert_int_equal(throng->members[i].received, throng->members[i].peer.sent);
    }
    throng_free(throng);
}

static void note_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)error;
    *(int *)gyre_conn_data(conn) = (int)reason;
}

static void a_reset_that_comes_with_a_message_arrives(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    for (size_t last = 1; last < 100 * KIB; last *= 3) {
        int ends[2];
        int reason = -1;
        gyre_conn *conn;
        socket_pair(ends, TCP);
        struct member member = {.peer.fd = ends[1]};
        gyre_conn_options options = {.on_close = note_close};
        require_ok(gyre_conn_adopt(&conn, loop, ends[0], &options));
        gyre_conn_set_data(conn, &reason);
        for (int round = 0; round < 10; round++) {
            peer_send(&member.peer, MESSAGE);
            require_ok(gyre_loop_advance(loop, 0));
        }
        peer_send(&member.peer, last);
        peer_reset(&member.peer);
        STEP_UNTIL(loop, reason == GYRE_CLOSE_ERROR);
    }
    gyre_loop_free(loop);
}

static void falling_silent_still_times_out(void **state) {
    (void)state;
    struct throng *throng = chatting_throng((gyre_loop_options){0}, count_input);
    for (size_t i = 0; i < CHATTERS; i++) {
        gyre_conn_set_timeout(throng->members[i].conn, GYRE_TIMEOUT_IDLE, GYRE_SEC(1));
        peer_send(&throng->members[i].peer, i % 2 * 40 * KIB);
    }
    require_ok(gyre_loop_advance(throng->loop, GYRE_SEC(1)));
    assert_int_equal(throng->closed, CHATTERS);
    for (size_t i = 0; i < CHATTERS; i++) {
        assert_true(peer_reaches_end(&throng->members[i].peer));
    }
    throng_free(throng);
}

static void only_kernels_that_keep_endings_get_multishot_receives(void **state) {
    (void)state;
    const char *const suitable[] = {"6.18.20",       "6.18.100-1-lts", "6.19.10+deb13-cloud-amd64",
                                    "7.0.0-generic", "7.3.8",          "10.1.0"};
    const char *const unsuitable[] = {"5.15.0-91",  "6.1.0-40-amd64", "6.8.0-100-generic",
                                      "6.12.122",   "6.17.13",        "6.18.9+deb13-amd64",
                                      "6.18.19",    "6.19.0-rc7",     "6.19.9-200.fc43.x86_64",
                                      "6.18-custom"};
    for (size_t i = 0; i < COUNT_OF(suitable); i++) {
        assert_true(gyre__linux_has_safe_multishot(suitable[i]));
    }
    for (size_t i = 0; i < COUNT_OF(unsuitable); i++) {
        assert_false(gyre__linux_has_safe_multishot(unsuitable[i]));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sudden_flood_gets_one_quota_a_turn),
        cmocka_unit_test(a_pause_keeps_one_quota_and_under_a_limit_less),
        cmocka_unit_test(an_ending_behind_any_amount_of_data_arrives),
        cmocka_unit_test(a_reset_that_comes_with_a_message_arrives),
        cmocka_unit_test(falling_silent_still_times_out),
        cmocka_unit_test(only_kernels_that_keep_endings_get_multishot_receives),
    };
    return RUN_SUITE(tests);
}
