/* Certificate files as the openssl program writes them. Each must give what clean PEM gives. */
#include "tls/certs.h"
#include "tls/shared.h"
#include "tls/tool.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/provider.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct cert *middle, *leaf;

static void make(const char *arguments) {
    if (!run_openssl(arguments)) {
        fail_msg("openssl %s", arguments);
    }
}

static gyre_tls_options bundle(const char *password) {
    return (gyre_tls_options){.cert = {.path = "made", .password = password}};
}

static gyre_tls_options key_file(const char *password) {
    return (gyre_tls_options){.cert.path = "chain.pem",
                              .key = {.path = "made", .password = password}};
}

static void expect_whole_chain(gyre_tls_options options) {
    gyre_tls *tls = new_server(options);
    const struct gyre__tls_identity *identity = tls->settings->identities.all;
    assert_int_equal(X509_cmp(identity->leaf, leaf->x509), 0);
    assert_int_equal(EVP_PKEY_eq(identity->key, leaf->key), 1);
    assert_int_equal(sk_X509_num(identity->chain), 2);
    assert_int_equal(X509_cmp(sk_X509_value(identity->chain, 0), middle->x509), 0);
    assert_int_equal(X509_cmp(sk_X509_value(identity->chain, 1), test_root()->x509), 0);
    assert_int_equal(X509_verify(identity->leaf, middle->key), 1);
    assert_int_equal(ERR_peek_error(), 0);
    gyre_tls_free(tls);
}

static void expect_refused(gyre_tls_options options, int error, const char *cause) {
    gyre_tls *tls;
    char why[GYRE_TLS_WHY_SIZE];
    int result = gyre_tls_new(&tls, &options, why);
    if (result != error || !strstr(why, cause)) {
        fail_msg("expected %d and \"%s\", got %d and \"%s\"", error, cause, result, why);
    }
}

/* The digest covers each certificate and revocation list. */
static void expect_same_trust(const char *path, const char *clean) {
    gyre_tls *one = new_client((gyre_tls_options){.ca.path = path});
    gyre_tls *other = new_client((gyre_tls_options){.ca = text_source(clean)});
    assert_memory_equal(&one->settings->trust.digest, &other->settings->trust.digest,
                        sizeof(struct gyre__tls_digest));
    gyre_tls_free(one);
    gyre_tls_free(other);
}

static const char *base64_of(const char *path) {
    make(JOIN("base64 -out text -in ", path));
    char text[8192] = "";
    FILE *file = fopen("text", "r");
    require(file && fread(text, 1, sizeof text - 1, file) > 0 && fclose(file) == 0);
    return JOIN(text);
}

#define EXPORT "pkcs12 -export -in chain.pem -inkey key.pem -out made "

static void pkcs12_with_rc2_loads_and_leaves_no_old_cipher_behind(void **state) {
    (void)state;
    int was_available = OSSL_PROVIDER_available(NULL, "legacy");
    make(EXPORT "-legacy -passout pass:");
    expect_whole_chain(bundle(NULL));
    make(EXPORT "-legacy -keypbe PBE-SHA1-RC2-128 -passout pass:s\xc3\xa9same");
    expect_whole_chain(bundle("s\xc3\xa9same"));
    expect_refused(bundle("barley"), -EACCES, "the password is wrong");
    expect_refused(bundle(NULL), -EACCES, "no password was given");
    assert_int_equal(OSSL_PROVIDER_available(NULL, "legacy"), was_available);

    make("pkcs12 -export -legacy -nokeys -in chain.pem -out made -passout pass:");
    expect_same_trust("made", JOIN(leaf->pem, middle->pem, test_root()->pem));
}

static void a_missing_legacy_provider_is_not_blamed_on_the_password(void **state) {
    (void)state;
    make(EXPORT "-legacy -passout pass:sesame");
    const char *usual = getenv("OPENSSL_MODULES");
    char *saved = usual ? strdup(usual) : NULL;
    require_ok(setenv("OPENSSL_MODULES", ".", 1));
    OSSL_LIB_CTX *library = OSSL_LIB_CTX_new();
    OSSL_PROVIDER *built_in = OSSL_PROVIDER_load(library, "legacy");
    if (built_in) {
        require(OSSL_PROVIDER_unload(built_in));
    } else if (!OSSL_PROVIDER_available(NULL, "legacy")) {
        expect_refused(bundle("sesame"), -EBADMSG, "legacy provider, which is not installed");
    }
    OSSL_LIB_CTX_free(library);
    ERR_clear_error();
    require_ok(saved ? setenv("OPENSSL_MODULES", saved, 1) : unsetenv("OPENSSL_MODULES"));
    free(saved);
    if (built_in || OSSL_PROVIDER_available(NULL, "legacy")) {
        skip(); /* this OpenSSL cannot be made to lack it */
    }
}

static void pkcs12_may_be_padded_with_zeros_but_nothing_else(void **state) {
    (void)state;
    make(EXPORT "-passout pass:");
    for (int i = 0; i < 3; i++) {
        put_bytes("made", "a", "\0\0\0", 3);
        expect_whole_chain(bundle(NULL));
    }
    expect_whole_chain(bundle("not needed"));
    put_bytes("made", "a", "\1", 1);
    expect_refused(bundle(NULL), -EBADMSG, "its last 10 bytes are damaged");
    require_ok(truncate("made", 500));
    expect_refused(bundle(NULL), -EBADMSG, "is damaged");
}

static void pkcs12_may_be_pem_as_gnutls_writes_it(void **state) {
    (void)state;
    make(EXPORT "-passout pass:sesame");
    put_text("made", JOIN("-----BEGIN PKCS12-----\n", base64_of("made"), "-----END PKCS12-----\n"));
    expect_whole_chain(bundle("sesame"));
}

static void a_key_may_be_encrypted_with_an_empty_password(void **state) {
    (void)state;
    make("pkcs8 -topk8 -in key.pem -out made -passout pass:");
    expect_whole_chain(key_file(NULL));
    expect_whole_chain(key_file(""));
}

static void keys_load_under_new_and_old_ciphers(void **state) {
    (void)state;
    const char *const commands[] = {
        "pkcs8 -topk8 -outform DER",
        "pkcs8 -topk8 -scrypt -scrypt_N 16",
        "pkcs8 -topk8 -v1 PBE-MD5-DES -provider default -provider legacy",
        "ec -aes256",
        "ec -des -provider default -provider legacy",
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        make(JOIN(commands[i], " -in key.pem -out made -passout pass:sesame"));
        expect_whole_chain(key_file("sesame"));
        expect_refused(key_file("barley"), -EACCES, "the password is wrong");
    }
}

/* Some of them decrypt to valid padding, about one in 256. */
static void every_wrong_password_is_called_that(void **state) {
    (void)state;
    const char *const commands[] = {"pkcs8 -topk8 -iter 1", "ec -aes128"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        make(JOIN(commands[i], " -in key.pem -out made -passout pass:sesame"));
        for (int guess = 0; guess < 1000; guess++) {
            char password[16], why[GYRE_TLS_WHY_SIZE];
            (void)snprintf(password, sizeof password, "%d", guess);
            struct gyre__tls_contents contents;
            int error = gyre__tls_source_read(
                &contents, &(gyre_tls_source){"made", .password = password}, "key", why);
            gyre__tls_contents_clear(&contents);
            if (error != -EACCES) {
                fail_msg("%s: %s", commands[i], why);
            }
        }
    }
}

static void pkcs7_gives_a_chain_or_a_ca_with_its_list(void **state) {
    (void)state;
    const char *list = make_crl(test_root(), middle);
    put_text("list.pem", list);
    const char *const forms[] = {"PEM", "DER"};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        make(JOIN("crl2pkcs7 -nocrl -certfile chain.pem -out made -outform ", forms[i]));
        expect_whole_chain((gyre_tls_options){.cert.path = "made", .key.path = "key.pem"});
        make(JOIN("crl2pkcs7 -in list.pem -certfile chain.pem -out made -outform ", forms[i]));
        expect_same_trust("made", JOIN(leaf->pem, middle->pem, test_root()->pem, list));
    }
}

static void pkcs7_may_stand_among_other_blocks_under_any_of_its_labels(void **state) {
    (void)state;
    put_text("issuers.pem", JOIN(test_root()->pem, middle->pem));
    make("crl2pkcs7 -nocrl -certfile issuers.pem -outform DER -out issuers.der");
    const char *body = base64_of("issuers.der");
    const char *const labels[] = {"PKCS7", "PKCS #7 SIGNED DATA", "CMS", "CERTIFICATE"};
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        const char *begin = JOIN("-----BEGIN ", labels[i], "-----\n");
        const char *end = JOIN("-----END ", labels[i], "-----\n");
        put_text("made", JOIN(leaf->pem, begin, body, end, leaf->key_pem));
        expect_whole_chain(bundle(NULL));
        put_text("made", JOIN(leaf->both_pem, begin, strchr(body, '\n') + 1, end));
        expect_refused(bundle(NULL), -EBADMSG, "OpenSSL cannot read the block at line");
    }
}

static void pkcs7_that_is_a_message_is_refused_in_openssls_words(void **state) {
    (void)state;
    put_text("message", "hello");
    make("cms -data_create -in message -outform DER -out made");
    expect_refused(bundle(NULL), -EBADMSG, "OpenSSL cannot read it: wrong content type");
}

static void a_certificate_keeps_the_uses_that_it_is_trusted_for(void **state) {
    (void)state;
    make("x509 -in chain.pem -addreject serverAuth -trustout -out made");
    gyre_tls *tls = new_client((gyre_tls_options){.ca.path = "made"});
    X509 *cert = sk_X509_value(tls->settings->trust.ca.certs, 0);
    assert_int_equal(X509_check_trust(cert, X509_TRUST_SSL_SERVER, 0), X509_TRUST_REJECTED);
    gyre_tls_free(tls);
}

int main(void) {
    middle = make_cert((struct cert_plan){"middle", .issuer = test_root(), .is_ca = true});
    leaf = make_cert((struct cert_plan){"leaf", .issuer = middle});
    enter_scratch_folder();
    put_text("chain.pem", JOIN(leaf->pem, middle->pem, test_root()->pem));
    put_text("key.pem", leaf->key_pem);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pkcs12_with_rc2_loads_and_leaves_no_old_cipher_behind),
        cmocka_unit_test(a_missing_legacy_provider_is_not_blamed_on_the_password),
        cmocka_unit_test(pkcs12_may_be_padded_with_zeros_but_nothing_else),
        cmocka_unit_test(pkcs12_may_be_pem_as_gnutls_writes_it),
        cmocka_unit_test(a_key_may_be_encrypted_with_an_empty_password),
        cmocka_unit_test(keys_load_under_new_and_old_ciphers),
        cmocka_unit_test(every_wrong_password_is_called_that),
        cmocka_unit_test(pkcs7_gives_a_chain_or_a_ca_with_its_list),
        cmocka_unit_test(pkcs7_may_stand_among_other_blocks_under_any_of_its_labels),
        cmocka_unit_test(pkcs7_that_is_a_message_is_refused_in_openssls_words),
        cmocka_unit_test(a_certificate_keeps_the_uses_that_it_is_trusted_for),
    };
    return RUN_SUITE(tests);
}
