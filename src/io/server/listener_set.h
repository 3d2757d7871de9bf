/* All the listeners of one loop, so that a group's drain or a restart can reach every one. */
#ifndef GYRE_IO_SERVER_LISTENER_SET_H
#define GYRE_IO_SERVER_LISTENER_SET_H

#include "io/server/passed.h"
#include "loop/loop.h"

#include <gyre/group.h>

/* A listener is in at most one of its set's lists. */
enum gyre__listener_list {
    GYRE__LISTENERS_ACCEPTING,
    GYRE__LISTENERS_ENDING,     /* closed or draining, with connections or sockets left */
    GYRE__LISTENERS_UNREPORTED, /* drained, but on_drained has yet to run */
    GYRE__LISTENER_LISTS,
};

/* Made on first use, and freed with the loop. */
struct gyre__listener_set {
    struct gyre__handle handle;
    gyre_loop *loop;
    gyre_group *group;    /* or NULL */
    pthread_mutex_t lock; /* lets another loop of the group read the list of those accepting */
    struct gyre__link lists[GYRE__LISTENER_LISTS];
    struct gyre__passed_cache passed;

    bool is_draining; /* then a new listener drains at once, until the deadline */
    gyre_ns deadline;
    bool holds_reports; /* no on_drained may run for now */

    /* The restart under way, or NULL. It is unsettled when the set stops serving. */
    struct gyre__handle *restart;
};

/* -ENOMEM, -ECANCELED. */
int gyre__listener_set_get(struct gyre__listener_set **out, gyre_loop *loop);

/* These two take a listener's link. The second is harmless if it is in no list, which is the case
 * once the set has been discarded. */
void gyre__listener_set_file(struct gyre__listener_set *set, struct gyre__link *link,
                             enum gyre__listener_list list);
void gyre__listener_set_remove(struct gyre__listener_set *set, struct gyre__link *link);

static inline bool gyre__listener_set_has(const struct gyre__listener_set *set,
                                          enum gyre__listener_list list) {
    return !gyre__list_empty(&set->lists[list]);
}

/* Drains every listener, those that were closed and those that come later included. */
void gyre__listener_set_drain(struct gyre__listener_set *set, gyre_ns timeout);

/* A drain's part for a loop that has ended for good: lets go of every listening socket, and tells
 * the connections that have moved to other loops. Any thread. */
void gyre__listener_set_abandon(struct gyre__listener_set *set);

/* Ends `holds_reports`, and has the on_drained calls that were held back run. */
void gyre__listener_set_release_reports(struct gyre__listener_set *set);

#endif
