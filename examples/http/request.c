#include "request.h"

#include <string.h>
#include <strings.h>

/* ---- Where the two libraries differ ---- */

#ifdef HAVE_LLHTTP

typedef llhttp_settings_t library_settings;

static void library_init(library_parser *parser, const library_settings *settings) {
    llhttp_init(parser, HTTP_REQUEST, settings);
}

static bool library_keep_alive(const library_parser *parser) {
    return llhttp_should_keep_alive(parser) != 0;
}

static int library_pause(library_parser *parser) {
    (void)parser;
    return HPE_PAUSED;
}

static size_t library_parse(const char **fault, library_parser *parser,
                            const library_settings *settings, const char *bytes, size_t len) {
    (void)settings;
    llhttp_errno_t error = llhttp_execute(parser, bytes, len);
    if (error == HPE_PAUSED) {
        return (size_t)(llhttp_get_error_pos(parser) - bytes);
    }
    *fault = error == HPE_OK ? NULL : llhttp_get_error_reason(parser);
    return len;
}

#else

typedef http_parser_settings library_settings;

static void library_init(library_parser *parser, const library_settings *settings) {
    (void)settings;
    http_parser_init(parser, HTTP_REQUEST);
}

static bool library_keep_alive(const library_parser *parser) {
    return http_should_keep_alive(parser) != 0;
}

static int library_pause(library_parser *parser) {
    http_parser_pause(parser, 1);
    return 0;
}

static size_t library_parse(const char **fault, library_parser *parser,
                            const library_settings *settings, const char *bytes, size_t len) {
    size_t used = http_parser_execute(parser, settings, bytes, len);
    enum http_errno error = HTTP_PARSER_ERRNO(parser);
    *fault = error == HPE_OK || error == HPE_PAUSED ? NULL : http_errno_description(error);
    return used;
}

#endif

/* ---- The parser's callbacks ---- */

static void extend(struct excerpt *excerpt, const char *bytes, size_t len) {
    if (excerpt->full_len < sizeof excerpt->text) {
        size_t room = sizeof excerpt->text - 1 - excerpt->full_len;
        size_t kept = len < room ? len : room;
        memcpy(excerpt->text + excerpt->full_len, bytes, kept);
        excerpt->text[excerpt->full_len + kept] = '\0';
    }
    excerpt->full_len += len;
}

static int on_message_begin(library_parser *parser) {
    struct request *request = parser->data;
    request->stage = REQUEST_IN_HEAD;
    return 0;
}

static int on_url(library_parser *parser, const char *bytes, size_t len) {
    struct request *request = parser->data;
    request->method = parser->method == HTTP_GET    ? METHOD_GET
                      : parser->method == HTTP_HEAD ? METHOD_HEAD
                                                    : METHOD_OTHER;
    extend(&request->target, bytes, len);
    return 0;
}

static int on_header_field(library_parser *parser, const char *bytes, size_t len) {
    struct request *request = parser->data;
    extend(&request->header_name, bytes, len);
    return 0;
}

static int on_header_value(library_parser *parser, const char *bytes, size_t len) {
    (void)bytes;
    (void)len;
    struct request *request = parser->data;
    /* 100-continue is the only expectation that HTTP defines, and 1.0 has none. */
    if (strcasecmp(request->header_name.text, "Expect") == 0 && parser->http_minor > 0) {
        request->expects_continue = true;
    }
    request->header_name.full_len = 0;
    return 0;
}

static int on_headers_complete(library_parser *parser) {
    struct request *request = parser->data;
    request->stage = REQUEST_IN_BODY;
    request->is_http_1_0 = parser->http_minor == 0;
    request->keep_alive = library_keep_alive(parser);
    return 0;
}

static int on_message_complete(library_parser *parser) {
    struct request *request = parser->data;
    request->stage = REQUEST_COMPLETE;
    return library_pause(parser);
}

static const library_settings callbacks = {
    .on_message_begin = on_message_begin,
    .on_url = on_url,
    .on_header_field = on_header_field,
    .on_header_value = on_header_value,
    .on_headers_complete = on_headers_complete,
    .on_message_complete = on_message_complete,
};

/* ---- Reading ---- */

void request_reset(struct request *request) {
    *request = (struct request){.stage = REQUEST_AWAITED};
    library_init(&request->parser, &callbacks);
    request->parser.data = request;
}

size_t request_feed(struct request *request, const char *bytes, size_t len) {
    /* Stopping at the limit makes it exact, however the input was cut into pieces. */
    if (request->stage < REQUEST_IN_BODY) {
        size_t room = MAX_HEAD_SIZE - request->head_size;
        len = len < room ? len : room;
        request->head_size += len;
    }
    size_t used = library_parse(&request->fault, &request->parser, &callbacks, bytes, len);
    if (!request->fault && request->stage >= REQUEST_IN_BODY && request->parser.http_major != 1) {
        request->fault = "the version must be HTTP/1.0 or HTTP/1.1";
    }
    if (request->fault) {
        request->stage = REQUEST_MALFORMED;
    } else if (request->stage < REQUEST_IN_BODY && request->head_size == MAX_HEAD_SIZE) {
        request->stage = REQUEST_TOO_LARGE;
    }
    return used;
}

const char *request_path(struct request *request) {
    static const char scheme[] = "http://";
    char *path = request->target.text;
    char *query = strchr(path, '?');
    if (query) {
        *query = '\0';
    } else if (request->target.full_len >= sizeof request->target.text) {
        return "";
    }
    if (strncasecmp(path, scheme, strlen(scheme)) != 0) {
        return path;
    }
    path = strchr(path + strlen(scheme), '/');
    return path ? path : "/";
}
