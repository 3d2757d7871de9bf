/* Decides what answers a request. */
#ifndef HTTP_ROUTE_H
#define HTTP_ROUTE_H

#include "reply.h"

struct route {
    enum {
        ROUTE_TEXT,
        ROUTE_DELAY, /* `text`, after `number` milliseconds */
        ROUTE_BYTES, /* `number` bytes */
        ROUTE_METRICS,
        ROUTE_PEER,
        ROUTE_FILE, /* the file whose path is `text` */
    } kind;
    enum status status;
    const char *text;
    uint64_t number;
};

/* May decode `path` in place, and point into it. */
struct route route_find(enum request_method method, char *path);

#endif
