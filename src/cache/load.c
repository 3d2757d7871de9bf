/* Takes, and the loads that they share. */
#include "base/invalid.h"
#include "cache/cache.h"

#include <errno.h>
#include <stdlib.h>

struct take {
    struct gyre__chore chore; /* its link is in the load's `takes` while it waits */
    gyre_cache_take_fn *done;
    void *data;
    gyre_cache_load *load; /* which has the answer; NULL for a hit */
    void *hit;
};

struct gyre_cache_load {
    struct gyre__chore start;
    struct gyre__link link; /* in the cache's `loads` */
    gyre_cache *cache;
    struct gyre__cache_entry *entry; /* made in advance, so that finishing needs no memory */
    struct gyre__link takes;
    bool superseded;

    /* The answer is kept here, so that ending a load takes no longer for a crowd than for one. */
    void *value;
    int error;
    size_t holders; /* the takes that have yet to get it, and the loader until the load ends */
};

static gyre_cache_load *load_of(struct gyre__link *link) {
    return GYRE__OWNER(link, gyre_cache_load, link);
}

static gyre_cache_load *find_load(const gyre_cache *cache, struct gyre__key key) {
    const struct gyre__cache_entry *entry =
        gyre__cache_entry_of(gyre__table_find(&cache->loading, key));
    return entry ? entry->value : NULL;
}

static void let_go(gyre_cache_load *load) {
    if (--load->holders == 0) {
        free(load);
    }
}

static void run_answer(gyre_cache *cache, struct gyre__chore *chore) {
    struct take *take = GYRE__OWNER(chore, struct take, chore);
    void *value = take->load ? take->load->value : take->hit;
    int error = take->load ? take->load->error : 0;
    if (take->load) {
        let_go(take->load);
    }
    cache->takes--;
    GYRE__TIMED(cache->loop, "cache_take", take->done, take->done(cache, value, take->data, error));
    free(take);
}

/* The first answer stands: a load may still end after its takes were cancelled. */
static void answer_takes(gyre_cache_load *load, void *value, int error) {
    if (!gyre__list_empty(&load->takes)) {
        load->value = value;
        load->error = error;
        gyre__list_splice(&load->cache->chores, &load->takes);
    }
}

static void supersede(gyre_cache_load *load) {
    if (!load->superseded) {
        load->superseded = true;
        gyre__table_remove(&load->cache->loading, &load->entry->entry);
    }
}

/* Returns the load's entry. The load itself may be gone. */
static struct gyre__cache_entry *end_load(gyre_cache_load *load, void *value, int error) {
    struct gyre__cache_entry *entry = load->entry;
    supersede(load);
    answer_takes(load, value, error);
    gyre__unlink(&load->link);
    gyre__handle_unsettle(load->cache->loop, &load->cache->handle);
    let_go(load);
    return entry;
}

void gyre_cache_load_fail(gyre_cache_load *load, int error) {
    free(end_load(load, NULL, error < 0 ? error : -EIO));
}

int gyre_cache_load_finish(gyre_cache_load *load, void *value, gyre_ns ttl) {
    gyre_cache *cache = load->cache;
    if (cache->closed) {
        gyre_cache_load_fail(load, -ECANCELED);
        return -ECANCELED;
    }
    bool superseded = load->superseded;
    struct gyre__cache_entry *entry = end_load(load, value, 0);
    entry->value = value;
    if (superseded) {
        gyre__cache_release(cache, entry, GYRE_CACHE_SUPERSEDED);
    } else {
        gyre__cache_store(cache, entry, ttl);
    }
    return 0;
}

static void run_start(gyre_cache *cache, struct gyre__chore *chore) {
    gyre_cache_load *load = GYRE__OWNER(chore, gyre_cache_load, start);
    if (cache->closed) {
        gyre_cache_load_fail(load, -ECANCELED);
    } else {
        const struct gyre__cache_entry *entry = load->entry;
        GYRE__TIMED(cache->loop, "cache_load", cache->options.load,
                    cache->options.load(cache, entry->key, entry->entry.key_len, load));
    }
}

static gyre_cache_load *new_load(gyre_cache *cache, struct gyre__key key) {
    gyre_cache_load *load = malloc(sizeof *load);
    struct gyre__cache_entry *entry = load ? gyre__cache_entry_new(cache, key, load) : NULL;
    if (!entry) {
        free(load);
        return NULL;
    }
    *load = (gyre_cache_load){.start.run = run_start, .cache = cache, .entry = entry, .holders = 1};
    gyre__list_init(&load->takes);
    gyre__list_append(&cache->loads, &load->link);
    gyre__table_insert(&cache->loading, &entry->entry);
    gyre__cache_defer(cache, &load->start);
    return load;
}

static int serve(gyre_cache *cache, struct gyre__key key, struct take *take) {
    const struct gyre__cache_entry *entry = gyre__cache_use(cache, key);
    if (entry) {
        take->hit = entry->value;
        gyre__cache_defer(cache, &take->chore);
        return 0;
    }
    gyre_cache_load *load = find_load(cache, key);
    load = load ? load : new_load(cache, key);
    if (!load) {
        return -ENOMEM;
    }
    take->load = load;
    load->holders++;
    gyre__list_append(&load->takes, &take->chore.link);
    gyre__cache_add_credit(cache);
    return 0;
}

int gyre_cache_take(gyre_cache *cache, const void *key, size_t key_len, gyre_cache_take_fn *done,
                    void *data) {
    struct gyre__key hashed;
    int error = gyre__cache_key(&hashed, cache, key, key_len);
    if (error < 0) {
        return error;
    }
    if (!done || !cache->options.load) {
        return gyre__invalid(done ? "the cache needs the load option for this"
                                  : "done must not be NULL");
    }
    if (gyre__cache_refuses(cache)) {
        return -ECANCELED;
    }
    if (cache->takes == cache->options.max_takes) {
        return -ENOBUFS;
    }
    struct take *take = malloc(sizeof *take);
    if (!take) {
        return -ENOMEM;
    }
    *take = (struct take){.chore.run = run_answer, .done = done, .data = data};
    error = serve(cache, hashed, take);
    if (error < 0) {
        free(take);
        return error;
    }
    cache->takes++;
    return 0;
}

void gyre__cache_supersede_load(gyre_cache *cache, struct gyre__key key) {
    gyre_cache_load *load = find_load(cache, key);
    if (load) {
        supersede(load);
    }
}

void gyre__cache_cancel_takes(gyre_cache *cache) {
    for (struct gyre__link *link = cache->loads.next; link != &cache->loads; link = link->next) {
        answer_takes(load_of(link), NULL, -ECANCELED);
    }
}

void gyre__cache_discard_loads(gyre_cache *cache) {
    for (struct gyre__link *link; (link = gyre__list_pop(&cache->loads));) {
        free(load_of(link)->entry);
        free(load_of(link));
    }
}
