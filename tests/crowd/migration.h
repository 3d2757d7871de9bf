/* The two halves of the migration test; migration.c says what it checks. */
#ifndef TESTS_CROWD_MIGRATION_H
#define TESTS_CROWD_MIGRATION_H

#include "conn/wire.h"

#include <stdatomic.h>

enum {
    LOOPS = 3,
    GAIN = 3,            /* the server answers each byte with this many */
    MAX_CONNECTIONS = 8, /* of each listener */
    RATE = 16 * 1000 * 1000,
    BURST = 64 * 1024,
};

/* The callbacks that move a connection. */
enum moment {
    IN_ON_OPEN,
    IN_HANDSHAKE,
    IN_ON_READY,
    IN_ON_DATA,
    IN_ON_EOF,
    IN_ON_DRAIN,
    IN_ON_DRAINING,
    IN_ON_MOVED,
    IN_RECEIPT,
    IN_TIMER,
    MOMENTS
};

struct server {
    gyre_group *group;
    uint64_t seed;
    int file;
    char addresses[2][GYRE_ADDRESS_TEXT_SIZE]; /* plain; and TLS, if that is built */
    bool is_being_freed;
    atomic_size_t drains; /* that have been ordered */

    atomic_size_t opens, closes, bad_closes, notices, drained;
    atomic_size_t open_now[2];
    atomic_size_t bytes_sent, bytes_received;
    atomic_size_t moves[MOMENTS];
};

/* Relaxed, so that counting orders no threads and hides no race. Returns the new count. */
static inline size_t add(atomic_size_t *count, size_t amount) {
    return atomic_fetch_add_explicit(count, amount, memory_order_relaxed) + amount;
}

static inline size_t count_of(atomic_size_t *count) {
    return add(count, 0);
}

void server_start(struct server *server, uint64_t seed);
void server_free(struct server *server);

#endif
