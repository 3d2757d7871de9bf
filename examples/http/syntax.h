/* The rules of RFC 9112 that llhttp or http-parser leaves to its user. Each check returns NULL, or
 * a fixed text that tells the client what is wrong. */
#ifndef HTTP_SYNTAX_H
#define HTTP_SYNTAX_H

#include <stdbool.h>
#include <stddef.h>

/* Part of the input; not terminated. */
struct span {
    const char *start;
    size_t len;
};

/* Whether it is `word`, in any case. */
bool span_is(struct span span, const char *word);

/* Without the spaces and tabs at either end. */
struct span span_trim(struct span span);

/* Returns what precedes the first `separator`, or everything, and leaves in `rest` what follows. */
struct span span_cut(struct span *rest, char separator);

/* Looks for the LF that ends a line, going on from `*scanned`, and stops on it or at the end of the
 * input. Control characters and a bare CR are faults. */
const char *syntax_scan_line(size_t *scanned, struct span input);

/* Lines are given without their ending. `path` has no host or query. */
const char *syntax_request_line(struct span *path, struct span line);
const char *syntax_field(struct span *name, struct span *value, struct span line);
const char *syntax_chunk_size(struct span line);
const char *syntax_host(struct span host);

/* Replaces each %XX of a terminated path. False if one is cut short, or is %00. */
bool syntax_decode_path(char *path);

#endif
