/* Why a connection's TLS failed. */
#ifndef GYRE_TLS_FAILURE_H
#define GYRE_TLS_FAILURE_H

#include <openssl/ssl.h>

/* Empties the thread's error queue, and returns one of the errors that tls.h lists. `why` has
 * GYRE_TLS_WHY_SIZE bytes. */
int gyre__tls_explain_failure(SSL *ssl, char *why);

#endif
