/* A listener's connections: making them, counting them, and taking them through its drain. */
#ifndef GYRE_IO_SERVER_MEMBERS_H
#define GYRE_IO_SERVER_MEMBERS_H

#include "io/server/away.h"

struct gyre__profile;

/* The listener embeds it, sets `member_left` and `home.on_draining`, and keeps it for as long as it
 * has members. */
struct gyre__members {
    struct gyre__member_owner home;
    struct gyre__away *away; /* NULL until a connection has moved */
    struct gyre__profile *profile;
    size_t count;     /* with those on other loops */
    bool speak_first; /* the kernel holds them back until they have */
    void (*member_left)(struct gyre__members *members); /* after its on_close */
};

/* The struct is zeroed. Errors as for gyre_conn_adopt's options. */
int gyre__members_open(struct gyre__members *members, gyre_loop *loop,
                       const gyre_conn_options *options);

/* Harmless on one that was not opened. It may be called from a `discard`. */
void gyre__members_close(struct gyre__members *members);

void *gyre__members_context(const struct gyre__members *members);
void gyre__members_count_accept_error(const struct gyre__members *members);

/* Makes a member of an accepted socket, which it then owns, and runs on_open. With
 * `speak_first` it also reads the first input. -ENOMEM. */
int gyre__members_admit(struct gyre__members *members, int fd, bool is_tcp);

/* Says whether the listener is waiting for members to leave. */
void gyre__members_await_departures(struct gyre__members *members, bool awaits);

/* Each member that is not closing gets on_draining as it settles, once its filters are ready and
 * it has been offered the input that has arrived. So do members that are admitted later. */
void gyre__members_drain(struct gyre__members *members);

/* The same for just those that have moved away, when the listener's loop has ended. Any thread. */
void gyre__members_drain_away(struct gyre__members *members);

/* Each member is reset as it settles, after its on_draining if that is still to come. */
void gyre__members_cut_off(struct gyre__members *members);

#endif
