/* Decides whether a chain has met a fault that entitles gyre to end it. It goes by the script, the
 * options and the documented defaults, and never by what gyre then did. */
#include "pipeline/scene.h"

/* The defaults, less a margin for the slices in which time passes. */
#define WRITE_PATIENCE GYRE_SEC(55)
#define HALF_CLOSED_PATIENCE GYRE_SEC(55)
#define HANDSHAKE_PATIENCE GYRE_SEC(8)

enum {
    NEVER_CONGESTS = 4000 /* bytes, under any of the plans' limits */
};

void health_excuse(struct chain *chain, const char *excuse) {
    if (!chain->health.excuse) {
        chain->health.excuse = excuse;
        tell(chain->nodes, "and its chain may lose bytes from here on: %s", excuse);
    }
}

/* A close with nothing to send gives a handshake up. No byte is lost by that, but the server cannot
 * tell an empty stream from a failure. */
void health_note_finish(const struct stream *stream) {
    struct chain *chain = stream->writer->chain;
    FOR_EACH_NODE(node, chain) {
        if (chain->plan->is_one_way && stream == &chain->forward && stream->written == 0 &&
            node->right.link && node->right.link->plan->tls && uses_gyre(node->plan) &&
            !node->right.is_ready) {
            health_excuse(chain, "an empty stream is closed before its handshake");
        }
    }
}

/* ---- Time ---- */

static bool times_out(const struct side *side) {
    return side->link && side->link->plan->medium != PIPE && uses_gyre(side->node->plan) &&
           side->node->plan->tuning != PATIENT;
}

/* Whether a stall here keeps a socket with a write timeout waiting. A pipe has none by default. */
static bool blocks_a_writer(const struct node *stalled) {
    struct chain *chain = stalled->chain;
    bool is_one_way = chain->plan->is_one_way;
    FOR_EACH_NODE(node, chain) {
        if (is_one_way ? node < stalled && times_out(&node->right)
                       : times_out(&node->left) || times_out(&node->right)) {
            return true;
        }
    }
    return false;
}

static bool is_in_mid_record(struct node *node) {
    return node->plan->kind == PEER && side_of(node)->link->plan->tls && peer_has_unsent(node);
}

/* When gyre is at both ends of a socket, a stall of the loops is also a stall of a peer. */
static bool is_own_peer(const struct node *node) {
    const struct link *link = node->right.link;
    return link && uses_gyre(node->plan) && uses_gyre(link->acceptor->node->plan);
}

static bool is_unready(const struct side *side) {
    return side->link && uses_gyre(side->node->plan) &&
           (!side->is_ready || (side->link->plan->tls && !far_side(side)->is_ready &&
                                uses_gyre(far_side(side)->node->plan)));
}

/* Whether the node gives up on a peer that has sent EOF, if nothing moves. A relay never does. */
static bool idles_out(const struct node *node) {
    return node->plan->kind == PROGRAM && !node->plan->holds && node->plan->tuning != PATIENT;
}

void health_note_time(struct chain *chain, gyre_ns length) {
    struct health *health = &chain->health;
    bool loops_stall = chain->scene->loops_are_stalled;
    bool stalls = loops_stall, blocks = false, peer_stalls = false, unready = false, idles = false;
    FOR_EACH_NODE(node, chain) {
        bool own_peer_stalls = loops_stall && is_own_peer(node);
        stalls |= node->is_stalled;
        blocks |= own_peer_stalls ||
                  (node->is_stalled && (blocks_a_writer(node) || is_in_mid_record(node)));
        peer_stalls |= own_peer_stalls || (node->is_stalled && node->plan->kind == PEER);
        unready |= is_unready(&node->left) || is_unready(&node->right);
        idles |= idles_out(node);
        if (is_impatient(node->plan) && chain->scene->now + length >= node->plan->timeout) {
            health_excuse(chain, "a timeout in its options may expire");
        }
    }

    size_t written = chain->forward.written + chain->back.written;
    if (!stalls) {
        health->blocked_for = 0;
        health->half_closed_for = written == health->written ? health->half_closed_for : 0;
    }
    health->written = written;
    /* At the end both ends are done, and a chain that is stuck must not earn an excuse by that. */
    bool is_half_closed = !chain->scene->is_running_out && !chain->plan->is_one_way &&
                          (chain->forward.is_finished || chain->back.is_finished);
    health->blocked_for += blocks ? length : 0;
    health->unready_for += peer_stalls && unready ? length : 0;
    health->half_closed_for += is_half_closed && idles ? length : 0;

    if (health->blocked_for >= WRITE_PATIENCE) {
        health_excuse(chain, "a stall outlasts the write timeout");
    } else if (health->unready_for >= HANDSHAKE_PATIENCE) {
        health_excuse(chain, "a stall outlasts the handshake timeout");
    } else if (health->half_closed_for >= HALF_CLOSED_PATIENCE) {
        health_excuse(chain, "it is half closed, and silent for the idle timeout");
    }
}

/* ---- What is due in spite of a reset ---- */

/* The side that reads from a stream's writer. */
static const struct side *first_reader(const struct stream *stream) {
    return far_side(side_of(stream->writer));
}

static bool has_read_all(const struct side *side) {
    return side->is_ready && side_unread(side) == 0;
}

/* A connection that is paused may meet the reset before it has read the bytes. */
static void note_pause(struct stream *stream, const struct node *paused) {
    const struct side *first = first_reader(stream);
    if (paused != first->node || !has_read_all(first)) {
        stream->due = 0;
    }
}

void health_note_stall(struct node *node) {
    if (uses_gyre(node->plan)) {
        note_pause(&node->chain->forward, node);
        note_pause(&node->chain->back, node);
    }
}

/* How much of a peer's stream must arrive if it resets now. That is all of it, if gyre is seen to
 * have read it, or is bound to because nothing holds it up; and otherwise unknown. */
static size_t due_before_reset(struct node *peer) {
    struct chain *chain = peer->chain;
    const struct side *side = side_of(peer);
    const struct side *first = first_reader(peer->out);
    bool is_tcp = side->link->plan->medium == TCP;
    if (peer_has_unsent(peer) || (is_tcp && side_unacknowledged(side) > 0)) {
        return 0;
    }
    if (first->state == CONNECTING) {
        return 0; /* the reset fails the connect, as it would a blocking one */
    }
    bool flows_freely = peer->out->written <= NEVER_CONGESTS && peer->in->wanted == 0;
    bool first_has_read = has_read_all(first);
    FOR_EACH_NODE(node, chain) {
        bool must_yet_read = uses_gyre(node->plan) && (node != first->node || !first_has_read);
        if (node->plan->kind == PUMP || node->plan->kind == CHILD || /* they drop it themselves */
            (must_yet_read && (!flows_freely || node->is_stalled))) {
            return 0;
        }
    }
    return first_has_read || !side->link->plan->tls ? peer->out->written : 0;
}

void health_note_cut(struct node *node) {
    struct health *health = &node->chain->health;
    if (node->plan->kind != PEER || health->was_reset) {
        health_excuse(node->chain, "a node was cut");
    } else if (side_of(node)->state == OPEN) {
        health->was_reset = true;
        node->out->due = due_before_reset(node);
    }
}
