/* Carries out what the timeout policy says. */
#ifndef GYRE_IO_CONN_DRIVER_EXPIRY_H
#define GYRE_IO_CONN_DRIVER_EXPIRY_H

#include <gyre/conn.h>

/* Ends a wait for bandwidth, runs on_timeout, ends the connection or starts its lingering, as far
 * as that is due. */
void gyre__conn_act_on_timeouts(gyre_conn *conn);

/* Sets the timer for the next timeout. */
void gyre__conn_set_timer(gyre_conn *conn);

#endif
