/* Hand-over: listeners pass to a new process, and no client is refused or reset.
 *
 *   1. Add the listeners to a hand-over. They go on accepting.
 *   2. Start the new process with `fds` as its descriptors 3, 4 and so on, and `variable` in its
 *      environment (see gyre_spawn). It listens with the option `inherit`, on any number of loops.
 *   3. Once it says that it is serving, end the hand-over and drain. Or, once it has failed and
 *      gone, end the hand-over and carry on.
 *
 * A Unix socket's file stays, and is removed by the last process to stop listening on it, unless
 * the path is relative. A socket that the new process does not take is served by nobody. */
#ifndef GYRE_HANDOVER_H
#define GYRE_HANDOVER_H

#include <gyre/group.h>

GYRE_BEGIN_DECLS

/* Only gyre makes or changes one. The descriptors stay open until it ends. */
typedef struct gyre_handover {
    const int *fds;       /* the listening sockets */
    size_t fd_count;      /* how many `fds` has */
    const char *variable; /* "GYRE_HANDOVER=..." */
} gyre_handover;

/* These two add sockets to `*handover`, making it first if it is NULL. The first is for the loop's
 * thread, and the second for any. -EBADF: a drain has begun. */
GYRE_API int gyre_listener_hand_over(gyre_handover **handover, gyre_listener *listener);
GYRE_API int gyre_group_hand_over(gyre_handover **handover, gyre_group *group);

/* Frees the hand-over. If the sockets were `taken`, a drain or close leaves their backlogs to the
 * new process; say false only if no other process will accept from them. Any thread, also after the
 * listeners have gone. NULL is ignored. */
GYRE_API void gyre_handover_end(gyre_handover *handover, bool taken);

GYRE_END_DECLS

#endif
