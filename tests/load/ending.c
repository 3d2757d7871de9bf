/* Leaving a run, and ending a crowd. */
#include "faults/ring_entry.h"
#include "load/throng.h"
#include "loop/loop.h"

#include <errno.h>

/* The linker routes the ring's system calls here. */
static size_t ring_calls;

int wrapped_enter(unsigned fd, unsigned count, unsigned awaited, unsigned flags, void *argument,
                  size_t size) {
    ring_calls++;
    return real_enter(fd, count, awaited, flags, argument, size);
}

static void lend_bytes_singly(gyre_conn *conn, size_t count) {
    for (size_t i = 0; i < count; i++) {
        require_ok(gyre_conn_write_borrowed(conn, stream_at(i), 1, NULL, NULL));
    }
}

static void a_run_sends_a_reply_of_many_pieces_before_it_returns(void **state) {
    (void)state;
    struct throng *throng = throng_new(1, (gyre_loop_options){0}, (gyre_conn_options){0});
    lend_bytes_singly(throng->members[0].conn, 5000);
    gyre_loop_stop(throng->loop);
    require_ok(gyre_loop_run(throng->loop));
    assert_int_equal(peer_receive(&throng->members[0].peer, SIZE_MAX), 5000);
    throng_free(throng);
}

static void say_goodbye(gyre_loop *loop, void *data) {
    struct throng *throng = data;
    for (size_t i = 0; i < throng->size; i++) {
        require_ok(gyre_conn_write(throng->members[i].conn, stream_at(0), 3));
    }
    gyre_loop_stop(loop);
}

static void *serve_until_goodbye(void *data) {
    struct throng *throng = data;
    require_ok(gyre_loop_advance(throng->loop, 0));
    require_ok(gyre_loop_post(throng->loop, say_goodbye, throng));
    require_ok(gyre_loop_run(throng->loop));
    return NULL;
}

static void free_and_expect_goodbyes(struct throng *throng) {
    gyre_stats stats;
    gyre_loop_stats(&stats, throng->loop);
    assert_int_equal(stats.bytes_sent, 3 * throng->size);
    gyre_loop_free(throng->loop);
    throng->loop = NULL;
    for (size_t i = 0; i < throng->size; i++) {
        struct peer *peer = &throng->members[i].peer;
        require(peer_reaches_end(peer) && peer->saw_eof && peer->received == 3);
    }
    throng_free(throng);
}

static void another_thread_frees_a_crowd_and_loses_no_goodbye(void **state) {
    (void)state;
    struct throng *throng =
        throng_prepare(1500, (gyre_loop_options){.ring_entries = 16}, (gyre_conn_options){0});
    join_thread(start_thread(serve_until_goodbye, throng));
    free_and_expect_goodbyes(throng);
}

static void a_large_crowd_is_freed_without_searching_for_each_request(void **state) {
    (void)state;
    struct throng *throng = throng_prepare(4500, (gyre_loop_options){0}, (gyre_conn_options){0});
    serve_until_goodbye(throng);
    ring_calls = 0;
    free_and_expect_goodbyes(throng);
    assert_in_range(ring_calls, 0, 1);
}

static void closing_a_crowd_does_not_enter_the_ring_for_each(void **state) {
    (void)state;
    struct throng *throng = throng_new(1000, (gyre_loop_options){0}, (gyre_conn_options){0});
    for (size_t i = 0; i < throng->size; i++) {
        gyre_conn_abort(throng->members[i].conn);
    }
    ring_calls = 0;
    STEP_UNTIL(throng->loop, throng->closed == throng->size);
    assert_in_range(ring_calls, 0, throng->size / 10);
    for (size_t i = 0; i < throng->size; i++) {
        require(peer_reaches_end(&throng->members[i].peer));
    }
    throng_free(throng);
}

static void an_ending_that_comes_with_data_reaches_everyone(void **state) {
    (void)state;
    struct throng *throng = throng_new(300, (gyre_loop_options){0}, (gyre_conn_options){0});
    for (size_t i = 0; i < throng->size; i++) {
        peer_send(&throng->members[i].peer, 1 + i * 300);
        peer_close(&throng->members[i].peer);
        take_turns(throng, i < throng->size / 2); /* first one by one, then all at once */
    }
    STEP_UNTIL(throng->loop, throng->closed == throng->size);
    for (size_t i = 0; i < throng->size; i++) {
        assert_int_equal(throng->members[i].received, throng->members[i].peer.sent);
    }
    throng_free(throng);
}

static void a_finished_loop_runs_the_posts_it_accepted_and_refuses_more(void **state) {
    (void)state;
    struct throng *throng = throng_new(2, (gyre_loop_options){0}, (gyre_conn_options){0});
    require_ok(gyre_loop_post(throng->loop, say_goodbye, throng));
    require_ok(gyre__loop_finish_posts(throng->loop));
    assert_int_equal(gyre_loop_post(throng->loop, say_goodbye, throng), -ECANCELED);
    free_and_expect_goodbyes(throng);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_sends_a_reply_of_many_pieces_before_it_returns),
        cmocka_unit_test(another_thread_frees_a_crowd_and_loses_no_goodbye),
        cmocka_unit_test(a_large_crowd_is_freed_without_searching_for_each_request),
        cmocka_unit_test(closing_a_crowd_does_not_enter_the_ring_for_each),
        cmocka_unit_test(an_ending_that_comes_with_data_reaches_everyone),
        cmocka_unit_test(a_finished_loop_runs_the_posts_it_accepted_and_refuses_more),
    };
    return RUN_SUITE(tests);
}
