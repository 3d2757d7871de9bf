/* What else a listener can be asked for, and what an adopted one costs. */
#include "net/fixture.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static size_t options_set;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
int __real_setsockopt(int fd, int level, int option, const void *value, socklen_t length);
int __wrap_setsockopt(int fd, int level, int option, const void *value, socklen_t length);
int __wrap_setsockopt(int fd, int level, int option, const void *value, socklen_t length) {
    options_set++;
    return __real_setsockopt(fd, level, option, value, length);
}

/* Every name has the addresses 127.0.0.1 and 127.0.0.2. */
int __wrap_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                       struct addrinfo **out);
int __wrap_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                       struct addrinfo **out) {
    (void)host, (void)hints;
    assert_string_equal(port, "0");
    static gyre_address addresses[2];
    static struct addrinfo found[2];
    for (size_t i = 0; i < 2; i++) {
        addresses[i] = parsed(i == 0 ? "127.0.0.1:0" : "127.0.0.2:0");
        found[i] = (struct addrinfo){.ai_family = AF_INET,
                                     .ai_addr = (struct sockaddr *)&addresses[i].storage,
                                     .ai_addrlen = addresses[i].length,
                                     .ai_next = i == 0 ? &found[1] : NULL};
    }
    *out = found;
    return 0;
}

void __wrap_freeaddrinfo(struct addrinfo *found);
void __wrap_freeaddrinfo(struct addrinfo *found) {
    (void)found;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static gyre_address on_second_host(const gyre_address *first) {
    return parsed(with_port("127.0.0.2", first).text);
}

static void all_addresses_of_a_name_share_a_port_a_cap_and_a_drain(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record server = {0};
    gyre_listen_options options = {.all_addresses = true, .max_connections = 1};
    gyre_listener *listener = listen_on(loop, "twofold:0", &server, options);
    gyre_address addresses[] = {*gyre_listener_address(listener),
                                on_second_host(gyre_listener_address(listener))};
    int clients[] = {client_of(&addresses[0]), client_of(&addresses[1])};
    STEP_UNTIL(loop, server.opens > 0);
    serve(loop);
    assert_int_equal(server.opens, 1);
    gyre_conn_abort(server.latest);
    STEP_UNTIL(loop, server.opens == 2);
    gyre_listener_drain(listener, 0);
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(try_connect(&addresses[i]), -ECONNREFUSED);
        close(clients[i]);
    }
    gyre_loop_free(loop);
}

static void every_loop_of_a_group_serves_all_addresses(void **state) {
    (void)state;
    gyre_group *group;
    require_ok(gyre_group_new(&group, 2, NULL));
    struct record server = {0};
    gyre_conn_options conn = recording(&server);
    gyre_address first;
    require_ok(gyre_group_listen(&first, group, "twofold:0", &conn,
                                 &(gyre_listen_options){.all_addresses = true}));
    gyre_address second = on_second_host(&first);
    for (size_t i = 0; i < 128; i++) {
        require_ok(try_connect(&second));
    }
    for (size_t i = 0; i < 2; i++) {
        size_t before = server.opens;
        STEP_UNTIL(gyre_group_loop(group, i), server.opens > before);
    }
    gyre_group_free(group);
}

static void a_socket_file_gets_its_mode_whatever_the_umask(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record server = {0};
    struct text path = fresh_path();
    const gyre_listen_options options = {.mode = 0660};
    mode_t mask = umask(077);
    listen_on(loop, path.text, &server, options);
    umask(mask);
    struct stat file;
    require_ok(stat(path_in(&path), &file));
    assert_int_equal(file.st_mode & 0777, 0660);
    assert_int_equal(gyre_listen(NULL, loop, "127.0.0.1:0", &(gyre_conn_options){0}, &options),
                     -EINVAL);
    gyre_loop_free(loop);
}

static void a_listener_in_the_background_accepts_but_keeps_nothing_running(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record server = {0};
    gyre_listener *listener = listen_on(loop, "127.0.0.1:0", &server, (gyre_listen_options){0});
    gyre_listener_set_background(listener, true);
    require_ok(gyre_loop_run(loop));
    require_ok(try_connect(gyre_listener_address(listener)));
    STEP_UNTIL(loop, server.closes == 1);
    require_ok(gyre_loop_run(loop));
    gyre_listener_set_background(listener, false);
    assert_true(gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

static void dawdle(gyre_listener *listener, void *context) {
    (void)listener, (void)context;
    real_sleep(GYRE_MS(2));
}

static void note_slow(gyre_loop *loop, const char *kind, gyre_any_fn *fn, gyre_ns took) {
    (void)took;
    *(bool *)gyre_loop_data(loop) |= strcmp(kind, "on_drained") == 0 && fn == (gyre_any_fn *)dawdle;
}

static void a_slow_on_drained_is_named(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record server = {0};
    bool named = false;
    gyre_loop_set_data(loop, &named);
    gyre_loop_on_slow(loop, GYRE_MS(1), note_slow);
    gyre_listener_drain(
        listen_on(loop, "127.0.0.1:0", &server, (gyre_listen_options){.on_drained = dawdle}), 0);
    serve(loop);
    assert_true(named);
    gyre_loop_free(loop);
}

static void expect_tcp_defaults(gyre_conn *conn) {
    assert_true(socket_option(gyre_conn_fd(conn), IPPROTO_TCP, TCP_NODELAY));
    assert_true(socket_option(gyre_conn_fd(conn), SOL_SOCKET, SO_KEEPALIVE));
    assert_int_equal(socket_option(gyre_conn_fd(conn), IPPROTO_TCP, TCP_KEEPIDLE), 300);
    record_of(conn)->opens++;
}

static void only_clients_from_before_an_adoption_cost_system_calls(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct port port = listening_port("127.0.0.1:0");
    struct record server = {0};
    gyre_conn_options conn = {.on_open = expect_tcp_defaults, .context = &server};
    for (size_t i = 0; i < 3; i++) {
        require_ok(try_connect(&port.address));
    }
    require_ok(gyre_listener_adopt(NULL, loop, port.fd, &conn, NULL));
    STEP_UNTIL(loop, server.opens == 3);
    options_set = 0;
    for (size_t i = 0; i < 10; i++) {
        require_ok(try_connect(&port.address));
    }
    STEP_UNTIL(loop, server.opens == 13);
    assert_int_equal(options_set, 0);
    gyre_loop_free(loop);
}

static void a_deferred_accept_still_serves_a_silent_client(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record server = {0};
    gyre_listener *listener =
        listen_on(loop, "127.0.0.1:0", &server, (gyre_listen_options){.defer_accept = true});
    assert_true(socket_option(gyre_listener_fd(listener), IPPROTO_TCP, TCP_DEFER_ACCEPT) > 0);
    int silent = client_of(gyre_listener_address(listener));
    int talker = client_of(gyre_listener_address(listener));
    send_text(talker, "hello");
    STEP_UNTIL(loop, server.opens == 2 && strcmp(server.input, "hello") == 0);
    gyre_loop_free(loop);
    close(silent);
    close(talker);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_addresses_of_a_name_share_a_port_a_cap_and_a_drain),
        cmocka_unit_test(every_loop_of_a_group_serves_all_addresses),
        cmocka_unit_test(a_socket_file_gets_its_mode_whatever_the_umask),
        cmocka_unit_test(a_listener_in_the_background_accepts_but_keeps_nothing_running),
        cmocka_unit_test(a_deferred_accept_still_serves_a_silent_client),
        cmocka_unit_test(a_slow_on_drained_is_named),
        cmocka_unit_test(only_clients_from_before_an_adoption_cost_system_calls),
    };
    return RUN_SUITE(tests);
}
