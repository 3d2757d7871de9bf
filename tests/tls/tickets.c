/* Resumption costs no byte and at most one connection. */
#include "tls/ends.h"
#include "tls/shared.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static struct link scene;
static gyre_tls *server, *client;
static int version;

static int set_up(void **state) {
    version = strcmp(*state, "1.2") == 0 ? TLS1_2_VERSION : TLS1_3_VERSION;
    return 0;
}

static int part(void **state) {
    (void)state;
    link_close(&scene, &server, &client);
    return 0;
}

/* ---- When a server sends its ticket ---- */

static struct remote remote;

/* Leaves both ends quiet after their handshake. */
static void accept_remote(gyre_conn_options options, SSL_SESSION *offer) {
    if (!server) {
        server = new_server((gyre_tls_options){0});
        scene.loop = new_loop(GYRE_CLOCK_VIRTUAL);
    }
    remote_open(&remote, adopt_end(&scene.server, scene.loop, server, options), false, version);
    require(SSL_set_session(remote.ssl, offer));
    EXCHANGE_UNTIL(scene.loop, &remote, SSL_is_init_finished(remote.ssl));
    STEP_UNTIL(scene.loop, scene.server.readies > 0);
    require_ok(gyre_loop_advance(scene.loop, GYRE_SEC(1)));
}

/* Hangs up, and returns the client's session. */
static SSL_SESSION *hang_up(void) {
    SSL_SESSION *session = SSL_SESSION_dup(SSL_get0_session(remote.ssl));
    remote_close(&remote);
    STEP_UNTIL(scene.loop, scene.server.closes > 0);
    return session;
}

static void expect_to_resume(void) {
    SSL_SESSION *session = hang_up();
    accept_remote((gyre_conn_options){0}, session);
    SSL_SESSION_free(session);
    assert_true(end_info(&scene.server)->resumed);
}

static void upload_without_reading(void) {
    char byte;
    assert_int_equal(recv(remote.fd, &byte, 1, MSG_DONTWAIT | MSG_PEEK), -1);
    gyre_conn_pause(scene.server.conn); /* so that the close overtakes the reading */
    remote_write(&remote, stream_at(0), 8 * KIB);
    require(SSL_shutdown(remote.ssl) == 0 && remote_send(&remote, SIZE_MAX) == 0);
    remote_close(&remote);
    require_ok(gyre_loop_advance(scene.loop, GYRE_SEC(1)));
    require(scene.server.conn);
    gyre_conn_resume(scene.server.conn);
    STEP_UNTIL(scene.loop, scene.server.eofs > 0);
    assert_int_equal(scene.server.received, 8 * KIB);
    gyre_conn_abort(scene.server.conn);
    STEP_UNTIL(scene.loop, scene.server.closes > 0);
}

static void a_client_that_never_reads_loses_nothing_resumed_or_not(void **state) {
    (void)state;
    const gyre_conn_options options = {.on_eof = end_note_eof};
    accept_remote(options, NULL);
    upload_without_reading();

    accept_remote((gyre_conn_options){0}, NULL);
    end_say(&scene.server, "hello");
    EXCHANGE_UNTIL(scene.loop, &remote, remote.received > 0);
    SSL_SESSION *session = hang_up();
    accept_remote(options, session);
    SSL_SESSION_free(session);
    assert_true(end_info(&scene.server)->resumed);
    upload_without_reading();
}

static void a_client_that_reads_only_the_close_still_resumes(void **state) {
    (void)state;
    accept_remote((gyre_conn_options){0}, NULL);
    for (int client_is_first = 0; client_is_first < 2; client_is_first++) {
        if (client_is_first) {
            require(SSL_shutdown(remote.ssl) == 0);
        } else {
            gyre_conn_close(scene.server.conn);
        }
        EXCHANGE_UNTIL(scene.loop, &remote, remote.saw_fin);
        assert_true(remote.saw_close_notify);
        expect_to_resume();
    }
    SSL_SESSION_free(hang_up());
}

static void a_ticket_follows_a_key_update_that_is_owed(void **state) {
    (void)state;
    accept_remote((gyre_conn_options){.on_data = end_echo}, NULL);
    require(SSL_key_update(remote.ssl, SSL_KEY_UPDATE_REQUESTED));
    remote_write(&remote, "hello", 5);
    EXCHANGE_UNTIL(scene.loop, &remote, remote.received == 5);
    expect_to_resume();

    require(SSL_key_update(remote.ssl, SSL_KEY_UPDATE_REQUESTED));
    remote_write(&remote, NULL, 0);
    require(SSL_shutdown(remote.ssl) == 0);
    EXCHANGE_UNTIL(scene.loop, &remote, remote.saw_fin);
    assert_true(remote.saw_close_notify);
    SSL_SESSION_free(hang_up());
}

/* ---- A server that stops resuming ---- */

enum conduct {
    RESUMES,
    SENDS_ALERT,
    HANGS_UP,
    STAYS_SILENT,
    FAILS_AFTERWARDS,
};

static enum conduct conduct;
static bool was_offered;

static int answer_hello(SSL *ssl, int *alert, void *data) {
    (void)data;
    const unsigned char *offer;
    size_t len = 0;
    unsigned type = version == TLS1_2_VERSION ? TLSEXT_TYPE_session_ticket : TLSEXT_TYPE_psk;
    (void)SSL_client_hello_get0_ext(ssl, type, &offer, &len);
    was_offered = len > 0;
    *alert = SSL_AD_HANDSHAKE_FAILURE;
    return !was_offered || conduct == RESUMES || conduct == FAILS_AFTERWARDS
               ? SSL_CLIENT_HELLO_SUCCESS
           : conduct == SENDS_ALERT ? SSL_CLIENT_HELLO_ERROR
                                    : SSL_CLIENT_HELLO_RETRY;
}

/* Calls a server that is plain OpenSSL. Returns whether its greeting came. */
static bool call(const char *name) {
    int fds[2];
    socket_pair(fds, UNIX);
    gyre_conn_options options = end_options(&scene.client, client, (gyre_conn_options){0});
    require_ok(gyre_conn_adopt(&scene.client.conn, scene.loop, fds[0], &options));
    require_ok(gyre_tls_conn_set_name(scene.client.conn, name));
    remote_open(&remote, fds[1], true, version);
    SSL_CTX_set_client_hello_cb(SSL_get_SSL_CTX(remote.ssl), answer_hello, NULL);
    EXCHANGE_UNTIL(scene.loop, &remote,
                   SSL_is_init_finished(remote.ssl) || remote.alert != 0 ||
                       SSL_want_client_hello_cb(remote.ssl));
    if (!was_offered || conduct == RESUMES) {
        remote_write(&remote, "hello", 5);
    } else if (conduct == HANGS_UP) {
        require_ok(shutdown(remote.fd, SHUT_WR));
    } else if (conduct == STAYS_SILENT) {
        require_ok(gyre_loop_advance(scene.loop, GYRE_SEC(20)));
    } else if (conduct == FAILS_AFTERWARDS) {
        /* It answers a record that it cannot decrypt with an alert. */
        const unsigned char record[5 + 32] = {SSL3_RT_APPLICATION_DATA, 3, 3, 0, 32};
        require(BIO_write(SSL_get_rbio(remote.ssl), record, sizeof record) == sizeof record);
        remote_receive(&remote);
    }
    remote_send(&remote, SIZE_MAX);
    STEP_UNTIL(scene.loop, scene.client.received > 0 || !scene.client.conn ||
                               gyre_conn_failure(scene.client.conn));
    SSL_CTX_set_client_hello_cb(SSL_get_SSL_CTX(remote.ssl), NULL, NULL);
    remote_close(&remote);
    STEP_UNTIL(scene.loop, scene.client.closes > 0);
    return scene.client.received > 0;
}

static int failures_in(int calls, enum conduct from_now_on) {
    conduct = from_now_on;
    int failures = 0;
    while (calls-- > 0) {
        failures += !call("localhost");
    }
    return failures;
}

static void new_caller(void) {
    part(NULL);
    scene.loop = new_loop(GYRE_CLOCK_VIRTUAL);
    client = new_client((gyre_tls_options){.configure = use_x25519});
}

static void a_server_that_cannot_resume_costs_one_connection(void **state) {
    (void)state;
    for (enum conduct each = SENDS_ALERT; each <= FAILS_AFTERWARDS; each++) {
        new_caller();
        assert_int_equal(failures_in(6, each), 1);
    }
}

static void so_does_one_that_resumed_until_its_rollback(void **state) {
    (void)state;
    new_caller();
    assert_int_equal(failures_in(3, RESUMES), 0);
    assert_true(was_offered);
    assert_int_equal(failures_in(6, SENDS_ALERT), 1);
}

static void one_lost_handshake_does_not_end_resumption(void **state) {
    (void)state;
    new_caller();
    assert_int_equal(failures_in(2, RESUMES), 0);
    assert_int_equal(failures_in(1, HANGS_UP), 1);
    assert_int_equal(failures_in(1, RESUMES), 0);
    assert_false(was_offered);
    assert_int_equal(failures_in(1, RESUMES), 0);
    assert_true(was_offered);
}

static void a_ban_is_for_one_server_outlasts_a_reload_and_ends(void **state) {
    (void)state;
    new_caller();
    assert_int_equal(failures_in(2, SENDS_ALERT), 1);
    const gyre_tls_options again = {
        .client = true, .ca = text_source(test_root()->pem), .configure = use_x25519};
    require_ok(gyre_tls_reload(client, &again, NULL));
    assert_int_equal(failures_in(2, SENDS_ALERT), 0);
    conduct = RESUMES;
    assert_true(call("127.0.0.1") && call("127.0.0.1") && was_offered);
    assert_true(call("localhost") && !was_offered);
    client->sessions.histories[0].banned_until -= GYRE__TLS_BAN_LENGTH;
    assert_true(call("localhost") && was_offered);
}

static void a_ban_outlasts_a_crowd_of_other_servers(void **state) {
    (void)state;
    new_caller();
    assert_int_equal(failures_in(2, SENDS_ALERT), 1);
    for (size_t i = 0; i < 3 * (size_t)GYRE__TLS_MAX_SESSIONS; i++) {
        struct gyre__tls_offer offer = {.is_pending = true};
        memcpy(offer.target.bytes, &i, sizeof i);
        gyre__tls_sessions_settle(&client->sessions, &offer, GYRE__TLS_OFFER_RESUMED);
    }
    assert_int_equal(client->sessions.history_count, GYRE__TLS_MAX_SESSIONS);
    assert_int_equal(failures_in(3, SENDS_ALERT), 0);
}

#define UNDER(number, test)                                                                        \
    { #test " under " number, test, set_up, part, number }
#define UNDER_BOTH(test) UNDER("1.2", test), UNDER("1.3", test)

int main(void) {
    const struct CMUnitTest tests[] = {
        UNDER_BOTH(a_client_that_never_reads_loses_nothing_resumed_or_not),
        UNDER_BOTH(a_client_that_reads_only_the_close_still_resumes),
        UNDER("1.3", a_ticket_follows_a_key_update_that_is_owed),
        UNDER_BOTH(a_server_that_cannot_resume_costs_one_connection),
        UNDER_BOTH(so_does_one_that_resumed_until_its_rollback),
        UNDER_BOTH(one_lost_handshake_does_not_end_resumption),
        UNDER_BOTH(a_ban_is_for_one_server_outlasts_a_reload_and_ends),
        UNDER("1.3", a_ban_outlasts_a_crowd_of_other_servers),
    };
    return RUN_SUITE(tests);
}
