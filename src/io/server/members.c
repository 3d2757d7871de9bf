#include "io/server/members.h"
#include "io/conn/driver/conns.h"
#include "io/conn/driver/driver.h"
#include "io/conn/policy/linger.h"
#include "io/conn/state/ending.h"
#include "io/conn/state/stack.h"
#include "io/conn/stream/input.h"
#include "io/conn/stream/read.h"

#include <stdlib.h>

enum stage {
    SERVING,
    DRAINING,
    CUT_OFF,
};

enum {
    MOST_IN_TRANSIT = 1024 * 1024
};

/* Of a connection whose on_draining waits for its input to be read. */
struct drain_notice {
    uint64_t due_at; /* in bytes received */
};

static struct gyre__members *members_of(struct gyre__owner *owner) {
    return GYRE__OWNER(owner, struct gyre__members, home.owner);
}

/* ---- Draining one connection ---- */

/* What had arrived when the drain came is read first. For a peer that never lets up there is a
 * limit, which covers what was in the socket then and what the backend may have been holding. */
static bool has_requests_to_read(gyre_conn *conn) {
    if (conn->pauses != 0 || conn->handler_is_full) {
        return false;
    }
    if ((gyre__conn_has_backlog(conn) && gyre__conn_is_held_up(conn)) ||
        gyre__stack_has_backlog(gyre__conn_stack(conn), 0)) {
        return true;
    }
    if (!gyre__conn_input_has_arrived(conn) || !gyre__conn_parts(conn)) {
        return false;
    }
    struct drain_notice *notice = conn->parts->owner_data;
    if (!notice && (conn->parts->owner_data = notice = malloc(sizeof *notice))) {
        notice->due_at = conn->bytes_received +
                         gyre__conn_transport(conn)->unread(conn->handle.fd) + MOST_IN_TRANSIT;
    }
    return notice != NULL;
}

static bool is_ready_for_notice(gyre_conn *conn) {
    const struct drain_notice *notice = GYRE__PART(conn, owner_data);
    return (notice && conn->bytes_received >= notice->due_at) ||
           (gyre__stack_is_ready(gyre__conn_stack(conn)) && !has_requests_to_read(conn));
}

static void settle_member(gyre_conn *conn) {
    struct gyre__owner *owner = conn->profile->origin.owner;
    void (*on_draining)(gyre_conn *) =
        GYRE__OWNER(owner, struct gyre__member_owner, owner)->on_draining;
    bool is_cut_off = owner->stage == CUT_OFF;
    if (conn->owner_stage == SERVING) {
        bool is_told = on_draining && gyre__conn_is_open(conn);
        if (is_told && !is_cut_off && !is_ready_for_notice(conn)) {
            return;
        }
        conn->owner_stage = DRAINING;
        gyre__conn_tell(conn, "on_draining", is_told ? on_draining : NULL);
    }
    if (is_cut_off && !gyre__conn_has_ended(conn)) {
        gyre__conn_end(conn, GYRE__END_DRAIN_TIMEOUT, 0);
    }
}

/* ---- All of them ---- */

static void member_left(struct gyre__owner *owner) {
    struct gyre__members *members = members_of(owner);
    members->count--;
    members->member_left(members);
}

static int follow(struct gyre__owner **out, struct gyre__owner *owner, gyre_loop *to) {
    struct gyre__members *members = members_of(owner);
    if (!members->away) {
        members->away = gyre__away_new(members->profile->loop, &members->home);
    }
    return members->away ? gyre__away_follow(out, members->away, to) : -ENOMEM;
}

static void go_on_counting(struct gyre__owner *owner) {
    (void)owner;
}

int gyre__members_open(struct gyre__members *members, gyre_loop *loop,
                       const gyre_conn_options *options) {
    static const struct gyre__owner_ops ops = {settle_member, member_left, follow, go_on_counting};
    members->home.owner.ops = &ops;
    return gyre__conns_profile(&members->profile, loop, options,
                               (struct gyre__origin){.owner = &members->home.owner});
}

void gyre__members_close(struct gyre__members *members) {
    gyre__away_close(members->away);
    gyre__profile_release(members->profile);
}

void *gyre__members_context(const struct gyre__members *members) {
    return members->profile->options.context;
}

void gyre__members_count_accept_error(const struct gyre__members *members) {
    gyre__count_up(&members->profile->conns->accept_errors, 1);
}

int gyre__members_admit(struct gyre__members *members, int fd, bool is_tcp) {
    gyre_conn *conn;
    int error = gyre__conn_new(&conn, members->profile);
    if (error < 0) {
        return error;
    }
    members->count++;
    gyre__conn_attach(conn, fd, is_tcp ? GYRE__TCP : GYRE__UNIX);
    gyre__conn_announce(conn);
    if (members->speak_first && is_tcp && gyre__conn_is_open(conn)) {
        gyre__conn_readable(conn);
    }
    return 0;
}

void gyre__members_await_departures(struct gyre__members *members, bool awaits) {
    if (awaits && !members->home.owner.awaits_departures) {
        gyre__linger_disband(members->profile->conns);
    }
    members->home.owner.awaits_departures = awaits;
}

static void reach_stage(struct gyre__members *members, enum stage stage) {
    if (members->home.owner.stage < stage) {
        members->home.owner.stage = (uint8_t)stage;
        gyre__owner_has_news(members->profile->conns);
        gyre__away_raise_stage(members->away, (uint8_t)stage);
    }
}

void gyre__members_drain(struct gyre__members *members) {
    reach_stage(members, DRAINING);
}

void gyre__members_drain_away(struct gyre__members *members) {
    gyre__away_raise_stage(members->away, DRAINING);
}

void gyre__members_cut_off(struct gyre__members *members) {
    reach_stage(members, CUT_OFF);
}
