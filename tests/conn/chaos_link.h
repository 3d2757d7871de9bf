/* What chaos.c, which runs the peers and the loop, shares with chaos_user.c. */
#ifndef TESTS_CONN_CHAOS_LINK_H
#define TESTS_CONN_CHAOS_LINK_H

#include "conn/wire.h"

enum {
    LINKS = 32,
    MAX_INPUT = 24 * 1024,
    MAX_OUTPUT = 96 * 1024,
};

/* A connection, its peer, and what the model knows of both. */
struct link {
    enum transport transport;
    bool gentle; /* neither side does anything that could lose bytes */
    bool outgoing;

    gyre_conn *conn;
    uint64_t id;
    size_t written, consumed; /* offsets in the stream, different for each link */
    size_t declined;
    int holds, loans, calls;
    bool has_on_eof, opened, paused, shut_down, closing, aborted, timed, saw_eof, closed;
    gyre_close_reason reason;

    struct peer peer;
    gyre_address peer_address;
    int door; /* the listening socket for an outgoing connection, until it has accepted; or -1 */
    bool peer_shut_down, peer_left;
};

struct chaos {
    uint64_t random;
    gyre_loop *loop;
    gyre_loop_options options;
    bool faults;
    bool calm; /* winding down: no more random calls */
    bool freeing;
    bool in_call;
    size_t link_count;
    struct link links[LINKS];
};

static inline size_t below(struct chaos *chaos, size_t bound) {
    return (size_t)random_below(&chaos->random, bound);
}

/* Up to `max`, with small sizes as likely as large ones. */
static inline size_t some_size(struct chaos *chaos, size_t max) {
    return below(chaos, (max >> below(chaos, 12)) + 1);
}

gyre_conn_options user_options(struct chaos *chaos, bool with_on_eof);

/* Tells the model of a link's connection. */
void user_owns(struct link *link, gyre_conn *conn);

/* Makes one random call on the link's connection, if it has one. */
void user_acts(struct chaos *chaos, struct link *link);

/* Lifts every pause and hold. */
void user_relents(struct link *link);

#endif
