/* Looking names up without blocking the loop. getaddrinfo cannot be interrupted, so each lookup has
 * a thread to itself, which is left to finish alone once nobody wants the answer. Queries for one
 * name and port share a lookup. Nothing here keeps the loop alive. */
#ifndef GYRE_IO_NET_RESOLVER_H
#define GYRE_IO_NET_RESOLVER_H

#include "io/net/address.h"

enum {
    /* Further queries wait their turn while this many lookups of a loop are wanted, */
    GYRE__MAX_WANTED_LOOKUPS = 128,
    /* or this many are running, wanted or not. Each holds a socket and a stack. */
    GYRE__MAX_LOOKUP_THREADS = sizeof(void *) < 8 ? 160 : 512,
};

struct gyre__query;

/* Runs once, on the loop, and may run no user callback. Either `found` is a list that is lent for
 * the call, or `error` is that of gyre__endpoint_look_up, or -EAGAIN for want of a thread. */
typedef void gyre__answer_fn(struct gyre__query *query, const struct addrinfo *found, int error);

/* Embedded by whoever asks. The fields are the resolver's; zeroed, it is not pending. */
struct gyre__query {
    struct gyre__link link; /* in the resolver's queue, or among the queries of `lookup` */
    struct gyre__lookup *lookup;
    const struct gyre__endpoint *endpoint;
    gyre__answer_fn *answer;
};

/* Borrows `endpoint` while the query is pending. No thread starts before the loop's next end of
 * turn, so the program may still fork. A loop that is freed drops the query. -ENOMEM, -ECANCELED.
 */
int gyre__query_start(struct gyre__query *query, gyre_loop *loop,
                      const struct gyre__endpoint *endpoint, gyre__answer_fn *answer);

bool gyre__query_pending(const struct gyre__query *query);

/* `answer` will not run. Does nothing unless the query is pending. */
void gyre__query_cancel(struct gyre__query *query);

#endif
