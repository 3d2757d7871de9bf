/* Telling a supervisor, and a predecessor, how this process is doing. */
#ifndef GYRE_IO_SERVER_NOTIFY_H
#define GYRE_IO_SERVER_NOTIFY_H

#include <sys/types.h>

/* Names the descriptor on which a successor sends one byte when it is serving. A program hands over
 * to its own next release, so this must not change. */
#define GYRE__READY_VARIABLE "GYRE_READY_FD"

/* These two send to NOTIFY_SOCKET as sd_notify does, or return 0 if that is not set. The second
 * says that `server` is the service's main process, and is ready. */
int gyre__notify_reloading(void);
int gyre__notify_serving(pid_t server);

#endif
