/* The way out, from the queue to the descriptor: the one path that every byte takes. */
#ifndef GYRE_IO_CONN_STREAM_SEND_H
#define GYRE_IO_CONN_STREAM_SEND_H

#include "io/conn/state/conn.h"

/* Sends up to one send quota, and the FIN once it is due. True if anything moved. For a connection
 * that has ended, sends what the socket takes at once. */
bool gyre__conn_send(gyre_conn *conn);

/* The backend's completion. */
void gyre__conn_sent(struct gyre__handle *handle, ssize_t result);

#endif
