/* Reads the certificates, revocation lists and key in a file or in memory. */
#ifndef GYRE_TLS_SOURCE_H
#define GYRE_TLS_SOURCE_H

#include <gyre/tls.h>
#include <openssl/x509.h>

struct gyre__tls_span {
    const unsigned char *bytes;
    size_t len;
};

struct gyre__tls_contents {
    char label[200]; /* the source, for messages */
    STACK_OF(X509) * certs;
    STACK_OF(X509_CRL) * crls;
    EVP_PKEY *key; /* the first */
    size_t key_count;
};

static inline bool gyre__tls_source_given(const gyre_tls_source *source) {
    return source->path || source->bytes;
}

/* Reads all of the source, or fails. `role`, such as "key", is what messages call it. Clear `out`
 * afterwards in either case. */
int gyre__tls_source_read(struct gyre__tls_contents *out, const gyre_tls_source *source,
                          const char *role, char *why);

void gyre__tls_contents_clear(struct gyre__tls_contents *all);

#endif
