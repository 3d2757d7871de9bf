/* TLS for the example servers. Without OpenSSL, secure_absent.c stands in, and refuses. */
#ifndef EXAMPLES_SECURE_H
#define EXAMPLES_SECURE_H

#include <gyre/gyre.h>

/* Each of these two may be called once, and exits with one line if it fails. All but the first
 * argument may be NULL. */
const gyre_filter *secure_server(const char *cert, const char *key, const char *password_file);
const gyre_filter *secure_client(const char *ca, const char *name);

/* If either was called, has SIGHUP read their files again, in a job of this loop. */
int secure_reload_on_sighup(gyre_loop *loop);

/* Call once the loops have been freed. */
void secure_free(void);

/* Exits if there is no TLS in this build, and blames `flag`. */
void secure_require(const char *flag);

#endif
