/* Reasons for a person to read. */
#ifndef GYRE_TLS_WHY_H
#define GYRE_TLS_WHY_H

#include <gyre/tls.h>

/* Writes one line into `why`, which has GYRE_TLS_WHY_SIZE bytes. */
__attribute__((format(printf, 2, 3))) void gyre__tls_say(char *why, const char *format, ...);

/* Says why, and is `error`. */
#define GYRE__TLS_REFUSE(error, why, ...) (gyre__tls_say(why, __VA_ARGS__), (error))

/* OpenSSL's words for the first error in this thread's queue, which is the root of the others. */
const char *gyre__tls_openssl_reason(void);

#endif
