/* Parses the requests of the Redis protocol: arrays of bulk strings, and inline commands as people
 * type them. It allocates nothing and touches nothing but its arguments. */
#ifndef EXAMPLES_KV_REQUEST_H
#define EXAMPLES_KV_REQUEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    REQUEST_MAX_SIZE = 1024 * 1024, /* on the wire; an incomplete request is always shorter */
    REQUEST_MAX_INLINE = 64 * 1024, /* with its line ending */
    REQUEST_MAX_WORDS = 1024,
};

struct word {
    const char *bytes;
    size_t len;
};

/* Its words point into the input or into `unquoted`. A blank request has none. */
struct request {
    size_t size; /* how much of the input it took */
    size_t count;
    struct word words[REQUEST_MAX_WORDS];
    const char *problem; /* if it is malformed: a fixed text */
    char unquoted[REQUEST_MAX_INLINE];
};

/* How far an incomplete request has been checked, so that the time taken stays linear however the
 * input is cut up. Starts as zeroes. */
struct request_progress {
    size_t offset;
    size_t words_left;
};

enum request_status {
    REQUEST_COMPLETE, /* `progress` is ready for the next request */
    REQUEST_INCOMPLETE,
    REQUEST_MALFORMED,
};

/* Parses the request at the start of `input`. After REQUEST_INCOMPLETE, call it again with the same
 * `progress` and the same bytes, followed by more; they may have moved. */
enum request_status parse_request(struct request *out, struct request_progress *progress,
                                  const char *input, size_t len);

/* Reads an integer as Redis does: no plus sign, spaces or leading zeroes. */
bool parse_integer(int64_t *out, struct word word);

/* Whether the word is `name`, which is in lower case, however it was capitalised. */
bool is_word(struct word word, const char *name);

#endif
