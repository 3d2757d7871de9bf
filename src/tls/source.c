#include "source.h"
#include "why.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/store.h>
#include <openssl/ui.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_SOURCE = 16 * 1024 * 1024,
    MAX_PATH_SHOWN = 160,
};

/* ---- The file ---- */

static int read_to_end(BIO *into, int fd) {
    char piece[4096];
    int error = 0;
    for (size_t total = 0; error == 0;) {
        ssize_t got = read(fd, piece, sizeof piece);
        if (got == 0) {
            break;
        }
        if (got < 0) {
            error = errno == EINTR ? 0 : -errno;
        } else if ((total += (size_t)got) > MAX_SOURCE) {
            error = -EFBIG;
        } else if (BIO_write(into, piece, (int)got) != got) {
            error = -ENOMEM;
        }
    }
    OPENSSL_cleanse(piece, sizeof piece);
    return error;
}

/* OSSL_STORE could open the file itself, but would take its path for a URI. */
static int read_file(BIO *into, const char *path) {
    /* A pipe is read to its end, but one that has no writer is not waited for. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0) {
        return -errno;
    }
    int error = fcntl(fd, F_SETFL, 0) < 0 ? -errno : read_to_end(into, fd);
    (void)close(fd);
    return error;
}

/* ---- Decoding ---- */

struct password {
    const char *text;
    bool asked;
};

static int give_password(char *out, int size, int writing, void *data) {
    (void)writing;
    struct password *password = data;
    password->asked = true;
    size_t len = password->text ? strlen(password->text) : 0;
    if (len == 0 || len > (size_t)size) {
        return -1;
    }
    memcpy(out, password->text, len);
    return (int)len;
}

/* Parameters and public keys, which some tools write beside a key, are of no use here. */
static int keep(struct gyre__tls_contents *contents, const OSSL_STORE_INFO *item) {
    switch (OSSL_STORE_INFO_get_type(item)) {
    case OSSL_STORE_INFO_CERT:
        return X509_add_cert(contents->certs, OSSL_STORE_INFO_get0_CERT(item), X509_ADD_FLAG_UP_REF)
                   ? 0
                   : -ENOMEM;
    case OSSL_STORE_INFO_CRL: {
        X509_CRL *crl = OSSL_STORE_INFO_get0_CRL(item);
        return sk_X509_CRL_push(contents->crls, crl) > 0 && X509_CRL_up_ref(crl) ? 0 : -ENOMEM;
    }
    case OSSL_STORE_INFO_PKEY:
        if (contents->key_count++ == 0) {
            contents->key = OSSL_STORE_INFO_get1_PKEY(item);
        }
        return 0;
    default:
        return 0;
    }
}

/* Goes on past what it cannot read, which check_whole then judges. The bytes of each item are taken
 * off `*unread`. */
static int keep_all(struct gyre__tls_contents *contents, OSSL_STORE_CTX *store, BIO *input,
                    size_t *unread) {
    int error = 0;
    while (error == 0 && !OSSL_STORE_eof(store)) {
        size_t before = BIO_ctrl_pending(input);
        OSSL_STORE_INFO *item = OSSL_STORE_load(store);
        if (item) {
            *unread -= before - BIO_ctrl_pending(input);
            error = keep(contents, item);
            OSSL_STORE_INFO_free(item);
        } else if (BIO_ctrl_pending(input) >= before) {
            break;
        }
    }
    return error;
}

static int decode(struct gyre__tls_contents *contents, const void *bytes, size_t len,
                  struct password *password, size_t *unread) {
    BIO *input = BIO_new_mem_buf(bytes, (int)len);
    UI_METHOD *asker = UI_UTIL_wrap_read_pem_callback(give_password, 0);
    OSSL_STORE_CTX *store = NULL;
    if (input && asker) {
        store = OSSL_STORE_attach(input, "file", NULL, NULL, asker, password, NULL, NULL, NULL);
    }
    int error = store ? keep_all(contents, store, input, unread) : -ENOMEM;
    OSSL_STORE_close(store);
    UI_destroy_method(asker);
    BIO_free(input);
    return error;
}

/* ---- Checking that nothing was passed over ---- */

static size_t count_text(const char *bytes, size_t len, const char *text) {
    size_t count = 0;
    const char *end = bytes + len;
    while ((bytes = memmem(bytes, (size_t)(end - bytes), text, strlen(text)))) {
        bytes++;
        count++;
    }
    return count;
}

/* OSSL_STORE takes a damaged block for text between blocks, or for the end of the file. Either of
 * a block's two marker lines gives it away. */
static size_t count_blocks(const char *bytes, size_t len, const char *kind) {
    char line[32];
    (void)snprintf(line, sizeof line, "%s--", kind);
    return (count_text(bytes, len, line) + 1) / 2;
}

static int check_whole(const struct gyre__tls_contents *contents, const char *bytes, size_t len,
                       char *why) {
    const struct {
        const char *kind;
        size_t found;
    } kinds[] = {
        {"CERTIFICATE", (size_t)sk_X509_num(contents->certs)},
        {"PRIVATE KEY", contents->key_count},
        {"X509 CRL", (size_t)sk_X509_CRL_num(contents->crls)},
    };
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        size_t blocks = count_blocks(bytes, len, kinds[i].kind);
        if (kinds[i].found < blocks) {
            return GYRE__TLS_REFUSE(-EBADMSG, why,
                                    "%s: could read only %zu of its %zu %s blocks; look for one "
                                    "that is indented, cut short or lacks line breaks (LF or CRLF)",
                                    contents->label, kinds[i].found, blocks, kinds[i].kind);
        }
    }
    return 0;
}

static int read_bytes(struct gyre__tls_contents *contents, const void *bytes, size_t len,
                      const char *password_text, char *why) {
    const char *label = contents->label;
    if (len == 0) {
        return GYRE__TLS_REFUSE(-EBADMSG, why, "%s is empty", label);
    }
    struct password password = {.text = password_text};
    size_t unread = len;
    int error = decode(contents, bytes, len, &password, &unread);
    if (error < 0) {
        return error;
    }
    if (password.asked && contents->key_count == 0 &&
        (sk_X509_num(contents->certs) == 0 || count_blocks(bytes, len, "PRIVATE KEY") > 0)) {
        return GYRE__TLS_REFUSE(-EACCES, why, "%s is encrypted, and %s", label,
                                password_text ? "the password is wrong or the cipher obsolete"
                                              : "no password was given");
    }
    if (check_whole(contents, bytes, len, why) < 0) {
        return -EBADMSG;
    }
    if ((sk_X509_num(contents->certs) == 0 && contents->key_count == 0) ||
        count_blocks(bytes, len, "PKCS7") > 0) {
        return GYRE__TLS_REFUSE(
            -EBADMSG, why,
            "%s: expected certificates or a private key as PEM (in ASCII or "
            "UTF-8, not UTF-16), DER or PKCS#12 (not with RC2, as old tools write it)",
            label);
    }
    if (count_text(bytes, len, "-----BEGIN") == 0 && unread > strlen("\r\n")) {
        return GYRE__TLS_REFUSE(-EBADMSG, why, "%s: %zu of its bytes are damaged or cut short",
                                label, unread);
    }
    return 0;
}

/* ---- Sources ---- */

/* A long path is cut at its start, so that the file's name and the cause both fit. */
static void make_label(struct gyre__tls_contents *contents, const char *path, const char *role) {
    if (!path) {
        (void)snprintf(contents->label, sizeof contents->label, "the %s in memory", role);
        return;
    }
    size_t len = strlen(path), cut = len > MAX_PATH_SHOWN ? len - MAX_PATH_SHOWN : 0;
    (void)snprintf(contents->label, sizeof contents->label, "the %s file '%s%s'", role,
                   cut > 0 ? "..." : "", path + cut);
}

int gyre__tls_source_read(struct gyre__tls_contents *out, const gyre_tls_source *source,
                          const char *role, char *why) {
    *out = (struct gyre__tls_contents){.certs = sk_X509_new_null(), .crls = sk_X509_CRL_new_null()};
    make_label(out, source->path, role);
    if (!out->certs || !out->crls) {
        return -ENOMEM;
    }
    if (source->path && source->bytes) {
        return GYRE__TLS_REFUSE(-EINVAL, why, "%s: give `path` or `bytes`, not both", out->label);
    }
    if (!source->path) {
        return source->len > MAX_SOURCE
                   ? GYRE__TLS_REFUSE(-EFBIG, why, "%s is over 16 MiB", out->label)
                   : read_bytes(out, source->bytes, source->len, source->password, why);
    }
    BIO *file = BIO_new(BIO_s_mem()); /* which wipes its memory when freed */
    int error = file ? read_file(file, source->path) : -ENOMEM;
    if (error < 0) {
        gyre__tls_say(why, "cannot read %s: %s", out->label, strerror(-error));
    } else {
        char *bytes;
        size_t len = (size_t)BIO_get_mem_data(file, &bytes);
        error = read_bytes(out, bytes, len, source->password, why);
    }
    BIO_free(file);
    ERR_clear_error();
    return error;
}

void gyre__tls_contents_clear(struct gyre__tls_contents *contents) {
    sk_X509_pop_free(contents->certs, X509_free);
    sk_X509_CRL_pop_free(contents->crls, X509_CRL_free);
    EVP_PKEY_free(contents->key);
}
