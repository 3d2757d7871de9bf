/* Who is accepted, under what name, and what is known of them afterwards. */
#include "tls/ends.h"
#include "tls/name.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* One server and one client, which `meet` replaces. */
static struct link scene;
static gyre_tls *server, *client;

static int part(void **state) {
    (void)state;
    link_close(&scene, &server, &client);
    return 0;
}

static bool meet_with(gyre_tls_options serving, gyre_tls *calling, const char *host) {
    part(NULL);
    server = new_server(serving);
    client = calling;
    link_open(&scene, server);
    return link_call(&scene, client, host);
}

static bool meet(gyre_tls_options serving, gyre_tls_options calling) {
    calling.configure = calling.configure ? calling.configure : use_x25519;
    return meet_with(serving, new_client(calling), "127.0.0.1");
}

static const struct cert *issue(const char *subject, const char *names) {
    return make_cert((struct cert_plan){subject, names, .issuer = test_root()});
}

static gyre_tls_options showing(const struct cert *cert) {
    return (gyre_tls_options){.cert = text_source(cert->both_pem)};
}

static gyre_tls_options named(const char *name) {
    return (gyre_tls_options){.name = name};
}

static void expect_server_refused(const char *cause) {
    expect_failure(scene.loop, &scene.client, -EACCES, cause);
    expect_failure(scene.loop, &scene.server, -ECONNREFUSED, "alert");
    assert_int_equal(scene.client.readies + scene.server.readies, 0);
}

/* ---- The server's certificate ---- */

static void both_versions_carry_data_and_tell_what_was_agreed(void **state) {
    (void)state;
    for (int old = 0; old < 2; old++) {
        require(meet((gyre_tls_options){0},
                     (gyre_tls_options){.name = "localhost", .configure = old ? use_tls12 : NULL}));
        const gyre_tls_info *ours = end_info(&scene.client), *theirs = end_info(&scene.server);
        assert_string_equal(ours->version, old ? "TLSv1.2" : "TLSv1.3");
        assert_string_equal(ours->cipher, theirs->cipher);
        assert_non_null(strstr(ours->cipher, old ? "TLS_ECDHE_ECDSA_WITH_" : "TLS_"));
        assert_string_equal(theirs->server_name, "localhost");
        assert_string_equal(ours->peer_subject, "CN=leaf");
        assert_string_equal(ours->peer_names[0], "DNS:localhost");
        assert_string_equal(ours->peer_names[1], "IP:127.0.0.1");
        assert_string_equal(ours->peer_names[2], "IP:::1");
        assert_null(ours->peer_names[3]);
        assert_true(!ours->resumed && !ours->alpn && !theirs->peer_subject && !theirs->peer_names);
        assert_ptr_equal(SSL_get_app_data(gyre_tls_conn_ssl(scene.client.conn)), scene.client.conn);
    }
}

static void another_hosts_certificate_does_not_pass(void **state) {
    (void)state;
    gyre_tls_options other = showing(issue("other", "DNS:other.test"));
    require(!meet_with(other, new_client((gyre_tls_options){0}), "localhost"));
    expect_server_refused(
        "hostname mismatch; its subject alternative names do not include localhost");
    require(!meet(other, (gyre_tls_options){0}));
    expect_server_refused("IP address mismatch");
}

static void by_default_only_the_systems_roots_are_trusted(void **state) {
    (void)state;
    char roots[] = "/tmp/gyre-roots-XXXXXX";
    int fd = mkstemp(roots);
    const struct cert *stranger =
        make_cert((struct cert_plan){"stranger", .names = LOOPBACK_NAMES});
    require(fd >= 0 && dprintf(fd, "%s", test_root()->pem) > 0 && close(fd) == 0);
    require_ok(setenv("SSL_CERT_FILE", roots, 1));
    gyre_tls *plain[2];
    for (size_t i = 0; i < 2; i++) {
        require_ok(gyre_tls_new(&plain[i], &(gyre_tls_options){.client = true}, NULL));
    }
    require_ok(unlink(roots));
    require_ok(unsetenv("SSL_CERT_FILE"));
    require(meet_with((gyre_tls_options){0}, plain[0], "localhost"));
    require(!meet_with(showing(stranger), plain[1], "localhost"));
    expect_server_refused("self-signed certificate");

    require(meet(showing(stranger), (gyre_tls_options){.insecure_skip_verify = true}));
    require(meet(showing(stranger), (gyre_tls_options){.ca = text_source(stranger->pem)}));
}

static void an_expired_certificate_is_called_that(void **state) {
    (void)state;
    const struct cert *old =
        make_cert((struct cert_plan){"old", LOOPBACK_NAMES, test_root(), .life = -100});
    require(!meet(showing(old), (gyre_tls_options){0}));
    expect_server_refused("the server's certificate was refused: certificate has expired");
}

static void a_chain_is_sent_and_an_intermediate_can_be_trusted(void **state) {
    (void)state;
    const struct cert *middle =
        make_cert((struct cert_plan){"middle", .issuer = test_root(), .is_ca = true});
    const struct cert *leaf =
        make_cert((struct cert_plan){"leaf", LOOPBACK_NAMES, .issuer = middle});
    require(meet((gyre_tls_options){.cert = text_source(JOIN(middle->pem, leaf->both_pem))},
                 (gyre_tls_options){0}));
    require(meet(showing(leaf), (gyre_tls_options){.ca = text_source(middle->pem)}));
    require(!meet(showing(leaf), (gyre_tls_options){0}));
    expect_server_refused("unable to get local issuer certificate");
}

static void common_names_and_partial_wildcards_do_not_match(void **state) {
    (void)state;
    require(!meet(showing(issue("foo.example.test", NULL)), named("foo.example.test")));
    require(!meet(showing(issue("x", "DNS:f*.example.test")), named("foo.example.test")));
    require(meet(showing(issue("x", "DNS:*.example.test")), named("foo.example.test")));
}

static void a_trailing_dot_brackets_zone_or_port_do_not_fail_verification(void **state) {
    (void)state;
    const char *hosts[] = {"localhost.", "LocalHost", "localhost:443", " localhost.:443\n"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        require(meet((gyre_tls_options){0}, named(hosts[i])));
        assert_string_equal(end_info(&scene.server)->server_name, "localhost");
    }
    const char *addresses[] = {NULL, "::1", "[::1]", "[::1]:443", "::1%lo", "127.0.0.1:443"};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        require(meet((gyre_tls_options){0}, named(addresses[i])));
        assert_null(end_info(&scene.server)->server_name);
    }
    char name[GYRE__TLS_NAME_SIZE]; /* a dialled name takes the same way */
    require(gyre__tls_name_of_host(name, "Example.Test."));
    assert_string_equal(name, "example.test");
}

static void a_client_without_a_name_does_not_go_unverified(void **state) {
    (void)state;
    scene.loop = new_loop(GYRE_CLOCK_VIRTUAL);
    client = new_client((gyre_tls_options){0});
    struct peer peer = {.fd = adopt_end(&scene.client, scene.loop, client, (gyre_conn_options){0})};
    end_say(&scene.client, "secret");
    STEP_UNTIL(scene.loop, peer_reaches_end(&peer));
    assert_int_equal(peer.received, 0);
    peer_close(&peer);
    expect_failure(scene.loop, &scene.client, -EINVAL, "set `name`");
}

/* ---- SNI and ALPN ---- */

static int accept_only_rsa(SSL_CTX *ssl_ctx, void *context) {
    require(SSL_CTX_set1_sigalgs_list(ssl_ctx, "rsa_pss_rsae_sha256"));
    return use_x25519(ssl_ctx, context);
}

static void the_name_asked_for_picks_the_certificate(void **state) {
    (void)state;
    const struct cert *rsa =
        make_cert((struct cert_plan){"rsa", "DNS:b.test", test_root(), .rsa_bits = 2048});
    const struct cert *exact = issue("exact", "DNS:www.A.test,DNS:b.test");
    const gyre_tls_pair more[] = {
        {.cert = text_source(issue("wild", "DNS:*.a.test")->both_pem)},
        {text_source(exact->pem), text_source(exact->key_pem)},
        {.cert = text_source(issue("second", "DNS:b.test,DNS:localhost")->both_pem)},
        {.cert = text_source(rsa->both_pem)},
    };
    const gyre_tls_options serving = {.more = more, .more_count = COUNT_OF(more)};
    const char *cases[][2] = {
        {"x.a.test", "CN=wild"},  {"www.a.test", "CN=exact"}, {"b.test", "CN=exact"},
        {"localhost", "CN=leaf"}, {"a.test", "CN=leaf"},      {"x.y.a.test", "CN=leaf"},
        {"zzz", "CN=leaf"},       {NULL, "CN=leaf"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        require(
            meet(serving, (gyre_tls_options){.name = cases[i][0], .insecure_skip_verify = true}));
        assert_string_equal(end_info(&scene.client)->peer_subject, cases[i][1]);
    }
    require(meet(serving, (gyre_tls_options){.name = "b.test", .configure = accept_only_rsa}));
    assert_string_equal(end_info(&scene.client)->peer_subject, "CN=rsa");
}

static void alpn_follows_the_servers_order_and_refuses_strangers(void **state) {
    (void)state;
    const gyre_tls_options serving = {.alpn = "h2, http/1.1"};
    require(meet(serving, (gyre_tls_options){.alpn = "x,http/1.1,h2"}));
    assert_string_equal(end_info(&scene.client)->alpn, "h2");
    assert_string_equal(end_info(&scene.server)->alpn, "h2");
    require(meet(serving, (gyre_tls_options){0}));
    assert_null(end_info(&scene.server)->alpn);
    require(meet((gyre_tls_options){0}, (gyre_tls_options){.alpn = "h2"}));
    assert_null(end_info(&scene.client)->alpn);
    require(!meet(serving, (gyre_tls_options){.alpn = "h"}));
    expect_failure(scene.loop, &scene.server, -EPROTO, "no application protocol");
    expect_failure(scene.loop, &scene.client, -ECONNREFUSED, "no application protocol");
}

/* ---- The client's certificate ---- */

static gyre_tls_options demanding(void) {
    return (gyre_tls_options){.ca = text_source(test_root()->pem)};
}

static void a_clients_identity_is_told_as_plain_text(void **state) {
    (void)state;
    const struct cert *alice =
        issue("al\xc3\xafs,\nO=x", "URI:spiffe://a/\\\x1b,email:a@b.test,RID:1.2.3");
    require(meet(demanding(), showing(alice)));
    const gyre_tls_info *info = end_info(&scene.server);
    assert_string_equal(info->peer_subject, "CN=al\\C3\\AFs\\,\\0AO=x");
    assert_string_equal(info->peer_names[0], "URI:spiffe://a/\\5C\\1B");
    assert_string_equal(info->peer_names[1], "email:a@b.test");
    assert_null(info->peer_names[2]);

    unsigned char digest[32];
    long len;
    unsigned char *told = OPENSSL_hexstr2buf(info->peer_fingerprint, &len);
    require(X509_digest(alice->x509, EVP_sha256(), digest, NULL) && len == sizeof digest);
    assert_memory_equal(told, digest, sizeof digest);
    OPENSSL_free(told);
}

static void a_rejected_client_gets_its_alert(void **state) {
    (void)state;
    for (int old = 0; old < 2; old++) {
        gyre_tls_options calling = {.configure = old ? use_tls12 : NULL};
        require(!meet(demanding(), calling));
        expect_failure(scene.loop, &scene.server, -EACCES, "the client showed no certificate");
        expect_failure(scene.loop, &scene.client, -ECONNREFUSED, old ? "handshake" : "required");
        assert_int_equal(scene.client.readies, !old);

        calling.cert = text_source(make_cert((struct cert_plan){0})->both_pem);
        require(!meet(demanding(), calling));
        expect_failure(scene.loop, &scene.server, -EACCES, "the client's certificate was refused");
        expect_failure(scene.loop, &scene.client, -ECONNREFUSED, "unknown ca");
        assert_int_equal(scene.server.readies, 0);
    }
}

static void an_optional_certificate_is_still_verified(void **state) {
    (void)state;
    gyre_tls_options serving = demanding();
    serving.optional_client_cert = true;
    require(meet(serving, (gyre_tls_options){0}));
    assert_null(end_info(&scene.server)->peer_subject);
    require(meet(serving, showing(issue("bob", NULL))));
    assert_string_equal(end_info(&scene.server)->peer_subject, "CN=bob");
    assert_null(end_info(&scene.server)->peer_names[0]);
    require(!meet(serving, showing(make_cert((struct cert_plan){0}))));
}

static void another_name_does_not_escape_the_demand_for_a_certificate(void **state) {
    (void)state;
    gyre_tls_options serving = demanding();
    serving.more = &(gyre_tls_pair){.cert = text_source(issue("b", "DNS:b.test")->both_pem)};
    serving.more_count = 1;
    require(!meet(serving, named("b.test")));
    expect_failure(scene.loop, &scene.server, -EACCES, "no certificate");
}

static void a_revocation_list_beside_the_ca_counts(void **state) {
    (void)state;
    const struct cert *good = issue("good", NULL), *bad = issue("bad", NULL);
    gyre_tls_options serving = {
        .ca = text_source(JOIN(test_root()->pem, make_crl(test_root(), bad)))};
    require(meet(serving, showing(good)));
    require(!meet(serving, showing(bad)));
    expect_failure(scene.loop, &scene.server, -EACCES, "certificate revoked");
}

static void a_revoked_intermediate_vouches_for_nobody(void **state) {
    (void)state;
    const struct cert *middle =
        make_cert((struct cert_plan){"middle", .issuer = test_root(), .is_ca = true});
    const struct cert *leaf =
        make_cert((struct cert_plan){"leaf", LOOPBACK_NAMES, .issuer = middle});
    const gyre_tls_options shown = {.cert = text_source(JOIN(leaf->both_pem, middle->pem))};
    const char *unlisted = JOIN(test_root()->pem, make_crl(middle, NULL));
    require(meet((gyre_tls_options){.ca = text_source(unlisted)}, shown));
    const char *only_middle = JOIN(middle->pem, make_crl(middle, NULL));
    require(meet((gyre_tls_options){.ca = text_source(only_middle)}, shown));
    const char *only_root = JOIN(test_root()->pem, make_crl(test_root(), NULL));
    require(!meet((gyre_tls_options){.ca = text_source(only_root)}, shown));
    expect_failure(scene.loop, &scene.server, -EACCES, "unable to get certificate CRL");

    const gyre_tls_options wary = {.ca =
                                       text_source(JOIN(unlisted, make_crl(test_root(), middle)))};
    require(!meet(wary, shown));
    expect_failure(scene.loop, &scene.server, -EACCES, "certificate revoked");
    require(!meet(shown, wary));
    expect_server_refused("certificate revoked");
    require(!meet((gyre_tls_options){.ca = text_source(JOIN(wary.ca.bytes, middle->pem))}, shown));
    expect_failure(scene.loop, &scene.server, -EACCES, "certificate revoked");
}

static void a_delta_list_counts_beside_its_base(void **state) {
    (void)state;
    const struct cert *good = issue("good", NULL), *early = issue("early", NULL);
    const struct cert *late = issue("late", NULL);
    const char *base = make_list(
        (struct crl_plan){test_root(), early, -2000, 1000, .number = 1, .has_deltas = true});
    const char *delta =
        make_list((struct crl_plan){test_root(), late, -1000, 1000, .number = 2, .base_number = 1});
    gyre_tls_options serving = {.ca = text_source(JOIN(test_root()->pem, base, delta))};
    require(meet(serving, showing(good)));
    require(!meet(serving, showing(early)));
    expect_failure(scene.loop, &scene.server, -EACCES, "certificate revoked");
    require(!meet(serving, showing(late)));
    expect_failure(scene.loop, &scene.server, -EACCES, "certificate revoked");
    serving.ca = text_source(JOIN(test_root()->pem, delta));
    require(!meet(serving, showing(good)));
    expect_failure(scene.loop, &scene.server, -EACCES, "unable to get certificate CRL");
}

/* Checks the issuers' names that a client is sent, each followed by a space. */
static void expect_hints(const char *ca, const struct cert *shown, const char *expected) {
    require(meet((gyre_tls_options){.ca = text_source(ca)}, showing(shown)));
    const STACK_OF(X509_NAME) *hints = SSL_get0_peer_CA_list(gyre_tls_conn_ssl(scene.client.conn));
    const char *all = "";
    for (int i = 0; i < sk_X509_NAME_num(hints); i++) {
        char name[64];
        all = JOIN(all, X509_NAME_oneline(sk_X509_NAME_value(hints, i), name, sizeof name), " ");
    }
    assert_string_equal(all, expected);
}

static void a_server_hints_at_the_issuers_of_those_it_would_admit(void **state) {
    (void)state;
    const struct cert *alice = issue("alice", NULL);
    expect_hints(test_root()->pem, alice, "/CN=test root ");
    expect_hints(JOIN(alice->pem, issue("bob", NULL)->pem), alice, "/CN=test root ");

    const struct cert *careless =
        make_cert((struct cert_plan){"carol", .issuer = test_root(), .is_ca = true});
    expect_hints(careless->pem, careless, "/CN=carol /CN=test root ");
    const struct cert *middle = make_cert((struct cert_plan){
        "middle", .issuer = test_root(), .is_ca = true, .states_key_usage = true});
    expect_hints(middle->pem, make_cert((struct cert_plan){.issuer = middle}), "/CN=middle ");

    const char *crowd = alice->pem;
    for (int i = 0; i < 64; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "%d", i);
        crowd = JOIN(crowd, make_cert((struct cert_plan){name, .same_key_as = alice})->pem);
    }
    expect_hints(crowd, alice, "");
}

/* ---- Old protocols ---- */

static int use_tls11(SSL_CTX *ssl_ctx, void *context) {
    (void)context;
    require(SSL_CTX_set_cipher_list(ssl_ctx, "ALL:@SECLEVEL=0") &&
            SSL_CTX_set_min_proto_version(ssl_ctx, TLS1_VERSION) &&
            SSL_CTX_set_max_proto_version(ssl_ctx, TLS1_1_VERSION));
    return 0;
}

static int use_cbc(SSL_CTX *ssl_ctx, void *context) {
    require(SSL_CTX_set_cipher_list(ssl_ctx, "ALL:!AESGCM:!CHACHA20"));
    return use_tls12(ssl_ctx, context);
}

static void old_versions_and_ciphers_are_refused(void **state) {
    (void)state;
    require(!meet((gyre_tls_options){0}, (gyre_tls_options){.configure = use_tls11}));
    expect_failure(scene.loop, &scene.server, -EPROTO, "unsupported protocol");
    require(!meet((gyre_tls_options){0}, (gyre_tls_options){.configure = use_cbc}));
    expect_failure(scene.loop, &scene.server, -EPROTO, "no shared cipher");
}

#define MEETING(test) cmocka_unit_test_teardown(test, part)

int main(void) {
    const struct CMUnitTest tests[] = {
        MEETING(both_versions_carry_data_and_tell_what_was_agreed),
        MEETING(another_hosts_certificate_does_not_pass),
        MEETING(by_default_only_the_systems_roots_are_trusted),
        MEETING(an_expired_certificate_is_called_that),
        MEETING(a_chain_is_sent_and_an_intermediate_can_be_trusted),
        MEETING(common_names_and_partial_wildcards_do_not_match),
        MEETING(a_trailing_dot_brackets_zone_or_port_do_not_fail_verification),
        MEETING(a_client_without_a_name_does_not_go_unverified),
        MEETING(the_name_asked_for_picks_the_certificate),
        MEETING(alpn_follows_the_servers_order_and_refuses_strangers),
        MEETING(a_clients_identity_is_told_as_plain_text),
        MEETING(a_rejected_client_gets_its_alert),
        MEETING(an_optional_certificate_is_still_verified),
        MEETING(another_name_does_not_escape_the_demand_for_a_certificate),
        MEETING(a_revocation_list_beside_the_ca_counts),
        MEETING(a_revoked_intermediate_vouches_for_nobody),
        MEETING(a_delta_list_counts_beside_its_base),
        MEETING(a_server_hints_at_the_issuers_of_those_it_would_admit),
        MEETING(old_versions_and_ciphers_are_refused),
    };
    return RUN_SUITE(tests);
}
