/* The way in, from the descriptor as far as the filters. */
#ifndef GYRE_IO_CONN_STREAM_READ_H
#define GYRE_IO_CONN_STREAM_READ_H

#include "io/conn/state/conn.h"

/* The backend's completion, and its like for a descriptor that the connection reads itself. */
void gyre__conn_received(struct gyre__handle *handle, const void *bytes, ssize_t result);
void gyre__conn_readable(gyre_conn *conn);

/* Acts on the result of a read, whoever made it. */
void gyre__conn_take_read(gyre_conn *conn, const void *bytes, ssize_t result);

/* Counts `len` bytes as having left the socket. */
void gyre__conn_count_received(gyre_conn *conn, size_t len);

/* Keeps what the kernel still has for a connection that has ended, for on_close to see. */
void gyre__conn_rescue_input(gyre_conn *conn);

#endif
