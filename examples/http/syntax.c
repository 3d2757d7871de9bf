#include "syntax.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* ---- Spans ---- */

bool span_is(struct span span, const char *word) {
    return span.len == strlen(word) && strncasecmp(span.start, word, span.len) == 0;
}

static struct span skip(struct span span, size_t count) {
    return (struct span){span.start + count, span.len - count};
}

static bool starts_with(struct span span, char c) {
    return span.len > 0 && span.start[0] == c;
}

struct span span_trim(struct span span) {
    while (span.len > 0 && isblank((unsigned char)span.start[0])) {
        span = skip(span, 1);
    }
    while (span.len > 0 && isblank((unsigned char)span.start[span.len - 1])) {
        span.len--;
    }
    return span;
}

struct span span_cut(struct span *rest, char separator) {
    const char *found = memchr(rest->start, separator, rest->len);
    struct span first = {rest->start, found ? (size_t)(found - rest->start) : rest->len};
    *rest = skip(*rest, first.len + (found ? 1 : 0));
    return first;
}

/* Takes characters from the front for as long as they fit. */
static struct span take(struct span *rest, bool (*fits)(unsigned char c)) {
    struct span taken = {rest->start, 0};
    while (taken.len < rest->len && fits((unsigned char)rest->start[taken.len])) {
        taken.len++;
    }
    *rest = skip(*rest, taken.len);
    return taken;
}

static bool is_digit(unsigned char c) {
    return isdigit(c);
}

static bool is_hex_digit(unsigned char c) {
    return isxdigit(c);
}

static bool is_in_token(unsigned char c) {
    return isalnum(c) || (c && strchr("-!#$%&'*+.^_`|~", c));
}

static bool is_in_host_name(unsigned char c) {
    return isalnum(c) || (c && strchr(".-_~%!$&'()*+,;=", c));
}

/* ---- Lines ---- */

const char *syntax_scan_line(size_t *scanned, struct span input) {
    size_t i = *scanned;
    for (; i < input.len && input.start[i] != '\n'; i++) {
        unsigned char c = (unsigned char)input.start[i];
        if (i > 0 && input.start[i - 1] == '\r') {
            return "a CR must be followed by LF";
        }
        if ((c < ' ' && c != '\t' && c != '\r') || c == 0x7f) {
            return "control characters are not allowed; is this plain HTTP?";
        }
    }
    *scanned = i;
    return NULL;
}

static bool is_ipv6(struct span span) {
    char text[INET6_ADDRSTRLEN] = {0};
    struct in6_addr address;
    return span.len < sizeof text &&
           inet_pton(AF_INET6, memcpy(text, span.start, span.len), &address) == 1;
}

const char *syntax_host(struct span host) {
    static const char fault[] = "the host must be a name or an address, with an optional port";
    if (starts_with(host, '[') && memchr(host.start, ']', host.len)) {
        if (!is_ipv6(skip(span_cut(&host, ']'), 1))) {
            return fault;
        }
    } else {
        take(&host, is_in_host_name);
    }
    if (starts_with(host, ':')) {
        host = skip(host, 1);
        take(&host, is_digit);
    }
    return host.len > 0 ? fault : NULL;
}

static const char *path_of_url(struct span *path, struct span url) {
    struct span scheme = span_cut(&url, '/');
    if (!(span_is(scheme, "http:") || span_is(scheme, "https:")) || !starts_with(url, '/')) {
        return "the target must be a path that starts with /, or an http URL";
    }
    url = skip(url, 1);
    struct span rest = url;
    struct span host = span_cut(&rest, '/');
    *path = host.len < url.len ? skip(url, host.len) : (struct span){"/", 1};
    return host.len == 0 || starts_with(host, ':') ? "the URL has no host" : syntax_host(host);
}

const char *syntax_request_line(struct span *path, struct span line) {
    struct span method = span_cut(&line, ' ');
    struct span target = span_cut(&line, ' ');
    struct span version = line;
    struct span after_token = method;
    if (take(&after_token, is_in_token).len == 0 || after_token.len > 0 || target.len == 0 ||
        memchr(target.start, '\t', target.len) || version.len != strlen("HTTP/1.1")) {
        return "the first line must be METHOD TARGET HTTP/1.1, with single spaces";
    }
    if (memcmp(version.start, "HTTP/1.", 7) != 0 || !isdigit((unsigned char)version.start[7])) {
        return "the version must be HTTP/1.0 or HTTP/1.1";
    }
    if (memchr(target.start, '#', target.len)) {
        return "the target must not have a #fragment";
    }
    if (span_is(method, "CONNECT") || (span_is(method, "OPTIONS") && span_is(target, "*"))) {
        *path = (struct span){"/", 1}; /* they ask about the server as a whole */
        return NULL;
    }
    *path = span_cut(&target, '?');
    return starts_with(*path, '/') ? NULL : path_of_url(path, *path);
}

const char *syntax_field(struct span *name, struct span *value, struct span line) {
    if (starts_with(line, ' ') || starts_with(line, '\t')) {
        return "a header must not start with white space; line folding is obsolete";
    }
    *name = take(&line, is_in_token);
    if (name->len == 0 || !starts_with(line, ':')) {
        return "a header must be NAME: VALUE, with no space or separator before the colon";
    }
    *value = span_trim(skip(line, 1));
    return NULL;
}

const char *syntax_chunk_size(struct span line) {
    bool has_size = take(&line, is_hex_digit).len > 0;
    if (has_size && starts_with(span_trim(line), ';')) {
        line = span_trim(skip(span_trim(line), 1));
        return take(&line, is_in_token).len > 0 ? NULL : "a chunk's extension must have a name";
    }
    return has_size && line.len == 0 ? NULL : "a chunk must start with its size in hexadecimal";
}

bool syntax_decode_path(char *path) {
    char *out = path;
    for (const char *in = path; *in; out++) {
        if (*in != '%') {
            *out = *in++;
            continue;
        }
        if (!isxdigit((unsigned char)in[1]) || !isxdigit((unsigned char)in[2])) {
            return false;
        }
        *out = (char)strtol((char[]){in[1], in[2], '\0'}, NULL, 16);
        if (*out == '\0') {
            return false;
        }
        in += 3;
    }
    *out = '\0';
    return true;
}
