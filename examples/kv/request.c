#include "request.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_HEADER = 24 /* a marker, any 64-bit number and CRLF */
};

static enum request_status malformed(struct request *request, const char *problem) {
    request->problem = problem;
    return REQUEST_MALFORMED;
}

static size_t lesser(size_t a, size_t b) {
    return a < b ? a : b;
}

bool parse_integer(int64_t *out, struct word word) {
    bool negative = word.len > 0 && word.bytes[0] == '-';
    size_t at = negative;
    if (at == word.len || (word.bytes[at] == '0' && word.len > 1)) {
        return false;
    }
    for (*out = 0; at < word.len; at++) {
        int digit = word.bytes[at] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(*out, 10, out) ||
            __builtin_add_overflow(*out, negative ? -digit : digit, out)) {
            return false;
        }
    }
    return true;
}

bool is_word(struct word word, const char *name) {
    for (size_t i = 0; i < word.len; i++) {
        if (name[i] == '\0' || name[i] != tolower((unsigned char)word.bytes[i])) {
            return false;
        }
    }
    return name[word.len] == '\0';
}

/* ---- Arrays: *2 CRLF $3 CRLF GET CRLF $1 CRLF k CRLF ---- */

struct cursor {
    const char *input;
    size_t len;
    size_t at;
};

/* Reads a marker, a number and CRLF. */
static enum request_status read_header(int64_t *number, struct cursor *cursor) {
    const char *line = cursor->input + cursor->at;
    size_t available = lesser(cursor->len - cursor->at, MAX_HEADER);
    const char *newline = memchr(line, '\n', available);
    if (!newline) {
        return available < MAX_HEADER ? REQUEST_INCOMPLETE : REQUEST_MALFORMED;
    }
    size_t len = (size_t)(newline - line) + 1;
    cursor->at += len;
    bool valid = newline[-1] == '\r' && parse_integer(number, (struct word){line + 1, len - 3});
    return valid ? REQUEST_COMPLETE : REQUEST_MALFORMED;
}

static enum request_status read_bulk(struct request *request, struct cursor *cursor) {
    if (cursor->at == cursor->len) {
        return REQUEST_INCOMPLETE;
    }
    if (cursor->input[cursor->at] != '$') {
        return malformed(request, "expected '$'");
    }
    int64_t number = 0;
    enum request_status status = read_header(&number, cursor);
    if (status == REQUEST_INCOMPLETE) {
        return status;
    }
    if (status == REQUEST_MALFORMED || number < 0) {
        return malformed(request, "invalid bulk length");
    }
    if (number > REQUEST_MAX_SIZE - 2 - (int64_t)cursor->at) {
        return malformed(request, "too big request");
    }
    struct word word = {cursor->input + cursor->at, (size_t)number};
    if (cursor->len - cursor->at < word.len + 2) {
        return REQUEST_INCOMPLETE;
    }
    if (memcmp(word.bytes + word.len, "\r\n", 2) != 0) {
        return malformed(request, "expected CRLF after a bulk string");
    }
    cursor->at += word.len + 2;
    request->words[request->count++] = word;
    return REQUEST_COMPLETE;
}

/* Collects the words from where `progress` stands. */
static enum request_status read_array(struct request *request, struct request_progress *progress,
                                      const char *input, size_t len) {
    struct cursor cursor = {input, len, progress->offset};
    request->count = 0;
    if (cursor.at == 0) {
        int64_t count = 0;
        enum request_status status = read_header(&count, &cursor);
        if (status == REQUEST_INCOMPLETE) {
            return status;
        }
        if (status == REQUEST_MALFORMED || count > REQUEST_MAX_WORDS) {
            return malformed(request, "invalid multibulk length");
        }
        progress->words_left = count > 0 ? (size_t)count : 0;
    }
    for (; progress->words_left > 0; progress->words_left--) {
        progress->offset = cursor.at;
        enum request_status status = read_bulk(request, &cursor);
        if (status != REQUEST_COMPLETE) {
            return status;
        }
    }
    request->size = cursor.at;
    return REQUEST_COMPLETE;
}

static enum request_status parse_array(struct request *request, struct request_progress *progress,
                                       const char *input, size_t len) {
    bool resumed = progress->offset > 0;
    enum request_status status =
        read_array(request, progress, input, lesser(len, REQUEST_MAX_SIZE));
    if (status == REQUEST_COMPLETE && resumed) { /* once more, for the words passed earlier */
        return read_array(request, &(struct request_progress){0}, input, len);
    }
    if (status == REQUEST_INCOMPLETE && len >= REQUEST_MAX_SIZE) {
        return malformed(request, "too big request");
    }
    return status;
}

/* ---- Inline: SET greeting "hello\nworld" LF ---- */

static bool is_space(char byte) {
    return isspace((unsigned char)byte);
}

static bool is_hex(char byte) {
    return isxdigit((unsigned char)byte);
}

/* Reads one byte between quotes, which may be an escape. The line's LF ends any look ahead. */
static char read_quoted(struct cursor *cursor, char quote) {
    static const char names[] = "nrtba", meanings[] = "\n\r\t\b\a";
    const char *text = cursor->input + cursor->at++;
    if (text[0] != '\\' || text[1] == '\n' || (quote == '\'' && text[1] != '\'')) {
        return text[0];
    }
    cursor->at++;
    if (text[1] == 'x' && is_hex(text[2]) && is_hex(text[3])) {
        cursor->at += 2;
        return (char)strtol((const char[]){text[2], text[3], '\0'}, NULL, 16);
    }
    const char *name = memchr(names, text[1], sizeof names - 1);
    return *(name ? &meanings[name - names] : &text[1]);
}

/* Copies a word to `*end` and moves that on. False unless its quotes close, and at its end. */
static bool read_word(char **end, struct cursor *cursor) {
    const char *line = cursor->input;
    while (!is_space(line[cursor->at]) && line[cursor->at] != '"' && line[cursor->at] != '\'') {
        *(*end)++ = line[cursor->at++];
    }
    if (is_space(line[cursor->at])) {
        return true;
    }
    char quote = line[cursor->at++];
    while (line[cursor->at] != quote) {
        if (line[cursor->at] == '\n') {
            return false;
        }
        *(*end)++ = read_quoted(cursor, quote);
    }
    return is_space(line[++cursor->at]);
}

static enum request_status parse_inline(struct request *request, struct request_progress *progress,
                                        const char *input, size_t len) {
    len = lesser(len, REQUEST_MAX_INLINE);
    const char *newline = memchr(input + progress->offset, '\n', len - progress->offset);
    if (!newline) {
        progress->offset = len;
        return len < REQUEST_MAX_INLINE ? REQUEST_INCOMPLETE
                                        : malformed(request, "too big inline request");
    }
    request->size = (size_t)(newline - input) + 1;
    request->count = 0;
    char *end = request->unquoted;
    for (struct cursor cursor = {input, request->size, 0}; cursor.at < cursor.len; cursor.at++) {
        if (is_space(input[cursor.at])) {
            continue;
        }
        if (request->count == REQUEST_MAX_WORDS) {
            return malformed(request, "too many arguments");
        }
        const char *start = end;
        if (!read_word(&end, &cursor)) {
            return malformed(request, "unbalanced quotes in request");
        }
        request->words[request->count++] = (struct word){start, (size_t)(end - start)};
    }
    return REQUEST_COMPLETE;
}

enum request_status parse_request(struct request *out, struct request_progress *progress,
                                  const char *input, size_t len) {
    if (len == 0) {
        return REQUEST_INCOMPLETE;
    }
    enum request_status status = input[0] == '*' ? parse_array(out, progress, input, len)
                                                 : parse_inline(out, progress, input, len);
    if (status != REQUEST_INCOMPLETE) {
        *progress = (struct request_progress){0};
    }
    return status;
}
