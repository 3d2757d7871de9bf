#include "identity.h"
#include "name.h"
#include "source.h"
#include "why.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>

struct gyre__tls_listing {
    char name[GYRE__TLS_NAME_SIZE];
    const struct gyre__tls_identity *identity;
};

/* ---- One pair ---- */

static int take_key(struct gyre__tls_identity *identity, struct gyre__tls_contents *from,
                    char *why) {
    if (from->key_count != 1) {
        return GYRE__TLS_REFUSE(-EBADMSG, why, "%s has %s private key", from->label,
                                from->key_count == 0 ? "no" : "more than one");
    }
    identity->key = from->key;
    from->key = NULL;
    return 0;
}

/* Finds the leaf by its key, wherever it stands, and takes it out of the chain. */
static int take_leaf(struct gyre__tls_identity *identity, const char *cert_label,
                     const char *key_label, char *why) {
    for (int i = sk_X509_num(identity->chain); i-- > 0;) {
        if (!X509_check_private_key(sk_X509_value(identity->chain, i), identity->key)) {
            continue;
        }
        if (identity->leaf) {
            return GYRE__TLS_REFUSE(-EBADMSG, why,
                                    "%s: more than one certificate is for its key; keep the newest",
                                    key_label);
        }
        identity->leaf = sk_X509_delete(identity->chain, i);
    }
    ERR_clear_error();
    if (!identity->leaf) {
        bool apart = cert_label != key_label;
        return GYRE__TLS_REFUSE(-EBADMSG, why, "the key does not match the certificate: see %s%s%s",
                                cert_label, apart ? " and " : "", apart ? key_label : "");
    }
    return 0;
}

/* TLS 1.2 wants each certificate followed by its issuer. Any others end up last. */
static void sort_chain(const struct gyre__tls_identity *identity) {
    STACK_OF(X509) *chain = identity->chain;
    X509 *subject = identity->leaf;
    for (int place = 0; place < sk_X509_num(chain); place++) {
        for (int i = place; i < sk_X509_num(chain); i++) {
            X509 *issuer = sk_X509_value(chain, i);
            if (X509_check_issued(issuer, subject) == X509_V_OK) {
                (void)sk_X509_set(chain, i, sk_X509_value(chain, place));
                (void)sk_X509_set(chain, place, issuer);
                break;
            }
        }
        subject = sk_X509_value(chain, place);
    }
}

/* `key` is `cert` if one source has both. */
static int assemble(struct gyre__tls_identity *identity, SSL_CTX *ssl_ctx,
                    struct gyre__tls_contents *cert, struct gyre__tls_contents *key, char *why) {
    if (sk_X509_num(cert->certs) == 0) {
        return GYRE__TLS_REFUSE(-EBADMSG, why, "%s has no certificate", cert->label);
    }
    const int once_each = X509_ADD_FLAG_UP_REF | X509_ADD_FLAG_NO_DUP;
    identity->chain = sk_X509_new_null();
    if (!identity->chain || !X509_add_certs(identity->chain, cert->certs, once_each) ||
        !X509_add_certs(identity->chain, key->certs, once_each)) {
        return -ENOMEM;
    }
    int error = take_key(identity, key, why);
    if (error == 0) {
        error = take_leaf(identity, cert->label, key->label, why);
    }
    if (error < 0) {
        return error;
    }
    sort_chain(identity);

    /* A trial, so that a weak key is refused now and not in some later handshake. */
    SSL *trial = SSL_new(ssl_ctx);
    if (!trial) {
        return -ENOMEM;
    }
    if (!SSL_use_cert_and_key(trial, identity->leaf, identity->key, identity->chain, 1)) {
        error = GYRE__TLS_REFUSE(-EBADMSG, why, "OpenSSL refuses %s: %s", cert->label,
                                 gyre__tls_openssl_reason());
    }
    SSL_free(trial);
    return error;
}

static int load_pair(struct gyre__tls_identity *identity, SSL_CTX *ssl_ctx,
                     const gyre_tls_pair *pair, char *why) {
    if (!gyre__tls_source_given(&pair->cert)) {
        return GYRE__TLS_REFUSE(-EINVAL, why, "no certificate was given");
    }
    struct gyre__tls_contents cert, key = {0};
    bool apart = gyre__tls_source_given(&pair->key);
    gyre_tls_source cert_source = pair->cert;
    if (!cert_source.password) {
        cert_source.password = pair->key.password; /* the two may be one file */
    }
    int error = gyre__tls_source_read(&cert, &cert_source, "certificate", why);
    if (error == 0 && apart) {
        error = gyre__tls_source_read(&key, &pair->key, "key", why);
    }
    if (error == 0) {
        error = assemble(identity, ssl_ctx, &cert, apart ? &key : &cert, why);
    }
    gyre__tls_contents_clear(&cert);
    gyre__tls_contents_clear(&key);
    return error;
}

/* ---- The list of names ---- */

static int list_names(struct gyre__tls_identities *identities,
                      const struct gyre__tls_identity *identity, const GENERAL_NAMES *names) {
    size_t most = identities->listing_count + (size_t)sk_GENERAL_NAME_num(names);
    struct gyre__tls_listing *listings = realloc(identities->listings, most * sizeof *listings);
    if (!listings) {
        return -ENOMEM;
    }
    identities->listings = listings;
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        int type;
        const ASN1_STRING *name = GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names, i), &type);
        struct gyre__tls_listing *next = &listings[identities->listing_count];
        if (type == GEN_DNS && gyre__tls_name_fold(next->name, ASN1_STRING_get0_data(name),
                                                   (size_t)ASN1_STRING_length(name))) {
            next->identity = identity;
            identities->listing_count++;
        }
    }
    return 0;
}

static int compare_listings(const void *left, const void *right) {
    const struct gyre__tls_listing *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order != 0 ? order : (a->identity > b->identity) - (a->identity < b->identity);
}

static int list_all_names(struct gyre__tls_identities *identities, const gyre_tls_pair *more,
                          char *why) {
    int error = 0;
    for (size_t i = 0; error == 0 && i < identities->count; i++) {
        const struct gyre__tls_identity *identity = &identities->all[i];
        size_t before = identities->listing_count;
        GENERAL_NAMES *names = X509_get_ext_d2i(identity->leaf, NID_subject_alt_name, NULL, NULL);
        if (sk_GENERAL_NAME_num(names) > 0) {
            error = list_names(identities, identity, names);
        }
        GENERAL_NAMES_free(names);
        if (error == 0 && i > 0 && identities->listing_count == before) {
            const char *path = more[i - 1].cert.path;
            return GYRE__TLS_REFUSE(
                -EBADMSG, why, "more[%zu] lists no DNS name, so no client could ask for it: %s",
                i - 1, path ? path : "in memory");
        }
    }
    if (error == 0) {
        qsort(identities->listings, identities->listing_count, sizeof *identities->listings,
              compare_listings);
    }
    return error;
}

/* Returns how many listings have this name, and the first of them. */
static size_t find(const struct gyre__tls_listing **first,
                   const struct gyre__tls_identities *identities, const char *name) {
    const struct gyre__tls_listing *listings = identities->listings;
    size_t low = 0, high = identities->listing_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(listings[middle].name, name) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    while (high < identities->listing_count && strcmp(listings[high].name, name) == 0) {
        high++;
    }
    *first = listings + low;
    return high - low;
}

/* ---- All the pairs ---- */

int gyre__tls_identities_load(struct gyre__tls_identities *out, SSL_CTX *ssl_ctx,
                              const gyre_tls_options *options, char *why) {
    out->all = calloc(options->more_count + 1, sizeof *out->all);
    if (!out->all) {
        return -ENOMEM;
    }
    const gyre_tls_pair first = {options->cert, options->key};
    for (size_t i = 0; i <= options->more_count; i++) {
        const gyre_tls_pair *pair = i == 0 ? &first : &options->more[i - 1];
        int error = load_pair(&out->all[out->count++], ssl_ctx, pair, why);
        if (error < 0) {
            return error;
        }
    }
    if (!SSL_CTX_use_cert_and_key(ssl_ctx, out->all->leaf, out->all->key, out->all->chain, 1)) {
        return -ENOMEM;
    }
    return out->count > 1 ? list_all_names(out, options->more, why) : 0;
}

void gyre__tls_identities_clear(struct gyre__tls_identities *identities) {
    for (size_t i = 0; i < identities->count; i++) {
        X509_free(identities->all[i].leaf);
        EVP_PKEY_free(identities->all[i].key);
        sk_X509_pop_free(identities->all[i].chain, X509_free);
    }
    free(identities->all);
    free(identities->listings);
}

bool gyre__tls_identities_choose(const struct gyre__tls_identities *identities, SSL *ssl,
                                 const char *name) {
    if (identities->listing_count == 0) {
        return true;
    }
    const struct gyre__tls_listing *found;
    size_t count = find(&found, identities, name);
    const char *parent = strchr(name, '.');
    if (count == 0 && parent && parent > name) {
        char wildcard[GYRE__TLS_NAME_SIZE] = "*";
        memcpy(wildcard + 1, parent, strlen(parent) + 1);
        count = find(&found, identities, wildcard);
    }
    if (count > 0) {
        SSL_certs_clear(ssl);
    }
    /* OpenSSL has a slot for each type of key. Going backwards leaves the earliest in each. */
    while (count-- > 0) {
        const struct gyre__tls_identity *identity = found[count].identity;
        if (!SSL_use_cert_and_key(ssl, identity->leaf, identity->key, identity->chain, 1)) {
            return false;
        }
    }
    return true;
}

int64_t gyre__tls_seconds_of(const ASN1_TIME *moment) {
    const struct tm epoch = {.tm_year = 70, .tm_mday = 1};
    struct tm end;
    int days, seconds; /* since time_t may have 32 bits */
    if (!ASN1_TIME_to_tm(moment, &end) || !OPENSSL_gmtime_diff(&days, &seconds, &epoch, &end)) {
        return 0;
    }
    return (int64_t)days * 24 * 60 * 60 + seconds;
}

int64_t gyre__tls_first_expiry(const STACK_OF(X509) * certs, int64_t latest) {
    for (int i = 0; i < sk_X509_num(certs); i++) {
        int64_t expiry = gyre__tls_seconds_of(X509_get0_notAfter(sk_X509_value(certs, i)));
        latest = expiry < latest ? expiry : latest;
    }
    return latest;
}

int64_t gyre__tls_identities_expiry(const struct gyre__tls_identities *identities) {
    int64_t first = INT64_MAX;
    for (size_t i = 0; i < identities->count; i++) {
        const struct gyre__tls_identity *identity = &identities->all[i];
        int64_t of_leaf = gyre__tls_seconds_of(X509_get0_notAfter(identity->leaf));
        first = gyre__tls_first_expiry(identity->chain, of_leaf < first ? of_leaf : first);
    }
    return first;
}
