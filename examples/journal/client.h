/* The journal's protocol; see docs/journal.md. */
#ifndef JOURNAL_CLIENT_H
#define JOURNAL_CLIENT_H

#include <gyre/gyre.h>

/* For the group's listeners. Each of its loops must have its `struct topics`. */
gyre_conn_options client_options(gyre_group *group);

/* Their on_draining: answers the lines that have been read, and closes. */
void client_drain(gyre_conn *conn);

#endif
