#include "layer.h"
#include "why.h"

#include <errno.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>

/* Of loads that overlap, the one that began last has seen the newest files. */
static int load(gyre_tls *tls, const gyre_tls_options *options, char *why) {
    pthread_mutex_lock(&tls->lock);
    uint64_t number = ++tls->loads_begun;
    pthread_mutex_unlock(&tls->lock);
    struct gyre__tls_settings *fresh;
    int error = gyre__tls_settings_new(&fresh, options, &tls->tickets, &tls->sessions, why);
    if (error < 0) {
        return error;
    }
    pthread_mutex_lock(&tls->lock);
    struct gyre__tls_settings *outdated = fresh;
    if (number > tls->load_in_force) {
        outdated = tls->settings;
        tls->settings = fresh;
        tls->load_in_force = number;
    }
    pthread_mutex_unlock(&tls->lock);
    gyre__tls_settings_release(outdated);
    return 0;
}

static int make(gyre_tls **out, const gyre_tls_options *options, char *why) {
    gyre_tls *tls = malloc(sizeof *tls);
    if (!tls) {
        return -ENOMEM;
    }
    *tls = (gyre_tls){
        .filter = gyre__tls_filter_for(tls),
        .client = options->client,
        .wire = gyre__tls_wire_new(),
        .sessions.lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    int error = gyre__tls_tickets_init(&tls->tickets);
    if (error == 0) {
        error = tls->wire ? load(tls, options, why) : -ENOMEM;
    }
    if (error < 0) {
        gyre_tls_free(tls);
        return error;
    }
    *out = tls;
    return 0;
}

/* Leaves nothing in the thread's error queue for other users of OpenSSL to trip over. */
static int conclude(int error, const char *reason, char *why) {
    ERR_clear_error();
    gyre__explain(error == -EINVAL ? reason : NULL);
    if (why) {
        gyre__tls_say(why, "%s", error == 0 ? "" : reason[0] ? reason : strerror(-error));
    }
    return error;
}

int gyre_tls_new(gyre_tls **out, const gyre_tls_options *options, char why[GYRE_TLS_WHY_SIZE]) {
    char reason[GYRE_TLS_WHY_SIZE] = "";
    gyre_tls_options own = options ? *options : (gyre_tls_options){0};
    ERR_clear_error();
    return conclude(make(out, &own, reason), reason, why);
}

int gyre_tls_reload(gyre_tls *tls, const gyre_tls_options *options, char why[GYRE_TLS_WHY_SIZE]) {
    char reason[GYRE_TLS_WHY_SIZE] = "";
    gyre_tls_options own = options ? *options : (gyre_tls_options){0};
    ERR_clear_error();
    int error = own.client == tls->client
                    ? load(tls, &own, reason)
                    : GYRE__TLS_REFUSE(-EINVAL, reason, "a reload cannot change `client`");
    return conclude(error, reason, why);
}

void gyre_tls_free(gyre_tls *tls) {
    if (!tls) {
        return;
    }
    gyre__tls_settings_release(tls->settings);
    gyre__tls_tickets_clear(&tls->tickets);
    gyre__tls_sessions_clear(&tls->sessions);
    BIO_meth_free(tls->wire);
    pthread_mutex_destroy(&tls->lock);
    free(tls);
    ERR_clear_error();
}

const gyre_filter *gyre_tls_filter(gyre_tls *tls) {
    return tls ? &tls->filter : NULL;
}

int64_t gyre_tls_expiry(gyre_tls *tls) {
    struct gyre__tls_settings *settings = gyre__tls_retain_settings(tls);
    int64_t first = gyre__tls_identities_expiry(&settings->identities);
    gyre__tls_settings_release(settings);
    return first;
}
