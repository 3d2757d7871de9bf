/* How many bytes a connection with bandwidth limits may read or send now, and if none, when. */
#ifndef GYRE_IO_CONN_POLICY_BANDWIDTH_H
#define GYRE_IO_CONN_POLICY_BANDWIDTH_H

#include "io/conn/state/conn.h"

enum gyre__direction {
    GYRE__IN,
    GYRE__OUT,
};

static inline const gyre_bandwidth *gyre__bandwidth_in(const gyre_conn_options *options,
                                                       enum gyre__direction direction) {
    return direction == GYRE__IN ? &options->read_bandwidth : &options->write_bandwidth;
}

/* One that has ended can wait no more. A file still writes all that it has, and the last words of
 * filters must not be lost to a reset. */
static inline bool gyre__bandwidth_spares_ending(const gyre_conn *conn) {
    return gyre__conn_has_ended(conn) &&
           (gyre__conn_is_on_disk(conn) || gyre__queue_size(conn->queue) == 0);
}

/* What a closing connection reads only to discard it is not limited. */
static inline bool gyre__bandwidth_is_limited(const gyre_conn *conn,
                                              enum gyre__direction direction) {
    if (!GYRE__PART(conn, pacing) || gyre__bandwidth_spares_ending(conn)) {
        return false;
    }
    const gyre_bandwidth *limits = gyre__bandwidth_in(gyre__conn_options(conn), direction);
    return (limits->rate != 0 || limits->shared) &&
           (direction == GYRE__OUT || gyre__conn_is_open(conn));
}

/* Makes the connection's pacing if these options need it. -ENOMEM. */
int gyre__bandwidth_provide(gyre_conn *conn, const gyre_conn_options *options);

/* For a limited direction that has `wanted` bytes to move, which is not 0: how many it may move
 * now. With 0 it has been set waiting: `input_is_paced`, or GYRE__SENDER_PACED. */
size_t gyre__bandwidth_allow(gyre_conn *conn, enum gyre__direction direction, uint64_t wanted);

/* So many have moved. Unless more are `to_follow` at once, the rest goes back for others to use. */
void gyre__bandwidth_spend(gyre_conn *conn, enum gyre__direction direction, size_t len,
                           bool to_follow);

/* When the first wait ends, or GYRE_NEVER. */
gyre_ns gyre__bandwidth_next(const gyre_conn *conn);

/* Ends the waits whose time has come. */
void gyre__bandwidth_wake(gyre_conn *conn);

/* Ends both waits and gives back what is reserved, as the limits or the connection are going. */
void gyre__bandwidth_let_go(gyre_conn *conn);

#endif
