/* The loop's max_buffered: who may hold how much. */
#ifndef GYRE_IO_CONN_POLICY_BUFFER_LIMIT_H
#define GYRE_IO_CONN_POLICY_BUFFER_LIMIT_H

#include "io/conn/state/conn.h"

/* What a write would add. */
struct gyre__demand {
    uint64_t held;    /* to its connection */
    uint64_t added;   /* to the loop: less, where shared bytes are queued already */
    uint64_t records; /* that hold them */
};

void gyre__limit_init(struct gyre__buffer_limit *room, size_t max_buffered);

/* Whether it would fit if nothing else were held. */
bool gyre__limit_could_fit(const struct gyre__buffer_limit *room, struct gyre__demand demand);

bool gyre__limit_fits_within_limit(const gyre_conn *conn, struct gyre__demand demand);

static inline bool gyre__limit_fits(const gyre_conn *conn, struct gyre__demand demand) {
    return gyre__conns_of(conn)->room.limit == 0 || gyre__limit_fits_within_limit(conn, demand);
}

/* A write of `len` did not fit. The connection's congestion is checked when it might. -ENOMEM. */
int gyre__limit_await(gyre_conn *conn, size_t len);
void gyre__limit_stop_awaiting(gyre_conn *conn);

/* Follows every change to the connection's kept input. It may end this connection or others. */
void gyre__limit_check_input(gyre_conn *conn, bool declined);

/* Call it when buffers have been given back. */
static inline void gyre__limit_freed(struct gyre__conns *conns) {
    if (!gyre__list_empty(&conns->room.waiters) || conns->room.reads_little) {
        gyre__conns_unsettle(conns);
    }
}

/* How much output one connection may have filtered ahead of the socket. */
size_t gyre__limit_batch_size(const struct gyre__conns *conns);

void gyre__limit_settle(struct gyre__conns *conns);

#endif
