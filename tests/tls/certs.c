#include "tls/certs.h"

#include <errno.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>

enum {
    DAY = 24 * 60 * 60,
    MAX_LASTING = 1 << 18,
};

/* Zeroed, and never reported as a leak. */
static void *lasting(size_t size) {
    static void *volatile blocks[MAX_LASTING];
    static size_t count;
    void *block = calloc(1, size);
    require(block && count < COUNT_OF(blocks));
    blocks[count++] = block;
    return block;
}

/* Empties the BIO. */
static char *take_text(BIO *bio) {
    int len = BIO_pending(bio);
    char *text = lasting((size_t)len + 1);
    require(BIO_read(bio, text, len) == len);
    return text;
}

static void extend(X509 *x509, int nid, const char *value) {
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, nid, value);
    require(extension && X509_add_ext(x509, extension, -1));
    X509_EXTENSION_free(extension);
}

static void set_subject(X509 *x509, const char *common_name) {
    X509_NAME *name = X509_NAME_new();
    require(X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_UTF8,
                                       (const unsigned char *)common_name, -1, -1, 0));
    require(X509_set_subject_name(x509, name));
    X509_NAME_free(name);
}

const struct cert *make_cert(struct cert_plan plan) {
    static long serial;
    struct cert *cert = lasting(sizeof *cert);
    const struct cert *issuer = plan.issuer ? plan.issuer : cert;
    cert->key = plan.same_key_as ? plan.same_key_as->key
                : plan.rsa_bits  ? EVP_RSA_gen(plan.rsa_bits)
                                 : EVP_EC_gen("P-256");
    X509 *x509 = cert->x509 = X509_new();
    require(cert->key && x509 && X509_set_version(x509, X509_VERSION_3) &&
            ASN1_INTEGER_set(X509_get_serialNumber(x509), ++serial) &&
            X509_gmtime_adj(X509_getm_notBefore(x509), -7 * DAY) &&
            X509_gmtime_adj(X509_getm_notAfter(x509), plan.life ? (long)plan.life : DAY) &&
            X509_set_pubkey(x509, cert->key));
    set_subject(x509, plan.subject ? plan.subject : "test");
    require(X509_set_issuer_name(x509, X509_get_subject_name(issuer->x509)));
    extend(x509, NID_basic_constraints, plan.is_ca ? "critical,CA:TRUE" : "CA:FALSE");
    if (plan.states_key_usage) {
        extend(x509, NID_key_usage, "critical,keyCertSign,cRLSign");
    }
    if (plan.names) {
        extend(x509, NID_subject_alt_name, plan.names);
    }
    require(X509_sign(x509, issuer->key, EVP_sha256()));

    BIO *text = BIO_new(BIO_s_mem());
    require(PEM_write_bio_X509(text, x509));
    cert->pem = take_text(text);
    require(PEM_write_bio_PrivateKey(text, cert->key, NULL, NULL, 0, NULL, NULL));
    cert->key_pem = take_text(text);
    require(BIO_puts(text, cert->pem) > 0 && BIO_puts(text, cert->key_pem) > 0);
    cert->both_pem = take_text(text);
    BIO_free(text);
    return cert;
}

const struct cert *test_root(void) {
    static const struct cert *root;
    if (!root) {
        root = make_cert((struct cert_plan){"test root", .is_ca = true});
    }
    return root;
}

const struct cert *test_leaf(void) {
    static const struct cert *leaf;
    if (!leaf) {
        leaf = make_cert((struct cert_plan){"leaf", LOOPBACK_NAMES, .issuer = test_root()});
    }
    return leaf;
}

static void add_number(X509_CRL *crl, int nid, long value) {
    ASN1_INTEGER *number = ASN1_INTEGER_new();
    require(ASN1_INTEGER_set(number, value) &&
            X509_CRL_add1_ext_i2d(crl, nid, number, nid == NID_delta_crl, 0));
    ASN1_INTEGER_free(number);
}

const char *make_list(struct crl_plan plan) {
    const struct cert *issuer = plan.issuer, *revoked = plan.revoked;
    X509_CRL *crl = X509_CRL_new();
    require(X509_CRL_set_version(crl, X509_CRL_VERSION_2));
    add_number(crl, NID_crl_number, plan.number);
    if (plan.base_number != 0) {
        add_number(crl, NID_delta_crl, plan.base_number);
    }
    if (plan.has_deltas) {
        X509_EXTENSION *where = X509V3_EXT_conf_nid(NULL, NULL, NID_freshest_crl, "URI:file:delta");
        require(where && X509_CRL_add_ext(crl, where, -1));
        X509_EXTENSION_free(where);
    }
    ASN1_TIME *past = X509_gmtime_adj(NULL, (long)plan.start);
    ASN1_TIME *future = X509_gmtime_adj(NULL, (long)plan.end);
    require(X509_CRL_set_issuer_name(crl, X509_get_subject_name(issuer->x509)) &&
            X509_CRL_set1_lastUpdate(crl, past) && X509_CRL_set1_nextUpdate(crl, future));
    if (revoked) {
        X509_REVOKED *entry = X509_REVOKED_new();
        require(X509_REVOKED_set_serialNumber(entry, X509_get_serialNumber(revoked->x509)) &&
                X509_REVOKED_set_revocationDate(entry, past) && X509_CRL_add0_revoked(crl, entry));
    }
    BIO *text = BIO_new(BIO_s_mem());
    require(X509_CRL_sign(crl, issuer->key, EVP_sha256()) && PEM_write_bio_X509_CRL(text, crl));
    const char *pem = take_text(text);
    BIO_free(text);
    ASN1_TIME_free(past);
    ASN1_TIME_free(future);
    X509_CRL_free(crl);
    return pem;
}

const char *make_crl(const struct cert *issuer, const struct cert *revoked) {
    return make_list((struct crl_plan){issuer, revoked, .start = -DAY, .end = DAY});
}

const char *join_texts(const char *const *texts) {
    size_t size = 1;
    for (size_t i = 0; texts[i]; i++) {
        size += strlen(texts[i]);
    }
    char *joined = lasting(size), *end = joined;
    for (size_t i = 0; texts[i]; i++) {
        end = stpcpy(end, texts[i]);
    }
    return joined;
}

gyre_tls_source text_source(const char *text) {
    return (gyre_tls_source){.bytes = text, .len = strlen(text)};
}

static gyre_tls *new_tls(const gyre_tls_options *options) {
    gyre_tls *tls;
    char why[GYRE_TLS_WHY_SIZE];
    if (gyre_tls_new(&tls, options, why) < 0) {
        give_up(why, __FILE__, __LINE__);
    }
    return tls;
}

gyre_tls *new_server(gyre_tls_options options) {
    if (!options.cert.bytes && !options.cert.path) {
        options.cert = text_source(test_leaf()->both_pem);
    }
    return new_tls(&options);
}

gyre_tls *new_client(gyre_tls_options options) {
    options.client = true;
    if (!options.ca.bytes && !options.ca.path && !options.insecure_skip_verify) {
        options.ca = text_source(test_root()->pem);
    }
    return new_tls(&options);
}

int use_x25519(SSL_CTX *ssl_ctx, void *context) {
    (void)context;
    /* TLS 1.2 also looks here for the curve of the certificate. */
    return SSL_CTX_set1_groups_list(ssl_ctx, "X25519:P-256") ? 0 : -ENOMEM;
}

int use_tls12(SSL_CTX *ssl_ctx, void *context) {
    require(SSL_CTX_set_max_proto_version(ssl_ctx, TLS1_2_VERSION));
    return use_x25519(ssl_ctx, context);
}
