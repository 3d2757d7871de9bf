#include "resume.h"
#include "identity.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/rand.h>
#include <string.h>
#include <time.h>

_Static_assert(sizeof(struct gyre__tls_digest) <= SSL_MAX_SID_CTX_LENGTH, "a scope fits a session");

static struct gyre__tls_resumption *resumption_of(const SSL *ssl) {
    return SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
}

/* Each resumption brings a fresh ticket, which could keep a certificate alive for ever. */
static bool peer_has_expired(SSL_SESSION *session) {
    const X509 *peer = SSL_SESSION_get0_peer(session);
    int64_t expiry = peer ? gyre__tls_cert_expiry(peer) : INT64_MAX;
    void *of_chain; /* missing if the chain was not verified, or not by us */
    size_t len;
    if (SSL_SESSION_get0_ticket_appdata(session, &of_chain, &len) && len == sizeof expiry) {
        memcpy(&expiry, of_chain, len);
    }
    return expiry < time(NULL);
}

/* ---- A server's tickets ---- */

static int64_t seconds_since_boot(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec;
}

/* Returns false if there is no key to seal with. */
static bool rotate(struct gyre__tls_ticket_key keys[2], int64_t now) {
    if (!keys[0].made || now - keys[0].made_at >= GYRE__TLS_TICKET_LIFE) {
        keys[1] = keys[0];
        keys[0].made = RAND_priv_bytes((void *)&keys[0].random, sizeof keys[0].random) == 1;
        keys[0].made_at = now;
    }
    if (keys[1].made && now - keys[1].made_at >= 2 * GYRE__TLS_TICKET_LIFE) {
        OPENSSL_cleanse(&keys[1], sizeof keys[1]);
    }
    return keys[0].made;
}

/* Copies the key of this name, or with NULL the one to seal with. Returns its place, or -1. */
static int copy_key(struct gyre__tls_ticket_key *out, struct gyre__tls_resumption *resumption,
                    const unsigned char *name) {
    int place = -1;
    pthread_mutex_lock(&resumption->lock);
    if (rotate(resumption->keys, seconds_since_boot())) {
        for (int i = 0; i < 2 && place < 0; i++) {
            const struct gyre__tls_ticket_key *key = &resumption->keys[i];
            if (key->made &&
                (!name || memcmp(name, key->random.name, sizeof key->random.name) == 0)) {
                *out = *key;
                place = i;
            }
        }
    }
    pthread_mutex_unlock(&resumption->lock);
    return place;
}

static int set_ticket_key(SSL *ssl, unsigned char *name, unsigned char *iv, EVP_CIPHER_CTX *cipher,
                          EVP_MAC_CTX *mac, int sealing) {
    enum {
        FAILED = -1,
        NO_KEY,
        USE,
        USE_AND_RENEW
    };
    struct gyre__tls_resumption *resumption = resumption_of(ssl);
    struct gyre__tls_ticket_key key;
    /* There is none if a callback from `configure` has moved to a context of its own. */
    int place = resumption ? copy_key(&key, resumption, sealing ? NULL : name) : -1;
    if (place < 0) {
        return NO_KEY;
    }
    memcpy(name, key.random.name, sizeof key.random.name);
    char digest[] = "SHA256";
    const OSSL_PARAM hmac[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest, 0),
        OSSL_PARAM_construct_octet_string(OSSL_MAC_PARAM_KEY, key.random.mac,
                                          sizeof key.random.mac),
        OSSL_PARAM_construct_end(),
    };
    bool set =
        (!sealing || RAND_bytes(iv, EVP_CIPHER_get_iv_length(resumption->cipher)) == 1) &&
        EVP_CipherInit_ex(cipher, resumption->cipher, NULL, key.random.cipher, iv, sealing) &&
        EVP_MAC_CTX_set_params(mac, hmac);
    OPENSSL_cleanse(&key, sizeof key);
    if (!set) {
        return FAILED;
    }
    /* A TLS 1.3 client uses a ticket only once. */
    return !sealing && (place > 0 || SSL_version(ssl) >= TLS1_3_VERSION) ? USE_AND_RENEW : USE;
}

static SSL_TICKET_RETURN judge_ticket(SSL *ssl, SSL_SESSION *session, const unsigned char *key_name,
                                      size_t key_name_len, SSL_TICKET_STATUS status, void *data) {
    (void)ssl;
    (void)key_name;
    (void)key_name_len;
    (void)data;
    if ((status != SSL_TICKET_SUCCESS && status != SSL_TICKET_SUCCESS_RENEW) ||
        peer_has_expired(session)) {
        return SSL_TICKET_RETURN_IGNORE_RENEW;
    }
    return status == SSL_TICKET_SUCCESS ? SSL_TICKET_RETURN_USE : SSL_TICKET_RETURN_USE_RENEW;
}

/* ---- A client's sessions ---- */

static SSL_SESSION *remove_session(struct gyre__tls_resumption *resumption, size_t place) {
    SSL_SESSION **at = &resumption->sessions[place], *session = *at;
    memmove(at, at + 1, (--resumption->session_count - place) * sizeof(SSL_SESSION *));
    return session;
}

/* Keeps a copy, since OpenSSL spoils the original if its connection ends without a shutdown. */
static int keep_session(SSL *ssl, SSL_SESSION *session) {
    struct gyre__tls_resumption *resumption = resumption_of(ssl);
    SSL_SESSION *copy = SSL_SESSION_dup(session), *oldest = NULL;
    if (copy) {
        pthread_mutex_lock(&resumption->lock);
        if (resumption->session_count == GYRE__TLS_MAX_SESSIONS) {
            oldest = remove_session(resumption, 0);
        }
        resumption->sessions[resumption->session_count++] = copy;
        pthread_mutex_unlock(&resumption->lock);
    }
    SSL_SESSION_free(oldest);
    return 0;
}

static bool is_within(const SSL_SESSION *session, const struct gyre__tls_digest *scope) {
    unsigned len;
    const unsigned char *own = SSL_SESSION_get0_id_context(session, &len);
    return len == sizeof scope->bytes && memcmp(own, scope->bytes, len) == 0;
}

/* Under TLS 1.3 a session serves once, and the server sends another. Under 1.2 it serves again. */
static SSL_SESSION *take_session(struct gyre__tls_resumption *resumption,
                                 const struct gyre__tls_digest *scope) {
    SSL_SESSION *taken = NULL;
    pthread_mutex_lock(&resumption->lock);
    for (size_t i = resumption->session_count; !taken && i-- > 0;) {
        const SSL_SESSION *session = resumption->sessions[i];
        if (is_within(session, scope)) {
            taken = SSL_SESSION_get_protocol_version(session) >= TLS1_3_VERSION
                        ? remove_session(resumption, i)
                        : SSL_SESSION_dup(session);
        }
    }
    pthread_mutex_unlock(&resumption->lock);
    return taken;
}

/* ---- Both ---- */

int gyre__tls_resumption_init(struct gyre__tls_resumption *resumption) {
    *resumption = (struct gyre__tls_resumption){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .cipher = EVP_CIPHER_fetch(NULL, "AES-256-CBC", NULL),
    };
    return resumption->cipher ? 0 : -ENOMEM;
}

void gyre__tls_resumption_clear(struct gyre__tls_resumption *resumption) {
    for (size_t i = 0; i < resumption->session_count; i++) {
        SSL_SESSION_free(resumption->sessions[i]);
    }
    OPENSSL_cleanse(resumption->keys, sizeof resumption->keys);
    EVP_CIPHER_free(resumption->cipher);
    pthread_mutex_destroy(&resumption->lock);
}

bool gyre__tls_resumption_attach(struct gyre__tls_resumption *resumption, SSL_CTX *ssl_ctx,
                                 bool client) {
    if (!SSL_CTX_set_app_data(ssl_ctx, resumption)) {
        return false;
    }
    if (client) {
        SSL_CTX_set_session_cache_mode(ssl_ctx, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
        SSL_CTX_sess_set_new_cb(ssl_ctx, keep_session);
        return true;
    }
    /* Tickets alone, so that a server keeps nothing for a client that has gone. */
    SSL_CTX_set_session_cache_mode(ssl_ctx, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_timeout(ssl_ctx, GYRE__TLS_TICKET_LIFE);
    return SSL_CTX_set_num_tickets(ssl_ctx, 1) &&
           SSL_CTX_set_tlsext_ticket_key_evp_cb(ssl_ctx, set_ticket_key) &&
           SSL_CTX_set_session_ticket_cb(ssl_ctx, NULL, judge_ticket, NULL);
}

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
    if (!SSL_set_session_id_context(ssl, scope->bytes, sizeof scope->bytes)) {
        return false;
    }
    SSL_SESSION *session = SSL_is_server(ssl) ? NULL : take_session(resumption_of(ssl), scope);
    bool set = !session || peer_has_expired(session) || SSL_set_session(ssl, session);
    SSL_SESSION_free(session);
    return set;
}

bool gyre__tls_resume_until_expiry(const SSL *ssl, const STACK_OF(X509) * chain) {
    int64_t first = INT64_MAX;
    for (int i = 0; i < sk_X509_num(chain); i++) {
        int64_t expiry = gyre__tls_cert_expiry(sk_X509_value(chain, i));
        first = expiry < first ? expiry : first;
    }
    return SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), &first, sizeof first);
}
