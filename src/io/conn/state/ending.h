/* How a connection ends. Callers state a cause, and the table in ending.c decides what the peer
 * sees and what on_close gets. These calls only record; the driver carries the ending out. */
#ifndef GYRE_IO_CONN_STATE_ENDING_H
#define GYRE_IO_CONN_STATE_ENDING_H

#include "io/conn/state/conn.h"

enum gyre__cause {
    GYRE__END_DONE,
    GYRE__END_ABORT,
    GYRE__END_CUT,
    GYRE__END_ERROR,
    GYRE__END_LOOKUP,
    GYRE__END_CONNECT_TIMEOUT,
    GYRE__END_HANDSHAKE_TIMEOUT,
    GYRE__END_IDLE,
    GYRE__END_SILENT_SENDER,
    GYRE__END_SLOW_SENDER,
    GYRE__END_STALLED_READER,
    GYRE__END_SLOW_READER,
    GYRE__END_DEADLINE,
    GYRE__END_INPUT_LIMIT,
    GYRE__END_BUFFER_LIMIT,
    GYRE__END_DRAIN_TIMEOUT,
    GYRE__END_LOOP_FREED,
    GYRE__END_HANDSHAKE_FAILED,
    GYRE__END_FILTER_ALERT,
    GYRE__END_FILTER_FAILED,
    GYRE__NO_CAUSE,
};

/* Ends the connection at the end of the turn, without waiting for the peer. `error` is for the
 * causes that have none of their own. The first cause is the one reported, but a later one can
 * still turn an EOF that has not been sent into a reset. */
void gyre__conn_end(gyre_conn *conn, enum gyre__cause cause, int error);

/* Ends it with the error of a file's write, sync or close. That overrides an earlier cause, as the
 * last writes and the close come after the ending. */
void gyre__conn_end_by_disk(gyre_conn *conn, int error);

/* Records that the transport has failed. Nothing more is sent, and the driver ends the connection
 * with this error once the input from before it has been delivered. The first error counts. */
void gyre__conn_fail(gyre_conn *conn, int error);

/* As gyre_conn_close, for a stream that is not whole: the peer gets what has been written, and
 * then a reset. */
void gyre__conn_cut(gyre_conn *conn);

/* Whether the peer has more coming than what has been written so far. */
bool gyre__conn_owes(const gyre_conn *conn);

/* What on_close gets, once it has ended. */
gyre_close_reason gyre__conn_close_reason(const gyre_conn *conn);
int gyre__conn_error(const gyre_conn *conn);

/* How to close the descriptor, after the last send. */
enum gyre__parting gyre__conn_parting(const gyre_conn *conn);

#endif
