#include "client.h"

#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum {
    LOOPS = 3,
    CLIENTS = 96, /* the odds that one loop gets none are below 1 in 10^16 */
};

struct server {
    gyre_group *group;
    gyre_address address;
    atomic_int opened[LOOPS];
    atomic_int closes[GYRE_STATS_CLOSE_REASONS];
    atomic_int drained;
    atomic_int refused_posts;
};

static void count_open(gyre_conn *conn) {
    struct server *server = gyre_conn_context(conn);
    for (size_t i = 0; i < LOOPS; i++) {
        server->opened[i] += gyre_group_loop(server->group, i) == gyre_conn_loop(conn);
    }
}

static void do_nothing(gyre_loop *loop, void *data) {
    (void)loop;
    (void)data;
}

static void count_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)error;
    struct server *server = gyre_conn_context(conn);
    server->closes[reason]++;
    gyre_loop *first = gyre_group_loop(server->group, 0);
    server->refused_posts += gyre_loop_post(first, do_nothing, NULL) == -ECANCELED;
}

static void count_drained(gyre_listener *listener, void *context) {
    (void)listener;
    ((struct server *)context)->drained++;
}

static void say_goodbye(gyre_conn *conn) {
    echo(conn, "bye", 3);
    gyre_conn_close(conn);
}

static void start(struct server *server, const char *address, void (*on_draining)(gyre_conn *)) {
    require_ok(gyre_group_new(&server->group, LOOPS, NULL));
    gyre_conn_options conn = {
        .on_open = count_open, .on_data = echo, .on_close = count_close, .context = server};
    gyre_listen_options options = {.on_draining = on_draining, .on_drained = count_drained};
    require_ok(gyre_group_listen(&server->address, server->group, address, &conn, &options));
    require_ok(gyre_group_start(server->group));
}

static void connect_clients(int clients[CLIENTS], const gyre_address *address) {
    for (int i = 0; i < CLIENTS; i++) {
        clients[i] = client_connect(address);
        client_send(clients[i], "hello");
        client_expect(clients[i], "hello");
    }
}

static void close_clients(const int clients[CLIENTS], const char *last_words) {
    for (int i = 0; i < CLIENTS; i++) {
        if (last_words) {
            client_expect(clients[i], last_words);
        }
        close(clients[i]);
    }
}

static void all_loops_share_a_picked_port_and_drain(void **state) {
    (void)state;
    struct server server = {0};
    start(&server, "127.0.0.1:0", say_goodbye);
    int clients[CLIENTS];
    connect_clients(clients, &server.address);
    uint64_t received = 0;
    for (size_t i = 0; i < LOOPS; i++) { /* while the loops are running */
        gyre_stats stats;
        gyre_loop_stats(&stats, gyre_group_loop(server.group, i));
        received += stats.bytes_received;
    }
    assert_int_equal(received, CLIENTS * (sizeof "hello" - 1));
    gyre_group_drain(server.group, GYRE_NEVER);
    gyre_group_drain(server.group, 0);
    close_clients(clients, "bye");
    assert_int_equal(gyre_group_join(server.group), 0);
    for (int i = 0; i < LOOPS; i++) {
        assert_true(server.opened[i] > 0);
    }
    assert_int_equal(server.closes[GYRE_CLOSE_DONE], CLIENTS);
    assert_int_equal(server.drained, LOOPS);
    gyre_group_free(server.group);
}

static void every_interface_means_ipv4_on_every_loop(void **state) {
    (void)state;
    struct server server = {0};
    start(&server, ":0", NULL);
    char text[GYRE_ADDRESS_TEXT_SIZE];
    (void)snprintf(text, sizeof text, "127.0.0.1:%d", gyre_address_port(&server.address));
    gyre_address loopback;
    require_ok(gyre_address_parse(&loopback, text));
    int clients[CLIENTS];
    connect_clients(clients, &loopback);
    gyre_group_free(server.group);
    close_clients(clients, "");
    for (int i = 0; i < LOOPS; i++) {
        assert_true(server.opened[i] > 0);
    }
}

static void a_drain_cuts_off_what_is_left_at_its_timeout(void **state) {
    (void)state;
    struct server server = {0};
    start(&server, "127.0.0.1:0", NULL);
    int clients[CLIENTS];
    connect_clients(clients, &server.address);
    gyre_ns before = real_now();
    gyre_group_drain(server.group, GYRE_MS(50));
    assert_int_equal(gyre_group_join(server.group), 0);
    assert_true(real_now() - before >= GYRE_MS(50));
    assert_int_equal(server.closes[GYRE_CLOSE_DRAIN_TIMEOUT], CLIENTS);
    gyre_group_free(server.group);
    close_clients(clients, NULL);
}

static void closing_callbacks_may_use_any_loop_while_the_group_is_freed(void **state) {
    (void)state;
    struct server server = {0};
    start(&server, "127.0.0.1:0", NULL);
    int clients[CLIENTS];
    connect_clients(clients, &server.address);
    gyre_group_free(server.group);
    assert_int_equal(server.closes[GYRE_CLOSE_LOOP_FREED], CLIENTS);
    assert_int_equal(server.refused_posts, CLIENTS);
    close_clients(clients, "");

    char text[GYRE_ADDRESS_TEXT_SIZE];
    struct server successor = {0};
    start(&successor, gyre_address_format(text, &server.address), NULL);
    gyre_group_free(successor.group);
}

static void stop_group(gyre_loop *loop, void *data) {
    (void)loop;
    gyre_group_stop(data);
}

static void idle_loops_wait_for_posts_until_stopped(void **state) {
    (void)state;
    gyre_group *group;
    require_ok(gyre_group_new(&group, 0, NULL));
    cpu_set_t cpus;
    require_ok(sched_getaffinity(0, sizeof cpus, &cpus));
    size_t size = gyre_group_size(group);
    assert_int_equal(size, CPU_COUNT(&cpus));
    assert_null(gyre_group_loop(group, size));
    require_ok(gyre_group_start(group));
    real_sleep(GYRE_MS(10));
    require_ok(gyre_loop_post(gyre_group_loop(group, size - 1), stop_group, group));
    assert_int_equal(gyre_group_join(group), 0);
    gyre_stats stats;
    gyre_loop_stats(&stats, gyre_group_loop(group, size - 1));
    assert_true(stats.turns > 0);
    gyre_group_free(group);
}

static void a_loop_that_cannot_run_stops_the_rest(void **state) {
    (void)state;
    gyre_group *group;
    require_ok(gyre_group_new(&group, LOOPS, NULL));
    require_ok(gyre_loop_step(gyre_group_loop(group, 1), 0)); /* makes it this thread's */
    require_ok(gyre_group_start(group));
    assert_int_equal(gyre_group_join(group), -EPERM);
    gyre_group_free(group);
}

static void refusals_leave_the_group_usable(void **state) {
    (void)state;
    struct server server = {0};
    start(&server, "127.0.0.1:0", NULL);
    const gyre_conn_options conn = {0};
    assert_int_equal(gyre_group_start(server.group), -EBUSY);
    assert_int_equal(gyre_group_listen(NULL, server.group, "127.0.0.1:0", &conn, NULL), -EBUSY);

    gyre_group *rival;
    assert_int_equal(gyre_group_new(&rival, 1025, NULL), -EINVAL);
    assert_int_equal(gyre_group_new(&rival, 2, &(gyre_loop_options){.tick = 1}), -EINVAL);
    require_ok(gyre_group_new(&rival, 2, NULL));
    char text[GYRE_ADDRESS_TEXT_SIZE];
    gyre_address_format(text, &server.address);
    assert_int_equal(gyre_group_listen(NULL, rival, text, &conn, NULL), -EADDRINUSE);
    require_ok(
        gyre_group_listen(NULL, rival, text, &conn, &(gyre_listen_options){.reuse_port = true}));
    (void)snprintf(text, sizeof text, "unix:@gyre-group-%d", getpid());
    assert_int_equal(gyre_group_listen(NULL, rival, text, &conn, NULL), -EINVAL);
    require_ok(gyre_group_start(rival));
    gyre_group_drain(rival, GYRE_NEVER);
    assert_int_equal(gyre_group_join(rival), 0);
    gyre_group_free(rival);
    gyre_group_free(server.group);
    gyre_group_free(NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_loops_share_a_picked_port_and_drain),
        cmocka_unit_test(every_interface_means_ipv4_on_every_loop),
        cmocka_unit_test(a_drain_cuts_off_what_is_left_at_its_timeout),
        cmocka_unit_test(closing_callbacks_may_use_any_loop_while_the_group_is_freed),
        cmocka_unit_test(idle_loops_wait_for_posts_until_stopped),
        cmocka_unit_test(a_loop_that_cannot_run_stops_the_rest),
        cmocka_unit_test(refusals_leave_the_group_usable),
    };
    return RUN_SUITE(tests);
}
