/* What resumption remembers: a server's ticket keys, and a client's sessions. It outlasts reloads
 * and serves every loop, so all of it works from any thread.
 *
 * Resuming verifies nothing again. So each session has a scope, a digest of the trust under which
 * it was made and of the name that it was for, and is resumed in that scope alone. */
#ifndef GYRE_TLS_RESUME_H
#define GYRE_TLS_RESUME_H

#include <gyre/base.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>
#include <pthread.h>

enum {
    GYRE__TLS_MAX_SESSIONS = 256,        /* past this, a client forgets its oldest */
    GYRE__TLS_TICKET_LIFE = 2 * 60 * 60, /* seconds */
};

struct gyre__tls_digest {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
};

/* It seals tickets for one GYRE__TLS_TICKET_LIFE, and opens them for two. */
struct gyre__tls_ticket_key {
    bool made;
    int64_t made_at;
    struct {
        unsigned char name[16], cipher[32], mac[32];
    } random;
};

struct gyre__tls_resumption {
    pthread_mutex_t lock;
    EVP_CIPHER *cipher;
    struct gyre__tls_ticket_key keys[2];           /* the newer first */
    SSL_SESSION *sessions[GYRE__TLS_MAX_SESSIONS]; /* the oldest first */
    size_t session_count;
};

int gyre__tls_resumption_init(struct gyre__tls_resumption *resumption);
void gyre__tls_resumption_clear(struct gyre__tls_resumption *resumption);

/* Has the connections of `ssl_ctx` use it. This and those below return false if OpenSSL fails. */
bool gyre__tls_resumption_attach(struct gyre__tls_resumption *resumption, SSL_CTX *ssl_ctx,
                                 bool client);

/* Replaces the digest by that of itself and the bytes. */
bool gyre__tls_digest_add(struct gyre__tls_digest *digest, const void *bytes, size_t len);

/* Confines the handshake to `scope`. A client also offers a session of that scope, if it has one.
 */
bool gyre__tls_resume_within(SSL *ssl, const struct gyre__tls_digest *scope);

/* Keeps the session, and those that it leads to, from outlasting any certificate of `chain`. */
bool gyre__tls_resume_until_expiry(const SSL *ssl, const STACK_OF(X509) * chain);

#endif
