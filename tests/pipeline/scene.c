/* Sets a plan up, follows its script, lets the chains run out, and has them judged. */
#include "pipeline/scene.h"
#include "pipeline/tls.h"

#define TIME_TO_RUN_OUT GYRE_SEC(600)

static const struct role *const roles[] = {
    [PEER] = &peer_role, [PROGRAM] = &program_role, [RELAY] = &relay_role,
    [PUMP] = &pump_role, [CHILD] = &child_role,     [ON_DISK] = &file_role,
};

/* ---- Setting up ---- */

static void lay_out(struct chain *chain) {
    size_t last = chain->plan->node_count - 1;
    for (size_t i = 0; i <= last; i++) {
        struct node *node = &chain->nodes[i];
        *node = (struct node){
            .plan = &chain->plan->nodes[i],
            .role = roles[chain->plan->nodes[i].kind],
            .chain = chain,
            .index = i,
            .loop = chain->plan->nodes[i].loop,
            .left = {.node = node, .link = i > 0 ? &chain->links[i - 1] : NULL, .fd = -1},
            .right = {.node = node, .link = i < last ? &chain->links[i] : NULL, .fd = -1},
        };
    }
    for (size_t i = 0; i < last; i++) {
        chain->links[i] = (struct link){.plan = &chain->plan->links[i],
                                        .dialler = &chain->nodes[i].right,
                                        .acceptor = &chain->nodes[i + 1].left};
    }
    struct node *source = &chain->nodes[0];
    struct node *sink = &chain->nodes[last];
    chain->forward = (struct stream){.writer = source, .reader = sink};
    chain->back = (struct stream){.writer = sink, .reader = source};
    source->out = sink->in = &chain->forward;
    source->in = sink->out = &chain->back;
}

static void start(struct chain *chain) {
    for (size_t i = chain->plan->node_count; i-- > 0;) {
        struct node *node = &chain->nodes[i];
        require(node->role);
        if (node->left.link && node->left.link->plan->medium != PIPE && uses_gyre(node->plan)) {
            link_listen(node->left.link);
        }
        if (node->role->start) {
            node->role->start(node);
        }
    }
}

/* ---- The script ---- */

static void set_stalled(struct node *node, bool is_stalled) {
    if (node->is_stalled != is_stalled) {
        node->is_stalled = is_stalled;
        if (is_stalled) {
            health_note_stall(node);
        }
        node->role->stall(node);
    }
}

static void drain(struct link *link, gyre_ns timeout, bool closes_idle) {
    if (link && link->listener && link->is_listening) {
        health_excuse(link->acceptor->node->chain, "a listener was drained");
        link->is_listening = false;
        link->closes_idle = closes_idle;
        gyre_listener_drain(link->listener, timeout);
    }
}

static void free_loop(struct scene *scene, size_t which) {
    FOR_EACH_CHAIN(chain, scene) {
        FOR_EACH_NODE(node, chain) {
            if (uses_gyre(node->plan) && (node->plan->loop == which || node->has_moved)) {
                health_excuse(chain, "a loop was freed");
            }
        }
    }
    loops_free(scene, which);
}

static void perform(struct scene *scene, const struct event *event) {
    struct node *node = &scene->chains[event->chain].nodes[event->node];
    switch (event->kind) {
    case WRITE:
        node->out->wanted += node->out->wants_finish ? 0 : (size_t)event->amount;
        node->role->act(node);
        break;
    case FINISH:
        node->out->wants_finish = true;
        node->role->act(node);
        break;
    case STALL:
    case GO_ON:
        set_stalled(node, event->kind == STALL);
        break;
    case CUT:
        health_note_cut(node);
        node->role->cut(node);
        break;
    case DRAIN:
    case DRAIN_IDLE:
        drain(node->left.link, event->amount, event->kind == DRAIN_IDLE);
        break;
    case FREE_LOOP:
        free_loop(scene, node->plan->loop);
        break;
    case MOVE:
        node->moves_wanted += (size_t)event->amount;
        move_if_wanted(node);
        break;
    case WAIT:
    case STALL_LOOPS:
        scene->loops_are_stalled = event->kind == STALL_LOOPS;
        pass_time(scene, event->amount);
        scene->loops_are_stalled = false;
        break;
    }
}

static void follow_script(struct scene *scene) {
    for (size_t i = 0; i < scene->plan->event_count && !scene->broken_rule; i++) {
        const struct event *event = &scene->plan->events[i];
        tell_event(scene, event);
        perform(scene, event);
        if (event->turns == UNTIL_QUIET) {
            run_until_quiet(scene);
        }
        for (int turn = 0; turn < event->turns; turn++) {
            take_turn(scene);
        }
    }
}

/* ---- Running out ---- */

static bool is_over(struct scene *scene) {
    FOR_EACH_CHAIN(chain, scene) {
        if (!chain_is_over(chain)) {
            return false;
        }
    }
    return true;
}

static void run_out(struct scene *scene) {
    tell_event(scene, NULL);
    scene->is_running_out = true;
    FOR_EACH_CHAIN(chain, scene) {
        chain->forward.wants_finish = chain->back.wants_finish = true;
        FOR_EACH_NODE(node, chain) {
            set_stalled(node, false);
        }
    }
    run_until_quiet(scene);
    for (gyre_ns length = GYRE_SEC(1); length < TIME_TO_RUN_OUT && !is_over(scene); length *= 2) {
        pass_time(scene, length);
    }
}

void play(struct scene *scene, const struct plan *plan) {
    *scene = (struct scene){.plan = plan};
    tell_plan(scene);
    loops_start(scene);
    for (size_t i = 0; i < plan->chain_count; i++) {
        scene->chains[i] = (struct chain){.plan = &plan->chains[i], .scene = scene, .index = i};
        lay_out(&scene->chains[i]);
    }
    FOR_EACH_CHAIN(chain, scene) {
        start(chain);
    }
    follow_script(scene);
    run_out(scene);
    FOR_EACH_CHAIN(chain, scene) {
        judge(chain);
    }

    size_t story_len = scene->story_len; /* clearing up is no part of it */
    loops_stop(scene);
    FOR_EACH_CHAIN(chain, scene) {
        FOR_EACH_NODE(node, chain) {
            if (node->role->stop) {
                node->role->stop(node);
            }
        }
    }
    tls_forget();
    scene->story[story_len] = '\0';
}
