#include "layer.h"
#include "info.h"
#include "why.h"

#include <errno.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_HELD = 128 * 1024, /* see `held` */
};

static const char stalled[] = "the peer stalled within a handshake message";

enum phase {
    AWAITING_PEER, /* no whole record has come */
    HANDSHAKING,
    OPEN,
    SHUT_DOWN, /* close_notify has been sent; reading goes on */
};

/* A layer's state. A server has none until the client's first record is whole. */
struct stream {
    gyre_layer *layer;
    struct gyre__tls_settings *settings;
    SSL *ssl;
    enum phase phase;
    const unsigned char *input; /* lent by on_input, and not yet read by OpenSSL */
    size_t input_left;
    /* Output that waits because OpenSSL cannot write in the middle of a message from the peer,
     * such as a ticket that spans several records. */
    BIO *held;
    gyre_tls_info *info;
};

/* ---- The wire: OpenSSL reads the loop's buffers, and no write is refused ---- */

/* It never reports EOF, after which OpenSSL would refuse to send the reply that is still owed. */
static int wire_read(BIO *wire, char *out, size_t size, size_t *got) {
    struct stream *stream = BIO_get_data(wire);
    *got = size < stream->input_left ? size : stream->input_left;
    if (*got == 0) {
        BIO_set_retry_read(wire);
        return 0;
    }
    BIO_clear_retry_flags(wire);
    memcpy(out, stream->input, *got);
    stream->input += *got;
    stream->input_left -= *got;
    return 1;
}

static int wire_write(BIO *wire, const char *bytes, size_t len, size_t *taken) {
    const struct stream *stream = BIO_get_data(wire);
    if (stream->phase != SHUT_DOWN) {
        gyre_layer_send(stream->layer, bytes, len);
    }
    *taken = len;
    return 1;
}

static long wire_control(BIO *wire, int command, long number, void *pointer) {
    (void)wire;
    (void)number;
    (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

BIO_METHOD *gyre__tls_wire_new(void) {
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "gyre layer");
    if (method) {
        BIO_meth_set_read_ex(method, wire_read);
        BIO_meth_set_write_ex(method, wire_write);
        BIO_meth_set_ctrl(method, wire_control);
    }
    return method;
}

/* ---- Failures ---- */

/* The queue is the thread's, and what another user left there would be taken for our failure. */
static void forget_errors(void) {
    if (ERR_peek_error() != 0) {
        ERR_clear_error();
    }
}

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

static int explain(SSL *ssl, char *why) {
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

/* OpenSSL has written its alert by now, and the connection sends that before it ends. */
static void fail(const struct stream *stream) {
    char why[GYRE_TLS_WHY_SIZE];
    int error = explain(stream->ssl, why);
    gyre_layer_fail(stream->layer, error, why);
}

static void fail_for_memory(gyre_layer *layer) {
    ERR_clear_error();
    gyre_layer_fail(layer, -ENOMEM, "out of memory");
}

/* ---- The handshake ---- */

/* Returns NULL after failing the layer. */
static struct stream *begin(gyre_layer *layer) {
    gyre_tls *tls = layer->filter->context;
    struct stream *stream = malloc(sizeof *stream);
    if (!stream) {
        fail_for_memory(layer);
        return NULL;
    }
    *stream = (struct stream){layer, gyre__tls_retain_settings(tls), .phase = AWAITING_PEER};
    layer->state = stream;
    stream->ssl = SSL_new(stream->settings->ssl_ctx);
    BIO *wire =
        stream->ssl && SSL_set_app_data(stream->ssl, layer->conn) ? BIO_new(tls->wire) : NULL;
    if (!wire) {
        fail_for_memory(layer);
        return NULL;
    }
    BIO_set_data(wire, stream);
    SSL_set_bio(stream->ssl, wire, wire);
    (tls->client ? SSL_set_connect_state : SSL_set_accept_state)(stream->ssl);
    return stream;
}

static void shake_hands(struct stream *stream) {
    int result = SSL_do_handshake(stream->ssl);
    if (result == 1) {
        stream->phase = OPEN;
        gyre_layer_ready(stream->layer);
    } else if (SSL_get_error(stream->ssl, result) != SSL_ERROR_WANT_READ) {
        fail(stream);
    }
}

static void on_start(gyre_layer *layer) {
    const gyre_tls *tls = layer->filter->context;
    if (!tls->client) {
        return;
    }
    forget_errors();
    struct stream *stream = begin(layer);
    if (!stream) {
        return;
    }
    gyre_address peer = {0};
    (void)gyre_conn_peer_address(&peer, layer->conn); /* only for choosing a session */
    char why[GYRE_TLS_WHY_SIZE];
    int error = gyre__tls_settings_aim(stream->settings, stream->ssl, layer->host, &peer, why);
    if (error < 0) {
        ERR_clear_error();
        gyre_layer_fail(layer, error, why);
    } else {
        shake_hands(stream);
    }
}

/* ---- Output ---- */

static void hold(struct stream *stream, const void *bytes, size_t len) {
    if (!stream->held) {
        stream->held = BIO_new(BIO_s_mem());
    }
    if (!stream->held || BIO_write(stream->held, bytes, (int)len) <= 0) {
        fail_for_memory(stream->layer);
    } else if (BIO_ctrl_pending(stream->held) > MAX_HELD) {
        gyre_layer_fail(stream->layer, -EPROTO, stalled);
    }
}

static void seal(const struct stream *stream, const void *bytes, size_t len) {
    size_t written;
    if (!SSL_write_ex(stream->ssl, bytes, len, &written)) {
        fail(stream);
    }
}

/* A key update that we owe counts as a handshake too, but a write completes that one. */
static bool can_write(const struct stream *stream) {
    return !SSL_in_init(stream->ssl) || !SSL_want_read(stream->ssl);
}

static void release_held(struct stream *stream) {
    char *bytes;
    size_t len = (size_t)BIO_get_mem_data(stream->held, &bytes);
    seal(stream, bytes, len);
    BIO_free(stream->held);
    stream->held = NULL;
}

static void on_output(gyre_layer *layer, const void *bytes, size_t len) {
    struct stream *stream = layer->state;
    if (len == 0) {
        return;
    }
    forget_errors();
    if (can_write(stream)) {
        seal(stream, bytes, len);
    } else {
        hold(stream, bytes, len);
    }
}

/* Within a message from the peer OpenSSL sends no close_notify, and the peer will see as much. */
static void on_shutdown(gyre_layer *layer) {
    struct stream *stream = layer->state;
    if (stream->held) {
        gyre_layer_fail(layer, -EPROTO, stalled);
        return;
    }
    (void)SSL_shutdown(stream->ssl);
    forget_errors();
    stream->phase = SHUT_DOWN;
}

/* ---- Input ---- */

static bool has_heard(const struct stream *stream) {
    return stream && stream->phase != AWAITING_PEER;
}

static bool begins_like_tls(const unsigned char *bytes, size_t len) {
    return (bytes[0] == SSL3_RT_HANDSHAKE || bytes[0] == SSL3_RT_ALERT) &&
           (len < 2 || bytes[1] == SSL3_VERSION_MAJOR);
}

/* The size of the first record, or 0 until it is whole. One that is too long is not waited for,
 * since OpenSSL refuses it by its header. */
static size_t first_record(const unsigned char *bytes, size_t len) {
    if (len < SSL3_RT_HEADER_LENGTH) {
        return 0;
    }
    size_t body = (size_t)(bytes[3] << 8 | bytes[4]);
    size_t size = SSL3_RT_HEADER_LENGTH + (body > SSL3_RT_MAX_ENCRYPTED_LENGTH ? 0 : body);
    return size <= len ? size : 0;
}

static void open_record(struct stream *stream) {
    unsigned char plain[SSL3_RT_MAX_PLAIN_LENGTH];
    size_t len;
    int result = SSL_read_ex(stream->ssl, plain, sizeof plain, &len);
    int status = result == 1 ? SSL_ERROR_NONE : SSL_get_error(stream->ssl, result);
    if (status != SSL_ERROR_NONE && status != SSL_ERROR_WANT_READ &&
        status != SSL_ERROR_ZERO_RETURN) {
        fail(stream);
        return;
    }
    if (stream->held && can_write(stream)) {
        release_held(stream);
    }
    if (status == SSL_ERROR_NONE) {
        gyre_layer_deliver(stream->layer, plain, len);
    } else if (status == SSL_ERROR_ZERO_RETURN) {
        gyre_layer_end_input(stream->layer, true);
    }
}

/* OpenSSL gets one whole record at a time. So the connection can push back before the next, and
 * keeps a partial one under its own limits, where OpenSSL would hold 17 KB for a single byte, and
 * some 70 KB for the first. */
static size_t on_input(gyre_layer *layer, const void *bytes, size_t len) {
    struct stream *stream = layer->state;
    if (!has_heard(stream) && !begins_like_tls(bytes, len)) {
        gyre_layer_fail(layer, -EPROTO, "not TLS: the peer speaks plain text or another protocol");
        return 0;
    }
    size_t size = first_record(bytes, len);
    if (size == 0) {
        return 0;
    }
    forget_errors();
    stream = stream ? stream : begin(layer);
    if (!stream) {
        return 0;
    }
    stream->input = bytes;
    stream->input_left = size;
    if (stream->phase >= OPEN) {
        open_record(stream);
    } else {
        stream->phase = HANDSHAKING;
        shake_hands(stream);
    }
    stream->input_left = 0;
    return size;
}

static void on_eof(gyre_layer *layer, size_t left) {
    const struct stream *stream = layer->state;
    if (stream && stream->phase >= OPEN) {
        gyre_layer_end_input(layer, false);
    } else if (left == 0 && !has_heard(stream)) {
        gyre_layer_fail(layer, -ENODATA, "the peer closed without a word of TLS");
    } else {
        gyre_layer_fail(layer, -ECONNABORTED, "the peer closed during the TLS handshake");
    }
}

static void on_stop(gyre_layer *layer) {
    struct stream *stream = layer->state;
    if (stream) {
        SSL_free(stream->ssl);
        BIO_free(stream->held);
        gyre__tls_settings_release(stream->settings);
        free(stream->info);
        free(stream);
    }
}

gyre_filter gyre__tls_filter_for(gyre_tls *tls) {
    return (gyre_filter){
        .name = "tls",
        .context = tls,
        .on_start = on_start,
        .on_input = on_input,
        .on_eof = on_eof,
        .on_output = on_output,
        .on_shutdown = on_shutdown,
        .on_stop = on_stop,
    };
}

/* ---- Facts ---- */

static struct stream *stream_of(const gyre_conn *conn) {
    const gyre_layer *layer = gyre_conn_layer(conn, "tls");
    return layer && layer->filter->on_stop == on_stop ? layer->state : NULL;
}

int gyre_tls_conn_info(const gyre_tls_info **out, const gyre_conn *conn) {
    struct stream *stream = stream_of(conn);
    if (!stream || stream->phase < OPEN) {
        return -ENOTCONN;
    }
    if (!stream->info) {
        stream->info = gyre__tls_info_new(stream->ssl);
    }
    if (!stream->info) {
        ERR_clear_error();
        return -ENOMEM;
    }
    *out = stream->info;
    return 0;
}

SSL *gyre_tls_conn_ssl(const gyre_conn *conn) {
    const struct stream *stream = stream_of(conn);
    return stream ? stream->ssl : NULL;
}
