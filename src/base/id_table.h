/* Generation-checked ids: numbers that find an object until it is removed, and nothing afterwards.
 *
 * A zeroed table is empty. Slots come in small pages, so growing copies none of them, and a page
 * goes when its last object does. An object costs about 17 bytes, and at worst its whole page. What
 * stays of a page that has gone is its entry in the directory, a quarter of a byte for each slot.
 */
#ifndef GYRE_BASE_ID_TABLE_H
#define GYRE_BASE_ID_TABLE_H

#include <gyre/base.h>

/* An id is a generation (the high half, never 0), four spare bits that are 0, and an index. */
enum {
    GYRE__ID_INDEX_BITS = 28,
    GYRE__ID_PAGE_SLOTS = 64,
};
#define GYRE__ID_SPARE_BITS (UINT64_C(0xf) << GYRE__ID_INDEX_BITS)

struct gyre__id_slot {
    void *object; /* NULL while vacant */
    uint32_t generation;
};

struct gyre__id_page {
    struct gyre__id_slot slots[GYRE__ID_PAGE_SLOTS];
    uint64_t vacant;         /* a bit for each slot that can take an object */
    struct gyre__link roomy; /* in the table's list, unless `vacant` is 0 */
    uint32_t number;
};

struct gyre__id_directory_entry {
    struct gyre__id_page *page; /* the rest is for while this is NULL */
    uint32_t first_generation;  /* above that of every id that the page has had */
    uint32_t next_absent;
};

struct gyre__id_table {
    struct gyre__id_directory_entry *directory;
    uint32_t entries;
    uint32_t capacity;
    uint32_t absent; /* how many entries have no page; they are chained from first_absent */
    uint32_t first_absent;
    struct gyre__link roomy;
    struct gyre__id_page
        *last_emptied; /* kept, so that one id coming and going allocates nothing */
};

/* `object` is not NULL. -ENOMEM. */
int gyre__id_add(uint64_t *id, struct gyre__id_table *table, void *object);
void gyre__id_remove(struct gyre__id_table *table, uint64_t id);
void gyre__id_table_destroy(struct gyre__id_table *table);

/* Iterates: the first object from `*cursor`, which starts at 0, or NULL. Objects may come and go in
 * between; each that stays throughout is met exactly once. */
void *gyre__id_next(const struct gyre__id_table *table, uint32_t *cursor);

/* Takes any number; NULL unless it is a current id. */
static inline void *gyre__id_find(const struct gyre__id_table *table, uint64_t id) {
    uint32_t number = (uint32_t)id / GYRE__ID_PAGE_SLOTS;
    if (number >= table->entries || !table->directory[number].page) {
        return NULL;
    }
    const struct gyre__id_slot *slot =
        &table->directory[number].page->slots[id % GYRE__ID_PAGE_SLOTS];
    return slot->generation == id >> 32 ? slot->object : NULL;
}

#endif
