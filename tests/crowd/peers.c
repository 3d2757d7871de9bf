/* What each peer does between two turns. */
#include "crowd/crowd.h"

static void send_more(const struct crowd *crowd, struct member *member, size_t most) {
    struct peer *peer = &member->peer;
    /* A filter keeps an incomplete frame, so a long one would make a large holder of anyone, and
     * one longer than a share would bring the input of many turns at once. */
    size_t longest_frame = crowd->options.max_buffered > 0 ? SHORT_MESSAGE / 2 : crowd->share;
    size_t piece = codec ? longest_frame : MIB;
    size_t end = lesser(peer->sent + most, member->quota);
    while (peer->sent < end && peer_send(peer, lesser(end - peer->sent, piece)) > 0) {
    }
    if (member->waiting_since == NOT_WAITING && peer->sent > member->seen) {
        member->waiting_since = crowd->turn;
    }
}

static void end_when_all_is_sent(struct member *member) {
    if (member->peer.sent == member->quota) {
        peer_shutdown(&member->peer);
        member->peer_is_done = true;
    }
}

static void keep_socket_full(const struct crowd *crowd, struct member *member) {
    size_t plenty = 2 * crowd->share + MAX_FRAME;
    if (!member->is_paused && member->peer.sent - member->seen < plenty) {
        send_more(crowd, member, plenty);
        end_when_all_is_sent(member);
    }
}

static void speak(const struct crowd *crowd, struct member *member) {
    switch (member->manner) {
    case HEALTHY:
        if (crowd->turn % HEALTHY_PERIOD == member->cue) {
            send_more(crowd, member, member->quota / (SCRIPT_LENGTH / HEALTHY_PERIOD));
            end_when_all_is_sent(member);
        }
        break;
    case FLOODING:
    case ECHOING:
    case PAUSED:
        keep_socket_full(crowd, member);
        break;
    case HOARDING:
        send_more(crowd, member, crowd->turn >= member->cue ? member->quota : 0);
        if (crowd->turn >= SCRIPT_LENGTH) {
            end_when_all_is_sent(member);
        }
        break;
    case RESETTING:
        if (crowd->turn == member->cue) {
            require(peer_send(&member->peer, member->quota) == member->quota);
            peer_reset(&member->peer);
            member->peer_is_done = true;
        }
        break;
    case DOWNLOADING:
        if (member->peer.received == member->quota) {
            peer_shutdown(&member->peer);
            member->peer_is_done = true;
        }
        break;
    default:
        break;
    }
}

void peer_act(const struct crowd *crowd, struct member *member) {
    if (member->manner != STALLED && member->peer.received < member->written) {
        peer_receive(&member->peer, SIZE_MAX);
    }
    if (member->conn && !member->peer_is_done) {
        speak(crowd, member);
    }
}
