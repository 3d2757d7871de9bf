/* An end that is one of gyre's connections. */
#include "pipeline/scene.h"

#include <errno.h>

static void start(struct node *node) {
    if (node->index == 0) {
        require(link_dial(node));
        side_hold(&node->right, node->plan->holds);
    }
}

static bool write_piece(struct node *node, gyre_conn *conn) {
    const void *bytes;
    size_t len = stream_next(&bytes, node->out);
    if (len == 0 || (gyre_conn_congested(conn) && !node->plan->floods)) {
        return false;
    }
    int error = gyre_conn_write(conn, bytes, len);
    if ((error == -ENOBUFS || error == -EMSGSIZE) && len > SMALL_PIECE) {
        len = SMALL_PIECE;
        error = gyre_conn_write(conn, bytes, len);
    }
    if (error == 0) {
        stream_wrote(node->out, len);
    }
    return error == 0;
}

static void act(struct node *node) {
    struct side *side = side_of(node);
    if (!side->conn) {
        return;
    }
    while (write_piece(node, side->conn)) {
    }
    if (stream_should_finish(node->out)) {
        bool closes = node->in->ending != NO_END || node->chain->plan->is_write_only;
        (closes ? gyre_conn_close : gyre_conn_shutdown)(side->conn);
        side_hold(side, false);
        stream_finished(node->out);
    }
}

static void on_open(struct side *side) {
    if (side->node->index > 0) {
        side_hold(side, side->node->plan->holds);
    }
}

static size_t on_data(struct side *side, const void *bytes, size_t len) {
    stream_received(side->node->in, bytes, len);
    return len;
}

static void on_eof(struct side *side) {
    const char *doubt = gyre_conn_failure(side->conn);
    stream_ended(side->node->in, doubt ? BAD_END : CLEAN_END, doubt ? doubt : "on_eof");
}

static void on_drain(struct side *side) {
    act(side->node);
}

static void on_close(struct side *side) {
    struct node *node = side->node;
    const void *bytes;
    size_t len = gyre_conn_peek(&bytes, side->conn);
    stream_received(node->in, bytes, len);
    stream_ended(node->in, BAD_END, "on_close without on_eof");
    node->out->owed_nothing = !side->is_held && (!node->is_stalled || !side->was_told);
}

const struct role program_role = {
    .start = start,
    .act = act,
    .stall = pause_sides,
    .cut = abort_sides,
    .on_open = on_open,
    .on_data = on_data,
    .on_eof = on_eof,
    .on_drain = on_drain,
    .on_close = on_close,
};
