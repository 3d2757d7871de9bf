/* Keeps the loop from waiting for a disk when it sends a file. */
#ifndef GYRE_IO_CONN_STREAM_FILE_H
#define GYRE_IO_CONN_STREAM_FILE_H

#include "io/conn/state/conn.h"

/* Whether the next `len` bytes of a file can be read without waiting for a disk. If not, a job is
 * fetching them, and unsettles the connection when it is done. */
bool gyre__conn_file_is_at_hand(gyre_conn *conn, const struct gyre__piece *file, size_t len);

#endif
