/* Judges a chain by what its two ends wrote and read. Of the nodes between them it knows only what
 * their programs were told. */
#include "pipeline/scene.h"

static const struct stream *opposite(const struct stream *stream) {
    return stream->writer->in;
}

static bool is_whole(const struct stream *stream) {
    return (!stream->ended_early || stream->owed_nothing) && stream->received == stream->written;
}

/* Whether the stream can have been cut on a medium that has no reset, by somebody who knew. TLS
 * shows such a cut, for as long as TLS carries the stream on. */
static bool was_cut_knowingly(const struct stream *stream) {
    bool is_all_tls = true;
    for (struct side *side = side_of(stream->reader); side->link;
         side = other_side(far_side(side))) {
        const struct side *sender = far_side(side);
        bool was_never_accepted = sender->state == UNBORN && sender->node->plan->kind != CHILD;
        is_all_tls &= side->link->plan->tls;
        if (side->link->plan->medium != TCP && !is_all_tls &&
            (sender->was_told || was_never_accepted)) {
            return true;
        }
    }
    return false;
}

/* An idle timeout in a relay's options is its program's word that silence ends both streams, unless
 * the other one had passed through it to its end before that. */
static bool idled_out(const struct side *side, const struct stream *other) {
    const struct node_plan *plan = side->node->plan;
    bool was_half_closed =
        other->ending == CLEAN_END && is_whole(other) && other->ended_at < side->closed_at;
    return plan->kind == RELAY && plan->tuning == IDLE_TIMEOUT &&
           side->reason == GYRE_CLOSE_IDLE_TIMEOUT && !was_half_closed;
}

static bool was_ended_by_silence(const struct stream *stream) {
    FOR_EACH_NODE(node, stream->reader->chain) {
        if (idled_out(&node->left, opposite(stream)) || idled_out(&node->right, opposite(stream))) {
            return true;
        }
    }
    return false;
}

static void judge_stream(const struct stream *stream) {
    /* A fault excuses only what comes after it. */
    const struct health *health =
        stream->ending == NO_END ? &stream->reader->chain->health : &stream->health;
    const char *unfinished = stream->ended_early ? ", and had not finished" : "";
    if (stream->ending == CLEAN_END && !is_whole(stream) && !was_cut_knowingly(stream) &&
        !was_ended_by_silence(stream)) {
        blame(stream->reader, "a clean end means a whole stream",
              "got %zu bytes and a clean end; the writer wrote %zu%s", stream->received,
              stream->written, unfinished);
    }
    if (health->excuse) {
        return;
    }
    if (stream->received < stream->due) {
        blame(stream->reader, "bytes come before the error",
              "got %zu of the %zu bytes that gyre had before the reset", stream->received,
              stream->due);
    }
    if (!health->was_reset && (stream->ending != CLEAN_END || stream->ended_early ||
                               stream->received != stream->wanted)) {
        blame(stream->reader, "without a fault, nothing is lost", "got %zu of %zu bytes, and %s",
              stream->received, stream->wanted,
              stream->ending == CLEAN_END ? "a clean end" : "no clean end");
    }
}

static bool is_live(const struct side *side) {
    return side->state == CONNECTING || side->state == OPEN;
}

static const struct node *find_live_node(struct chain *chain) {
    FOR_EACH_NODE(node, chain) {
        if (is_live(&node->left) || is_live(&node->right) || node->process) {
            return node;
        }
    }
    return NULL;
}

bool chain_is_over(struct chain *chain) {
    return !find_live_node(chain);
}

void judge(struct chain *chain) {
    judge_stream(&chain->forward);
    if (!chain->plan->is_one_way) {
        judge_stream(&chain->back);
    }
    if (!chain_is_over(chain)) {
        blame(find_live_node(chain), "every stream comes to an end",
              "is still open, long after both ends were done");
    }
}
