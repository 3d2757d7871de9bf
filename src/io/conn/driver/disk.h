/* What the driver does for a connection whose transport waits for a disk. The backend knows nothing
 * of one: a file is always ready, and its requests come back as messages. */
#ifndef GYRE_IO_CONN_DRIVER_DISK_H
#define GYRE_IO_CONN_DRIVER_DISK_H

#include <gyre/conn.h>

/* In each settling: reports syncs, and makes one read. */
void gyre__conn_serve_disk(gyre_conn *conn);

/* For one that has ended: goes on with the last writes and the close. True once it is closed, and
 * until then it will settle again. In a loop that is being freed, it waits and is true. */
bool gyre__conn_wind_up_disk(gyre_conn *conn);

#endif
