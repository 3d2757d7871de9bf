/* A WebSocket echo server on wslay. Usage: websocket ADDRESS [CERT-AND-KEY-FILE]
 *
 * A connection starts with the options for HTTP, and the upgrade swaps in those for WebSocket. The
 * read timeout is the heartbeat. SIGTERM starts the closing handshake with every client.
 *
 * The request is parsed by http-parser, or by llhttp with -DHAVE_LLHTTP. Any page in a browser may
 * connect, so check the Origin header in note_header before you trust a cookie. */
#include <gyre/gyre.h>
#include <gyre/tls.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <wslay/wslay.h>

#ifdef HAVE_LLHTTP
#include <llhttp.h>
typedef llhttp_t http_parser;
typedef llhttp_settings_t http_parser_settings;
#else
#include <http_parser.h>
#endif

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#ifndef HEARTBEAT
#define HEARTBEAT GYRE_SEC(30) /* of silence before a ping, and as long again for an answer */
#endif
#define UPGRADE_TIMEOUT GYRE_SEC(10)
#define DRAIN_TIMEOUT GYRE_SEC(10)
#define MAX_CONNECTIONS 10000
#define MAX_REQUEST ((size_t)16 * 1024)
#define MAX_MESSAGE ((size_t)1024 * 1024)
#define MAX_FRAGMENTS 16384 /* of one message: wslay allocates for each, however small */

#define KEY_LEN 24 /* 16 bytes in base64 */

/* A header's name or value, which may come in pieces. One that does not fit is cut, and is then
 * still longer than any that matters here. */
struct text {
    char bytes[64];
    size_t len;
};

struct request {
    http_parser parser;
    size_t size;
    struct text name, value, key;
    bool in_value, complete;
    bool has_host, wants_websocket, has_version;
};

struct client {
    gyre_conn *conn;
    struct request request;
    wslay_event_context_ptr wslay; /* from the upgrade on */
    const uint8_t *input;          /* what on_data has lent, and wslay has yet to take */
    size_t input_len;
    size_t fragments;
    bool pinged; /* and nothing has arrived since */
};

/* ---- wslay's callbacks ---- */

static ssize_t take_input(wslay_event_context_ptr wslay, uint8_t *into, size_t room, int flags,
                          void *data) {
    (void)flags;
    struct client *client = data;
    size_t len = client->input_len < room ? client->input_len : room;
    if (len == 0) {
        wslay_event_set_error(wslay, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    memcpy(into, client->input, len);
    client->input += len;
    client->input_len -= len;
    return (ssize_t)len;
}

/* gyre stops reading while the output is congested, which bounds a client that never reads. */
static ssize_t give_output(wslay_event_context_ptr wslay, const uint8_t *bytes, size_t len,
                           int flags, void *data) {
    (void)flags;
    if (gyre_conn_write(((struct client *)data)->conn, bytes, len) < 0) {
        wslay_event_set_error(wslay, WSLAY_ERR_CALLBACK_FAILURE);
        return -1;
    }
    return (ssize_t)len;
}

/* Takes what a call that queues a frame has returned. wslay lets a Close overtake whatever it has
 * queued, so nothing is left there. gyre still sends the turn's writes together. */
static void send_queued(struct client *client, int error) {
    bool is_closing = error == WSLAY_ERR_NO_MORE_MSG;
    if ((error < 0 && !is_closing) || wslay_event_send(client->wslay) < 0) {
        gyre_conn_abort(client->conn);
    }
}

static void on_frame(wslay_event_context_ptr wslay,
                     const struct wslay_event_on_frame_recv_start_arg *frame, void *data) {
    struct client *client = data;
    if (wslay_is_ctrl_frame(frame->opcode)) {
        return;
    }
    client->fragments = frame->opcode == WSLAY_CONTINUATION_FRAME ? client->fragments + 1 : 1;
    if (client->fragments > MAX_FRAGMENTS) {
        wslay_event_shutdown_read(wslay);
        send_queued(client, wslay_event_queue_close(wslay, WSLAY_CODE_MESSAGE_TOO_BIG, NULL, 0));
    }
}

/* For a ping or a Close, wslay has already queued the answer. */
static void on_message(wslay_event_context_ptr wslay,
                       const struct wslay_event_on_msg_recv_arg *message, void *client) {
    struct wslay_event_msg echo = {message->opcode, message->msg, message->msg_length};
    send_queued(client, wslay_is_ctrl_frame(echo.opcode) ? 0 : wslay_event_queue_msg(wslay, &echo));
}

/* ---- The connection, after the upgrade ---- */

/* wslay stops reading at the peer's Close or at a mistake, and queues our Close for either. */
static size_t on_frames(gyre_conn *conn, const void *bytes, size_t len) {
    struct client *client = gyre_conn_data(conn);
    client->pinged = false;
    client->input = bytes;
    client->input_len = len;
    int error = wslay_event_recv(client->wslay);
    send_queued(client, error == WSLAY_ERR_NOMEM ? error : 0);
    if (!wslay_event_want_read(client->wslay)) {
        gyre_conn_close(conn);
    }
    return len;
}

static bool on_timeout(gyre_conn *conn, gyre_timeout which) {
    struct client *client = gyre_conn_data(conn);
    if (which != GYRE_TIMEOUT_READ) {
        return false;
    }
    if (client->pinged) {
        return false;
    }
    client->pinged = true;
    struct wslay_event_msg ping = {.opcode = WSLAY_PING};
    send_queued(client, wslay_event_queue_msg(client->wslay, &ping));
    return true;
}

static void on_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)reason, (void)error;
    struct client *client = gyre_conn_data(conn);
    if (client) {
        wslay_event_context_free(client->wslay);
        free(client);
    }
}

static const gyre_conn_options websocket_options = {
    .on_data = on_frames,
    .on_timeout = on_timeout,
    .on_close = on_close,
    .read_timeout = HEARTBEAT,
};

/* ---- The HTTP parser's callbacks ---- */

static void append(struct text *text, const char *bytes, size_t len) {
    size_t room = sizeof text->bytes - 1 - text->len;
    len = len < room ? len : room;
    memcpy(text->bytes + text->len, bytes, len);
    text->len += len;
    text->bytes[text->len] = '\0';
}

static bool is(const struct text *text, const char *other) {
    return strcasecmp(text->bytes, other) == 0;
}

static void note_header(struct request *request) {
    struct text *value = &request->value;
    while (value->len > 0 && strchr(" \t", value->bytes[value->len - 1])) {
        value->bytes[--value->len] = '\0';
    }
    if (is(&request->name, "Host")) {
        request->has_host = true;
    } else if (is(&request->name, "Upgrade")) {
        request->wants_websocket = is(value, "websocket");
    } else if (is(&request->name, "Sec-WebSocket-Version")) {
        request->has_version = is(value, "13");
    } else if (is(&request->name, "Sec-WebSocket-Key")) {
        request->key = *value;
    }
    request->name = request->value = (struct text){0};
    request->in_value = false;
}

static int on_header_name(http_parser *parser, const char *bytes, size_t len) {
    struct request *request = parser->data;
    if (request->in_value) {
        note_header(request);
    }
    append(&request->name, bytes, len);
    return 0;
}

static int on_header_value(http_parser *parser, const char *bytes, size_t len) {
    struct request *request = parser->data;
    request->in_value = true;
    append(&request->value, bytes, len);
    return 0;
}

static int on_headers_complete(http_parser *parser) {
    struct request *request = parser->data;
    note_header(request);
    request->wants_websocket &= parser->upgrade != 0; /* Connection names Upgrade too */
    request->complete = true;
    return 2; /* to both parsers: stop here, for another protocol follows */
}

static const http_parser_settings parser_settings = {
    .on_header_field = on_header_name,
    .on_header_value = on_header_value,
    .on_headers_complete = on_headers_complete,
};

#ifdef HAVE_LLHTTP

static void start_parser(http_parser *parser) {
    llhttp_init(parser, HTTP_REQUEST, &parser_settings);
}

/* Returns what is wrong, or else NULL, with `*len` cut to the bytes that belong to the request. */
static const char *parse(http_parser *parser, const char *bytes, size_t *len) {
    llhttp_errno_t error = llhttp_execute(parser, bytes, *len);
    if (error == HPE_PAUSED_UPGRADE) {
        *len = (size_t)(llhttp_get_error_pos(parser) - bytes);
        return NULL;
    }
    return error == HPE_OK ? NULL : llhttp_get_error_reason(parser);
}

#else

static void start_parser(http_parser *parser) {
    http_parser_init(parser, HTTP_REQUEST);
}

static const char *parse(http_parser *parser, const char *bytes, size_t *len) {
    *len = http_parser_execute(parser, &parser_settings, bytes, *len);
    enum http_errno error = HTTP_PARSER_ERRNO(parser);
    return error == HPE_OK ? NULL : http_errno_description(error);
}

#endif

/* ---- The upgrade ---- */

/* `status` may have header lines after it. */
static void refuse(gyre_conn *conn, const char *status, const char *why) {
    char reply[512];
    (void)snprintf(reply, sizeof reply,
                   "HTTP/1.1 %s\r\nConnection: close\r\nContent-Type: text/plain\r\n"
                   "Content-Length: %zu\r\n\r\n%s\n",
                   status, strlen(why) + 1, why);
    (gyre_conn_write(conn, reply, strlen(reply)) < 0 ? gyre_conn_abort : gyre_conn_close)(conn);
}

static bool is_key(const struct text *key) {
    unsigned char decoded[KEY_LEN];
    return key->len == KEY_LEN && strcspn(key->bytes, "=") == KEY_LEN - 2 &&
           EVP_DecodeBlock(decoded, (const unsigned char *)key->bytes, KEY_LEN) > 0;
}

static void upgrade(struct client *client) {
    static const struct wslay_event_callbacks callbacks = {
        .recv_callback = take_input,
        .send_callback = give_output,
        .on_frame_recv_start_callback = on_frame,
        .on_msg_recv_callback = on_message,
    };
    char salted[128];
    (void)snprintf(salted, sizeof salted, "%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11",
                   client->request.key.bytes);
    unsigned char digest[SHA_DIGEST_LENGTH];
    wslay_event_context_ptr wslay;
    if (!SHA1((const unsigned char *)salted, strlen(salted), digest) ||
        wslay_event_context_server_init(&wslay, &callbacks, client) < 0) {
        refuse(client->conn, "503 Service Unavailable", "out of memory");
        return;
    }
    client->wslay = wslay;
    wslay_event_config_set_max_recv_msg_length(wslay, MAX_MESSAGE);

    unsigned char accept[32];
    EVP_EncodeBlock(accept, digest, sizeof digest);
    char reply[256];
    (void)snprintf(reply, sizeof reply,
                   "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n"
                   "Upgrade: websocket\r\nSec-WebSocket-Accept: %s\r\n\r\n",
                   (const char *)accept);
    if (gyre_conn_write(client->conn, reply, strlen(reply)) < 0 ||
        gyre_conn_set_options(client->conn, &websocket_options) < 0) {
        gyre_conn_abort(client->conn);
    }
}

static void answer(struct client *client) {
    const struct request *request = &client->request;
    const http_parser *parser = &request->parser;
    if (!request->wants_websocket || !request->has_version) {
        refuse(client->conn,
               "426 Upgrade Required\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
               "Sec-WebSocket-Version: 13",
               "this server speaks only WebSocket, version 13");
    } else if (parser->method != HTTP_GET || parser->http_major != 1 || parser->http_minor == 0 ||
               !request->has_host) {
        refuse(client->conn, "400 Bad Request", "the upgrade needs GET, HTTP/1.1 and a Host");
    } else if (!is_key(&request->key)) {
        refuse(client->conn, "400 Bad Request", "Sec-WebSocket-Key must be 16 bytes in base64");
    } else {
        upgrade(client);
    }
}

/* Frames that came right behind the request are left unconsumed, and go to on_frames. */
static size_t on_request(gyre_conn *conn, const void *bytes, size_t len) {
    struct client *client = gyre_conn_data(conn);
    struct request *request = &client->request;
    size_t room = MAX_REQUEST - request->size;
    len = len < room ? len : room;
    const char *fault = parse(&request->parser, bytes, &len);
    request->size += len;
    if (request->complete) {
        answer(client);
    } else if (fault) {
        refuse(conn, "400 Bad Request", fault);
    } else if (request->size == MAX_REQUEST) {
        refuse(conn, "431 Request Header Fields Too Large", "the request must fit in 16 KiB");
    }
    return len;
}

static void on_ready(gyre_conn *conn) {
    struct client *client = calloc(1, sizeof *client);
    if (!client) {
        gyre_conn_abort(conn);
        return;
    }
    client->conn = conn;
    start_parser(&client->request.parser);
    client->request.parser.data = &client->request;
    gyre_conn_set_data(conn, client);
}

/* ---- Starting and stopping ---- */

/* on_frames closes the connection when the client's Close comes back. */
static void on_draining(gyre_conn *conn) {
    struct client *client = gyre_conn_data(conn);
    if (client->wslay) {
        send_queued(client, wslay_event_queue_close(client->wslay, WSLAY_CODE_GOING_AWAY, NULL, 0));
    } else {
        refuse(conn, "503 Service Unavailable", "the server is stopping");
    }
}

static void on_signal(gyre_loop *loop, int number, void *listener) {
    (void)loop, (void)number;
    gyre_listener_drain(listener, DRAIN_TIMEOUT);
}

static void check(int error, const char *what) {
    if (error < 0) {
        (void)fprintf(stderr, "cannot %s: %s\n", what, gyre_strerror(error));
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv) {
    if (argc < 2 || argc > 3 || argv[1][0] == '-') {
        (void)fputs("usage: websocket ADDRESS [CERT-AND-KEY-FILE], such as 127.0.0.1:8080\n",
                    stderr);
        return EXIT_FAILURE;
    }
    gyre_tls *tls = NULL;
    char why[GYRE_TLS_WHY_SIZE];
    if (argc == 3 &&
        gyre_tls_new(&tls, &(gyre_tls_options){.cert.path = argv[2], .alpn = "http/1.1"}, why) <
            0) {
        (void)fprintf(stderr, "%s\n", why);
        return EXIT_FAILURE;
    }
    gyre_loop *loop;
    check(gyre_loop_new(&loop, NULL), "make a loop");

    gyre_conn_options conn = {
        .on_ready = on_ready,
        .on_data = on_request,
        .on_close = on_close,
        .filters = {gyre_tls_filter(tls)},
        .deadline = UPGRADE_TIMEOUT,
    };
    gyre_listen_options options = {.on_draining = on_draining, .max_connections = MAX_CONNECTIONS};
    gyre_listener *listener;
    check(gyre_listen(&listener, loop, argv[1], &conn, &options), "listen");
    check(gyre_signal_start(NULL, loop, SIGTERM, on_signal, listener), "watch SIGTERM");
    check(gyre_signal_start(NULL, loop, SIGINT, on_signal, listener), "watch SIGINT");
    printf("port %d\n", gyre_listener_port(listener));
    (void)fflush(stdout);

    check(gyre_loop_run(loop), "run");
    gyre_loop_free(loop);
    gyre_tls_free(tls);
    return EXIT_SUCCESS;
}
