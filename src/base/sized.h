/* Structs that cross the ABI with their size, so that either side may be the newer one. */
#ifndef GYRE_BASE_SIZED_H
#define GYRE_BASE_SIZED_H

#include <errno.h>
#include <stddef.h>

/* Copies what both sides know and zeroes the rest of `to`. */
void gyre__sized_copy(void *to, size_t to_size, const void *from, size_t from_size);

/* Copies a caller's options; NULL means all defaults. A new option must go after a struct's
 * `padding`, never into it, or release 0.1 would not notice it.
 * -E2BIG: the caller set an option that this library does not know. */
int gyre__sized_options(void *options, size_t size, const void *given, size_t given_size);

/* -E2BIG if any of the bytes is set. */
int gyre__sized_unused(const void *bytes, size_t size);

/* As gyre__sized_options, for a struct with a member `padding`, which must be unused too. */
#define GYRE__PADDED_OPTIONS(options, given, given_size)                                           \
    (gyre__sized_options(options, sizeof *(options), given, given_size) < 0                        \
         ? -E2BIG                                                                                  \
         : gyre__sized_unused((options)->padding, sizeof(options)->padding))

#endif
