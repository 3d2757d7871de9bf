#include "base/id_table.h"
#include "base/list.h"

#include <errno.h>
#include <stdlib.h>

enum {
    SLOTS = GYRE__ID_PAGE_SLOTS,
    MAX_PAGES = (1 << GYRE__ID_INDEX_BITS) / SLOTS,
    FIRST_CAPACITY = 4,
};

#define ALL_VACANT UINT64_MAX
_Static_assert(SLOTS == 64, "one word has a bit for each slot");

static void mark_absent(struct gyre__id_table *table, uint32_t number, uint32_t first_generation) {
    table->directory[number] = (struct gyre__id_directory_entry){
        .first_generation = first_generation,
        .next_absent = table->first_absent,
    };
    table->first_absent = number;
    table->absent++;
}

static bool extend_directory(struct gyre__id_table *table) {
    if (table->entries == MAX_PAGES) {
        return false;
    }
    if (table->entries == table->capacity) {
        uint32_t capacity = table->capacity ? table->capacity * 2 : FIRST_CAPACITY;
        void *directory = realloc(table->directory, capacity * sizeof *table->directory);
        if (!directory) {
            return false;
        }
        table->directory = directory;
        table->capacity = capacity;
    }
    mark_absent(table, table->entries++, 1);
    return true;
}

static bool add_page(struct gyre__id_table *table) {
    if (table->absent == 0 && !extend_directory(table)) {
        return false;
    }
    struct gyre__id_page *page = malloc(sizeof *page);
    if (!page) {
        return false;
    }
    struct gyre__id_directory_entry *entry = &table->directory[table->first_absent];
    for (size_t at = 0; at < SLOTS; at++) {
        page->slots[at] = (struct gyre__id_slot){.generation = entry->first_generation};
    }
    page->vacant = ALL_VACANT;
    page->number = table->first_absent;
    gyre__list_append(&table->roomy, &page->roomy);
    entry->page = page;
    table->first_absent = entry->next_absent;
    table->absent--;
    return true;
}

static void free_page(struct gyre__id_table *table, struct gyre__id_page *page) {
    uint32_t highest = 0;
    for (size_t at = 0; at < SLOTS; at++) {
        highest = page->slots[at].generation > highest ? page->slots[at].generation : highest;
    }
    mark_absent(table, page->number, highest);
    gyre__unlink(&page->roomy);
    free(page);
}

/* Fills one page before it starts on the next, so that the others get the chance to empty. */
int gyre__id_add(uint64_t *id, struct gyre__id_table *table, void *object) {
    if (!gyre__linked(&table->roomy)) {
        gyre__list_init(&table->roomy);
    }
    if (gyre__list_empty(&table->roomy) && !add_page(table)) {
        return -ENOMEM;
    }
    struct gyre__id_page *page = GYRE__OWNER(table->roomy.next, struct gyre__id_page, roomy);
    uint32_t at = (uint32_t)__builtin_ctzll(page->vacant);
    page->vacant &= page->vacant - 1;
    if (page->vacant == 0) {
        gyre__unlink(&page->roomy);
    }
    page->slots[at].object = object;
    *id = (uint64_t)page->slots[at].generation << 32 | (page->number * SLOTS + at);
    return 0;
}

void gyre__id_remove(struct gyre__id_table *table, uint64_t id) {
    struct gyre__id_page *page = table->directory[(uint32_t)id / SLOTS].page;
    struct gyre__id_slot *slot = &page->slots[id % SLOTS];
    slot->object = NULL;
    if (++slot->generation == 0) {
        return; /* out of generations: the slot is retired, so that no id ever comes back */
    }
    if (page->vacant == 0) {
        gyre__list_append(&table->roomy, &page->roomy);
    }
    page->vacant |= UINT64_C(1) << id % SLOTS;
    if (page->vacant == ALL_VACANT && page != table->last_emptied) {
        if (table->last_emptied && table->last_emptied->vacant == ALL_VACANT) {
            free_page(table, table->last_emptied);
        }
        table->last_emptied = page;
    }
}

void *gyre__id_next(const struct gyre__id_table *table, uint32_t *cursor) {
    while (*cursor / SLOTS < table->entries) {
        const struct gyre__id_page *page = table->directory[*cursor / SLOTS].page;
        if (!page) {
            *cursor += SLOTS - *cursor % SLOTS;
            continue;
        }
        void *object = page->slots[(*cursor)++ % SLOTS].object;
        if (object) {
            return object;
        }
    }
    return NULL;
}

void gyre__id_table_destroy(struct gyre__id_table *table) {
    for (uint32_t number = 0; number < table->entries; number++) {
        free(table->directory[number].page);
    }
    free(table->directory);
    *table = (struct gyre__id_table){0};
}
