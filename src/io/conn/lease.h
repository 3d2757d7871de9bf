/* The shared bytes that one loop has queued. A lease holds one reference for all of the loop's
 * connections, so that they count the bytes once and share no cache line with other loops. */
#ifndef GYRE_IO_CONN_LEASE_H
#define GYRE_IO_CONN_LEASE_H

#include <gyre/bytes.h>

struct gyre__lease {
    struct gyre__lease *next;
    gyre_bytes *bytes;
    size_t holders;
};

/* A zeroed table is empty. It grows and shrinks with the leases. */
struct gyre__leases {
    struct gyre__lease **buckets;
    size_t bucket_count;
    size_t count;
};

struct gyre__lease *gyre__lease_find(const struct gyre__leases *leases, const gyre_bytes *bytes);

/* Adds a holder to the lease on `bytes`, which is made if need be. NULL without memory. */
struct gyre__lease *gyre__lease_take(struct gyre__leases *leases, gyre_bytes *bytes);

/* Removes a holder. The last one ends the lease. */
void gyre__lease_drop(struct gyre__leases *leases, struct gyre__lease *lease);

/* Once every lease has ended. */
void gyre__leases_destroy(struct gyre__leases *leases);

#endif
