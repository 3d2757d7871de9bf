/* Our own certificates, and the choice among them by name. */
#ifndef GYRE_TLS_IDENTITY_H
#define GYRE_TLS_IDENTITY_H

#include <gyre/tls.h>
#include <openssl/ssl.h>

struct gyre__tls_identity {
    X509 *leaf;
    EVP_PKEY *key;
    STACK_OF(X509) * chain;
};

struct gyre__tls_identities {
    struct gyre__tls_identity *all; /* the default comes first */
    size_t count;
    struct gyre__tls_listing *listings; /* one for each DNS name in them, sorted */
    size_t listing_count;
};

/* Loads the options' pairs into the zeroed `out`, and makes the first the one that `ssl_ctx` shows.
 * Clear `out` afterwards, also after a failure. */
int gyre__tls_identities_load(struct gyre__tls_identities *out, SSL_CTX *ssl_ctx,
                              const gyre_tls_options *options, char *why);

void gyre__tls_identities_clear(struct gyre__tls_identities *identities);

/* Has `ssl` show the certificates for `name`, if there are any. Returns false if OpenSSL fails. */
bool gyre__tls_identities_choose(const struct gyre__tls_identities *identities, SSL *ssl,
                                 const char *name);

/* These three give seconds since 1970. A date that cannot be read is 0. */
int64_t gyre__tls_seconds_of(const ASN1_TIME *moment);

/* When the first of `certs` expires, or `latest` if that is earlier. */
int64_t gyre__tls_first_expiry(const STACK_OF(X509) * certs, int64_t latest);

/* The same for all leaves and their chains; INT64_MAX without any. */
int64_t gyre__tls_identities_expiry(const struct gyre__tls_identities *identities);

#endif
