/* The syntax of what clients send. */
#ifndef JOURNAL_LINE_H
#define JOURNAL_LINE_H

#include <stdbool.h>
#include <stddef.h>

enum {
    MAX_NAME_LEN = 64,
    MAX_LINE_LEN = 64 * 1024,
};

struct line {
    enum {
        LINE_UNFINISHED,
        LINE_TOO_LONG,
        LINE_WHOLE
    } status;
    size_t len;  /* of a whole line's text, */
    size_t size; /* and of that with its LF or CRLF */
};

/* Finds the first line of `bytes`, whose text may have up to `max_len` bytes. */
struct line first_line(const char *bytes, size_t len, size_t max_len);

bool is_topic_name(const char *text, size_t len);

#endif
