#include "wheel/slot.h"

/* The first of the entries in the cells that `cells` has a bit for. */
static struct gyre__wheel_entry *first_of(const struct gyre__timer_block *block, uint64_t cells) {
    return block->cells[__builtin_ctzll(cells)];
}

static void prefetch_entries(const struct gyre__timer_block *block) {
    for (uint64_t left = block->present; left != 0; left &= left - 1) {
        /* A timer has two words before its entry and one after, so it may span two lines. */
        const char *entry = (const char *)first_of(block, left);
        __builtin_prefetch(entry - 2 * sizeof(void *), 1);
        __builtin_prefetch(entry + sizeof(struct gyre__wheel_entry), 1);
    }
}

void gyre__slot_open_block(struct gyre__slot *slot, struct gyre__timer_block_pool *pool) {
    struct gyre__timer_block *block = gyre__timer_block_new(pool);
    if (block) {
        block->node.deadline = GYRE__TIMER_BLOCK_MARK;
        block->slot = slot;
        gyre__list_append(&slot->list, &block->node.link);
        slot->open = block;
        slot->load += GYRE__TIMER_BLOCK_CELLS;
    }
}

/* After a splice, `block->slot` is where the block used to be, which only spoils an estimate. */
void gyre__timer_block_dissolve(struct gyre__timer_block *block) {
    struct gyre__slot *slot = block->slot;
    for (uint64_t left = block->present; left != 0; left &= left - 1) {
        gyre__list_append(&block->node.link, &first_of(block, left)->link); /* just before it */
    }
    gyre__unlink(&block->node.link);
    if (slot->open == block) {
        slot->open = NULL;
    }
    if (slot->load >= GYRE__TIMER_BLOCK_CELLS) {
        slot->load -= GYRE__TIMER_BLOCK_CELLS - block->count;
    }
    gyre__timer_block_free(block);
}

/* Dissolving touches the entries that a block has left, so it waits until all bits are right. */
void gyre__removals_apply(struct gyre__removals *removals) {
    struct gyre__timer_block *sparse[GYRE__REMOVALS];
    size_t sparse_count = 0;
    for (size_t i = 0; i < removals->count; i++) {
        struct gyre__timer_block *block = removals->noted[i].block;
        block->present &= ~(UINT64_C(1) << removals->noted[i].cell);
        if (--block->count <= GYRE__TIMER_BLOCK_SPARSE && !block->dissolving &&
            (block->count == 0 || block->filled == GYRE__TIMER_BLOCK_CELLS)) {
            block->dissolving = true;
            sparse[sparse_count++] = block;
            prefetch_entries(block);
        }
    }
    removals->count = 0;
    for (size_t i = 0; i < sparse_count; i++) {
        gyre__timer_block_dissolve(sparse[i]);
    }
}

void gyre__timer_block_prefetch(struct gyre__timer_block *block) {
    block->prefetched = true;
    prefetch_entries(block);
    if (block->filled == GYRE__TIMER_BLOCK_CELLS) { /* then it is likely that another follows */
        for (size_t at = 0; at < sizeof *block; at += GYRE__CACHE_LINE) {
            __builtin_prefetch((const char *)block->node.link.next + at);
        }
    }
}

void gyre__slot_splice(struct gyre__slot *slot, struct gyre__slot *from) {
    gyre__list_splice(&slot->list, &from->list);
    slot->open = NULL;
    slot->load += from->load;
    gyre__slot_init(from);
}

void gyre__slot_clear(struct gyre__slot *slot) {
    while (gyre__slot_pop(slot)) {
    }
}

void gyre__slot_visit(const struct gyre__slot *slot, gyre__entry_visitor *visit, void *context) {
    for (struct gyre__link *link = slot->list.next; link != &slot->list; link = link->next) {
        if (gyre__entry_of(link)->deadline != GYRE__TIMER_BLOCK_MARK) {
            visit(context, gyre__entry_of(link));
            continue;
        }
        const struct gyre__timer_block *block = gyre__timer_block_of(link);
        for (uint64_t left = block->present; left != 0; left &= left - 1) {
            visit(context, first_of(block, left));
        }
    }
}
