/* When many connections are closing, the loop does not wake up for each peer's EOF. It asks the
 * backend nothing about those sockets, and polls them all together a moment later. That changes
 * only when the EOF is noticed: a connection lingers until it has read it, as any other does. */
#ifndef GYRE_IO_CONN_POLICY_LINGER_H
#define GYRE_IO_CONN_POLICY_LINGER_H

#include "io/conn/state/conn.h"

/* Follows the sending of FIN. Sets `lingers_in_batch` if that is worth it, and nobody is kept
 * waiting by it. */
void gyre__linger_consider(gyre_conn *conn);

/* Leaves the whole batch to the backend, for somebody who is waiting for connections to end. */
void gyre__linger_disband(struct gyre__conns *conns);

/* For the batch's timer. Connections that have input or have been polled often enough leave the
 * batch, and are unsettled. The former are passed to `read_input`, which runs no callback. */
void gyre__linger_poll(struct gyre__conns *conns, void (*read_input)(gyre_conn *conn));

#endif
