/* What all the connections of one loop share: buffers, counts, and the lines that they wait in.
 * The driver makes it on first use, and it is freed with the loop. */
#ifndef GYRE_IO_CONN_STATE_CONNS_H
#define GYRE_IO_CONN_STATE_CONNS_H

#include "io/buffer/block_pool.h"
#include "loop/loop.h"

#include <gyre/conn.h>

enum {
    GYRE__SCRATCH_SIZE = 64 * 1024,
    GYRE__HANDSHAKE_LINES = 3,
    GYRE__LINGER_BATCH_SIZE = 256,
};

/* See policy/buffer_limit.c. */
struct gyre__buffer_limit {
    uint64_t limit; /* max_buffered; 0 if there is none */

    struct gyre__link writers; /* connections whose write found no room, */
    uint64_t least_spare;      /* and the least of either kind that would do for one of them */
    uint64_t least_overdraft;

    struct gyre__link readers; /* connections that wait for room for the rest of a message */
    uint64_t promised;         /* to those that have been let through to finish theirs */
    uint64_t headway;          /* what they have received since the timer last started */
    gyre_timer patience;       /* runs while that line is not empty, from when it last moved */

    bool must_shed;
    bool reads_little;
};

/* See policy/handshake_queue.c. */
struct gyre__handshake_queue {
    struct gyre__link lines[GYRE__HANDSHAKE_LINES];
    uint64_t turn;
    gyre_ns spent;          /* in that turn */
    uint64_t last_began_in; /* the last turn that took an unanswered handshake from its line, */
    bool takes_newest;      /* and from which end */
    /* Has the driver serve the lines. A message comes in every turn, where a handle that is
     * unsettled would wait behind all that have output to send. */
    struct gyre__message reminder;
    bool is_reminded;
};

/* See policy/linger.c. */
struct gyre__lingerer {
    uint64_t id;
    unsigned polls_left;
};

struct gyre__linger_batch {
    gyre_timer timer;        /* runs while there are members */
    gyre_ns bucket_empty_at; /* measures the rate of closes */
    size_t count;
    size_t newcomers; /* since the last poll */
    struct gyre__lingerer members[GYRE__LINGER_BATCH_SIZE];
};

struct gyre__conns {
    struct gyre__handle handle;
    gyre_loop *loop;
    const struct gyre__handle_type *conn_type;
    struct gyre__block_pool pool;
    struct gyre__buffer_limit buffer_limit;
    struct gyre__handshake_queue handshakes;
    struct gyre__linger_batch lingering;
    struct gyre__profile *latest_profile; /* or NULL; the next one like it is not made again */
    gyre_timer spare_pipe_timer;          /* closes the pool's spare pipe */
    const gyre_conn *in_on_data;          /* the connection whose on_data is running, or NULL */
    size_t resting_files;                 /* open for writing, with nothing left to write */
    bool owners_have_news;                /* see gyre__owner */

    gyre__counter connections;
    gyre__counter bytes_received;
    gyre__counter bytes_sent;
    gyre__counter accept_errors;
    gyre__counter closes[GYRE_STATS_CLOSE_REASONS];

    unsigned char scratch[GYRE__SCRATCH_SIZE]; /* for one read, or one batch for the filters */
};

static inline void gyre__conns_unsettle(struct gyre__conns *conns) {
    gyre__handle_unsettle(conns->loop, &conns->handle);
}

#endif
