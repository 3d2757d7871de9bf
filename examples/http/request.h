/* Reads requests with llhttp or http-parser, whichever the build found, and holds them to the rules
 * in syntax.h. Bodies, and all of the head but the path and a few facts, are dropped as they pass.
 */
#ifndef HTTP_REQUEST_H
#define HTTP_REQUEST_H

#include "status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef HAVE_LLHTTP
#include <llhttp.h>
typedef llhttp_t library_parser;
#else
#include <http_parser.h>
typedef http_parser library_parser;
#endif

enum {
    /* The request line and the headers together. Also a chunk's first line, and the trailers. */
    MAX_HEAD_SIZE = 16 * 1024,
};

enum request_stage {
    REQUEST_AWAITED, /* nothing yet, or only blank lines */
    REQUEST_IN_HEAD,
    REQUEST_IN_BODY,
    REQUEST_COMPLETE,
    REQUEST_REFUSED,
};

enum request_method {
    METHOD_GET,
    METHOD_HEAD,
    METHOD_OTHER,
};

/* All zeros is a request that is awaited. */
struct request {
    enum request_stage stage;

    /* How and why it was refused; a fixed text. */
    enum status status;
    const char *fault;

    /* Known once the head has been read. */
    char *path; /* without host or query, and not decoded */
    enum request_method method;
    bool is_http_1_0;
    bool keep_alive;
    bool expects_continue;

    /* Private. */
    library_parser parser;
    enum {
        LINE_REQUEST,
        LINE_HEADER,
        LINE_CHUNK_SIZE,
        LINE_CHUNK_END,
        LINE_TRAILER
    } next_line;
    uint64_t data_left; /* of the body or chunk, before the next line */
    size_t lines_size;  /* counted against MAX_HEAD_SIZE */
    size_t scanned;     /* how much of an unfinished line has been checked */
    bool has_host;
    bool is_encoded; /* it has a Transfer-Encoding */
    bool is_chunked; /* which ends with chunked */
    bool has_other_coding;
};

/* Frees the path, and makes ready for the connection's next request. */
void request_reset(struct request *request);

/* Returns how many bytes it used, which are never those of the next request. It leaves an
 * unfinished line, which must be given again with what follows. Not to be called at
 * REQUEST_COMPLETE or REQUEST_REFUSED. */
size_t request_feed(struct request *request, const char *bytes, size_t len);

#endif
