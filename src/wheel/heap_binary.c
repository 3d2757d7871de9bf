/* The binary heap. */
#include "wheel/heap.h"

enum {
    ARITY = 2
};

static int add(gyre_wheel *wheel, gyre_wheel_entry *entry, gyre_ns deadline) {
    return gyre__heap_add(wheel, entry, deadline, ARITY);
}

static void move(gyre_wheel *wheel, gyre_wheel_entry *entry, gyre_ns deadline) {
    gyre__heap_move(wheel, entry, deadline, ARITY);
}

static void remove_entry(gyre_wheel *wheel, gyre_wheel_entry *entry) {
    gyre__heap_remove(wheel, entry, ARITY);
}

static gyre_wheel_entry *take(gyre_wheel *wheel) {
    return gyre__heap_take(wheel, ARITY);
}

const struct gyre__structure gyre__binary_heap = {
    .create = gyre__heap_create,
    .destroy = gyre__heap_destroy,
    .add = add,
    .move = move,
    .remove = remove_entry,
    .take = take,
    .next = gyre__heap_next,
};
