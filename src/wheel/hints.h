/* Hints for the processor's cache: where the entries of each near tick were when they were filed.
 *
 * On a large wheel an entry has left the cache again by the time it is due, and following a tick's
 * list is one miss after another. With the addresses at hand, several are fetched at once. A hint
 * is only ever prefetched, so nobody has to remove it when its entry is moved or freed. */
#ifndef GYRE_WHEEL_HINTS_H
#define GYRE_WHEEL_HINTS_H

#include <gyre/base.h>

enum {
    GYRE__HINT_TICKS = 128,
    GYRE__HINTS_PER_TICK = 512,
    GYRE__HINTS_PER_LINE = 8,
    GYRE__HINT_LEAD = 12, /* how many entries ahead to fetch */
};

struct gyre__hints {
    unsigned followed; /* of the tick being served */
    uint16_t count[GYRE__HINT_TICKS];
    /* All the ticks' first lines come first, so a quiet wheel touches few of these pages. */
    const char
        *at[GYRE__HINTS_PER_TICK / GYRE__HINTS_PER_LINE][GYRE__HINT_TICKS][GYRE__HINTS_PER_LINE];
};

static inline const char **gyre__hint(struct gyre__hints *hints, uint64_t tick, unsigned index) {
    return &hints->at[index / GYRE__HINTS_PER_LINE][tick % GYRE__HINT_TICKS]
                     [index % GYRE__HINTS_PER_LINE];
}

/* The first entry of a tick needs no hint, and ends those of the tick's predecessor. */
static inline void gyre__hints_note(struct gyre__hints *hints, uint64_t tick,
                                    const struct gyre__wheel_entry *entry, bool is_first) {
    uint16_t *count = &hints->count[tick % GYRE__HINT_TICKS];
    if (is_first) {
        *count = 0;
    } else if (*count < GYRE__HINTS_PER_TICK) {
        *gyre__hint(hints, tick, (*count)++) = (const char *)entry;
    }
}

/* Call it for each entry taken, and gyre__hints_rewind when the tick has no more. */
static inline void gyre__hints_follow(struct gyre__hints *hints, uint64_t tick) {
    unsigned count = hints->count[tick % GYRE__HINT_TICKS];
    unsigned end = hints->followed == 0 ? GYRE__HINT_LEAD : hints->followed + 1;
    for (; hints->followed < end && hints->followed < count; hints->followed++) {
        const char *entry = *gyre__hint(hints, tick, hints->followed);
        /* A timer has two words before its entry and one after, so it may span two lines. */
        __builtin_prefetch(entry - 2 * sizeof(void *), 1);
        __builtin_prefetch(entry + sizeof(struct gyre__wheel_entry), 1);
    }
}

static inline void gyre__hints_rewind(struct gyre__hints *hints) {
    hints->followed = 0;
}

#endif
