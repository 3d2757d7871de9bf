#include "task/table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    SEGMENT = 256,       /* buckets; also the fewest that a table has */
    SPLIT_LOOKAHEAD = 8, /* buckets split in order, so their entries can be fetched early */
};

static struct gyre__table_entry **bucket_at(const struct gyre__table *table, size_t index) {
    return &table->segments[index / SEGMENT][index % SEGMENT];
}

/* The bucket that `index` is split from and merged into. */
static size_t parent_of(const struct gyre__table *table, size_t index) {
    return index & (table->mask >> 1);
}

static struct gyre__table_entry **bucket_for(const struct gyre__table *table, uint32_t hash) {
    size_t index = hash & table->mask;
    return bucket_at(table, index < table->buckets ? index : parent_of(table, index));
}

static void push(struct gyre__table_entry **chain, struct gyre__table_entry *entry) {
    entry->next = *chain;
    *chain = entry;
}

static void move_chain(struct gyre__table_entry **to, struct gyre__table_entry **from) {
    while (*from) {
        struct gyre__table_entry *entry = *from;
        *from = entry->next;
        push(to, entry);
    }
}

static bool add_segment(struct gyre__table *table) {
    size_t used = table->buckets / SEGMENT;
    if ((used & (used - 1)) == 0) {
        void *segments = reallocarray(table->segments, used ? 2 * used : 1, sizeof(void *));
        if (!segments) {
            return false;
        }
        table->segments = segments;
    }
    table->segments[used] = calloc(SEGMENT, sizeof(void *));
    return table->segments[used] != NULL;
}

static void split_bucket(struct gyre__table *table) {
    if (table->buckets % SEGMENT == 0 && !add_segment(table)) {
        return;
    }
    size_t index = table->buckets++;
    if (index > table->mask) {
        table->mask = 2 * table->mask + 1;
    }
    __builtin_prefetch(*bucket_at(table, parent_of(table, index + 2 * (size_t)SPLIT_LOOKAHEAD)));
    const struct gyre__table_entry *soon =
        *bucket_at(table, parent_of(table, index + SPLIT_LOOKAHEAD));
    if (soon) {
        __builtin_prefetch(soon->next);
    }

    struct gyre__table_entry **link = bucket_at(table, parent_of(table, index));
    while (*link) {
        struct gyre__table_entry *entry = *link;
        if ((entry->hash & table->mask) == index) {
            *link = entry->next;
            push(bucket_at(table, index), entry);
        } else {
            link = &entry->next;
        }
    }
}

static void merge_bucket(struct gyre__table *table) {
    size_t index = --table->buckets;
    move_chain(bucket_at(table, parent_of(table, index)), bucket_at(table, index));
    if (index % SEGMENT == 0) {
        free(table->segments[index / SEGMENT]);
    }
    if (index == table->mask / 2 + 1) {
        table->mask /= 2;
    }
}

static void shrink_to_fit(struct gyre__table *table) {
    while (table->buckets > SEGMENT && table->buckets > 8 * table->count) {
        merge_bucket(table);
    }
}

int gyre__table_init(struct gyre__table *table, const struct gyre__siphash_key *secret,
                     size_t key_offset) {
    *table = (struct gyre__table){.secret = *secret, .key_offset = key_offset, .mask = SEGMENT - 1};
    if (!add_segment(table)) {
        return -ENOMEM;
    }
    table->buckets = SEGMENT;
    return 0;
}

void gyre__table_destroy(struct gyre__table *table) {
    for (size_t index = 0; index < table->buckets; index += SEGMENT) {
        free(table->segments[index / SEGMENT]);
    }
    free(table->segments);
}

void gyre__table_set_key(const struct gyre__table *table, struct gyre__table_entry *entry,
                         struct gyre__key key) {
    entry->hash = key.hash;
    entry->key_len = key.len;
    memcpy((char *)entry + table->key_offset, key.bytes, key.len);
}

struct gyre__key gyre__table_key_of(const struct gyre__table *table,
                                    const struct gyre__table_entry *entry) {
    return (struct gyre__key){(const char *)entry + table->key_offset, entry->key_len, entry->hash};
}

bool gyre__table_matches(const struct gyre__table *table, const struct gyre__table_entry *entry,
                         struct gyre__key key) {
    return entry->hash == key.hash && entry->key_len == key.len &&
           memcmp((const char *)entry + table->key_offset, key.bytes, key.len) == 0;
}

struct gyre__table_entry *gyre__table_find(const struct gyre__table *table, struct gyre__key key) {
    struct gyre__table_entry *entry = *bucket_for(table, key.hash);
    while (entry && !gyre__table_matches(table, entry, key)) {
        entry = entry->next;
    }
    return entry;
}

void gyre__table_insert(struct gyre__table *table, struct gyre__table_entry *entry) {
    push(bucket_for(table, entry->hash), entry);
    table->count++;
    for (int splits = 0; splits < 2 && table->count > table->buckets / 4 * 3; splits++) {
        split_bucket(table);
    }
}

void gyre__table_remove(struct gyre__table *table, struct gyre__table_entry *entry) {
    struct gyre__table_entry **link = bucket_for(table, entry->hash);
    while (*link != entry) {
        link = &(*link)->next;
    }
    *link = entry->next;
    table->count--;
    shrink_to_fit(table);
}

struct gyre__table_entry *gyre__table_take_all(struct gyre__table *table) {
    struct gyre__table_entry *all = NULL;
    for (size_t index = 0; index < table->buckets; index++) {
        move_chain(&all, bucket_at(table, index));
    }
    table->count = 0;
    shrink_to_fit(table);
    return all;
}
