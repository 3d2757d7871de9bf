/* Certificates, made in memory for a test. */
#ifndef TESTS_TLS_CERTS_H
#define TESTS_TLS_CERTS_H

#include "support/suite.h"

#include <gyre/tls.h>
#include <openssl/ssl.h>

#define LOOPBACK_NAMES "DNS:localhost,IP:127.0.0.1,IP:::1"

struct cert {
    X509 *x509;
    EVP_PKEY *key;
    char *pem, *key_pem;
    char *both_pem; /* one after the other */
};

struct cert_plan {
    const char *subject;       /* the common name; default "test" */
    const char *names;         /* such as LOOPBACK_NAMES; default none */
    const struct cert *issuer; /* default itself */
    const struct cert *same_key_as;
    bool is_ca;
    bool states_key_usage; /* as real CAs do */
    int64_t life;          /* seconds from now, which may be negative; default a day */
    unsigned rsa_bits;     /* default P-256 instead */
};

/* It lasts until the program exits. */
const struct cert *make_cert(struct cert_plan plan);

/* A root, and a certificate from it for LOOPBACK_NAMES. Each is made once. */
const struct cert *test_root(void);
const struct cert *test_leaf(void);

struct crl_plan {
    const struct cert *issuer;
    const struct cert *revoked; /* default nobody */
    int64_t start, end;         /* seconds from now */
    long number;
    long base_number; /* makes it a delta list */
    bool has_deltas;
};

/* A revocation list as PEM, which also lasts. */
const char *make_list(struct crl_plan plan);

/* One that is current. `revoked` may be NULL. */
const char *make_crl(const struct cert *issuer, const struct cert *revoked);

/* The texts, up to a NULL, as one that lasts. */
#define JOIN(...) join_texts((const char *[]){__VA_ARGS__, NULL})
const char *join_texts(const char *const *texts);

gyre_tls_source text_source(const char *text);

/* gyre_tls_new, which must succeed. Unless `options` say otherwise, a server shows test_leaf, and
 * a client trusts test_root. */
gyre_tls *new_server(gyre_tls_options options);
gyre_tls *new_client(gyre_tls_options options);

/* For `configure`. The first is the cheapest key exchange, whatever the system prefers. */
int use_x25519(SSL_CTX *ssl_ctx, void *context);
int use_tls12(SSL_CTX *ssl_ctx, void *context);

#endif
