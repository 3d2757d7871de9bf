/* An intrusive hash table for keys that a peer may have chosen.
 *
 * It uses linear hashing: an insertion splits a bucket or two, a removal merges a few, and buckets
 * come in segments of 72 KiB at most. So there is never a rehash, or a large allocation, to wait
 * for. */
#ifndef GYRE_TABLE_TABLE_H
#define GYRE_TABLE_TABLE_H

#include "base/siphash.h"

#include <stdbool.h>

/* Embedded by its owner, which keeps the key's bytes at a fixed distance after it. */
struct gyre__table_entry {
    struct gyre__table_entry *next;
    uint32_t hash;
    uint32_t key_len;
};

struct gyre__key {
    const void *bytes; /* not NULL */
    uint32_t len;
    uint32_t hash;
};

struct gyre__table {
    struct gyre__siphash_key secret;
    size_t entry_offset; /* from the start of an owner to its entry */
    size_t key_offset;   /* from an entry to its key */
    size_t count;
    size_t buckets;
    size_t mask; /* one less than the least power of two that covers `buckets` */
    struct gyre__table_group **segments; /* each an array */
};

/* The offsets are those of the entry and the key in an owner.
 * -ENOMEM. Call gyre__table_destroy even then; it leaves the entries alone. */
int gyre__table_init(struct gyre__table *table, const struct gyre__siphash_key *secret,
                     size_t entry_offset, size_t key_offset);
void gyre__table_destroy(struct gyre__table *table);

/* Hashes a key for any table with this one's secret. Reads nothing that changes. */
static inline struct gyre__key gyre__table_key(const struct gyre__table *table, const void *bytes,
                                               size_t len) {
    uint64_t hash = gyre__siphash(&table->secret, bytes, len);
    return (struct gyre__key){.bytes = bytes, .len = (uint32_t)len, .hash = (uint32_t)hash};
}

/* Copies a key into an entry that has room for it, and reads it back. */
void gyre__table_set_key(const struct gyre__table *table, struct gyre__table_entry *entry,
                         struct gyre__key key);
struct gyre__key gyre__table_key_of(const struct gyre__table *table,
                                    const struct gyre__table_entry *entry);

bool gyre__table_matches(const struct gyre__table *table, const struct gyre__table_entry *entry,
                         struct gyre__key key);

/* Starts fetching the key's bucket, so that a cache miss can pass while the caller does other work.
 */
void gyre__table_prefetch(const struct gyre__table *table, struct gyre__key key);

struct gyre__table_entry *gyre__table_find(const struct gyre__table *table, struct gyre__key key);

/* The entry's key must not be in the table. Cannot fail: without memory, chains grow longer. */
void gyre__table_insert(struct gyre__table *table, struct gyre__table_entry *entry);

void gyre__table_remove(struct gyre__table *table, struct gyre__table_entry *entry);

/* Iterates: the entry that follows `entry`, or the first for NULL. The order depends on the keys
 * alone, so the table may change in between and `entry` need not be in it any more: each key that
 * stays throughout is met exactly once, and no key twice. */
struct gyre__table_entry *gyre__table_after(const struct gyre__table *table,
                                            const struct gyre__table_entry *entry);

/* Empties the table and returns its entries, chained by `next`. */
struct gyre__table_entry *gyre__table_take_all(struct gyre__table *table);

#endif
