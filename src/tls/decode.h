/* Turns one DER object or PEM block into certificates, revocation lists and keys. */
#ifndef GYRE_TLS_DECODE_H
#define GYRE_TLS_DECODE_H

#include "source.h"

/* These add to `out`, and return 0 or one of
 *
 *   -EACCES   the password, which may be NULL, is missing or wrong
 *   -ENOTSUP  the encryption may need OpenSSL's legacy provider, which is not installed
 *   -EBADMSG  anything else
 *
 * After the last two, OpenSSL's reason is in the thread's error queue. */

/* Takes the first object of `*der`, and moves past it. -ENOMSG: it is of no known format. */
int gyre__tls_decode_der(struct gyre__tls_contents *out, struct gyre__tls_span *der,
                         const char *password);

/* `block` reaches from its BEGIN line through its END line. */
int gyre__tls_decode_pem(struct gyre__tls_contents *out, struct gyre__tls_span block,
                         const char *password);

#endif
