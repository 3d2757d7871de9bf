/* The shared bytes that one loop has queued. The loop holds one reference for all its queues, so
 * that it counts the bytes once and shares no cache line with other loops. */
#ifndef GYRE_IO_BUFFER_SHARED_REF_H
#define GYRE_IO_BUFFER_SHARED_REF_H

#include <gyre/bytes.h>

struct gyre__shared_ref {
    struct gyre__shared_ref *next;
    gyre_bytes *bytes;
    size_t holders;
};

/* A zeroed table is empty. It grows and shrinks with the refs. */
struct gyre__shared_refs {
    struct gyre__shared_ref **buckets;
    size_t bucket_count;
    size_t count;
};

struct gyre__shared_ref *gyre__shared_ref_find(const struct gyre__shared_refs *refs,
                                               const gyre_bytes *bytes);

/* Adds a holder to the ref on `bytes`, which is made if need be. NULL without memory. */
struct gyre__shared_ref *gyre__shared_ref_take(struct gyre__shared_refs *refs, gyre_bytes *bytes);

/* Removes a holder. The last one ends the ref. */
void gyre__shared_ref_drop(struct gyre__shared_refs *refs, struct gyre__shared_ref *ref);

/* Once every ref has ended. */
void gyre__shared_refs_destroy(struct gyre__shared_refs *refs);

#endif
