#include "layer.h"
#include "failure.h"
#include "info.h"
#include "why.h"

#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_HELD = 128 * 1024, /* see `held` */
};

static const char stalled[] = "the peer stalled within a handshake message";
static const char gave_up[] = "the peer closed during the TLS handshake";

enum phase {
    AWAITING_PEER, /* no whole record has come */
    HANDSHAKING,
    OPEN,
    SHUT_DOWN, /* close_notify has been sent; reading goes on */
};

/* A layer's state. A server has none until the client's first record is whole. A client that
 * was given a name has one before it starts, with nothing else in it. */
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
    size_t tickets_owed;          /* by a server; see send_tickets */
    char *name;                   /* from gyre_tls_conn_set_name, or NULL */
    struct gyre__tls_offer offer; /* by a client */
};

static gyre_tls *tls_of(const gyre_layer *layer) {
    return layer->filter->context;
}

/* NULL without memory. */
static struct stream *need_stream(gyre_layer *layer) {
    if (!layer->state) {
        struct stream *stream = malloc(sizeof *stream);
        if (stream) {
            *stream = (struct stream){.layer = layer, .phase = AWAITING_PEER};
        }
        layer->state = stream;
    }
    return layer->state;
}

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

/* Only the first outcome counts. */
static void settle_offer(struct stream *stream, enum gyre__tls_outcome outcome) {
    if (stream->offer.is_pending) {
        gyre__tls_sessions_settle(&tls_of(stream->layer)->sessions, &stream->offer, outcome);
    }
}

/* OpenSSL has written its alert by now, and the connection sends that before it ends. */
static void fail(struct stream *stream) {
    char why[GYRE_TLS_WHY_SIZE];
    int error = gyre__tls_explain_failure(stream->ssl, why);
    if (error == -ECONNREFUSED || error == -EPROTO) {
        settle_offer(stream, GYRE__TLS_OFFER_REFUSED);
    }
    gyre_layer_fail(stream->layer, error, why);
}

static void fail_for_memory(gyre_layer *layer) {
    ERR_clear_error();
    gyre_layer_fail(layer, -ENOMEM, "out of memory");
}

/* ---- The handshake ---- */

/* Returns NULL after failing the layer. */
static struct stream *begin(gyre_layer *layer) {
    gyre_tls *tls = tls_of(layer);
    struct stream *stream = need_stream(layer);
    if (!stream) {
        fail_for_memory(layer);
        return NULL;
    }
    stream->settings = gyre__tls_retain_settings(tls);
    stream->ssl = SSL_new(stream->settings->ssl_ctx);
    BIO *wire =
        stream->ssl && SSL_set_app_data(stream->ssl, layer->conn) ? BIO_new(tls->wire) : NULL;
    if (!wire) {
        fail_for_memory(layer);
        return NULL;
    }
    BIO_set_data(wire, stream);
    SSL_set_bio(stream->ssl, wire, wire);
    if (tls->client) {
        SSL_set_connect_state(stream->ssl);
    } else {
        SSL_set_accept_state(stream->ssl);
        stream->tickets_owed = SSL_get_num_tickets(stream->ssl);
        (void)SSL_set_num_tickets(stream->ssl, 0);
    }
    return stream;
}

static void shake_hands(struct stream *stream) {
    int result = SSL_do_handshake(stream->ssl);
    if (result == 1) {
        stream->phase = OPEN;
        if (SSL_version(stream->ssl) < TLS1_3_VERSION) {
            stream->tickets_owed = 0; /* it was part of the handshake */
        }
        /* A server may still refuse a resumed session, until it sends data. */
        if (!SSL_session_reused(stream->ssl)) {
            settle_offer(stream, GYRE__TLS_OFFER_HARMLESS);
        }
        gyre_layer_ready(stream->layer);
    } else if (SSL_get_error(stream->ssl, result) != SSL_ERROR_WANT_READ) {
        fail(stream);
    }
}

/* An address is verified, but never sent as a server name (RFC 6066, section 3). */
static bool expect_name(SSL *ssl, char *name) {
    X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
    if (gyre__tls_name_is_ip(name)) {
        return X509_VERIFY_PARAM_set1_ip_asc(checks, name);
    }
    return X509_VERIFY_PARAM_set1_host(checks, name, 0) && SSL_set_tlsext_host_name(ssl, name);
}

static bool offer_session(struct stream *stream, const char *name) {
    gyre_address peer = {0};
    (void)gyre_conn_peer_address(&peer, stream->layer->conn); /* without one, the port is 0 */
    const struct gyre__tls_target target = {name, stream->layer->host, gyre_address_port(&peer)};
    return gyre__tls_sessions_offer(&stream->offer, &tls_of(stream->layer)->sessions, stream->ssl,
                                    &stream->settings->trust.digest, &target);
}

static void on_start(gyre_layer *layer) {
    if (!tls_of(layer)->client) {
        return;
    }
    forget_errors();
    struct stream *stream = begin(layer);
    if (!stream) {
        return;
    }
    char dialled[GYRE__TLS_NAME_SIZE] = "";
    char *name = stream->name ? stream->name : stream->settings->name;
    if (name[0] == '\0' && layer->host && gyre__tls_name_of_host(dialled, layer->host)) {
        name = dialled;
    }
    if (name[0] == '\0' && SSL_get_verify_mode(stream->ssl) != SSL_VERIFY_NONE) {
        gyre_layer_fail(layer, -EINVAL,
                        "there is no host name to verify the server by; set `name`, or call "
                        "gyre_tls_conn_set_name");
    } else if ((name[0] != '\0' && !expect_name(stream->ssl, name)) ||
               !offer_session(stream, name)) {
        fail_for_memory(layer);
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

/* A client that never reads, such as a log shipper, would leave a TLS 1.3 ticket unread. Its close
 * would then be a reset, which destroys what it has sent and we have yet to read. So tickets wait
 * for something that we send anyway. Returns false if OpenSSL fails. */
static bool send_tickets(struct stream *stream) {
    if (stream->tickets_owed == 0) {
        return true;
    }
    if (SSL_do_handshake(stream->ssl) != 1) { /* OpenSSL wants a key update that we owe first */
        return false;
    }
    for (; stream->tickets_owed > 0; stream->tickets_owed--) {
        (void)SSL_new_session_ticket(stream->ssl);
    }
    if (SSL_do_handshake(stream->ssl) != 1) {
        return false;
    }
    /* That made a read buffer too, which OpenSSL would keep until the peer next speaks. */
    (void)SSL_free_buffers(stream->ssl);
    return true;
}

static void seal(struct stream *stream, const void *bytes, size_t len) {
    size_t written;
    if (!send_tickets(stream) || !SSL_write_ex(stream->ssl, bytes, len, &written)) {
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
    forget_errors();
    if (can_write(stream) && !send_tickets(stream)) {
        fail(stream);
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

/* A client cannot finish without hearing from us first. So one that hung up while its hello waited
 * in line is not worth a signature. */
static bool is_abandoned_hello(const gyre_layer *layer, const unsigned char *record, size_t size) {
    struct pollfd probe = {.fd = gyre_conn_fd(layer->conn), .events = POLLRDHUP};
    return size > SSL3_RT_HEADER_LENGTH && record[0] == SSL3_RT_HANDSHAKE &&
           record[SSL3_RT_HEADER_LENGTH] == SSL3_MT_CLIENT_HELLO && poll(&probe, 1, 0) == 1;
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
    if (status != SSL_ERROR_WANT_READ) {
        settle_offer(stream, GYRE__TLS_OFFER_RESUMED);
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
    if (!stream && is_abandoned_hello(layer, bytes, size)) {
        gyre_layer_fail(layer, -ECONNABORTED, gave_up);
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
        gyre_layer_fail(layer, -ECONNABORTED, gave_up);
    }
}

static void on_stop(gyre_layer *layer) {
    struct stream *stream = layer->state;
    if (stream) {
        settle_offer(stream,
                     stream->phase < OPEN ? GYRE__TLS_OFFER_CUT_SHORT : GYRE__TLS_OFFER_RESUMED);
        SSL_free(stream->ssl);
        BIO_free(stream->held);
        gyre__tls_settings_release(stream->settings);
        free(stream->info);
        free(stream->name);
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

/* ---- Calls on a connection ---- */

static gyre_layer *layer_of(const gyre_conn *conn) {
    gyre_layer *layer = gyre_conn_layer(conn, "tls");
    return layer && layer->filter->on_stop == on_stop ? layer : NULL;
}

static struct stream *stream_of(const gyre_conn *conn) {
    const gyre_layer *layer = layer_of(conn);
    return layer ? layer->state : NULL;
}

int gyre_tls_conn_set_name(gyre_conn *conn, const char *name) {
    gyre_layer *layer = layer_of(conn);
    char host[GYRE__TLS_NAME_SIZE];
    if (!layer || !tls_of(layer)->client) {
        return -ENOPROTOOPT;
    }
    if (!name || !gyre__tls_name_of_host(host, name)) {
        gyre__explain("name must be a host name or an IP address");
        return -EINVAL;
    }
    struct stream *stream = need_stream(layer);
    if (stream && stream->settings) {
        return -EALREADY;
    }
    char *copy = stream ? malloc(strlen(host) + 1) : NULL;
    if (!copy) {
        return -ENOMEM;
    }
    free(stream->name);
    stream->name = memcpy(copy, host, strlen(host) + 1);
    return 0;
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
