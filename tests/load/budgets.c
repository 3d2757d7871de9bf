/* Settling, posts and timeouts in a crowd. */
#include "load/throng.h"
#include "loop/loop.h"

#include <poll.h>

enum {
    CROWD = 4000
};

static const gyre_loop_options tiny_ring = {.ring_entries = 4, .receive_buffers = 2};

static void broadcast(struct throng *throng) {
    for (size_t i = 0; i < throng->size; i++) {
        require_ok(gyre_conn_write(throng->members[i].conn, stream_at(0), 1));
    }
}

static void a_broadcast_goes_out_in_batches_and_in_order(void **state) {
    (void)state;
    struct throng *throng = throng_new(CROWD, (gyre_loop_options){0}, (gyre_conn_options){0});
    broadcast(throng);
    for (size_t reached = 0; reached < CROWD;) {
        take_turns(throng, 1);
        size_t fresh = peers_read(throng);
        assert_in_range(fresh, 1, 2 * GYRE__SETTLE_BUDGET);
        reached += fresh;
        assert_int_equal(throng->members[reached - 1].peer.received, 1);
    }
    throng_free(throng);
}

static void closes_come_in_batches(void **state) {
    (void)state;
    struct throng *throng = throng_new(CROWD, (gyre_loop_options){0}, (gyre_conn_options){0});
    for (size_t i = 0; i < CROWD; i++) {
        gyre_conn_abort(throng->members[i].conn);
    }
    for (size_t before = 0; before < CROWD; before = throng->closed) {
        take_turns(throng, 1);
        assert_in_range(throng->closed - before, 1, GYRE__SETTLE_BUDGET);
    }
    throng_free(throng);
}

static void spend_everything(gyre_loop *loop, void *data) {
    gyre__loop_spend(loop, 10 * (size_t)GYRE__SETTLE_BUDGET);
    (void)gyre_loop_post(loop, spend_everything, data);
}

static void heavy_work_shortens_settling_but_cannot_stop_it(void **state) {
    (void)state;
    struct throng *throng =
        throng_new(GYRE__SETTLE_BUDGET, (gyre_loop_options){0}, (gyre_conn_options){0});
    for (size_t i = 0; i < throng->size; i++) {
        gyre_conn_abort(throng->members[i].conn);
    }
    require_ok(gyre_loop_post(throng->loop, spend_everything, NULL));
    take_turns(throng, 1);
    assert_in_range(throng->closed, 1, throng->size / 2);
    throng_free(throng);
}

static void take_turn_when_asked(const struct throng *throng) {
    struct pollfd host = {.fd = gyre_loop_fd(throng->loop), .events = POLLIN};
    while (poll(&host, 1, 30000) < 0) { /* an earlier test's ring may interrupt it */
    }
    require(host.revents & POLLIN);
    take_turns(throng, 1);
}

static void make_everyone_speak_and_wake_the_loop(gyre_loop *loop, void *data) {
    struct throng *throng = data;
    for (size_t i = 0; i < throng->size; i++) {
        peer_send(&throng->members[i].peer, 1);
    }
    gyre_loop_stop(loop);
}

/* The overflow of a tiny ring ends the poll by which the loop wakes itself. */
static void a_host_is_asked_for_a_turn_after_an_overflow(void **state) {
    (void)state;
    gyre_loop_options options = {.embedded = true, .ring_entries = 4};
    struct throng *throng = throng_new(40, options, (gyre_conn_options){0});
    require_ok(gyre_loop_post(throng->loop, make_everyone_speak_and_wake_the_loop, throng));
    while (throng->received < throng->size) {
        take_turn_when_asked(throng);
    }
    throng_free(throng);
}

static void a_host_is_asked_for_turns_until_a_broadcast_is_out(void **state) {
    (void)state;
    struct throng *throng =
        throng_new(CROWD, (gyre_loop_options){.embedded = true}, (gyre_conn_options){0});
    broadcast(throng);
    for (size_t reached = 0; reached < CROWD; reached += peers_read(throng)) {
        take_turn_when_asked(throng);
    }
    throng_free(throng);
}

static size_t expect_no_output(gyre_conn *conn, const void *bytes, size_t len) {
    const struct throng *throng = throng_of(conn);
    assert_int_equal(gyre_conn_output_size(throng->members[throng->size - 1].conn), 0);
    return count_input(conn, bytes, len);
}

static void the_results_of_sends_do_not_wait_behind_input(void **state) {
    (void)state;
    struct throng *throng =
        throng_new(600, tiny_ring, (gyre_conn_options){.on_data = expect_no_output});
    for (size_t i = 0; i < throng->size; i++) {
        peer_send(&throng->members[i].peer, 1);
    }
    broadcast(throng);
    STEP_UNTIL(throng->loop, throng->received == throng->size);
    throng_free(throng);
}

/* With a tiny ring, the completion queue overflows all the time. */
static void only_its_own_input_saves_a_connection_from_its_timeout(void **state) {
    (void)state;
    for (int embedded = 0; embedded <= 1; embedded++) {
        gyre_loop_options options = tiny_ring;
        options.embedded = embedded;
        struct throng *throng =
            throng_new(1500, options, (gyre_conn_options){.idle_timeout = GYRE_SEC(10)});
        for (size_t i = 0; i < throng->size; i += 2) {
            peer_send(&throng->members[i].peer, 1);
        }
        throng->loop->clock.virtual_now = GYRE_SEC(11); /* a stall */
        take_turns(throng, 30);
        for (size_t i = 0; i < throng->size; i++) {
            const struct member *member = &throng->members[i];
            require(i % 2 == 0 ? member->conn != NULL : member->reason == GYRE_CLOSE_IDLE_TIMEOUT);
        }
        throng_free(throng);
    }
}

static size_t posts_made, posts_run;

static void finish_request(gyre_loop *loop, void *data) {
    (void)loop;
    (void)data;
    posts_run++;
}

static void pass_request_on(gyre_loop *loop, void *data) {
    require_ok(gyre_loop_post(loop, finish_request, data));
}

static size_t post_for_each_byte(gyre_conn *conn, const void *bytes, size_t len) {
    for (size_t i = 0; i < len; i++, posts_made++) {
        require_ok(gyre_loop_post(gyre_conn_loop(conn), pass_request_on, NULL));
    }
    return count_input(conn, bytes, len);
}

static void posts_that_input_makes_do_not_pile_up(void **state) {
    (void)state;
    struct throng *throng =
        throng_new(1, (gyre_loop_options){0}, (gyre_conn_options){.on_data = post_for_each_byte});
    for (int turn = 0; turn < 20; turn++) {
        peer_send(&throng->members[0].peer, 4 * KIB);
        take_turns(throng, 1);
        assert_in_range(posts_made - posts_run, 0, 8 * KIB);
    }
    assert_true(posts_run > 64 * KIB);
    throng_free(throng);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_broadcast_goes_out_in_batches_and_in_order),
        cmocka_unit_test(closes_come_in_batches),
        cmocka_unit_test(heavy_work_shortens_settling_but_cannot_stop_it),
        cmocka_unit_test(a_host_is_asked_for_a_turn_after_an_overflow),
        cmocka_unit_test(a_host_is_asked_for_turns_until_a_broadcast_is_out),
        cmocka_unit_test(the_results_of_sends_do_not_wait_behind_input),
        cmocka_unit_test(only_its_own_input_saves_a_connection_from_its_timeout),
        cmocka_unit_test(posts_that_input_makes_do_not_pile_up),
    };
    return RUN_SUITE(tests);
}
