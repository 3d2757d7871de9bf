/* A name for each connection of one client. */
#include "tls/ends.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct link scene;
static gyre_tls *server, *client;

static gyre_tls_pair pair_for(const char *name) {
    const struct cert *cert =
        make_cert((struct cert_plan){name, JOIN("DNS:", name), .issuer = test_root()});
    return (gyre_tls_pair){.cert = text_source(cert->both_pem)};
}

static int set_up(void **state) {
    (void)state;
    const gyre_tls_pair more[] = {pair_for("a.test"), pair_for("b.test")};
    server = new_server((gyre_tls_options){.more = more, .more_count = 2, .configure = use_x25519});
    client = new_client((gyre_tls_options){.configure = use_x25519});
    link_open(&scene, server);
    return 0;
}

static int part(void **state) {
    (void)state;
    link_close(&scene, &server, &client);
    return 0;
}

static void expect_name(const char *name, bool resumed) {
    assert_string_equal(end_info(&scene.server)->server_name, name);
    assert_string_equal(end_info(&scene.client)->peer_subject, JOIN("CN=", name));
    assert_int_equal(end_info(&scene.client)->resumed, resumed);
}

static bool call_as(const char *name) {
    scene.name = name;
    return link_call(&scene, client, "127.0.0.1");
}

static void each_connection_asks_for_its_name_and_resumes_under_it_alone(void **state) {
    (void)state;
    for (int round = 0; round < 3; round++) {
        require(call_as(round == 0 ? "a.test" : "A.Test.:443"));
        expect_name("a.test", round > 0);
        require(call_as("b.test"));
        expect_name("b.test", round > 0);
        require(call_as(NULL));
        assert_null(end_info(&scene.server)->server_name);
    }
}

static void the_name_is_verified_in_place_of_the_address(void **state) {
    (void)state;
    require(call_as(NULL));
    assert_false(call_as("c.test"));
    expect_failure(scene.loop, &scene.client, -EACCES, "do not include c.test");
    assert_false(call_as("192.0.2.1"));
    expect_failure(scene.loop, &scene.client, -EACCES, "IP address mismatch");
}

static void it_comes_before_the_name_in_the_options(void **state) {
    (void)state;
    gyre_tls_free(client);
    client = new_client((gyre_tls_options){.name = "a.test"});
    require(call_as("b.test"));
    expect_name("b.test", false);
    require(call_as(NULL));
    expect_name("a.test", false);
}

/* Backends behind one name need not share their ticket keys. */
static void each_host_behind_a_name_keeps_its_own_session(void **state) {
    (void)state;
    scene.name = "a.test";
    for (int round = 0; round < 2; round++) {
        require(link_call(&scene, client, "127.0.0.1"));
        expect_name("a.test", round > 0);
        require(link_call(&scene, client, "localhost"));
        expect_name("a.test", round > 0);
    }
}

/* Adopts both sockets of a Unix pair. */
static void join(gyre_tls *serving, gyre_tls *calling, gyre_conn_options server_options,
                 gyre_conn_options client_options) {
    int fds[2];
    socket_pair(fds, UNIX);
    server_options = end_options(&scene.server, serving, server_options);
    client_options = end_options(&scene.client, calling, client_options);
    require_ok(gyre_conn_adopt(&scene.server.conn, scene.loop, fds[0], &server_options));
    require_ok(gyre_conn_adopt(&scene.client.conn, scene.loop, fds[1], &client_options));
}

static void an_adopted_socket_takes_the_last_name_that_it_is_given(void **state) {
    (void)state;
    join(server, client, (gyre_conn_options){0}, (gyre_conn_options){0});
    char name[] = "b.test";
    require_ok(gyre_tls_conn_set_name(scene.client.conn, "a.test"));
    require_ok(gyre_tls_conn_set_name(scene.client.conn, name));
    name[0] = 'x';
    assert_null(gyre_tls_conn_ssl(scene.client.conn));
    STEP_UNTIL(scene.loop, scene.server.readies > 0);
    expect_name("b.test", false);
}

static void name_when_open(gyre_conn *conn) {
    require_ok(gyre_tls_conn_set_name(conn, "b.test"));
}

static void on_open_is_early_enough(void **state) {
    (void)state;
    const gyre_conn_options naming = {.on_open = name_when_open};
    join(server, client, (gyre_conn_options){0}, naming);
    STEP_UNTIL(scene.loop, scene.server.readies > 0);
    expect_name("b.test", false);
    gyre_conn_abort(scene.client.conn);
    STEP_UNTIL(scene.loop, scene.server.closes > 0 && scene.client.closes > 0);

    char address[32];
    (void)snprintf(address, sizeof address, "127.0.0.1:%d", scene.port);
    scene.server = (struct end){0};
    gyre_conn_options options = end_options(&scene.client, client, naming);
    require_ok(gyre_connect(&scene.client.conn, scene.loop, address, &options));
    STEP_UNTIL(scene.loop, scene.server.readies > 0);
    expect_name("b.test", false);
}

static size_t upgrade(gyre_conn *conn, const void *bytes, size_t len) {
    (void)bytes;
    require_ok(gyre_conn_add_filter(conn, gyre_tls_filter(client)));
    require_ok(gyre_tls_conn_set_name(conn, "a.test"));
    return len;
}

static void starttls_takes_a_name(void **state) {
    (void)state;
    join(NULL, NULL, (gyre_conn_options){0}, (gyre_conn_options){.on_data = upgrade});
    STEP_UNTIL(scene.loop, scene.server.readies > 0);
    end_say(&scene.server, "!");
    require_ok(gyre_conn_add_filter(scene.server.conn, gyre_tls_filter(server)));
    STEP_UNTIL(scene.loop, scene.server.readies > 1);
    expect_name("a.test", false);
}

static void a_name_that_cannot_count_is_refused(void **state) {
    (void)state;
    join(server, client, (gyre_conn_options){0}, (gyre_conn_options){0});
    require_ok(gyre_tls_conn_set_name(scene.client.conn, "a.test"));
    const char *const wrong[] = {NULL, "", " ", ".test", "*.test", "a b", "https://b.test/"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_int_equal(gyre_tls_conn_set_name(scene.client.conn, wrong[i]), -EINVAL);
        assert_non_null(strstr(gyre_strerror(-EINVAL), "host name"));
    }
    assert_int_equal(gyre_tls_conn_set_name(scene.server.conn, "a.test"), -ENOPROTOOPT);
    STEP_UNTIL(scene.loop, scene.server.readies > 0);
    assert_int_equal(gyre_tls_conn_set_name(scene.client.conn, "b.test"), -EALREADY);
    expect_name("a.test", false);

    static struct end plain;
    require_ok(close(adopt_end(&plain, scene.loop, NULL, (gyre_conn_options){0})));
    assert_int_equal(gyre_tls_conn_set_name(plain.conn, "a.test"), -ENOPROTOOPT);
}

#define NAMED(test) cmocka_unit_test_setup_teardown(test, set_up, part)

int main(void) {
    const struct CMUnitTest tests[] = {
        NAMED(each_connection_asks_for_its_name_and_resumes_under_it_alone),
        NAMED(the_name_is_verified_in_place_of_the_address),
        NAMED(it_comes_before_the_name_in_the_options),
        NAMED(each_host_behind_a_name_keeps_its_own_session),
        NAMED(an_adopted_socket_takes_the_last_name_that_it_is_given),
        NAMED(on_open_is_early_enough),
        NAMED(starttls_takes_a_name),
        NAMED(a_name_that_cannot_count_is_refused),
    };
    return RUN_SUITE(tests);
}
