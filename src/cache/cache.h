/* The expiring cache. No callback may run inside a call, so each is a chore that waits in one queue
 * for the end of the turn. The queue's order also keeps values alive: every answer that lends a
 * value is ahead of its release. */
#ifndef GYRE_CACHE_CACHE_H
#define GYRE_CACHE_CACHE_H

#include "base/budget.h"
#include "base/jitter.h"
#include "loop/loop.h"
#include "table/table.h"

#include <gyre/cache.h>

struct gyre__chore {
    struct gyre__link link;
    void (*run)(gyre_cache *cache, struct gyre__chore *chore);
};

struct gyre__cache_entry {
    gyre_timer timer;         /* its data is the cache, which keeps the loop alive for it */
    struct gyre__chore chore; /* its link is in `by_use` while the entry is stored */
    void *value;              /* in `loading`, the load */
    union {
        gyre_ns deadline;         /* while stored */
        gyre_cache_reason reason; /* afterwards */
    };
    struct gyre__table_entry entry;
    unsigned char key[];
};

struct gyre_cache {
    struct gyre__handle handle;
    gyre_loop *loop;
    gyre_cache_options options; /* with defaults filled in */
    struct gyre__jitter jitter;
    gyre_cache_counts stats;

    struct gyre__table stored;
    struct gyre__link by_use; /* least recent first */
    size_t expiring;          /* of the entries stored */

    struct gyre__table loading; /* the entries of loads not superseded; same secret as `stored` */
    struct gyre__link loads;    /* all that have not ended */
    size_t takes;

    struct gyre__link chores;
    struct gyre__budget budget; /* every chore that is asked for earns credit */
    bool in_callback;
    bool closed; /* it takes nothing more, and goes when its last load has ended */
};

static inline struct gyre__cache_entry *gyre__cache_entry_of(struct gyre__table_entry *entry) {
    return entry ? GYRE__OWNER(entry, struct gyre__cache_entry, entry) : NULL;
}

static inline bool gyre__cache_refuses(const gyre_cache *cache) {
    return cache->closed || gyre__loop_is_freeing(cache->loop);
}

/* A chore has been asked for. If it does not come due in this turn, the credit goes to others. */
static inline void gyre__cache_add_credit(gyre_cache *cache) {
    gyre__budget_earn(&cache->budget, 1);
    gyre__handle_unsettle(cache->loop, &cache->handle);
}

static inline void gyre__cache_defer(gyre_cache *cache, struct gyre__chore *chore) {
    gyre__list_append(&cache->chores, &chore->link);
    gyre__cache_add_credit(cache);
}

/* ---- Entries ---- */

/* Checks and hashes a caller's key. */
int gyre__cache_key(struct gyre__key *out, const gyre_cache *cache, const void *key, size_t len);

/* An entry that is in no table, or NULL. */
struct gyre__cache_entry *gyre__cache_entry_new(gyre_cache *cache, struct gyre__key key,
                                                void *value);

/* The key's entry, counted as a hit and marked as used; or NULL, counted as a miss. */
struct gyre__cache_entry *gyre__cache_use(gyre_cache *cache, struct gyre__key key);

/* Positive, GYRE_NEVER, or 0 if the entry has expired. */
static inline gyre_ns gyre__cache_entry_remaining(const struct gyre__cache_entry *entry,
                                                  gyre_ns now) {
    if (entry->deadline == GYRE_NEVER) {
        return GYRE_NEVER;
    }
    return entry->deadline > now ? entry->deadline - now : 0;
}

/* Stores an entry, replacing or evicting another as needed. */
void gyre__cache_store(gyre_cache *cache, struct gyre__cache_entry *entry, gyre_ns ttl);

/* Has an entry that is in no table released and freed. */
void gyre__cache_release(gyre_cache *cache, struct gyre__cache_entry *entry,
                         gyre_cache_reason reason);

void gyre__cache_drop_all(gyre_cache *cache);

/* ---- Loads ---- */

/* If the key is being loaded, keeps the result from being stored. */
void gyre__cache_supersede_load(gyre_cache *cache, struct gyre__key key);

/* Has every waiting take answered with -ECANCELED. */
void gyre__cache_cancel_takes(gyre_cache *cache);

/* Frees the loads that nobody can end any more. */
void gyre__cache_discard_loads(gyre_cache *cache);

#endif
