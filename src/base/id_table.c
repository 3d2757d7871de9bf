#include "base/id_table.h"

#include <errno.h>
#include <stdlib.h>

enum {
    FIRST_CAPACITY = 16,
    MAX_CAPACITY = 1 << GYRE__ID_INDEX_BITS,
};

static int grow(struct gyre__id_table *table) {
    if (table->capacity == MAX_CAPACITY) {
        return -ENOMEM;
    }
    uint32_t capacity = table->capacity ? table->capacity * 2 : FIRST_CAPACITY;
    struct gyre__id_slot *slots = realloc(table->slots, capacity * sizeof *slots);
    if (!slots) {
        return -ENOMEM;
    }
    table->slots = slots;
    table->capacity = capacity;
    return 0;
}

int gyre__id_add(uint64_t *id, struct gyre__id_table *table, void *object) {
    uint32_t index;
    if (table->vacant > 0) {
        index = table->first_vacant;
        table->first_vacant = table->slots[index].next_vacant;
        table->vacant--;
    } else {
        if (table->used == table->capacity && grow(table) < 0) {
            return -ENOMEM;
        }
        index = table->used++;
        table->slots[index].generation = 1;
    }
    table->slots[index].object = object;
    *id = (uint64_t)table->slots[index].generation << 32 | index;
    return 0;
}

void gyre__id_remove(struct gyre__id_table *table, uint64_t id) {
    uint32_t index = (uint32_t)id;
    struct gyre__id_slot *slot = &table->slots[index];
    slot->object = NULL;
    /* A slot that has run out of generations is retired, so that no id ever comes back. */
    if (++slot->generation != 0) {
        slot->next_vacant = table->first_vacant;
        table->first_vacant = index;
        table->vacant++;
    }
}

void *gyre__id_next(const struct gyre__id_table *table, uint32_t *cursor) {
    while (*cursor < table->used) {
        void *object = table->slots[(*cursor)++].object;
        if (object) {
            return object;
        }
    }
    return NULL;
}

void gyre__id_table_destroy(struct gyre__id_table *table) {
    free(table->slots);
    *table = (struct gyre__id_table){0};
}
