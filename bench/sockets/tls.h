/* What the TLS echo servers and their load share: TLS 1.3 with X25519, a P-256 certificate and
 * AES-128-GCM, whatever the system's configuration prefers. */
#ifndef BENCH_SOCKETS_TLS_H
#define BENCH_SOCKETS_TLS_H

#include "common/bench.h"

#include <openssl/ssl.h>

/* Returns if `succeeded`; otherwise fails with OpenSSL's reason. */
void tls_check(bool succeeded, const char *what);

void tls_fix_algorithms(SSL_CTX *ssl_ctx);

/* A fresh key and its self-signed certificate. */
void tls_make_pair(X509 **cert, EVP_PKEY **key);

/* In place of server_init. */
void tls_server_init(int argc, char **argv);

/* Announces the server and calls `turn` for ever. With --turns, it notes the longest. */
noreturn void tls_serve(void (*turn)(void *loop), void *loop);

/* The most CPU time that a turn has taken, in a file that the server and the load both map. */
volatile int64_t *tls_map_longest_turn(const char *path);

#endif
