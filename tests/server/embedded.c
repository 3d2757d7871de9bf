/* gyre inside a plain poll loop, which steps it only when its descriptor is readable. */
#include "client.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

static gyre_loop *new_embedded_loop(void) {
    return new_loop_with((gyre_loop_options){.embedded = true});
}

/* Returns whether gyre asked for a turn within the time. */
static bool host_turn(gyre_loop *loop, int milliseconds) {
    struct pollfd gyre = {.fd = gyre_loop_fd(loop), .events = POLLIN};
    int ready;
    while ((ready = poll(&gyre, 1, milliseconds)) < 0) {
        require(errno == EINTR);
    }
    if (ready > 0) {
        require_ok(gyre_loop_step(loop, 0));
    }
    return ready > 0;
}

#define HOST_UNTIL(loop, condition)                                                                \
    while (!(condition)) {                                                                         \
        require(host_turn(loop, 30000));                                                           \
    }

static void host_until_quiet(gyre_loop *loop) {
    for (int turns = 0; host_turn(loop, 10); turns++) {
        require(turns < 20);
    }
}

static void count_firing(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    ++*(int *)timer->data;
}

static void count_call(gyre_loop *loop, void *data) {
    (void)loop;
    ++*(int *)data;
}

static void timers_started_by_the_host_wake_it(void **state) {
    (void)state;
    gyre_loop *loop = new_embedded_loop();
    int fired = 0;
    gyre_timer timer;
    gyre_timer_init(&timer, count_firing, &fired);
    const gyre_ns delays[] = {GYRE_MS(5), 0, GYRE_MS(150)};
    for (int i = 0; i < (int)COUNT_OF(delays); i++) {
        gyre_ns before = real_now();
        gyre_timer_start(loop, &timer, delays[i]);
        HOST_UNTIL(loop, fired > i);
        assert_true(real_now() - before >= delays[i]);
        host_until_quiet(loop);
    }
    gyre_timer_repeat(loop, &timer, 0, GYRE_MS(1));
    HOST_UNTIL(loop, fired > 30);
    gyre_loop_free(loop);
}

static void work_beyond_one_turns_budget_is_not_left_waiting(void **state) {
    (void)state;
    gyre_loop *loop = new_embedded_loop();
    int calls = 0;
    for (int i = 0; i < 5000; i++) {
        require_ok(gyre_loop_post(loop, count_call, &calls));
        require_ok(gyre_call_after(NULL, loop, GYRE_MS(2), count_call, &calls, NULL));
    }
    HOST_UNTIL(loop, calls == 10000);
    assert_false(gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

struct served {
    gyre_conn *conn;
    int closes;
    gyre_close_reason reason;
};

static void remember(gyre_conn *conn) {
    ((struct served *)gyre_conn_context(conn))->conn = conn;
}

static void note_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)error;
    struct served *served = gyre_conn_context(conn);
    served->closes++;
    served->reason = reason;
}

static void *serve_one_client(void *loop) {
    struct served served = {0};
    gyre_conn_options options = {
        .on_open = remember, .on_data = echo, .on_close = note_close, .context = &served};
    gyre_listener *listener;
    require_ok(gyre_listen(&listener, loop, "127.0.0.1:0", &options, NULL));
    int client = client_connect(gyre_listener_address(listener));
    for (int i = 0; i < 50; i++) {
        client_send(client, "ping");
        HOST_UNTIL(loop, is_readable(client));
        client_expect(client, "ping");
    }
    host_until_quiet(loop);
    require_ok(gyre_conn_write(served.conn, "from the host", 13));
    HOST_UNTIL(loop, is_readable(client));
    client_expect(client, "from the host");

    gyre_conn_set_timeout(served.conn, GYRE_TIMEOUT_IDLE, GYRE_MS(20));
    HOST_UNTIL(loop, served.closes > 0);
    assert_int_equal(served.reason, GYRE_CLOSE_IDLE_TIMEOUT);
    client_expect(client, "");
    close(client);
    return NULL;
}

static void sockets_and_their_timeouts_are_served(void **state) {
    (void)state;
    gyre_loop *loop = new_embedded_loop();
    serve_one_client(loop);
    gyre_loop_free(loop);
}

static void the_host_may_be_another_thread_than_the_maker(void **state) {
    (void)state;
    gyre_loop *loop = new_embedded_loop();
    join_thread(start_thread(serve_one_client, loop));
    gyre_loop_free(loop);
}

static void sleep_briefly(void *data) {
    (void)data;
    real_sleep(GYRE_MS(30));
}

static void count_job(gyre_loop *loop, void *data, int error) {
    require_ok(error);
    count_call(loop, data);
}

static void another_thread_wakes_the_host(void **state) {
    (void)state;
    gyre_loop *loop = new_embedded_loop();
    int done = 0;
    require_ok(gyre_job_start(NULL, loop, sleep_briefly, count_job, &done));
    HOST_UNTIL(loop, done == 1);
    gyre_loop_free(loop);
}

static void only_an_embedded_loop_has_a_descriptor(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    assert_int_equal(gyre_loop_fd(loop), -EINVAL);
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_started_by_the_host_wake_it),
        cmocka_unit_test(work_beyond_one_turns_budget_is_not_left_waiting),
        cmocka_unit_test(sockets_and_their_timeouts_are_served),
        cmocka_unit_test(the_host_may_be_another_thread_than_the_maker),
        cmocka_unit_test(another_thread_wakes_the_host),
        cmocka_unit_test(only_an_embedded_loop_has_a_descriptor),
    };
    return RUN_SUITE(tests);
}
