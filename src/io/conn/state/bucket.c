#include "io/conn/state/bucket.h"
#include "base/invalid.h"
#include "base/lesser.h"
#include "base/ns.h"

#include <stdatomic.h>
#include <stdlib.h>

#define LONGEST_TIME (INT64_MAX / 8) /* so that sums of a few cannot overflow */

enum {
    PACKET = 1460,
    /* One connection wakes this often in a second. A shared bucket's turns are shorter, since a
     * newcomer waits for one of everybody else's. */
    OWN_PORTIONS = 20,
    SHARED_PORTIONS = 200,
    LARGEST_SHARED_PORTION = 64 * 1024,
};

struct gyre_bucket {
    struct gyre__rate rate;
    _Atomic gyre_ns paid_until;
    atomic_size_t references;
};

/* ---- Arithmetic ---- */

/* Rounded up. */
static gyre_ns time_for(const struct gyre__rate *rate, uint64_t bytes) {
    double time = (double)bytes * rate->ns_per_byte;
    if (time >= (double)LONGEST_TIME) {
        return LONGEST_TIME;
    }
    return (gyre_ns)time + ((double)(gyre_ns)time < time);
}

/* Half a burst at most, so that a late wake-up finds the bucket not yet overflowing. */
static struct gyre__rate rate_of(uint64_t bytes_a_second, uint64_t burst, uint64_t portion) {
    burst = burst != 0 ? burst : gyre__greater(bytes_a_second / 10, 1);
    struct gyre__rate rate = {
        .ns_per_byte = (double)GYRE_SEC(1) / (double)bytes_a_second,
        .portion = gyre__lesser(gyre__greater(portion, PACKET), gyre__greater(burst / 2, 1)),
    };
    rate.burst_time = time_for(&rate, burst);
    return rate;
}

struct gyre__rate gyre__rate_of_own(uint64_t rate, uint64_t burst) {
    return rate_of(rate, burst, rate / OWN_PORTIONS);
}

gyre_ns gyre__rate_take(const struct gyre__rate *rate, gyre_ns paid_until, uint64_t bytes,
                        gyre_ns now) {
    return gyre__ns_max(paid_until, now - rate->burst_time) + time_for(rate, bytes);
}

gyre_ns gyre__rate_put_back(const struct gyre__rate *rate, gyre_ns paid_until, uint64_t bytes) {
    return paid_until - time_for(rate, bytes);
}

struct gyre__grant gyre__rate_offer(const struct gyre__rate *rate, gyre_ns paid_until,
                                    uint64_t wanted, gyre_ns now) {
    uint64_t least = gyre__lesser(wanted, rate->portion);
    gyre_ns from = gyre__rate_take(rate, paid_until, least, now);
    if (from > now) {
        return (struct gyre__grant){least, from};
    }
    double more = (double)(now - from) / rate->ns_per_byte;
    return (struct gyre__grant){more < (double)(wanted - least) ? least + (uint64_t)more : wanted,
                                now};
}

/* ---- Shared buckets ---- */

struct gyre__grant gyre__bucket_reserve(gyre_bucket *bucket, uint64_t wanted, gyre_ns now) {
    gyre_ns paid_until = bucket->paid_until;
    struct gyre__grant grant;
    do {
        grant = gyre__rate_offer(&bucket->rate, paid_until, wanted, now);
    } while (!atomic_compare_exchange_weak(
        &bucket->paid_until, &paid_until,
        gyre__rate_take(&bucket->rate, paid_until, grant.bytes, now)));
    return grant;
}

void gyre__bucket_put_back(gyre_bucket *bucket, uint64_t bytes) {
    bucket->paid_until -= time_for(&bucket->rate, bytes);
}

int gyre_bucket_new(gyre_bucket **out, uint64_t rate, uint64_t burst) {
    if (rate == 0) {
        return gyre__invalid("a bucket's rate must not be 0");
    }
    gyre_bucket *bucket = malloc(sizeof *bucket);
    if (!bucket) {
        return -ENOMEM;
    }
    bucket->rate =
        rate_of(rate, burst, gyre__lesser(rate / SHARED_PORTIONS, LARGEST_SHARED_PORTION));
    atomic_init(&bucket->paid_until, GYRE__BUCKET_FULL);
    atomic_init(&bucket->references, 1);
    *out = bucket;
    return 0;
}

void gyre__bucket_retain(gyre_bucket *bucket) {
    if (bucket) {
        bucket->references++;
    }
}

void gyre_bucket_release(gyre_bucket *bucket) {
    if (bucket && --bucket->references == 0) {
        free(bucket);
    }
}
