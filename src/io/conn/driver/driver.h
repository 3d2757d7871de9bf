/* The driver runs a connection at the end of the turn: it asks the policies, and acts. */
#ifndef GYRE_IO_CONN_DRIVER_DRIVER_H
#define GYRE_IO_CONN_DRIVER_DRIVER_H

#include "io/conn/state/conn.h"

extern const struct gyre__handle_type gyre__conn_type;

/* A connection with no descriptor yet, and no callback due. It takes a reference to the profile. */
int gyre__conn_new(gyre_conn **out, struct gyre__profile *profile);

/* Gives the connection its descriptor. on_open follows. */
void gyre__conn_attach(gyre_conn *conn, int fd, enum gyre__transport_kind transport);

/* Does now what the end of the turn would. Inside a turn, and not from a callback of its own. */
void gyre__conn_settle_now(gyre_conn *conn);

#endif
