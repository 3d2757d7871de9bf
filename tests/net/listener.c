#include "net/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <unistd.h>

static const gyre_listen_options defaults;

/* Listens on `bound`, connects to its port on `host`, and compares both ends' views. */
static void check_reachable(const char *bound, const char *host) {
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record server = {0};
    struct record client = {0};
    gyre_listener *listener = listen_on(loop, bound, &server, defaults);
    assert_int_not_equal(gyre_listener_port(listener), 0);
    struct text target = with_port(host, gyre_listener_address(listener));
    gyre_conn_options options = recording(&client);
    require_ok(gyre_connect(NULL, loop, target.text, &options));
    STEP_UNTIL(loop, server.opens == 1 && client.opens == 1);

    gyre_conn *ends[] = {server.latest, client.latest};
    for (size_t i = 0; i < 2; i++) {
        gyre_address local;
        gyre_address peer;
        require_ok(gyre_conn_local_address(&local, ends[i]));
        require_ok(gyre_conn_peer_address(&peer, ends[1 - i]));
        struct text texts[] = {text_of(&local), text_of(&peer)};
        assert_string_equal(texts[0].text, texts[1].text);
        int fd = gyre_conn_fd(ends[i]);
        assert_true(socket_option(fd, IPPROTO_TCP, TCP_NODELAY));
        assert_true(socket_option(fd, SOL_SOCKET, SO_KEEPALIVE));
        assert_true(is_taken_over(fd));
    }
    gyre_loop_free(loop);
}

static void ipv4_ends_agree_on_addresses_and_have_tcp_defaults(void **state) {
    (void)state;
    check_reachable("127.0.0.1:0", "127.0.0.1");
    check_reachable("localhost:0", "LocalHost");
    check_reachable(":0", "127.0.0.1");
}

static void ipv6_ends_agree_on_addresses_and_have_tcp_defaults(void **state) {
    (void)state;
    need_ipv6();
    check_reachable("[::1]:0", "[::1]");
    check_reachable(":0", "[::1]");
}

static void the_fd_is_the_listening_socket(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record server = {0};
    int fd = gyre_listener_fd(
        listen_on(loop, "127.0.0.1:0", &server, (gyre_listen_options){.backlog = 7}));
    assert_true(is_taken_over(fd));
    struct tcp_info info;
    require_ok(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}));
    assert_int_equal(info.tcpi_state, TCP_LISTEN);
    assert_int_equal(info.tcpi_sacked, 7); /* where a listener reports its backlog */
    gyre_loop_free(loop);
}

static void bad_options_change_nothing(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_listener *listener = NULL;
    struct text path = fresh_path();
    const gyre_conn_options fine = {0};
    const gyre_conn_options crossed_marks = {.low_mark = 2, .high_mark = 1};
    const gyre_listen_options negative = {.backlog = -1};
    const gyre_listen_options sharing = {.reuse_port = true};
    assert_int_equal(gyre_listen(&listener, loop, path.text, NULL, NULL), -EINVAL);
    assert_int_equal(gyre_listen(&listener, loop, path.text, &crossed_marks, NULL), -EINVAL);
    assert_int_equal(gyre_listen(&listener, loop, path.text, &fine, &negative), -EINVAL);
    assert_int_equal(gyre_listen(&listener, loop, path.text, &fine, &sharing), -EINVAL);
    assert_null(listener);
    assert_false(file_exists(&path));
    assert_false(gyre_loop_alive(loop));
    gyre_listener_close(NULL);
    gyre_loop_free(loop);
}

static void only_reuse_port_shares_an_address(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record servers[2] = {0};
    const gyre_listen_options sharing = {.reuse_port = true};
    const gyre_address *address =
        gyre_listener_address(listen_on(loop, "127.0.0.1:0", &servers[0], sharing));
    struct text text = text_of(address);
    assert_int_equal(gyre_listen(NULL, loop, text.text, &(gyre_conn_options){0}, NULL),
                     -EADDRINUSE);
    listen_on(loop, text.text, &servers[1], sharing);
    for (size_t clients = 1; servers[0].opens == 0 || servers[1].opens == 0; clients++) {
        require(clients < 200);
        require_ok(try_connect(address));
        STEP_UNTIL(loop, servers[0].closes + servers[1].closes == clients);
    }
    gyre_loop_free(loop);
}

static void clients_past_the_cap_wait_their_turn(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record server = {0};
    gyre_listener *listener =
        listen_on(loop, "127.0.0.1:0", &server, (gyre_listen_options){.max_connections = 2});
    int clients[5];
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = client_of(gyre_listener_address(listener));
    }
    for (size_t left = 0; left + 2 <= COUNT_OF(clients); left++) {
        STEP_UNTIL(loop, server.opens >= left + 2);
        uint64_t turns = stats_of(loop).turns;
        serve(loop);
        assert_int_equal(server.opens, left + 2);
        assert_in_range(stats_of(loop).turns - turns, 1, 10); /* no spinning */
        gyre_conn_abort(server.latest);
    }
    gyre_loop_free(loop);
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        close(clients[i]);
    }
}

static void closing_frees_the_port_at_once_and_spares_connections(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record first = {0};
    struct record second = {0};
    gyre_listener *listener = listen_on(loop, "127.0.0.1:0", &first, defaults);
    gyre_address address = *gyre_listener_address(listener);
    struct text text = text_of(&address);
    int served = client_of(&address);
    STEP_UNTIL(loop, first.opens == 1);
    int waiting = client_of(&address);

    gyre_listener_close(listener);
    assert_int_equal(await_end(NULL, waiting), -ECONNRESET);
    assert_int_equal(try_connect(&address), -ECONNREFUSED);
    listener = listen_on(loop, text.text, &second, defaults);
    require_ok(try_connect(&address));
    send_text(served, "still here");
    STEP_UNTIL(loop, second.opens == 1 && first.input[0]);
    assert_int_equal(first.opens, 1);

    gyre_listener_close(listener);
    close(served);
    close(waiting);
    require_ok(gyre_loop_run(loop));
    assert_int_equal(first.closes, 1);
    gyre_loop_free(loop);
}

/* ---- Adoption ---- */

static void an_adopted_socket_serves_clients_that_were_waiting(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record server = {0};
    int fd = listening_socket("127.0.0.1:0", 8);
    gyre_address address = address_of(fd);
    int client = client_of(&address);
    gyre_conn_options options = recording(&server);
    gyre_listener *listener;
    require_ok(gyre_listener_adopt(&listener, loop, fd, &options, NULL));
    assert_int_equal(gyre_listener_port(listener), gyre_address_port(&address));
    assert_int_equal(gyre_listener_fd(listener), fd);
    assert_ptr_equal(gyre_listener_loop(listener), loop);
    assert_true(is_taken_over(fd));
    STEP_UNTIL(loop, server.opens == 1);
    assert_true(socket_option(gyre_conn_fd(server.latest), IPPROTO_TCP, TCP_NODELAY));

    gyre_listener_close(listener);
    require_ok(gyre_loop_step(loop, 0));
    assert_int_equal(try_connect(&address), -ECONNREFUSED);
    gyre_loop_free(loop);
    close(client);
}

static void close_listener_once(gyre_conn *conn) {
    gyre_listener **listener = gyre_conn_context(conn);
    gyre_listener_close(*listener);
    *listener = NULL;
}

static void ending_an_adopted_listener_leaves_its_backlog_to_the_successor(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    int successor = listening_socket("127.0.0.1:0", 8);
    gyre_address address = address_of(successor);
    gyre_listener *listener;
    gyre_conn_options options = {.on_open = close_listener_once, .context = &listener};
    require_ok(gyre_listener_adopt(&listener, loop, dup(successor), &options, NULL));
    int clients[] = {client_of(&address), client_of(&address)};
    STEP_UNTIL(loop, stats_of(loop).connections == 1);
    serve(loop);
    require(is_readable(successor));
    int fd = accept_from(NULL, successor);
    send_text(fd, "hello");
    expect_text(NULL, clients[1], "hello");
    gyre_loop_free(loop);
    close(fd);
    close(clients[0]);
    close(clients[1]);
    close(successor);
}

static void check_not_adopted(gyre_loop *loop, int fd, gyre_listen_options options, int error) {
    assert_int_equal(gyre_listener_adopt(NULL, loop, fd, &(gyre_conn_options){0}, &options), error);
    assert_false(gyre_loop_alive(loop));
    if (fd >= 0) {
        assert_false(fcntl(fd, F_GETFL) & O_NONBLOCK);
        require_ok(close(fd));
    }
}

static void only_a_listening_stream_socket_is_adopted(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    const char *any = "127.0.0.1:0";
    check_not_adopted(loop, -1, defaults, -EBADF);
    check_not_adopted(loop, open("/dev/null", O_RDONLY), defaults, -ENOTSOCK);
    check_not_adopted(loop, bound_socket(any, SOCK_DGRAM), defaults, -EPROTOTYPE);
    check_not_adopted(loop, bound_socket(any, SOCK_STREAM), defaults, -EINVAL);
    check_not_adopted(loop, listening_socket(any, 1), (gyre_listen_options){.backlog = 1}, -EINVAL);
    check_not_adopted(loop, listening_socket(any, 1), (gyre_listen_options){.reuse_port = true},
                      -EINVAL);
    gyre_loop_free(loop);
}

/* ---- Running out of descriptors ---- */

enum {
    FD_LIMIT = 64,
    CROWD = 200,
};

static size_t reports;

static void count_report(gyre_listener *listener, void *context, int error) {
    (void)listener, (void)context;
    assert_int_equal(error, -EMFILE);
    reports++;
}

static void set_fd_limit(rlim_t count) {
    struct rlimit limit;
    require_ok(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = count;
    require_ok(setrlimit(RLIMIT_NOFILE, &limit));
}

static void check_exhaustion(size_t max_connections) {
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record server = {0};
    gyre_listen_options options = {.on_error = count_report, .max_connections = max_connections};
    gyre_listener *listener = listen_on(loop, "127.0.0.1:0", &server, options);
    int clients[CROWD];
    for (size_t i = 0; i < CROWD; i++) {
        int fd = client_of(gyre_listener_address(listener));
        clients[i] = fcntl(fd, F_DUPFD, FD_LIMIT); /* above the limit, so not counted against it */
        close(fd);
    }
    struct rlimit original;
    require_ok(getrlimit(RLIMIT_NOFILE, &original));
    set_fd_limit(FD_LIMIT);
    reports = 0;
    STEP_UNTIL(loop, reports == 1);
    require_ok(gyre_loop_advance(loop, GYRE_SEC(25)));
    gyre_stats stats = stats_of(loop);
    assert_in_range(server.opens, 1, FD_LIMIT);
    assert_int_equal(reports, 3);
    assert_in_range(stats.accept_errors, 25, 25 * 5);
    assert_in_range(stats.turns, 1, 25 * 50);

    send_text(clients[0], "old");
    STEP_UNTIL(loop, server.input[0]);
    for (size_t i = 0; i < CROWD; i++) {
        close(clients[i]);
    }
    STEP_UNTIL(loop, gyre_loop_advance(loop, GYRE_MS(250)) == 0 && server.closes == CROWD);
    assert_int_equal(server.opens, CROWD);
    gyre_loop_free(loop);
    set_fd_limit(original.rlim_cur);
}

static void out_of_descriptors_it_backs_off_serves_old_clients_and_resumes(void **state) {
    (void)state;
    check_exhaustion(0);
    check_exhaustion(CROWD);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ipv4_ends_agree_on_addresses_and_have_tcp_defaults),
        cmocka_unit_test(ipv6_ends_agree_on_addresses_and_have_tcp_defaults),
        cmocka_unit_test(the_fd_is_the_listening_socket),
        cmocka_unit_test(bad_options_change_nothing),
        cmocka_unit_test(only_reuse_port_shares_an_address),
        cmocka_unit_test(clients_past_the_cap_wait_their_turn),
        cmocka_unit_test(closing_frees_the_port_at_once_and_spares_connections),
        cmocka_unit_test(an_adopted_socket_serves_clients_that_were_waiting),
        cmocka_unit_test(ending_an_adopted_listener_leaves_its_backlog_to_the_successor),
        cmocka_unit_test(only_a_listening_stream_socket_is_adopted),
        cmocka_unit_test(out_of_descriptors_it_backs_off_serves_old_clients_and_resumes),
    };
    return RUN_SUITE(tests);
}
