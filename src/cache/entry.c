/* Storing, finding, expiring and evicting a cache's entries. */
#include "base/invalid.h"
#include "base/ns.h"
#include "cache/cache.h"

#include <errno.h>
#include <stdlib.h>

static gyre_ns read_clock(const gyre_cache *cache) {
    return gyre__loop_clock(cache->loop);
}

static struct gyre__cache_entry *least_recently_used(const gyre_cache *cache) {
    return GYRE__OWNER(cache->by_use.next, struct gyre__cache_entry, chore.link);
}

static bool has_expired(const gyre_cache *cache, const struct gyre__cache_entry *entry) {
    return entry->deadline != GYRE_NEVER && entry->deadline <= read_clock(cache);
}

/* For an entry that is stored, or about to be. */
static void change_deadline(gyre_cache *cache, struct gyre__cache_entry *entry, gyre_ns deadline) {
    cache->expiring -= entry->deadline != GYRE_NEVER;
    cache->expiring += deadline != GYRE_NEVER;
    entry->deadline = deadline;
    if (deadline == GYRE_NEVER) {
        gyre_timer_stop(cache->loop, &entry->timer);
    } else {
        gyre_timer_start_at(cache->loop, &entry->timer, deadline);
    }
    gyre__handle_set_active(cache->loop, &cache->handle, cache->expiring > 0);
}

/* ---- Leaving ---- */

static void run_release(gyre_cache *cache, struct gyre__chore *chore) {
    struct gyre__cache_entry *entry = GYRE__OWNER(chore, struct gyre__cache_entry, chore);
    if (cache->options.release) {
        GYRE__TIMED(cache->loop, "cache_release", cache->options.release,
                    cache->options.release(cache, entry->key, entry->entry.key_len, entry->value,
                                           entry->reason));
    }
    free(entry);
}

void gyre__cache_release(gyre_cache *cache, struct gyre__cache_entry *entry,
                         gyre_cache_reason reason) {
    entry->reason = reason;
    gyre__cache_defer(cache, &entry->chore);
}

static void drop(gyre_cache *cache, struct gyre__cache_entry *entry, gyre_cache_reason reason) {
    cache->stats.expiries += reason == GYRE_CACHE_EXPIRED;
    cache->stats.evictions += reason == GYRE_CACHE_EVICTED;
    change_deadline(cache, entry, GYRE_NEVER);
    gyre__table_remove(&cache->stored, &entry->entry);
    gyre__unlink(&entry->chore.link);
    gyre__cache_release(cache, entry, reason);
}

void gyre__cache_drop_all(gyre_cache *cache) {
    while (!gyre__list_empty(&cache->by_use)) {
        drop(cache, least_recently_used(cache), GYRE_CACHE_FREED);
    }
}

static void expire(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    drop(timer->data, GYRE__OWNER(timer, struct gyre__cache_entry, timer), GYRE_CACHE_EXPIRED);
}

/* ---- Finding ---- */

int gyre__cache_key(struct gyre__key *out, const gyre_cache *cache, const void *key, size_t len) {
    if (len > GYRE_CACHE_KEY_MAX) {
        return -ENAMETOOLONG;
    }
    if (!key && len > 0) {
        return gyre__invalid("key must not be NULL unless its length is 0");
    }
    *out = gyre__table_key(&cache->stored, key ? key : "", len);
    return 0;
}

/* The wheel rounds deadlines up and may be behind, so it is the clock that decides. */
static struct gyre__cache_entry *find_live(gyre_cache *cache, struct gyre__key key) {
    struct gyre__cache_entry *entry = gyre__cache_entry_of(gyre__table_find(&cache->stored, key));
    if (entry && has_expired(cache, entry)) {
        drop(cache, entry, GYRE_CACHE_EXPIRED);
        return NULL;
    }
    return entry;
}

static int look_up(struct gyre__cache_entry **out, gyre_cache *cache, const void *key, size_t len) {
    struct gyre__key hashed;
    int error = gyre__cache_key(&hashed, cache, key, len);
    if (error < 0) {
        return error;
    }
    *out = find_live(cache, hashed);
    return *out ? 0 : -ENOENT;
}

struct gyre__cache_entry *gyre__cache_use(gyre_cache *cache, struct gyre__key key) {
    struct gyre__cache_entry *entry = find_live(cache, key);
    if (!entry) {
        cache->stats.misses++;
        return NULL;
    }
    cache->stats.hits++;
    gyre__unlink(&entry->chore.link);
    gyre__list_append(&cache->by_use, &entry->chore.link);
    return entry;
}

int gyre_cache_get(void **out, gyre_cache *cache, const void *key, size_t key_len) {
    struct gyre__key hashed;
    int error = gyre__cache_key(&hashed, cache, key, key_len);
    if (error < 0) {
        return error;
    }
    const struct gyre__cache_entry *entry = gyre__cache_use(cache, hashed);
    if (entry && out) {
        *out = entry->value;
    }
    return entry ? 0 : -ENOENT;
}

int gyre_cache_remaining(gyre_ns *out, gyre_cache *cache, const void *key, size_t key_len) {
    gyre_ns now = read_clock(cache); /* first, so that a live entry has time left */
    struct gyre__cache_entry *entry;
    int error = look_up(&entry, cache, key, key_len);
    if (error == 0) {
        *out = gyre__cache_entry_remaining(entry, now);
    }
    return error;
}

/* ---- Changing ---- */

static void set_deadline(gyre_cache *cache, struct gyre__cache_entry *entry, gyre_ns ttl,
                         double jitter) {
    ttl = ttl == GYRE_CACHE_DEFAULT_TTL ? cache->options.ttl : ttl;
    if (ttl == GYRE_NEVER) {
        change_deadline(cache, entry, GYRE_NEVER);
        return;
    }
    ttl = gyre__jitter_apply(&cache->jitter, ttl, jitter);
    change_deadline(cache, entry,
                    gyre__ns_min(gyre__ns_after(read_clock(cache), ttl), GYRE_NEVER - 1));
}

struct gyre__cache_entry *gyre__cache_entry_new(gyre_cache *cache, struct gyre__key key,
                                                void *value) {
    struct gyre__cache_entry *entry = malloc(sizeof *entry + key.len);
    if (entry) {
        *entry = (struct gyre__cache_entry){
            .chore.run = run_release, .value = value, .deadline = GYRE_NEVER};
        gyre__timer_init_internal(&entry->timer, expire, cache);
        gyre_timer_set_background(cache->loop, &entry->timer, true);
        gyre__table_set_key(&cache->stored, &entry->entry, key);
    }
    return entry;
}

void gyre__cache_store(gyre_cache *cache, struct gyre__cache_entry *entry, gyre_ns ttl) {
    struct gyre__cache_entry *old =
        find_live(cache, gyre__table_key_of(&cache->stored, &entry->entry));
    if (old) {
        drop(cache, old, GYRE_CACHE_REPLACED);
    } else if (cache->stored.count == cache->options.max_entries) {
        old = least_recently_used(cache);
        drop(cache, old, has_expired(cache, old) ? GYRE_CACHE_EXPIRED : GYRE_CACHE_EVICTED);
    }
    gyre__table_insert(&cache->stored, &entry->entry);
    gyre__list_append(&cache->by_use, &entry->chore.link);
    set_deadline(cache, entry, ttl, cache->options.jitter);
}

int gyre_cache_set(gyre_cache *cache, const void *key, size_t key_len, void *value, gyre_ns ttl) {
    struct gyre__key hashed;
    int error = gyre__cache_key(&hashed, cache, key, key_len);
    if (error < 0) {
        return error;
    }
    if (gyre__cache_refuses(cache)) {
        return -ECANCELED;
    }
    struct gyre__cache_entry *entry = gyre__cache_entry_new(cache, hashed, value);
    if (!entry) {
        return -ENOMEM;
    }
    gyre__cache_supersede_load(cache, hashed);
    gyre__cache_store(cache, entry, ttl);
    return 0;
}

int gyre_cache_set_ttl(gyre_cache *cache, const void *key, size_t key_len, gyre_ns ttl) {
    struct gyre__cache_entry *entry;
    int error = look_up(&entry, cache, key, key_len);
    if (error == 0) {
        set_deadline(cache, entry, ttl, 0);
    }
    return error;
}

int gyre_cache_remove(gyre_cache *cache, const void *key, size_t key_len) {
    struct gyre__key hashed;
    int error = gyre__cache_key(&hashed, cache, key, key_len);
    if (error < 0) {
        return error;
    }
    gyre__cache_supersede_load(cache, hashed);
    struct gyre__cache_entry *entry = find_live(cache, hashed);
    if (!entry) {
        return -ENOENT;
    }
    drop(cache, entry, GYRE_CACHE_REMOVED);
    return 0;
}
