/* The system calls that a turn does without. */
#include "fast_paths/calls.h"

#include <sys/socket.h>
#include <unistd.h>

#define CROWD ((size_t)50)
#define ROUNDS ((size_t)20)

static void a_look_at_an_idle_ring_takes_no_system_call(void **state) {
    (void)state;
    struct throng *throng = throng_new(CROWD, (gyre_loop_options){0}, (gyre_conn_options){0});
    start_counting();
    take_turns(throng, ROUNDS);
    assert_int_equal(calls.ring_entries + calls.epoll_changes + calls.reads, 0);
    throng_free(throng);
}

static void closing_a_crowd_does_not_enter_the_ring_for_each(void **state) {
    (void)state;
    struct throng *throng = throng_new(CROWD, (gyre_loop_options){0}, (gyre_conn_options){0});
    start_counting();
    for (size_t i = 0; i < CROWD; i++) {
        gyre_conn_abort(throng->members[i].conn);
    }
    STEP_UNTIL(throng->loop, throng->closed == CROWD);
    assert_in_range(calls.ring_entries, 0, CROWD / 4);
    throng_free(throng);
}

static void count_client(gyre_conn *conn) {
    ++*(size_t *)gyre_conn_context(conn);
}

static void a_lone_client_takes_one_accept_and_a_queue_one_turn(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    static size_t opened;
    gyre_listener *listener;
    gyre_conn_options options = {.on_open = count_client, .context = &opened};
    require_ok(gyre_listen(&listener, loop, "127.0.0.1:0", &options, NULL));
    int clients[2 * ROUNDS];
    start_counting();
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = bound_socket(&(gyre_address){0}, TCP);
        connect_socket(clients[i], gyre_listener_address(listener));
        STEP_UNTIL(loop, opened > i || i >= ROUNDS);
    }
    assert_int_equal(calls.accepts, ROUNDS);
    STEP_UNTIL(loop, opened > ROUNDS);
    assert_in_range(opened, ROUNDS + ROUNDS / 2, COUNT_OF(clients)); /* some may be on their way */
    gyre_loop_free(loop);
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        close(clients[i]);
    }
}

static void count_datagram(gyre_udp *udp, const gyre_datagram *datagram) {
    (void)datagram;
    ++*(size_t *)gyre_udp_context(udp);
}

static void a_lone_socket_takes_many_datagrams_in_a_turn(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    static size_t count;
    gyre_udp *udp;
    gyre_udp_options options = {.on_datagram = count_datagram, .context = &count};
    require_ok(gyre_udp_open(&udp, loop, "127.0.0.1:0", &options));
    for (int i = 0; i < 100; i++) {
        require_ok(gyre_udp_send(udp, gyre_udp_address(udp), "x", 1));
    }
    STEP_UNTIL(loop, count > 0);
    assert_in_range(count, 32, 64); /* some may be on their way */
    gyre_loop_free(loop);
}

static void must_not_fire(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    (void)timer;
    fail();
}

static void putting_a_timer_off_does_not_set_the_alarm_again(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    gyre_timer timer;
    gyre_timer_init(&timer, must_not_fire, NULL);
    start_counting();
    for (gyre_ns hours = 1; hours <= (gyre_ns)ROUNDS; hours++) {
        gyre_timer_stop(loop, &timer);
        gyre_timer_start(loop, &timer, hours * GYRE_SEC(3600));
        require_ok(gyre_loop_step(loop, GYRE_US(1)));
    }
    assert_in_range(calls.alarm_settings, 1, 2);
    gyre_loop_free(loop);
}

static void post_again(gyre_loop *loop, void *left) {
    if (--*(size_t *)left > 0) {
        require_ok(gyre_loop_post(loop, post_again, left));
    }
}

static void a_loop_does_not_wake_itself_for_its_own_posts(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    size_t left = ROUNDS;
    require_ok(gyre_loop_post(loop, post_again, &left));
    start_counting();
    require_ok(gyre_loop_run(loop));
    assert_int_equal(left, 0);
    assert_int_equal(calls.wake_ups, 0);
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_look_at_an_idle_ring_takes_no_system_call),
        cmocka_unit_test(closing_a_crowd_does_not_enter_the_ring_for_each),
        cmocka_unit_test(a_lone_client_takes_one_accept_and_a_queue_one_turn),
        cmocka_unit_test(a_lone_socket_takes_many_datagrams_in_a_turn),
        cmocka_unit_test(putting_a_timer_off_does_not_set_the_alarm_again),
        cmocka_unit_test(a_loop_does_not_wake_itself_for_its_own_posts),
    };
    return RUN_SUITE(tests);
}
