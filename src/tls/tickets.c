#include "tickets.h"
#include "resume.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/rand.h>
#include <string.h>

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
static int copy_key(struct gyre__tls_ticket_key *out, struct gyre__tls_tickets *tickets,
                    const unsigned char *name) {
    int place = -1;
    pthread_mutex_lock(&tickets->lock);
    if (rotate(tickets->keys, gyre__tls_seconds_since_boot())) {
        for (int i = 0; i < 2 && place < 0; i++) {
            const struct gyre__tls_ticket_key *key = &tickets->keys[i];
            if (key->made &&
                (!name || memcmp(name, key->random.name, sizeof key->random.name) == 0)) {
                *out = *key;
                place = i;
            }
        }
    }
    pthread_mutex_unlock(&tickets->lock);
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
    struct gyre__tls_tickets *tickets = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
    struct gyre__tls_ticket_key key;
    /* There is none if a callback from `configure` has moved to a context of its own. */
    int place = tickets ? copy_key(&key, tickets, sealing ? NULL : name) : -1;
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
    bool set = (!sealing || RAND_bytes(iv, EVP_CIPHER_get_iv_length(tickets->cipher)) == 1) &&
               EVP_CipherInit_ex(cipher, tickets->cipher, NULL, key.random.cipher, iv, sealing) &&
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
        gyre__tls_session_has_expired(session)) {
        return SSL_TICKET_RETURN_IGNORE_RENEW;
    }
    return status == SSL_TICKET_SUCCESS ? SSL_TICKET_RETURN_USE : SSL_TICKET_RETURN_USE_RENEW;
}

int gyre__tls_tickets_init(struct gyre__tls_tickets *tickets) {
    *tickets = (struct gyre__tls_tickets){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .cipher = EVP_CIPHER_fetch(NULL, "AES-256-CBC", NULL),
    };
    return tickets->cipher ? 0 : -ENOMEM;
}

void gyre__tls_tickets_clear(struct gyre__tls_tickets *tickets) {
    OPENSSL_cleanse(tickets->keys, sizeof tickets->keys);
    EVP_CIPHER_free(tickets->cipher);
    pthread_mutex_destroy(&tickets->lock);
}

bool gyre__tls_tickets_attach(struct gyre__tls_tickets *tickets, SSL_CTX *ssl_ctx) {
    /* Tickets alone, so that a server keeps nothing for a client that has gone. */
    SSL_CTX_set_session_cache_mode(ssl_ctx, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_timeout(ssl_ctx, GYRE__TLS_TICKET_LIFE);
    /* One for each connection, unless the system's configuration wants none. */
    return SSL_CTX_set_num_tickets(ssl_ctx, SSL_CTX_get_num_tickets(ssl_ctx) > 0) &&
           SSL_CTX_set_app_data(ssl_ctx, tickets) &&
           SSL_CTX_set_tlsext_ticket_key_evp_cb(ssl_ctx, set_ticket_key) &&
           SSL_CTX_set_session_ticket_cb(ssl_ctx, NULL, judge_ticket, NULL);
}
