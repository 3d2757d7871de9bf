#include "reply.h"

#include <string.h>
#include <time.h>

enum {
    PATTERN_PERIOD = 89, /* a prime, so that a lost or repeated block shows */
    BLOCK_SIZE = 64 * 1024,
};

/* Every stream lends slices of this, so it takes no memory of its own. */
static char pattern[BLOCK_SIZE + PATTERN_PERIOD];

static const char *const status_texts[] = {
    [STATUS_OK] = "200 OK",
    [STATUS_BAD_REQUEST] = "400 Bad Request",
    [STATUS_FORBIDDEN] = "403 Forbidden",
    [STATUS_NOT_FOUND] = "404 Not Found",
    [STATUS_METHOD_NOT_ALLOWED] = "405 Method Not Allowed\r\nAllow: GET, HEAD",
    [STATUS_TARGET_TOO_LONG] = "414 URI Too Long",
    [STATUS_HEAD_TOO_LARGE] = "431 Request Header Fields Too Large",
    [STATUS_NOT_IMPLEMENTED] = "501 Not Implemented",
    [STATUS_UNAVAILABLE] = "503 Service Unavailable",
};

void reply_init(void) {
    for (size_t i = 0; i < sizeof pattern; i++) {
        pattern[i] = (char)('!' + i % PATTERN_PERIOD);
    }
}

static void write_text(gyre_conn *conn, const char *text) {
    if (gyre_conn_write(conn, text, strlen(text)) < 0) {
        gyre_conn_abort(conn);
    }
}

static const char *date(void) {
    static _Thread_local char text[32];
    static _Thread_local time_t formatted;
    time_t now = time(NULL);
    if (now != formatted) {
        struct tm fields;
        strftime(text, sizeof text, "%a, %d %b %Y %H:%M:%S GMT", gmtime_r(&now, &fields));
        formatted = now;
    }
    return text;
}

/* Returns the end of what it wrote, as stpcpy does. */
static char *put_number(char *out, uint64_t number) {
    char digits[sizeof "18446744073709551615"] = {0};
    char *first = &digits[sizeof digits - 1];
    do {
        *--first = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    return stpcpy(out, first);
}

/* snprintf would cost as much as parsing the request. No part comes from the client, so the head's
 * size is bounded. */
void reply_write(gyre_conn *conn, const struct request *request, const struct reply *reply) {
    char head[512];
    char *end = stpcpy(head, "HTTP/1.1 ");
    end = stpcpy(end, status_texts[reply->status]);
    end = stpcpy(end, "\r\nDate: ");
    end = stpcpy(end, date());
    end = stpcpy(end, "\r\nContent-Type: ");
    end = stpcpy(end, reply->content_type ? reply->content_type : "text/plain");
    end = stpcpy(end, "\r\nContent-Length: ");
    end = put_number(end, reply->text ? strlen(reply->text) : reply->size);
    stpcpy(end, reply->is_last         ? "\r\nConnection: close\r\n\r\n"
                : request->is_http_1_0 ? "\r\nConnection: keep-alive\r\n\r\n"
                                       : "\r\n\r\n");
    write_text(conn, head);
    if (reply->text && request->method != METHOD_HEAD) {
        write_text(conn, reply->text);
    }
}

void reply_continue(gyre_conn *conn) {
    write_text(conn, "HTTP/1.1 100 Continue\r\n\r\n");
}

bool reply_stream(gyre_conn *conn, struct stream *stream) {
    while (stream->position < stream->size && !gyre_conn_congested(conn)) {
        uint64_t left = stream->size - stream->position;
        size_t len = left < BLOCK_SIZE ? (size_t)left : BLOCK_SIZE;
        const char *block = pattern + stream->position % PATTERN_PERIOD;
        if (gyre_conn_write_borrowed(conn, block, len, NULL, NULL) < 0) {
            gyre_conn_abort(conn);
            return false;
        }
        stream->position += len;
    }
    return stream->position == stream->size;
}
