/* What one reading of the options gives. It never changes, and lasts while connections use it. */
#ifndef GYRE_TLS_SETTINGS_H
#define GYRE_TLS_SETTINGS_H

#include "identity.h"
#include "name.h"
#include "resume.h"

#include <stdatomic.h>

struct gyre__tls_settings {
    atomic_size_t references;
    SSL_CTX *ssl_ctx;
    struct gyre__tls_identities identities;
    STACK_OF(X509_CRL) * crls;     /* those in `ca`, or NULL */
    struct gyre__tls_digest trust; /* of all that decides which peers are accepted, and as whom */
    char name[GYRE__TLS_NAME_SIZE];
    unsigned char alpn[GYRE__TLS_ALPN_SIZE];
    size_t alpn_len;
};

/* Gives you one reference. -ENOMEM may come without a reason in `why`. */
int gyre__tls_settings_new(struct gyre__tls_settings **out, const gyre_tls_options *options,
                           struct gyre__tls_resumption *resumption, char *why);

/* NULL is ignored. */
void gyre__tls_settings_release(struct gyre__tls_settings *settings);

/* Tells a client's `ssl` whom to expect. `host`, which was dialled, may be NULL. */
int gyre__tls_settings_aim(const struct gyre__tls_settings *settings, SSL *ssl, const char *host,
                           const gyre_address *peer, char *why);

#endif
