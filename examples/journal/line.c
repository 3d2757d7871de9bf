#include "line.h"

#include <ctype.h>
#include <string.h>

struct line first_line(const char *bytes, size_t len, size_t max_len) {
    const char *newline = len > 0 ? memchr(bytes, '\n', len) : NULL;
    size_t end = newline ? (size_t)(newline - bytes) : len;
    size_t text_len = end > 0 && bytes[end - 1] == '\r' ? end - 1 : end;
    if (text_len > max_len) {
        return (struct line){.status = LINE_TOO_LONG};
    }
    return newline ? (struct line){LINE_WHOLE, text_len, end + 1}
                   : (struct line){.status = LINE_UNFINISHED};
}

bool is_topic_name(const char *text, size_t len) {
    for (size_t i = 0; i < len; i++) {
        if (!isalnum((unsigned char)text[i]) && text[i] != '-' && text[i] != '_') {
            return false;
        }
    }
    return len > 0 && len <= MAX_NAME_LEN;
}
