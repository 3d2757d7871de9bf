#ifndef GYRE_LOOP_SIGNAL_H
#define GYRE_LOOP_SIGNAL_H

/* Any other signal is queued while it is blocked, ignored or not. An ignored SIGCHLD is never even
 * sent, and the child's status is thrown away. */
void gyre__stop_ignoring_children(void);

#endif
