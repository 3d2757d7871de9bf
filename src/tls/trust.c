#include "trust.h"
#include "why.h"

#include <errno.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <time.h>

enum {
    MAX_CA_HINTS = 64,      /* more issuers' names might not fit a request for a certificate */
    MAX_UPPER_ISSUERS = 32, /* above the certificate at which OpenSSL ends a chain */
};

/* ---- Revocation ----
 *
 * OpenSSL checks the peer's own certificate against its issuer's base list, which must be there and
 * be current. The rest is checked here:
 *
 * - Delta lists. OpenSSL uses one only if certain extensions match, and some releases take it for a
 *   base list, so it is never given any.
 * - Issuers. OpenSSL would demand a list for each, and still pass over those that are in `ca` or
 *   above one that is.
 *
 * The lists came with `ca`, so they are believed as it is, whatever their dates and signatures. */

static bool is_delta(const X509_CRL *crl) {
    return X509_CRL_get_ext_by_NID(crl, NID_delta_crl, -1) >= 0;
}

static bool is_listed(X509 *cert, const STACK_OF(X509_CRL) * crls, bool in_deltas_only) {
    for (int i = 0; i < sk_X509_CRL_num(crls); i++) {
        X509_CRL *crl = sk_X509_CRL_value(crls, i);
        if ((!in_deltas_only || is_delta(crl)) && X509_CRL_get0_by_cert(crl, NULL, cert) == 1) {
            return true;
        }
    }
    return false;
}

/* Returns how many of the candidates issued `cert`, or -1 without memory. */
static int add_issuers(STACK_OF(X509) * chain, X509 *cert, const STACK_OF(X509) * candidates) {
    int count = 0;
    for (int i = 0; i < sk_X509_num(candidates); i++) {
        X509 *issuer = sk_X509_value(candidates, i);
        if (X509_check_issued(issuer, cert) == X509_V_OK) {
            if (!X509_add_cert(chain, issuer, X509_ADD_FLAG_NO_DUP)) {
                return -1;
            }
            count++;
        }
    }
    return count;
}

/* Continues the chain towards its root, with certificates from `ca` or else from the peer. Their
 * signatures do not matter, since they can only get the peer refused. Returns an X509_V code. */
static int extend(STACK_OF(X509) * chain, const STACK_OF(X509) * ca, const STACK_OF(X509) * sent) {
    const int verified = sk_X509_num(chain);
    for (int i = verified - 1; i < sk_X509_num(chain); i++) {
        X509 *cert = sk_X509_value(chain, i);
        if (X509_self_signed(cert, 0) == 1) {
            continue;
        }
        int count = add_issuers(chain, cert, ca);
        if (count < 0 || (count == 0 && add_issuers(chain, cert, sent) < 0)) {
            return X509_V_ERR_OUT_OF_MEM;
        }
        if (sk_X509_num(chain) > verified + MAX_UPPER_ISSUERS) {
            return X509_V_ERR_CERT_CHAIN_TOO_LONG;
        }
    }
    return X509_V_OK;
}

/* Returns an X509_V code. */
static int check_revocation(X509_STORE_CTX *check, const struct gyre__tls_contents *ca) {
    if (sk_X509_CRL_num(ca->crls) <= 0) {
        return X509_V_OK;
    }
    STACK_OF(X509) *chain = sk_X509_dup(X509_STORE_CTX_get0_chain(check));
    int result = chain ? extend(chain, ca->certs, X509_STORE_CTX_get0_untrusted(check))
                       : X509_V_ERR_OUT_OF_MEM;
    for (int i = 0; result == X509_V_OK && i < sk_X509_num(chain); i++) {
        if (is_listed(sk_X509_value(chain, i), ca->crls, i == 0)) {
            result = X509_V_ERR_CERT_REVOKED;
        }
    }
    sk_X509_free(chain);
    return result;
}

/* ---- How long a verdict holds ---- */

/* When the first list expires or comes into force, or `latest` if that is earlier. A list that had
 * expired by `now` played no part in the verdict. */
static int64_t first_change(const STACK_OF(X509_CRL) * crls, int64_t now, int64_t latest) {
    for (int i = 0; i < sk_X509_CRL_num(crls); i++) {
        const X509_CRL *crl = sk_X509_CRL_value(crls, i);
        const ASN1_TIME *next_update = X509_CRL_get0_nextUpdate(crl);
        int64_t start = gyre__tls_seconds_of(X509_CRL_get0_lastUpdate(crl));
        int64_t change = start > now   ? start
                         : next_update ? gyre__tls_seconds_of(next_update)
                                       : INT64_MAX;
        latest = change >= now && change < latest ? change : latest;
    }
    return latest;
}

/* The lists are looked up in the store, so that those which `configure` added count too. If there
 * are none where they are required, memory has run out. */
static int64_t verdict_deadline(X509_STORE_CTX *check, int64_t now) {
    const STACK_OF(X509) *chain = X509_STORE_CTX_get0_chain(check);
    unsigned long flags = X509_VERIFY_PARAM_get_flags(X509_STORE_CTX_get0_param(check));
    int checked = !(flags & X509_V_FLAG_CRL_CHECK)    ? 0
                  : flags & X509_V_FLAG_CRL_CHECK_ALL ? sk_X509_num(chain)
                                                      : 1;
    int64_t deadline = gyre__tls_first_expiry(chain, INT64_MAX);
    for (int i = 0; i < checked; i++) {
        const X509_NAME *issuer = X509_get_issuer_name(sk_X509_value(chain, i));
        STACK_OF(X509_CRL) *crls = X509_STORE_CTX_get1_crls(check, issuer);
        deadline = crls || i > 0 ? first_change(crls, now, deadline) : 0;
        sk_X509_CRL_pop_free(crls, X509_CRL_free);
    }
    return deadline;
}

static int verify_chain(X509_STORE_CTX *check, void *data) {
    const struct gyre__tls_trust *trust = data;
    int64_t now = time(NULL); /* first, so that a list which expires meanwhile is not missed */
    if (X509_verify_cert(check) <= 0) {
        return 0;
    }
    const SSL *ssl = X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx());
    int result = check_revocation(check, &trust->ca);
    if (result == X509_V_OK && !gyre__tls_resume_until(ssl, verdict_deadline(check, now))) {
        result = X509_V_ERR_OUT_OF_MEM;
    }
    if (result != X509_V_OK) {
        X509_STORE_CTX_set_error(check, result);
    }
    return result == X509_V_OK;
}

/* ---- The issuers that a server hints at ---- */

static bool add_hint(STACK_OF(X509_NAME) * hints, const X509_NAME *name) {
    for (int i = 0; i < sk_X509_NAME_num(hints); i++) {
        if (X509_NAME_cmp(sk_X509_NAME_value(hints, i), name) == 0) {
            return true;
        }
    }
    X509_NAME *copy = X509_NAME_dup(name);
    if (copy && sk_X509_NAME_push(hints, copy) > 0) {
        return true;
    }
    X509_NAME_free(copy);
    return false;
}

/* Clients such as Java's show a certificate only if its issuer is hinted at, or nobody is. So a
 * client's own certificate needs the name of its issuer. `openssl req -x509` marks those as CAs
 * too, but unlike real CAs they state no key usage. */
static bool hint_at_issuers(SSL_CTX *ssl_ctx, const STACK_OF(X509) * certs) {
    STACK_OF(X509_NAME) *hints = sk_X509_NAME_new_null();
    bool added = hints != NULL;
    for (int i = 0; added && i < sk_X509_num(certs) && sk_X509_NAME_num(hints) <= MAX_CA_HINTS;
         i++) {
        X509 *cert = sk_X509_value(certs, i);
        bool may_issue = X509_check_ca(cert) != 0;
        bool only_issues = may_issue && (X509_get_extension_flags(cert) & EXFLAG_KUSAGE);
        added = (!may_issue || add_hint(hints, X509_get_subject_name(cert))) &&
                (only_issues || add_hint(hints, X509_get_issuer_name(cert)));
    }
    if (added && sk_X509_NAME_num(hints) <= MAX_CA_HINTS) {
        SSL_CTX_set_client_CA_list(ssl_ctx, hints);
    } else {
        sk_X509_NAME_pop_free(hints, X509_NAME_free);
    }
    return added;
}

/* ---- Loading ---- */

/* With the uses that a TRUSTED CERTIFICATE block allows or forbids. */
static bool digest_cert(struct gyre__tls_digest *digest, const X509 *cert) {
    unsigned char *der = NULL;
    int len = i2d_X509_AUX(cert, &der);
    bool added = len > 0 && gyre__tls_digest_add(digest, der, (size_t)len);
    OPENSSL_free(der);
    return added;
}

static bool digest_crl(struct gyre__tls_digest *digest, const X509_CRL *crl) {
    struct gyre__tls_digest own;
    return X509_CRL_digest(crl, EVP_sha256(), own.bytes, NULL) &&
           gyre__tls_digest_add(digest, &own, sizeof own);
}

static bool digest_identity(struct gyre__tls_digest *digest, const struct gyre__tls_identity *own) {
    bool added = digest_cert(digest, own->leaf);
    for (int i = 0; added && i < sk_X509_num(own->chain); i++) {
        added = digest_cert(digest, sk_X509_value(own->chain, i));
    }
    return added && gyre__tls_digest_add(digest, "", 1); /* which sets it apart from `ca` */
}

static bool trust_all(struct gyre__tls_trust *trust, SSL_CTX *ssl_ctx) {
    X509_STORE *store = SSL_CTX_get_cert_store(ssl_ctx);
    for (int i = 0; i < sk_X509_num(trust->ca.certs); i++) {
        X509 *cert = sk_X509_value(trust->ca.certs, i);
        if (!X509_STORE_add_cert(store, cert) || !digest_cert(&trust->digest, cert)) {
            return false;
        }
    }
    unsigned long flags = X509_V_FLAG_PARTIAL_CHAIN;
    for (int i = 0; i < sk_X509_CRL_num(trust->ca.crls); i++) {
        X509_CRL *crl = sk_X509_CRL_value(trust->ca.crls, i);
        if ((!is_delta(crl) && !X509_STORE_add_crl(store, crl)) ||
            !digest_crl(&trust->digest, crl)) {
            return false;
        }
        flags |= X509_V_FLAG_CRL_CHECK;
    }
    return X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(ssl_ctx), flags);
}

static int load_ca(struct gyre__tls_trust *trust, SSL_CTX *ssl_ctx, const gyre_tls_options *options,
                   char *why) {
    int error = gyre__tls_source_read(&trust->ca, &options->ca, "CA", why);
    if (error < 0) {
        return error;
    }
    if (sk_X509_num(trust->ca.certs) == 0) {
        return GYRE__TLS_REFUSE(-EBADMSG, why, "%s has no certificate", trust->ca.label);
    }
    EVP_PKEY_free(trust->ca.key); /* a CA's key should not stay in memory */
    trust->ca.key = NULL;
    bool loaded =
        trust_all(trust, ssl_ctx) && (options->client || hint_at_issuers(ssl_ctx, trust->ca.certs));
    return loaded ? 0 : -ENOMEM;
}

static int verify_mode(const gyre_tls_options *options) {
    if (options->client) {
        return options->insecure_skip_verify ? SSL_VERIFY_NONE : SSL_VERIFY_PEER;
    }
    if (!gyre__tls_source_given(&options->ca)) {
        return SSL_VERIFY_NONE;
    }
    return SSL_VERIFY_PEER | (options->optional_client_cert ? 0 : SSL_VERIFY_FAIL_IF_NO_PEER_CERT);
}

int gyre__tls_trust_load(struct gyre__tls_trust *out, SSL_CTX *ssl_ctx,
                         const gyre_tls_options *options, const struct gyre__tls_identity *own,
                         char *why) {
    struct gyre__tls_digest *digest = &out->digest;
    int mode = verify_mode(options);
    SSL_CTX_set_verify(ssl_ctx, mode, NULL);
    SSL_CTX_set_cert_verify_callback(ssl_ctx, verify_chain, out);
    X509_VERIFY_PARAM_set_hostflags(SSL_CTX_get0_param(ssl_ctx),
                                    X509_CHECK_FLAG_NEVER_CHECK_SUBJECT |
                                        X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    bool own_roots = gyre__tls_source_given(&options->ca);
    bool system_roots = mode != SSL_VERIFY_NONE && !own_roots;

    /* Trust that cannot be seen from here is taken to be new. */
    bool unseen = system_roots || options->configure;
    if ((unseen && RAND_bytes(digest->bytes, sizeof digest->bytes) != 1) ||
        !gyre__tls_digest_add(digest, &mode, sizeof mode) ||
        (options->client && own && !digest_identity(digest, own)) ||
        (system_roots && !SSL_CTX_set_default_verify_paths(ssl_ctx))) {
        return -ENOMEM;
    }
    return own_roots ? load_ca(out, ssl_ctx, options, why) : 0;
}

void gyre__tls_trust_clear(struct gyre__tls_trust *trust) {
    gyre__tls_contents_clear(&trust->ca);
}
