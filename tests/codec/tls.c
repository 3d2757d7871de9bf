/* libgyre-tls on the connection, and OpenSSL itself at the peer. */
#include "codec/codec.h"
#include "conn/wire.h"
#include "tls/certs.h"

#include <stdlib.h>

static gyre_tls *settings[2]; /* here and below, the server's first */
static SSL_CTX *peer_contexts[2];

static void free_settings(void) {
    for (size_t i = 0; i < 2; i++) {
        gyre_tls_free(settings[i]);
        SSL_CTX_free(peer_contexts[i]);
    }
}

static void make_settings(void) {
    if (settings[0]) {
        return;
    }
    settings[0] = new_server((gyre_tls_options){0});
    settings[1] = new_client((gyre_tls_options){.name = "localhost", .configure = use_x25519});
    peer_contexts[0] = SSL_CTX_new(TLS_server_method());
    peer_contexts[1] = SSL_CTX_new(TLS_client_method());
    require(peer_contexts[0] && peer_contexts[1]);
    require(SSL_CTX_use_certificate(peer_contexts[0], test_leaf()->x509) == 1);
    require(SSL_CTX_use_PrivateKey(peer_contexts[0], test_leaf()->key) == 1);
    require_ok(use_x25519(peer_contexts[1], NULL));
    require_ok(atexit(free_settings));
}

static const gyre_filter *tls_filter(bool client) {
    make_settings();
    return gyre_tls_filter(settings[client]);
}

static void flush(struct peer *peer) {
    BIO *written = SSL_get_wbio(peer->coder);
    char *bytes;
    long len = BIO_get_mem_data(written, &bytes);
    if (len > 0) {
        peer_put(peer, bytes, (size_t)len);
        require(BIO_reset(written) == 1);
    }
}

static void advance(struct peer *peer) {
    SSL *ssl = peer->coder;
    unsigned char plain[MAX_FRAME];
    for (size_t len; SSL_read_ex(ssl, plain, sizeof plain, &len) == 1;) {
        peer_take(peer, plain, len);
    }
    int status = SSL_get_error(ssl, 0);
    require(status == SSL_ERROR_WANT_READ || status == SSL_ERROR_ZERO_RETURN);
    peer->saw_last_words = status == SSL_ERROR_ZERO_RETURN;
    peer->is_ready |= SSL_is_init_finished(ssl);
    flush(peer);
}

static void open_coder(struct peer *peer) {
    make_settings();
    SSL *ssl = SSL_new(peer_contexts[!peer->is_server]);
    require(ssl);
    SSL_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    (peer->is_server ? SSL_set_accept_state : SSL_set_connect_state)(ssl);
    peer->coder = ssl;
    advance(peer);
}

static void decode(struct peer *peer, const unsigned char *bytes, size_t len) {
    require(!peer->saw_last_words);
    require(BIO_write(SSL_get_rbio(peer->coder), bytes, (int)len) == (int)len);
    advance(peer);
}

static void encode(struct peer *peer, const unsigned char *bytes, size_t len) {
    require(SSL_write(peer->coder, bytes, (int)len) == (int)len);
    flush(peer);
}

static void say_last_words(struct peer *peer) {
    require(SSL_shutdown(peer->coder) >= 0);
    flush(peer);
}

static void close_coder(struct peer *peer) {
    SSL_free(peer->coder);
}

const struct codec tls_codec = {
    tls_filter, open_coder, decode, encode, say_last_words, close_coder,
};
