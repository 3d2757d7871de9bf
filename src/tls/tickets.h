/* A server's ticket keys. They outlast reloads and serve every loop, so any thread may use them. */
#ifndef GYRE_TLS_TICKETS_H
#define GYRE_TLS_TICKETS_H

#include <gyre/base.h>
#include <openssl/ssl.h>
#include <pthread.h>

enum {
    GYRE__TLS_TICKET_LIFE = 2 * 60 * 60, /* seconds */
};

/* It seals tickets for one GYRE__TLS_TICKET_LIFE, and opens them for two. */
struct gyre__tls_ticket_key {
    bool made;
    int64_t made_at;
    struct {
        unsigned char name[16], cipher[32], mac[32];
    } random;
};

struct gyre__tls_tickets {
    pthread_mutex_t lock;
    EVP_CIPHER *cipher;
    struct gyre__tls_ticket_key keys[2]; /* the newer first */
};

int gyre__tls_tickets_init(struct gyre__tls_tickets *tickets);
void gyre__tls_tickets_clear(struct gyre__tls_tickets *tickets);

/* Has the connections of `ssl_ctx` use them. Returns false if OpenSSL fails. */
bool gyre__tls_tickets_attach(struct gyre__tls_tickets *tickets, SSL_CTX *ssl_ctx);

#endif
