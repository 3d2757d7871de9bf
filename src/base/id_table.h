/* Generation-checked ids: numbers that find an object until it is removed, and nothing afterwards.
 *
 * No two objects of a process ever have the same id, so an id finds nothing in any table but its
 * own. For that, all tables take their pages' numbers from one directory. A table belongs to one
 * thread at a time; the directory needs no lock, so a fork cannot leave it locked.
 *
 * A zeroed table is empty. Slots come in small pages, so growing copies none of them, and a page
 * goes when its last object does. An object costs about 17 bytes, and at worst its whole page. A
 * page's entry in the directory stays for the next page: three eighths of a byte for each slot. */
#ifndef GYRE_BASE_ID_TABLE_H
#define GYRE_BASE_ID_TABLE_H

#include <gyre/base.h>
#include <stdatomic.h>

/* An id is a generation (the high half, never 0), four spare bits that are 0, and an index. */
enum {
    GYRE__ID_INDEX_BITS = 28,
    GYRE__ID_PAGE_SLOTS = 64,
    GYRE__ID_MAX_PAGES = (1 << GYRE__ID_INDEX_BITS) / GYRE__ID_PAGE_SLOTS,
    GYRE__ID_BLOCK_ENTRIES = 1024,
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

struct gyre__id_table {
    struct gyre__link roomy;
    /* Kept, so that one id coming and going allocates nothing. */
    struct gyre__id_page *last_emptied;
    uint32_t pages;
    uint32_t first_page, end_page; /* every page that it has had lies between these */
};

/* The directory's entry for one page number. */
struct gyre__id_entry {
    const struct gyre__id_table *_Atomic table; /* NULL while the number is free */
    struct gyre__id_page *page;                 /* only that table's thread may look */
    uint32_t last_generation;                   /* no id under this number has had a higher one */
    _Atomic uint32_t next_free;
};

/* Blocks of entries, which are made on demand and never freed. */
extern __attribute__((visibility("hidden"))) struct gyre__id_entry
    *_Atomic gyre__id_directory[GYRE__ID_MAX_PAGES / GYRE__ID_BLOCK_ENTRIES];

/* `object` is not NULL. -ENOMEM. */
int gyre__id_add(uint64_t *id, struct gyre__id_table *table, void *object);
void gyre__id_remove(struct gyre__id_table *table, uint64_t id);
void gyre__id_table_destroy(struct gyre__id_table *table);

/* Iterates: the first object from `*cursor`, which starts at 0, or NULL. Objects may come and go in
 * between; each that stays throughout is met exactly once. */
void *gyre__id_next(const struct gyre__id_table *table, uint32_t *cursor);

/* Takes any number; NULL unless the table has that page. */
static inline struct gyre__id_page *gyre__id_page(const struct gyre__id_table *table,
                                                  uint32_t number) {
    if (number >= table->end_page) {
        return NULL;
    }
    const struct gyre__id_entry *block = atomic_load_explicit(
        &gyre__id_directory[number / GYRE__ID_BLOCK_ENTRIES], memory_order_acquire);
    const struct gyre__id_entry *entry = &block[number % GYRE__ID_BLOCK_ENTRIES];
    return atomic_load_explicit(&entry->table, memory_order_relaxed) == table ? entry->page : NULL;
}

/* Takes any number; NULL unless it is a current id of this table. */
static inline void *gyre__id_find(const struct gyre__id_table *table, uint64_t id) {
    const struct gyre__id_page *page = gyre__id_page(table, (uint32_t)id / GYRE__ID_PAGE_SLOTS);
    if (!page) {
        return NULL;
    }
    const struct gyre__id_slot *slot = &page->slots[id % GYRE__ID_PAGE_SLOTS];
    return slot->generation == id >> 32 ? slot->object : NULL;
}

#endif
