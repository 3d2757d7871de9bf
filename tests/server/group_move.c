/* A group's drain, for a connection that has moved to a loop without listeners. */
#include "conn/wire.h"

#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

static gyre_group *group;
static atomic_int arrivals, notices, closes, closes_when_drained;

static void on_moved(gyre_conn *conn) {
    (void)conn;
    arrivals++;
}

static void move_to_worker(gyre_conn *conn) {
    require_ok(gyre_conn_move(conn, gyre_group_loop(group, 1), on_moved));
}

static void on_draining(gyre_conn *conn) {
    notices++;
    gyre_conn_abort(conn);
}

static void on_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)conn, (void)reason, (void)error;
    closes++;
}

static void on_drained(gyre_listener *listener, void *context) {
    (void)listener, (void)context;
    closes_when_drained = closes;
}

static void do_nothing(gyre_loop *loop, void *data) {
    (void)loop, (void)data;
}

#define SLEEP_UNTIL(condition)                                                                     \
    for (gyre_ns limit_ = real_now() + GYRE_SEC(30); !(condition); real_sleep(GYRE_MS(1))) {       \
        require(real_now() < limit_ && #condition);                                                \
    }

/* Returns the client's socket. */
static int accept_and_move(void) {
    gyre_listener *listener;
    arrivals = notices = closes = closes_when_drained = 0;
    require_ok(gyre_group_new(&group, 2, NULL));
    require_ok(
        gyre_listen(&listener, gyre_group_loop(group, 0), "127.0.0.1:0",
                    &(gyre_conn_options){.on_open = move_to_worker, .on_close = on_close},
                    &(gyre_listen_options){.on_draining = on_draining, .on_drained = on_drained}));
    int client = socket(AF_INET, SOCK_STREAM, 0);
    connect_socket(client, gyre_listener_address(listener));
    require_ok(gyre_group_start(group));
    SLEEP_UNTIL(arrivals == 1);
    return client;
}

static void expect_drain_in_time(int client) {
    gyre_group_drain(group, GYRE_SEC(30));
    require_ok(gyre_group_join(group));
    assert_false(gyre_group_timed_out(group));
    assert_int_equal(notices, 1);
    assert_int_equal(closes, 1);
    gyre_group_free(group);
    close(client);
}

static void on_drained_waits_for_it(void **state) {
    (void)state;
    expect_drain_in_time(accept_and_move());
    assert_int_equal(closes_when_drained, 1);
}

static void it_hears_of_the_drain_although_its_listeners_loop_was_stopped(void **state) {
    (void)state;
    int client = accept_and_move();
    gyre_loop_stop(gyre_group_loop(group, 0));
    SLEEP_UNTIL(gyre_loop_post(gyre_group_loop(group, 0), do_nothing, NULL) == -ECANCELED);
    expect_drain_in_time(client);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(on_drained_waits_for_it),
        cmocka_unit_test(it_hears_of_the_drain_although_its_listeners_loop_was_stopped),
    };
    return RUN_SUITE(tests);
}
