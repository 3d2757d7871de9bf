/* What chaos.c, which runs the peers and the loop, shares with chaos_user.c and chaos_write.c. */
#ifndef TESTS_CONN_CHAOS_LINK_H
#define TESTS_CONN_CHAOS_LINK_H

#include "conn/wire.h"

#include <errno.h>

enum {
    LINKS = 32,
    MAX_INPUT = 24 * 1024,
    MAX_OUTPUT = 96 * 1024,
    MOST_LOANS = 64, /* out at a time */
    MOST_FILES = 16,
};

struct range {
    size_t start, end;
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
    int holds, calls, calls_to_run;
    bool has_on_eof, opened, ready, paused, shut_down, closing, aborted, timed, saw_eof, closed;
    gyre_close_reason reason;

    size_t max_output;
    size_t loans_made, loans_returned, loan_ends[MOST_LOANS];
    size_t file_count;
    struct range files[MOST_FILES];
    bool has_written, loan_cancelled;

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
    int stream_file;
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

static inline bool succeeded(const struct chaos *chaos, int error) {
    assert_int_equal(-error, error == -ENOMEM && chaos->faults ? ENOMEM : 0);
    return error == 0;
}

/* ---- chaos_write.c ---- */

void write_some(struct chaos *chaos, struct link *link);

/* ---- chaos_user.c ---- */

/* Every callback starts with the first, and most end with the second. */
struct link *link_of(const gyre_conn *conn);
void maybe_act(gyre_conn *conn);

bool has_ended(const struct chaos *chaos, const struct link *link);

gyre_conn_options user_options(struct chaos *chaos, bool with_on_eof, bool outgoing);

/* Tells the model of a link's connection. */
void user_owns(struct link *link, gyre_conn *conn);

/* Makes one random call on the link's connection, if it has one. */
void user_acts(struct chaos *chaos, struct link *link);

/* Lifts every pause and hold. */
void user_relents(struct link *link);

#endif
