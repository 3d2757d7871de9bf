#include "wheel/hierarchy.h"

#include <string.h>

enum {
    LEVELS = GYRE__HIERARCHY_LEVELS,
    SLOTS = GYRE__HIERARCHY_SLOTS,
    LEVEL_BITS = GYRE__HIERARCHY_LEVEL_BITS,
    GROUP = 1 << LEVEL_BITS, /* the slots that make up one slot of the level above */
    WORD_BITS = 64,
    /* A slot is crowded if its cascade would have less time than this for each entry. */
    NS_PER_MOVE = 256,
    MOVES_PER_UNMAP = 256,
    /* A slot with no more entries than this is quicker to search than to wake up for. */
    FEW_ENTRIES = 8,
};

_Static_assert(SLOTS == 2 * GROUP, "a level covers two slots of the level above");
_Static_assert(63 <= LEVELS * LEVEL_BITS, "the top level covers every tick");

#define NO_SLOT UINT64_MAX

/* Slots are numbered from the start of time; a number wraps around only to index an array. */
static uint64_t number_of(uint64_t tick, unsigned level) {
    return tick >> (level * LEVEL_BITS);
}

static uint64_t first_tick_of(uint64_t number, unsigned level) {
    return number << (level * LEVEL_BITS);
}

static uint64_t next_number(const struct gyre__hierarchy *wheel, unsigned level) {
    return number_of(wheel->cursor, level) + 1;
}

static uint64_t lesser(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static gyre_ns time_of(const struct gyre__hierarchy *wheel, uint64_t tick) {
    return gyre__tick_time(tick, wheel->tick);
}

static struct gyre__slot *slot_at(struct gyre__hierarchy *wheel, unsigned level, uint64_t number) {
    return &wheel->slots[level][number % SLOTS];
}

static uint64_t *word_of(struct gyre__hierarchy *wheel, unsigned level, uint64_t number) {
    return &wheel->occupied[level][number % SLOTS / WORD_BITS];
}

static uint64_t bit_of(uint64_t number) {
    return UINT64_C(1) << (number % WORD_BITS);
}

/* Looks at least as far as slot `last`. */
static inline uint64_t first_occupied(struct gyre__hierarchy *wheel, unsigned level,
                                      uint64_t last) {
    uint64_t current = number_of(wheel->cursor, level);
    last = lesser(last, current / GROUP * GROUP + SLOTS - 1);
    for (uint64_t base = current / WORD_BITS * WORD_BITS; base <= last; base += WORD_BITS) {
        for (uint64_t *word = word_of(wheel, level, base); *word != 0; *word &= *word - 1) {
            uint64_t number = base + (unsigned)__builtin_ctzll(*word);
            if (!gyre__slot_empty(slot_at(wheel, level, number))) {
                return number;
            }
        }
    }
    return NO_SLOT;
}

/* The lowest level that covers `tick`. Arithmetic could spare the loop, but a predicted branch lets
 * the processor go on to the slot without waiting for the answer. */
static unsigned level_covering(const struct gyre__hierarchy *wheel, uint64_t tick) {
    unsigned level = 0;
    for (uint64_t group = tick / GROUP, current = wheel->cursor / GROUP; group > current + 1;
         group /= GROUP, current /= GROUP) {
        level++;
    }
    return level;
}

static void init_levels_up_to(struct gyre__hierarchy *wheel, unsigned level) {
    for (; wheel->levels <= level; wheel->levels++) {
        for (unsigned number = 0; number < SLOTS; number++) {
            gyre__slot_init(slot_at(wheel, wheel->levels, number));
        }
    }
}

/* A cascade has as long as its slot spans. Entries that were extended would use up that time
 * without being due, so those of a crowded slot have to move when they are extended. */
static void pin_if_crowded(struct gyre__hierarchy *wheel, unsigned level, uint64_t number) {
    uint64_t span = (uint64_t)time_of(wheel, first_tick_of(1, level));
    if (slot_at(wheel, level, number)->load > span / NS_PER_MOVE) {
        gyre__hierarchy_pin_until(wheel, time_of(wheel, first_tick_of(number + 1, level) - 1));
    }
}

/* `cascading` names the levels whose next slot may hold older entries of the same tick. The entry
 * queues behind the highest of them, since overtaking would break the order within the tick. */
static inline void file(struct gyre__hierarchy *wheel, struct gyre__wheel_entry *entry,
                        unsigned cascading) {
    uint64_t tick = gyre__tick_of(entry->deadline, wheel->tick);
    if (tick < wheel->cursor) {
        tick = wheel->cursor;
    }
    unsigned level = level_covering(wheel, tick);
    for (; cascading != 0; cascading &= cascading - 1) {
        unsigned above = (unsigned)__builtin_ctz(cascading);
        if (number_of(tick, above) == next_number(wheel, above)) {
            level = above;
        }
    }
    if (level >= wheel->levels) {
        init_levels_up_to(wheel, level);
    }
    uint64_t number = number_of(tick, level);
    struct gyre__slot *slot = slot_at(wheel, level, number);
    if (!slot->open && gyre__hierarchy_occupy(wheel, level, number % SLOTS)) {
        gyre__slot_open_block(slot, &wheel->blocks);
        pin_if_crowded(wheel, level, number);
    }
    gyre__slot_append(slot, entry);
}

static void cascade_next_slot(struct gyre__hierarchy *wheel, unsigned level, size_t *moves) {
    uint64_t number = next_number(wheel, level);
    struct gyre__slot *slot = slot_at(wheel, level, number);
    size_t left = *moves;
    for (struct gyre__wheel_entry *entry; left > 0 && (entry = gyre__slot_pop(slot)); left--) {
        file(wheel, entry, 0);
    }
    if (left > 0) {
        *word_of(wheel, level, number) &= ~bit_of(number);
        wheel->cascading &= ~(1U << level);
    }
    *moves = left;
}

static void set_cursor(struct gyre__hierarchy *wheel, uint64_t cursor) {
    wheel->cursor = cursor;
    gyre__hierarchy_pin_until(wheel, time_of(wheel, cursor / GROUP * GROUP + SLOTS - 1));
    wheel->cascading = 0;
    for (unsigned level = 1; level < wheel->levels; level++) {
        uint64_t number = next_number(wheel, level);
        if (*word_of(wheel, level, number) & bit_of(number)) {
            wheel->cascading |= 1U << level;
        }
    }
    bool is_cascading_above = wheel->cascading >> 2 != 0;
    uint64_t end = first_tick_of(next_number(wheel, 2) + !is_cascading_above, 2);
    wheel->usual_first = first_tick_of(next_number(wheel, 1) + 1, 1);
    wheel->usual_count = end - lesser(wheel->usual_first, end);
}

/* False if the level is known, without a search, to hold nothing up to `tick`. */
static bool may_block(const struct gyre__hierarchy *wheel, unsigned level, uint64_t tick) {
    bool next_is_empty = !(wheel->cascading & 1U << level);
    return number_of(tick, level) >= next_number(wheel, level) + next_is_empty;
}

/* Moves the cursor towards `target`, stopping at the first tick with entries, or just before a
 * slot that has to cascade first. False if that needs more moves than are left. */
static bool step(struct gyre__hierarchy *wheel, uint64_t target, size_t *moves) {
    uint64_t stop = lesser(first_occupied(wheel, 0, target), target);
    if (number_of(stop, 1) == number_of(wheel->cursor, 1)) {
        wheel->cursor = stop;
        gyre__slot_prefetch(slot_at(wheel, 0, stop + 1));
        return true;
    }
    unsigned blocking = 0;
    for (unsigned level = 1; level < wheel->levels; level++) {
        uint64_t number = may_block(wheel, level, stop)
                              ? first_occupied(wheel, level, number_of(stop, level))
                              : NO_SLOT;
        if (number != NO_SLOT && first_tick_of(number, level) <= stop) {
            stop = first_tick_of(number, level) - 1;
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
    cascade_next_slot(wheel, blocking, moves);
    return true;
}

void gyre__hierarchy_begin_at(struct gyre__hierarchy *wheel, gyre_ns now) {
    memset(wheel->occupied, 0, sizeof wheel->occupied);
    wheel->pinned_until = 0;
    set_cursor(wheel, gyre__tick_at(now, wheel->tick));
}

void gyre__hierarchy_init(struct gyre__hierarchy *wheel, gyre_ns tick, gyre_ns now) {
    wheel->tick = gyre__tick_length_of(tick);
    wheel->levels = 0;
    wheel->removals.count = 0;
    init_levels_up_to(wheel, 1);
    gyre__timer_block_pool_init(&wheel->blocks);
    gyre__hierarchy_begin_at(wheel, now);
}

void gyre__hierarchy_add(struct gyre__hierarchy *wheel, struct gyre__wheel_entry *entry) {
    file(wheel, entry, wheel->cascading);
}

struct gyre__wheel_entry *gyre__hierarchy_take(struct gyre__hierarchy *wheel, gyre_ns now,
                                               size_t *moves) {
    gyre__removals_flush(&wheel->removals);
    if ((uint64_t)now < wheel->cursor * wheel->tick.ns) {
        return NULL;
    }
    for (;;) {
        struct gyre__wheel_entry *entry = gyre__slot_pop(slot_at(wheel, 0, wheel->cursor));
        if (entry) {
            return entry;
        }
        uint64_t target = gyre__tick_at(now, wheel->tick);
        if (wheel->cursor == target || !step(wheel, target, moves)) {
            return NULL;
        }
    }
}

void gyre__hierarchy_prepare(struct gyre__hierarchy *wheel, size_t *moves) {
    gyre__removals_flush(&wheel->removals);
    while (wheel->cascading != 0 && *moves > 0) {
        unsigned most_urgent = (unsigned)__builtin_ctz(wheel->cascading);
        cascade_next_slot(wheel, most_urgent, moves);
    }
    while (gyre__timer_block_pool_has_surplus(&wheel->blocks) && *moves > 0) {
        gyre__timer_block_pool_shrink(&wheel->blocks);
        *moves -= (size_t)lesser(*moves, MOVES_PER_UNMAP);
    }
}

/* The first tick of a slot's entries, or `otherwise` if they are more than a few. */
static uint64_t first_of_few(const struct gyre__hierarchy *wheel, const struct gyre__slot *slot,
                             uint64_t otherwise) {
    gyre_ns first = GYRE_NEVER;
    unsigned count = 0;
    for (struct gyre__link *link = slot->list.next; link != &slot->list; link = link->next) {
        first = gyre__ns_min(first, gyre__entry_of(link)->deadline);
        if (first == GYRE__TIMER_BLOCK_MARK || ++count > FEW_ENTRIES) {
            return otherwise;
        }
    }
    return gyre__tick_of(first, wheel->tick);
}

static inline gyre_ns next_work(struct gyre__hierarchy *wheel, bool searches) {
    gyre__removals_flush(&wheel->removals);
    if (gyre__timer_block_pool_has_surplus(&wheel->blocks)) {
        return time_of(wheel, wheel->cursor);
    }
    uint64_t tick = first_occupied(wheel, 0, NO_SLOT);
    for (unsigned level = 1; level < wheel->levels; level++) {
        uint64_t number = first_occupied(wheel, level, number_of(tick, level) + 1);
        if (number != NO_SLOT) {
            uint64_t work = first_tick_of(number - 1, level);
            if (searches) {
                work = first_of_few(wheel, slot_at(wheel, level, number), work);
            }
            tick = lesser(tick, work);
        }
    }
    return time_of(wheel, tick);
}

gyre_ns gyre__hierarchy_next(struct gyre__hierarchy *wheel) {
    return next_work(wheel, false);
}

gyre_ns gyre__hierarchy_next_due(struct gyre__hierarchy *wheel) {
    return next_work(wheel, true);
}

void gyre__hierarchy_restart(struct gyre__hierarchy *wheel, gyre_ns now,
                             struct gyre__slot *evicted) {
    gyre__removals_flush(&wheel->removals);
    for (unsigned level = 0; level < wheel->levels; level++) {
        for (uint64_t number; (number = first_occupied(wheel, level, NO_SLOT)) != NO_SLOT;) {
            gyre__slot_splice(evicted, slot_at(wheel, level, number));
        }
    }
    gyre__hierarchy_begin_at(wheel, now);
}

void gyre__hierarchy_visit(struct gyre__hierarchy *wheel, gyre__entry_visitor *visit,
                           void *context) {
    gyre__removals_flush(&wheel->removals);
    for (unsigned level = 0; level < wheel->levels; level++) {
        for (unsigned number = 0; number < SLOTS; number++) {
            gyre__slot_visit(&wheel->slots[level][number], visit, context);
        }
    }
}

void gyre__hierarchy_clear(struct gyre__hierarchy *wheel) {
    gyre__removals_flush(&wheel->removals);
    for (unsigned level = 0; level < wheel->levels; level++) {
        for (unsigned number = 0; number < SLOTS; number++) {
            gyre__slot_clear(slot_at(wheel, level, number));
        }
    }
    gyre__timer_block_pool_trim(&wheel->blocks);
}
