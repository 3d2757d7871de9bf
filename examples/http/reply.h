/* Writes replies. A write that fails resets the connection, so that no client takes part of a
 * reply for the whole. */
#ifndef HTTP_REPLY_H
#define HTTP_REPLY_H

#include "request.h"

#include <gyre/gyre.h>

struct reply {
    enum status status;
    const char *content_type; /* default plain text */
    const char *text;         /* the body, or NULL if the caller sends it */
    uint64_t size;            /* of a body that the caller sends */
    bool is_last;             /* the connection closes after it */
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
