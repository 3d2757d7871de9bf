#include "io/buffer/shared_ref.h"

#include <stdlib.h>

enum {
    FEWEST_BUCKETS = 64
};

static struct gyre__shared_ref **bucket_of(const struct gyre__shared_refs *refs,
                                           const gyre_bytes *bytes) {
    uint64_t mixed = (uint64_t)(uintptr_t)bytes * UINT64_C(0x9e3779b97f4a7c15);
    return &refs->buckets[(size_t)(mixed >> 32) & (refs->bucket_count - 1)];
}

static void insert(const struct gyre__shared_refs *refs, struct gyre__shared_ref *ref) {
    struct gyre__shared_ref **bucket = bucket_of(refs, ref->bytes);
    ref->next = *bucket;
    *bucket = ref;
}

/* Without memory the table goes on as it is. */
static void resize(struct gyre__shared_refs *refs, size_t bucket_count) {
    struct gyre__shared_refs resized = {calloc(bucket_count, sizeof(struct gyre__shared_ref *)),
                                        bucket_count, refs->count};
    if (!resized.buckets) {
        return;
    }
    for (size_t i = 0; i < refs->bucket_count; i++) {
        for (struct gyre__shared_ref *ref = refs->buckets[i], *next; ref; ref = next) {
            next = ref->next;
            insert(&resized, ref);
        }
    }
    free(refs->buckets);
    *refs = resized;
}

struct gyre__shared_ref *gyre__shared_ref_find(const struct gyre__shared_refs *refs,
                                               const gyre_bytes *bytes) {
    struct gyre__shared_ref *ref = refs->count > 0 ? *bucket_of(refs, bytes) : NULL;
    while (ref && ref->bytes != bytes) {
        ref = ref->next;
    }
    return ref;
}

struct gyre__shared_ref *gyre__shared_ref_take(struct gyre__shared_refs *refs, gyre_bytes *bytes) {
    struct gyre__shared_ref *ref = gyre__shared_ref_find(refs, bytes);
    if (ref) {
        ref->holders++;
        return ref;
    }
    if (refs->count >= refs->bucket_count) {
        resize(refs, refs->buckets ? 2 * refs->bucket_count : FEWEST_BUCKETS);
    }
    ref = refs->buckets ? malloc(sizeof *ref) : NULL;
    if (ref) {
        *ref = (struct gyre__shared_ref){.bytes = gyre_bytes_retain(bytes), .holders = 1};
        insert(refs, ref);
        refs->count++;
    }
    return ref;
}

void gyre__shared_ref_drop(struct gyre__shared_refs *refs, struct gyre__shared_ref *ref) {
    if (--ref->holders > 0) {
        return;
    }
    struct gyre__shared_ref **place = bucket_of(refs, ref->bytes);
    while (*place != ref) {
        place = &(*place)->next;
    }
    *place = ref->next;
    gyre_bytes_release(ref->bytes);
    free(ref);
    if (--refs->count < refs->bucket_count / 8 && refs->bucket_count > FEWEST_BUCKETS) {
        resize(refs, refs->bucket_count / 2);
    }
}

void gyre__shared_refs_destroy(struct gyre__shared_refs *refs) {
    free(refs->buckets);
}
