/* Draws a plan from a seed. */
#include "pipeline/plan.h"
#include "pipeline/tls.h"

#define ONE_OF(dice, array) ((array)[random_below(dice, COUNT_OF(array))])

static bool chance(uint64_t *dice, unsigned percent) {
    return random_below(dice, 100) < percent;
}

/* ---- Chains ---- */

static struct node_plan draw_node(uint64_t *dice, const struct plan *plan, enum node_kind kind) {
    static const enum tuning tunings[] = {SMALL_QUEUE,   SMALL_QUEUE,  SMALL_QUEUE,
                                          LOW_UNSENT,    IDLE_TIMEOUT, READ_TIMEOUT,
                                          WRITE_TIMEOUT, DEADLINE,     MIN_RATES};
    static const gyre_ns timeouts[] = {GYRE_SEC(3), GYRE_SEC(30), GYRE_SEC(200)};
    struct node_plan node = {.kind = kind};
    node.loop = random_below(dice, plan->loop_count);
    node.tuning = uses_gyre(&node) && chance(dice, 15) ? ONE_OF(dice, tunings) : DEFAULTS;
    node.timeout = ONE_OF(dice, timeouts);
    node.dials_early = chance(dice, 30);
    node.holds = chance(dice, 75);
    node.floods = chance(dice, 50);
    return node;
}

static struct link_plan draw_link(uint64_t *dice) {
    struct link_plan link = {.medium = chance(dice, 70) ? TCP : UNIX};
    link.proxy = chance(dice, 15);
    link.tls = chance(dice, 25) && tls_is_built;
    link.narrow = chance(dice, 70);
    return link;
}

/* A child's pipes both belong to the loop that spawned it. */
static void insert_child(struct chain_plan *chain, size_t at) {
    chain->nodes[at] = (struct node_plan){.kind = CHILD, .loop = chain->nodes[at - 1].loop};
    chain->nodes[at + 1].loop = chain->nodes[at].loop;
    chain->links[at - 1] = chain->links[at] = (struct link_plan){.medium = PIPE};
    chain->is_one_way = true;
}

static void draw_file(uint64_t *dice, struct chain_plan *chain, size_t end, size_t neighbour) {
    if (chance(dice, 12) && uses_gyre(&chain->nodes[neighbour])) {
        chain->nodes[end] = (struct node_plan){
            .kind = ON_DISK, .loop = chain->nodes[neighbour].loop, .appends = chance(dice, 30)};
        chain->links[end < neighbour ? end : neighbour] = (struct link_plan){.medium = PIPE};
        chain->is_one_way = true;
    }
}

static void draw_chain(uint64_t *dice, const struct plan *plan, struct chain_plan *chain) {
    static const size_t node_counts[] = {2, 3, 3, 3, 3, 4, 4, 5, 5, 6};
    chain->node_count = ONE_OF(dice, node_counts);
    size_t last = chain->node_count - 1;
    for (size_t i = 0; i <= last; i++) {
        enum node_kind end = chance(dice, 65) ? PEER : PROGRAM;
        enum node_kind hop = chance(dice, 70) ? RELAY : PUMP;
        chain->nodes[i] = draw_node(dice, plan, i == 0 || i == last ? end : hop);
    }
    if (last == 1 && chain->nodes[0].kind == PEER) {
        chain->nodes[1].kind = PROGRAM;
    }
    for (size_t i = 0; i < last; i++) {
        chain->links[i] = draw_link(dice);
    }
    for (size_t i = 1; i < last; i++) {
        if (chance(dice, 45) && uses_gyre(&chain->nodes[i - 1]) &&
            uses_gyre(&chain->nodes[i + 1])) {
            insert_child(chain, i);
        }
    }
    draw_file(dice, chain, 0, 1);
    draw_file(dice, chain, last, last - 1);
    if (chance(dice, 15)) {
        chain->is_one_way = chain->is_write_only = true;
        chain->links[0].tls |= chance(dice, 50) && chain->links[0].medium != PIPE && tls_is_built;
    }
    bool is_patient = chance(dice, 15);
    for (size_t i = 0; i <= last && is_patient; i++) {
        chain->nodes[i].tuning = uses_gyre(&chain->nodes[i]) ? PATIENT : DEFAULTS;
    }
}

/* ---- The script ---- */

static int64_t draw_size(uint64_t *dice, bool is_bulk) {
    static const uint64_t bounds[] = {10, 1000, 1000, 20000, 200000, 500000};
    uint64_t bound = is_bulk ? 2000000 : ONE_OF(dice, bounds);
    return 1 + (int64_t)random_below(dice, bound);
}

/* Each side of the default timeouts, and hours. */
static gyre_ns draw_length(uint64_t *dice) {
    static const gyre_ns lengths[] = {GYRE_MS(30),  GYRE_SEC(1),   GYRE_SEC(7),   GYRE_SEC(40),
                                      GYRE_SEC(90), GYRE_SEC(150), GYRE_SEC(7200)};
    return ONE_OF(dice, lengths);
}

static void add(uint64_t *dice, struct plan *plan, struct event event) {
    static const int turns[] = {0, 0, 1, 2, 3, UNTIL_QUIET, UNTIL_QUIET, UNTIL_QUIET};
    event.turns = ONE_OF(dice, turns);
    if (plan->event_count < MAX_EVENTS) {
        plan->events[plan->event_count++] = event;
    }
}

/* An end writes, and perhaps finishes, while a node is stalled for some time. */
static void add_stall(uint64_t *dice, struct plan *plan, size_t chain, size_t node, size_t end) {
    add(dice, plan, (struct event){STALL, chain, node, 0, 0});
    add(dice, plan, (struct event){WRITE, chain, end, draw_size(dice, chance(dice, 50)), 0});
    if (chance(dice, 40)) {
        add(dice, plan, (struct event){FINISH, chain, end, 0, 0});
    }
    add(dice, plan, (struct event){WAIT, 0, 0, draw_length(dice), 0});
    add(dice, plan, (struct event){GO_ON, chain, node, 0, 0});
}

/* An end writes and resets, often while the other is stalled for a moment. */
static void add_last_words(uint64_t *dice, struct plan *plan, size_t chain, size_t end) {
    size_t other = plan->chains[chain].node_count - 1 - end;
    if (chance(dice, 80)) {
        add(dice, plan, (struct event){STALL, chain, other, 0, 0});
    }
    add(dice, plan, (struct event){WRITE, chain, end, draw_size(dice, false), 0});
    if (chance(dice, 50)) {
        add(dice, plan, (struct event){WAIT, 0, 0, GYRE_MS(1), 0});
    }
    add(dice, plan, (struct event){CUT, chain, end, 0, 0});
    add(dice, plan, (struct event){WAIT, 0, 0, GYRE_SEC(1), 0});
    add(dice, plan, (struct event){GO_ON, chain, other, 0, 0});
}

static size_t draw_writer(uint64_t *dice, const struct chain_plan *chain) {
    return chance(dice, 55) || chain->is_one_way ? 0 : chain->node_count - 1;
}

/* What would seldom line up by chance before something else has ended the chain. */
static void draw_opening(uint64_t *dice, struct plan *plan, size_t which) {
    const struct chain_plan *chain = &plan->chains[which];
    size_t end = draw_writer(dice, chain);
    bool only_relays = true;
    for (size_t i = 1; i + 1 < chain->node_count; i++) {
        only_relays &= chain->nodes[i].kind == RELAY;
        if (chain->nodes[i].kind == CHILD && chance(dice, 60)) {
            add_stall(dice, plan, which, i, end);
            return;
        }
    }
    if (chain->nodes[end].kind == PEER && only_relays && chance(dice, 45)) {
        add_last_words(dice, plan, which, end);
    }
}

static void draw_events(uint64_t *dice, struct plan *plan, bool has_faults) {
    size_t which = random_below(dice, plan->chain_count);
    size_t node = random_below(dice, plan->chains[which].node_count);
    size_t end = draw_writer(dice, &plan->chains[which]);
    gyre_ns length = draw_length(dice);
    uint64_t roll = random_below(dice, has_faults ? 100 : 80);

    if (roll < 28) {
        add(dice, plan, (struct event){WRITE, which, end, draw_size(dice, false), 0});
    } else if (roll < 37) {
        add(dice, plan, (struct event){FINISH, which, end, 0, 0});
    } else if (roll < 44) {
        add(dice, plan, (struct event){STALL, which, node, 0, 0});
    } else if (roll < 51) {
        add(dice, plan, (struct event){GO_ON, which, node, 0, 0});
    } else if (roll < 63) {
        add_stall(dice, plan, which, node, end);
    } else if (roll < 73) {
        add(dice, plan, (struct event){WAIT, 0, 0, length, 0});
    } else if (roll < 80) {
        add(dice, plan, (struct event){plan->has_own_clock ? STALL_LOOPS : WAIT, 0, 0, length, 0});
    } else if (roll < 85) {
        add_last_words(dice, plan, which, end);
    } else if (roll < 90) {
        add(dice, plan, (struct event){CUT, which, node, 0, 0});
    } else if (roll < 96) {
        enum event_kind kind = chance(dice, 50) ? DRAIN : DRAIN_IDLE;
        add(dice, plan, (struct event){kind, which, node, length, 0});
    } else {
        add(dice, plan, (struct event){FREE_LOOP, which, node, 0, 0});
    }
}

/* ---- Moves and bandwidth limits, which are laid over a finished plan ---- */

static void insert_move(uint64_t *dice, struct plan *plan, size_t chain, size_t node) {
    size_t at = chance(dice, 40) ? 0 : random_below(dice, plan->event_count);
    add(dice, plan, (struct event){MOVE, chain, node, 1 + (int64_t)random_below(dice, 12), 0});
    struct event move = plan->events[plan->event_count - 1];
    for (size_t i = plan->event_count - 1; i > at; i--) {
        plan->events[i] = plan->events[i - 1];
    }
    plan->events[at] = move;
}

static void draw_moves_and_limits(uint64_t *dice, struct plan *plan) {
    plan->loop_count = MAX_LOOPS;
    plan->has_threads = chance(dice, 30);
    for (size_t i = 0; i < plan->chain_count; i++) {
        for (size_t j = 0; j < plan->chains[i].node_count; j++) {
            struct node_plan *node = &plan->chains[i].nodes[j];
            if (uses_gyre(node) && node->tuning == DEFAULTS && chance(dice, 35)) {
                node->tuning = chance(dice, 50) ? OWN_BANDWIDTH : SHARED_BANDWIDTH;
            }
            while (uses_gyre(node) && plan->event_count < MAX_EVENTS &&
                   chance(dice, node->kind == PROGRAM ? 75 : 35)) {
                insert_move(dice, plan, i, j);
            }
        }
    }
}

void draw_plan(struct plan *plan, uint64_t seed) {
    static const size_t limits[] = {32 * 1024, 256 * 1024, 2 * 1024 * 1024};
    uint64_t state = seed;
    uint64_t *dice = &state;
    *plan = (struct plan){.seed = seed};
    plan->loop_count = chance(dice, 75) ? 1 : MAX_LOOPS;
    plan->chain_count = 1 + random_below(dice, MAX_CHAINS);
    plan->max_buffered = chance(dice, 15) ? ONE_OF(dice, limits) : 0;
    plan->has_own_clock = chance(dice, 35);
    for (size_t i = 0; i < plan->chain_count; i++) {
        draw_chain(dice, plan, &plan->chains[i]);
    }
    bool has_faults = chance(dice, 60);
    for (size_t i = 0; i < plan->chain_count; i++) {
        draw_opening(dice, plan, i);
    }
    for (uint64_t left = plan->chain_count * (2 + random_below(dice, 6)); left > 0; left--) {
        draw_events(dice, plan, has_faults);
    }
    if (chance(dice, 40)) {
        draw_moves_and_limits(dice, plan);
    }
}
