/* Generation-checked ids: numbers that find an object until it is removed, and nothing afterwards.
 * A zeroed table is empty. It grows to the most objects ever held at once, 16 bytes each. */
#ifndef GYRE_BASE_ID_TABLE_H
#define GYRE_BASE_ID_TABLE_H

#include <gyre/base.h>

/* An id is a generation (the high half, never 0), four spare bits that are 0, and an index. */
enum {
    GYRE__ID_INDEX_BITS = 28
};
#define GYRE__ID_SPARE_BITS (UINT64_C(0xf) << GYRE__ID_INDEX_BITS)

struct gyre__id_slot {
    void *object; /* NULL while vacant */
    uint32_t generation;
    uint32_t next_vacant;
};

struct gyre__id_table {
    struct gyre__id_slot *slots;
    uint32_t used; /* slots that have ever held an object */
    uint32_t capacity;
    uint32_t vacant; /* how many of the used slots are chained from first_vacant */
    uint32_t first_vacant;
};

int gyre__id_add(uint64_t *id, struct gyre__id_table *table, void *object);
void gyre__id_remove(struct gyre__id_table *table, uint64_t id);
void gyre__id_table_destroy(struct gyre__id_table *table);

/* Iterates: the first object from `*cursor`, which starts at 0, or NULL. Objects may come and go in
 * between; each that stays throughout is met exactly once. */
void *gyre__id_next(const struct gyre__id_table *table, uint32_t *cursor);

/* Takes any number; NULL unless it is a current id. */
static inline void *gyre__id_find(const struct gyre__id_table *table, uint64_t id) {
    uint32_t index = (uint32_t)id;
    if (index >= table->used || table->slots[index].generation != id >> 32) {
        return NULL;
    }
    return table->slots[index].object;
}

#endif
