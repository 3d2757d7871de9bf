/* However a PEM file is damaged, a marker line is refused or handed to the decoder, never skipped.
 * OpenSSL's decoders are slow and fuzzed elsewhere, so they are replaced here. */
#include "fuzz.h"
#include "tls/decode.h"

#include <errno.h>

static const unsigned char *covered; /* the end of the latest block */

/* Each line that names a certificate's block must be commented out. */
static void check_skipped(const unsigned char *end) {
    const unsigned char *at = covered;
    while ((at = memmem(at, (size_t)(end - at), "CERTIFICATE--", strlen("CERTIFICATE--")))) {
        const unsigned char *start = at++;
        while (start > covered && start[-1] != '\n' && start[-1] != '\r') {
            start--;
        }
        must(memchr(start, '#', (size_t)(at - start)));
    }
}

int gyre__tls_decode_pem(struct gyre__tls_contents *out, struct gyre__tls_span block,
                         const char *password) {
    (void)out;
    (void)password;
    must(block.len > 0 && block.bytes >= covered);
    check_skipped(block.bytes);
    covered = block.bytes + block.len;
    return block.bytes[block.len - 1] == '!' ? -EBADMSG : 0;
}

/* An object is a length, and that many bytes. */
int gyre__tls_decode_der(struct gyre__tls_contents *out, struct gyre__tls_span *der,
                         const char *password) {
    (void)out;
    (void)password;
    size_t size = 1u + der->bytes[0];
    if (size > der->len) {
        return -ENOMSG;
    }
    *der = (struct gyre__tls_span){der->bytes + size, der->len - size};
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct gyre__tls_contents contents;
    char why[GYRE_TLS_WHY_SIZE] = "";
    covered = data;
    const gyre_tls_source source = {.bytes = data, .len = size};
    int error = gyre__tls_source_read(&contents, &source, "CA", why);
    gyre__tls_contents_clear(&contents);
    must(error == 0 ? why[0] == '\0' : error == -EBADMSG && why[0] != '\0');
    if (error == 0) {
        must(covered <= data + size);
        check_skipped(data + size);
    }
    return 0;
}
