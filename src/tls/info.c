#include "info.h"

#include <arpa/inet.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>

/* Strings, one after another, each with its terminator. */
struct text {
    BIO *bytes;
    size_t count;
    bool failed;
};

static void put(struct text *text, const char *string) {
    text->failed |= string[0] != '\0' && BIO_puts(text->bytes, string) <= 0;
}

static void put_escaped(struct text *text, const void *bytes, size_t len) {
    for (const unsigned char *each = bytes; len > 0; each++, len--) {
        bool plain = *each >= ' ' && *each <= '~' && *each != '\\';
        char shown[4];
        (void)snprintf(shown, sizeof shown, plain ? "%c" : "\\%02X", *each);
        put(text, shown);
    }
}

static void end_string(struct text *text) {
    text->failed |= BIO_write(text->bytes, "", 1) != 1;
    text->count++;
}

static void put_fingerprint(struct text *text, const X509 *cert) {
    unsigned char digest[SHA256_DIGEST_LENGTH] = {0};
    text->failed |= !X509_digest(cert, EVP_sha256(), digest, NULL);
    for (size_t i = 0; i < sizeof digest; i++) {
        char digits[3];
        (void)snprintf(digits, sizeof digits, "%02x", digest[i]);
        put(text, digits);
    }
    end_string(text);
}

static void put_name(struct text *text, const GENERAL_NAME *name) {
    int type;
    const ASN1_STRING *value = GENERAL_NAME_get0_value(name, &type);
    if (type != GEN_DNS && type != GEN_URI && type != GEN_EMAIL && type != GEN_IPADD) {
        return;
    }
    const unsigned char *bytes = ASN1_STRING_get0_data(value);
    size_t len = (size_t)ASN1_STRING_length(value);
    char address[INET6_ADDRSTRLEN];
    if (type != GEN_IPADD) {
        put(text, type == GEN_DNS ? "DNS:" : type == GEN_URI ? "URI:" : "email:");
        put_escaped(text, bytes, len);
        end_string(text);
    } else if (len == sizeof(struct in_addr) || len == sizeof(struct in6_addr)) {
        int family = len == sizeof(struct in_addr) ? AF_INET : AF_INET6;
        put(text, "IP:");
        put(text, inet_ntop(family, bytes, address, sizeof address));
        end_string(text);
    }
}

static void put_peer(struct text *text, const X509 *cert) {
    text->failed |=
        X509_NAME_print_ex(text->bytes, X509_get_subject_name(cert), 0, XN_FLAG_RFC2253) < 0;
    end_string(text);
    put_fingerprint(text, cert);
    int critical; /* -1 if there is no such extension */
    GENERAL_NAMES *names = X509_get_ext_d2i(cert, NID_subject_alt_name, &critical, NULL);
    text->failed |= !names && critical != -1;
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        put_name(text, sk_GENERAL_NAME_value(names, i));
    }
    GENERAL_NAMES_free(names);
}

enum place {
    ALPN,
    SERVER_NAME,
    PEER_SUBJECT,
    PEER_FINGERPRINT,
    PEER_NAMES,
};

static void put_all(struct text *text, const SSL *ssl) {
    const unsigned char *alpn;
    unsigned alpn_len;
    SSL_get0_alpn_selected(ssl, &alpn, &alpn_len);
    put_escaped(text, alpn, alpn_len);
    end_string(text);

    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    put_escaped(text, name, name ? strlen(name) : 0);
    end_string(text);

    if (SSL_get0_peer_certificate(ssl)) {
        put_peer(text, SSL_get0_peer_certificate(ssl));
    }
}

static gyre_tls_info *pack(const struct text *text, const SSL *ssl) {
    char *bytes;
    size_t len = (size_t)BIO_get_mem_data(text->bytes, &bytes);
    struct {
        gyre_tls_info info;
        const char *strings[]; /* by place, then NULL, then their bytes */
    } *block = calloc(1, sizeof *block + (text->count + 1) * sizeof(char *) + len);
    if (!block) {
        return NULL;
    }
    const char **strings = block->strings;
    const char *next = memcpy(&strings[text->count + 1], bytes, len);
    for (size_t i = 0; i < text->count; i++, next += strlen(next) + 1) {
        strings[i] = i > SERVER_NAME || next[0] != '\0' ? next : NULL;
    }
    block->info = (gyre_tls_info){
        .version = SSL_get_version(ssl),
        .cipher = SSL_CIPHER_standard_name(SSL_get_current_cipher(ssl)),
        .alpn = strings[ALPN],
        .server_name = strings[SERVER_NAME],
        .resumed = SSL_session_reused(ssl),
    };
    if (text->count >= PEER_NAMES) {
        block->info.peer_subject = strings[PEER_SUBJECT];
        block->info.peer_fingerprint = strings[PEER_FINGERPRINT];
        block->info.peer_names = &strings[PEER_NAMES];
    }
    return &block->info;
}

gyre_tls_info *gyre__tls_info_new(const SSL *ssl) {
    struct text text = {.bytes = BIO_new(BIO_s_mem())};
    if (!text.bytes) {
        return NULL;
    }
    put_all(&text, ssl);
    gyre_tls_info *info = text.failed ? NULL : pack(&text, ssl);
    BIO_free(text.bytes);
    return info;
}
