/* A client's sessions, and how its servers have answered them. They outlast reloads and serve every
 * loop, so any thread may use them. */
#ifndef GYRE_TLS_SESSIONS_H
#define GYRE_TLS_SESSIONS_H

#include "resume.h"

#include <pthread.h>

enum {
    GYRE__TLS_MAX_SESSIONS = 256, /* past this, a client forgets its oldest; and so for servers */
    GYRE__TLS_BAN_LENGTH = 24 * 60 * 60, /* seconds */
};

/* What became of the latest session that a server was offered. Times are seconds since boot. */
struct gyre__tls_history {
    struct gyre__tls_digest target;
    int64_t resumed_at;   /* 0 if it did not resume */
    int64_t banned_until; /* it is offered no session until then */
};

/* Zero it, and initialise `lock`. */
struct gyre__tls_sessions {
    pthread_mutex_t lock;
    SSL_SESSION *all[GYRE__TLS_MAX_SESSIONS]; /* the oldest first */
    size_t count;
    struct gyre__tls_history histories[GYRE__TLS_MAX_SESSIONS];
    size_t history_count;
};

/* Servers that share a name may not share ticket keys, so they are told apart by `host` too. */
struct gyre__tls_target {
    const char *name; /* to verify; may be empty */
    const char *host; /* that was dialled, or NULL */
    int port;
};

/* One connection's offer of a session. */
struct gyre__tls_offer {
    struct gyre__tls_digest target, scope;
    bool is_pending;     /* it was made, and has yet to be settled */
    bool resumed_before; /* the server resumed the session before this one */
};

enum gyre__tls_outcome {
    GYRE__TLS_OFFER_RESUMED,
    GYRE__TLS_OFFER_HARMLESS,  /* a full handshake took its place */
    GYRE__TLS_OFFER_REFUSED,   /* an alert came, or OpenSSL would not go on */
    GYRE__TLS_OFFER_CUT_SHORT, /* an EOF, a reset, a timeout or our own close ended the handshake */
};

void gyre__tls_sessions_clear(struct gyre__tls_sessions *sessions);

/* Has the connections of `ssl_ctx` leave their sessions here. This and the next return false if
 * OpenSSL fails. */
bool gyre__tls_sessions_attach(struct gyre__tls_sessions *sessions, SSL_CTX *ssl_ctx);

/* Gives the handshake its scope, and a session to offer if there is one that should work. */
bool gyre__tls_sessions_offer(struct gyre__tls_offer *out, struct gyre__tls_sessions *sessions,
                              SSL *ssl, const struct gyre__tls_digest *trust,
                              const struct gyre__tls_target *target);

/* Call this once for a pending offer. */
void gyre__tls_sessions_settle(struct gyre__tls_sessions *sessions, struct gyre__tls_offer *offer,
                               enum gyre__tls_outcome outcome);

#endif
