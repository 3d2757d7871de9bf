/* Which peers are accepted: the CA certificates, the revocation lists, and the check of a chain. */
#ifndef GYRE_TLS_TRUST_H
#define GYRE_TLS_TRUST_H

#include "identity.h"
#include "resume.h"
#include "source.h"

struct gyre__tls_trust {
    struct gyre__tls_contents ca;   /* empty without that option */
    struct gyre__tls_digest digest; /* of all that decides which peers are accepted, and as whom */
};

/* Fills the zeroed `out`, and has `ssl_ctx` verify peers by it, so it must not move. `own` is our
 * default certificate, or NULL. Clear `out` afterwards, also after a failure. */
int gyre__tls_trust_load(struct gyre__tls_trust *out, SSL_CTX *ssl_ctx,
                         const gyre_tls_options *options, const struct gyre__tls_identity *own,
                         char *why);

void gyre__tls_trust_clear(struct gyre__tls_trust *trust);

#endif
