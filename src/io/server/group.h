/* What the files of a group share. */
#ifndef GYRE_IO_SERVER_GROUP_H
#define GYRE_IO_SERVER_GROUP_H

#include "io/server/listen_socket.h"
#include "io/server/listener_set.h"

#include <gyre/broadcast.h>
#include <gyre/group.h>

enum gyre__drain_state {
    GYRE__DRAIN_IN_TIME,
    GYRE__DRAIN_OVERDUE,  /* only the group's listeners are still waited for */
    GYRE__DRAIN_GIVEN_UP, /* and now only this loop's own */
};

/* One loop's part in the drain; see group_drain.c. */
struct gyre__member_drain {
    enum gyre__drain_state state;
    bool is_counted; /* in drained_loops */
    bool is_idle;    /* this and the next are written under the group's lock */
    size_t idle_at;  /* gyre__loop_arrivals when it said so */
    struct gyre__message order;
    struct gyre__message all_drained;
    struct gyre__message review;
    gyre_timer timer;
};

struct gyre__group_drain {
    gyre_ns timeout;
    atomic_size_t drained_loops; /* whose listeners have drained, or which have ended */
    atomic_bool is_over;         /* all the loops were idle at once */
    atomic_bool timed_out;
};

/* One loop of a group. */
struct gyre__group_member {
    struct gyre__handle handle; /* keeps the loop running */
    gyre_group *group;
    gyre_loop *loop;
    struct gyre__listener_set *set;
    gyre_listener **listeners; /* those of gyre_group_listen: group->listener_count of them */
    pthread_t thread;
    int result;
    bool has_ended; /* under the lock; its thread no longer touches the loop */
    struct gyre__message end_notice;
    struct gyre__member_drain drain;
};

struct gyre_group {
    pthread_mutex_t lock;                /* also holds the threads back until all of them exist */
    bool started;                        /* what they then find */
    atomic_bool draining;                /* set under the lock */
    atomic_bool restarting;              /* gyre_restart is under way on some loop */
    size_t threads;                      /* not yet joined */
    atomic_uint enders;                  /* threads inside gyre_group_stop or gyre_group_drain */
    struct gyre__listen_sockets sockets; /* under the lock; for a hand-over, until the drain */
    struct gyre__group_drain drain;
    gyre_broadcast *broadcasts;
    size_t listener_count;
    size_t size;
    struct gyre__group_member members[];
};

/* The kernel goes on sending clients to the sockets of a loop that has ended. `member` takes them
 * over, unless a drain has left nobody to do so. */
void gyre__group_take_over_ended(struct gyre__group_member *member);

/* Marks the group as draining. Returns false if it was already. Any thread. */
bool gyre__group_end_hand_overs(gyre_group *group);

/* A drain, now or later, no longer waits for this loop, which has ended. */
void gyre__group_drain_leave(struct gyre__group_member *member);

/* Each of the list stops waiting for that loop, which has ended. */
void gyre__broadcasts_leave(gyre_broadcast *list, size_t index);

/* Once the loops are gone. */
void gyre__broadcasts_free(gyre_broadcast *list);

#endif
