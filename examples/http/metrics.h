/* The statistics of every loop in a group, in Prometheus's text format. */
#ifndef HTTP_METRICS_H
#define HTTP_METRICS_H

#include <gyre/gyre.h>

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4"

/* Call the first before the group starts, and the second after it has been freed. */
int metrics_init(gyre_group *group);
void metrics_free(void);

/* Borrows `text`, which is NULL if memory ran out. */
typedef void metrics_fn(gyre_conn *conn, const char *text);

/* Asks every loop, and calls `done` once on the connection's own, unless the connection has ended
 * by then. A loop that takes over a second is shown as it was when it last answered. -ENOMEM. */
int metrics_collect(gyre_conn *conn, metrics_fn *done);

#endif
