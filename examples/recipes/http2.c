/* An HTTP/2 server on nghttp2. Usage: http2 ADDRESS [CERT-AND-KEY-FILE]
 *
 * With a certificate, clients choose HTTP/2 by ALPN; without one they need prior knowledge.
 * GET / answers "hello", and GET /bytes/N sends N bytes. SIGTERM sends GOAWAY and drains.
 *
 * nghttp2 does no I/O. Every event only tells it something and asks for a flush, and the flush
 * writes its frames until the connection is congested. nghttp2 asks for a body a frame at a time,
 * when the peer's window is open and the last frame was taken, so no body is ever buffered. */
#include <gyre/gyre.h>
#include <gyre/tls.h>
#include <nghttp2/nghttp2.h>

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifndef HEARTBEAT
#define HEARTBEAT GYRE_SEC(30) /* of silence, before a PING or, with no stream open, a GOAWAY */
#endif
#define LAST_REQUESTS GYRE_SEC(1) /* in a drain, for the requests that are already on their way */
#define DRAIN_TIMEOUT GYRE_SEC(10)
#define MAX_CONNECTIONS 10000
#define MAX_STREAMS 100
#define MAX_QUEUED_FRAMES 500 /* past this many unsent, the peer's input waits */
#define PAUSE_FOR_QUEUE 2     /* a bit of its own, so that no other pause ends it */

enum resource {
    MISSING,
    HELLO,
    BYTES,
};

struct stream {
    struct stream *next, **link; /* nghttp2_session_del does not report the streams still open */
    enum resource resource;
    bool is_get, is_head;
    uint64_t length, sent; /* of the body */
};

struct client {
    gyre_conn *conn;
    nghttp2_session *session;
    struct stream *streams;
    bool pinged; /* and nothing has arrived since */
    bool at_eof;
};

static const char hello[] = "hello\n";

/* ---- Requests and responses ---- */

static bool equals(const uint8_t *text, size_t len, const char *other) {
    return len == strlen(other) && memcmp(text, other, len) == 0;
}

static void route(struct stream *stream, const char *path) {
    size_t len = strcspn(path, "?");
    static const char bytes[] = "/bytes/";
    if (len == 1 && path[0] == '/') {
        stream->resource = HELLO;
        stream->length = strlen(hello);
    } else if (strncmp(path, bytes, strlen(bytes)) == 0) {
        size_t digits = strspn(path + strlen(bytes), "0123456789");
        if (digits > 0 && digits <= 18 && strlen(bytes) + digits == len) {
            stream->resource = BYTES;
            stream->length = strtoull(path + strlen(bytes), NULL, 10);
        }
    }
}

static ssize_t read_body(nghttp2_session *session, int32_t id, uint8_t *into, size_t room,
                         uint32_t *flags, nghttp2_data_source *source, void *data) {
    (void)session, (void)id, (void)data;
    struct stream *stream = source->ptr;
    uint64_t left = stream->length - stream->sent;
    size_t len = left < room ? (size_t)left : room;
    if (stream->resource == HELLO) {
        memcpy(into, hello + stream->sent, len);
    } else {
        for (size_t i = 0; i < len; i++) {
            into[i] = (uint8_t)('a' + (stream->sent + i) % 26);
        }
    }
    stream->sent += len;
    if (len == left) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    }
    return (ssize_t)len;
}

static const char *date(void) {
    static _Thread_local char text[32];
    static _Thread_local time_t formatted;
    time_t now = time(NULL);
    struct tm parts;
    if (now != formatted && gmtime_r(&now, &parts)) {
        (void)strftime(text, sizeof text, "%a, %d %b %Y %H:%M:%S GMT", &parts);
        formatted = now;
    }
    return text;
}

/* nghttp2 copies the value, but not the name. */
static nghttp2_nv header(const char *name, const char *value) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
                        NGHTTP2_NV_FLAG_NO_COPY_NAME};
}

static int respond(nghttp2_session *session, int32_t id, struct stream *stream) {
    bool allowed = stream->is_get || stream->is_head;
    if (!allowed) {
        stream->length = 0;
    }
    char length[24];
    (void)snprintf(length, sizeof length, "%" PRIu64, stream->length);
    nghttp2_nv headers[] = {
        header(":status", !allowed                      ? "405"
                          : stream->resource == MISSING ? "404"
                                                        : "200"),
        header("date", date()),
        header("content-length", length),
        allowed ? header("content-type", "text/plain") : header("allow", "GET, HEAD"),
    };
    nghttp2_data_provider body = {.source.ptr = stream, .read_callback = read_body};
    return nghttp2_submit_response(session, id, headers, sizeof headers / sizeof *headers,
                                   stream->is_get && stream->length > 0 ? &body : NULL);
}

/* ---- nghttp2's callbacks ---- */

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *data) {
    struct client *client = data;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST) {
        return 0; /* trailers */
    }
    struct stream *stream = malloc(sizeof *stream);
    if (!stream) {
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE; /* resets this stream alone */
    }
    *stream = (struct stream){.next = client->streams, .link = &client->streams};
    if (stream->next) {
        stream->next->link = &stream->next;
    }
    client->streams = stream;
    gyre_conn_hold(client->conn); /* a reply is owed, so being cut short now is a reset */
    return nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, stream);
}

/* nghttp2 has checked the header, and ended its name and value with a zero byte. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
                     void *data) {
    (void)flags, (void)data;
    struct stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (stream && equals(name, name_len, ":path")) {
        route(stream, (const char *)value);
    } else if (stream && equals(name, name_len, ":method")) {
        stream->is_get = equals(value, value_len, "GET");
        stream->is_head = equals(value, value_len, "HEAD");
    }
    return 0;
}

/* A request is answered once it has ended. Its body, if it has one, is dropped. */
static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *data) {
    (void)data;
    if ((frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA) ||
        !(frame->hd.flags & NGHTTP2_FLAG_END_STREAM)) {
        return 0;
    }
    struct stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    return stream && respond(session, frame->hd.stream_id, stream) < 0
               ? NGHTTP2_ERR_CALLBACK_FAILURE
               : 0;
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t error, void *data) {
    (void)error;
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (stream) {
        *stream->link = stream->next;
        if (stream->next) {
            stream->next->link = stream->link;
        }
        free(stream);
        gyre_conn_release(((struct client *)data)->conn);
    }
    return 0;
}

/* After WOULDBLOCK nghttp2 keeps the frame, and on_drain follows. */
static ssize_t send_frame(nghttp2_session *session, const uint8_t *bytes, size_t len, int flags,
                          void *data) {
    (void)session, (void)flags;
    gyre_conn *conn = ((struct client *)data)->conn;
    int error = gyre_conn_congested(conn) ? -ENOBUFS : gyre_conn_write(conn, bytes, len);
    if (error < 0) {
        return error == -ENOBUFS ? NGHTTP2_ERR_WOULDBLOCK : NGHTTP2_ERR_CALLBACK_FAILURE;
    }
    return (ssize_t)len;
}

/* ---- gyre's callbacks ---- */

/* Reading goes on while a download congests the connection, so that other streams' input need not
 * wait for it. It stops only for a peer that lets its answers pile up. */
static void pace_input(struct client *client) {
    bool behind = nghttp2_session_get_outbound_queue_size(client->session) > MAX_QUEUED_FRAMES;
    (behind ? gyre_conn_add_pause : gyre_conn_remove_pause)(client->conn, PAUSE_FOR_QUEUE);
}

static void on_flush(gyre_conn *conn) {
    struct client *client = gyre_conn_data(conn);
    if (nghttp2_session_send(client->session) < 0) {
        gyre_conn_abort(conn);
    } else if (!nghttp2_session_want_write(client->session) &&
               (client->at_eof || !nghttp2_session_want_read(client->session))) {
        gyre_conn_close(conn);
    } else {
        pace_input(client);
    }
}

/* Takes what a call that submits a frame has returned. */
static void flush_or_abort(gyre_conn *conn, int error) {
    (error < 0 ? gyre_conn_abort : gyre_conn_flush_soon)(conn);
}

static int new_session(struct client *client) {
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS},
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1}, /* so no tree of closed streams is kept */
    };
    int error =
        nghttp2_session_server_new(&client->session, gyre_conn_context(client->conn), client);
    return error < 0 ? error
                     : nghttp2_submit_settings(client->session, NGHTTP2_FLAG_NONE, settings,
                                               sizeof settings / sizeof *settings);
}

/* The SETTINGS wait for the client's preface, and leave with the answer to it. */
static void on_ready(gyre_conn *conn) {
    struct client *client = calloc(1, sizeof *client);
    if (client) {
        client->conn = conn;
        gyre_conn_set_data(conn, client);
    }
    if (!client || new_session(client) < 0) {
        gyre_conn_abort(conn);
    }
}

/* Most mistakes of the peer are no error here: nghttp2 answers them with RST_STREAM or GOAWAY. */
static size_t on_data(gyre_conn *conn, const void *bytes, size_t len) {
    static const char not_http2[] = "HTTP/1.1 505 HTTP Version Not Supported\r\n"
                                    "Connection: close\r\n\r\n"
                                    "This server speaks only HTTP/2.\n";
    struct client *client = gyre_conn_data(conn);
    client->pinged = false;
    ssize_t result = nghttp2_session_mem_recv(client->session, bytes, len);
    if (result >= 0) {
        gyre_conn_flush_soon(conn);
    } else if (result == NGHTTP2_ERR_BAD_CLIENT_MAGIC &&
               gyre_conn_write(conn, not_http2, strlen(not_http2)) == 0) {
        gyre_conn_close(conn);
    } else {
        gyre_conn_abort(conn);
    }
    return len;
}

/* The peer still gets as much as its windows allow. */
static void on_eof(gyre_conn *conn) {
    ((struct client *)gyre_conn_data(conn))->at_eof = true;
    gyre_conn_flush_soon(conn);
}

static bool on_timeout(gyre_conn *conn, gyre_timeout which) {
    struct client *client = gyre_conn_data(conn);
    if (which != GYRE_TIMEOUT_READ || !client) {
        return false;
    }
    if (client->pinged) {
        return false;
    }
    client->pinged = true;
    flush_or_abort(conn,
                   client->streams
                       ? nghttp2_submit_ping(client->session, NGHTTP2_FLAG_NONE, NULL)
                       : nghttp2_session_terminate_session(client->session, NGHTTP2_NO_ERROR));
    return true;
}

static void refuse_new_streams(gyre_conn *conn, void *session) {
    int32_t last = nghttp2_session_get_last_proc_stream_id(session);
    flush_or_abort(
        conn, nghttp2_submit_goaway(session, NGHTTP2_FLAG_NONE, last, NGHTTP2_NO_ERROR, NULL, 0));
}

/* Two GOAWAYs, as RFC 9113 advises: the first asks for no more requests, and the second names the
 * last that will be answered. Once that one is, nghttp2 wants neither to read nor to write. */
static void on_draining(gyre_conn *conn) {
    nghttp2_session *session = ((struct client *)gyre_conn_data(conn))->session;
    int error = gyre_conn_call_after(conn, LAST_REQUESTS, refuse_new_streams, session, NULL);
    flush_or_abort(conn, error < 0 ? error : nghttp2_submit_shutdown_notice(session));
}

static void on_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)reason, (void)error;
    struct client *client = gyre_conn_data(conn);
    if (!client) {
        return;
    }
    nghttp2_session_del(client->session);
    for (struct stream *stream = client->streams, *next; stream; stream = next) {
        next = stream->next;
        free(stream);
    }
    free(client);
}

/* ---- Starting and stopping ---- */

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

static nghttp2_session_callbacks *new_callbacks(void) {
    nghttp2_session_callbacks *callbacks;
    check(nghttp2_session_callbacks_new(&callbacks) < 0 ? -ENOMEM : 0, "set up nghttp2");
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_session_callbacks_set_send_callback(callbacks, send_frame);
    return callbacks;
}

int main(int argc, char **argv) {
    if (argc < 2 || argc > 3 || argv[1][0] == '-') {
        (void)fputs("usage: http2 ADDRESS [CERT-AND-KEY-FILE], such as 127.0.0.1:8443 site.pem\n",
                    stderr);
        return EXIT_FAILURE;
    }
    gyre_tls *tls = NULL;
    char why[GYRE_TLS_WHY_SIZE];
    if (argc == 3 &&
        gyre_tls_new(&tls, &(gyre_tls_options){.cert.path = argv[2], .alpn = "h2"}, why) < 0) {
        (void)fprintf(stderr, "%s\n", why);
        return EXIT_FAILURE;
    }
    gyre_loop *loop;
    check(gyre_loop_new(&loop, NULL), "make a loop");

    nghttp2_session_callbacks *callbacks = new_callbacks();
    gyre_conn_options conn = {
        .on_ready = on_ready,
        .on_data = on_data,
        .on_flush = on_flush,
        .on_drain = gyre_conn_flush_soon,
        .on_eof = on_eof,
        .on_timeout = on_timeout,
        .on_close = on_close,
        .context = callbacks,
        .filters = {gyre_tls_filter(tls)},
        .read_timeout = HEARTBEAT,
        .read_timeout_while_held = true,
        .no_throttle = true, /* see pace_input */
        /* A new response waits behind what is queued, here and in the kernel. */
        .high_mark = 64 * 1024,
        .notsent_lowat = 128 * 1024,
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
    nghttp2_session_callbacks_del(callbacks);
    return EXIT_SUCCESS;
}
