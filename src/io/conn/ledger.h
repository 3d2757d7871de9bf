/* What all the connections of one loop share: buffers, counts, and the lines they wait in. Made on
 * first use, and freed with the loop. */
#ifndef GYRE_IO_CONN_LEDGER_H
#define GYRE_IO_CONN_LEDGER_H

#include "io/conn/store.h"
#include "loop/loop.h"

enum {
    GYRE__SCRATCH_SIZE = 64 * 1024
};

/* See room.c. */
struct gyre__room {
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

struct gyre__ledger {
    struct gyre__handle handle;
    gyre_loop *loop;
    struct gyre__store store;
    struct gyre__room room;
    struct gyre__handshakes handshakes;
    struct gyre__profile *latest_profile; /* or NULL; the next one like it is not made again */
    gyre_timer pipe_timer;                /* closes the store's spare pipe */

    gyre__counter connections;
    struct gyre__handle *awaits_last; /* is unsettled when that is down to 0 */
    gyre__counter bytes_received;
    gyre__counter bytes_sent;
    gyre__counter accept_errors;
    gyre__counter closes[GYRE_STATS_CLOSE_REASONS];

    unsigned char scratch[GYRE__SCRATCH_SIZE]; /* for one read, or one batch for the filters */
};

/* -ENOMEM, -ECANCELED. */
int gyre__ledger_get(struct gyre__ledger **out, gyre_loop *loop);

static inline void gyre__ledger_unsettle(struct gyre__ledger *ledger) {
    gyre__handle_unsettle(ledger->loop, &ledger->handle);
}

void gyre__ledger_count_departure(struct gyre__ledger *ledger);

/* Has the store keep an empty pipe for a moment longer. */
void gyre__ledger_keep_pipe(struct gyre__ledger *ledger);

#endif
