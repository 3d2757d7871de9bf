/* Writes replies. A write that fails resets the connection, so that no client takes part of a
 * reply for the whole. */
#ifndef HTTP_REPLY_H
#define HTTP_REPLY_H

#include "request.h"

#include <gyre/gyre.h>

enum status {
    STATUS_OK,
    STATUS_BAD_REQUEST,
    STATUS_NOT_FOUND,
    STATUS_METHOD_NOT_ALLOWED,
    STATUS_HEAD_TOO_LARGE,
    STATUS_UNAVAILABLE,
};

struct reply {
    enum status status;
    const char *content_type; /* default plain text */
    const char *text;         /* the body, or NULL if reply_stream will provide it */
    uint64_t stream_size;
    bool is_last; /* the connection closes after it */
};

/* Writes the head and, unless the method is HEAD, the text. */
void reply_write(gyre_conn *conn, const struct request *request, const struct reply *reply);

/* Tells a client that waits for permission to send its body. */
void reply_continue(gyre_conn *conn);

/* A body in which byte number i is '!' + i % 89. */
struct stream {
    uint64_t position;
    uint64_t size;
};

/* Writes until the connection is congested. Returns whether the stream has ended. Any thread,
 * once reply_init has run. */
bool reply_stream(gyre_conn *conn, struct stream *stream);

void reply_init(void);

#endif
