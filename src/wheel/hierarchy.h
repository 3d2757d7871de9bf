/* The hierarchical timing wheel. It has no clock and calls nothing: time is an argument.
 *
 * A slot of level 0 spans one tick, and a slot of each further level 64 times more. Every level
 * has 128 slots, so it covers both the current and the *next* slot of the level above. That next
 * slot can therefore be drained downwards early, a batch at a time, long before anything in it is
 * due; a classic wheel has to move all of it at the moment it comes up.
 *
 * The cursor is the tick being served. It follows the time given to gyre__hierarchy_take, and
 * lags behind when the caller's budget runs out. It never enters a slot above level 0 that still
 * has entries. */
#ifndef GYRE_WHEEL_HIERARCHY_H
#define GYRE_WHEEL_HIERARCHY_H

#include "base/list.h"
#include "wheel/hints.h"
#include "wheel/tick.h"

enum {
    GYRE__HIERARCHY_LEVELS = 11, /* 63 bits of ticks */
    GYRE__HIERARCHY_SLOTS = 128,
    /* Draining a slot is bound by cache misses. Spread over several lists, it has several misses
     * under way at once. One tick always uses one lane, which keeps the order within it. */
    GYRE__HIERARCHY_LANES = 8,
};

struct gyre__hierarchy {
    struct gyre__tick_length tick;
    uint64_t cursor;
    gyre_ns near_end;  /* no entry of level 0 has a later deadline */
    unsigned levels;   /* those from here up have never been used */
    unsigned draining; /* a bit for each level whose next slot may have entries */
    /* A bit for each slot, and each lane, that may have entries. Removing leaves them set; searches
     * clear them. */
    uint64_t occupied[GYRE__HIERARCHY_LEVELS][2];
    uint8_t used_lanes[GYRE__HIERARCHY_LEVELS][GYRE__HIERARCHY_SLOTS];
    struct gyre__link near[GYRE__HIERARCHY_SLOTS];
    struct gyre__link far[GYRE__HIERARCHY_LEVELS - 1][GYRE__HIERARCHY_SLOTS][GYRE__HIERARCHY_LANES];
    struct gyre__hints hints;
};

/* `tick` is positive. Here and below, `now` is from 0 to GYRE_NEVER - 1. */
void gyre__hierarchy_init(struct gyre__hierarchy *wheel, gyre_ns tick, gyre_ns now);

/* Files an entry that is in no list under its deadline, rounded up to a tick. One that is behind
 * the cursor joins the cursor's tick. To remove an entry, gyre__unlink it. */
void gyre__hierarchy_add(struct gyre__hierarchy *wheel, struct gyre__wheel_entry *entry);

/* Moves a filed entry later with one store, leaving it to be filed anew when its slot is drained.
 * False, and nothing is done, if `deadline` is earlier or the entry may be past that stage. */
static inline bool gyre__hierarchy_extend(const struct gyre__hierarchy *wheel,
                                          struct gyre__wheel_entry *entry, gyre_ns deadline) {
    if (deadline < entry->deadline || entry->deadline <= wheel->near_end) {
        return false;
    }
    entry->deadline = deadline;
    return true;
}

/* Removes and returns the first entry due by `now`. Each move between levels takes one from
 * `*moves`. NULL means that nothing is due, or, if `*moves` is 0, possibly that they ran out. */
struct gyre__wheel_entry *gyre__hierarchy_take(struct gyre__hierarchy *wheel, gyre_ns now,
                                               size_t *moves);

/* Spends up to `*moves` on draining slots ahead of their time. */
void gyre__hierarchy_prepare(struct gyre__hierarchy *wheel, size_t *moves);

/* When take or prepare will next have work: never after the first entry's tick, and not in the
 * future if there is work already. GYRE_NEVER if the wheel is empty. */
gyre_ns gyre__hierarchy_next(struct gyre__hierarchy *wheel);

/* Moves every entry to `list`, in no particular order. */
void gyre__hierarchy_clear(struct gyre__hierarchy *wheel, struct gyre__link *list);

#endif
