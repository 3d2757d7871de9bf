#include "settings.h"
#include "source.h"
#include "why.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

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
    struct gyre__tls_digest scope = settings->trust.digest;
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

/* Forward secrecy and authenticated encryption, which TLS 1.3 always has. */
static bool suits_tls12(const SSL_CIPHER *cipher) {
    int bulk = SSL_CIPHER_get_cipher_nid(cipher);
    return SSL_CIPHER_get_kx_nid(cipher) == NID_kx_ecdhe &&
           SSL_CIPHER_get_auth_nid(cipher) != NID_auth_null &&
           (bulk == NID_aes_128_gcm || bulk == NID_aes_256_gcm || bulk == NID_chacha20_poly1305);
}

/* A new context has the system's ciphers and versions. This takes some away, and adds none. */
static int narrow_policy(SSL_CTX *ssl_ctx, char *why) {
    char names[512] = ""; /* six ciphers suit */
    const STACK_OF(SSL_CIPHER) *allowed = SSL_CTX_get_ciphers(ssl_ctx);
    for (int i = 0; i < sk_SSL_CIPHER_num(allowed); i++) {
        const SSL_CIPHER *cipher = sk_SSL_CIPHER_value(allowed, i);
        if (suits_tls12(cipher)) {
            (void)OPENSSL_strlcat(names, SSL_CIPHER_get_name(cipher), sizeof names);
            (void)OPENSSL_strlcat(names, ":", sizeof names);
        }
    }
    long oldest = names[0] ? TLS1_2_VERSION : TLS1_3_VERSION;
    long newest = SSL_CTX_get_max_proto_version(ssl_ctx); /* 0 if there is no limit */
    if (newest != 0 && newest < oldest) {
        return GYRE__TLS_REFUSE(-EPROTO, why,
                                "the system's openssl.cnf allows neither TLS 1.3, nor TLS 1.2 with "
                                "ECDHE and AES-GCM or ChaCha20");
    }
    bool narrowed = (!names[0] || SSL_CTX_set_cipher_list(ssl_ctx, names)) &&
                    (SSL_CTX_get_min_proto_version(ssl_ctx) >= oldest ||
                     SSL_CTX_set_min_proto_version(ssl_ctx, oldest));
    return narrowed ? 0 : -ENOMEM;
}

static bool set_protocol(struct gyre__tls_settings *settings, bool client) {
    SSL_CTX *ssl_ctx = settings->ssl_ctx;
    SSL_CTX_set_options(ssl_ctx, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_mode(ssl_ctx, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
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
                struct gyre__tls_tickets *tickets, struct gyre__tls_sessions *sessions, char *why) {
    int error = read_names(settings, options, why);
    if (error < 0) {
        return error;
    }
    settings->ssl_ctx = SSL_CTX_new(options->client ? TLS_client_method() : TLS_server_method());
    if (!settings->ssl_ctx || !set_protocol(settings, options->client) ||
        !(options->client ? gyre__tls_sessions_attach(sessions, settings->ssl_ctx)
                          : gyre__tls_tickets_attach(tickets, settings->ssl_ctx))) {
        return GYRE__TLS_REFUSE(-ENOMEM, why, "cannot set up OpenSSL: %s",
                                gyre__tls_openssl_reason());
    }
    error = narrow_policy(settings->ssl_ctx, why);
    if (error == 0 &&
        (gyre__tls_source_given(&options->cert) || gyre__tls_source_given(&options->key))) {
        error = gyre__tls_identities_load(&settings->identities, settings->ssl_ctx, options, why);
    }
    if (error == 0) {
        error = gyre__tls_trust_load(&settings->trust, settings->ssl_ctx, options,
                                     settings->identities.all, why);
    }
    if (error < 0 || !options->configure) {
        return error;
    }
    error = options->configure(settings->ssl_ctx, options->context);
    return error < 0 ? GYRE__TLS_REFUSE(error, why, "`configure` failed: %s", strerror(-error)) : 0;
}

int gyre__tls_settings_new(struct gyre__tls_settings **out, const gyre_tls_options *options,
                           struct gyre__tls_tickets *tickets, struct gyre__tls_sessions *sessions,
                           char *why) {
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
    int error = fill(settings, options, tickets, sessions, why);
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
        gyre__tls_trust_clear(&settings->trust);
        free(settings);
    }
}
