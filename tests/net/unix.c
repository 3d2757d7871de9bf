#include "net/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static const gyre_listen_options defaults;
static const gyre_conn_options silent;

static void check_serves(gyre_loop *loop, const struct text *address) {
    struct record server = {0};
    gyre_listener *listener = listen_on(loop, address->text, &server, defaults);
    struct text bound = text_of(gyre_listener_address(listener));
    assert_string_equal(bound.text, address->text);
    assert_int_equal(gyre_listener_port(listener), 0);

    gyre_conn *client;
    require_ok(gyre_connect(&client, loop, address->text, &silent));
    require_ok(gyre_conn_write(client, "hello", 5));
    gyre_conn_close(client);
    STEP_UNTIL(loop, server.closes == 1);
    assert_string_equal(server.input, "hello");
    gyre_listener_close(listener);
}

static void a_path_is_removed_at_the_close_and_binds_again_at_once(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct text path = fresh_path();
    check_serves(loop, &path);
    assert_false(file_exists(&path));
    check_serves(loop, &path);
    gyre_loop_free(loop);
}

static void an_abstract_name_binds_again_after_one_turn(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct text name = fresh_abstract_name();
    check_serves(loop, &name);
    require_ok(gyre_loop_step(loop, 0));
    check_serves(loop, &name);
    gyre_loop_free(loop);
}

static void a_stale_socket_file_is_replaced(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct text path = fresh_path();
    close(listening_socket(path.text, 1));
    assert_true(file_exists(&path));
    check_serves(loop, &path);
    gyre_loop_free(loop);
}

static void check_left_alone(const struct text *path) {
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct stat before;
    struct stat after;
    require_ok(lstat(path_in(path), &before));
    assert_int_equal(gyre_listen(NULL, loop, path->text, &silent, NULL), -EADDRINUSE);
    assert_int_equal(gyre_udp_open(NULL, loop, path->text, NULL), -EADDRINUSE);
    gyre_loop_free(loop);
    require_ok(lstat(path_in(path), &after));
    assert_int_equal(after.st_ino, before.st_ino);
    require_ok(unlink(path_in(path)));
}

static void a_live_socket_is_neither_replaced_nor_disturbed(void **state) {
    (void)state;
    struct text path = fresh_path();
    int listening = listening_socket(path.text, 1);
    check_left_alone(&path);
    assert_false(is_readable(listening));
    close(listening);

    const int types[] = {SOCK_STREAM, SOCK_DGRAM};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        int only_bound = bound_socket(path.text, types[i]);
        check_left_alone(&path);
        close(only_bound);
    }
}

static void a_regular_file_or_a_link_is_never_replaced(void **state) {
    (void)state;
    struct text path = fresh_path();
    close(creat(path_in(&path), 0600));
    check_left_alone(&path);

    struct text stale = fresh_path();
    close(listening_socket(stale.text, 1));
    require_ok(symlink(path_in(&stale), path_in(&path)));
    check_left_alone(&path);
    require_ok(unlink(path_in(&stale)));
}

static void a_successors_file_is_not_removed(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct text path = fresh_path();
    require_ok(gyre_listen(NULL, loop, path.text, &silent, NULL));
    require_ok(unlink(path_in(&path)));
    close(listening_socket(path.text, 1));
    gyre_loop_free(loop);
    require_ok(unlink(path_in(&path)));
}

static void an_adopted_sockets_file_is_not_removed(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct text path = fresh_path();
    require_ok(gyre_listener_adopt(NULL, loop, listening_socket(path.text, 1), &silent, NULL));
    gyre_loop_free(loop);
    require_ok(unlink(path_in(&path)));
}

static void connecting_to_a_missing_file_fails_through_on_close(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record client = {0};
    gyre_conn_options options = recording(&client);
    struct text path = fresh_path();
    require_ok(gyre_connect(NULL, loop, path.text, &options));
    require_ok(gyre_loop_run(loop));
    assert_int_equal(client.opens, 0);
    assert_int_equal(client.reason, GYRE_CLOSE_ERROR);
    assert_int_equal(client.error, -ENOENT);
    gyre_loop_free(loop);
}

static void a_full_backlog_is_waited_out_under_the_connect_timeout(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct text name = fresh_abstract_name();
    int listening = listening_socket(name.text, 0);
    gyre_address address = address_of(listening);
    require_ok(try_connect(&address));

    struct record hasty = {0};
    struct record patient = {0};
    gyre_conn_options options = recording(&patient);
    require_ok(gyre_connect(NULL, loop, name.text, &options));
    options = recording(&hasty);
    options.connect_timeout = GYRE_MS(500);
    require_ok(gyre_connect(NULL, loop, name.text, &options));
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
    assert_int_equal(hasty.reason, GYRE_CLOSE_CONNECT_TIMEOUT);
    assert_int_equal(patient.opens + patient.closes, 0);

    close(accept_from(NULL, listening));
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
    assert_int_equal(patient.opens, 1);
    gyre_loop_free(loop);
    close(listening);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_is_removed_at_the_close_and_binds_again_at_once),
        cmocka_unit_test(an_abstract_name_binds_again_after_one_turn),
        cmocka_unit_test(a_stale_socket_file_is_replaced),
        cmocka_unit_test(a_live_socket_is_neither_replaced_nor_disturbed),
        cmocka_unit_test(a_regular_file_or_a_link_is_never_replaced),
        cmocka_unit_test(a_successors_file_is_not_removed),
        cmocka_unit_test(an_adopted_sockets_file_is_not_removed),
        cmocka_unit_test(connecting_to_a_missing_file_fails_through_on_close),
        cmocka_unit_test(a_full_backlog_is_waited_out_under_the_connect_timeout),
    };
    return RUN_SUITE(tests);
}
