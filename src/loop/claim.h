/* Which process has a loop. A fork copies the loop's memory but shares its ring, its epoll set and
 * its sockets, so only one of the copies can be used. */
#ifndef GYRE_LOOP_CLAIM_H
#define GYRE_LOOP_CLAIM_H

#include <gyre/base.h>
#include <sys/types.h>

struct gyre__claim {
    pid_t maker;
    _Atomic pid_t *holder; /* in memory that forks share; 0 until a process has run the loop */
};

/* Call gyre__claim_close even if this fails. */
int gyre__claim_open(struct gyre__claim *claim);
void gyre__claim_close(struct gyre__claim *claim);

/* Whether this process has the loop now: false if another came first. */
bool gyre__claim_take(struct gyre__claim *claim);

bool gyre__claim_is_held_elsewhere(const struct gyre__claim *claim);
bool gyre__claim_was_inherited(const struct gyre__claim *claim);

#endif
