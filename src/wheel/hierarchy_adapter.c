/* The loop's hierarchy as a bare wheel. */
#include "wheel/hierarchy.h"
#include "wheel/structure.h"

#include <stdlib.h>

enum {
    HOUSEKEEPING_MOVES = 2048 /* for each take that finds nothing due */
};

struct hierarchical {
    gyre_wheel base;
    struct gyre__hierarchy hierarchy;
};

static struct gyre__hierarchy *hierarchy_of(gyre_wheel *wheel) {
    return &GYRE__OWNER(wheel, struct hierarchical, base)->hierarchy;
}

static gyre_wheel *create(const gyre_wheel_options *options) {
    struct hierarchical *wheel = malloc(sizeof *wheel);
    if (!wheel) {
        return NULL;
    }
    gyre__hierarchy_init(&wheel->hierarchy, options->tick, options->now);
    return &wheel->base;
}

static void destroy(gyre_wheel *wheel) {
    gyre__hierarchy_clear(hierarchy_of(wheel));
    free(wheel);
}

static int add(gyre_wheel *wheel, gyre_wheel_entry *entry, gyre_ns deadline) {
    entry->place.filed.deadline = gyre__ns_max(deadline, 0); /* never GYRE__TIMER_BLOCK_MARK */
    gyre__hierarchy_add(hierarchy_of(wheel), &entry->place.filed);
    return 0;
}

/* Nobody has to call a wheel that has been emptied, so this cannot wait for its housekeeping. */
static void shrink_a_little(gyre_wheel *wheel) {
    struct gyre__timer_block_pool *blocks = &hierarchy_of(wheel)->blocks;
    if (gyre__timer_block_pool_has_surplus(blocks)) {
        gyre__timer_block_pool_shrink(blocks);
    }
}

static void take_out(gyre_wheel *wheel, gyre_wheel_entry *entry) {
    gyre__hierarchy_remove(hierarchy_of(wheel), &entry->place.filed);
    shrink_a_little(wheel);
}

static void move(gyre_wheel *wheel, gyre_wheel_entry *entry, gyre_ns deadline) {
    if (!gyre__hierarchy_extend(hierarchy_of(wheel), &entry->place.filed, deadline)) {
        take_out(wheel, entry);
        (void)add(wheel, entry, deadline);
    }
}

static gyre_wheel_entry *take(gyre_wheel *wheel) {
    size_t moves = SIZE_MAX; /* NULL has to mean that nothing is due */
    struct gyre__wheel_entry *due = gyre__hierarchy_take(hierarchy_of(wheel), wheel->now, &moves);
    if (due) {
        shrink_a_little(wheel);
        return gyre__listed_entry(&due->link);
    }
    moves = HOUSEKEEPING_MOVES;
    gyre__hierarchy_prepare(hierarchy_of(wheel), &moves);
    return NULL;
}

static gyre_ns next(gyre_wheel *wheel) {
    return gyre__hierarchy_next(hierarchy_of(wheel));
}

const struct gyre__structure gyre__hierarchical_wheel = {
    .create = create,
    .destroy = destroy,
    .add = add,
    .move = move,
    .remove = take_out,
    .take = take,
    .next = next,
};
