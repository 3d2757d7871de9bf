/* Resuming sessions, and reloading. */
#include "tls/ends.h"
#include "tls/shared.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static struct link scene;
static gyre_tls *server, *client;
static int (*version)(SSL_CTX *ssl_ctx, void *context); /* the client's `configure` */

static int part(void **state) {
    (void)state;
    link_close(&scene, &server, &client);
    return 0;
}

static int pick_version(void **state) {
    version = strcmp(*state, "1.2") == 0 ? use_tls12 : use_x25519;
    return 0;
}

static bool resumes_as(const char *host) {
    require(link_call(&scene, client, host));
    require(end_info(&scene.client)->resumed == end_info(&scene.server)->resumed);
    return end_info(&scene.client)->resumed;
}

static bool resumes(void) {
    return resumes_as("127.0.0.1");
}

/* Makes the first connection. */
static void begin(gyre_tls_options serving, gyre_tls_options calling) {
    server = new_server(serving);
    client = new_client(calling);
    link_open(&scene, server);
    assert_false(resumes());
}

static void reload(gyre_tls *tls, gyre_tls_options options) {
    require_ok(gyre_tls_reload(tls, &options, NULL));
}

static gyre_tls_source issue(const char *subject) {
    return text_source(
        make_cert((struct cert_plan){subject, LOOPBACK_NAMES, .issuer = test_root()})->both_pem);
}

static gyre_tls_source root(void) {
    return text_source(test_root()->pem);
}

static gyre_tls_source other_root(void) {
    return text_source(make_cert((struct cert_plan){"other root", .is_ca = true})->pem);
}

static void sessions_resume_again_and_again_also_after_an_abort(void **state) {
    (void)state;
    begin((gyre_tls_options){0}, (gyre_tls_options){.name = "localhost", .configure = version});
    for (int i = 0; i < 3; i++) {
        assert_true(resumes());
        assert_string_equal(end_info(&scene.server)->server_name, "localhost");
        assert_string_equal(end_info(&scene.client)->peer_subject, "CN=leaf");
        gyre_conn_abort(scene.client.conn);
        STEP_UNTIL(scene.loop, scene.client.closes > 0 && scene.server.closes > 0);
    }
}

static void a_second_connection_with_a_client_certificate_works(void **state) {
    (void)state;
    begin((gyre_tls_options){.ca = root()}, (gyre_tls_options){issue("bob"), .configure = version});
    assert_true(resumes());
    assert_string_equal(end_info(&scene.server)->peer_subject, "CN=bob");
}

static void a_session_is_not_offered_under_another_name(void **state) {
    (void)state;
    const struct cert *by_address =
        make_cert((struct cert_plan){"a", "IP:127.0.0.1", .issuer = test_root()});
    begin((gyre_tls_options){.cert = text_source(by_address->both_pem)},
          (gyre_tls_options){.configure = version});
    assert_false(link_call(&scene, client, "localhost"));
    expect_failure(scene.loop, &scene.client, -EACCES, "hostname mismatch");
    assert_true(resumes());
}

/* Returns the client's session. */
static SSL_SESSION *call_as(const char *name, SSL_SESSION *offer, bool *resumed) {
    struct remote remote;
    int fd = adopt_end(&scene.server, scene.loop, server, (gyre_conn_options){0});
    remote_open(&remote, fd, false, version == use_tls12 ? TLS1_2_VERSION : TLS1_3_VERSION);
    require(SSL_set_tlsext_host_name(remote.ssl, name) && SSL_set_session(remote.ssl, offer));
    end_say(&scene.server, "hello");
    EXCHANGE_UNTIL(scene.loop, &remote, remote.received > 0);
    *resumed = end_info(&scene.server)->resumed;
    SSL_SESSION *session = SSL_SESSION_dup(SSL_get0_session(remote.ssl));
    remote_close(&remote);
    STEP_UNTIL(scene.loop, scene.server.closes > 0);
    return session;
}

static void one_names_ticket_is_not_accepted_for_another(void **state) {
    (void)state;
    server = new_server((gyre_tls_options){0});
    scene.loop = new_loop(GYRE_CLOCK_VIRTUAL);
    bool resumed;
    SSL_SESSION *first = call_as("a.test", NULL, &resumed), *copy = SSL_SESSION_dup(first);
    SSL_SESSION_free(call_as("b.test", copy, &resumed));
    assert_false(resumed);
    SSL_SESSION_free(call_as("a.test", first, &resumed));
    assert_true(resumed);
    SSL_SESSION_free(first);
    SSL_SESSION_free(copy);
}

static void a_renewal_needs_no_restart_and_keeps_connections_and_sessions(void **state) {
    (void)state;
    begin((gyre_tls_options){0}, (gyre_tls_options){.configure = version});
    reload(server, (gyre_tls_options){.cert = issue("renewed")});
    end_say(&scene.client, " again");
    STEP_UNTIL(scene.loop, strcmp(scene.client.text, "hello again") == 0);
    assert_true(resumes());
    reload(client, (gyre_tls_options){.client = true, .ca = root(), .configure = version});
    assert_false(resumes());
    assert_string_equal(end_info(&scene.client)->peer_subject, "CN=renewed");
}

static void a_failed_reload_keeps_the_old_pair(void **state) {
    (void)state;
    server = new_server((gyre_tls_options){0});
    client = new_client((gyre_tls_options){0});
    char why[GYRE_TLS_WHY_SIZE];
    gyre_tls_options half_renewed = {issue("renewed"), .key = text_source(test_leaf()->key_pem)};
    assert_int_equal(gyre_tls_reload(server, &half_renewed, why), -EBADMSG);
    assert_non_null(strstr(why, "does not match"));
    assert_int_equal(gyre_tls_reload(server, &(gyre_tls_options){.client = true}, why), -EINVAL);
    link_open(&scene, server);
    assert_false(resumes());
    assert_string_equal(end_info(&scene.client)->peer_subject, "CN=leaf");
}

/* Stands for a second job, which begins and ends while the first is still reading. */
static int overtake(SSL_CTX *ssl_ctx, void *options) {
    (void)ssl_ctx;
    int error = gyre_tls_reload(server, options, NULL);
    return error == -EBADMSG ? 0 : error;
}

static const char *subject_after_a_slow_reload_and(gyre_tls_options quick) {
    server = new_server((gyre_tls_options){0});
    client = new_client((gyre_tls_options){0});
    reload(server, (gyre_tls_options){issue("slow"), .configure = overtake, .context = &quick});
    link_open(&scene, server);
    assert_false(resumes());
    return end_info(&scene.client)->peer_subject;
}

static void a_slow_reload_does_not_undo_a_later_one(void **state) {
    (void)state;
    gyre_tls_options later = {.cert = issue("later")};
    assert_string_equal(subject_after_a_slow_reload_and(later), "CN=later");
}

static void a_slow_reload_counts_if_the_later_one_fails(void **state) {
    (void)state;
    gyre_tls_options broken = {.cert = text_source("no certificate")};
    assert_string_equal(subject_after_a_slow_reload_and(broken), "CN=slow");
}

static void a_handshake_outlives_the_settings_it_began_with(void **state) {
    (void)state;
    server = new_server((gyre_tls_options){.alpn = "h2"});
    scene.loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct remote remote;
    int fd = adopt_end(&scene.server, scene.loop, server, (gyre_conn_options){0});
    remote_open(&remote, fd, false, TLS1_3_VERSION);
    remote_write(&remote, NULL, 0);
    remote_send(&remote, SIZE_MAX);
    STEP_UNTIL(scene.loop, gyre_tls_conn_ssl(scene.server.conn));
    reload(server, (gyre_tls_options){.cert = issue("renewed")});
    EXCHANGE_UNTIL(scene.loop, &remote, scene.server.readies > 0);
    assert_int_equal(X509_cmp(SSL_get0_peer_certificate(remote.ssl), test_leaf()->x509), 0);
    remote_close(&remote);
}

static void a_change_in_whom_the_server_trusts_ends_sessions(void **state) {
    (void)state;
    const struct cert *bob = make_cert((struct cert_plan){"bob", .issuer = test_root()});
    gyre_tls_options serving = {issue("server"), .ca = root()};
    begin(serving, (gyre_tls_options){text_source(bob->both_pem), .configure = version});
    reload(server, serving);
    assert_true(resumes());
    reload(server, (gyre_tls_options){serving.cert, .ca = other_root()});
    assert_false(link_call(&scene, client, "127.0.0.1"));

    reload(server, serving);
    resumes();
    serving.ca = text_source(JOIN(test_root()->pem, make_crl(test_root(), bob)));
    reload(server, serving);
    assert_false(link_call(&scene, client, "127.0.0.1"));
}

static void a_session_without_a_certificate_does_not_outlast_a_demand_for_one(void **state) {
    (void)state;
    gyre_tls_options serving = {issue("server"), .ca = root(), .optional_client_cert = true};
    begin(serving, (gyre_tls_options){.configure = version});
    serving.optional_client_cert = false;
    reload(server, serving);
    assert_false(link_call(&scene, client, "127.0.0.1"));
}

static void a_change_in_whom_the_client_trusts_or_claims_to_be_ends_sessions(void **state) {
    (void)state;
    gyre_tls_options calling = {issue("alice"), .ca = root(), .client = true};
    begin((gyre_tls_options){.ca = root(), .configure = version}, calling);
    reload(client, calling);
    assert_true(resumes());
    calling.cert = issue("bob");
    reload(client, calling);
    assert_false(resumes());
    assert_string_equal(end_info(&scene.server)->peer_subject, "CN=bob");

    reload(client, (gyre_tls_options){calling.cert, .client = true, .insecure_skip_verify = true});
    assert_false(resumes());
    calling.ca = other_root();
    reload(client, calling);
    assert_false(link_call(&scene, client, "127.0.0.1"));
}

static int ignore_dates(SSL_CTX *ssl_ctx, void *context) {
    require(X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(ssl_ctx), X509_V_FLAG_NO_CHECK_TIME));
    return version(ssl_ctx, context);
}

/* Ignoring dates in the first handshake stands in for waiting until the certificate expires. */
static void a_session_does_not_outlast_the_peers_certificate(void **state) {
    gyre_tls_source old = text_source(
        make_cert((struct cert_plan){"old", LOOPBACK_NAMES, test_root(), .life = -100})->both_pem);
    begin((gyre_tls_options){.cert = old}, (gyre_tls_options){.configure = ignore_dates});
    assert_false(resumes());
    part(state);
    begin((gyre_tls_options){.ca = root(), .configure = ignore_dates},
          (gyre_tls_options){old, .configure = version});
    assert_false(resumes());
}

static void a_session_does_not_outlast_the_peers_issuer(void **state) {
    const struct cert *issuer =
        make_cert((struct cert_plan){"old", .issuer = test_root(), .is_ca = true, .life = -100});
    const struct cert *leaf =
        make_cert((struct cert_plan){"leaf", LOOPBACK_NAMES, .issuer = issuer});
    gyre_tls_source chain = text_source(JOIN(leaf->both_pem, issuer->pem));
    begin((gyre_tls_options){.cert = chain}, (gyre_tls_options){.configure = ignore_dates});
    assert_false(resumes());
    part(state);
    begin((gyre_tls_options){.ca = root(), .configure = ignore_dates},
          (gyre_tls_options){chain, .configure = version});
    assert_false(resumes());
}

static void age_ticket_keys(int64_t seconds) {
    server->tickets.keys[0].made_at -= seconds;
    server->tickets.keys[1].made_at -= seconds;
}

static void ticket_keys_rotate_and_then_are_forgotten(void **state) {
    (void)state;
    begin((gyre_tls_options){0}, (gyre_tls_options){.configure = version});
    /* Under TLS 1.2, OpenSSL does not tell a client of a renewed ticket. */
    for (int i = 0; i < (version == use_tls12 ? 1 : 3); i++) {
        struct gyre__tls_ticket_key before = server->tickets.keys[0];
        age_ticket_keys(GYRE__TLS_TICKET_LIFE);
        assert_true(resumes());
        assert_memory_not_equal(before.random.cipher, server->tickets.keys[0].random.cipher, 32);
    }
    age_ticket_keys(2 * GYRE__TLS_TICKET_LIFE);
    assert_false(resumes());
    assert_true(resumes());
}

static int send_many_tickets(SSL_CTX *ssl_ctx, void *context) {
    (void)context;
    require(SSL_CTX_set_num_tickets(ssl_ctx, GYRE__TLS_MAX_SESSIONS + 10));
    return 0;
}

static void a_client_keeps_a_bounded_number_of_sessions(void **state) {
    (void)state;
    begin((gyre_tls_options){.configure = send_many_tickets}, (gyre_tls_options){0});
    assert_int_equal(client->sessions.count, GYRE__TLS_MAX_SESSIONS);
    assert_true(resumes());
}

static int switch_context(SSL *ssl, int *alert, void *other) {
    (void)alert;
    require(SSL_set_SSL_CTX(ssl, other));
    return SSL_TLSEXT_ERR_OK;
}

static int switch_by_name(SSL_CTX *ssl_ctx, void *other) {
    SSL_CTX_set_tlsext_servername_callback(ssl_ctx, switch_context);
    SSL_CTX_set_tlsext_servername_arg(ssl_ctx, other);
    return 0;
}

static void a_context_of_the_users_own_works_without_resumption(void **state) {
    (void)state;
    SSL_CTX *own = SSL_CTX_new(TLS_server_method());
    require(SSL_CTX_use_cert_and_key(own, test_leaf()->x509, test_leaf()->key, NULL, 1));
    begin((gyre_tls_options){.configure = switch_by_name, .context = own},
          (gyre_tls_options){.configure = version});
    assert_false(resumes());
    SSL_CTX_free(own);
}

/* ---- A group ---- */

/* Tells which loop answered, and whether it resumed. */
static void introduce(gyre_conn *conn) {
    const gyre_tls_info *info;
    bool first_loop = gyre_conn_loop(conn) == gyre_group_loop(gyre_conn_context(conn), 0);
    if (gyre_tls_conn_info(&info, conn) < 0 ||
        gyre_conn_write(conn, (char[]){first_loop ? 0 : 1, info->resumed ? 'r' : 'f'}, 2) < 0) {
        gyre_conn_abort(conn);
    }
}

static void reload_server(void *options) {
    if (gyre_tls_reload(server, options, NULL) < 0) {
        abort();
    }
}

static void sessions_resume_across_a_groups_loops_while_jobs_reload(void **state) {
    (void)state;
    gyre_tls_options serving = {.cert = issue("server")};
    server = new_server(serving);
    client = new_client((gyre_tls_options){.configure = version});
    scene.loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_group *group;
    gyre_address bound;
    require_ok(gyre_group_new(&group, 2, NULL));
    gyre_conn_options options = {
        .filters = {gyre_tls_filter(server)}, .on_ready = introduce, .context = group};
    require_ok(gyre_group_listen(&bound, group, "127.0.0.1:0", &options, NULL));
    require_ok(gyre_group_start(group));

    int served[2] = {0};
    for (int i = 0; served[0] < 3 || served[1] < 3; i++) {
        char address[GYRE_ADDRESS_TEXT_SIZE];
        require_ok(gyre_job_start(NULL, scene.loop, reload_server, NULL, &serving));
        options = end_options(&scene.client, client, (gyre_conn_options){0});
        require_ok(gyre_connect(NULL, scene.loop, gyre_address_format(address, &bound), &options));
        STEP_UNTIL(scene.loop, scene.client.received == 2);
        assert_int_equal(scene.client.text[1], i == 0 ? 'f' : 'r');
        served[scene.client.text[0] != 0]++;
        gyre_conn_close(scene.client.conn);
        expect_ending(scene.loop, &scene.client, GYRE_CLOSE_DONE);
    }
    gyre_group_free(group);
    part(state); /* while the jobs' options are still there */
}

#define UNDER(number, test)                                                                        \
    { #test " under " number, test, pick_version, part, number }
#define UNDER_BOTH(test) UNDER("1.2", test), UNDER("1.3", test)

int main(void) {
    const struct CMUnitTest tests[] = {
        UNDER_BOTH(sessions_resume_again_and_again_also_after_an_abort),
        UNDER_BOTH(a_second_connection_with_a_client_certificate_works),
        UNDER_BOTH(a_session_is_not_offered_under_another_name),
        UNDER_BOTH(one_names_ticket_is_not_accepted_for_another),
        UNDER_BOTH(a_renewal_needs_no_restart_and_keeps_connections_and_sessions),
        UNDER("1.3", a_failed_reload_keeps_the_old_pair),
        UNDER("1.3", a_slow_reload_does_not_undo_a_later_one),
        UNDER("1.3", a_slow_reload_counts_if_the_later_one_fails),
        UNDER("1.3", a_handshake_outlives_the_settings_it_began_with),
        UNDER_BOTH(a_change_in_whom_the_server_trusts_ends_sessions),
        UNDER_BOTH(a_session_without_a_certificate_does_not_outlast_a_demand_for_one),
        UNDER_BOTH(a_change_in_whom_the_client_trusts_or_claims_to_be_ends_sessions),
        UNDER_BOTH(a_session_does_not_outlast_the_peers_certificate),
        UNDER_BOTH(a_session_does_not_outlast_the_peers_issuer),
        UNDER_BOTH(ticket_keys_rotate_and_then_are_forgotten),
        UNDER("1.3", a_client_keeps_a_bounded_number_of_sessions),
        UNDER_BOTH(a_context_of_the_users_own_works_without_resumption),
        UNDER_BOTH(sessions_resume_across_a_groups_loops_while_jobs_reload),
    };
    return RUN_SUITE(tests);
}
