#include "wheel/hierarchy.h"

#include <string.h>

enum {
    LEVELS = GYRE__HIERARCHY_LEVELS,
    SLOTS = GYRE__HIERARCHY_SLOTS,
    LANES = GYRE__HIERARCHY_LANES,
    LEVEL_BITS = 6,
    BLOCK = 1 << LEVEL_BITS, /* the slots that make up one slot of the level above */
};

_Static_assert(SLOTS == 2 * BLOCK, "a level covers two slots of the level above");
_Static_assert((int)SLOTS == GYRE__HINT_TICKS, "each slot of level 0 has its hints");
_Static_assert(LANES <= 8, "a slot's lanes have a bit each in one byte");
_Static_assert(63 <= LEVELS * LEVEL_BITS, "the top level covers every tick");

#define NO_SLOT UINT64_MAX

/* Slots are numbered from the start of time; a number wraps around only to index an array. */
static uint64_t slot_of(uint64_t tick, unsigned level) {
    return tick >> (level * LEVEL_BITS);
}

static uint64_t first_tick_of(uint64_t slot, unsigned level) {
    return slot << (level * LEVEL_BITS);
}

static uint64_t lesser(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static gyre_ns time_of(const struct gyre__hierarchy *wheel, uint64_t tick) {
    return gyre__tick_time(tick, wheel->tick);
}

static unsigned lane_count(unsigned level) {
    return level == 0 ? 1 : LANES;
}

static struct gyre__link *lanes_of(struct gyre__hierarchy *wheel, unsigned level, uint64_t slot) {
    return level == 0 ? &wheel->near[slot % SLOTS] : wheel->far[level - 1][slot % SLOTS];
}

static uint64_t *bitmap_of(struct gyre__hierarchy *wheel, unsigned level, uint64_t slot) {
    return &wheel->occupied[level][slot / BLOCK % 2];
}

static uint64_t bit_of(uint64_t slot) {
    return UINT64_C(1) << (slot % BLOCK);
}

static struct gyre__wheel_entry *entry_of(struct gyre__link *link) {
    return GYRE__OWNER(link, struct gyre__wheel_entry, link);
}

static uint8_t *used_lanes_of(struct gyre__hierarchy *wheel, unsigned level, uint64_t slot) {
    return &wheel->used_lanes[level][slot % SLOTS];
}

static bool has_entries(struct gyre__hierarchy *wheel, unsigned level, uint64_t slot) {
    const struct gyre__link *lanes = lanes_of(wheel, level, slot);
    uint8_t *used = used_lanes_of(wheel, level, slot);
    while (*used != 0 && gyre__list_empty(&lanes[__builtin_ctz(*used)])) {
        *used &= (uint8_t)(*used - 1);
    }
    return *used != 0;
}

static inline uint64_t first_occupied(struct gyre__hierarchy *wheel, unsigned level) {
    uint64_t block = slot_of(wheel->cursor, level) / BLOCK * BLOCK;
    for (uint64_t base = block; base < block + SLOTS; base += BLOCK) {
        uint64_t *bitmap = bitmap_of(wheel, level, base);
        for (; *bitmap != 0; *bitmap &= *bitmap - 1) {
            uint64_t slot = base + (unsigned)__builtin_ctzll(*bitmap);
            if (has_entries(wheel, level, slot)) {
                return slot;
            }
        }
    }
    return NO_SLOT;
}

static uint64_t next_slot(const struct gyre__hierarchy *wheel, unsigned level) {
    return slot_of(wheel->cursor, level) + 1;
}

/* The lowest level that covers `tick`. Arithmetic could spare the loop, but a predicted branch lets
 * the processor go on to the slot without waiting for the answer. */
static unsigned level_covering(const struct gyre__hierarchy *wheel, uint64_t tick) {
    unsigned level = 0;
    for (uint64_t block = tick / BLOCK, current = wheel->cursor / BLOCK; block > current + 1;
         block /= BLOCK, current /= BLOCK) {
        level++;
    }
    return level;
}

static void mark_used(struct gyre__hierarchy *wheel, unsigned level, uint64_t slot, unsigned lane) {
    if (level >= wheel->levels) {
        wheel->levels = level + 1;
    }
    *bitmap_of(wheel, level, slot) |= bit_of(slot);
    *used_lanes_of(wheel, level, slot) |= (uint8_t)(1U << lane);
}

/* `draining` names the levels whose next slot may hold older entries of the same tick. The entry
 * queues behind the highest of them, since overtaking would break the order within the tick. */
static inline void file(struct gyre__hierarchy *wheel, struct gyre__wheel_entry *entry,
                        unsigned draining) {
    uint64_t tick = gyre__tick_of(entry->deadline, wheel->tick);
    if (tick < wheel->cursor) {
        tick = wheel->cursor;
    }
    unsigned level = level_covering(wheel, tick);
    for (; draining != 0; draining &= draining - 1) {
        unsigned above = (unsigned)__builtin_ctz(draining);
        if (slot_of(tick, above) == next_slot(wheel, above)) {
            level = above;
        }
    }
    uint64_t slot = slot_of(tick, level);
    unsigned lane = (unsigned)tick & (lane_count(level) - 1);
    struct gyre__link *list = &lanes_of(wheel, level, slot)[lane];
    bool is_first = gyre__list_empty(list);
    gyre__list_append(list, &entry->link);
    if (is_first) {
        mark_used(wheel, level, slot, lane);
    }
    if (level == 0) {
        gyre__hints_note(&wheel->hints, tick, entry, is_first);
    }
}

static void drain_next_slot(struct gyre__hierarchy *wheel, unsigned level, size_t *moves) {
    uint64_t slot = next_slot(wheel, level);
    struct gyre__link *lanes = lanes_of(wheel, level, slot);
    size_t left = *moves;
    while (left > 0 && has_entries(wheel, level, slot)) {
        for (unsigned used = *used_lanes_of(wheel, level, slot); used != 0 && left > 0;
             used &= used - 1) {
            int lane = __builtin_ctz(used);
            struct gyre__link *link = gyre__list_pop(&lanes[lane]);
            if (link) {
                __builtin_prefetch(lanes[lane].next, 1);
                file(wheel, entry_of(link), 0);
                left--;
            }
        }
    }
    if (left > 0) {
        *bitmap_of(wheel, level, slot) &= ~bit_of(slot);
        wheel->draining &= ~(1U << level);
    }
    *moves = left;
}

static void set_cursor(struct gyre__hierarchy *wheel, uint64_t cursor) {
    wheel->cursor = cursor;
    wheel->near_end = time_of(wheel, cursor / BLOCK * BLOCK + SLOTS - 1);
    wheel->draining = 0;
    for (unsigned level = 1; level < wheel->levels; level++) {
        uint64_t slot = next_slot(wheel, level);
        if (*bitmap_of(wheel, level, slot) & bit_of(slot)) {
            wheel->draining |= 1U << level;
        }
    }
}

/* False if the level is known, without a search, to hold nothing up to `tick`. */
static bool may_block(const struct gyre__hierarchy *wheel, unsigned level, uint64_t tick) {
    bool next_is_empty = !(wheel->draining & 1U << level);
    return slot_of(tick, level) >= next_slot(wheel, level) + next_is_empty;
}

/* Moves the cursor towards `target`, stopping at the first tick with entries, or just before a
 * slot that has to be drained first. False if that needs more moves than are left. */
static bool step(struct gyre__hierarchy *wheel, uint64_t target, size_t *moves) {
    uint64_t stop = lesser(first_occupied(wheel, 0), target);
    if (slot_of(stop, 1) == slot_of(wheel->cursor, 1)) {
        wheel->cursor = stop;
        return true;
    }
    unsigned blocking = 0;
    for (unsigned level = 1; level < wheel->levels; level++) {
        uint64_t slot = may_block(wheel, level, stop) ? first_occupied(wheel, level) : NO_SLOT;
        if (slot != NO_SLOT && first_tick_of(slot, level) <= stop) {
            stop = first_tick_of(slot, level) - 1;
            blocking = level;
        }
    }
    set_cursor(wheel, stop);
    if (blocking == 0) {
        return true;
    }
    if (*moves == 0) {
        return false;
    }
    drain_next_slot(wheel, blocking, moves);
    return true;
}

void gyre__hierarchy_init(struct gyre__hierarchy *wheel, gyre_ns tick, gyre_ns now) {
    wheel->tick = gyre__tick_length_of(tick);
    wheel->levels = 1;
    gyre__hints_rewind(&wheel->hints);
    memset(wheel->occupied, 0, sizeof wheel->occupied);
    memset(wheel->used_lanes, 0, sizeof wheel->used_lanes);
    for (unsigned level = 0; level < LEVELS; level++) {
        for (unsigned slot = 0; slot < SLOTS; slot++) {
            for (unsigned lane = 0; lane < lane_count(level); lane++) {
                gyre__list_init(&lanes_of(wheel, level, slot)[lane]);
            }
        }
    }
    set_cursor(wheel, gyre__tick_at(now, wheel->tick));
}

void gyre__hierarchy_add(struct gyre__hierarchy *wheel, struct gyre__wheel_entry *entry) {
    file(wheel, entry, wheel->draining);
}

struct gyre__wheel_entry *gyre__hierarchy_take(struct gyre__hierarchy *wheel, gyre_ns now,
                                               size_t *moves) {
    if ((uint64_t)now < wheel->cursor * wheel->tick.ns) {
        return NULL;
    }
    for (;;) {
        struct gyre__link *link = gyre__list_pop(lanes_of(wheel, 0, wheel->cursor));
        if (link) {
            gyre__hints_follow(&wheel->hints, wheel->cursor);
            return entry_of(link);
        }
        gyre__hints_rewind(&wheel->hints);
        uint64_t target = gyre__tick_at(now, wheel->tick);
        if (wheel->cursor == target || !step(wheel, target, moves)) {
            return NULL;
        }
    }
}

void gyre__hierarchy_prepare(struct gyre__hierarchy *wheel, size_t *moves) {
    while (wheel->draining != 0 && *moves > 0) {
        unsigned most_urgent = (unsigned)__builtin_ctz(wheel->draining);
        drain_next_slot(wheel, most_urgent, moves);
    }
}

gyre_ns gyre__hierarchy_next(struct gyre__hierarchy *wheel) {
    uint64_t tick = first_occupied(wheel, 0);
    for (unsigned level = 1; level < wheel->levels; level++) {
        uint64_t slot = first_occupied(wheel, level);
        if (slot != NO_SLOT) {
            tick = lesser(tick, first_tick_of(slot - 1, level));
        }
    }
    return time_of(wheel, tick);
}

void gyre__hierarchy_clear(struct gyre__hierarchy *wheel, struct gyre__link *list) {
    for (unsigned level = 0; level < wheel->levels; level++) {
        for (unsigned slot = 0; slot < SLOTS; slot++) {
            for (unsigned lane = 0; lane < lane_count(level); lane++) {
                gyre__list_splice(list, &lanes_of(wheel, level, slot)[lane]);
            }
        }
    }
}
