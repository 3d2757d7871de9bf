#include "why.h"

#include <openssl/err.h>
#include <stdarg.h>
#include <stdio.h>

void gyre__tls_say(char *why, const char *format, ...) {
    va_list values;
    va_start(values, format);
    (void)vsnprintf(why, GYRE_TLS_WHY_SIZE, format, values);
    va_end(values);
    for (char *each = why; *each; each++) {
        if ((unsigned char)*each < ' ' || *each == '\x7f') {
            *each = '?';
        }
    }
}

const char *gyre__tls_openssl_reason(void) {
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    return reason ? reason : "OpenSSL failed without giving a reason";
}
