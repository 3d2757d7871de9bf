#include "io/conn/lease.h"

#include <stdlib.h>

enum {
    FEWEST_BUCKETS = 64
};

static struct gyre__lease **bucket_of(const struct gyre__leases *leases, const gyre_bytes *bytes) {
    uint64_t mixed = (uint64_t)(uintptr_t)bytes * UINT64_C(0x9e3779b97f4a7c15);
    return &leases->buckets[(size_t)(mixed >> 32) & (leases->bucket_count - 1)];
}

static void insert(const struct gyre__leases *leases, struct gyre__lease *lease) {
    struct gyre__lease **bucket = bucket_of(leases, lease->bytes);
    lease->next = *bucket;
    *bucket = lease;
}

/* Without memory the table goes on as it is. */
static void resize(struct gyre__leases *leases, size_t bucket_count) {
    struct gyre__leases resized = {calloc(bucket_count, sizeof(struct gyre__lease *)), bucket_count,
                                   leases->count};
    if (!resized.buckets) {
        return;
    }
    for (size_t i = 0; i < leases->bucket_count; i++) {
        for (struct gyre__lease *lease = leases->buckets[i], *next; lease; lease = next) {
            next = lease->next;
            insert(&resized, lease);
        }
    }
    free(leases->buckets);
    *leases = resized;
}

struct gyre__lease *gyre__lease_find(const struct gyre__leases *leases, const gyre_bytes *bytes) {
    struct gyre__lease *lease = leases->count > 0 ? *bucket_of(leases, bytes) : NULL;
    while (lease && lease->bytes != bytes) {
        lease = lease->next;
    }
    return lease;
}

struct gyre__lease *gyre__lease_take(struct gyre__leases *leases, gyre_bytes *bytes) {
    struct gyre__lease *lease = gyre__lease_find(leases, bytes);
    if (lease) {
        lease->holders++;
        return lease;
    }
    if (leases->count >= leases->bucket_count) {
        resize(leases, leases->buckets ? 2 * leases->bucket_count : FEWEST_BUCKETS);
    }
    lease = leases->buckets ? malloc(sizeof *lease) : NULL;
    if (lease) {
        *lease = (struct gyre__lease){.bytes = gyre_bytes_retain(bytes), .holders = 1};
        insert(leases, lease);
        leases->count++;
    }
    return lease;
}

void gyre__lease_drop(struct gyre__leases *leases, struct gyre__lease *lease) {
    if (--lease->holders > 0) {
        return;
    }
    struct gyre__lease **place = bucket_of(leases, lease->bytes);
    while (*place != lease) {
        place = &(*place)->next;
    }
    *place = lease->next;
    gyre_bytes_release(lease->bytes);
    free(lease);
    if (--leases->count < leases->bucket_count / 8 && leases->bucket_count > FEWEST_BUCKETS) {
        resize(leases, leases->bucket_count / 2);
    }
}

void gyre__leases_destroy(struct gyre__leases *leases) {
    free(leases->buckets);
}
