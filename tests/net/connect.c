/* Outgoing connections to numeric addresses, and adopted ones. */
#include "net/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

/* A connection that has only just been asked for. */
struct scene {
    gyre_loop *loop;
    struct port port;
    struct record client;
    gyre_conn *conn;
};

static void begin(struct scene *scene, struct port port) {
    *scene = (struct scene){.loop = new_loop(GYRE_CLOCK_VIRTUAL), .port = port};
    gyre_conn_options options = recording(&scene->client);
    struct text target = text_of(&port.address);
    require_ok(gyre_connect(&scene->conn, scene->loop, target.text, &options));
}

static void end(struct scene *scene, gyre_close_reason reason, int error) {
    gyre_loop_free(scene->loop);
    close(scene->port.fd);
    assert_int_equal(scene->client.closes, 1);
    assert_int_equal(scene->client.reason, reason);
    assert_int_equal(scene->client.error, error);
}

static void a_refusal_comes_through_on_close_alone(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, refusing_port("127.0.0.1:0"));
    require_ok(gyre_conn_write(scene.conn, "lost", 4));
    gyre_conn_close(scene.conn);
    assert_int_equal(scene.client.closes, 0);
    require_ok(gyre_loop_run(scene.loop));
    assert_int_equal(scene.client.opens, 0);
    end(&scene, GYRE_CLOSE_ERROR, -ECONNREFUSED);
}

static void last_words_are_read_though_the_reset_came_with_the_connect(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, listening_port("127.0.0.1:0"));
    require_ok(gyre_conn_write(scene.conn, "hello", 5));
    while (!is_readable(scene.port.fd)) {
        require_ok(gyre_loop_step(scene.loop, 0));
    }
    int fd = accept_from(NULL, scene.port.fd);
    send_text(fd, "too many connections");
    const struct linger reset = {.l_onoff = 1};
    require_ok(setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset));
    close(fd);
    STEP_UNTIL(scene.loop, scene.client.closes == 1);
    assert_string_equal(scene.client.input, "too many connections");
    end(&scene, GYRE_CLOSE_ERROR, -ECONNRESET);
}

static void silence_ends_at_the_connect_timeout(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, silent_port("127.0.0.1:0"));
    require_ok(gyre_loop_advance(scene.loop, GYRE_SEC(30) - GYRE_MS(1)));
    assert_int_equal(scene.client.closes, 0);
    gyre_address address;
    assert_int_equal(gyre_conn_fd(scene.conn), -ENOTCONN);
    assert_int_equal(gyre_conn_peer_address(&address, scene.conn), -ENOTCONN);
    require_ok(gyre_loop_advance(scene.loop, GYRE_MS(1)));
    assert_false(gyre_loop_alive(scene.loop));
    assert_int_equal(scene.client.opens, 0);
    end(&scene, GYRE_CLOSE_CONNECT_TIMEOUT, -ETIMEDOUT);
}

static void the_connect_timeout_ends_with_the_connecting(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, listening_port("127.0.0.1:0"));
    STEP_UNTIL(scene.loop, scene.client.opens == 1);
    require_ok(gyre_loop_advance(scene.loop, GYRE_SEC(3600)));
    end(&scene, GYRE_CLOSE_LOOP_FREED, -ECANCELED);
}

static void a_peer_is_not_blamed_for_the_loops_own_stall(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct text name = fresh_abstract_name();
    int listening = listening_socket(name.text, 1);
    struct record client = {0};
    gyre_conn_options options = recording(&client);
    options.connect_timeout = GYRE_MS(1);
    require_ok(gyre_connect(NULL, loop, name.text, &options));
    real_sleep(GYRE_MS(5));
    STEP_UNTIL(loop, client.opens + client.closes > 0);
    assert_int_equal(client.closes, 0);
    gyre_loop_free(loop);
    close(listening);
}

static void check_queued_ending(void (*ending)(gyre_conn *conn), const char *heard) {
    struct scene scene;
    begin(&scene, listening_port("127.0.0.1:0"));
    require_ok(gyre_conn_write(scene.conn, "early", 5));
    ending(scene.conn);
    assert_int_equal(gyre_conn_write(scene.conn, "late", 4), -EPIPE);
    int server = accept_from(scene.loop, scene.port.fd);
    expect_text(scene.loop, server, "early");
    assert_int_equal(await_end(scene.loop, server), 0);
    send_text(server, "reply");
    close(server);
    require_ok(gyre_loop_run(scene.loop));
    assert_string_equal(scene.client.input, heard);
    end(&scene, GYRE_CLOSE_DONE, 0);
}

static void a_write_and_a_shutdown_queue_while_connecting(void **state) {
    (void)state;
    check_queued_ending(gyre_conn_shutdown, "reply");
}

static void a_write_and_a_close_queue_while_connecting(void **state) {
    (void)state;
    check_queued_ending(gyre_conn_close, "");
}

static void an_abort_ends_the_connecting_at_any_stage(void **state) {
    (void)state;
    for (int turns = 0; turns < 3; turns++) {
        struct scene scene;
        begin(&scene, silent_port("127.0.0.1:0"));
        size_t fds = count_open_fds();
        for (int i = 0; i < turns; i++) {
            require_ok(gyre_loop_step(scene.loop, 0));
        }
        gyre_conn_abort(scene.conn);
        require_ok(gyre_loop_run(scene.loop));
        assert_int_equal(count_open_fds(), fds);
        assert_int_equal(scene.client.opens, 0);
        end(&scene, GYRE_CLOSE_ABORTED, 0);
    }
}

static void an_abort_wins_over_an_answer_in_the_same_turn(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, listening_port("127.0.0.1:0"));
    require_ok(gyre_loop_step(scene.loop, 0));
    int server = accept_from(NULL, scene.port.fd);
    gyre_conn_abort(scene.conn);
    assert_int_equal(await_end(scene.loop, server), -ECONNRESET);
    close(server);
    end(&scene, GYRE_CLOSE_ABORTED, 0);
}

static void freeing_the_loop_ends_the_connecting_at_any_stage(void **state) {
    (void)state;
    for (int turns = 0; turns < 3; turns++) {
        struct scene scene;
        begin(&scene, silent_port("127.0.0.1:0"));
        for (int i = 0; i < turns; i++) {
            require_ok(gyre_loop_step(scene.loop, 0));
        }
        end(&scene, GYRE_CLOSE_LOOP_FREED, -ECANCELED);
    }
}

static void an_address_that_only_suits_binding_is_invalid(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct port port = listening_port("127.0.0.1:0");
    struct text every_interface = with_port("", &port.address);
    const gyre_conn_options options = {0};
    assert_int_equal(gyre_connect(NULL, loop, every_interface.text, &options), -EINVAL);
    assert_int_equal(gyre_connect(NULL, loop, "127.0.0.1:0", &options), -EINVAL);
    assert_int_equal(gyre_connect(NULL, loop, "localhost:0", &options), -EINVAL);
    assert_false(gyre_loop_alive(loop));
    gyre_loop_free(loop);
    close(port.fd);
}

static void a_connected_socket_is_adopted(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct port port = listening_port("127.0.0.1:0");
    int client = client_of(&port.address);
    int fd = accept_from(NULL, port.fd);
    send_text(client, "before");
    struct record server = {0};
    gyre_conn_options options = recording(&server);
    gyre_conn *conn;
    require_ok(gyre_conn_adopt(&conn, loop, fd, &options));
    assert_int_equal(server.opens, 0);
    assert_true(is_taken_over(fd));
    assert_true(socket_option(fd, IPPROTO_TCP, TCP_NODELAY));
    require_ok(gyre_conn_write(conn, "after", 5));
    expect_text(loop, client, "after");
    close(client);
    require_ok(gyre_loop_run(loop));
    assert_int_equal(server.opens, 1);
    assert_string_equal(server.input, "before");
    gyre_loop_free(loop);
    close(port.fd);
}

static void only_a_connected_stream_socket_is_adopted(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    const gyre_conn_options options = {0};
    struct text name = fresh_abstract_name();
    const struct {
        int fd, error;
    } cases[] = {
        {open("/dev/null", O_RDONLY), -ENOTSOCK},
        {bound_socket("127.0.0.1:0", SOCK_DGRAM), -EPROTOTYPE},
        {bound_socket("127.0.0.1:0", SOCK_STREAM), -ENOTCONN},
        {listening_socket("127.0.0.1:0", 1), -ENOTCONN},
        {listening_socket(name.text, 1), -ENOTCONN},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(gyre_conn_adopt(NULL, loop, cases[i].fd, &options), cases[i].error);
        require_ok(close(cases[i].fd));
    }
    assert_int_equal(gyre_conn_adopt(NULL, loop, -1, &options), -EBADF);
    assert_false(gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refusal_comes_through_on_close_alone),
        cmocka_unit_test(last_words_are_read_though_the_reset_came_with_the_connect),
        cmocka_unit_test(silence_ends_at_the_connect_timeout),
        cmocka_unit_test(the_connect_timeout_ends_with_the_connecting),
        cmocka_unit_test(a_peer_is_not_blamed_for_the_loops_own_stall),
        cmocka_unit_test(a_write_and_a_shutdown_queue_while_connecting),
        cmocka_unit_test(a_write_and_a_close_queue_while_connecting),
        cmocka_unit_test(an_abort_ends_the_connecting_at_any_stage),
        cmocka_unit_test(an_abort_wins_over_an_answer_in_the_same_turn),
        cmocka_unit_test(freeing_the_loop_ends_the_connecting_at_any_stage),
        cmocka_unit_test(an_address_that_only_suits_binding_is_invalid),
        cmocka_unit_test(a_connected_socket_is_adopted),
        cmocka_unit_test(only_a_connected_stream_socket_is_adopted),
    };
    return RUN_SUITE(tests);
}
