#include "settings.h"
#include "source.h"
#include "why.h"

#include <errno.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_CA_HINTS = 64 /* more issuers' names might not fit a request for a certificate */
};

/* Forward secrecy and authenticated encryption, which TLS 1.3 always has. */
static const char tls12_ciphers[] = "ECDHE+AESGCM:ECDHE+CHACHA20";

/* ---- Options that do not fit together ---- */

static const char *server_contradiction(const gyre_tls_options *options) {
    if (!gyre__tls_source_given(&options->cert)) {
        return "a server needs a certificate; for a client, set `client`";
    }
    if (options->name || options->insecure_skip_verify) {
        return "`name` and `insecure_skip_verify` are for clients";
    }
    if (options->optional_client_cert && !gyre__tls_source_given(&options->ca)) {
        return "`optional_client_cert` needs `ca`";
    }
    return options->more_count > 0 && !options->more   ? "`more_count` needs `more`"
           : options->more_count == 0 && options->more ? "`more` needs `more_count`"
                                                       : NULL;
}

static const char *client_contradiction(const gyre_tls_options *options) {
    if (options->more_count > 0 || options->optional_client_cert) {
        return "`more` and `optional_client_cert` are for servers";
    }
    if (options->insecure_skip_verify && gyre__tls_source_given(&options->ca)) {
        return "`insecure_skip_verify` would ignore `ca`";
    }
    return NULL;
}

static int read_names(struct gyre__tls_settings *settings, const gyre_tls_options *options,
                      char *why) {
    if (options->name && !gyre__tls_name_of_host(settings->name, options->name)) {
        return GYRE__TLS_REFUSE(-EINVAL, why, "`name` must be a host name or an IP address: '%s'",
                                options->name);
    }
    if (options->alpn) {
        settings->alpn_len = gyre__tls_alpn_encode(settings->alpn, options->alpn);
        if (settings->alpn_len == 0) {
            return GYRE__TLS_REFUSE(-EINVAL, why,
                                    "`alpn` must be names between commas, 255 bytes at most: '%s'",
                                    options->alpn);
        }
    }
    return 0;
}

/* ---- Trust ---- */

/* With the uses that a TRUSTED CERTIFICATE block allows or forbids. */
static bool digest_cert(struct gyre__tls_digest *trust, const X509 *cert) {
    unsigned char *der = NULL;
    int len = i2d_X509_AUX(cert, &der);
    bool added = len > 0 && gyre__tls_digest_add(trust, der, (size_t)len);
    OPENSSL_free(der);
    return added;
}

static bool digest_crl(struct gyre__tls_digest *trust, const X509_CRL *crl) {
    struct gyre__tls_digest own;
    return X509_CRL_digest(crl, EVP_sha256(), own.bytes, NULL) &&
           gyre__tls_digest_add(trust, &own, sizeof own);
}

static bool trust_all(struct gyre__tls_settings *settings, const struct gyre__tls_contents *ca,
                      bool client) {
    X509_STORE *store = SSL_CTX_get_cert_store(settings->ssl_ctx);
    bool hint = !client && sk_X509_num(ca->certs) <= MAX_CA_HINTS;
    for (int i = 0; i < sk_X509_num(ca->certs); i++) {
        X509 *cert = sk_X509_value(ca->certs, i);
        if (!X509_STORE_add_cert(store, cert) || !digest_cert(&settings->trust, cert) ||
            (hint && !SSL_CTX_add_client_CA(settings->ssl_ctx, cert))) {
            return false;
        }
    }
    unsigned long flags = X509_V_FLAG_PARTIAL_CHAIN;
    for (int i = 0; i < sk_X509_CRL_num(ca->crls); i++) {
        X509_CRL *crl = sk_X509_CRL_value(ca->crls, i);
        if (!X509_STORE_add_crl(store, crl) || !digest_crl(&settings->trust, crl)) {
            return false;
        }
        flags |= X509_V_FLAG_CRL_CHECK;
    }
    return X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(settings->ssl_ctx), flags);
}

/* OpenSSL checks the peer's own certificate. Asking it to check the issuers too would demand a list
 * for each, and still pass over one that is in `ca`. */
static bool has_revoked_issuer(const STACK_OF(X509) * chain, const STACK_OF(X509_CRL) * crls) {
    for (int i = 1; i < sk_X509_num(chain); i++) {
        for (int j = 0; j < sk_X509_CRL_num(crls); j++) {
            X509_CRL *crl = sk_X509_CRL_value(crls, j);
            if (X509_CRL_get0_by_cert(crl, NULL, sk_X509_value(chain, i)) == 1) {
                return true;
            }
        }
    }
    return false;
}

static int verify_chain(X509_STORE_CTX *check, void *data) {
    const struct gyre__tls_settings *settings = data;
    if (X509_verify_cert(check) <= 0) {
        return 0;
    }
    const STACK_OF(X509) *chain = X509_STORE_CTX_get0_chain(check);
    if (has_revoked_issuer(chain, settings->crls)) {
        X509_STORE_CTX_set_error(check, X509_V_ERR_CERT_REVOKED);
        return 0;
    }
    const SSL *ssl = X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx());
    if (!gyre__tls_resume_until_expiry(ssl, chain)) {
        X509_STORE_CTX_set_error(check, X509_V_ERR_OUT_OF_MEM);
        return 0;
    }
    return 1;
}

static int load_ca(struct gyre__tls_settings *settings, const gyre_tls_options *options,
                   char *why) {
    struct gyre__tls_contents ca;
    int error = gyre__tls_source_read(&ca, &options->ca, "CA", why);
    if (error == 0 && sk_X509_num(ca.certs) == 0) {
        error = GYRE__TLS_REFUSE(-EBADMSG, why, "%s has a key, but no certificate", ca.label);
    }
    if (error == 0 && !trust_all(settings, &ca, options->client)) {
        error = -ENOMEM;
    }
    settings->crls = ca.crls;
    ca.crls = NULL;
    gyre__tls_contents_clear(&ca);
    return error;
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

static int set_trust(struct gyre__tls_settings *settings, const gyre_tls_options *options,
                     char *why) {
    struct gyre__tls_digest *trust = &settings->trust;
    int mode = verify_mode(options);
    SSL_CTX_set_verify(settings->ssl_ctx, mode, NULL);
    SSL_CTX_set_cert_verify_callback(settings->ssl_ctx, verify_chain, settings);
    X509_VERIFY_PARAM_set_hostflags(SSL_CTX_get0_param(settings->ssl_ctx),
                                    X509_CHECK_FLAG_NEVER_CHECK_SUBJECT |
                                        X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    bool own_roots = gyre__tls_source_given(&options->ca);
    bool system_roots = mode != SSL_VERIFY_NONE && !own_roots;
    bool shows_cert = options->client && settings->identities.count > 0;

    /* Trust that cannot be seen from here is taken to be new. */
    bool unseen = system_roots || options->configure;
    if ((unseen && RAND_bytes(trust->bytes, sizeof trust->bytes) != 1) ||
        !gyre__tls_digest_add(trust, &mode, sizeof mode) ||
        (shows_cert && !digest_cert(trust, settings->identities.all->leaf)) ||
        (system_roots && !SSL_CTX_set_default_verify_paths(settings->ssl_ctx))) {
        return -ENOMEM;
    }
    return own_roots ? load_ca(settings, options, why) : 0;
}

/* ---- A server's answers to a ClientHello ---- */

/* The callback for the server name would be too late: resumption is decided by then. */
static int on_hello(SSL *ssl, int *alert, void *data) {
    const struct gyre__tls_settings *settings = data;
    char name[GYRE__TLS_NAME_SIZE] = "";
    const unsigned char *extension;
    size_t len;
    if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &extension, &len)) {
        (void)gyre__tls_name_in_hello(name, extension, len);
    }
    struct gyre__tls_digest scope = settings->trust;
    if (!gyre__tls_identities_choose(&settings->identities, ssl, name) ||
        !gyre__tls_digest_add(&scope, name, strlen(name)) ||
        !gyre__tls_resume_within(ssl, &scope)) {
        *alert = SSL_AD_INTERNAL_ERROR;
        return SSL_CLIENT_HELLO_ERROR;
    }
    return SSL_CLIENT_HELLO_SUCCESS;
}

/* Without this, a resumed TLS 1.2 session would not know its name. */
static int acknowledge_name(SSL *ssl, int *alert, void *data) {
    (void)ssl;
    (void)alert;
    (void)data;
    return SSL_TLSEXT_ERR_OK;
}

static int choose_protocol(SSL *ssl, const unsigned char **out, unsigned char *out_len,
                           const unsigned char *offered, unsigned offered_len, void *data) {
    (void)ssl;
    const struct gyre__tls_settings *settings = data;
    unsigned char *chosen;
    if (SSL_select_next_proto(&chosen, out_len, settings->alpn, (unsigned)settings->alpn_len,
                              offered, offered_len) != OPENSSL_NPN_NEGOTIATED) {
        return SSL_TLSEXT_ERR_ALERT_FATAL;
    }
    *out = chosen;
    return SSL_TLSEXT_ERR_OK;
}

/* ---- The context ---- */

static bool set_protocol(struct gyre__tls_settings *settings, bool client) {
    SSL_CTX *ssl_ctx = settings->ssl_ctx;
    SSL_CTX_set_options(ssl_ctx, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_mode(ssl_ctx, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    if (!SSL_CTX_set_cipher_list(ssl_ctx, tls12_ciphers)) {
        return false;
    }
    /* The system's configuration may ask for more. */
    if (SSL_CTX_get_min_proto_version(ssl_ctx) < TLS1_2_VERSION &&
        !SSL_CTX_set_min_proto_version(ssl_ctx, TLS1_2_VERSION)) {
        return false;
    }
    if (client) {
        return SSL_CTX_set_alpn_protos(ssl_ctx, settings->alpn, (unsigned)settings->alpn_len) == 0;
    }
    SSL_CTX_set_client_hello_cb(ssl_ctx, on_hello, settings);
    SSL_CTX_set_tlsext_servername_callback(ssl_ctx, acknowledge_name);
    if (settings->alpn_len > 0) {
        SSL_CTX_set_alpn_select_cb(ssl_ctx, choose_protocol, settings);
    }
    return true;
}

static int fill(struct gyre__tls_settings *settings, const gyre_tls_options *options,
                struct gyre__tls_resumption *resumption, char *why) {
    int error = read_names(settings, options, why);
    if (error < 0) {
        return error;
    }
    settings->ssl_ctx = SSL_CTX_new(options->client ? TLS_client_method() : TLS_server_method());
    if (!settings->ssl_ctx || !set_protocol(settings, options->client) ||
        !gyre__tls_resumption_attach(resumption, settings->ssl_ctx, options->client)) {
        return GYRE__TLS_REFUSE(-ENOMEM, why, "cannot set up OpenSSL: %s",
                                gyre__tls_openssl_reason());
    }
    if (gyre__tls_source_given(&options->cert) || gyre__tls_source_given(&options->key)) {
        error = gyre__tls_identities_load(&settings->identities, settings->ssl_ctx, options, why);
    }
    if (error == 0) {
        error = set_trust(settings, options, why);
    }
    if (error < 0 || !options->configure) {
        return error;
    }
    error = options->configure(settings->ssl_ctx, options->context);
    return error < 0 ? GYRE__TLS_REFUSE(error, why, "`configure` failed: %s", strerror(-error)) : 0;
}

int gyre__tls_settings_new(struct gyre__tls_settings **out, const gyre_tls_options *options,
                           struct gyre__tls_resumption *resumption, char *why) {
    const char *contradiction =
        options->client ? client_contradiction(options) : server_contradiction(options);
    if (contradiction) {
        return GYRE__TLS_REFUSE(-EINVAL, why, "%s", contradiction);
    }
    struct gyre__tls_settings *settings = calloc(1, sizeof *settings);
    if (!settings) {
        return -ENOMEM;
    }
    atomic_init(&settings->references, 1);
    int error = fill(settings, options, resumption, why);
    if (error < 0) {
        gyre__tls_settings_release(settings);
        return error;
    }
    *out = settings;
    return 0;
}

void gyre__tls_settings_release(struct gyre__tls_settings *settings) {
    if (settings && atomic_fetch_sub(&settings->references, 1) == 1) {
        SSL_CTX_free(settings->ssl_ctx);
        gyre__tls_identities_clear(&settings->identities);
        sk_X509_CRL_pop_free(settings->crls, X509_CRL_free);
        free(settings);
    }
}

/* ---- A client's target ---- */

/* An address is verified, but never sent as a server name (RFC 6066, section 3). */
static bool expect_name(SSL *ssl, char *name) {
    X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
    if (gyre__tls_name_is_ip(name)) {
        return X509_VERIFY_PARAM_set1_ip_asc(checks, name);
    }
    return X509_VERIFY_PARAM_set1_host(checks, name, 0) && SSL_set_tlsext_host_name(ssl, name);
}

int gyre__tls_settings_aim(const struct gyre__tls_settings *settings, SSL *ssl, const char *host,
                           const gyre_address *peer, char *why) {
    char name[GYRE__TLS_NAME_SIZE];
    memcpy(name, settings->name, sizeof name);
    bool named = name[0] != '\0' || (host && gyre__tls_name_of_host(name, host));
    if (!named && SSL_get_verify_mode(ssl) != SSL_VERIFY_NONE) {
        return GYRE__TLS_REFUSE(-EINVAL, why,
                                "there is no host name to verify the server by; set `name`");
    }
    int port = gyre_address_port(peer);
    struct gyre__tls_digest scope = settings->trust;
    bool aimed =
        (!named || expect_name(ssl, name)) && gyre__tls_digest_add(&scope, name, strlen(name)) &&
        gyre__tls_digest_add(&scope, &port, sizeof port) && gyre__tls_resume_within(ssl, &scope);
    return aimed ? 0 : GYRE__TLS_REFUSE(-ENOMEM, why, "out of memory");
}
