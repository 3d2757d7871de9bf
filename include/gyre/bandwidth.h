/* Bandwidth limits: the most that a connection may read or write, alone or together with others.
 * To set one, see read_bandwidth and write_bandwidth in conn.h.
 *
 * A limit counts the bytes on the wire, so it covers files, relays and what TLS adds. Output that
 * has to wait stays queued, and congests the connection as a slow reader would. Input that has to
 * wait stays in the kernel. The waiting never times a peer out, but a deadline or a drain's timeout
 * still runs. What a closing connection reads only to discard it is not counted. */
#ifndef GYRE_BANDWIDTH_H
#define GYRE_BANDWIDTH_H

#include <gyre/base.h>

GYRE_BEGIN_DECLS

/* A limit that many connections share, on any number of loops. Those that want more than it allows
 * take turns, so each gets an even part. While they do, even a short reply waits for one turn of
 * each of them, so keep urgent traffic out of a busy bucket. The loops must all have the same kind
 * of clock. */
typedef struct gyre_bucket gyre_bucket;

/* The limits for one direction of a connection. It keeps to both its own and the shared one. */
typedef struct gyre_bandwidth {
    uint64_t rate; /* bytes a second, for each connection; default no limit */
    /* The most bytes that may go at once after a quiet spell; default a tenth of `rate`. If `burst`
     * is less than a hundredth of `rate`, the loop cannot wake often enough to reach the rate. */
    uint64_t burst;
    gyre_bucket *shared; /* default none */
} gyre_bandwidth;

/* Makes a bucket, whose `rate` and `burst` are as above but count for all its connections together.
 * One bucket may serve both directions. Any thread. -EINVAL: `rate` is 0. */
GYRE_API int gyre_bucket_new(gyre_bucket **out, uint64_t rate, uint64_t burst);

/* Gives up your reference to the bucket. It lasts for as long as a listener or connection still
 * uses it, so you may call this as soon as those have been made. Any thread; NULL is ignored. */
GYRE_API void gyre_bucket_release(gyre_bucket *bucket);

GYRE_END_DECLS

#endif
