/* Delayed calls that are tied to a connection. */
#ifndef GYRE_IO_CONN_DRIVER_CALL_H
#define GYRE_IO_CONN_DRIVER_CALL_H

#include <gyre/conn.h>

/* Releases the data of all delayed calls, without making them. */
void gyre__conn_drop_calls(gyre_conn *conn);

#endif
