/* Which process has a loop. A fork copies the loop's memory but shares its ring, its epoll set and
 * its sockets, so only one of the copies can be used. */
#ifndef GYRE_LOOP_FORK_GUARD_H
#define GYRE_LOOP_FORK_GUARD_H

#include <gyre/base.h>
#include <sys/types.h>

struct gyre__fork_guard {
    pid_t maker;
    _Atomic pid_t *holder; /* in memory that forks share; 0 until a process has run the loop */
};

/* Call gyre__fork_guard_close even if this fails. */
int gyre__fork_guard_open(struct gyre__fork_guard *guard);
void gyre__fork_guard_close(struct gyre__fork_guard *guard);

/* Whether this process has the loop now: false if another came first. */
bool gyre__fork_guard_take(struct gyre__fork_guard *guard);

bool gyre__fork_guard_is_held_elsewhere(const struct gyre__fork_guard *guard);
bool gyre__fork_guard_was_inherited(const struct gyre__fork_guard *guard);

#endif
