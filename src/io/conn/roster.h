/* A roster is the connections of one listener. This is all that src/io/server needs of them. */
#ifndef GYRE_IO_CONN_ROSTER_H
#define GYRE_IO_CONN_ROSTER_H

#include <gyre/conn.h>

struct gyre__handle;
struct gyre__profile;

/* Its owner embeds it, sets the two callbacks, and keeps it for as long as it has members. */
struct gyre__roster {
    struct gyre__profile *profile;
    size_t members;
    void (*member_left)(struct gyre__roster *roster); /* after its on_close */
    void (*on_draining)(gyre_conn *conn);             /* the user's, or NULL */
    bool is_draining;
};

/* The roster is zeroed. Errors as for gyre_conn_adopt's options. */
int gyre__roster_open(struct gyre__roster *roster, gyre_loop *loop,
                      const gyre_conn_options *options);

/* Harmless on one that was not opened. It may be called from a `discard`. */
void gyre__roster_close(struct gyre__roster *roster);

void *gyre__roster_context(const struct gyre__roster *roster);
void gyre__roster_count_accept_error(const struct gyre__roster *roster);

/* Makes a member of an accepted socket, which it then owns, and runs on_open. -ENOMEM. */
int gyre__roster_admit(struct gyre__roster *roster, int fd, bool is_tcp);

/* Each member that is not closing gets on_draining as it settles, once its filters are ready and
 * it has been offered the input that has arrived. So do members that are admitted later. */
void gyre__roster_drain(struct gyre__roster *roster);

/* Each member is reset as it settles, after its on_draining if that is still to come. */
void gyre__roster_cut_off(struct gyre__roster *roster);

/* True if the loop has no connections, of any roster or none. Otherwise `waiter`, which lives as
 * long as the loop, is unsettled once when the last has gone. */
bool gyre__conns_await_last(gyre_loop *loop, struct gyre__handle *waiter);

/* ---- For the connection ---- */

void gyre__roster_member_left(struct gyre__roster *roster);
void gyre__roster_settle_member(gyre_conn *conn);
void gyre__roster_count_input(gyre_conn *conn, size_t len);

#endif
