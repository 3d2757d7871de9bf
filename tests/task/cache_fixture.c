#include "cache_fixture.h"

static void record_release(gyre_cache *cache, const void *key, size_t key_len, void *data,
                           gyre_cache_reason reason) {
    (void)key;
    (void)key_len;
    struct value *value = data;
    value->releases++;
    value->reason = reason;
    value->released_at = gyre_loop_now(gyre_cache_loop(cache));
}

static void record_load(gyre_cache *cache, const void *key, size_t key_len, gyre_cache_load *load) {
    struct fixture *fixture = gyre_cache_context(cache);
    assert_true(key_len > 0 && *(const char *)key == 'k');
    require(fixture->load_count < MAX_LOADS);
    fixture->loads[fixture->load_count++] = load;
    if (fixture->instant_value) {
        require_ok(gyre_cache_load_finish(load, fixture->instant_value, GYRE_CACHE_DEFAULT_TTL));
    }
}

void fixture_start(struct fixture *fixture, gyre_clock clock, gyre_cache_options options) {
    *fixture = (struct fixture){.loop = new_loop(clock)};
    options.release = record_release;
    options.load = record_load;
    options.context = fixture;
    require_ok(gyre_cache_new(&fixture->cache, fixture->loop, &options));
}

void advance(const struct fixture *fixture, double seconds) {
    require_ok(gyre_loop_advance(fixture->loop, GYRE_SEC(seconds)));
}

struct value *get(const struct fixture *fixture, const char *key) {
    void *value = NULL;
    int error = gyre_cache_get(&value, fixture->cache, KEY(key));
    assert_int_equal(error, value ? 0 : -ENOENT);
    return value;
}

gyre_cache_counts stats_of(const struct fixture *fixture) {
    gyre_cache_counts stats;
    gyre_cache_stats(&stats, fixture->cache);
    return stats;
}
