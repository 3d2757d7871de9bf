/* How other threads reach the loop: a queue of messages, the stop flag, and the eventfd that
 * wakes the loop for either. */
#ifndef GYRE_LOOP_MAILBOX_H
#define GYRE_LOOP_MAILBOX_H

#include "base/budget.h"
#include "loop/backend/handle.h"

#include <gyre/inspect.h>
#include <pthread.h>
#include <stdatomic.h>

/* Embedded by its sender, which may free it or send it again once `deliver` has been called. */
struct gyre__message {
    struct gyre__link link;
    void (*deliver)(gyre_loop *loop, struct gyre__message *message);
};

struct gyre__mailbox {
    pthread_mutex_t lock;
    struct gyre__link incoming; /* under the lock */
    struct gyre__link taken;    /* the loop's own */
    atomic_size_t messages;     /* in both lists */
    atomic_size_t posts;        /* those of them that max_posts limits */
    atomic_size_t arrivals;     /* of messages, ever; written under the lock, after `messages` */
    atomic_bool refuses_posts;  /* written under the lock */
    atomic_uintptr_t runner;    /* the thread that is taking turns, or 0 */
    struct gyre__budget budget; /* messages that callbacks cause earn credit */
    bool in_foreign_post;       /* what such a one posts earns no credit */
    atomic_bool stop;
    atomic_uint stoppers; /* threads inside gyre_loop_stop, which cannot take the lock */
    struct gyre__handle bell;
};

/* Call gyre__mailbox_close even if this fails. That leaves the lock to be destroyed. */
int gyre__mailbox_open(gyre_loop *loop);
void gyre__mailbox_close(struct gyre__mailbox *mailbox);

/* Afterwards every post has either been queued or will be refused. */
void gyre__mailbox_refuse_posts(struct gyre__mailbox *mailbox);

/* The same, unless a message is waiting. Returns whether it has refused them. */
bool gyre__mailbox_refuse_posts_if_empty(struct gyre__mailbox *mailbox);

/* Says whether this thread is taking the loop's turns. Its own posts then need not wake it. */
void gyre__mailbox_attend(struct gyre__mailbox *mailbox, bool attending);

/* Any thread; cannot fail. The message is delivered in the posts' phase, or as the loop is freed:
 * before the handles' `teardown`, and once more before their `discard`. */
void gyre__mailbox_send(struct gyre__mailbox *mailbox, struct gyre__message *message);

/* Any thread, or a signal handler. */
void gyre__mailbox_wake(struct gyre__mailbox *mailbox);

/* Delivers one batch and returns its size. The loop's own posts enlarge it, or input could make
 * them faster than they run. */
size_t gyre__mailbox_deliver(gyre_loop *loop);

/* Runs with the lock held. */
typedef void gyre__post_visitor(void *context, const gyre_walk_item *post);

void gyre__mailbox_visit_posts(struct gyre__mailbox *mailbox, gyre__post_visitor *visit,
                               void *context);

#endif
