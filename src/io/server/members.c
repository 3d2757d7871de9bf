#include "io/server/members.h"
#include "base/lesser.h"
#include "io/conn/state/conn.h"
#include "io/conn/state/stack.h"
#include "io/net/socket.h"

enum {
    MOST_IN_TRANSIT = 1024 * 1024,
    ALLOWANCE_SPENT = -1,
};

int gyre__members_open(struct gyre__members *members, gyre_loop *loop,
                       const gyre_conn_options *options) {
    gyre_conn_options chosen;
    int error = gyre__options_read(&chosen, options);
    return error < 0 ? error
                     : gyre__profile_get(&members->profile, loop, &chosen,
                                         (struct gyre__origin){.members = members});
}

void gyre__members_close(struct gyre__members *members) {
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
    conn->due |= members->is_draining ? GYRE__DUE_DRAIN_NOTICE : 0;
    gyre__conn_attach(conn, fd, is_tcp ? GYRE__TCP : GYRE__UNIX);
    gyre__conn_announce(conn);
    return 0;
}

void gyre__members_left(struct gyre__members *members) {
    members->count--;
    members->member_left(members);
}

/* ---- Draining ---- */

static void mark_members(const struct gyre__members *members, unsigned due) {
    gyre_conn *conn;
    for (uint32_t cursor = 0; (conn = gyre__conn_next(members->profile->loop, &cursor));) {
        if (conn->profile->origin.members == members) {
            conn->due |= (uint8_t)due;
            gyre__conn_unsettle(conn);
        }
    }
}

void gyre__members_drain(struct gyre__members *members) {
    if (!members->is_draining) {
        members->is_draining = true;
        mark_members(members, GYRE__DUE_DRAIN_NOTICE);
    }
}

bool gyre_conn_draining(const gyre_conn *conn) {
    return conn->profile->origin.members && conn->profile->origin.members->is_draining;
}

void gyre__members_cut_off(struct gyre__members *members) {
    gyre__members_drain(members);
    mark_members(members, GYRE__DUE_CUT_OFF);
}

void gyre__members_count_input(gyre_conn *conn, size_t len) {
    struct gyre__extra *extra = conn->extra;
    if (extra && extra->drain_allowance > 0) {
        extra->drain_allowance = len < (size_t)extra->drain_allowance
                                     ? extra->drain_allowance - (int32_t)len
                                     : ALLOWANCE_SPENT;
    }
}

/* What had arrived when the drain came is read first. The allowance is for a peer that never lets
 * up: it covers what was in the socket then, and what the backend may have been holding. */
static bool has_requests_to_read(gyre_conn *conn) {
    if (conn->held_up & (GYRE__PAUSED | GYRE__RELAY_FULL)) {
        return false;
    }
    if ((conn->inbox && conn->due & GYRE__DUE_OFFER && conn->held_up) ||
        gyre__stack_has_backlog(gyre__conn_stack(conn))) {
        return true;
    }
    if (!gyre__conn_input_has_arrived(conn) || !gyre__conn_extra(conn)) {
        return false;
    }
    if (conn->extra->drain_allowance == 0) {
        uint64_t allowance = (uint64_t)gyre__socket_unread(conn->handle.fd) + MOST_IN_TRANSIT;
        conn->extra->drain_allowance = (int32_t)gyre__lesser(allowance, INT32_MAX);
    }
    return true;
}

static bool is_ready_for_notice(gyre_conn *conn) {
    if (conn->extra && conn->extra->drain_allowance == ALLOWANCE_SPENT) {
        return true;
    }
    return gyre__stack_is_ready(gyre__conn_stack(conn)) && !has_requests_to_read(conn);
}

void gyre__members_settle_member(gyre_conn *conn) {
    if (!(conn->due & (GYRE__DUE_DRAIN_NOTICE | GYRE__DUE_CUT_OFF))) {
        return;
    }
    bool is_cut_off = conn->due & GYRE__DUE_CUT_OFF;
    void (*on_draining)(gyre_conn *) = conn->profile->origin.members->on_draining;
    if (!on_draining || !gyre__conn_is_open(conn)) {
        conn->due &= (uint8_t)~GYRE__DUE_DRAIN_NOTICE;
    }
    if (conn->due & GYRE__DUE_DRAIN_NOTICE && (is_cut_off || is_ready_for_notice(conn))) {
        conn->due &= (uint8_t)~GYRE__DUE_DRAIN_NOTICE;
        gyre__conn_tell(conn, "on_draining", on_draining);
    }
    if (is_cut_off) {
        gyre__conn_end(conn, GYRE_CLOSE_DRAIN_TIMEOUT, -ETIMEDOUT);
    }
}
