/* Puts a scene into words, for whoever has to find out why it failed. A node is named by its
 * chain's letter and its place in that chain, as in "b2". */
#include "pipeline/scene.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const kinds[] = {
    [PEER] = "peer", [PROGRAM] = "program", [RELAY] = "relay",
    [PUMP] = "pump", [CHILD] = "child",     [ON_DISK] = "file",
};

static const char *const media[] = {[TCP] = "tcp", [UNIX] = "unix", [PIPE] = "pipe"};

static const char *const tunings[] = {
    [PATIENT] = "no timeouts",         [SMALL_QUEUE] = "small max_output",
    [OWN_BANDWIDTH] = "own bandwidth", [SHARED_BANDWIDTH] = "shared bandwidth",
    [LOW_UNSENT] = "notsent_lowat",    [IDLE_TIMEOUT] = "idle_timeout",
    [READ_TIMEOUT] = "read_timeout",   [WRITE_TIMEOUT] = "write_timeout",
    [DEADLINE] = "deadline",           [MIN_RATES] = "minimum rates, with a grace of",
};

static const struct {
    const char *words;
    enum {
        NOTHING,
        BYTES,
        TIMES,
        TIME
    } amount;
} events[] = {
    [WRITE] = {"is to write", BYTES},
    [FINISH] = {"is to finish", NOTHING},
    [STALL] = {"stalls", NOTHING},
    [GO_ON] = {"goes on", NOTHING},
    [CUT] = {"is cut", NOTHING},
    [DRAIN] = {"drains its listener within", TIME},
    [DRAIN_IDLE] = {"drains its listener, closing when idle, within", TIME},
    [FREE_LOOP] = {"is freed", NOTHING},
    [MOVE] = {"is to move", TIMES},
    [WAIT] = {"time passes:", TIME},
    [STALL_LOOPS] = {"the loops stall for", TIME},
};

__attribute__((format(printf, 2, 0))) static void add_list(struct scene *scene, const char *format,
                                                           va_list list) {
    size_t room = sizeof scene->story - scene->story_len;
    size_t len = (size_t)vsnprintf(scene->story + scene->story_len, room, format, list);
    scene->story_len += len < room ? len : room - 1;
}

__attribute__((format(printf, 2, 3))) static void add(struct scene *scene, const char *format,
                                                      ...) {
    va_list list;
    va_start(list, format);
    add_list(scene, format, list);
    va_end(list);
}

static double seconds(gyre_ns length) {
    return (double)length / (double)GYRE_SEC(1);
}

static void add_name(struct scene *scene, size_t chain, size_t node) {
    add(scene, "%s %c%zu ", kinds[scene->plan->chains[chain].nodes[node].kind], (int)('a' + chain),
        node);
}

static void add_node(struct scene *scene, const struct node_plan *node) {
    if (uses_gyre(node) && scene->plan->loop_count > 1) {
        add(scene, "(loop %zu) ", node->loop);
    }
    if (is_impatient(node)) {
        add(scene, "(%s %g s) ", tunings[node->tuning], seconds(node->timeout));
    } else if (node->tuning != DEFAULTS) {
        add(scene, "(%s) ", tunings[node->tuning]);
    }
    if (node->kind == PROGRAM) {
        add(scene, "%s%s", node->holds ? "(holds) " : "", node->floods ? "(floods) " : "");
    } else if (uses_gyre(node) && node->dials_early) {
        add(scene, "(dials early) ");
    }
}

void tell_plan(struct scene *scene) {
    const struct plan *plan = scene->plan;
    add(scene, "Seed %" PRIu64 ", on %s clock%s, with max_buffered = %zu\n", plan->seed,
        plan->has_own_clock ? "its own" : "the virtual", plan->has_threads ? " and threads" : "",
        plan->max_buffered);
    for (size_t i = 0; i < plan->chain_count; i++) {
        const struct chain_plan *chain = &plan->chains[i];
        add(scene, "  %s", chain->is_write_only ? "write-only " : "");
        for (size_t j = 0; j < chain->node_count; j++) {
            add_name(scene, i, j);
            add_node(scene, &chain->nodes[j]);
            if (j + 1 < chain->node_count) {
                const struct link_plan *link = &chain->links[j];
                add(scene, "-%s%s%s%s-> ", link->narrow ? "narrow " : "", media[link->medium],
                    link->proxy ? "+proxy" : "", link->tls ? "+tls" : "");
            }
        }
        add(scene, "\n");
    }
}

void tell_event(struct scene *scene, const struct event *event) {
    add(scene, "%9.3f  ", seconds(scene->now));
    if (!event) {
        add(scene, "all go on, and the ends are to finish\n");
        return;
    }
    if (event->kind == FREE_LOOP) {
        add(scene, "loop %zu ", scene->plan->chains[event->chain].nodes[event->node].loop);
    } else if (event->kind != WAIT && event->kind != STALL_LOOPS) {
        add_name(scene, event->chain, event->node);
    }
    add(scene, "%s", events[event->kind].words);
    if (events[event->kind].amount == BYTES) {
        add(scene, " %" PRId64 " bytes", event->amount);
    } else if (events[event->kind].amount == TIMES) {
        add(scene, " %" PRId64 " times", event->amount);
    } else if (events[event->kind].amount == TIME) {
        add(scene, " %g s", seconds(event->amount));
    }
    if (event->turns != UNTIL_QUIET) {
        add(scene, " (turns that follow: %d)", event->turns);
    }
    add(scene, "\n");
}

void tell(const struct node *node, const char *format, ...) {
    struct scene *scene = node->chain->scene;
    add(scene, "%9.3f      ", seconds(scene->now));
    add_name(scene, node->chain->index, node->index);
    va_list list;
    va_start(list, format);
    add_list(scene, format, list);
    va_end(list);
    add(scene, "\n");
}

void blame(const struct node *node, const char *rule, const char *format, ...) {
    struct scene *scene = node->chain->scene;
    if (scene->broken_rule) {
        return;
    }
    scene->broken_rule = rule;
    add(scene, "BROKEN: %s: ", rule);
    add_name(scene, node->chain->index, node->index);
    va_list list;
    va_start(list, format);
    add_list(scene, format, list);
    va_end(list);
    add(scene, "\n");
}
