/* Shared bytes: one immutable copy that any number of connections can send, on any loop.
 * Everything here works from any thread. */
#ifndef GYRE_BYTES_H
#define GYRE_BYTES_H

#include <gyre/base.h>

GYRE_BEGIN_DECLS

/* Bytes with a reference count. Only gyre_bytes_new makes one. */
typedef struct gyre_bytes {
    const void *const data; /* the copy, which never changes */
    const size_t len;       /* its size in bytes */
} gyre_bytes;

/* Copies `data`, which may be empty, and gives you one reference to the copy. */
GYRE_API int gyre_bytes_new(gyre_bytes **out, const void *data, size_t len);

/* Takes a further reference, and returns `bytes`. */
GYRE_API gyre_bytes *gyre_bytes_retain(gyre_bytes *bytes);

/* Gives up one reference; the last frees the bytes. NULL is ignored. */
GYRE_API void gyre_bytes_release(gyre_bytes *bytes);

GYRE_END_DECLS

#endif
