#include "task/backlog.h"

static bool precedes(const struct gyre__task *a, const struct gyre__task *b) {
    return a->deadline != b->deadline ? a->deadline < b->deadline
                                      : a->node.arrival < b->node.arrival;
}

/* The top bit of a linear congruential generator, with Knuth's constants. */
static size_t toss(struct gyre__backlog *backlog) {
    backlog->random =
        backlog->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (size_t)(backlog->random >> 63);
}

/* Merges the heaps `a` and `b` into `*place`, which is below `parent`. */
static void merge(struct gyre__backlog *backlog, struct gyre__task **place,
                  struct gyre__task *parent, struct gyre__task *a, struct gyre__task *b) {
    while (a && b) {
        struct gyre__task *top = precedes(a, b) ? a : b;
        b = top == a ? b : a;
        *place = top;
        top->node.parent = parent;
        parent = top;
        place = &top->node.children[toss(backlog)];
        a = *place;
    }
    *place = a ? a : b;
    if (*place) {
        (*place)->node.parent = parent;
    }
}

void gyre__backlog_add(struct gyre__backlog *backlog, struct gyre__task *task) {
    task->has_timer = false;
    task->in_backlog = true;
    task->node.children[0] = task->node.children[1] = NULL;
    task->node.arrival = backlog->arrivals++;
    merge(backlog, &backlog->first, NULL, backlog->first, task);
}

void gyre__backlog_remove(struct gyre__backlog *backlog, struct gyre__task *task) {
    struct gyre__task *parent = task->node.parent;
    struct gyre__task **place =
        parent ? &parent->node.children[parent->node.children[1] == task] : &backlog->first;
    merge(backlog, place, parent, task->node.children[0], task->node.children[1]);
    task->in_backlog = false;
}
