/* An expiring cache: your pointers, found by binary keys. Loop thread only.
 *
 * Expiry     Entries expire by themselves, and no call finds one whose time is up. Entries that
 *            will expire keep gyre_loop_run going, unless the cache is in the background.
 *            gyre_loop_walk shows it as "cache".
 * TTLs       A `ttl` is a length of time from the call, GYRE_NEVER, or GYRE_CACHE_DEFAULT_TTL. In a
 *            call, zero or less means now: the entry expires at once. In the options, zero means
 *            that entries do not expire.
 * Keys       are copied, may be empty, and may come from a peer: they are hashed with a random key.
 *            A call gives -ENAMETOOLONG past GYRE_CACHE_KEY_MAX, and -EINVAL for a NULL key with a
 *            length.
 * Callbacks  run in order at the end of a turn. If thousands of gyre_cache_take calls wait for one
 *            load, answering them takes several turns, and later callbacks wait for that. */
#ifndef GYRE_CACHE_H
#define GYRE_CACHE_H

#include <gyre/loop.h>

GYRE_BEGIN_DECLS

/* The longest key, in bytes. */
#define GYRE_CACHE_KEY_MAX 65536

/* As a call's `ttl`: use the `ttl` of the cache's options. */
#define GYRE_CACHE_DEFAULT_TTL INT64_MIN

/* A cache. Valid until gyre_cache_free or gyre_loop_free. */
typedef struct gyre_cache gyre_cache;

/* A load under way. Valid until you finish or fail it, or the loop has been freed. */
typedef struct gyre_cache_load gyre_cache_load;

/* Why a value left the cache. */
typedef enum {
    GYRE_CACHE_EXPIRED,    /* its TTL ran out */
    GYRE_CACHE_EVICTED,    /* to stay within max_entries */
    GYRE_CACHE_REPLACED,   /* its key was given another value */
    GYRE_CACHE_REMOVED,    /* by gyre_cache_remove */
    GYRE_CACHE_SUPERSEDED, /* loaded but never stored: its key was set or removed meanwhile */
    GYRE_CACHE_FREED,      /* with the cache or the loop */
} gyre_cache_reason;

/* The callbacks and limits of a cache. */
typedef struct gyre_cache_options {
    /* Disposes of a value that has left the cache. It runs from the loop, exactly once for each
     * successful set and finished load. The key may have a new value by then. */
    void (*release)(gyre_cache *cache, const void *key, size_t key_len, void *value,
                    gyre_cache_reason reason);

    /* Fetches a missing key for gyre_cache_take. Finish or fail the load exactly once, here or
     * later; `key` is valid until then. The cache sets it no time limit. */
    void (*load)(gyre_cache *cache, const void *key, size_t key_len, gyre_cache_load *load);

    void *context;      /* for gyre_cache_context */
    gyre_ns ttl;        /* what GYRE_CACHE_DEFAULT_TTL means; zero means no expiry */
    double jitter;      /* from 0 to 1: 0.05 changes each stored value's TTL at random within 5% */
    size_t max_entries; /* one more evicts the least recently used; default no limit */
    size_t max_takes;   /* most takes that await their answer; default no limit */
    uint64_t seed;      /* makes jitter repeat from run to run, for tests; default random */
} gyre_cache_options;

/* What gyre_cache_stats reports. All but `entries` count from the cache's creation. */
typedef struct gyre_cache_counts {
    uint64_t entries;   /* now held, with expired ones that have not been removed yet */
    uint64_t hits;      /* of gets and takes */
    uint64_t misses;    /* gets and takes that found no value */
    uint64_t expiries;  /* entries whose TTL ran out */
    uint64_t evictions; /* entries dropped to stay within max_entries */
} gyre_cache_counts;

/* Makes an empty cache. `options` may be NULL.
 * -EINVAL: a negative `ttl`, or `jitter` out of range. Otherwise getrandom's error. */
GYRE_API int gyre_cache_new(gyre_cache **out, gyre_loop *loop, const gyre_cache_options *options);

/* Frees the cache. Takes are answered, with -ECANCELED if they were waiting for a load, and values
 * released: inside this call or, from one of the cache's own callbacks, as soon as that returns.
 * Loads that have begun must still be finished or failed. NULL is ignored. */
GYRE_API void gyre_cache_free(gyre_cache *cache);

/* Finds a value and marks it as used. Whatever happens to the key, the value is not released
 * before you return to the loop or free the cache. `out` may be NULL. -ENOENT: a miss. */
GYRE_API int gyre_cache_get(void **out, gyre_cache *cache, const void *key, size_t key_len);

/* Stores a value and marks it as used. A `ttl` of zero means now, not off. The key's old value is
 * released even if it is the same pointer; to renew a value use gyre_cache_set_ttl. If the call
 * fails, `value` is still yours. */
GYRE_API int gyre_cache_set(gyre_cache *cache, const void *key, size_t key_len, void *value,
                            gyre_ns ttl);

/* Gives an entry a new TTL, without jitter. Zero means now, not off: use GYRE_NEVER for that.
 * -ENOENT: no such entry. */
GYRE_API int gyre_cache_set_ttl(gyre_cache *cache, const void *key, size_t key_len, gyre_ns ttl);

/* The time that an entry has left, or GYRE_NEVER. -ENOENT: no such entry. */
GYRE_API int gyre_cache_remaining(gyre_ns *out, gyre_cache *cache, const void *key, size_t key_len);

/* Removes an entry. -ENOENT: there was none; a load of the key is superseded all the same. */
GYRE_API int gyre_cache_remove(gyre_cache *cache, const void *key, size_t key_len);

/* In the background, entries expire as before but do not keep gyre_loop_run going. This also
 * applies to the entries that are stored already. */
GYRE_API void gyre_cache_set_background(gyre_cache *cache, bool background);

/* Gets one entry. `remaining` is positive, or GYRE_NEVER. `key` is valid until the callback
 * returns. */
typedef void gyre_cache_walk_fn(gyre_cache *cache, const void *key, size_t key_len, void *value,
                                gyre_ns remaining, void *context);

/* Shows `fn` each entry, inside this call and in no particular order, without marking it as used.
 * Entries may come and go meanwhile: a key that is there throughout is shown exactly once, and no
 * key twice. Allocates nothing. */
GYRE_API void gyre_cache_walk(gyre_cache *cache, gyre_cache_walk_fn *fn, void *context);

/* Answers a take, which is a call of gyre_cache_take. `error` is 0, the load's error, or
 * -ECANCELED. `value` is lent until the callback returns. */
typedef void gyre_cache_take_fn(gyre_cache *cache, void *value, void *data, int error);

/* Gets a value, which stays in the cache, and on a miss has `load` fetch it. However many takes
 * wait for a key, it is loaded once. After a successful call `done` runs exactly once, from the
 * loop, also for a hit.
 *
 * Setting or removing the key supersedes its load: the result still goes to the takes that were
 * waiting, but is not stored, and later takes do not wait for it.
 * -EINVAL: no `done`, or the cache has no `load`. -ENOBUFS: max_takes await their answer. */
GYRE_API int gyre_cache_take(gyre_cache *cache, const void *key, size_t key_len,
                             gyre_cache_take_fn *done, void *data);

/* Ends a load with a value, which is stored as by gyre_cache_set.
 * -ECANCELED: the cache has been freed. The load has ended, and `value` is still yours. */
GYRE_API GYRE_MUST_CHECK int gyre_cache_load_finish(gyre_cache_load *load, void *value,
                                                    gyre_ns ttl);

/* Ends a load with a negative errno (anything else becomes -EIO). The failure is not cached. */
GYRE_API void gyre_cache_load_fail(gyre_cache_load *load, int error);

/* Reads the cache's counts. */
GYRE_API void gyre_cache_stats(gyre_cache_counts *out, const gyre_cache *cache);

/* The loop that the cache is on. */
GYRE_API gyre_loop *gyre_cache_loop(const gyre_cache *cache);

/* The `context` of its options. */
GYRE_API void *gyre_cache_context(const gyre_cache *cache);

GYRE_END_DECLS

#endif
