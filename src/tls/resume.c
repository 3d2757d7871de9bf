#include "resume.h"
#include "identity.h"

#include <string.h>
#include <time.h>

_Static_assert(sizeof(struct gyre__tls_digest) <= SSL_MAX_SID_CTX_LENGTH, "a scope fits a session");

bool gyre__tls_digest_add(struct gyre__tls_digest *digest, const void *bytes, size_t len) {
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    bool added = hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL) &&
                 EVP_DigestUpdate(hash, digest->bytes, sizeof digest->bytes) &&
                 EVP_DigestUpdate(hash, bytes, len) &&
                 EVP_DigestFinal_ex(hash, digest->bytes, NULL);
    EVP_MD_CTX_free(hash);
    return added;
}

bool gyre__tls_resume_within(SSL *ssl, const struct gyre__tls_digest *scope) {
    return SSL_set_session_id_context(ssl, scope->bytes, sizeof scope->bytes);
}

bool gyre__tls_resume_until(const SSL *ssl, int64_t deadline) {
    return SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), &deadline, sizeof deadline);
}

bool gyre__tls_session_has_expired(SSL_SESSION *session) {
    int64_t deadline;
    void *noted; /* missing if the chain was not verified, or not by us */
    size_t len;
    if (SSL_SESSION_get0_ticket_appdata(session, &noted, &len) && len == sizeof deadline) {
        memcpy(&deadline, noted, len);
    } else {
        const X509 *peer = SSL_SESSION_get0_peer(session);
        deadline = peer ? gyre__tls_seconds_of(X509_get0_notAfter(peer)) : INT64_MAX;
    }
    return deadline <= time(NULL);
}

int64_t gyre__tls_seconds_since_boot(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec;
}
