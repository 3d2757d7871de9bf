/* Token buckets. A bucket's whole state is the time up to which its bytes have been paid for. So
 * threads share one without a lock, and a reservation is a place in line that needs no wake-up from
 * anybody else: its holder just waits for its time. */
#ifndef GYRE_IO_CONN_STATE_BUCKET_H
#define GYRE_IO_CONN_STATE_BUCKET_H

#include <gyre/bandwidth.h>

struct gyre__rate {
    double ns_per_byte;
    gyre_ns burst_time;
    uint64_t portion; /* worth waking up for, and what one turn in line gets */
};

/* A state of `paid_until` in which the bucket is full. */
#define GYRE__BUCKET_FULL (INT64_MIN / 2)

/* So many bytes, which may go from that time on. */
struct gyre__grant {
    uint64_t bytes;
    gyre_ns from;
};

/* For a bucket of one connection's own. `rate` is not 0. */
struct gyre__rate gyre__rate_of_own(uint64_t rate, uint64_t burst);

/* What the bucket would grant of `wanted` bytes, which is not 0: all that it has now if that is a
 * portion or enough, and otherwise that much later. */
struct gyre__grant gyre__rate_offer(const struct gyre__rate *rate, gyre_ns paid_until,
                                    uint64_t wanted, gyre_ns now);

/* The state after `bytes` have been taken; after they have been put back. */
gyre_ns gyre__rate_take(const struct gyre__rate *rate, gyre_ns paid_until, uint64_t bytes,
                        gyre_ns now);
gyre_ns gyre__rate_put_back(const struct gyre__rate *rate, gyre_ns paid_until, uint64_t bytes);

/* The same for a shared bucket, from any thread. A reservation is an offer that has been taken. */
struct gyre__grant gyre__bucket_reserve(gyre_bucket *bucket, uint64_t wanted, gyre_ns now);
void gyre__bucket_put_back(gyre_bucket *bucket, uint64_t bytes);

/* Takes a reference, which gyre_bucket_release gives up. NULL is ignored. */
void gyre__bucket_retain(gyre_bucket *bucket);

#endif
