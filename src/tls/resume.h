/* The rules of resumption, which both sides share.
 *
 * Resuming verifies nothing again. So each session has a scope and a deadline. The scope is a
 * digest of the trust under which it was made and of the name that it was for, and it is resumed in
 * that scope alone. The deadline is the first moment at which a full handshake might end otherwise.
 * A session that comes from a resumption inherits both. */
#ifndef GYRE_TLS_RESUME_H
#define GYRE_TLS_RESUME_H

#include <gyre/base.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>

struct gyre__tls_digest {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
};

/* Replaces the digest by that of itself and the bytes. This and the next two return false if
 * OpenSSL fails. */
bool gyre__tls_digest_add(struct gyre__tls_digest *digest, const void *bytes, size_t len);

bool gyre__tls_resume_within(SSL *ssl, const struct gyre__tls_digest *scope);

/* `deadline` is in seconds since 1970. */
bool gyre__tls_resume_until(const SSL *ssl, int64_t deadline);

bool gyre__tls_session_has_expired(SSL_SESSION *session);

/* A clock for how long things are kept, which setting the date does not move. */
int64_t gyre__tls_seconds_since_boot(void);

#endif
