/* The way out, from a write to the queue, and what the writer is told afterwards. */
#ifndef GYRE_IO_CONN_STREAM_WRITE_H
#define GYRE_IO_CONN_STREAM_WRITE_H

#include <gyre/conn.h>

/* Runs the callbacks of sent pieces, and on_drain, as far as they are due. */
void gyre__conn_report_output(gyre_conn *conn);

/* Hands everything that was lent back, and empties the queue. */
void gyre__conn_drop_output(gyre_conn *conn);

#endif
