/* Letting things run, and letting time pass. Children and the kernel's TCP keep real time, so the
 * clock moves only once there is evidence that they have nothing left to do. Otherwise a busy
 * machine would look like a peer that has stalled for hours. */
#include "pipeline/scene.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#define HANG GYRE_SEC(30) /* of real time */

/* Peers answer only between slices of time, so a slice is well below any timeout. Once the default
 * timeouts have had their chance, slices grow. */
#define FIRST_SLICE GYRE_MS(8)
#define SLICE GYRE_SEC(2)
#define LONG_SILENCE GYRE_SEC(300)
#define LONG_SLICE GYRE_SEC(30)

enum {
    QUIET_TURNS = 3 /* on io_uring, a turn may only ask for what the next one reports */
};

/* ---- Evidence ---- */

static int tcp_state(const struct side *side) {
    struct tcp_info info;
    socklen_t len = sizeof info;
    require_ok(getsockopt(side_fd(side), IPPROTO_TCP, TCP_INFO, &info, &len));
    return info.tcpi_state;
}

static bool awaits_fin(const struct side *side) {
    int state = tcp_state(side);
    return state == TCP_ESTABLISHED || state == TCP_FIN_WAIT1 || state == TCP_FIN_WAIT2;
}

/* Whether TCP has yet to carry something from one side to the other. What waits behind input that
 * the receiver is leaving unread does not count. */
static bool is_in_flight(const struct side *from, const struct side *to) {
    bool loops_run = !from->node->chain->scene->loops_are_stalled;
    if (from->state == CONNECTING) {
        return loops_run;
    }
    if (to->state == UNBORN) {
        bool accepts = uses_gyre(to->node->plan) ? loops_run : !to->node->is_stalled;
        return from->state == OPEN && to->link->is_listening && accepts;
    }
    if (from->state == CLOSED) {
        return loops_run && side_fd(to) >= 0 && side_unread(to) == 0 && awaits_fin(to);
    }
    if (to->state == CONNECTING || side_unacknowledged(from) == 0 || tcp_state(from) == TCP_CLOSE) {
        return false;
    }
    if (side_fd(to) >= 0) { /* saves the 40 ms of a delayed acknowledgement */
        require_ok(setsockopt(side_fd(to), IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int)));
    }
    return side_unread(to) == 0;
}

static const struct node *find_busy_node(struct scene *scene) {
    FOR_EACH_CHAIN(chain, scene) {
        FOR_EACH_NODE(node, chain) {
            const struct link *link = node->right.link;
            if ((node->role->is_busy && node->role->is_busy(node)) ||
                (node->is_moving && !scene->loops_are_stalled) ||
                (link && link->plan->medium == TCP &&
                 (is_in_flight(link->dialler, link->acceptor) ||
                  is_in_flight(link->acceptor, link->dialler)))) {
                return node;
            }
        }
    }
    return NULL;
}

/* ---- Running ---- */

void take_turn(struct scene *scene) {
    loops_turn(scene);
    FOR_EACH_CHAIN(chain, scene) {
        FOR_EACH_NODE(node, chain) {
            if (node->role->act) {
                node->role->act(node);
            }
        }
    }
}

static bool turns_make_progress(struct scene *scene) {
    uint64_t before = progress(scene);
    for (int i = 0; i < QUIET_TURNS && progress(scene) == before; i++) {
        take_turn(scene);
    }
    return progress(scene) != before;
}

/* The evidence is taken before the last turns, which would find whatever had just arrived. */
void run_until_quiet(struct scene *scene) {
    gyre_ns limit = real_now() + HANG;
    while (!scene->broken_rule) {
        const struct node *busy = find_busy_node(scene);
        bool has_moved = false;
        while (real_now() < limit && turns_make_progress(scene)) {
            has_moved = true;
        }
        if (real_now() >= limit) {
            blame(busy ? busy : scene->chains[0].nodes, "things come to rest",
                  busy ? "or the link on its right is still busy" : "or another node spins");
        } else if (!has_moved && !busy) {
            return;
        } else if (!has_moved) {
            real_sleep(GYRE_US(50));
        }
    }
}

static gyre_ns slice_after(gyre_ns silence) {
    if (silence < SLICE) {
        return silence * 3 + FIRST_SLICE < SLICE ? silence * 3 + FIRST_SLICE : SLICE;
    }
    return silence < LONG_SILENCE ? SLICE : LONG_SLICE;
}

void pass_time(struct scene *scene, gyre_ns length) {
    run_until_quiet(scene);
    for (gyre_ns silence = 0; length > 0 && !scene->broken_rule;) {
        gyre_ns slice = slice_after(silence) < length ? slice_after(silence) : length;
        uint64_t before = progress(scene);
        FOR_EACH_CHAIN(chain, scene) {
            health_note_time(chain, slice);
        }
        loops_pass_time(scene, slice);
        length -= slice;
        silence += slice;
        if (progress(scene) != before) {
            run_until_quiet(scene);
            silence = 0;
        }
    }
}
