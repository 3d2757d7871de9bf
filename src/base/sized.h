/* Structs that cross the ABI with their size, so that either side may be the newer one. */
#ifndef GYRE_BASE_SIZED_H
#define GYRE_BASE_SIZED_H

#include <stddef.h>

/* Copies what both sides know and zeroes the rest of `to`. */
void gyre__sized_copy(void *to, size_t to_size, const void *from, size_t from_size);

/* Copies a caller's options; NULL means all defaults. A new option must go after a struct's
 * `padding`, never into it, or older libraries would not notice it.
 * -E2BIG: the caller set an option that this library does not know. */
int gyre__sized_options(void *options, size_t size, const void *given, size_t given_size);

#endif
