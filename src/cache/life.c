/* A cache's life, and the two places where it calls its user: chores and walks. */
#include "base/invalid.h"
#include "cache/cache.h"

#include <errno.h>
#include <stdlib.h>

/* Beyond the credit, for each of a turn's few settling passes. */
enum {
    CHORE_BUDGET = 256
};

static gyre_cache *cache_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, gyre_cache, handle);
}

/* Takes only chores that were queued beforehand. With less than the credit, released values and
 * takes could pile up from turn to turn. */
static void do_batch(gyre_cache *cache) {
    struct gyre__link batch;
    gyre__list_init(&batch);
    gyre__list_splice(&batch, &cache->chores);
    size_t left = gyre__budget_begin(&cache->budget, CHORE_BUDGET);
    for (; left > 0 && !gyre__list_empty(&batch); left--) {
        struct gyre__chore *chore = GYRE__OWNER(gyre__list_pop(&batch), struct gyre__chore, link);
        chore->run(cache, chore);
    }
    gyre__list_splice(&batch, &cache->chores);
    gyre__list_splice(&cache->chores, &batch);
    if (!gyre__list_empty(&cache->chores)) { /* such as the answers of loads that ended at once */
        gyre__budget_carry(&cache->budget, CHORE_BUDGET, left);
    }
}

/* One batch, or all of them if the cache is closed. */
static void do_chores(gyre_cache *cache) {
    if (cache->in_callback) {
        return;
    }
    cache->in_callback = true;
    do {
        do_batch(cache);
    } while (cache->closed && !gyre__list_empty(&cache->chores));
    cache->in_callback = false;
}

static void close_cache(struct gyre__handle *handle) {
    gyre_cache *cache = cache_of(handle);
    cache->closed = true;
    gyre__cache_cancel_takes(cache);
    gyre__cache_drop_all(cache);
    do_chores(cache);
}

static void destroy(struct gyre__handle *handle) {
    gyre_cache *cache = cache_of(handle);
    gyre__cache_discard_loads(cache);
    gyre__table_destroy(&cache->stored);
    gyre__table_destroy(&cache->loading);
    free(cache);
}

static void settle(struct gyre__handle *handle) {
    gyre_cache *cache = cache_of(handle);
    do_chores(cache);
    if (!gyre__list_empty(&cache->chores)) {
        gyre__handle_unsettle(cache->loop, handle);
    }
    if (cache->closed && gyre__list_empty(&cache->loads) && !handle->unsettled) {
        gyre__handle_remove(cache->loop, handle);
        destroy(handle);
    }
}

static const struct gyre__handle_type cache_type = {
    .name = "cache",
    .settle = settle,
    .teardown = close_cache,
    .discard = destroy,
};

static int open_cache(gyre_cache *cache) {
    size_t entry_offset = offsetof(struct gyre__cache_entry, entry);
    size_t key_offset = offsetof(struct gyre__cache_entry, key);
    struct gyre__siphash_key secret;
    int error = gyre__siphash_random_key(&secret);
    if (error == 0) {
        error = gyre__jitter_init(&cache->jitter, cache->options.seed);
    }
    if (error == 0) {
        error = gyre__table_init(&cache->stored, &secret, entry_offset, key_offset);
    }
    if (error == 0) {
        error = gyre__table_init(&cache->loading, &secret, entry_offset, key_offset);
    }
    return error < 0 ? error : gyre__handle_add(cache->loop, &cache->handle, &cache_type, -1);
}

int gyre_cache_new(gyre_cache **out, gyre_loop *loop, const gyre_cache_options *options) {
    gyre_cache_options chosen = options ? *options : (gyre_cache_options){0};
    int error = GYRE__CHECK({out != NULL, "out must not be NULL"},
                            {chosen.ttl >= 0, "ttl must not be negative"},
                            {gyre__jitter_valid(chosen.jitter), "jitter must be from 0 to 1"});
    if (error < 0) {
        return error;
    }
    chosen.ttl = chosen.ttl ? chosen.ttl : GYRE_NEVER;
    chosen.max_entries = chosen.max_entries ? chosen.max_entries : SIZE_MAX;
    chosen.max_takes = chosen.max_takes ? chosen.max_takes : SIZE_MAX;

    gyre_cache *cache = malloc(sizeof *cache);
    if (!cache) {
        return -ENOMEM;
    }
    *cache = (gyre_cache){.loop = loop, .options = chosen};
    gyre__list_init(&cache->by_use);
    gyre__list_init(&cache->loads);
    gyre__list_init(&cache->chores);
    error = open_cache(cache);
    if (error < 0) {
        destroy(&cache->handle);
        return error;
    }
    *out = cache;
    return 0;
}

void gyre_cache_free(gyre_cache *cache) {
    if (cache) {
        bool was_running = gyre__loop_begin_callbacks(cache->loop);
        close_cache(&cache->handle);
        gyre__loop_end_callbacks(cache->loop, was_running);
        gyre__handle_unsettle(cache->loop, &cache->handle);
    }
}

void gyre_cache_set_background(gyre_cache *cache, bool background) {
    gyre__handle_set_background(cache->loop, &cache->handle, background);
}

/* Only chores free entries, so one that leaves while it is shown still leads to the next. */
void gyre_cache_walk(gyre_cache *cache, gyre_cache_walk_fn *fn, void *context) {
    bool was_running = gyre__loop_begin_callbacks(cache->loop);
    bool was_in_callback = cache->in_callback;
    cache->in_callback = true;
    for (struct gyre__table_entry *at = NULL; (at = gyre__table_after(&cache->stored, at));) {
        const struct gyre__cache_entry *entry = gyre__cache_entry_of(at);
        gyre_ns remaining = gyre__cache_entry_remaining(entry, gyre__loop_clock(cache->loop));
        if (remaining > 0) {
            GYRE__TIMED(cache->loop, "cache_walk", fn,
                        fn(cache, entry->key, at->key_len, entry->value, remaining, context));
        }
    }
    cache->in_callback = was_in_callback;
    if (cache->closed) {
        do_chores(cache);
    }
    gyre__loop_end_callbacks(cache->loop, was_running);
}

void gyre_cache_stats(gyre_cache_counts *out, const gyre_cache *cache) {
    *out = cache->stats;
    out->entries = cache->stored.count;
}

gyre_loop *gyre_cache_loop(const gyre_cache *cache) {
    return cache->loop;
}

void *gyre_cache_context(const gyre_cache *cache) {
    return cache->options.context;
}
