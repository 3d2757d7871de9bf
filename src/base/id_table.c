#include "base/id_table.h"
#include "base/list.h"

#include <errno.h>
#include <stdlib.h>

enum {
    SLOTS = GYRE__ID_PAGE_SLOTS,
    BLOCK = GYRE__ID_BLOCK_ENTRIES,
};

#define ALL_VACANT UINT64_MAX
_Static_assert(SLOTS == 64, "one word has a bit for each slot");

/* ---- The directory, which all threads share ---- */

struct gyre__id_entry *_Atomic gyre__id_directory[GYRE__ID_MAX_PAGES / BLOCK];

static struct gyre__id_entry first_block[BLOCK]; /* so that most programs allocate none */
static _Atomic uint32_t numbers_used;

/* A stack of the numbers that were given back. The low half is the top one plus 1, or 0. The high
 * half counts changes, so that a number which left and came back meanwhile is noticed. */
static _Atomic uint64_t free_numbers;

static struct gyre__id_entry *entry_of(uint32_t number) {
    return atomic_load(&gyre__id_directory[number / BLOCK]) + number % BLOCK;
}

static uint64_t with_top(uint64_t stack, uint32_t top) {
    return ((stack >> 32) + 1) << 32 | top;
}

static void give_number_back(uint32_t number) {
    uint64_t stack = free_numbers;
    do {
        entry_of(number)->next_free = (uint32_t)stack;
    } while (!atomic_compare_exchange_weak(&free_numbers, &stack, with_top(stack, number + 1)));
}

static bool take_free_number(uint32_t *out) {
    for (uint64_t stack = free_numbers; (uint32_t)stack != 0;) {
        *out = (uint32_t)stack - 1;
        uint64_t rest = with_top(stack, entry_of(*out)->next_free);
        if (atomic_compare_exchange_weak(&free_numbers, &stack, rest)) {
            return true;
        }
    }
    return false;
}

static bool ensure_block(uint32_t index) {
    if (!gyre__id_directory[index]) {
        struct gyre__id_entry *none = NULL;
        struct gyre__id_entry *block = index == 0 ? first_block : calloc(BLOCK, sizeof *block);
        if (!atomic_compare_exchange_strong(&gyre__id_directory[index], &none, block) &&
            index > 0) {
            free(block);
        }
    }
    return gyre__id_directory[index] != NULL;
}

/* The block comes first, so that every number below one that is in use has an entry. */
static bool take_new_number(uint32_t *out) {
    uint32_t number = numbers_used;
    do {
        if (number == GYRE__ID_MAX_PAGES || !ensure_block(number / BLOCK)) {
            return false;
        }
    } while (!atomic_compare_exchange_weak(&numbers_used, &number, number + 1));
    *out = number;
    return true;
}

/* ---- A table ---- */

static bool add_page(struct gyre__id_table *table) {
    uint32_t number;
    struct gyre__id_page *page = malloc(sizeof *page);
    if (!page || !(take_free_number(&number) || take_new_number(&number))) {
        free(page);
        return false;
    }
    struct gyre__id_entry *entry = entry_of(number);
    for (size_t at = 0; at < SLOTS; at++) {
        page->slots[at] = (struct gyre__id_slot){.generation = entry->last_generation + 1};
    }
    page->vacant = ALL_VACANT;
    page->number = number;
    gyre__list_append(&table->roomy, &page->roomy);
    entry->page = page;
    entry->table = table;
    if (table->end_page == 0 || number < table->first_page) {
        table->first_page = number;
    }
    if (number >= table->end_page) {
        table->end_page = number + 1;
    }
    table->pages++;
    return true;
}

static void free_page(struct gyre__id_table *table, struct gyre__id_page *page) {
    struct gyre__id_entry *entry = entry_of(page->number);
    for (const struct gyre__id_slot *slot = page->slots; slot < page->slots + SLOTS; slot++) {
        uint32_t last = slot->object ? slot->generation : slot->generation - 1;
        entry->last_generation = last > entry->last_generation ? last : entry->last_generation;
    }
    entry->table = NULL;
    if (entry->last_generation < UINT32_MAX) { /* or else the number is retired */
        give_number_back(page->number);
    }
    if (page->vacant != 0) {
        gyre__unlink(&page->roomy);
    }
    table->pages--;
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
    struct gyre__id_page *page = entry_of((uint32_t)id / SLOTS)->page;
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
    if (*cursor < table->first_page * SLOTS) {
        *cursor = table->first_page * SLOTS;
    }
    while (*cursor / SLOTS < table->end_page) {
        const struct gyre__id_page *page = gyre__id_page(table, *cursor / SLOTS);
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

/* From the top down, so that the next table gets these numbers in their order. */
void gyre__id_table_destroy(struct gyre__id_table *table) {
    for (uint32_t number = table->end_page; table->pages > 0;) {
        struct gyre__id_page *page = gyre__id_page(table, --number);
        if (page) {
            free_page(table, page);
        }
    }
    *table = (struct gyre__id_table){0};
}
