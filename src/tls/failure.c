#include "failure.h"
#include "why.h"

#include <errno.h>
#include <openssl/err.h>

static int explain_refusal(SSL *ssl, char *why) {
    long result = SSL_get_verify_result(ssl);
    const char *peer = SSL_is_server(ssl) ? "client" : "server";
    const char *expected = X509_VERIFY_PARAM_get0_host(SSL_get0_param(ssl), 0);
    if (result == X509_V_ERR_HOSTNAME_MISMATCH && expected) {
        return GYRE__TLS_REFUSE(-EACCES, why,
                                "the %s's certificate was refused: hostname mismatch; its subject "
                                "alternative names do not include %s",
                                peer, expected);
    }
    return GYRE__TLS_REFUSE(-EACCES, why, "the %s's certificate was refused: %s", peer,
                            X509_verify_cert_error_string(result));
}

static bool lacks_memory(unsigned long entry) {
    return ERR_GET_REASON(entry) == ERR_R_MALLOC_FAILURE;
}

/* Empties the queue, and returns its most telling entry: a lack of memory, or else the first from
 * the protocol's own code, or else the first. */
static unsigned long take_cause(void) {
    unsigned long cause = ERR_get_error();
    for (unsigned long next; (next = ERR_get_error()) != 0;) {
        bool is_better = ERR_GET_LIB(next) == ERR_LIB_SSL && ERR_GET_LIB(cause) != ERR_LIB_SSL;
        if (lacks_memory(next) || (is_better && !lacks_memory(cause))) {
            cause = next;
        }
    }
    return cause;
}

int gyre__tls_explain_failure(SSL *ssl, char *why) {
    unsigned long cause = take_cause();
    int reason = ERR_GET_LIB(cause) == ERR_LIB_SSL ? ERR_GET_REASON(cause) : 0;
    const char *words = ERR_reason_error_string(cause);
    words = words ? words : "for no known reason";
    if (lacks_memory(cause)) {
        return GYRE__TLS_REFUSE(-ENOMEM, why, "out of memory");
    }
    if (reason == SSL_R_CERTIFICATE_VERIFY_FAILED) {
        return explain_refusal(ssl, why);
    }
    if (reason == SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE) {
        return GYRE__TLS_REFUSE(-EACCES, why, "the client showed no certificate");
    }
    if (reason >= SSL_AD_REASON_OFFSET && reason <= SSL_AD_REASON_OFFSET + UINT8_MAX) {
        return GYRE__TLS_REFUSE(-ECONNREFUSED, why, "the peer sent an alert: %s", words);
    }
    if ((SSL_get_shutdown(ssl) & SSL_RECEIVED_SHUTDOWN) && cause == 0) {
        return GYRE__TLS_REFUSE(-ECONNABORTED, why, "the peer closed during the TLS handshake");
    }
    return GYRE__TLS_REFUSE(-EPROTO, why, "TLS failed: %s", words);
}
