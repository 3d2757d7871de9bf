/* One client's connection: reads its requests and answers them in order. */
#ifndef HTTP_SESSION_H
#define HTTP_SESSION_H

#include <gyre/gyre.h>

struct session_settings {
    const gyre_group *group;
    const char *root; /* the folder that /files/ serves, or NULL */
    gyre_ns idle_timeout;
    gyre_ns header_timeout;
    gyre_ns grace; /* in a drain, how long a client between requests gets to begin its last */
};

/* The options to listen with. `settings` must outlive the connections. */
gyre_conn_options session_options(struct session_settings *settings);

/* For on_draining: answers every request that has begun to arrive, and then closes. */
void session_drain(gyre_conn *conn);

#endif
