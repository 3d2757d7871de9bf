#include "wheel/slot.h"

/* The first of the entries in the cells that `cells` has a bit for. */
static struct gyre__wheel_entry *first_of(const struct gyre__tray *tray, uint64_t cells) {
    return tray->cells[__builtin_ctzll(cells)];
}

static void prefetch_entries(const struct gyre__tray *tray) {
    for (uint64_t left = tray->present; left != 0; left &= left - 1) {
        /* A timer has two words before its entry and one after, so it may span two lines. */
        const char *entry = (const char *)first_of(tray, left);
        __builtin_prefetch(entry - 2 * sizeof(void *), 1);
        __builtin_prefetch(entry + sizeof(struct gyre__wheel_entry), 1);
    }
}

void gyre__slot_open_tray(struct gyre__slot *slot, struct gyre__tray_pool *pool) {
    struct gyre__tray *tray = gyre__tray_new(pool);
    if (tray) {
        tray->node.deadline = GYRE__TRAY_MARK;
        tray->slot = slot;
        gyre__list_append(&slot->list, &tray->node.link);
        slot->open = tray;
        slot->load += GYRE__TRAY_CELLS;
    }
}

/* After a splice, `tray->slot` is where the tray used to be, which only spoils an estimate. */
void gyre__tray_dissolve(struct gyre__tray *tray) {
    struct gyre__slot *slot = tray->slot;
    for (uint64_t left = tray->present; left != 0; left &= left - 1) {
        gyre__list_append(&tray->node.link, &first_of(tray, left)->link); /* just before it */
    }
    gyre__unlink(&tray->node.link);
    if (slot->open == tray) {
        slot->open = NULL;
    }
    if (slot->load >= GYRE__TRAY_CELLS) {
        slot->load -= GYRE__TRAY_CELLS - tray->count;
    }
    gyre__tray_free(tray);
}

/* Dissolving touches the entries that a tray has left, so it waits until all bits are right. */
void gyre__removals_apply(struct gyre__removals *removals) {
    struct gyre__tray *sparse[GYRE__REMOVALS];
    size_t sparse_count = 0;
    for (size_t i = 0; i < removals->count; i++) {
        struct gyre__tray *tray = removals->noted[i].tray;
        tray->present &= ~(UINT64_C(1) << removals->noted[i].cell);
        if (--tray->count <= GYRE__TRAY_SPARSE && !tray->dissolving &&
            (tray->count == 0 || tray->filled == GYRE__TRAY_CELLS)) {
            tray->dissolving = true;
            sparse[sparse_count++] = tray;
            prefetch_entries(tray);
        }
    }
    removals->count = 0;
    for (size_t i = 0; i < sparse_count; i++) {
        gyre__tray_dissolve(sparse[i]);
    }
}

void gyre__tray_prefetch(struct gyre__tray *tray) {
    tray->prefetched = true;
    prefetch_entries(tray);
    if (tray->filled == GYRE__TRAY_CELLS) { /* then it is likely that another follows */
        for (size_t at = 0; at < sizeof *tray; at += GYRE__CACHE_LINE) {
            __builtin_prefetch((const char *)tray->node.link.next + at);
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
        if (gyre__entry_of(link)->deadline != GYRE__TRAY_MARK) {
            visit(context, gyre__entry_of(link));
            continue;
        }
        const struct gyre__tray *tray = gyre__tray_of(link);
        for (uint64_t left = tray->present; left != 0; left &= left - 1) {
            visit(context, first_of(tray, left));
        }
    }
}
