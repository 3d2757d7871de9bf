/* Sets the lengths of a connection's timeouts, and starts them. */
#ifndef GYRE_IO_CONN_POLICY_LENGTHS_H
#define GYRE_IO_CONN_POLICY_LENGTHS_H

#include "io/conn/policy/progress.h"

static inline const struct gyre__lengths *gyre__lengths_of(const gyre_conn *conn) {
    const struct gyre__own_times *times = GYRE__PART(conn, times);
    return times ? &times->lengths : &conn->profile->lengths;
}

/* Makes the connection's own times if these options need them. -ENOMEM. */
int gyre__times_provide(gyre_conn *conn, const gyre_conn_options *options);

/* Starts every timeout afresh, with the lengths of the options, which have been provided for. */
void gyre__times_restart(gyre_conn *conn);

/* Starts the connect timeout. -ENOMEM. */
int gyre__times_begin_connect(gyre_conn *conn);

/* Ends it, and frees the own times if nothing else needs them. */
void gyre__times_end_connect(gyre_conn *conn);

/* Gives the handshake its whole timeout. The clock starts when it is the peer's turn. */
void gyre__times_begin_handshake(gyre_conn *conn);

/* As gyre_conn_set_timeout. -ENOMEM. */
int gyre__times_set(gyre_conn *conn, gyre_timeout which, gyre_ns length);

#endif
