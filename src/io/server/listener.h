/* The steps of making a listener, and what else a group needs of one. */
#ifndef GYRE_IO_SERVER_LISTENER_H
#define GYRE_IO_SERVER_LISTENER_H

#include "io/server/gate.h"

struct gyre__handle;

/* Copies and checks a caller's options. */
int gyre__listen_options_read(gyre_listen_options *out, const gyre_listen_options *given);

/* A new listener gets its gates, and is then either started or freed. The gates must have been
 * taken by the time the loop next runs. */
int gyre__listener_new(gyre_listener **out, gyre_loop *loop, const gyre_conn_options *conn,
                       const gyre_listen_options *options);
int gyre__listener_add_gate(gyre_listener *listener, struct gyre__gate *gate);
void gyre__listener_free(gyre_listener *listener);

/* An `owner`, unless NULL, is unsettled when a drain is over, and keeps the listener in memory for
 * as long as the loop. */
void gyre__listener_start(gyre_listener *listener, struct gyre__handle *owner);

bool gyre__listener_is_drained(const gyre_listener *listener);

/* Moves the gates of a listener whose loop has ended for good, and closed its backend, to one that
 * is running on this thread. A gate that there is no memory for is shut, if it can be. */
void gyre__listener_relieve(gyre_listener *listener, gyre_listener *ended);

/* Lets go of the gates that such a listener still has, since nobody is going to serve them. */
void gyre__listener_abandon(gyre_listener *ended);

#endif
