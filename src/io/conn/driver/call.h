/* Delayed calls that are tied to a connection. */
#ifndef GYRE_IO_CONN_DRIVER_CALL_H
#define GYRE_IO_CONN_DRIVER_CALL_H

#include <gyre/conn.h>

/* Releases the data of all delayed calls, without making them. */
void gyre__conn_drop_calls(gyre_conn *conn);

/* For a move: takes the calls off the old loop's wheel, and puts them on the new one's. */
void gyre__conn_stop_calls(gyre_conn *conn);
void gyre__conn_start_calls(gyre_conn *conn);

#endif
