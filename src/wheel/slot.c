#include "wheel/slot.h"

/* The first of the entries in the cells that `cells` has a bit for. */
static struct gyre__wheel_entry *first_of(const struct gyre__tray *tray, uint64_t cells) {
    return tray->cells[__builtin_ctzll(cells)];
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

void gyre__tray_prefetch(struct gyre__tray *tray) {
    tray->prefetched = true;
    __builtin_prefetch(tray->node.link.next, 1);
    for (uint64_t left = tray->present; left != 0; left &= left - 1) {
        /* A timer has two words before its entry and one after, so it may span two lines. */
        const char *entry = (const char *)first_of(tray, left);
        __builtin_prefetch(entry - 2 * sizeof(void *), 1);
        __builtin_prefetch(entry + sizeof(struct gyre__wheel_entry), 1);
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
