#include "table/table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    GROUP = 8, /* this and the next two count buckets */
    FEWEST = 256,
    SEGMENT = 8192, /* smaller ones lie scattered among the entries, and cost more TLB misses */
    SPLIT_LOOKAHEAD = 8, /* buckets split in order, so their entries can be fetched early */
};

/* Each step along a chain is a cache miss. A bucket's filter has a bit set for each of its entries,
 * and perhaps for some that have left, so most searches for a new key take no step at all. */
struct gyre__table_group {
    struct gyre__table_entry *chains[GROUP];
    uint8_t filters[GROUP];
};

static struct gyre__table_group *group_at(const struct gyre__table *table, size_t bucket) {
    return &table->segments[bucket / SEGMENT][bucket % SEGMENT / GROUP];
}

static struct gyre__table_entry **chain_at(const struct gyre__table *table, size_t bucket) {
    return &group_at(table, bucket)->chains[bucket % GROUP];
}

static uint8_t *filter_at(const struct gyre__table *table, size_t bucket) {
    return &group_at(table, bucket)->filters[bucket % GROUP];
}

static uint8_t filter_bit(uint32_t hash) {
    return (uint8_t)(1U << (hash >> 29));
}

/* The bucket that `index` is split from and merged into. */
static size_t parent_of(const struct gyre__table *table, size_t index) {
    return index & (table->mask >> 1);
}

static size_t bucket_for(const struct gyre__table *table, uint32_t hash) {
    size_t index = hash & table->mask;
    return index < table->buckets ? index : parent_of(table, index);
}

static void file(struct gyre__table *table, struct gyre__table_entry *entry) {
    size_t bucket = bucket_for(table, entry->hash);
    entry->next = *chain_at(table, bucket);
    *chain_at(table, bucket) = entry;
    *filter_at(table, bucket) |= filter_bit(entry->hash);
}

static struct gyre__table_entry *take_chain(struct gyre__table *table, size_t bucket) {
    struct gyre__table_entry *chain = *chain_at(table, bucket);
    *chain_at(table, bucket) = NULL;
    *filter_at(table, bucket) = 0;
    return chain;
}

/* Files a bucket's entries anew, after the number of buckets has changed. */
static void refile(struct gyre__table *table, size_t bucket) {
    for (struct gyre__table_entry *entry = take_chain(table, bucket), *next; entry; entry = next) {
        next = entry->next;
        file(table, entry);
    }
}

static bool is_power_of_two(size_t number) {
    return (number & (number - 1)) == 0;
}

static bool resize_directory(struct gyre__table *table, size_t segments) {
    void *directory = reallocarray(table->segments, segments, sizeof(void *));
    table->segments = directory ? directory : table->segments;
    return directory != NULL;
}

static bool resize_segment(struct gyre__table_group **segment, size_t buckets) {
    void *groups = reallocarray(*segment, buckets / GROUP, sizeof **segment);
    *segment = groups ? groups : *segment;
    return groups != NULL;
}

/* For one more bucket. The first segment doubles until it has its full size. */
static bool make_room(struct gyre__table *table) {
    size_t used = table->buckets / SEGMENT;
    if (used == 0) {
        return !is_power_of_two(table->buckets) ||
               resize_segment(&table->segments[0], 2 * table->buckets);
    }
    if (table->buckets % SEGMENT != 0) {
        return true;
    }
    if (is_power_of_two(used) && !resize_directory(table, 2 * used)) {
        return false;
    }
    table->segments[used] = NULL;
    return resize_segment(&table->segments[used], SEGMENT);
}

/* Undoes make_room, once that bucket has gone. */
static void give_room_back(struct gyre__table *table) {
    size_t used = table->buckets / SEGMENT;
    if (used == 0 && is_power_of_two(table->buckets)) {
        (void)resize_segment(&table->segments[0], table->buckets);
    } else if (table->buckets % SEGMENT == 0) {
        free(table->segments[used]);
        if (is_power_of_two(used)) {
            (void)resize_directory(table, used);
        }
    }
}

static void split_bucket(struct gyre__table *table) {
    if (!make_room(table)) {
        return;
    }
    size_t index = table->buckets++;
    *chain_at(table, index) = NULL;
    *filter_at(table, index) = 0;
    if (index > table->mask) {
        table->mask = 2 * table->mask + 1;
    }
    __builtin_prefetch(*chain_at(table, parent_of(table, index + 2 * (size_t)SPLIT_LOOKAHEAD)));
    const struct gyre__table_entry *soon =
        *chain_at(table, parent_of(table, index + SPLIT_LOOKAHEAD));
    if (soon) {
        __builtin_prefetch(soon->next);
    }

    refile(table, parent_of(table, index));
}

static void merge_bucket(struct gyre__table *table) {
    size_t index = --table->buckets;
    refile(table, index);
    give_room_back(table);
    if (index == table->mask / 2 + 1) {
        table->mask /= 2;
    }
}

static void shrink_to_fit(struct gyre__table *table) {
    while (table->buckets > FEWEST && table->buckets > 8 * table->count) {
        merge_bucket(table);
    }
}

int gyre__table_init(struct gyre__table *table, const struct gyre__siphash_key *secret,
                     size_t entry_offset, size_t key_offset) {
    *table = (struct gyre__table){
        .secret = *secret,
        .entry_offset = entry_offset,
        .key_offset = key_offset - entry_offset,
        .mask = FEWEST - 1,
    };
    if (!resize_directory(table, 1)) {
        return -ENOMEM;
    }
    table->segments[0] = calloc(FEWEST / GROUP, sizeof(struct gyre__table_group));
    if (!table->segments[0]) {
        return -ENOMEM;
    }
    table->buckets = FEWEST;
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

void gyre__table_prefetch(const struct gyre__table *table, struct gyre__key key) {
    size_t bucket = bucket_for(table, key.hash);
    __builtin_prefetch(filter_at(table, bucket));
    __builtin_prefetch(chain_at(table, bucket));
}

struct gyre__table_entry *gyre__table_find(const struct gyre__table *table, struct gyre__key key) {
    size_t bucket = bucket_for(table, key.hash);
    __builtin_prefetch(chain_at(table, bucket));
    if (!(*filter_at(table, bucket) & filter_bit(key.hash))) {
        return NULL;
    }
    for (struct gyre__table_entry *entry = *chain_at(table, bucket); entry; entry = entry->next) {
        /* An owner spans several cache lines, and the caller is about to need them all. */
        __builtin_prefetch((const char *)entry - table->entry_offset);
        __builtin_prefetch((const char *)entry - table->entry_offset / 2);
        __builtin_prefetch((const char *)entry + table->key_offset);
        if (gyre__table_matches(table, entry, key)) {
            return entry;
        }
    }
    return NULL;
}

void gyre__table_insert(struct gyre__table *table, struct gyre__table_entry *entry) {
    file(table, entry);
    table->count++;
    for (int splits = 0; splits < 2 && table->count > table->buckets / 4 * 3; splits++) {
        split_bucket(table);
    }
}

void gyre__table_remove(struct gyre__table *table, struct gyre__table_entry *entry) {
    size_t bucket = bucket_for(table, entry->hash);
    struct gyre__table_entry **link = chain_at(table, bucket);
    while (*link != entry) {
        link = &(*link)->next;
    }
    *link = entry->next;
    if (!*chain_at(table, bucket)) {
        *filter_at(table, bucket) = 0;
    }
    table->count--;
    shrink_to_fit(table);
}

/* Hashes are compared from the lowest bit up, which keeps those of a bucket together however many
 * buckets there are. */
static bool precedes(const struct gyre__table *table, const struct gyre__table_entry *a,
                     const struct gyre__table_entry *b) {
    uint32_t difference = a->hash ^ b->hash;
    if (difference != 0) {
        return (b->hash & difference & -difference) != 0;
    }
    if (a->key_len != b->key_len) {
        return a->key_len < b->key_len;
    }
    return memcmp(gyre__table_key_of(table, a).bytes, gyre__table_key_of(table, b).bytes,
                  a->key_len) < 0;
}

/* Counts in that same order, and comes round to 0. */
static size_t next_suffix(const struct gyre__table *table, size_t suffix) {
    size_t bit = table->mask / 2 + 1;
    for (; suffix & bit; bit /= 2) {
        suffix ^= bit;
    }
    return suffix | bit;
}

struct gyre__table_entry *gyre__table_after(const struct gyre__table *table,
                                            const struct gyre__table_entry *entry) {
    size_t suffix = entry ? entry->hash & table->mask : 0;
    struct gyre__table_entry *best = NULL;
    do {
        struct gyre__table_entry *other = *chain_at(table, bucket_for(table, (uint32_t)suffix));
        for (; other; other = other->next) {
            if ((!entry || precedes(table, entry, other)) &&
                (!best || precedes(table, other, best))) {
                best = other;
            }
        }
        suffix = next_suffix(table, suffix);
    } while (!best && suffix != 0);
    return best;
}

struct gyre__table_entry *gyre__table_take_all(struct gyre__table *table) {
    struct gyre__table_entry *all = NULL;
    for (size_t index = 0; index < table->buckets; index++) {
        for (struct gyre__table_entry *entry = take_chain(table, index), *next; entry;
             entry = next) {
            next = entry->next;
            entry->next = all;
            all = entry;
        }
    }
    table->count = 0;
    shrink_to_fit(table);
    return all;
}
