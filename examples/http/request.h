/* Reads requests with llhttp or http-parser, whichever the build found. Any input takes the same
 * small amount of memory: bodies and all but a few facts of the head are dropped as they pass. */
#ifndef HTTP_REQUEST_H
#define HTTP_REQUEST_H

#include <stdbool.h>
#include <stddef.h>

#ifdef HAVE_LLHTTP
#include <llhttp.h>
typedef llhttp_t library_parser;
#else
#include <http_parser.h>
typedef http_parser library_parser;
#endif

enum {
    MAX_HEAD_SIZE = 16 * 1024, /* the request line and the headers together */
};

enum request_stage {
    REQUEST_AWAITED, /* nothing yet, or only blank lines */
    REQUEST_IN_HEAD,
    REQUEST_IN_BODY,
    REQUEST_COMPLETE,
    REQUEST_MALFORMED,
    REQUEST_TOO_LARGE,
};

enum request_method {
    METHOD_GET,
    METHOD_HEAD,
    METHOD_OTHER,
};

/* Keeps the start of a text that arrives in pieces. */
struct excerpt {
    char text[256];
    size_t full_len;
};

struct request {
    enum request_stage stage;
    const char *fault; /* why it is malformed; a fixed text */

    /* Known once the head has been read. */
    enum request_method method;
    bool is_http_1_0;
    bool keep_alive;
    bool expects_continue;

    /* Private. */
    library_parser parser;
    size_t head_size;
    struct excerpt target;
    struct excerpt header_name;
};

/* Makes ready for a connection's first or next request. */
void request_reset(struct request *request);

/* Returns how many bytes it used, which are never those of the next request. Not to be called at
 * REQUEST_COMPLETE or any later stage. */
size_t request_feed(struct request *request, const char *bytes, size_t len);

/* A complete request's path, without host or query; "" if it was too long to keep. */
const char *request_path(struct request *request);

#endif
