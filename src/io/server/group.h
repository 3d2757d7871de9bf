/* What the files of a group share. */
#ifndef GYRE_IO_SERVER_GROUP_H
#define GYRE_IO_SERVER_GROUP_H

#include "io/server/gate.h"
#include "loop/loop.h"

#include <gyre/broadcast.h>
#include <gyre/group.h>

enum gyre__member_state {
    GYRE__MEMBER_SERVING,
    GYRE__MEMBER_DRAINING,
    GYRE__MEMBER_OVERDUE, /* only its listeners are still waited for */
    GYRE__MEMBER_FINISHED,
};

/* One loop of a group. */
struct gyre__member {
    struct gyre__handle handle; /* keeps the loop running */
    gyre_group *group;
    gyre_loop *loop;
    gyre_listener **listeners; /* group->listener_count of them */
    pthread_t thread;
    int result;
    enum gyre__member_state state;
    bool has_ended; /* under the lock; its thread no longer touches the loop */
    bool has_answered;
    struct gyre__message farewell;
    struct gyre__message drain_order;
    struct gyre__message roll_call_over;
    gyre_timer drain_timer;
};

struct gyre_group {
    pthread_mutex_t lock; /* also holds the threads back until all of them exist */
    bool started;         /* what they then find */
    bool draining;        /* under the lock */
    size_t threads;       /* not yet joined */
    gyre_ns drain_timeout;
    atomic_uint enders;       /* threads inside gyre_group_stop or gyre_group_drain */
    atomic_size_t answers;    /* loops that have begun to drain, or have ended */
    struct gyre__gates gates; /* under the lock; for a hand-over, until the drain */
    gyre_broadcast *broadcasts;
    size_t listener_count;
    size_t size;
    struct gyre__member members[];
};

/* Each of the list stops waiting for that loop, which has ended. */
void gyre__broadcasts_leave(gyre_broadcast *list, size_t index);

/* Once the loops are gone. */
void gyre__broadcasts_free(gyre_broadcast *list);

#endif
