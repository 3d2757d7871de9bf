/* The parser is given whole lines, each checked first, so it sees the same bytes however the input
 * was cut, and nothing that two parsers could read in two ways. */
#include "request.h"
#include "syntax.h"

#include <stdlib.h>
#include <string.h>

/* ---- Where the two libraries differ ---- */

#ifdef HAVE_LLHTTP

typedef llhttp_settings_t library_settings;

static void library_init(library_parser *parser, const library_settings *settings) {
    llhttp_init(parser, HTTP_REQUEST, settings);
}

static bool library_keep_alive(const library_parser *parser) {
    return llhttp_should_keep_alive(parser) != 0;
}

static bool library_knows_method(const library_parser *parser) {
    return llhttp_get_errno(parser) != HPE_INVALID_METHOD;
}

static const char *library_parse(library_parser *parser, const library_settings *settings,
                                 struct span input) {
    (void)settings;
    llhttp_errno_t error = llhttp_execute(parser, input.start, input.len);
    return error == HPE_OK || error == HPE_PAUSED_UPGRADE ? NULL : llhttp_get_error_reason(parser);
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

static bool library_knows_method(const library_parser *parser) {
    return HTTP_PARSER_ERRNO(parser) != HPE_INVALID_METHOD;
}

static const char *library_parse(library_parser *parser, const library_settings *settings,
                                 struct span input) {
    http_parser_execute(parser, settings, input.start, input.len);
    enum http_errno error = HTTP_PARSER_ERRNO(parser);
    return error == HPE_OK ? NULL : http_errno_description(error);
}

#endif

/* ---- The parser's callbacks ---- */

static int on_headers_complete(library_parser *parser) {
    struct request *request = parser->data;
    request->stage = REQUEST_IN_BODY;
    /* What follows a CONNECT may be meant for its tunnel. */
    request->keep_alive = library_keep_alive(parser) && parser->method != HTTP_CONNECT;
    request->data_left = request->is_chunked ? 0 : parser->content_length;
    request->next_line = LINE_CHUNK_SIZE;
    request->lines_size = 0;
    return 0;
}

static int on_chunk_header(library_parser *parser) {
    struct request *request = parser->data;
    request->data_left = parser->content_length;
    request->next_line = request->data_left > 0 ? LINE_CHUNK_END : LINE_TRAILER;
    request->lines_size = 0;
    return 0;
}

static int on_message_complete(library_parser *parser) {
    struct request *request = parser->data;
    request->stage = REQUEST_COMPLETE;
    return 0;
}

static const library_settings callbacks = {
    .on_headers_complete = on_headers_complete,
    .on_chunk_header = on_chunk_header,
    .on_message_complete = on_message_complete,
};

/* Refuses the request if there is a fault, and returns whether there is none. */
static bool check_for(struct request *request, enum status status, const char *fault) {
    if (fault) {
        request->stage = REQUEST_REFUSED;
        request->status = status;
        request->fault = fault;
    }
    return !fault;
}

static bool check(struct request *request, const char *fault) {
    return check_for(request, STATUS_BAD_REQUEST, fault);
}

static bool parse(struct request *request, struct span input) {
    return input.len == 0 || check(request, library_parse(&request->parser, &callbacks, input));
}

/* The parsers differ on a lone LF, and on white space before it. */
static bool parse_line(struct request *request, struct span line) {
    return parse(request, span_trim(line)) && parse(request, (struct span){"\r\n", 2});
}

static void start_parser(struct request *request) {
    library_init(&request->parser, &callbacks);
    request->parser.data = request;
}

/* ---- The head ---- */

static void read_request_line(struct request *request, struct span line) {
    struct span path;
    if (!check(request, syntax_request_line(&path, line))) {
        return;
    }
    start_parser(request);
    if (!parse_line(request, line)) {
        if (!library_knows_method(&request->parser)) {
            check_for(request, STATUS_NOT_IMPLEMENTED, "the methods are GET and HEAD");
        }
        return;
    }
    request->stage = REQUEST_IN_HEAD;
    request->next_line = LINE_HEADER;
    request->is_http_1_0 = request->parser.http_minor == 0;
    request->method = request->parser.method == HTTP_GET    ? METHOD_GET
                      : request->parser.method == HTTP_HEAD ? METHOD_HEAD
                                                            : METHOD_OTHER;
    request->path = strndup(path.start, path.len);
    check_for(request, STATUS_UNAVAILABLE, request->path ? NULL : "out of memory");
}

static const char *note_codings(struct request *request, struct span list) {
    request->is_encoded = true;
    while (list.len > 0) {
        struct span coding = span_trim(span_cut(&list, ','));
        if (coding.len == 0) {
            continue;
        }
        if (request->is_chunked) {
            return "chunked must be the last transfer coding";
        }
        request->is_chunked = span_is(coding, "chunked");
        request->has_other_coding |= !request->is_chunked;
    }
    return request->is_http_1_0 ? "HTTP/1.0 has no Transfer-Encoding" : NULL;
}

static const char *note_header(struct request *request, struct span name, struct span value) {
    if (span_is(name, "Host")) {
        bool is_second = request->has_host;
        request->has_host = true;
        return is_second ? "there must be only one Host header" : syntax_host(value);
    }
    if (span_is(name, "Transfer-Encoding")) {
        return note_codings(request, value);
    }
    if (span_is(name, "Expect") && span_is(value, "100-continue")) {
        request->expects_continue = !request->is_http_1_0;
    }
    return NULL;
}

static void read_header(struct request *request, struct span line) {
    struct span name;
    struct span value;
    if (check(request, syntax_field(&name, &value, line)) &&
        check(request, note_header(request, name, value))) {
        /* The parsers differ on lists of codings, so end_head tells them the upshot. */
        if (!span_is(name, "Transfer-Encoding")) {
            parse_line(request, line);
        }
    }
}

static void end_head(struct request *request, struct span blank_line) {
    static const char chunked[] = "Transfer-Encoding: chunked\r\n";
    if (!request->has_host && !request->is_http_1_0) {
        check(request, "HTTP/1.1 needs a Host header");
    } else if (request->is_encoded && !request->is_chunked) {
        check(request, "the last transfer coding must be chunked");
    } else if (request->has_other_coding) {
        check_for(request, STATUS_NOT_IMPLEMENTED, "the only transfer coding is chunked");
    } else if (!request->is_chunked || parse(request, (struct span){chunked, strlen(chunked)})) {
        parse_line(request, blank_line);
    }
}

/* ---- Chunks ---- */

/* Extensions and trailers mean nothing here, and the parser is not shown them. */
static void read_chunk_line(struct request *request, struct span line) {
    struct span name;
    struct span value;
    if (request->next_line == LINE_CHUNK_SIZE) {
        if (check(request, syntax_chunk_size(line))) {
            parse_line(request, span_cut(&line, ';'));
        }
    } else if (line.len == 0) {
        request->next_line = LINE_CHUNK_SIZE;
        request->lines_size = 0;
        parse_line(request, line);
    } else if (request->next_line == LINE_TRAILER) {
        check(request, syntax_field(&name, &value, line));
    } else {
        check(request, "a chunk is longer than its size says");
    }
}

/* ---- Reading ---- */

static void read_line(struct request *request, struct span line) {
    bool has_cr = line.len > 0 && line.start[line.len - 1] == '\r';
    line.len -= has_cr ? 1 : 0;
    if (request->next_line == LINE_REQUEST) {
        if (line.len > 0) {
            read_request_line(request, line);
        }
    } else if (request->next_line == LINE_HEADER) {
        (line.len > 0 ? read_header : end_head)(request, line);
    } else if (check(request, has_cr ? NULL : "the lines of a chunked body must end with CRLF")) {
        read_chunk_line(request, line);
    }
}

static void refuse_long_line(struct request *request, struct span start) {
    if (request->next_line == LINE_REQUEST) {
        start_parser(request);
        if (parse(request, start)) {
            check_for(request, STATUS_TARGET_TOO_LONG, "the request line must fit in 16 KiB");
        }
    } else if (request->next_line == LINE_HEADER) {
        check_for(request, STATUS_HEAD_TOO_LARGE,
                  "the request line and headers must fit in 16 KiB");
    } else {
        check(request, "a chunk's first line, and the trailers, must fit in 16 KiB");
    }
}

static size_t take_line(struct request *request, struct span input) {
    /* Stopping at the limit makes it exact, however the input was cut into pieces. */
    size_t room = MAX_HEAD_SIZE - request->lines_size;
    input.len = input.len < room ? input.len : room;
    if (!check(request, syntax_scan_line(&request->scanned, input))) {
        return 0;
    }
    size_t len = request->scanned;
    if (len < input.len) {
        request->scanned = 0;
        request->lines_size += len + 1;
        read_line(request, (struct span){input.start, len});
        return len + 1;
    }
    if (len == room) {
        refuse_long_line(request, input);
    } else if (request->stage == REQUEST_AWAITED && input.start[0] != '\r') {
        request->stage = REQUEST_IN_HEAD;
    }
    return 0;
}

static size_t take_data(struct request *request, struct span input) {
    input.len = input.len < request->data_left ? input.len : (size_t)request->data_left;
    request->data_left -= input.len;
    parse(request, input);
    return input.len;
}

size_t request_feed(struct request *request, const char *bytes, size_t len) {
    size_t used = 0;
    while (used < len && request->stage < REQUEST_COMPLETE) {
        struct span rest = {bytes + used, len - used};
        size_t step = request->data_left > 0 ? take_data(request, rest) : take_line(request, rest);
        if (step == 0) {
            break;
        }
        used += step;
    }
    return used;
}

void request_reset(struct request *request) {
    free(request->path);
    *request = (struct request){0};
}
