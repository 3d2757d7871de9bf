/* A slot of the hierarchy: a queue of entries, from which any one can be removed at once.
 *
 * It is a list, whose members are entries, or blocks that point at up to 64 of them. An entry in
 * the list needs no memory, so appending cannot fail; but removing it writes to two neighbours, and
 * following such entries is one cache miss after another. An entry leaves a block by clearing a
 * bit, and all of a block's entries can be fetched together.
 *
 * An entry in a block has the block for its `next`, and the number of its cell for its `prev`. */
#ifndef GYRE_WHEEL_SLOT_H
#define GYRE_WHEEL_SLOT_H

#include "base/list.h"
#include "wheel/timer_block.h"

/* In place of a deadline, marks a member of the list as a block. No entry may have it. */
#define GYRE__TIMER_BLOCK_MARK INT64_MIN

enum {
    /* A filled block with no more entries than this puts them in the list, and is freed. That
     * limits the memory that the survivors of a crowd can hold. */
    GYRE__TIMER_BLOCK_SPARSE = 3,
    GYRE__REMOVALS = 32,
};

struct gyre__slot {
    struct gyre__link list;
    struct gyre__timer_block
        *open;   /* the last of the list, if that is a block with cells to fill */
    size_t load; /* an estimate of how many entries it has, on the high side */
};

/* Removals that their blocks do not know of yet. A block is seldom in the cache, and this way
 * nobody waits for it. They have to be applied before any use of their slots, other than to append.
 */
struct gyre__removals {
    size_t count;
    struct gyre__removal {
        struct gyre__timer_block *block;
        unsigned cell;
    } noted[GYRE__REMOVALS];
};

/* Must not add or remove entries. */
typedef void gyre__entry_visitor(void *context, const struct gyre__wheel_entry *entry);

static inline void gyre__slot_init(struct gyre__slot *slot) {
    *slot = (struct gyre__slot){0};
    gyre__list_init(&slot->list);
}

static inline bool gyre__slot_empty(const struct gyre__slot *slot) {
    return gyre__list_empty(&slot->list);
}

/* The slot has no open block. Leaves it so if memory is short. */
void gyre__slot_open_block(struct gyre__slot *slot, struct gyre__timer_block_pool *pool);

/* Moves all of `from` to the end of `slot`. */
void gyre__slot_splice(struct gyre__slot *slot, struct gyre__slot *from);

/* Leaves every entry in no slot. */
void gyre__slot_clear(struct gyre__slot *slot);

void gyre__slot_visit(const struct gyre__slot *slot, gyre__entry_visitor *visit, void *context);

/* For the inline functions below. */
void gyre__removals_apply(struct gyre__removals *removals);
void gyre__timer_block_dissolve(struct gyre__timer_block *block);
void gyre__timer_block_prefetch(struct gyre__timer_block *block);

static inline void gyre__removals_flush(struct gyre__removals *removals) {
    if (removals->count > 0) {
        gyre__removals_apply(removals);
    }
}

static inline struct gyre__wheel_entry *gyre__entry_of(struct gyre__link *link) {
    return GYRE__OWNER(link, struct gyre__wheel_entry, link);
}

static inline struct gyre__timer_block *gyre__timer_block_of(struct gyre__link *link) {
    return GYRE__OWNER(link, struct gyre__timer_block, node.link);
}

static inline void gyre__slot_append(struct gyre__slot *slot, struct gyre__wheel_entry *entry) {
    struct gyre__timer_block *block = slot->open;
    if (!block) {
        gyre__list_append(&slot->list, &entry->link);
        slot->load++;
        return;
    }
    uintptr_t cell = block->filled++;
    block->cells[cell] = entry;
    block->present |= UINT64_C(1) << cell;
    block->count++;
    entry->link.next = &block->node.link;
    entry->link.prev = (struct gyre__link *)cell; /* NOLINT(performance-no-int-to-ptr) */
    if (cell == GYRE__TIMER_BLOCK_CELLS - 1) {
        slot->open = NULL;
    }
}

/* Removes an entry from whichever slot, or plain list, it is in. It may be freed at once. */
static inline void gyre__entry_remove(struct gyre__wheel_entry *entry,
                                      struct gyre__removals *removals) {
    uintptr_t cell = (uintptr_t)entry->link.prev;
    if (cell >= GYRE__TIMER_BLOCK_CELLS) {
        gyre__unlink(&entry->link);
        return;
    }
    struct gyre__timer_block *block = gyre__timer_block_of(entry->link.next);
    entry->link.next = NULL;
    __builtin_prefetch(block, 1);
    removals->noted[removals->count++] = (struct gyre__removal){block, (unsigned)cell};
    if (removals->count == GYRE__REMOVALS) {
        gyre__removals_apply(removals);
    }
}

/* Starts to fetch the first member: an entry, or a block with its first cells. */
static inline void gyre__slot_prefetch(const struct gyre__slot *slot) {
    __builtin_prefetch(slot->list.next, 1);
    __builtin_prefetch((const char *)slot->list.next + GYRE__CACHE_LINE);
}

/* Removes and returns the first entry, or NULL if there is none. */
static inline struct gyre__wheel_entry *gyre__slot_pop(struct gyre__slot *slot) {
    if (gyre__slot_empty(slot)) {
        return NULL;
    }
    struct gyre__wheel_entry *first = gyre__entry_of(slot->list.next);
    if (first->deadline != GYRE__TIMER_BLOCK_MARK) {
        (void)gyre__list_pop(&slot->list);
        return first;
    }
    struct gyre__timer_block *block = gyre__timer_block_of(&first->link);
    if (!block->prefetched) {
        gyre__timer_block_prefetch(block);
    }
    first = block->cells[__builtin_ctzll(block->present)];
    first->link.next = NULL;
    block->present &= block->present - 1;
    if (--block->count == 0) {
        gyre__timer_block_dissolve(block);
    }
    return first;
}

#endif
