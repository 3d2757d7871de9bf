/* The loop's max_buffered: who may hold how much. */
#ifndef GYRE_IO_CONN_ROOM_H
#define GYRE_IO_CONN_ROOM_H

#include "io/conn/conn.h"

/* What a write would add. */
struct gyre__demand {
    uint64_t held;    /* to its connection */
    uint64_t added;   /* to the loop: less, where shared bytes are queued already */
    uint64_t records; /* that hold them */
};

void gyre__room_init(struct gyre__room *room, size_t max_buffered);

/* Whether it would fit if nothing else were held. */
bool gyre__room_could_fit(const struct gyre__room *room, struct gyre__demand demand);

bool gyre__room_fits_within_limit(const gyre_conn *conn, struct gyre__demand demand);

static inline bool gyre__room_fits(const gyre_conn *conn, struct gyre__demand demand) {
    return gyre__conn_ledger(conn)->room.limit == 0 || gyre__room_fits_within_limit(conn, demand);
}

/* A write of `len` did not fit. The connection's congestion is checked when it might. -ENOMEM. */
int gyre__room_await(gyre_conn *conn, size_t len);
void gyre__room_stop_awaiting(gyre_conn *conn);

/* Follows every change to the connection's kept input. It may end this connection or others. */
void gyre__room_check_input(gyre_conn *conn, bool declined);

/* Call it when buffers have been given back. */
static inline void gyre__room_freed(struct gyre__ledger *ledger) {
    if (!gyre__list_empty(&ledger->room.waiters) || ledger->room.reads_little) {
        gyre__ledger_unsettle(ledger);
    }
}

/* How much output one connection may have filtered ahead of the socket. */
size_t gyre__room_batch_size(const struct gyre__ledger *ledger);

void gyre__room_settle(struct gyre__ledger *ledger);

#endif
