/* What one reading of the options gives. It never changes, and lasts while connections use it. */
#ifndef GYRE_TLS_SETTINGS_H
#define GYRE_TLS_SETTINGS_H

#include "identity.h"
#include "name.h"
#include "sessions.h"
#include "tickets.h"
#include "trust.h"

#include <stdatomic.h>

struct gyre__tls_settings {
    atomic_size_t references;
    SSL_CTX *ssl_ctx;
    struct gyre__tls_identities identities;
    struct gyre__tls_trust trust;
    char name[GYRE__TLS_NAME_SIZE];
    unsigned char alpn[GYRE__TLS_ALPN_SIZE];
    size_t alpn_len;
};

/* Gives you one reference. -ENOMEM may come without a reason in `why`. */
int gyre__tls_settings_new(struct gyre__tls_settings **out, const gyre_tls_options *options,
                           struct gyre__tls_tickets *tickets, struct gyre__tls_sessions *sessions,
                           char *why);

/* NULL is ignored. */
void gyre__tls_settings_release(struct gyre__tls_settings *settings);

#endif
