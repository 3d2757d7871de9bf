/* The system's openssl.cnf, which gyre may narrow and never widen. */
#include "tls/ends.h"
#include "tls/tool.h"

#include <errno.h>
#include <openssl/conf.h>
#include <string.h>

static struct link scene;
static gyre_tls *server, *client;

static int part(void **state) {
    (void)state;
    link_close(&scene, &server, &client);
    return 0;
}

/* It applies to the contexts that are made from now on. */
static void set_policy(const char *lines) {
    put_text("openssl.cnf", JOIN("openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n"
                                 "[c]\nGroups = X25519:P-256\n",
                                 lines));
    require(OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG, NULL));
    CONF_modules_unload(0);
    require(CONF_modules_load_file("openssl.cnf", NULL, 0) == 1);
}

/* One side is under the policy. The other is not, and is made with `configure`. */
static bool meet(bool server_is_bound, const char *policy, int (*configure)(SSL_CTX *, void *)) {
    part(NULL);
    set_policy(server_is_bound ? policy : "");
    server = new_server((gyre_tls_options){.configure = server_is_bound ? NULL : configure});
    set_policy(server_is_bound ? "" : policy);
    client = new_client((gyre_tls_options){.configure = server_is_bound ? configure : NULL});
    link_open(&scene, server);
    return link_call(&scene, client, "127.0.0.1");
}

static int use_chacha20(SSL_CTX *ssl_ctx, void *context) {
    require(SSL_CTX_set_cipher_list(ssl_ctx, "CHACHA20"));
    return use_tls12(ssl_ctx, context);
}

static int use_cbc(SSL_CTX *ssl_ctx, void *context) {
    require(SSL_CTX_set_cipher_list(ssl_ctx, "ALL:!AESGCM:!CHACHA20"));
    return use_tls12(ssl_ctx, context);
}

static void a_cipher_that_the_system_excludes_is_not_used(void **state) {
    (void)state;
    for (int side = 0; side < 2; side++) {
        assert_true(meet(side, "CipherString = DEFAULT\n", use_chacha20));
        assert_false(meet(side, "CipherString = DEFAULT:!CHACHA20\n", use_chacha20));
        assert_true(meet(side, "CipherString = DEFAULT:!CHACHA20:!AES256\n", use_tls12));
        assert_non_null(strstr(end_info(&scene.client)->cipher, "AES_128_GCM"));
        assert_true(meet(side, "Ciphersuites = TLS_CHACHA20_POLY1305_SHA256\n", NULL));
        assert_non_null(strstr(end_info(&scene.client)->cipher, "CHACHA20"));
    }
}

static void a_weak_cipher_that_the_system_allows_is_not_used(void **state) {
    (void)state;
    for (int side = 0; side < 2; side++) {
        assert_false(meet(side, "CipherString = ALL\n", use_cbc));
    }
}

static void without_a_fit_cipher_only_tls_13_is_left(void **state) {
    (void)state;
    const char *policy = "CipherString = ALL:!AESGCM:!CHACHA20\n";
    for (int side = 0; side < 2; side++) {
        assert_false(meet(side, policy, use_cbc));
        assert_true(meet(side, policy, NULL));
    }
    set_policy(JOIN(policy, "MaxProtocol = TLSv1.2\n"));
    gyre_tls *tls;
    char why[GYRE_TLS_WHY_SIZE];
    assert_int_equal(gyre_tls_new(&tls, &(gyre_tls_options){.client = true}, why), -EPROTO);
    assert_non_null(strstr(why, "openssl.cnf"));
}

static void the_systems_versions_and_security_level_hold(void **state) {
    (void)state;
    assert_false(meet(true, "MinProtocol = TLSv1.3\n", use_tls12));
    assert_true(meet(true, "MaxProtocol = TLSv1.2\n", NULL));
    assert_string_equal(end_info(&scene.client)->version, "TLSv1.2");
    assert_true(meet(true, "CipherString = DEFAULT:@SECLEVEL=3\n", NULL));
    assert_int_equal(SSL_get_security_level(gyre_tls_conn_ssl(scene.server.conn)), 3);
}

static void a_system_that_wants_no_tickets_gets_none(void **state) {
    (void)state;
    const char *const policies[] = {"", "NumTickets = 0\n", "Options = -SessionTicket\n"};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        assert_true(meet(true, policies[i], NULL));
        assert_true(link_call(&scene, client, "127.0.0.1"));
        assert_int_equal(end_info(&scene.client)->resumed, i == 0);
    }
}

int main(void) {
    enter_scratch_folder();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_cipher_that_the_system_excludes_is_not_used, part),
        cmocka_unit_test_teardown(a_weak_cipher_that_the_system_allows_is_not_used, part),
        cmocka_unit_test_teardown(without_a_fit_cipher_only_tls_13_is_left, part),
        cmocka_unit_test_teardown(the_systems_versions_and_security_level_hold, part),
        cmocka_unit_test_teardown(a_system_that_wants_no_tickets_gets_none, part),
    };
    return RUN_SUITE(tests);
}
