/* Random operations on tasks and on a cache, each held against a plain array. */
#include "support/suite.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    KEYS = 600, /* enough for the table to grow */
    STEPS = 30000,
    MAX_ENTRIES = 250,
};

static gyre_loop *loop;
static uint64_t seed;
static size_t accepted, released;

static struct slot {
    char name[8];
    gyre_ns deadline;
    size_t last_use;   /* entries */
    gyre_ns period;    /* tasks */
    int32_t runs_left; /* tasks */
    bool present;
} slots[KEYS];

static void start(void) {
    loop = new_loop(GYRE_CLOCK_VIRTUAL);
    seed = test_seed();
    accepted = released = 0;
    for (unsigned i = 0; i < KEYS; i++) {
        slots[i] = (struct slot){0};
        (void)snprintf(slots[i].name, sizeof slots[i].name, "%u", i);
    }
}

static gyre_ns random_length(void) {
    return GYRE_MS(1 + random_below(&seed, random_below(&seed, 4) ? 3000 : 30));
}

static size_t count_present(void) {
    size_t count = 0;
    for (size_t i = 0; i < KEYS; i++) {
        count += slots[i].present;
    }
    return count;
}

/* ---- Tasks ---- */

static void change_a_task(gyre_tasks *tasks);

static void release_task(void *data) {
    free(data);
    released++;
}

static void run_task(gyre_tasks *tasks, const char *id, void *data) {
    struct slot *slot = *(struct slot **)data;
    assert_string_equal(id, slot->name);
    assert_true(slot->present);
    assert_int_equal(gyre_loop_now(loop), slot->deadline);
    slot->deadline += slot->period;
    slot->present = --slot->runs_left != 0;
    if (!slot->present) {
        require_ok(gyre_task_remove(tasks, id)); /* or a move would give it one more run */
    }
    change_a_task(tasks);
}

static void put_task(gyre_tasks *tasks, struct slot *slot, bool replace) {
    struct slot **data = malloc(sizeof(struct slot *));
    require(data);
    *data = slot;
    gyre_task_options task = {.fn = run_task, .data = data, .release = release_task};
    task.delay = random_length();
    task.period = random_length();
    task.times = random_below(&seed, 4) ? 1 + (int32_t)random_below(&seed, 3) : GYRE_TASK_FOREVER;
    int error = (replace ? gyre_task_set : gyre_task_add)(tasks, slot->name, &task);
    assert_int_equal(error, slot->present && !replace ? -EEXIST : 0);
    if (error == 0) {
        accepted++;
        slot->present = true;
        slot->deadline = gyre_loop_now(loop) + task.delay;
        slot->period = task.period;
        slot->runs_left = task.times;
    } else {
        free(data);
    }
}

static void change_a_task(gyre_tasks *tasks) {
    struct slot *slot = &slots[random_below(&seed, KEYS)];
    int found = slot->present ? 0 : -ENOENT;
    gyre_ns length = random_length();
    uint64_t choice = random_below(&seed, 5);
    if (choice == 0) {
        assert_int_equal(gyre_task_move(tasks, slot->name, length), found);
        slot->deadline = gyre_loop_now(loop) + length;
    } else if (choice == 1) {
        assert_int_equal(gyre_task_remove(tasks, slot->name), found);
        slot->present = false;
    } else if (choice == 2) {
        assert_int_equal(gyre_task_remaining(&length, tasks, slot->name), found);
        assert_true(!slot->present || length == slot->deadline - gyre_loop_now(loop));
    } else {
        put_task(tasks, slot, choice == 3);
    }
}

static void tasks_agree_with_the_model(void **state) {
    (void)state;
    start();
    gyre_tasks *tasks;
    require_ok(gyre_tasks_new(&tasks, loop, NULL));
    for (int step = 0; step < STEPS; step++) {
        change_a_task(tasks);
        if (random_below(&seed, 20) == 0) {
            require_ok(gyre_loop_advance(loop, GYRE_MS(random_below(&seed, 20))));
            assert_int_equal(gyre_tasks_count(tasks), count_present());
            assert_int_equal(accepted - released, count_present());
            for (size_t i = 0; i < KEYS; i++) {
                require(!slots[i].present || slots[i].deadline > gyre_loop_now(loop));
            }
        }
    }
    assert_int_equal(gyre_tasks_drain(tasks, NULL, NULL), count_present());
    gyre_loop_free(loop);
    assert_int_equal(released, accepted);
}

/* ---- The cache ---- */

static gyre_cache_counts expected;

static void release_entry(gyre_cache *cache, const void *key, size_t key_len, void *value,
                          gyre_cache_reason reason) {
    (void)cache;
    (void)reason;
    assert_memory_equal(key, ((struct slot *)value)->name, key_len);
    released++;
}

static void evict_from_model(void) {
    struct slot *oldest = NULL;
    for (struct slot *slot = slots; slot < slots + KEYS; slot++) {
        if (slot->present && (!oldest || slot->last_use < oldest->last_use)) {
            oldest = slot;
        }
    }
    require(oldest);
    oldest->present = false;
    expected.entries--;
    expected.evictions++;
}

static void change_an_entry(gyre_cache *cache, size_t step) {
    struct slot *slot = &slots[random_below(&seed, KEYS)];
    const size_t len = sizeof slot->name;
    int found = slot->present ? 0 : -ENOENT;
    gyre_ns ttl = random_below(&seed, 8) ? random_length() : GYRE_NEVER;
    gyre_ns deadline = ttl == GYRE_NEVER ? ttl : gyre_loop_now(loop) + ttl;
    void *value = NULL;
    switch (random_below(&seed, 7)) {
    case 0:
        assert_int_equal(gyre_cache_get(&value, cache, slot->name, len), found);
        assert_ptr_equal(value, slot->present ? slot : NULL);
        ++*(slot->present ? &expected.hits : &expected.misses);
        slot->last_use = step;
        break;
    case 1:
        assert_int_equal(gyre_cache_set_ttl(cache, slot->name, len, ttl), found);
        slot->deadline = deadline;
        break;
    case 2:
        assert_int_equal(gyre_cache_remaining(&ttl, cache, slot->name, len), found);
        deadline = ttl == GYRE_NEVER ? ttl : gyre_loop_now(loop) + ttl;
        assert_true(!slot->present || deadline == slot->deadline);
        break;
    case 3:
        assert_int_equal(gyre_cache_remove(cache, slot->name, len), found);
        expected.entries -= slot->present;
        slot->present = false;
        break;
    default:
        require_ok(gyre_cache_set(cache, slot->name, len, slot, ttl));
        if (!slot->present && ++expected.entries > MAX_ENTRIES) {
            evict_from_model();
        }
        accepted++;
        slot->present = true;
        slot->deadline = deadline;
        slot->last_use = step;
    }
}

static void expire_from_model(void) {
    for (struct slot *slot = slots; slot < slots + KEYS; slot++) {
        if (slot->present && slot->deadline <= gyre_loop_now(loop)) {
            slot->present = false;
            expected.entries--;
            expected.expiries++;
        }
    }
}

static void the_cache_agrees_with_the_model(void **state) {
    (void)state;
    start();
    gyre_cache *cache;
    gyre_cache_options options = {.release = release_entry, .max_entries = MAX_ENTRIES};
    require_ok(gyre_cache_new(&cache, loop, &options));
    for (size_t step = 0; step < STEPS; step++) {
        change_an_entry(cache, step);
        if (random_below(&seed, 20) == 0) {
            require_ok(gyre_loop_advance(loop, GYRE_MS(random_below(&seed, 20))));
            expire_from_model();
            assert_int_equal(accepted - released, expected.entries);
        }
        gyre_cache_counts stats;
        gyre_cache_stats(&stats, cache);
        assert_memory_equal(&stats, &expected, sizeof stats);
    }
    assert_true(expected.evictions > 0 && expected.expiries > 0);
    gyre_loop_free(loop);
    assert_int_equal(released, accepted);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_agree_with_the_model),
        cmocka_unit_test(the_cache_agrees_with_the_model),
    };
    return RUN_SUITE(tests);
}
