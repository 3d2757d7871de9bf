#include "io/conn/policy/linger.h"
#include "base/ns.h"

#include <poll.h>

#define POLL_INTERVAL GYRE_MS(2)

enum {
    /* With fewer closes than this in each interval, the timer costs more than the EOFs would. */
    CROWD = 8,
    /* Polls early, so that the descriptors of peers that have gone do not pile up. */
    MOST_NEWCOMERS = 64,
    /* A peer that takes longer is left to the backend, so a distant one costs little extra. */
    MOST_POLLS = 4,
};

/* ---- Joining ---- */

static bool may_join(const gyre_conn *conn) {
    const gyre_loop *loop = gyre__conn_loop(conn);
    const struct gyre__owner *owner = conn->profile->origin.owner;
    /* A receive that is under way would have to be cancelled, which costs more than it saves. */
    return conn->life == GYRE__LIFE_CLOSING && conn->input == GYRE__INPUT_OPEN &&
           !gyre__handle_is_receiving(loop, &conn->handle) && !gyre__conn_handler(conn) &&
           !gyre__loop_is_virtual(loop) && !(owner && owner->awaits_departures);
}

/* Counts a close in a leaky bucket, and says whether it is one of a crowd. */
static bool count_close(struct gyre__linger_batch *batch, gyre_ns now) {
    gyre_ns level = gyre__ns_max(batch->bucket_empty_at - now, 0);
    batch->bucket_empty_at = now + gyre__ns_min(level + POLL_INTERVAL / CROWD, 2 * POLL_INTERVAL);
    return level >= POLL_INTERVAL;
}

static void poll_in(struct gyre__conns *conns, gyre_ns delay) {
    gyre_timer_start_at(conns->loop, &conns->lingering.timer, gyre_loop_now(conns->loop) + delay);
}

void gyre__linger_consider(gyre_conn *conn) {
    struct gyre__conns *conns = gyre__conns_of(conn);
    struct gyre__linger_batch *batch = &conns->lingering;
    if (!may_join(conn) || !count_close(batch, gyre_loop_now(conns->loop)) ||
        batch->count == GYRE__LINGER_BATCH_SIZE) {
        return;
    }
    conn->lingers_in_batch = true;
    batch->members[batch->count++] = (struct gyre__lingerer){conn->handle.id, MOST_POLLS};
    if (++batch->newcomers == MOST_NEWCOMERS) {
        poll_in(conns, 0);
    } else if (batch->count == 1) {
        poll_in(conns, POLL_INTERVAL);
    }
}

/* ---- Leaving ---- */

/* NULL if it has ended meanwhile. */
static gyre_conn *find(const struct gyre__conns *conns, struct gyre__lingerer member) {
    struct gyre__handle *handle = gyre__handle_find(conns->loop, conns->conn_type, member.id);
    return handle && !gyre__conn_has_ended(gyre__conn_of(handle)) ? gyre__conn_of(handle) : NULL;
}

static void leave(gyre_conn *conn) {
    conn->lingers_in_batch = false;
    gyre__conn_unsettle(conn);
}

void gyre__linger_disband(struct gyre__conns *conns) {
    struct gyre__linger_batch *batch = &conns->lingering;
    for (size_t i = 0; i < batch->count; i++) {
        gyre_conn *conn = find(conns, batch->members[i]);
        if (conn) {
            leave(conn);
        }
    }
    batch->count = batch->newcomers = 0;
    gyre_timer_stop(conns->loop, &batch->timer);
}

void gyre__linger_poll(struct gyre__conns *conns, void (*read_input)(gyre_conn *conn)) {
    struct gyre__linger_batch *batch = &conns->lingering;
    struct pollfd probes[GYRE__LINGER_BATCH_SIZE];
    size_t count = batch->count;
    for (size_t i = 0; i < count; i++) {
        const gyre_conn *conn = find(conns, batch->members[i]);
        probes[i] = (struct pollfd){.fd = conn ? conn->handle.fd : -1, .events = POLLIN};
    }
    gyre__transport_poll(probes, count);
    batch->count = batch->newcomers = 0;
    for (size_t i = 0; i < count; i++) {
        struct gyre__lingerer member = batch->members[i];
        gyre_conn *conn = find(conns, member);
        if (conn && probes[i].revents != 0) {
            leave(conn);
            read_input(conn);
        } else if (conn && --member.polls_left == 0) {
            leave(conn);
        } else if (conn) {
            batch->members[batch->count++] = member;
        }
    }
    if (batch->count > 0) {
        poll_in(conns, POLL_INTERVAL);
    }
}
