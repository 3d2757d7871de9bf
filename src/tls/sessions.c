#include "sessions.h"

#include <string.h>

/* ---- The sessions. All but keep_session need the lock. ---- */

static SSL_SESSION *remove_session(struct gyre__tls_sessions *sessions, size_t place) {
    SSL_SESSION **at = &sessions->all[place], *session = *at;
    memmove(at, at + 1, (--sessions->count - place) * sizeof(SSL_SESSION *));
    return session;
}

/* Keeps a copy, since OpenSSL spoils the original if its connection ends without a shutdown. */
static int keep_session(SSL *ssl, SSL_SESSION *session) {
    struct gyre__tls_sessions *sessions = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
    SSL_SESSION *copy = SSL_SESSION_dup(session), *oldest = NULL;
    if (copy) {
        pthread_mutex_lock(&sessions->lock);
        if (sessions->count == GYRE__TLS_MAX_SESSIONS) {
            oldest = remove_session(sessions, 0);
        }
        sessions->all[sessions->count++] = copy;
        pthread_mutex_unlock(&sessions->lock);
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
static SSL_SESSION *take_session(struct gyre__tls_sessions *sessions,
                                 const struct gyre__tls_digest *scope) {
    for (size_t i = sessions->count; i-- > 0;) {
        const SSL_SESSION *session = sessions->all[i];
        if (is_within(session, scope)) {
            return SSL_SESSION_get_protocol_version(session) >= TLS1_3_VERSION
                       ? remove_session(sessions, i)
                       : SSL_SESSION_dup(session);
        }
    }
    return NULL;
}

static void drop_sessions(struct gyre__tls_sessions *sessions,
                          const struct gyre__tls_digest *scope) {
    for (size_t i = sessions->count; i-- > 0;) {
        if (is_within(sessions->all[i], scope)) {
            SSL_SESSION_free(remove_session(sessions, i));
        }
    }
}

/* ---- The servers' histories, which also need the lock ---- */

static struct gyre__tls_history *find_history(struct gyre__tls_sessions *sessions,
                                              const struct gyre__tls_digest *target) {
    for (size_t i = 0; i < sessions->history_count; i++) {
        if (memcmp(&sessions->histories[i].target, target, sizeof *target) == 0) {
            return &sessions->histories[i];
        }
    }
    return NULL;
}

static int64_t matters_until(const struct gyre__tls_history *history) {
    return history->banned_until > history->resumed_at ? history->banned_until
                                                       : history->resumed_at;
}

/* In a full table it replaces the stalest, so bans in force are the last to go. */
static struct gyre__tls_history *add_history(struct gyre__tls_sessions *sessions,
                                             const struct gyre__tls_digest *target) {
    struct gyre__tls_history *place = sessions->histories;
    if (sessions->history_count < GYRE__TLS_MAX_SESSIONS) {
        place += sessions->history_count++;
    } else {
        for (size_t i = 1; i < GYRE__TLS_MAX_SESSIONS; i++) {
            if (matters_until(&sessions->histories[i]) < matters_until(place)) {
                place = &sessions->histories[i];
            }
        }
    }
    *place = (struct gyre__tls_history){.target = *target};
    return place;
}

/* ---- Offers ---- */

static bool digest_target(struct gyre__tls_digest *out, const struct gyre__tls_target *target) {
    char text[600]; /* a name has no space, and neither is longer than 255 bytes */
    int len = BIO_snprintf(text, sizeof text, "%d %s %.255s", target->port, target->name,
                           target->host ? target->host : "");
    return len > 0 && gyre__tls_digest_add(out, text, (size_t)len);
}

bool gyre__tls_sessions_offer(struct gyre__tls_offer *out, struct gyre__tls_sessions *sessions,
                              SSL *ssl, const struct gyre__tls_digest *trust,
                              const struct gyre__tls_target *target) {
    *out = (struct gyre__tls_offer){.scope = *trust};
    if (!digest_target(&out->target, target) ||
        !gyre__tls_digest_add(&out->scope, &out->target, sizeof out->target) ||
        !gyre__tls_resume_within(ssl, &out->scope)) {
        return false;
    }
    int64_t now = gyre__tls_seconds_since_boot();
    pthread_mutex_lock(&sessions->lock);
    const struct gyre__tls_history *history = find_history(sessions, &out->target);
    bool is_banned = history && history->banned_until > now;
    out->resumed_before = history && history->resumed_at != 0;
    SSL_SESSION *session = is_banned ? NULL : take_session(sessions, &out->scope);
    pthread_mutex_unlock(&sessions->lock);

    bool is_usable = session && !gyre__tls_session_has_expired(session);
    out->is_pending = is_usable && SSL_set_session(ssl, session);
    SSL_SESSION_free(session);
    return out->is_pending == is_usable;
}

/* Dropping the session is not enough: a server that issues tickets and cannot resume would fail
 * every second connection. So the server is banned from resuming, which costs only CPU. A handshake
 * that is merely cut short has many other causes, so a server that did resume is not banned for it.
 */
void gyre__tls_sessions_settle(struct gyre__tls_sessions *sessions, struct gyre__tls_offer *offer,
                               enum gyre__tls_outcome outcome) {
    offer->is_pending = false;
    if (outcome == GYRE__TLS_OFFER_HARMLESS) {
        return;
    }
    int64_t now = gyre__tls_seconds_since_boot();
    pthread_mutex_lock(&sessions->lock);
    struct gyre__tls_history *history = find_history(sessions, &offer->target);
    history = history ? history : add_history(sessions, &offer->target);
    history->resumed_at = outcome == GYRE__TLS_OFFER_RESUMED ? now : 0;
    if (outcome != GYRE__TLS_OFFER_RESUMED) {
        drop_sessions(sessions, &offer->scope);
        if (outcome == GYRE__TLS_OFFER_REFUSED || !offer->resumed_before) {
            history->banned_until = now + GYRE__TLS_BAN_LENGTH;
        }
    }
    pthread_mutex_unlock(&sessions->lock);
}

bool gyre__tls_sessions_attach(struct gyre__tls_sessions *sessions, SSL_CTX *ssl_ctx) {
    SSL_CTX_set_session_cache_mode(ssl_ctx, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(ssl_ctx, keep_session);
    return SSL_CTX_set_app_data(ssl_ctx, sessions);
}

void gyre__tls_sessions_clear(struct gyre__tls_sessions *sessions) {
    for (size_t i = 0; i < sessions->count; i++) {
        SSL_SESSION_free(sessions->all[i]);
    }
    pthread_mutex_destroy(&sessions->lock);
}
