/* A loop's queue of those who need a descriptor while the process has none. Nothing tells when one
 * comes free, so the first in the queue tries again every few milliseconds. */
#ifndef GYRE_IO_NET_FD_QUEUE_H
#define GYRE_IO_NET_FD_QUEUE_H

#include <gyre/base.h>

/* Embedded by its owner, and zeroed but for `retry`. */
struct gyre__fd_waiter {
    struct gyre__link link;
    /* Runs inside a turn, and no callback of the user's. False if there is still no descriptor;
     * otherwise the waiter leaves the queue. */
    bool (*retry)(struct gyre__fd_waiter *waiter);
};

bool gyre__is_fd_shortage(int error);

/* Whether anybody is waiting, behind whom a newcomer should line up. */
bool gyre__fd_queue_is_busy(const gyre_loop *loop);

/* Harmless for one that is waiting already. -ENOMEM, -ECANCELED. */
int gyre__fd_queue_join(gyre_loop *loop, struct gyre__fd_waiter *waiter);

/* Harmless for one that is not waiting. */
void gyre__fd_queue_leave(struct gyre__fd_waiter *waiter);

#endif
