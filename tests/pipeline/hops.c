/* The two kinds of relay. Each dials the next node when its own client has come. */
#include "pipeline/scene.h"

#include <errno.h>

/* ---- gyre_conn_relay ---- */

static void join(struct node *node) {
    if (!link_dial(node) || gyre_conn_relay(node->left.conn, node->right.conn) < 0) {
        abort_sides(node);
    } else if (node->is_stalled) {
        pause_sides(node);
    }
}

/* Until it is relayed, only a hold says that the client is owed something. */
static void relay_on_open(struct side *side) {
    if (side == &side->node->left && side->node->plan->dials_early) {
        join(side->node);
    } else if (side == &side->node->left) {
        side_hold(side, true);
    }
}

static void relay_on_ready(struct side *side) {
    if (side->is_held) {
        join(side->node);
        side_hold(side, false);
    }
}

const struct role relay_role = {
    .stall = pause_sides,
    .cut = abort_sides,
    .on_open = relay_on_open,
    .on_ready = relay_on_ready,
};

/* ---- By hand. A side is held until the other's EOF has been passed on to it. ---- */

/* A pipe goes only towards the sink. */
static bool carries_input(struct side *side) {
    struct node *node = side->node;
    return side == &node->left ||
           (node->left.link->plan->medium != PIPE && node->right.link->plan->medium != PIPE);
}

static void pump_dial(struct side *side) {
    struct node *node = side->node;
    if (side != &node->left || node->right.state != UNBORN) {
        return;
    }
    if (link_dial(node)) {
        side_hold(&node->right, true);
    } else {
        abort_sides(node);
    }
}

static void pump_on_open(struct side *side) {
    if (side == &side->node->left) {
        side_hold(side, side->link->plan->medium != PIPE);
    }
    if (side->node->plan->dials_early) {
        pump_dial(side);
    }
}

static size_t pump_on_data(struct side *side, const void *bytes, size_t len) {
    gyre_conn *to = other_side(side)->conn;
    int error = to ? gyre_conn_write(to, bytes, len) : -EPIPE;
    if ((error == -ENOBUFS || error == -EMSGSIZE) && len > SMALL_PIECE) {
        len = SMALL_PIECE;
        error = gyre_conn_write(to, bytes, len);
    }
    if (error < 0 && error != -ENOBUFS) {
        abort_sides(side->node);
    } else if (gyre_conn_congested(to)) {
        side->is_backed_up = true;
        side_apply_pause(side);
    }
    return error < 0 ? 0 : len;
}

static void pump_on_drain(struct side *side) {
    other_side(side)->is_backed_up = false;
    side_apply_pause(other_side(side));
}

static void pump_on_eof(struct side *side) {
    struct side *to = other_side(side);
    side->saw_eof = true;
    if (gyre_conn_failure(side->conn)) {
        abort_sides(side->node);
    } else if (to->conn && carries_input(side)) {
        gyre_conn_shutdown(to->conn);
        side_hold(to, false);
    }
}

static void pump_on_close(struct side *side) {
    struct side *other = other_side(side);
    if (side->was_told || (carries_input(side) && !side->saw_eof)) {
        abort_sides(side->node);
    } else if (side == &side->node->right && !carries_input(side) && other->conn) {
        gyre_conn_close(other->conn);
    }
}

const struct role pump_role = {
    .stall = pause_sides,
    .cut = abort_sides,
    .on_open = pump_on_open,
    .on_ready = pump_dial,
    .on_data = pump_on_data,
    .on_eof = pump_on_eof,
    .on_drain = pump_on_drain,
    .on_close = pump_on_close,
};
