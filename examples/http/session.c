/* A session works on one request at a time. While a reply is unfinished the connection is paused,
 * and that alone keeps pipelined replies in order, bounds the memory and the open files, stops
 * the idle timeout and holds back the EOF of a client that has half-closed. */
#include "session.h"
#include "files.h"
#include "prometheus.h"
#include "reply.h"
#include "route.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* In a drain, the least time that a client which has only connected gets to send a request. */
#define NEWCOMER_GRACE GYRE_SEC(1)

struct session {
    struct request request;
    struct route route;
    struct stream stream;
    int file; /* open while it is being sent */
    bool has_spoken;
    bool timing_head; /* the header timeout is running */
    bool is_last;     /* the reply has said that the connection will close */
    bool draining;
    size_t owed; /* when draining: input that had arrived by then and is still to be parsed */
};

/* The deadline is set once for each head, at its first byte, so trickling gains nothing. A head
 * that arrives in one piece never sets it. */
static void time_head(gyre_conn *conn, bool unfinished) {
    struct session *session = gyre_conn_data(conn);
    const struct session_settings *settings = gyre_conn_context(conn);
    if (session->timing_head != unfinished) {
        session->timing_head = unfinished;
        gyre_conn_set_timeout(conn, GYRE_TIMEOUT_DEADLINE,
                              unfinished ? settings->header_timeout : GYRE_NEVER);
    }
}

static void close_session(gyre_conn *conn) {
    time_head(conn, false); /* the deadline would also cut off replies that are on their way */
    gyre_conn_close(conn);
}

/* ---- Answering ---- */

static void end_reply(gyre_conn *conn) {
    struct session *session = gyre_conn_data(conn);
    if (session->is_last) {
        close_session(conn);
        return;
    }
    request_reset(&session->request);
    if (!gyre_conn_congested(conn)) { /* or else on_drain does it */
        gyre_conn_resume(conn);
    }
}

static void begin_reply(gyre_conn *conn, struct reply reply) {
    struct session *session = gyre_conn_data(conn);
    bool drained = session->draining && session->owed == 0;
    reply.is_last = reply.is_last || reply.status == STATUS_BAD_REQUEST ||
                    !session->request.keep_alive || drained;
    session->is_last = reply.is_last;
    reply_write(conn, &session->request, &reply);
}

static void answer(gyre_conn *conn, struct reply reply) {
    begin_reply(conn, reply);
    end_reply(conn);
}

/* Closing lingers, so the client gets the reply even if it is still sending. */
static void refuse(gyre_conn *conn, enum status status, const char *reason) {
    char line[160];
    snprintf(line, sizeof line, "%s\n", reason);
    answer(conn, (struct reply){.status = status, .text = line, .is_last = true});
}

static void answer_text(gyre_conn *conn, void *data) {
    const struct route *route = data;
    answer(conn, (struct reply){.status = route->status, .text = route->text});
}

static void answer_metrics(gyre_conn *conn) {
    const struct session_settings *settings = gyre_conn_context(conn);
    char *text = prometheus_format(settings->group);
    if (text) {
        answer(conn, (struct reply){.content_type = PROMETHEUS_CONTENT_TYPE, .text = text});
    } else {
        refuse(conn, STATUS_UNAVAILABLE, "out of memory");
    }
    free(text);
}

static void answer_peer(gyre_conn *conn) {
    gyre_address peer;
    char text[GYRE_ADDRESS_TEXT_SIZE];
    if (gyre_conn_peer_address(&peer, conn) < 0) {
        gyre_conn_abort(conn); /* the client has gone */
    } else {
        answer(conn, (struct reply){.text = gyre_address_format(text, &peer)});
    }
}

static void continue_stream(gyre_conn *conn) {
    struct session *session = gyre_conn_data(conn);
    if (reply_stream(conn, &session->stream)) {
        end_reply(conn);
    }
}

static void start_stream(gyre_conn *conn, uint64_t size) {
    struct session *session = gyre_conn_data(conn);
    begin_reply(conn, (struct reply){.size = size});
    session->stream = (struct stream){.size = session->request.method == METHOD_HEAD ? 0 : size};
    continue_stream(conn);
}

static void on_file_sent(gyre_conn *conn, void *data, int error) {
    const struct session *session = data;
    close(session->file);
    if (error == 0) {
        end_reply(conn);
    }
}

static void on_file_opened(gyre_conn *conn, const struct file *file) {
    struct session *session = gyre_conn_data(conn);
    if (file->status != STATUS_OK) {
        answer(conn, (struct reply){.status = file->status, .text = file->fault});
        return;
    }
    session->file = file->fd;
    begin_reply(conn, (struct reply){.content_type = file->content_type, .size = file->size});
    gyre_piece body = {
        .kind = GYRE_PIECE_FILE,
        .fd = file->fd,
        .len = file->size,
        .done = on_file_sent,
        .data = session,
    };
    if (session->request.method == METHOD_HEAD || file->size == 0) {
        on_file_sent(conn, session, 0);
    } else if (gyre_conn_write_pieces(conn, &body, 1) < 0) {
        close(file->fd);
        gyre_conn_abort(conn);
    }
}

static void start_file(gyre_conn *conn, const char *path) {
    const struct session_settings *settings = gyre_conn_context(conn);
    if (!settings->root) {
        answer(conn, (struct reply){.status = STATUS_NOT_FOUND, .text = "there is no --root\n"});
    } else {
        files_open(conn, settings->root, path, on_file_opened);
    }
}

static void dispatch(gyre_conn *conn) {
    struct session *session = gyre_conn_data(conn);
    struct route *route = &session->route;
    *route = route_find(session->request.method, session->request.path);
    switch (route->kind) {
    case ROUTE_TEXT:
        answer_text(conn, route);
        break;
    case ROUTE_METRICS:
        answer_metrics(conn);
        break;
    case ROUTE_PEER:
        answer_peer(conn);
        break;
    case ROUTE_FILE:
        gyre_conn_pause(conn);
        start_file(conn, route->text);
        break;
    case ROUTE_BYTES:
        gyre_conn_pause(conn);
        start_stream(conn, route->number);
        break;
    case ROUTE_DELAY:
        gyre_conn_pause(conn);
        if (gyre_conn_call_after(conn, GYRE_MS(route->number), answer_text, route, NULL) < 0) {
            refuse(conn, STATUS_UNAVAILABLE, "out of memory");
        }
        break;
    }
}

/* ---- Reading ---- */

/* In a drain, fixes what is still to be answered: the `received` bytes and those in the socket.
 * Doing so once ends even a client that never stops pipelining. */
static void draw_line(gyre_conn *conn, size_t received) {
    struct session *session = gyre_conn_data(conn);
    if (!session->draining && gyre_conn_draining(conn)) {
        int in_socket = 0;
        ioctl(gyre_conn_fd(conn), FIONREAD, &in_socket);
        session->draining = true;
        session->owed = received + (size_t)in_socket;
    }
}

static size_t on_data(gyre_conn *conn, const void *bytes, size_t len) {
    struct session *session = gyre_conn_data(conn);
    struct request *request = &session->request;
    draw_line(conn, len);
    session->has_spoken = true;

    bool had_head = request->stage == REQUEST_IN_BODY;
    size_t used = request_feed(request, bytes, len);
    session->owed -= used < session->owed ? used : session->owed;
    time_head(conn, request->stage < REQUEST_IN_BODY);

    switch (request->stage) {
    case REQUEST_AWAITED:
    case REQUEST_IN_HEAD:
        break;
    case REQUEST_IN_BODY:
        if (!had_head && request->expects_continue) {
            reply_continue(conn);
        }
        break;
    case REQUEST_COMPLETE:
        dispatch(conn);
        break;
    case REQUEST_REFUSED:
        refuse(conn, request->status, request->fault);
        break;
    }
    return used;
}

static void on_eof(gyre_conn *conn) {
    const struct session *session = gyre_conn_data(conn);
    if (session->request.stage == REQUEST_AWAITED) {
        close_session(conn);
    } else {
        refuse(conn, STATUS_BAD_REQUEST, "the request is incomplete");
    }
}

/* ---- The connection's life ---- */

static void on_open(gyre_conn *conn) {
    struct session *session = calloc(1, sizeof *session);
    if (!session) {
        gyre_conn_abort(conn);
        return;
    }
    gyre_conn_set_data(conn, session);
}

static void on_drain(gyre_conn *conn) {
    const struct session *session = gyre_conn_data(conn);
    if (session->stream.position < session->stream.size) {
        continue_stream(conn);
    } else if (session->request.stage == REQUEST_AWAITED) {
        gyre_conn_resume(conn);
    }
}

static void on_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)reason;
    (void)error;
    struct session *session = gyre_conn_data(conn);
    if (session) {
        request_reset(&session->request);
        free(session);
    }
}

/* The read timeout runs only in a drain. Returning true lets the close take its graceful course. */
static bool on_timeout(gyre_conn *conn, gyre_timeout which) {
    const struct session *session = gyre_conn_data(conn);
    if (which == GYRE_TIMEOUT_READ && session->request.stage == REQUEST_AWAITED) {
        close_session(conn);
    }
    return which == GYRE_TIMEOUT_READ;
}

/* A client that is between requests gets a grace period, since its next may be on the way already.
 * For one that has only connected, the line is drawn when it speaks. */
void session_drain(gyre_conn *conn) {
    const struct session *session = gyre_conn_data(conn);
    const struct session_settings *settings = gyre_conn_context(conn);
    gyre_ns grace = settings->grace;
    if (session->has_spoken) {
        const void *kept;
        draw_line(conn, gyre_conn_peek(&kept, conn));
    } else if (grace < NEWCOMER_GRACE) {
        grace = NEWCOMER_GRACE;
    }
    gyre_conn_set_timeout(conn, GYRE_TIMEOUT_READ, grace);
}

gyre_conn_options session_options(struct session_settings *settings) {
    return (gyre_conn_options){
        .on_open = on_open,
        .on_data = on_data,
        .on_eof = on_eof,
        .on_drain = on_drain,
        .on_timeout = on_timeout,
        .on_close = on_close,
        .idle_timeout = settings->idle_timeout,
        .write_timeout = settings->idle_timeout, /* for a client that stops reading */
        .context = settings,
    };
}
