#include "io/conn/policy/bandwidth.h"
#include "base/lesser.h"
#include "base/ns.h"
#include "io/conn/policy/progress.h"
#include "io/conn/state/bucket.h"

#include <stdlib.h>

#define GRANT_LIFE GYRE_SEC(1)

enum {
    MOST_AT_ONCE = 1024 * 1024
};

struct flow {
    gyre_ns own_paid_until;
    struct gyre__grant grant; /* what has been paid for; with no bytes, when to ask again */
    gyre_ns waiting_since;
    gyre_ns last_active; /* when it last asked, or woke */
};

struct gyre__pacing {
    struct flow flows[GYRE__OUT + 1];
};

int gyre__bandwidth_provide(gyre_conn *conn, const gyre_conn_options *options) {
    const gyre_bandwidth *in = &options->read_bandwidth;
    const gyre_bandwidth *out = &options->write_bandwidth;
    if ((in->rate == 0 && !in->shared && out->rate == 0 && !out->shared) ||
        GYRE__PART(conn, pacing)) {
        return 0;
    }
    struct gyre__parts *parts = gyre__conn_parts(conn);
    if (!parts || !(parts->pacing = malloc(sizeof *parts->pacing))) {
        return -ENOMEM;
    }
    const struct flow fresh = {.own_paid_until = GYRE__BUCKET_FULL};
    *parts->pacing = (struct gyre__pacing){{fresh, fresh}};
    return 0;
}

/* ---- Paying ---- */

/* A connection takes its place in the shared line only once its own limit would let it go, so that
 * it keeps nobody waiting for bytes that it may not use. */
static void pay(struct flow *flow, const gyre_bandwidth *limits, uint64_t wanted, gyre_ns now) {
    struct gyre__rate own = {0};
    flow->grant = (struct gyre__grant){gyre__lesser(wanted, MOST_AT_ONCE), now};
    if (limits->rate != 0) {
        own = gyre__rate_of_own(limits->rate, limits->burst);
        flow->grant = gyre__rate_offer(&own, flow->own_paid_until, flow->grant.bytes, now);
    }
    if (flow->grant.from > now) {
        flow->grant.bytes = 0;
        return;
    }
    if (limits->shared) {
        flow->grant = gyre__bucket_reserve(limits->shared, flow->grant.bytes, now);
    }
    if (limits->rate != 0) {
        flow->own_paid_until = gyre__rate_take(&own, flow->own_paid_until, flow->grant.bytes, now);
    }
}

/* What was paid for before a pause would otherwise come on top of a burst that has grown back. */
static void forfeit_if_stale(struct flow *flow, gyre_ns now) {
    if (now - gyre__ns_max(flow->last_active, flow->grant.from) > GRANT_LIFE) {
        flow->grant.bytes = 0;
    }
    flow->last_active = now;
}

static void put_back(gyre_conn *conn, enum gyre__direction direction) {
    const gyre_bandwidth *limits = gyre__bandwidth_in(gyre__conn_options(conn), direction);
    struct flow *flow = &conn->parts->pacing->flows[direction];
    forfeit_if_stale(flow, gyre__conn_now(conn));
    if (flow->grant.bytes > 0 && limits->rate != 0) {
        struct gyre__rate own = gyre__rate_of_own(limits->rate, limits->burst);
        flow->own_paid_until = gyre__rate_put_back(&own, flow->own_paid_until, flow->grant.bytes);
    }
    if (flow->grant.bytes > 0 && limits->shared) {
        gyre__bucket_put_back(limits->shared, flow->grant.bytes);
    }
    flow->grant.bytes = 0;
}

size_t gyre__bandwidth_allow(gyre_conn *conn, enum gyre__direction direction, uint64_t wanted) {
    struct flow *flow = &conn->parts->pacing->flows[direction];
    gyre_ns now = gyre__conn_now(conn);
    forfeit_if_stale(flow, now);
    if (flow->grant.bytes == 0) {
        pay(flow, gyre__bandwidth_in(gyre__conn_options(conn), direction), wanted, now);
    }
    if (flow->grant.from <= now) {
        return (size_t)gyre__lesser(flow->grant.bytes, wanted);
    }
    flow->waiting_since = now;
    if (direction == GYRE__IN) {
        conn->input_is_paced = true;
    } else {
        GYRE__MOVE(conn, sender, GYRE__SENDER_PACED);
    }
    gyre__progress_sync(conn);
    gyre__conn_unsettle(conn);
    return 0;
}

void gyre__bandwidth_spend(gyre_conn *conn, enum gyre__direction direction, size_t len,
                           bool to_follow) {
    struct gyre__grant *grant = &conn->parts->pacing->flows[direction].grant;
    grant->bytes -= gyre__lesser(len, grant->bytes);
    if (!to_follow) {
        put_back(conn, direction);
    }
}

/* ---- Waiting ---- */

static bool waits(const gyre_conn *conn, enum gyre__direction direction) {
    return direction == GYRE__IN ? conn->input_is_paced : conn->sender == GYRE__SENDER_PACED;
}

static gyre_ns wait_end(const gyre_conn *conn, enum gyre__direction direction) {
    return waits(conn, direction) ? conn->parts->pacing->flows[direction].grant.from : GYRE_NEVER;
}

gyre_ns gyre__bandwidth_next(const gyre_conn *conn) {
    return gyre__ns_min(wait_end(conn, GYRE__IN), wait_end(conn, GYRE__OUT));
}

static void stop_waiting(gyre_conn *conn, enum gyre__direction direction) {
    struct flow *flow = &conn->parts->pacing->flows[direction];
    flow->last_active = gyre__conn_now(conn); /* a loop that is late keeps its turn */
    if (direction == GYRE__IN) {
        conn->input_is_paced = false;
    } else {
        GYRE__MOVE(conn, sender, GYRE__SENDER_FREE);
        gyre__progress_paced(conn, flow->waiting_since);
    }
    gyre__progress_restart(conn);
}

void gyre__bandwidth_wake(gyre_conn *conn) {
    for (enum gyre__direction direction = GYRE__IN; direction <= GYRE__OUT; direction++) {
        if (wait_end(conn, direction) <= gyre_loop_now(gyre__conn_loop(conn))) {
            stop_waiting(conn, direction);
        }
    }
}

void gyre__bandwidth_let_go(gyre_conn *conn) {
    for (enum gyre__direction direction = GYRE__IN;
         direction <= GYRE__OUT && GYRE__PART(conn, pacing); direction++) {
        if (waits(conn, direction)) {
            stop_waiting(conn, direction);
        }
        put_back(conn, direction);
    }
}
