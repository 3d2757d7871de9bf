/* What the size of the output queue means for its producer and for the connection's own input. */
#ifndef GYRE_IO_CONN_STREAM_CONGESTION_H
#define GYRE_IO_CONN_STREAM_CONGESTION_H

#include "io/conn/state/conn.h"

/* Output has passed the high mark, or has been refused. It may throttle the connection. */
void gyre__conn_congest(gyre_conn *conn);

/* Something has given way, so the congestion may be over. */
void gyre__conn_check_congestion(gyre_conn *conn);

/* The marks, or whether it may be throttled, have changed. */
void gyre__conn_review_congestion(gyre_conn *conn);

/* Ends a congestion whose relief is due, and the throttling with it. on_drain is the caller's. */
void gyre__conn_relieve(gyre_conn *conn);

/* A connection that was owed a read has been offered input. */
void gyre__conn_had_its_read(gyre_conn *conn);

/* Takes `len` sent bytes off the queue. */
void gyre__conn_output_sent(gyre_conn *conn, uint64_t len);

#endif
