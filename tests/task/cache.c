/* The cache's entries: expiry, eviction and release. */
#include "cache_fixture.h"

static struct fixture f;

static void entries_expire_untouched_by_their_own_or_the_default_ttl(void **state) {
    (void)state;
    fixture_start(&f, GYRE_CLOCK_VIRTUAL, (gyre_cache_options){.ttl = GYRE_SEC(5)});
    struct value usual = {0}, own = {0}, lasting = {0};
    require_ok(gyre_cache_set(f.cache, KEY("usual"), &usual, GYRE_CACHE_DEFAULT_TTL));
    require_ok(gyre_cache_set(f.cache, KEY("own"), &own, GYRE_SEC(2)));
    require_ok(gyre_cache_set(f.cache, KEY("lasting"), &lasting, GYRE_NEVER));
    advance(&f, 100);
    assert_released(usual, GYRE_CACHE_EXPIRED);
    assert_int_equal(usual.released_at, GYRE_SEC(5));
    assert_int_equal(own.released_at, GYRE_SEC(2));
    assert_int_equal(stats_of(&f).expiries, 2);
    assert_false(gyre_loop_alive(f.loop));
    gyre_loop_free(f.loop);
    assert_released(lasting, GYRE_CACHE_FREED);
}

static void an_expiring_entry_keeps_the_loop_running(void **state) {
    (void)state;
    fixture_start(&f, GYRE_CLOCK_MONOTONIC, (gyre_cache_options){0});
    struct value value = {0};
    gyre_ns start = real_now();
    require_ok(gyre_cache_set(f.cache, KEY("k"), &value, GYRE_MS(5)));
    require_ok(gyre_loop_run(f.loop));
    assert_released(value, GYRE_CACHE_EXPIRED);
    assert_true(value.released_at - start >= GYRE_MS(5));
    gyre_loop_free(f.loop);
}

static void a_get_after_the_deadline_misses_before_the_wheel_has_run(void **state) {
    (void)state;
    fixture_start(&f, GYRE_CLOCK_MONOTONIC, (gyre_cache_options){0});
    struct value value = {0};
    require_ok(gyre_cache_set(f.cache, KEY("k"), &value, GYRE_MS(1)));
    real_sleep(GYRE_MS(2));
    assert_null(get(&f, "k"));
    assert_int_equal(value.releases, 0);
    gyre_loop_free(f.loop);
    assert_released(value, GYRE_CACHE_EXPIRED);
}

static void set_afresh(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    require_ok(gyre_cache_set(f.cache, KEY("k"), timer->data, GYRE_SEC(10)));
}

static void a_value_set_in_the_turn_of_the_old_ones_expiry_stays(void **state) {
    (void)state;
    for (int before_expiry = 0; before_expiry < 2; before_expiry++) {
        fixture_start(&f, GYRE_CLOCK_VIRTUAL, (gyre_cache_options){0});
        struct value old = {0}, fresh = {0};
        gyre_timer timer;
        gyre_timer_init(&timer, set_afresh, &fresh);
        if (before_expiry) {
            gyre_timer_start(f.loop, &timer, GYRE_SEC(1));
        }
        require_ok(gyre_cache_set(f.cache, KEY("k"), &old, GYRE_SEC(1)));
        if (!before_expiry) {
            gyre_timer_start(f.loop, &timer, GYRE_SEC(1));
        }
        advance(&f, 2);
        assert_released(old, GYRE_CACHE_EXPIRED);
        assert_ptr_equal(get(&f, "k"), &fresh);
        gyre_loop_free(f.loop);
    }
}

static void the_release_comes_from_the_loop_and_says_why(void **state) {
    (void)state;
    fixture_start(&f, GYRE_CLOCK_VIRTUAL, (gyre_cache_options){.max_entries = 2});
    struct value replaced = {0}, evicted = {0}, removed = {0}, freed = {0};
    require_ok(gyre_cache_set(f.cache, KEY("a"), &replaced, GYRE_NEVER));
    require_ok(gyre_cache_set(f.cache, KEY("a"), &removed, GYRE_NEVER));
    require_ok(gyre_cache_set(f.cache, KEY("b"), &evicted, GYRE_NEVER));
    assert_ptr_equal(get(&f, "a"), &removed);
    require_ok(gyre_cache_set(f.cache, KEY("c"), &freed, GYRE_SEC(1)));
    require_ok(gyre_cache_remove(f.cache, KEY("a")));
    assert_int_equal(replaced.releases + evicted.releases + removed.releases, 0);
    advance(&f, 0);
    assert_released(replaced, GYRE_CACHE_REPLACED);
    assert_released(evicted, GYRE_CACHE_EVICTED);
    assert_released(removed, GYRE_CACHE_REMOVED);
    gyre_cache_free(f.cache);
    assert_released(freed, GYRE_CACHE_FREED);
    require_ok(gyre_loop_run(f.loop));
    gyre_loop_free(f.loop);
}

static void keys_are_binary_and_may_be_empty(void **state) {
    (void)state;
    fixture_start(&f, GYRE_CLOCK_VIRTUAL, (gyre_cache_options){0});
    static const char zeroes[GYRE_CACHE_KEY_MAX + 1];
    static const size_t lengths[] = {0, 1, 2, GYRE_CACHE_KEY_MAX};
    struct value values[COUNT_OF(lengths)] = {0};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        require_ok(gyre_cache_set(f.cache, zeroes, lengths[i], &values[i], GYRE_NEVER));
    }
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        void *found;
        require_ok(gyre_cache_get(&found, f.cache, lengths[i] ? zeroes : NULL, lengths[i]));
        assert_ptr_equal(found, &values[i]);
    }
    assert_int_equal(gyre_cache_set(f.cache, zeroes, sizeof zeroes, NULL, 1), -ENAMETOOLONG);
    assert_int_equal(gyre_cache_remove(f.cache, NULL, 1), -EINVAL);
    gyre_loop_free(f.loop);
}

static void bad_options_are_refused(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_cache *cache;
    assert_int_equal(gyre_cache_new(&cache, loop, &(gyre_cache_options){.ttl = -1}), -EINVAL);
    assert_int_equal(gyre_cache_new(&cache, loop, &(gyre_cache_options){.jitter = 5}), -EINVAL);
    gyre_loop_free(loop);
}

static void jitter_spreads_ttls_within_its_bounds(void **state) {
    (void)state;
    fixture_start(&f, GYRE_CLOCK_VIRTUAL, (gyre_cache_options){.jitter = 0.05});
    struct value value = {0};
    size_t shorter = 0, longer = 0;
    gyre_ns left;
    for (int i = 0; i < 200; i++) {
        require_ok(gyre_cache_set(f.cache, KEY("k"), &value, GYRE_NEVER - 1));
        require_ok(gyre_cache_remaining(&left, f.cache, KEY("k")));
        assert_in_range(left, GYRE_NEVER / 10 * 9, GYRE_NEVER - 1);
        require_ok(gyre_cache_set(f.cache, KEY("k"), &value, GYRE_SEC(100)));
        require_ok(gyre_cache_remaining(&left, f.cache, KEY("k")));
        assert_in_range(left, GYRE_SEC(95), GYRE_SEC(105));
        shorter += left < GYRE_SEC(98);
        longer += left > GYRE_SEC(102);
    }
    assert_true(shorter > 0 && longer > 0);
    require_ok(gyre_cache_set_ttl(f.cache, KEY("k"), GYRE_SEC(100)));
    require_ok(gyre_cache_remaining(&left, f.cache, KEY("k")));
    assert_int_equal(left, GYRE_SEC(100));
    gyre_loop_free(f.loop);
}

static void try_a_turn(gyre_cache *cache, const void *key, size_t key_len, void *result,
                       gyre_cache_reason reason) {
    (void)key;
    (void)key_len;
    (void)reason;
    *(int *)result = gyre_loop_step(gyre_cache_loop(cache), 0);
}

static void a_release_inside_a_free_cannot_run_the_loop(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_cache *cache;
    int result = 0;
    require_ok(gyre_cache_new(&cache, loop, &(gyre_cache_options){.release = try_a_turn}));
    require_ok(gyre_cache_set(cache, KEY("k"), &result, GYRE_NEVER));
    gyre_cache_free(cache);
    assert_int_equal(result, -EBUSY);
    require_ok(gyre_loop_run(loop));
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_expire_untouched_by_their_own_or_the_default_ttl),
        cmocka_unit_test(an_expiring_entry_keeps_the_loop_running),
        cmocka_unit_test(a_get_after_the_deadline_misses_before_the_wheel_has_run),
        cmocka_unit_test(a_value_set_in_the_turn_of_the_old_ones_expiry_stays),
        cmocka_unit_test(the_release_comes_from_the_loop_and_says_why),
        cmocka_unit_test(keys_are_binary_and_may_be_empty),
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(jitter_spreads_ttls_within_its_bounds),
        cmocka_unit_test(a_release_inside_a_free_cannot_run_the_loop),
    };
    return RUN_SUITE(tests);
}
