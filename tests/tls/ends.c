#include "tls/ends.h"

#include <errno.h>
#include <openssl/err.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Keeps what fits of the bytes that follow `*received`. */
static void note_text(char text[256], size_t *received, const void *bytes, size_t len) {
    if (*received < 255) {
        memcpy(text + *received, bytes, lesser(len, 255 - *received));
    }
    *received += len;
}

/* ---- gyre's end ---- */

struct end *end_of(const gyre_conn *conn) {
    return gyre_conn_context(conn);
}

static void note_open(gyre_conn *conn) {
    end_of(conn)->conn = conn;
}

static void note_ready(gyre_conn *conn) {
    end_of(conn)->readies++;
}

size_t end_receive(gyre_conn *conn, const void *bytes, size_t len) {
    struct end *end = end_of(conn);
    require(end->readies > 0 && end->eofs == 0);
    note_text(end->text, &end->received, bytes, len);
    return len;
}

size_t end_echo(gyre_conn *conn, const void *bytes, size_t len) {
    require_ok(gyre_conn_write(conn, bytes, len));
    return end_receive(conn, bytes, len);
}

void end_note_eof(gyre_conn *conn) {
    end_of(conn)->eofs++;
}

static void note_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    struct end *end = end_of(conn);
    const char *failure = gyre_conn_failure(conn);
    end->conn = NULL;
    end->closes++;
    end->reason = reason;
    end->error = error;
    (void)snprintf(end->failure, sizeof end->failure, "%s", failure ? failure : "");
}

gyre_conn_options end_options(struct end *end, gyre_tls *tls, gyre_conn_options options) {
    *end = (struct end){0};
    options.context = end;
    options.filters[GYRE_MAX_FILTERS - 1] = gyre_tls_filter(tls);
    options.on_open = options.on_open ? options.on_open : note_open;
    options.on_ready = options.on_ready ? options.on_ready : note_ready;
    options.on_data = options.on_data ? options.on_data : end_receive;
    options.on_close = options.on_close ? options.on_close : note_close;
    return options;
}

int adopt_end(struct end *end, gyre_loop *loop, gyre_tls *tls, gyre_conn_options options) {
    int ends[2];
    socket_pair(ends, TCP);
    options = end_options(end, tls, options);
    require_ok(gyre_conn_adopt(&end->conn, loop, ends[0], &options));
    return ends[1];
}

void end_say(const struct end *end, const char *text) {
    require_ok(gyre_conn_write(end->conn, text, strlen(text)));
}

const gyre_tls_info *end_info(const struct end *end) {
    const gyre_tls_info *info;
    require(end->conn && gyre_tls_conn_info(&info, end->conn) == 0);
    return info;
}

void expect_ending(gyre_loop *loop, const struct end *end, gyre_close_reason reason) {
    STEP_UNTIL(loop, end->closes > 0);
    assert_int_equal(end->closes, 1);
    if (end->reason != reason) {
        fail_msg("expected %s, got %s (%d): %s", gyre_close_reason_name(reason),
                 gyre_close_reason_name(end->reason), end->error, end->failure);
    }
}

void expect_failure(gyre_loop *loop, const struct end *end, int error, const char *cause) {
    expect_ending(loop, end, GYRE_CLOSE_FILTER);
    if (end->error != error || !strstr(end->failure, cause)) {
        fail_msg("expected %d and \"%s\", got %d and \"%s\"", error, cause, end->error,
                 end->failure);
    }
    assert_int_equal(ERR_peek_error(), 0);
}

/* ---- A link ---- */

void link_open(struct link *link, gyre_tls *server) {
    *link = (struct link){.loop = new_loop(GYRE_CLOCK_VIRTUAL)};
    gyre_conn_options options =
        end_options(&link->server, server, (gyre_conn_options){.on_data = end_echo});
    gyre_listener *listener;
    require_ok(gyre_listen(&listener, link->loop, "127.0.0.1:0", &options, NULL));
    link->port = gyre_listener_port(listener);
}

void link_close(struct link *link, gyre_tls **server, gyre_tls **client) {
    gyre_loop_free(link->loop);
    gyre_tls_free(*server);
    gyre_tls_free(*client);
    link->loop = NULL;
    *server = *client = NULL;
}

bool link_call(struct link *link, gyre_tls *client, const char *host) {
    if (link->client.conn) {
        gyre_conn_close(link->client.conn);
        expect_ending(link->loop, &link->client, GYRE_CLOSE_DONE);
        expect_ending(link->loop, &link->server, GYRE_CLOSE_DONE);
    }
    link->server = (struct end){0};
    char address[64];
    (void)snprintf(address, sizeof address, "%s:%d", host, link->port);
    gyre_conn_options options = end_options(&link->client, client, (gyre_conn_options){0});
    require_ok(gyre_connect(&link->client.conn, link->loop, address, &options));
    require(!link->name || gyre_tls_conn_set_name(link->client.conn, link->name) == 0);
    end_say(&link->client, "hello");
    STEP_UNTIL(link->loop, strcmp(link->client.text, "hello") == 0 ||
                               (link->client.closes > 0 && link->server.closes > 0));
    require(link->client.received == link->server.received);
    return link->client.received > 0;
}

/* ---- OpenSSL's end ---- */

void remote_open(struct remote *remote, int fd, bool server, int version) {
    static SSL_CTX *ssl_ctx;
    if (!ssl_ctx) {
        ssl_ctx = SSL_CTX_new(TLS_method());
        require(ssl_ctx && use_x25519(ssl_ctx, NULL) == 0);
    }
    SSL *ssl = SSL_new(ssl_ctx);
    require(ssl);
    *remote = (struct remote){.ssl = ssl, .fd = fd};
    require(SSL_set_max_proto_version(ssl, version));
    require(!server || SSL_use_cert_and_key(ssl, test_leaf()->x509, test_leaf()->key, NULL, 1));
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    (server ? SSL_set_accept_state : SSL_set_connect_state)(ssl);
}

void remote_close(struct remote *remote) {
    SSL_free(remote->ssl);
    require_ok(close(remote->fd));
}

void remote_write(struct remote *remote, const void *bytes, size_t len) {
    if (len == 0) {
        (void)SSL_do_handshake(remote->ssl);
    } else {
        require(SSL_write(remote->ssl, bytes, (int)len) == (int)len);
    }
}

size_t remote_send(struct remote *remote, size_t max) {
    BIO *output = SSL_get_wbio(remote->ssl);
    char *bytes, gone[4096];
    size_t waiting = (size_t)BIO_get_mem_data(output, &bytes);
    ssize_t sent = lesser(waiting, max) == 0
                       ? 0
                       : send(remote->fd, bytes, lesser(waiting, max), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && remote->socket_error == 0) {
        remote->socket_error = errno;
    }
    while (sent > 0) {
        sent -= BIO_read(output, gone, (int)lesser((size_t)sent, sizeof gone));
    }
    return BIO_ctrl_pending(output);
}

void remote_receive(struct remote *remote) {
    char bytes[16 * KIB];
    ssize_t got;
    while ((got = recv(remote->fd, bytes, sizeof bytes, MSG_DONTWAIT)) > 0) {
        require(BIO_write(SSL_get_rbio(remote->ssl), bytes, (int)got) == got);
    }
    remote->saw_fin |= got == 0;
    if (got < 0 && errno != EAGAIN && remote->socket_error == 0) {
        remote->socket_error = errno;
    }
    for (size_t len; remote->alert == 0 && SSL_read_ex(remote->ssl, bytes, sizeof bytes, &len);) {
        note_text(remote->text, &remote->received, bytes, len);
    }
    if (remote->alert == 0) {
        remote->alert = ERR_GET_REASON(ERR_peek_last_error());
        remote->saw_close_notify =
            remote->alert == 0 && SSL_get_shutdown(remote->ssl) & SSL_RECEIVED_SHUTDOWN;
    }
    ERR_clear_error();
}
