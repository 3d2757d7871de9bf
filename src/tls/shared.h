/* A gyre_tls: what all of its connections share, on whatever thread. */
#ifndef GYRE_TLS_SHARED_H
#define GYRE_TLS_SHARED_H

#include "settings.h"

#include <gyre/filter.h>

struct gyre_tls {
    gyre_filter filter;
    bool client;
    BIO_METHOD *wire;
    struct gyre__tls_tickets tickets;   /* a server's */
    struct gyre__tls_sessions sessions; /* a client's */
    pthread_mutex_t lock;               /* over the rest */
    struct gyre__tls_settings *settings;
    uint64_t loads_begun;
    uint64_t load_in_force; /* which of those made `settings` */
};

/* Gives you a reference to the settings now in force. */
static inline struct gyre__tls_settings *gyre__tls_retain_settings(gyre_tls *tls) {
    pthread_mutex_lock(&tls->lock);
    struct gyre__tls_settings *settings = tls->settings;
    atomic_fetch_add(&settings->references, 1);
    pthread_mutex_unlock(&tls->lock);
    return settings;
}

#endif
