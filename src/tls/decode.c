#include "decode.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/proverr.h>
#include <openssl/provider.h>
#include <string.h>

typedef struct gyre__tls_contents contents;
typedef struct gyre__tls_span span;

/* Decodes the start of `*der` as one format, and moves past it. -ENOMSG: it is not that format. */
typedef int decode_fn(contents *out, span *der, const char *password);

static void move_to(span *der, const unsigned char *next) {
    der->len -= (size_t)(next - der->bytes);
    der->bytes = next;
}

static int decode_any(decode_fn *const *formats, contents *out, span *der, const char *password) {
    int error = -ENOMSG;
    for (; error == -ENOMSG && *formats; formats++) {
        ERR_clear_error();
        error = (*formats)(out, der, password);
    }
    return error;
}

static int decode_all(decode_fn *const *formats, contents *out, span der, const char *password) {
    int error;
    do {
        error = decode_any(formats, out, &der, password);
    } while (error == 0 && der.len > 0);
    return error == -ENOMSG ? -EBADMSG : error;
}

/* ---- Formats without encryption ---- */

/* It may be followed by the uses for which it is trusted, as in a TRUSTED CERTIFICATE block. */
static int decode_cert(contents *out, span *der, const char *password) {
    (void)password;
    const unsigned char *next = der->bytes;
    X509 *cert = d2i_X509_AUX(NULL, &next, (long)der->len);
    if (!cert) {
        next = der->bytes;
        cert = d2i_X509(NULL, &next, (long)der->len);
    }
    if (!cert) {
        return -ENOMSG;
    }
    move_to(der, next);
    bool added = X509_add_cert(out->certs, cert, X509_ADD_FLAG_UP_REF);
    X509_free(cert);
    return added ? 0 : -ENOMEM;
}

static bool add_crl(contents *out, X509_CRL *crl) {
    return sk_X509_CRL_push(out->crls, crl) > 0 && X509_CRL_up_ref(crl);
}

static int decode_crl(contents *out, span *der, const char *password) {
    (void)password;
    const unsigned char *next = der->bytes;
    X509_CRL *crl = d2i_X509_CRL(NULL, &next, (long)der->len);
    if (!crl) {
        return -ENOMSG;
    }
    move_to(der, next);
    bool added = add_crl(out, crl);
    X509_CRL_free(crl);
    return added ? 0 : -ENOMEM;
}

static int decode_pkcs7(contents *out, span *der, const char *password) {
    (void)password;
    const unsigned char *next = der->bytes;
    PKCS7 *bundle = d2i_PKCS7(NULL, &next, (long)der->len);
    if (!bundle) {
        return -ENOMSG;
    }
    if (!PKCS7_type_is_signed(bundle) || !bundle->d.sign) {
        PKCS7_free(bundle);
        ERR_raise(ERR_LIB_PKCS7, PKCS7_R_WRONG_CONTENT_TYPE);
        return -EBADMSG;
    }
    move_to(der, next);
    bool added = X509_add_certs(out->certs, bundle->d.sign->cert, X509_ADD_FLAG_UP_REF);
    for (int i = 0; added && i < sk_X509_CRL_num(bundle->d.sign->crl); i++) {
        added = add_crl(out, sk_X509_CRL_value(bundle->d.sign->crl, i));
    }
    PKCS7_free(bundle);
    return added ? 0 : -ENOMEM;
}

static void add_key(contents *out, EVP_PKEY *key) {
    if (out->key_count++ == 0) {
        out->key = key;
    } else {
        EVP_PKEY_free(key);
    }
}

static int decode_key(contents *out, span *der, const char *password) {
    (void)password;
    const unsigned char *next = der->bytes;
    EVP_PKEY *key = d2i_AutoPrivateKey(NULL, &next, (long)der->len);
    if (!key) {
        return -ENOMSG;
    }
    move_to(der, next);
    add_key(out, key);
    return 0;
}

/* ---- Encrypted formats ---- */

/* Writes what `locked` holds into `plain`, as DER. */
typedef bool decrypt_fn(BIO *plain, void *locked, const char *password);

/* One wrong password in 256 gives valid padding, and then what it decrypts cannot be decoded. */
static bool password_was_wrong(void) {
    unsigned long first = ERR_peek_error(), last = ERR_peek_last_error();
    return (ERR_GET_LIB(first) == ERR_LIB_PROV && ERR_GET_REASON(first) == PROV_R_BAD_DECRYPT) ||
           (ERR_GET_LIB(first) == ERR_LIB_PKCS12 &&
            ERR_GET_REASON(first) == PKCS12_R_MAC_VERIFY_FAILURE) ||
           (ERR_GET_LIB(last) == ERR_LIB_PKCS12 && ERR_GET_REASON(last) == PKCS12_R_DECODE_ERROR);
}

static int try_password(BIO *plain, decrypt_fn *decrypt, void *locked, const char *password) {
    ERR_clear_error();
    (void)BIO_reset(plain);
    return decrypt(plain, locked, password) ? 0 : password_was_wrong() ? -EACCES : -EBADMSG;
}

/* Old ciphers such as RC2 are loaded into a library context of their own, which is this thread's
 * default for one call. Only bytes come out of it, so no handshake can reach those ciphers. */
static int try_with_legacy(BIO *plain, decrypt_fn *decrypt, void *locked, const char *password) {
    OSSL_LIB_CTX *library = OSSL_LIB_CTX_new();
    (void)ERR_set_mark();
    OSSL_PROVIDER *usual = library ? OSSL_PROVIDER_load(library, "default") : NULL;
    OSSL_PROVIDER *legacy = usual ? OSSL_PROVIDER_load(library, "legacy") : NULL;
    (void)ERR_pop_to_mark();
    int error = usual ? -ENOTSUP : -ENOMEM;
    if (legacy) {
        OSSL_LIB_CTX *before = OSSL_LIB_CTX_set0_default(library);
        error = try_password(plain, decrypt, locked, password);
        (void)OSSL_LIB_CTX_set0_default(before);
        (void)OSSL_PROVIDER_unload(legacy);
    }
    if (usual) {
        (void)OSSL_PROVIDER_unload(usual);
    }
    OSSL_LIB_CTX_free(library);
    return error;
}

static int unlock_with(contents *out, decrypt_fn *decrypt, void *locked, const char *password) {
    BIO *plain = BIO_new(BIO_s_mem()); /* which wipes its memory when freed */
    int error = plain ? try_password(plain, decrypt, locked, password) : -ENOMEM;
    if (error == -EBADMSG) {
        error = try_with_legacy(plain, decrypt, locked, password);
    }
    char *bytes;
    size_t len = error == 0 ? (size_t)BIO_get_mem_data(plain, &bytes) : 0;
    if (len > 0) {
        decode_fn *const formats[] = {decode_cert, decode_key, NULL};
        error = decode_all(formats, out, (span){(const unsigned char *)bytes, len}, NULL);
    }
    BIO_free(plain);
    return error;
}

/* A file with an empty password counts as not encrypted, so it loads whatever password is given. */
static int unlock(contents *out, decrypt_fn *decrypt, void *locked, const char *password) {
    int error = password && *password ? unlock_with(out, decrypt, locked, password) : -EACCES;
    return error == -EACCES ? unlock_with(out, decrypt, locked, "") : error;
}

static bool decrypt_pkcs12(BIO *plain, void *bundle, const char *password) {
    EVP_PKEY *key = NULL;
    X509 *leaf = NULL;
    STACK_OF(X509) *others = NULL;
    if (!PKCS12_parse(bundle, password, &key, &leaf, &others)) {
        return false;
    }
    bool written = !leaf || i2d_X509_bio(plain, leaf);
    for (int i = 0; written && i < sk_X509_num(others); i++) {
        written = i2d_X509_bio(plain, sk_X509_value(others, i));
    }
    written = written && (!key || i2d_PKCS8PrivateKeyInfo_bio(plain, key));
    EVP_PKEY_free(key);
    X509_free(leaf);
    sk_X509_pop_free(others, X509_free);
    return written;
}

static int decode_pkcs12(contents *out, span *der, const char *password) {
    const unsigned char *next = der->bytes;
    PKCS12 *bundle = d2i_PKCS12(NULL, &next, (long)der->len);
    if (!bundle) {
        return -ENOMSG;
    }
    move_to(der, next);
    int error = unlock(out, decrypt_pkcs12, bundle, password);
    PKCS12_free(bundle);
    return error;
}

static bool decrypt_pkcs8(BIO *plain, void *locked, const char *password) {
    PKCS8_PRIV_KEY_INFO *key = PKCS8_decrypt(locked, password, (int)strlen(password));
    bool written = key && i2d_PKCS8_PRIV_KEY_INFO_bio(plain, key);
    PKCS8_PRIV_KEY_INFO_free(key);
    return written;
}

static int decode_pkcs8(contents *out, span *der, const char *password) {
    const unsigned char *next = der->bytes;
    X509_SIG *locked = d2i_X509_SIG(NULL, &next, (long)der->len);
    if (!locked) {
        return -ENOMSG;
    }
    move_to(der, next);
    int error = unlock(out, decrypt_pkcs8, locked, password);
    X509_SIG_free(locked);
    return error;
}

int gyre__tls_decode_der(contents *out, span *der, const char *password) {
    decode_fn *const formats[] = {
        decode_cert, decode_crl, decode_pkcs7, decode_pkcs12, decode_pkcs8, decode_key, NULL,
    };
    return decode_any(formats, out, der, password);
}

/* ---- PEM ---- */

struct block {
    char *label, *header;
    unsigned char *der;
    long len;
    EVP_CIPHER_INFO cipher; /* from a header such as "DEK-Info: AES-128-CBC,..." */
};

static int give_password(char *out, int size, int writing, void *data) {
    (void)writing;
    const char *const *password = data;
    size_t len = strnlen(*password, (size_t)size);
    memcpy(out, *password, len);
    return (int)len;
}

/* What a wrong password gives when its padding happens to be valid is no DER. */
static bool check_decrypted(const unsigned char *der, long len) {
    const unsigned char *next = der;
    ASN1_TYPE *value = d2i_ASN1_TYPE(NULL, &next, len);
    bool is_der = value && ASN1_TYPE_get(value) == V_ASN1_SEQUENCE && next == der + len;
    ASN1_TYPE_free(value);
    if (!is_der) {
        ERR_clear_error();
        ERR_raise(ERR_LIB_PROV, PROV_R_BAD_DECRYPT);
    }
    return is_der;
}

/* OpenSSL decrypts in place, and another password may have to be tried. */
static bool decrypt_block(BIO *plain, void *locked, const char *password) {
    struct block *block = locked;
    long len = block->len;
    unsigned char *copy = OPENSSL_memdup(block->der, (size_t)len);
    bool written = copy && PEM_do_header(&block->cipher, copy, &len, give_password, &password) &&
                   check_decrypted(copy, len) && BIO_write(plain, copy, (int)len) == len;
    OPENSSL_clear_free(copy, (size_t)block->len);
    return written;
}

/* Given the text, OpenSSL also finds keys that a provider keeps, such as those in a TPM. */
static int decode_key_text(contents *out, BIO *text) {
    const char *no_password = "";
    (void)BIO_reset(text);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(text, NULL, give_password, &no_password);
    if (key) {
        add_key(out, key);
    }
    return key ? 0 : -EBADMSG;
}

static int decode_block(contents *out, struct block *block, BIO *text, const char *password) {
    const span der = {block->der, (size_t)block->len};
    if (block->cipher.cipher) {
        return unlock(out, decrypt_block, block, password);
    }
    if (strcmp(block->label, PEM_STRING_PKCS8) == 0) {
        return decode_all((decode_fn *const[]){decode_pkcs8, NULL}, out, der, password);
    }
    if (strstr(block->label, PEM_STRING_PKCS8INF)) {
        return decode_key_text(out, text);
    }
    if (strcmp(block->label, PEM_STRING_X509_CRL) == 0) {
        return decode_all((decode_fn *const[]){decode_crl, NULL}, out, der, NULL);
    }
    if (strcmp(block->label, "PKCS12") == 0) { /* as GnuTLS's certtool writes it */
        return decode_all((decode_fn *const[]){decode_pkcs12, NULL}, out, der, password);
    }
    /* Windows' certificate services label a PKCS#7 chain CERTIFICATE. */
    return decode_all((decode_fn *const[]){decode_pkcs7, decode_cert, NULL}, out, der, NULL);
}

int gyre__tls_decode_pem(contents *out, span block_text, const char *password) {
    BIO *text = BIO_new_mem_buf(block_text.bytes, (int)block_text.len);
    if (!text) {
        return -ENOMEM;
    }
    struct block block = {0};
    ERR_clear_error();
    int error = -EBADMSG;
    if (PEM_read_bio(text, &block.label, &block.header, &block.der, &block.len)) {
        if (PEM_get_EVP_CIPHER_INFO(block.header, &block.cipher)) {
            error = decode_block(out, &block, text, password);
        }
        OPENSSL_free(block.label);
        OPENSSL_free(block.header);
        OPENSSL_clear_free(block.der, (size_t)block.len);
    }
    BIO_free(text);
    return error;
}
