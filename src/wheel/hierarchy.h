/* The hierarchical timing wheel. It has no clock and calls nothing: time is an argument.
 *
 * A slot of level 0 spans one tick, and a slot of each further level 256 times more. Every level
 * has 512 slots, so it covers both the current and the *next* slot of the level above. That next
 * slot can therefore cascade downwards early, a batch at a time, long before anything in it is
 * due; a classic wheel has to move all of it at the moment it comes up.
 *
 * The cursor is the tick being served. It follows the time given to gyre__hierarchy_take, and
 * lags behind when the caller's budget runs out. It never enters a slot above level 0 that still
 * has entries. */
#ifndef GYRE_WHEEL_HIERARCHY_H
#define GYRE_WHEEL_HIERARCHY_H

#include "base/ns.h"
#include "wheel/slot.h"
#include "wheel/tick.h"

enum {
    GYRE__HIERARCHY_LEVELS = 8, /* 63 bits of ticks */
    GYRE__HIERARCHY_LEVEL_BITS = 8,
    GYRE__HIERARCHY_SLOTS = 512,
    /* The load at which a slot begins to use blocks. Small wheels never get there. */
    GYRE__BUSY_SLOT = 160,
    /* A wheel with this many slabs in use outgrows the cache, and uses blocks in every slot. */
    GYRE__LARGE_WHEEL = 4,
};

struct gyre__hierarchy {
    struct gyre__tick_length tick;
    gyre_ns pinned_until; /* an entry that is due by then cannot be extended where it is */
    uint64_t cursor;
    /* Ticks that are sure to belong on level 1, as most timeouts do. */
    uint64_t usual_first, usual_count;
    unsigned levels;    /* those from here up have never been used, and are not initialised */
    unsigned cascading; /* a bit for each level whose next slot may have entries */
    struct gyre__timer_block_pool blocks;
    struct gyre__removals removals;
    /* A bit for each slot that may have entries. Removing leaves them set; searches clear them. */
    uint64_t occupied[GYRE__HIERARCHY_LEVELS][GYRE__HIERARCHY_SLOTS / 64];
    struct gyre__slot slots[GYRE__HIERARCHY_LEVELS][GYRE__HIERARCHY_SLOTS];
};

/* `tick` is positive. Here and below, `now` is from 0 to GYRE_NEVER - 1. */
void gyre__hierarchy_init(struct gyre__hierarchy *wheel, gyre_ns tick, gyre_ns now);

/* Files an entry that is in no list under its deadline, rounded up to a tick. One that is behind
 * the cursor joins the cursor's tick. */
void gyre__hierarchy_add(struct gyre__hierarchy *wheel, struct gyre__wheel_entry *entry);

/* For the two ways of adding. Readies a slot that has no open block for one more entry, and returns
 * whether it should get one. */
static inline bool gyre__hierarchy_occupy(struct gyre__hierarchy *wheel, unsigned level,
                                          uint64_t index) {
    struct gyre__slot *slot = &wheel->slots[level][index];
    wheel->occupied[level][index / 64] |= UINT64_C(1) << index % 64;
    slot->load *= !gyre__slot_empty(slot);
    return slot->load >= GYRE__BUSY_SLOT || wheel->blocks.slabs_in_use >= GYRE__LARGE_WHEEL;
}

/* gyre__hierarchy_add for a positive deadline, with the commonest case in line. The fewer its
 * instructions, the sooner the processor gets to the next cache miss. */
static inline void gyre__hierarchy_add_quickly(struct gyre__hierarchy *wheel,
                                               struct gyre__wheel_entry *entry) {
    uint64_t tick = gyre__tick_at(entry->deadline - 1, wheel->tick) + 1;
    uint64_t index = (tick >> GYRE__HIERARCHY_LEVEL_BITS) % GYRE__HIERARCHY_SLOTS;
    struct gyre__slot *slot = &wheel->slots[1][index];
    if (tick - wheel->usual_first < wheel->usual_count &&
        (slot->open || !gyre__hierarchy_occupy(wheel, 1, index))) {
        gyre__slot_append(slot, entry);
    } else {
        gyre__hierarchy_add(wheel, entry);
    }
}

/* Also takes an entry that was evicted from this wheel, or is in a plain list. */
static inline void gyre__hierarchy_remove(struct gyre__hierarchy *wheel,
                                          struct gyre__wheel_entry *entry) {
    gyre__entry_remove(entry, &wheel->removals);
}

/* Moves a filed entry later with one store, leaving it to be filed anew when its slot cascades.
 * False, and nothing is done, if `deadline` is earlier, or the entry may be past that stage, or in
 * a slot so crowded that its cascade might not end in time. Then remove and add it. */
static inline bool gyre__hierarchy_extend(const struct gyre__hierarchy *wheel,
                                          struct gyre__wheel_entry *entry, gyre_ns deadline) {
    if (deadline < entry->deadline || entry->deadline <= wheel->pinned_until) {
        return false;
    }
    entry->deadline = deadline;
    return true;
}

/* Has gyre__hierarchy_extend refuse every entry that is due by `time`. */
static inline void gyre__hierarchy_pin_until(struct gyre__hierarchy *wheel, gyre_ns time) {
    wheel->pinned_until = gyre__ns_max(wheel->pinned_until, time);
}

/* Removes and returns the first entry due by `now`. Each move between levels takes one from
 * `*moves`. NULL means that nothing is due, or, if `*moves` is 0, possibly that they ran out. */
struct gyre__wheel_entry *gyre__hierarchy_take(struct gyre__hierarchy *wheel, gyre_ns now,
                                               size_t *moves);

/* Spends up to `*moves` on cascading slots ahead of their time, and then on giving back memory. */
void gyre__hierarchy_prepare(struct gyre__hierarchy *wheel, size_t *moves);

/* When take or prepare will next have work: never after the first entry's tick, and not in the
 * future if there is work already. GYRE_NEVER if there will be none. */
gyre_ns gyre__hierarchy_next(struct gyre__hierarchy *wheel);

/* The same for a wheel whose entries are never extended. It does not ask to be called early just to
 * cascade a few of them, which take can do when they are due. */
gyre_ns gyre__hierarchy_next_due(struct gyre__hierarchy *wheel);

/* Moves the cursor of an empty wheel to `now`. */
void gyre__hierarchy_begin_at(struct gyre__hierarchy *wheel, gyre_ns now);

/* Begins again at `now`, which may be earlier than before. The entries go to `evicted`, those of
 * one tick in their order, at a cost that does not depend on their number. They hold memory of the
 * wheel's until they are taken from there. */
void gyre__hierarchy_restart(struct gyre__hierarchy *wheel, gyre_ns now,
                             struct gyre__slot *evicted);

/* Visits every entry, in no particular order. */
void gyre__hierarchy_visit(struct gyre__hierarchy *wheel, gyre__entry_visitor *visit,
                           void *context);

/* Leaves every entry in no list, and the wheel holding no memory. */
void gyre__hierarchy_clear(struct gyre__hierarchy *wheel);

#endif
