#include "wheel/heap.h"

#include <errno.h>
#include <stdlib.h>

enum {
    FIRST_CAPACITY = 64
};

gyre_wheel *gyre__heap_create(const gyre_wheel_options *options) {
    (void)options;
    struct gyre__heap *heap = calloc(1, sizeof *heap);
    return heap ? &heap->base : NULL;
}

void gyre__heap_destroy(gyre_wheel *wheel) {
    struct gyre__heap *heap = gyre__heap_of(wheel);
    for (size_t index = 0; index < wheel->count; index++) {
        heap->nodes[index].entry->place.heap_position = 0;
    }
    free(heap->nodes);
    free(heap);
}

gyre_ns gyre__heap_next(gyre_wheel *wheel) {
    return gyre__heap_of(wheel)->nodes[0].deadline;
}

int gyre__heap_grow(struct gyre__heap *heap) {
    size_t capacity = heap->capacity ? heap->capacity * 2 : FIRST_CAPACITY;
    struct gyre__heap_node *nodes = reallocarray(heap->nodes, capacity, sizeof *nodes);
    if (!nodes) {
        return -ENOMEM;
    }
    heap->nodes = nodes;
    heap->capacity = capacity;
    return 0;
}
