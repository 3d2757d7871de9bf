/* A restart that no client notices. On SIGUSR2 the server starts its program again, hands over its
 * listeners, and drains once the new process is serving. If that fails, it says why and goes on. */
#ifndef EXAMPLES_RESTART_H
#define EXAMPLES_RESTART_H

#include <gyre/gyre.h>

struct restart_settings {
    char **arguments; /* main's; NULL for a server that does not restart */
    gyre_ns timeout;  /* for the new process to be serving */
};

/* Comes before the group is started. The work is done on its first loop. */
int restart_on_sigusr2(gyre_group *group, const struct restart_settings *settings,
                       gyre_ns drain_time);

/* Tells the process that started this one, if it is waiting for that. */
void restart_report_serving(void);

/* For a server that is shutting down: stops a new process that is not serving yet, and starts no
 * more. On the first loop. */
void restart_call_off(void);

#endif
