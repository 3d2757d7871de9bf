/* Hand-over: passing listening sockets to a new process, so that no client is refused or reset.
 * gyre_restart does all of this for you. Use these steps to start the new process your own way:
 *
 *   1. Add the listeners to a hand-over. They go on accepting.
 *   2. Start the new process with `fds` as its descriptors 3, 4 and so on, and `variable` in its
 *      environment (see gyre_spawn). It listens with the option `inherit`, on any number of loops.
 *   3. Once it says that it is serving, end the hand-over and drain. If it fails instead, wait
 *      until it has exited, end the hand-over and carry on.
 *
 * A Unix socket's file stays. The last process to stop listening removes it, unless the path is
 * relative. The new process should call gyre_notify_ready, which closes the sockets that it has not
 * taken; otherwise clients would wait in them unserved. */
#ifndef GYRE_HANDOVER_H
#define GYRE_HANDOVER_H

#include <gyre/group.h>

GYRE_BEGIN_DECLS

/* What to pass to the new process. Only gyre makes or changes one, and adding a listener may move
 * `fds` and `variable`. The descriptors stay open until gyre_handover_end. */
typedef struct gyre_handover {
    const int *fds;       /* the listening sockets */
    size_t fd_count;      /* how many `fds` has */
    const char *variable; /* "GYRE_HANDOVER=..." */
} gyre_handover;

/* Adds a listener's sockets to `*handover`. Start with NULL there, and the first call makes one.
 * Loop thread only.
 * -EBADF: a drain has begun. */
GYRE_API int gyre_listener_hand_over(gyre_handover **handover, gyre_listener *listener);

/* The same for all the sockets of gyre_group_listen. Any thread. */
GYRE_API int gyre_group_hand_over(gyre_handover **handover, gyre_group *group);

/* Frees the hand-over. Pass true as `taken` if the new process is serving: a drain or close then
 * leaves the sockets' backlogs to it. Pass false only if no other process will accept from them.
 * Any thread, also after the listeners have gone. NULL is ignored. */
GYRE_API void gyre_handover_end(gyre_handover *handover, bool taken);

GYRE_END_DECLS

#endif
