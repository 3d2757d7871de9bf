/* A min-heap in an array, for any arity. What depends on the arity is inline, so that each heap's
 * file compiles it with a constant. */
#ifndef GYRE_WHEEL_HEAP_H
#define GYRE_WHEEL_HEAP_H

#include "wheel/structure.h"

/* The key is here rather than in the entry, so that comparing follows no pointer. */
struct gyre__heap_node {
    gyre_ns deadline;
    uint64_t sequence; /* orders equal deadlines */
    gyre_wheel_entry *entry;
};

struct gyre__heap {
    gyre_wheel base;
    struct gyre__heap_node *nodes; /* grows to the most entries ever held at once */
    size_t capacity;
    uint64_t sequence;
};

gyre_wheel *gyre__heap_create(const gyre_wheel_options *options);
void gyre__heap_destroy(gyre_wheel *wheel);
gyre_ns gyre__heap_next(gyre_wheel *wheel);
int gyre__heap_grow(struct gyre__heap *heap);

static inline struct gyre__heap *gyre__heap_of(gyre_wheel *wheel) {
    return GYRE__OWNER(wheel, struct gyre__heap, base);
}

static inline bool gyre__heap_before(const struct gyre__heap_node *a,
                                     const struct gyre__heap_node *b) {
    return a->deadline != b->deadline ? a->deadline < b->deadline : a->sequence < b->sequence;
}

/* Positions count from 1, which leaves 0 for "not pending". */
static inline void gyre__heap_put(struct gyre__heap_node *nodes, size_t index,
                                  struct gyre__heap_node node) {
    nodes[index] = node;
    node.entry->place.heap_position = index + 1;
}

/* Moves the hole at `index` up or down a heap of `count` until `node` fits it. */
static inline void gyre__heap_fill(struct gyre__heap_node *nodes, size_t count, size_t index,
                                   struct gyre__heap_node node, size_t arity) {
    size_t start = index;
    while (index > 0 && gyre__heap_before(&node, &nodes[(index - 1) / arity])) {
        gyre__heap_put(nodes, index, nodes[(index - 1) / arity]);
        index = (index - 1) / arity;
    }
    bool rose = index != start;
    for (size_t first; !rose && (first = index * arity + 1) < count;) {
        size_t least = first;
        for (size_t child = first + 1; child < first + arity && child < count; child++) {
            least = gyre__heap_before(&nodes[child], &nodes[least]) ? child : least;
        }
        if (!gyre__heap_before(&nodes[least], &node)) {
            break;
        }
        gyre__heap_put(nodes, index, nodes[least]);
        index = least;
    }
    gyre__heap_put(nodes, index, node);
}

static inline int gyre__heap_add(gyre_wheel *wheel, gyre_wheel_entry *entry, gyre_ns deadline,
                                 size_t arity) {
    struct gyre__heap *heap = gyre__heap_of(wheel);
    int error = wheel->count < heap->capacity ? 0 : gyre__heap_grow(heap);
    if (error == 0) {
        struct gyre__heap_node node = {deadline, heap->sequence++, entry};
        gyre__heap_fill(heap->nodes, wheel->count + 1, wheel->count, node, arity);
    }
    return error;
}

static inline void gyre__heap_move(gyre_wheel *wheel, gyre_wheel_entry *entry, gyre_ns deadline,
                                   size_t arity) {
    struct gyre__heap *heap = gyre__heap_of(wheel);
    struct gyre__heap_node node = {deadline, heap->sequence++, entry};
    gyre__heap_fill(heap->nodes, wheel->count, entry->place.heap_position - 1, node, arity);
}

static inline void gyre__heap_remove(gyre_wheel *wheel, gyre_wheel_entry *entry, size_t arity) {
    struct gyre__heap_node *nodes = gyre__heap_of(wheel)->nodes;
    size_t index = entry->place.heap_position - 1;
    size_t last = wheel->count - 1;
    entry->place.heap_position = 0;
    if (index != last) {
        gyre__heap_fill(nodes, last, index, nodes[last], arity);
    }
}

static inline gyre_wheel_entry *gyre__heap_take(gyre_wheel *wheel, size_t arity) {
    const struct gyre__heap_node *top = gyre__heap_of(wheel)->nodes;
    if (wheel->count == 0 || top->deadline > wheel->now) {
        return NULL;
    }
    gyre_wheel_entry *entry = top->entry;
    gyre__heap_remove(wheel, entry, arity);
    return entry;
}

#endif
