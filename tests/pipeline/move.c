/* Moving a node's connection to the other loop, at once or from one of its next callbacks. No move
 * excuses a loss. */
#include "pipeline/scene.h"

#include <errno.h>

/* A hop takes its one connection along before it dials. A child's pipes would split it in two,
 * and a file cannot move. */
static struct side *movable_side(struct node *node) {
    const struct side *side = node->index == 0 ? &node->right : &node->left;
    if (far_side(side)->node->plan->kind == ON_DISK) {
        return NULL;
    }
    if (node->plan->kind == PROGRAM) {
        return side_of(node);
    }
    bool is_hop = node->plan->kind == RELAY || node->plan->kind == PUMP;
    return is_hop && node->right.state == UNBORN && node->right.link->plan->medium != PIPE
               ? &node->left
               : NULL;
}

static void on_moved(gyre_conn *conn) {
    struct side *side = gyre_conn_context(conn);
    scene_lock(side->node->chain->scene);
    require(gyre_conn_loop(conn) == loop_of(side->node));
    side_arrived(side, conn);
    side_apply_pause(side);
    side->node->chain->scene->arrivals++;
    scene_unlock(side->node->chain->scene);
}

void side_arrived(struct side *side, gyre_conn *conn) {
    side->node->is_moving = false;
    side->node->chain->scene->moves++;
    side->conn = conn;
    side->fd = -1;
}

void move_if_wanted(struct node *node) {
    struct scene *scene = node->chain->scene;
    size_t to = (node->loop + 1) % scene->plan->loop_count;
    struct side *side = node->moves_wanted > 0 && scene->loops[to] ? movable_side(node) : NULL;
    if (!side || !side->conn || side->state != OPEN) {
        return;
    }
    int error = gyre_conn_move(side->conn, scene->loops[to], on_moved);
    require(error == 0 || error == -EPIPE || error == -ECANCELED);
    if (error == 0) {
        tell(node, "sets off for loop %zu", to);
        side->fd = side_fd(side); /* the kernel can still be asked about it */
        side->conn = NULL;
        node->moves_wanted--;
        node->loop = to;
        node->is_moving = node->has_moved = true;
    }
}
