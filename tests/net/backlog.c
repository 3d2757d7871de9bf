/* What a drain does for the clients that have not been accepted yet. */
#include "net/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    FEW = 20,
    CROWD = 1500,
    MOST_IN_A_TURN = 256,
};

struct scene {
    struct record server; /* first, so that the connections' context is the scene too */
    gyre_loop *loop;
    gyre_listener *listener;
    gyre_address address;
    size_t count;
    int clients[CROWD];
    size_t drained;
};

static size_t answer(gyre_conn *conn, const void *bytes, size_t len) {
    (void)bytes;
    require_ok(gyre_conn_write(conn, "!", 1));
    return len;
}

static void note_drained(gyre_listener *listener, void *context) {
    (void)listener;
    ((struct scene *)context)->drained++;
}

static void set_fd_limit(rlim_t count) {
    struct rlimit limit;
    require_ok(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = count < limit.rlim_max ? count : limit.rlim_max;
    require_ok(setrlimit(RLIMIT_NOFILE, &limit));
}

/* Each client has sent a request and its EOF, and none has been accepted. */
static void begin(struct scene *scene, const char *address, size_t count, size_t max_connections) {
    *scene = (struct scene){.loop = new_loop(GYRE_CLOCK_VIRTUAL), .count = count};
    gyre_conn_options conn = recording(&scene->server);
    conn.on_data = answer;
    gyre_listen_options options = {.on_draining = gyre_conn_close,
                                   .on_drained = note_drained,
                                   .max_connections = max_connections};
    require_ok(gyre_listen(&scene->listener, scene->loop, address, &conn, &options));
    scene->address = *gyre_listener_address(scene->listener);
    serve(scene->loop);
    for (size_t i = 0; i < count; i++) {
        scene->clients[i] = client_of(&scene->address);
        send_text(scene->clients[i], "?");
        require_ok(shutdown(scene->clients[i], SHUT_WR));
    }
}

static void expect_answers(struct scene *scene) {
    for (size_t i = 0; i < scene->count; i++) {
        expect_text(scene->loop, scene->clients[i], "!");
        close(scene->clients[i]);
    }
    require_ok(gyre_loop_run(scene->loop));
    assert_int_equal(scene->server.closes, scene->count);
    gyre_loop_free(scene->loop);
}

static void check_backlog_is_answered(const char *address, int refusal, size_t max_connections) {
    struct scene scene;
    begin(&scene, address, FEW, max_connections);
    gyre_listener_drain(scene.listener, GYRE_NEVER);
    assert_int_equal(scene.server.opens, 0);
    assert_int_equal(try_connect(&scene.address), refusal);
    expect_answers(&scene);
    assert_int_equal(scene.drained, 1);
}

static void clients_in_the_backlog_are_answered_and_newcomers_refused(void **state) {
    (void)state;
    check_backlog_is_answered("127.0.0.1:0", -ECONNREFUSED, 0);
    check_backlog_is_answered(fresh_path().text, -ENOENT, 0);
    check_backlog_is_answered(fresh_abstract_name().text, -ECONNREFUSED, 0);
}

static void max_connections_loses_nobody_in_a_drain(void **state) {
    (void)state;
    check_backlog_is_answered("127.0.0.1:0", -ECONNREFUSED, 1);
}

static void a_drained_and_closed_listener_frees_its_port_and_still_answers(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, "127.0.0.1:0", FEW, 0);
    gyre_listener_drain(scene.listener, GYRE_NEVER);
    gyre_listener_close(scene.listener);
    struct record next = {0};
    gyre_listener_close(
        listen_on(scene.loop, text_of(&scene.address).text, &next, (gyre_listen_options){0}));
    expect_answers(&scene);
    assert_int_equal(scene.drained, 0);
}

static void need_room_for_a_crowd(void) {
    char text[16] = "";
    int fd = open("/proc/sys/net/core/somaxconn", O_RDONLY);
    require(fd >= 0 && read(fd, text, sizeof text - 1) > 0);
    close(fd);
    struct rlimit limit;
    require_ok(getrlimit(RLIMIT_NOFILE, &limit));
    if (strtol(text, NULL, 10) < CROWD || limit.rlim_cur < (rlim_t)3 * CROWD) {
        skip();
    }
}

static void check_crowd(const char *address) {
    struct scene scene;
    begin(&scene, address, CROWD, 0);
    gyre_listener_drain(scene.listener, GYRE_NEVER);

    int late = socket(scene.address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
    require(late >= 0);
    assert_int_equal(connect(late, (struct sockaddr *)&scene.address.storage, scene.address.length),
                     -1);
    for (size_t turns = 0; scene.server.opens < CROWD; turns++) {
        require(turns < 200);
        size_t before = scene.server.opens;
        require_ok(gyre_loop_step(scene.loop, 0));
        assert_in_range(scene.server.opens - before, 0, MOST_IN_A_TURN);
    }
    close(late);
    expect_answers(&scene);
    assert_int_equal(scene.drained, 1);
}

static void a_long_backlog_is_taken_over_several_turns_and_nobody_joins_it(void **state) {
    (void)state;
    need_room_for_a_crowd();
    check_crowd("127.0.0.1:0");
    check_crowd(fresh_abstract_name().text);
}

static void without_descriptors_the_backlog_is_taken_as_they_come_free(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, "127.0.0.1:0", FEW, 0);
    int lowest_free = dup(0);
    require(lowest_free >= 0);
    close(lowest_free);
    set_fd_limit((rlim_t)lowest_free + 2);
    gyre_listener_drain(scene.listener, GYRE_NEVER);
    STEP_UNTIL(scene.loop, scene.drained == 1);
    set_fd_limit(RLIM_INFINITY);
    assert_true(stats_of(scene.loop).accept_errors > 0);
    expect_answers(&scene);
}

static void freeing_the_loop_resets_the_clients_that_a_drain_had_set_aside(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, "127.0.0.1:0", 1, 0);
    gyre_listener_drain(scene.listener, GYRE_NEVER);
    gyre_loop_free(scene.loop);
    assert_int_equal(scene.server.opens, 0);
    assert_int_equal(await_end(NULL, scene.clients[0]), -ECONNRESET);
    close(scene.clients[0]);
}

static void draining_an_adopted_socket_leaves_its_backlog_alone(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct port port = listening_port("127.0.0.1:0");
    struct record server = {0};
    gyre_conn_options conn = recording(&server);
    gyre_listener *listener;
    require_ok(gyre_listener_adopt(&listener, loop, dup(port.fd), &conn, NULL));
    serve(loop);
    int client = client_of(&port.address);
    gyre_listener_drain(listener, GYRE_NEVER);
    require_ok(gyre_loop_run(loop));
    assert_int_equal(server.opens, 0);
    close(accept_from(NULL, port.fd));
    require_ok(try_connect(&port.address));
    gyre_loop_free(loop);
    close(client);
    close(port.fd);
}

int main(void) {
    set_fd_limit(RLIM_INFINITY);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clients_in_the_backlog_are_answered_and_newcomers_refused),
        cmocka_unit_test(max_connections_loses_nobody_in_a_drain),
        cmocka_unit_test(a_drained_and_closed_listener_frees_its_port_and_still_answers),
        cmocka_unit_test(a_long_backlog_is_taken_over_several_turns_and_nobody_joins_it),
        cmocka_unit_test(without_descriptors_the_backlog_is_taken_as_they_come_free),
        cmocka_unit_test(freeing_the_loop_resets_the_clients_that_a_drain_had_set_aside),
        cmocka_unit_test(draining_an_adopted_socket_leaves_its_backlog_alone),
    };
    return RUN_SUITE(tests);
}
