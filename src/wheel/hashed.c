/* The single-level hashed wheel: tick t lives in slot t % slot_count. Entries keep their deadline
 * rather than a count of circles, so passing one by changes nothing and time can jump. */
#include "base/ns.h"
#include "wheel/structure.h"
#include "wheel/tick.h"

#include <stdlib.h>

enum {
    WORD_BITS = 64
};

#define NO_TICK UINT64_MAX

struct hashed {
    gyre_wheel base;
    struct gyre__tick_length tick;
    uint64_t cursor; /* entries of this tick or earlier are in `due` */
    uint64_t slot_count;
    struct gyre__link due;
    /* A bit for each slot that may have entries. Removing leaves it set; searches clear it. */
    uint64_t *occupied;
    struct gyre__link slots[];
};

static struct hashed *hashed_of(gyre_wheel *wheel) {
    return GYRE__OWNER(wheel, struct hashed, base);
}

static gyre_wheel *create(const gyre_wheel_options *options) {
    struct hashed *wheel = malloc(sizeof *wheel + options->slots * sizeof *wheel->slots);
    uint64_t *occupied = calloc(options->slots / WORD_BITS + 1, sizeof *occupied);
    if (!wheel || !occupied) {
        free(wheel);
        free(occupied);
        return NULL;
    }
    wheel->tick = gyre__tick_length_of(options->tick);
    wheel->cursor = gyre__tick_at(options->now, wheel->tick);
    wheel->slot_count = options->slots;
    wheel->occupied = occupied;
    gyre__list_init(&wheel->due);
    for (uint64_t slot = 0; slot < wheel->slot_count; slot++) {
        gyre__list_init(&wheel->slots[slot]);
    }
    return &wheel->base;
}

static void destroy(gyre_wheel *base) {
    struct hashed *wheel = hashed_of(base);
    for (uint64_t slot = 0; slot < wheel->slot_count; slot++) {
        gyre__list_clear(&wheel->slots[slot]);
    }
    gyre__list_clear(&wheel->due);
    free(wheel->occupied);
    free(wheel);
}

static int add(gyre_wheel *base, gyre_wheel_entry *entry, gyre_ns deadline) {
    struct hashed *wheel = hashed_of(base);
    struct gyre__link *list = &wheel->due;
    uint64_t tick = gyre__tick_of(deadline, wheel->tick);
    if (tick > wheel->cursor) {
        uint64_t slot = tick % wheel->slot_count;
        wheel->occupied[slot / WORD_BITS] |= UINT64_C(1) << slot % WORD_BITS;
        list = &wheel->slots[slot];
    }
    entry->place.filed.deadline = deadline;
    gyre__list_append(list, &entry->place.filed.link);
    return 0;
}

static void move(gyre_wheel *wheel, gyre_wheel_entry *entry, gyre_ns deadline) {
    gyre__listed_remove(wheel, entry);
    (void)add(wheel, entry, deadline);
}

/* The first tick after the cursor and up to `last` whose slot has entries, of whatever circle. */
static uint64_t next_occupied(struct hashed *wheel, uint64_t last) {
    uint64_t tick = wheel->cursor + 1;
    uint64_t slot = tick % wheel->slot_count;
    while (tick <= last && tick <= wheel->cursor + wheel->slot_count) {
        uint64_t *word = &wheel->occupied[slot / WORD_BITS];
        uint64_t ahead = *word >> slot % WORD_BITS;
        if (ahead & 1) {
            if (!gyre__list_empty(&wheel->slots[slot])) {
                return tick;
            }
            *word &= ~(UINT64_C(1) << slot % WORD_BITS);
            continue;
        }
        uint64_t skip = ahead ? (uint64_t)__builtin_ctzll(ahead) : WORD_BITS - slot % WORD_BITS;
        if (slot + skip >= wheel->slot_count) {
            tick += wheel->slot_count - slot;
            slot = 0;
        } else {
            tick += skip;
            slot += skip;
        }
    }
    return NO_TICK;
}

/* Moves what is due in the cursor's slot to `due`, and returns the soonest deadline that stays. */
static gyre_ns collect(struct hashed *wheel) {
    gyre_ns time = gyre__tick_time(wheel->cursor, wheel->tick);
    gyre_ns soonest = GYRE_NEVER;
    struct gyre__link *slot = &wheel->slots[wheel->cursor % wheel->slot_count];
    for (struct gyre__link *link = slot->next, *following; link != slot; link = following) {
        following = link->next;
        gyre_ns deadline = gyre__listed_entry(link)->place.filed.deadline;
        if (deadline <= time) {
            gyre__unlink(link);
            gyre__list_append(&wheel->due, link);
        } else {
            soonest = gyre__ns_min(soonest, deadline);
        }
    }
    return soonest;
}

/* Moves the cursor to the first tick with entries, or to `target` if that comes first. */
static void advance(struct hashed *wheel, uint64_t target) {
    uint64_t circle_end = wheel->cursor + wheel->slot_count;
    gyre_ns soonest = GYRE_NEVER;
    while (wheel->cursor < target && gyre__list_empty(&wheel->due)) {
        uint64_t tick = next_occupied(wheel, target);
        if (tick != NO_TICK && tick > circle_end) {
            /* Every entry has now been seen, so the circles before the soonest can be skipped. */
            tick = gyre__tick_of(soonest, wheel->tick);
        }
        if (tick > target) {
            wheel->cursor = target;
        } else {
            wheel->cursor = tick;
            soonest = gyre__ns_min(soonest, collect(wheel));
        }
    }
}

static gyre_wheel_entry *take(gyre_wheel *base) {
    struct hashed *wheel = hashed_of(base);
    if (gyre__list_empty(&wheel->due)) {
        advance(wheel, gyre__tick_at(base->now, wheel->tick));
    }
    struct gyre__link *link = gyre__list_pop(&wheel->due);
    return link ? gyre__listed_entry(link) : NULL;
}

static gyre_ns next(gyre_wheel *base) {
    struct hashed *wheel = hashed_of(base);
    uint64_t tick = gyre__list_empty(&wheel->due) ? next_occupied(wheel, NO_TICK) : wheel->cursor;
    return gyre__tick_time(tick, wheel->tick);
}

const struct gyre__structure gyre__hashed_wheel = {
    .create = create,
    .destroy = destroy,
    .add = add,
    .move = move,
    .remove = gyre__listed_remove,
    .take = take,
    .next = next,
};
