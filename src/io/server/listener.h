/* The steps of making a listener, and what else a group needs of one. */
#ifndef GYRE_IO_SERVER_LISTENER_H
#define GYRE_IO_SERVER_LISTENER_H

#include "io/server/acceptor.h"
#include "io/server/listener_set.h"

enum gyre__listener_state {
    GYRE__LISTENER_ACCEPTING,
    GYRE__LISTENER_STOPPED, /* closed without a drain */
    GYRE__LISTENER_DRAINING,
    GYRE__LISTENER_DRAINED,
};

struct gyre_listener {
    struct gyre__handle handle;
    gyre_loop *loop;
    struct gyre__listener_set *set;
    struct gyre__link in_set;
    struct gyre__members members;
    struct gyre__acceptor *acceptors;
    gyre_listen_options options;
    gyre_address address;
    enum gyre__listener_state state;
    bool is_groups; /* made by gyre_group_listen; it stays in memory for as long as the loop */
    bool closed;    /* the user has let go of it */
    gyre_timer drain_timer;
    gyre_timer back_off_timer;
    gyre_ns back_off;
    gyre_ns next_report;
};

static inline gyre_listener *gyre__listener_in_set(struct gyre__link *link) {
    return GYRE__OWNER(link, gyre_listener, in_set);
}

/* Copies and checks a caller's options. */
int gyre__listen_options_read(gyre_listen_options *out, const gyre_listen_options *given);

/* A new listener gets its sockets, and is then either started or freed. The sockets must have been
 * taken by the time the loop next runs. */
int gyre__listener_new(gyre_listener **out, gyre_loop *loop, const gyre_conn_options *conn,
                       const gyre_listen_options *options);
int gyre__listener_add_socket(gyre_listener *listener, struct gyre__listen_socket *sock);
void gyre__listener_free(gyre_listener *listener);

void gyre__listener_start(gyre_listener *listener, bool is_groups);

/* Moves the sockets of a listener whose loop has ended for good, and closed its backend, to one
 * that is running on this thread. A socket that there is no memory for is shut, if it can be. */
void gyre__listener_take_over(gyre_listener *listener, gyre_listener *ended);

/* Lets go of the sockets that such a listener still has, since nobody is going to serve them. */
void gyre__listener_abandon(gyre_listener *ended);

#endif
