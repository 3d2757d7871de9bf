/* A listener's connections that have moved to other loops. They still count against its
 * max_connections, and still go through its drain. */
#ifndef GYRE_IO_SERVER_AWAY_H
#define GYRE_IO_SERVER_AWAY_H

#include "io/conn/state/hooks.h"

/* What the listener shares with the other loops. It lasts until both are done with it. */
struct gyre__away;

/* The owner of a listener's connections on one loop, its own or another. */
struct gyre__member_owner {
    struct gyre__owner owner;
    void (*on_draining)(gyre_conn *conn); /* the user's, or NULL */
};

/* On the listener's loop. Whenever a connection has ended elsewhere, `home` is told by its `left`.
 * NULL without memory. */
struct gyre__away *gyre__away_new(gyre_loop *loop, struct gyre__member_owner *home);

/* The `follow` of an owner. Any thread. */
int gyre__away_follow(struct gyre__owner **out, struct gyre__away *away, gyre_loop *to);

/* On the listener's loop, or any thread once that has ended: passes its stage on, if it is higher;
 * says that it has gone. Both ignore NULL. */
void gyre__away_raise_stage(struct gyre__away *away, uint8_t stage);
void gyre__away_close(struct gyre__away *away);

#endif
