#include "pipeline/tls.h"
#include "tls/certs.h"

#include <openssl/err.h>

const bool tls_is_built = true;

static gyre_tls *settings[2];
static SSL_CTX *contexts[2];

const gyre_filter *tls_filter(bool client) {
    if (!settings[client]) {
        settings[client] =
            client ? new_client((gyre_tls_options){.name = "localhost", .configure = use_x25519})
                   : new_server((gyre_tls_options){.configure = use_x25519});
    }
    return gyre_tls_filter(settings[client]);
}

void tls_forget(void) {
    gyre_tls_free(settings[false]);
    gyre_tls_free(settings[true]);
    settings[false] = settings[true] = NULL;
}

static SSL_CTX *context_for(bool client) {
    if (!contexts[client]) {
        SSL_CTX *context = SSL_CTX_new(TLS_method());
        require(context);
        require_ok(use_x25519(context, NULL));
        require(client || (SSL_CTX_use_certificate(context, test_leaf()->x509) == 1 &&
                           SSL_CTX_use_PrivateKey(context, test_leaf()->key) == 1));
        contexts[client] = context;
    }
    return contexts[client];
}

struct session *session_new(bool client) {
    SSL *ssl = SSL_new(context_for(client));
    require(ssl);
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    if (client) {
        SSL_set_connect_state(ssl);
        (void)SSL_do_handshake(ssl);
    } else {
        SSL_set_accept_state(ssl);
    }
    return (struct session *)ssl;
}

void session_free(struct session *session) {
    SSL_free((SSL *)session);
}

bool session_is_ready(const struct session *session) {
    return SSL_is_init_finished((const SSL *)session);
}

void session_put(struct session *session, const void *bytes, size_t len) {
    require(BIO_write(SSL_get_rbio((SSL *)session), bytes, (int)len) == (int)len);
}

size_t session_take(struct session *session, void *bytes, size_t room) {
    int len = BIO_read(SSL_get_wbio((SSL *)session), bytes, (int)room);
    return len > 0 ? (size_t)len : 0;
}

int session_read(struct session *session, void *bytes, size_t room) {
    ERR_clear_error();
    int len = SSL_read((SSL *)session, bytes, (int)room);
    switch (SSL_get_error((SSL *)session, len)) {
    case SSL_ERROR_NONE:
        return len;
    case SSL_ERROR_WANT_READ:
        return 0;
    case SSL_ERROR_ZERO_RETURN:
        return SESSION_CLOSE_NOTIFY;
    default:
        return SESSION_FAILED;
    }
}

void session_write(struct session *session, const void *bytes, size_t len) {
    require(SSL_write((SSL *)session, bytes, (int)len) == (int)len);
}

void session_finish(struct session *session) {
    require(SSL_shutdown((SSL *)session) >= 0);
}
