#include "source.h"
#include "decode.h"
#include "why.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct gyre__tls_contents contents;
typedef struct gyre__tls_span span;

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

/* ---- Its parts ---- */

/* Puts one of decode.h's errors into words. `part` is such as "the block at line 7". */
static int explain(int error, const contents *from, const char *part, const char *password,
                   char *why) {
    if (error == -EACCES) {
        return GYRE__TLS_REFUSE(error, why, "%s is encrypted, and %s", from->label,
                                password ? "the password is wrong" : "no password was given");
    }
    if (error == 0 || error == -ENOMEM) {
        return error;
    }
    return GYRE__TLS_REFUSE(
        -EBADMSG, why, "%s: OpenSSL cannot read %s: %s%s", from->label, part,
        gyre__tls_openssl_reason(),
        error == -ENOTSUP ? "; old ciphers need its legacy provider, which is not installed" : "");
}

/* Windows pads PKCS#12 files with zeros, and editors add a line break. */
static bool is_padding(span rest) {
    for (size_t i = 0; i < rest.len; i++) {
        if (rest.bytes[i] != '\0' && rest.bytes[i] != '\r' && rest.bytes[i] != '\n') {
            return false;
        }
    }
    return true;
}

static int read_der(contents *out, span all, const char *password, char *why) {
    span rest = all;
    int error;
    do {
        error = gyre__tls_decode_der(out, &rest, password);
    } while (error == 0 && !is_padding(rest));
    if (error == -ENOMSG && rest.len == all.len) {
        return GYRE__TLS_REFUSE(-EBADMSG, why,
                                "%s is damaged, or has no certificate or private key as PEM (in "
                                "ASCII or UTF-8, not UTF-16), DER, PKCS#7 or PKCS#12",
                                out->label);
    }
    if (error == -ENOMSG) {
        return GYRE__TLS_REFUSE(-EBADMSG, why, "%s: its last %zu bytes are damaged or cut short",
                                out->label, rest.len);
    }
    return explain(error, out, "it", password, why);
}

struct lines {
    span rest;
    span line;     /* the latest, with its line break and without a byte order mark */
    size_t number; /* of that line */
};

static bool next_line(struct lines *lines) {
    const unsigned char *bytes = lines->rest.bytes;
    size_t len = 0, most = lines->rest.len;
    while (len < most && bytes[len] != '\n' && bytes[len] != '\r') {
        len++;
    }
    while (len < most && bytes[len] == '\r') { /* converting twice gives CR CR LF */
        len++;
    }
    len += len < most && bytes[len] == '\n';
    size_t mark = len >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    lines->line = (span){bytes + mark, len - mark};
    lines->rest = (span){bytes + len, most - len};
    lines->number++;
    return len > 0;
}

/* OpenSSL takes a damaged block for text between blocks, so they are found here, where either of a
 * block's two marker lines gives it away. Others, such as EC PARAMETERS, are of no use to gyre. */
static bool has_marker(span line) {
    static const char *const labels[] = {
        "CERTIFICATE", "PRIVATE KEY", "X509 CRL", "PKCS7", "SIGNED DATA", "CMS", "PKCS12",
    };
    const unsigned char *end = line.bytes + line.len;
    for (size_t i = 0; i < sizeof labels / sizeof *labels; i++) {
        size_t len = strlen(labels[i]);
        for (const unsigned char *at = line.bytes;
             (at = memmem(at, (size_t)(end - at), labels[i], len));) {
            at += len;
            /* Word processors and blogs turn the hyphens into dashes, from U+2000 on. */
            if (end - at >= 2 && (memcmp(at, "--", 2) == 0 || memcmp(at, "\xe2\x80", 2) == 0)) {
                return true;
            }
        }
    }
    return false;
}

static bool has_text(span line, const char *text) {
    return memmem(line.bytes, line.len, text, strlen(text)) != NULL;
}

static bool has_two_markers(span line) {
    return has_text(line, "-BEGIN") && has_text(line, "-END");
}

static size_t indentation(span line) {
    size_t len = 0;
    while (len < line.len && (line.bytes[len] == ' ' || line.bytes[len] == '\t')) {
        len++;
    }
    return len;
}

/* Passes over lines that are commented out. */
static bool next_marker(struct lines *lines) {
    while (next_line(lines)) {
        if (has_marker(lines->line) && lines->line.bytes[indentation(lines->line)] != '#') {
            return true;
        }
    }
    return false;
}

static int read_pem(contents *out, span all, const char *password, char *why) {
    const unsigned char *zero = memchr(all.bytes, '\0', all.len);
    if (zero && !is_padding((span){zero, all.len - (size_t)(zero - all.bytes)})) {
        return GYRE__TLS_REFUSE(-EBADMSG, why, "%s mixes PEM with UTF-16 or binary data",
                                out->label);
    }
    int error = 0;
    for (struct lines lines = {.rest = all}; error == 0 && next_marker(&lines);) {
        char part[48];
        (void)snprintf(part, sizeof part, "the block at line %zu", lines.number);
        if (indentation(lines.line) > 0) {
            return GYRE__TLS_REFUSE(-EBADMSG, why, "%s: %s is indented", out->label, part);
        }
        span block = lines.line;
        if (block.bytes[block.len - 1] == '\r') {
            return GYRE__TLS_REFUSE(-EBADMSG, why, "%s: %s ends its lines with CR, not LF or CRLF",
                                    out->label, part);
        }
        (void)next_marker(&lines);
        if (has_two_markers(block) || has_two_markers(lines.line)) {
            return GYRE__TLS_REFUSE(-EBADMSG, why, "%s: %s lacks line breaks", out->label, part);
        }
        block.len = (size_t)(lines.rest.bytes - block.bytes);
        error = explain(gyre__tls_decode_pem(out, block, password), out, part, password, why);
    }
    return error;
}

static int read_bytes(contents *out, const void *bytes, size_t len, const char *password,
                      char *why) {
    if (len == 0) {
        return GYRE__TLS_REFUSE(-EBADMSG, why, "%s is empty", out->label);
    }
    const span all = {bytes, len};
    return (has_marker(all) ? read_pem : read_der)(out, all, password, why);
}

/* ---- Sources ---- */

/* A long path is cut at its start, so that the file's name and the cause both fit. */
static void make_label(contents *out, const char *path, const char *role) {
    if (!path) {
        (void)snprintf(out->label, sizeof out->label, "the %s in memory", role);
        return;
    }
    size_t len = strlen(path), cut = len > MAX_PATH_SHOWN ? len - MAX_PATH_SHOWN : 0;
    (void)snprintf(out->label, sizeof out->label, "the %s file '%s%s'", role, cut > 0 ? "..." : "",
                   path + cut);
}

int gyre__tls_source_read(contents *out, const gyre_tls_source *source, const char *role,
                          char *why) {
    *out = (contents){.certs = sk_X509_new_null(), .crls = sk_X509_CRL_new_null()};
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

void gyre__tls_contents_clear(contents *all) {
    sk_X509_pop_free(all->certs, X509_free);
    sk_X509_CRL_pop_free(all->crls, X509_CRL_free);
    EVP_PKEY_free(all->key);
}
