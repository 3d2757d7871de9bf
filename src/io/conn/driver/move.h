/* What the driver needs of a connection that is waiting to leave for another loop; see move.c. */
#ifndef GYRE_IO_CONN_DRIVER_MOVE_H
#define GYRE_IO_CONN_DRIVER_MOVE_H

#include <gyre/conn.h>

struct gyre__departure {
    /* In place of settling. Afterwards the connection may belong to another thread. */
    void (*attempt)(gyre_conn *conn);
    /* It has ended, and stays. This frees the struct. */
    void (*give_up)(gyre_conn *conn);
};

#endif
