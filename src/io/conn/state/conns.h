/* What all the connections of one loop share: buffers, counts, and the lines they wait in. Made on
 * first use, and freed with the loop. */
#ifndef GYRE_IO_CONN_STATE_CONNS_H
#define GYRE_IO_CONN_STATE_CONNS_H

#include "io/buffer/block_pool.h"
#include "loop/loop.h"

enum {
    GYRE__SCRATCH_SIZE = 64 * 1024
};

/* See room.c. */
struct gyre__buffer_limit {
    uint64_t limit;            /* max_buffered; 0 if there is none */
    struct gyre__link waiters; /* connections whose write found no room, */
    uint64_t least_spare;      /* and the least of either kind that would do for one of them */
    uint64_t least_overdraft;
    bool must_shed;
    bool reads_little;
};

/* See handshake.c. */
struct gyre__handshakes {
    struct gyre__link line;
    uint64_t turn;
    gyre_ns spent; /* in that turn */
};

struct gyre__conns {
    struct gyre__handle handle;
    gyre_loop *loop;
    struct gyre__block_pool pool;
    struct gyre__buffer_limit room;
    struct gyre__handshakes handshakes;
    struct gyre__profile *latest_profile; /* or NULL; the next one like it is not made again */
    gyre_timer pipe_timer;                /* closes the pool's spare pipe */

    gyre__counter connections;
    struct gyre__handle *awaits_last; /* is unsettled when that is down to 0 */
    gyre__counter bytes_received;
    gyre__counter bytes_sent;
    gyre__counter accept_errors;
    gyre__counter closes[GYRE_STATS_CLOSE_REASONS];

    unsigned char scratch[GYRE__SCRATCH_SIZE]; /* for one read, or one batch for the filters */
};

/* -ENOMEM, -ECANCELED. */
int gyre__conns_get(struct gyre__conns **out, gyre_loop *loop);

static inline void gyre__conns_unsettle(struct gyre__conns *conns) {
    gyre__handle_unsettle(conns->loop, &conns->handle);
}

void gyre__conns_count_departure(struct gyre__conns *conns);

/* Has the pool keep an empty pipe for a moment longer. */
void gyre__conns_keep_pipe(struct gyre__conns *conns);

#endif
