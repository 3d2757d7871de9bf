/* A relay's bulk goes from a socket to a socket or a file through a pipe, without being copied. */
#ifndef GYRE_IO_RELAY_SPLICE_H
#define GYRE_IO_RELAY_SPLICE_H

#include "io/conn/state/conn.h"

/* One side of a relay. Its partner is the other side, until either has ended. */
struct gyre__relay_side {
    struct gyre__handler handler;
    uint8_t small_splices; /* in a row */
};

static inline gyre_conn *gyre__relay_other(const gyre_conn *conn) {
    return gyre__conn_handler(conn)->partner;
}

/* The most that `conn` could ever take in one write. */
static inline size_t gyre__relay_largest_write(const gyre_conn *conn) {
    size_t max_output = gyre__conn_limits(conn)->max_output;
    size_t max_buffered = gyre__loop_options(gyre__conn_loop(conn))->max_buffered;
    return max_output < max_buffered ? max_output : max_buffered;
}

/* Starts splicing this side's input, if a receive of `len` shows the flow to be bulky. */
void gyre__splice_consider(gyre_conn *conn, size_t len);
void gyre__splice_stop(gyre_conn *conn);

/* Moves up to one splice quota. True if the other side could not send it all, and is congested. */
bool gyre__splice(gyre_conn *conn);

#endif
