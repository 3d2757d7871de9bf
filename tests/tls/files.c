/* Options and certificate files: what loads, and what is said about the rest. */
#include "tls/certs.h"
#include "tls/shared.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct cert *upper, *lower, *leaf; /* a chain below test_root */
static char folder[] = "/tmp/gyre-tls-XXXXXX";

static const char *replaced(const char *text, const char *old, const char *new) {
    static char result[16384];
    char *end = result;
    for (const char *found; (found = strstr(text, old)); text = found + strlen(old)) {
        end = stpcpy(mempcpy(end, text, (size_t)(found - text)), new);
    }
    *end = '\0';
    return JOIN(result, text);
}

static const char *indented(const char *text) {
    return JOIN("  ", replaced(text, "\n", "\n  "), "\n");
}

static gyre_tls_source bio_source(BIO *bio, const char *password) {
    char *bytes;
    size_t len = (size_t)BIO_get_mem_data(bio, &bytes);
    return (gyre_tls_source){.bytes = bytes, .len = len, .password = password};
}

/* The server would show `leaf`, and then `chain_len` of its issuers in order. */
static void expect_loaded(gyre_tls_options options, int chain_len) {
    gyre_tls *tls = new_server(options);
    const struct gyre__tls_identity *identity = tls->settings->identities.all;
    assert_int_equal(X509_cmp(identity->leaf, leaf->x509), 0);
    assert_int_equal(sk_X509_num(identity->chain), chain_len);
    for (int i = 0; i < chain_len; i++) {
        assert_int_equal(X509_cmp(sk_X509_value(identity->chain, i), (i ? upper : lower)->x509), 0);
    }
    assert_int_equal(ERR_peek_error(), 0);
    gyre_tls_free(tls);
}

static void expect_refused(gyre_tls_options options, int error, const char *cause) {
    gyre_tls *tls = NULL;
    char why[GYRE_TLS_WHY_SIZE];
    int result = gyre_tls_new(&tls, &options, why);
    if (result != error || !strstr(why, cause)) {
        fail_msg("expected %d and \"%s\", got %d and \"%s\"", error, cause, result, why);
    }
    assert_string_equal(gyre_strerror(result), result == -EINVAL ? why : strerror(-result));
    assert_null(tls);
    assert_int_equal(ERR_peek_error(), 0);
    assert_int_equal(gyre_tls_new(&tls, &options, NULL), error);
}

static gyre_tls_options cert_text(const char *text) {
    return (gyre_tls_options){.cert = text_source(text)};
}

static gyre_tls_options ca_text(const char *text) {
    return (gyre_tls_options){.client = true, .ca = text_source(text)};
}

static void key_and_chain_load_in_any_order(void **state) {
    (void)state;
    const char *parts[] = {leaf->pem, leaf->key_pem, lower->pem, upper->pem};
    for (unsigned order = 0; order < 256; order++) {
        unsigned a = order & 3, b = order >> 2 & 3, c = order >> 4 & 3, d = order >> 6;
        if ((1u << a | 1u << b | 1u << c | 1u << d) == 15) {
            expect_loaded(cert_text(JOIN(parts[a], parts[b], parts[c], parts[d])), 2);
        }
    }
}

static void the_key_may_be_apart_or_the_same_source_again(void **state) {
    (void)state;
    gyre_tls_options options = cert_text(JOIN(leaf->pem, lower->pem));
    options.key = text_source(leaf->key_pem);
    expect_loaded(options, 1);
    options.key = text_source(JOIN(upper->pem, leaf->both_pem));
    expect_loaded(options, 2);
    options.cert = options.key = text_source(JOIN(leaf->both_pem, lower->pem));
    expect_loaded(options, 1);
}

static void pem_loads_as_editors_and_tools_save_it(void **state) {
    (void)state;
    const char *all = JOIN(leaf->both_pem, lower->pem);
    const char *curve = "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n"
                        "-----END EC PARAMETERS-----\n";
    const char *forms[] = {
        replaced(all, "\n", "\r\n"),
        replaced(all, "\n", "\r\r\n"),
        replaced(all, "\n", " \n"),
        JOIN("\xef\xbb\xbf", all),
        JOIN("\xef\xbb\xbf", leaf->both_pem, "\xef\xbb\xbf", lower->pem),
        JOIN("Bag Attributes\n", leaf->pem, "\n# the key\n", leaf->key_pem, "x\n", lower->pem),
        JOIN("\n\n", all, "\n\nthat is all\n"),
        JOIN("----- CERTIFICATE -----\n", all),
        JOIN(curve, all),
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        expect_loaded(cert_text(forms[i]), 1);
    }
    gyre_tls_options without_last_newline = cert_text(all);
    without_last_newline.cert.len--;
    expect_loaded(without_last_newline, 1);
    gyre_tls_options with_terminator = cert_text(all);
    with_terminator.cert.len++;
    expect_loaded(with_terminator, 1);
}

static void der_loads(void **state) {
    (void)state;
    BIO *cert = BIO_new(BIO_s_mem()), *key = BIO_new(BIO_s_mem());
    require(i2d_X509_bio(cert, leaf->x509) && i2d_PrivateKey_bio(key, leaf->key));
    gyre_tls_options options = {bio_source(cert, NULL), .key = bio_source(key, NULL)};
    expect_loaded(options, 0);

    require(i2d_X509_bio(cert, lower->x509));
    options.cert = bio_source(cert, NULL);
    expect_loaded(options, 1);
    options.cert.len -= 10;
    expect_refused(options, -EBADMSG, "the certificate in memory");

    require(BIO_reset(cert) && i2d_X509_bio(cert, lower->x509) && i2d_X509_bio(cert, leaf->x509));
    options.cert = bio_source(cert, NULL);
    ((char *)options.cert.bytes)[4] ^= 1; /* the first no longer begins like a certificate */
    expect_refused(options, -EBADMSG, "damaged");
    BIO_free(cert);
    BIO_free(key);
}

static BIO *pkcs12(const char *password) {
    STACK_OF(X509) *chain = sk_X509_new_null();
    require(sk_X509_push(chain, upper->x509) && sk_X509_push(chain, lower->x509));
    PKCS12 *bundle = PKCS12_create(password, "site", leaf->key, leaf->x509, chain, 0, 0, 1, 1, 0);
    BIO *file = BIO_new(BIO_s_mem());
    require(i2d_PKCS12_bio(file, bundle));
    PKCS12_free(bundle);
    sk_X509_free(chain);
    return file;
}

static void pkcs12_loads_with_its_password_or_none(void **state) {
    (void)state;
    BIO *open = pkcs12(""), *locked = pkcs12("sesame");
    expect_loaded((gyre_tls_options){.cert = bio_source(open, NULL)}, 2);
    expect_loaded((gyre_tls_options){.cert = bio_source(locked, "sesame")}, 2);
    expect_refused((gyre_tls_options){.cert = bio_source(locked, NULL)}, -EACCES, "no password");
    expect_refused((gyre_tls_options){.cert = bio_source(locked, "barley")}, -EACCES,
                   "password is wrong");
    BIO_free(open);
    BIO_free(locked);
}

static void an_encrypted_key_needs_its_password_and_never_prompts(void **state) {
    (void)state;
    for (int traditional = 0; traditional < 2; traditional++) {
        BIO *file = BIO_new(BIO_s_mem());
        require((traditional ? PEM_write_bio_PrivateKey_traditional : PEM_write_bio_PrivateKey)(
            file, leaf->key, EVP_aes_128_cbc(), (const unsigned char *)"sesame", 6, NULL, NULL));
        gyre_tls_options options = {text_source(leaf->pem), .key = bio_source(file, NULL)};
        expect_refused(options, -EACCES, "the key in memory is encrypted, and no password");
        options.key.password = "barley";
        expect_refused(options, -EACCES, "password is wrong");
        options.key.password = "sesame";
        expect_loaded(options, 0);

        require(BIO_puts(file, leaf->pem) > 0);
        expect_refused((gyre_tls_options){.cert = bio_source(file, NULL)}, -EACCES, "encrypted");
        expect_loaded((gyre_tls_options){.cert = bio_source(file, "sesame")}, 0);
        BIO_free(file);
    }
}

static void no_damaged_certificate_is_passed_over(void **state) {
    (void)state;
    const char *damaged[] = {
        indented(lower->pem),
        replaced(lower->pem, "\n", " "),
        replaced(lower->pem, "\n", "\\n"),
        replaced(lower->pem, "-----END CERTIFICATE-----\n", ""),
        replaced(lower->pem, "-----BEGIN CERTIFICATE-----\n", ""),
        replaced(lower->pem, "-----BEGIN", "----BEGIN"),
        replaced(lower->pem, "-----", "\xe2\x80\x94\xe2\x80\x93"),
        replaced(lower->pem, "\nMII", "\nAII"),
        replaced(lower->pem, "\nMII", "\n*II"),
    };
    for (size_t i = 0; i < COUNT_OF(damaged); i++) {
        const char *cause = "the block at line";
        expect_refused(cert_text(JOIN(leaf->both_pem, damaged[i])), -EBADMSG, cause);
        expect_refused(cert_text(JOIN(damaged[i], "\n", leaf->both_pem)), -EBADMSG, cause);
        expect_refused(ca_text(JOIN(upper->pem, damaged[i], "\n", leaf->pem)), -EBADMSG, cause);
    }
    expect_refused(cert_text(replaced(JOIN(leaf->both_pem, lower->pem), "-\n-", "--")), -EBADMSG,
                   "line breaks");
    expect_refused(cert_text(JOIN(leaf->pem, indented(leaf->key_pem))), -EBADMSG, "is indented");
    expect_refused(ca_text(JOIN(upper->pem, indented(make_crl(upper, lower)))), -EBADMSG,
                   "is indented");
}

static void a_damaged_block_is_told_by_its_line_and_its_real_cause(void **state) {
    (void)state;
    const char *start = "# ours\r\n\n";
    expect_refused(ca_text(JOIN(start, indented(lower->pem))), -EBADMSG, "line 3 is indented");
    expect_refused(ca_text(JOIN(start, replaced(lower->pem, "\n", " "))), -EBADMSG,
                   "line 3 lacks line breaks");
    expect_refused(ca_text(JOIN(start, replaced(lower->pem, "\n", "\r"))), -EBADMSG,
                   "line 3 ends its lines with CR");
    expect_refused(ca_text(JOIN(start, replaced(lower->pem, "\nMII", "\n*II"))), -EBADMSG,
                   "line 3: bad base64 decode");
    expect_refused(ca_text(JOIN(start, replaced(lower->pem, "\nMII", "\nAII"))), -EBADMSG,
                   "line 3: wrong tag");
    expect_refused(
        cert_text(JOIN(replaced(leaf->key_pem, "PRIVATE", "OPENSSH PRIVATE"), leaf->pem)), -EBADMSG,
        "OpenSSL cannot read the block at line 1");
}

static void a_certificate_may_be_commented_out(void **state) {
    (void)state;
    const struct cert *old = make_cert((struct cert_plan){"old", .same_key_as = leaf});
    const char *const marks[] = {"#", "# ", "\t## "};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        const char *gone =
            JOIN(marks[i], replaced(old->both_pem, "\n", JOIN("\n", marks[i])), "\n");
        expect_loaded(cert_text(JOIN(gone, leaf->both_pem, gone, lower->pem, gone)), 1);
        expect_loaded(cert_text(JOIN("\xef\xbb\xbf", gone, leaf->both_pem)), 0);
        expect_refused(ca_text(gone), -EBADMSG, "has no certificate");
    }
    const char *half = replaced(old->pem, "-----BEGIN", "#-----BEGIN");
    expect_refused(cert_text(JOIN(half, leaf->both_pem)), -EBADMSG, "the block at line");
}

static void other_formats_are_told_the_ones_that_work(void **state) {
    (void)state;
    char utf16[8192] = "\xff\xfe";
    size_t len = strlen(leaf->both_pem);
    for (size_t i = 0; i < len; i++) {
        utf16[2 + 2 * i] = leaf->both_pem[i];
    }
    expect_refused((gyre_tls_options){.cert = {.bytes = utf16, .len = 2 + 2 * len}}, -EBADMSG,
                   "not UTF-16), DER, PKCS#7 or PKCS#12");
    size_t plain = strlen(lower->pem); /* PowerShell's >> appends UTF-16 */
    memmove(utf16 + plain, utf16 + 2, 2 * len);
    memcpy(utf16, lower->pem, plain);
    expect_refused(
        (gyre_tls_options){.client = true, .ca = {.bytes = utf16, .len = plain + 2 * len}},
        -EBADMSG, "mixes PEM with UTF-16");
    expect_refused(cert_text("site.pem"), -EBADMSG, "PEM");
    expect_refused(cert_text(""), -EBADMSG, "is empty");
}

static void a_pair_that_is_none_is_refused(void **state) {
    (void)state;
    const struct cert *rsa = make_cert((struct cert_plan){.rsa_bits = 512});
    const struct cert *renewed = make_cert((struct cert_plan){.same_key_as = leaf});
    const char *mismatch = "the key does not match the certificate";
    expect_refused(cert_text(JOIN(leaf->pem, lower->key_pem)), -EBADMSG, mismatch);
    expect_refused(cert_text(JOIN(rsa->key_pem, leaf->pem)), -EBADMSG, mismatch);
    expect_refused(cert_text(leaf->pem), -EBADMSG, "has no private key");
    expect_refused(cert_text(leaf->key_pem), -EBADMSG, "no certificate");
    expect_refused(ca_text(leaf->key_pem), -EBADMSG, "no certificate");
    expect_refused(cert_text(JOIN(leaf->both_pem, rsa->key_pem)), -EBADMSG, "more than one");
    expect_refused(cert_text(JOIN(leaf->both_pem, renewed->pem)), -EBADMSG, "more than one");
    expect_refused(cert_text(rsa->both_pem), -EBADMSG, "key too small");
}

static gyre_tls_options cert_path(const char *path) {
    return (gyre_tls_options){.cert.path = path};
}

static void files_are_named_in_what_is_said(void **state) {
    (void)state;
    require(mkdtemp(folder));
    const char *path = JOIN(folder, "/file:a %41?.pem");
    expect_refused(cert_path(path), -ENOENT, JOIN("the certificate file '", path, "': No such"));
    expect_refused(cert_path(folder), -EISDIR, folder);
    expect_refused((gyre_tls_options){.client = true, .ca.path = folder}, -EISDIR, "the CA file");
    expect_refused(cert_path("/dev/zero"), -EFBIG, "/dev/zero");
    expect_refused(cert_path("two\nlines"), -ENOENT, "'two?lines'");
    expect_refused(cert_path(JOIN(folder, replaced(leaf->pem, "\n", "/"), "end.pem")), -ENOENT,
                   "end.pem': No such");

    require_ok(mkfifo(path, 0600));
    expect_refused(cert_path(path), -EBADMSG, "is empty");
    require_ok(unlink(path));

    FILE *file = fopen(path, "w");
    require(file && fputs(leaf->both_pem, file) >= 0 && fclose(file) == 0);
    expect_loaded(cert_path(path), 0);
    expect_refused((gyre_tls_options){text_source(upper->pem), .key = text_source(lower->key_pem)},
                   -EBADMSG, "the certificate in memory and the key in memory");
    require_ok(unlink(path));
    require_ok(rmdir(folder));
}

static int refuse_context(SSL_CTX *ssl_ctx, void *context) {
    require(SSL_CTX_get0_certificate(ssl_ctx));
    return *(int *)context;
}

static void options_that_do_not_fit_are_refused(void **state) {
    (void)state;
    gyre_tls_source pair = text_source(leaf->both_pem), both = pair;
    both.path = "site.pem";
    const gyre_tls_pair none = {0};
    const struct {
        gyre_tls_options options;
        const char *cause;
    } cases[] = {
        {{.client = false}, "a server needs a certificate"},
        {{.cert = both}, "not both"},
        {{pair, .name = "localhost"}, "for clients"},
        {{pair, .insecure_skip_verify = true}, "for clients"},
        {{pair, .optional_client_cert = true}, "needs `ca`"},
        {{pair, .more_count = 1}, "needs `more`"},
        {{pair, .more = &none}, "needs `more_count`"},
        {{pair, .more = &none, .more_count = 1}, "no certificate"},
        {{pair, .alpn = ""}, "alpn"},
        {{pair, .alpn = "h2,,x"}, "alpn"},
        {{pair, .alpn = leaf->pem}, "alpn"},
        {{.client = true, .key = pair}, "no certificate"},
        {{.client = true, .optional_client_cert = true}, "for servers"},
        {{.client = true, .ca = pair, .insecure_skip_verify = true}, "would ignore"},
        {{.client = true, .name = ""}, "host name"},
        {{.client = true, .name = ".example.test"}, "host name"},
        {{.client = true, .name = "*.example.test"}, "host name"},
        {{.client = true, .name = "https://example.test/"}, "host name"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect_refused(cases[i].options, -EINVAL, cases[i].cause);
    }
    expect_refused((gyre_tls_options){pair, .configure = refuse_context, .context = &(int){-EDOM}},
                   -EDOM, "configure");
    expect_refused(
        (gyre_tls_options){pair, .more = &(gyre_tls_pair){.cert = pair}, .more_count = 1}, -EBADMSG,
        "no DNS name");
}

static void null_stands_for_no_tls(void **state) {
    (void)state;
    gyre_tls_free(NULL);
    assert_null(gyre_tls_filter(NULL));
}

static void the_earliest_expiry_is_told_even_if_past(void **state) {
    (void)state;
    int64_t before = time(NULL);
    const struct cert *old = make_cert((struct cert_plan){.names = "DNS:old.test", .life = -100});
    gyre_tls *tls = new_server((gyre_tls_options){
        .more = &(gyre_tls_pair){.cert = text_source(old->both_pem)}, .more_count = 1});
    assert_in_range(gyre_tls_expiry(tls), before - 100, time(NULL) - 99);
    gyre_tls_free(tls);
    const struct cert *issuer = make_cert((struct cert_plan){"old", .is_ca = true, .life = 100});
    const struct cert *below = make_cert((struct cert_plan){.issuer = issuer});
    tls = new_server(cert_text(JOIN(below->both_pem, issuer->pem)));
    assert_in_range(gyre_tls_expiry(tls), before + 100, time(NULL) + 101);
    gyre_tls_free(tls);
    tls = new_client((gyre_tls_options){0});
    assert_int_equal(gyre_tls_expiry(tls), INT64_MAX);
    gyre_tls_free(tls);
}

int main(void) {
    upper = make_cert((struct cert_plan){"upper", .issuer = test_root(), .is_ca = true});
    lower = make_cert((struct cert_plan){"lower", .issuer = upper, .is_ca = true});
    leaf = make_cert((struct cert_plan){"leaf", .issuer = lower});
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(key_and_chain_load_in_any_order),
        cmocka_unit_test(the_key_may_be_apart_or_the_same_source_again),
        cmocka_unit_test(pem_loads_as_editors_and_tools_save_it),
        cmocka_unit_test(der_loads),
        cmocka_unit_test(pkcs12_loads_with_its_password_or_none),
        cmocka_unit_test(an_encrypted_key_needs_its_password_and_never_prompts),
        cmocka_unit_test(no_damaged_certificate_is_passed_over),
        cmocka_unit_test(a_damaged_block_is_told_by_its_line_and_its_real_cause),
        cmocka_unit_test(a_certificate_may_be_commented_out),
        cmocka_unit_test(other_formats_are_told_the_ones_that_work),
        cmocka_unit_test(a_pair_that_is_none_is_refused),
        cmocka_unit_test(files_are_named_in_what_is_said),
        cmocka_unit_test(options_that_do_not_fit_are_refused),
        cmocka_unit_test(null_stands_for_no_tls),
        cmocka_unit_test(the_earliest_expiry_is_told_even_if_past),
    };
    return RUN_SUITE(tests);
}
