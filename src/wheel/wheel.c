/* The public face of the four structures. */
#include "base/invalid.h"
#include "base/ns.h"
#include "wheel/structure.h"

#include <errno.h>

enum {
    DEFAULT_SLOTS = 4096,
    MAX_SLOTS = 1 << 24,
};

static const struct gyre__structure *const structures[] = {
    [GYRE_WHEEL_HIERARCHICAL] = &gyre__hierarchical_wheel,
    [GYRE_WHEEL_HASHED] = &gyre__hashed_wheel,
    [GYRE_WHEEL_BINARY_HEAP] = &gyre__binary_heap,
    [GYRE_WHEEL_4ARY_HEAP] = &gyre__4ary_heap,
};

static gyre_ns short_of_never(gyre_ns time) {
    return gyre__ns_min(time, GYRE_NEVER - 1);
}

int gyre_wheel_new(gyre_wheel **out, const gyre_wheel_options *options) {
    gyre_wheel_options chosen = options ? *options : (gyre_wheel_options){0};
    int error = GYRE__CHECK(
        {out != NULL, "out must not be NULL"},
        {(unsigned)chosen.kind <= GYRE_WHEEL_4ARY_HEAP, "kind must be a gyre_wheel_kind"},
        {chosen.slots <= MAX_SLOTS, "slots must be at most 2^24"},
        {chosen.tick >= 0, "tick must not be negative"},
        {chosen.now >= 0, "now must not be negative"});
    if (error < 0) {
        return error;
    }
    chosen.slots = chosen.slots ? chosen.slots : DEFAULT_SLOTS;
    chosen.tick = chosen.tick ? chosen.tick : GYRE_MS(1);
    chosen.now = short_of_never(chosen.now);
    gyre_wheel *wheel = structures[chosen.kind]->create(&chosen);
    if (!wheel) {
        return -ENOMEM;
    }
    *wheel = (gyre_wheel){.structure = structures[chosen.kind], .now = chosen.now};
    *out = wheel;
    return 0;
}

void gyre_wheel_free(gyre_wheel *wheel) {
    if (wheel) {
        wheel->structure->destroy(wheel);
    }
}

int gyre_wheel_add(gyre_wheel *wheel, gyre_wheel_entry *entry, gyre_ns deadline) {
    if (gyre_wheel_pending(entry)) {
        return -EEXIST;
    }
    int error = wheel->structure->add(wheel, entry, deadline);
    wheel->count += error == 0;
    return error;
}

int gyre_wheel_move(gyre_wheel *wheel, gyre_wheel_entry *entry, gyre_ns deadline) {
    if (!gyre_wheel_pending(entry)) {
        return -ENOENT;
    }
    wheel->structure->move(wheel, entry, deadline);
    return 0;
}

void gyre_wheel_remove(gyre_wheel *wheel, gyre_wheel_entry *entry) {
    if (gyre_wheel_pending(entry)) {
        wheel->structure->remove(wheel, entry);
        wheel->count--;
    }
}

gyre_wheel_entry *gyre_wheel_take(gyre_wheel *wheel, gyre_ns now) {
    wheel->now = gyre__ns_max(wheel->now, short_of_never(now));
    gyre_wheel_entry *entry = wheel->structure->take(wheel);
    wheel->count -= entry != NULL;
    return entry;
}

gyre_ns gyre_wheel_next(gyre_wheel *wheel) {
    return wheel->count == 0 ? GYRE_NEVER : gyre__ns_max(wheel->structure->next(wheel), wheel->now);
}

_Static_assert(offsetof(struct gyre__wheel_entry, link.next) == 0 &&
                   sizeof(struct gyre__link *) == sizeof(uintptr_t),
               "a list's `next` and a heap's position are one word, which is 0 unless pending");

bool gyre_wheel_pending(const gyre_wheel_entry *entry) {
    return entry->place.heap_position != 0;
}

size_t gyre_wheel_count(const gyre_wheel *wheel) {
    return wheel->count;
}
