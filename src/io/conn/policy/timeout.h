/* Which of a connection's timeouts has run out, and when the next one will.
 *
 * Activity only notes the time (progress.c). The connection's one timer is set when it settles, and
 * if that turns out to have been too early, it merely leads to another settling. */
#ifndef GYRE_IO_CONN_POLICY_TIMEOUT_H
#define GYRE_IO_CONN_POLICY_TIMEOUT_H

#include "io/conn/state/ending.h"

/* The first timeout that has run out, after a look for progress that the loop has not heard of. The
 * end of the lingering is GYRE__END_DONE. Otherwise GYRE__NO_CAUSE. */
enum gyre__cause gyre__timeout_expired(gyre_conn *conn);

/* Whether on_timeout has a say about this cause, and if so, what it is told. */
bool gyre__timeout_can_be_forgiven(gyre_timeout *which, enum gyre__cause cause);

/* Gives the peer another period. */
void gyre__timeout_forgive(gyre_conn *conn, enum gyre__cause cause);

/* Whether it is closing, and has handed the kernel all that it has to send. */
static inline bool gyre__timeout_awaits_delivery(const gyre_conn *conn) {
    return conn->life == GYRE__LIFE_CLOSING && (conn->output == GYRE__OUTPUT_FINISHED ||
                                                (conn->output == GYRE__OUTPUT_CUT && !conn->queue));
}

/* When the timer should fire next, or GYRE_NEVER. */
gyre_ns gyre__timeout_next(const gyre_conn *conn);

/* Until when gyre_conn_close_when_idle waits for a first request; 0 if one has come. */
gyre_ns gyre__timeout_first_request_end(const gyre_conn *conn);

#endif
