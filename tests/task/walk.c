/* Walks over tasks and cache entries, while the callback changes them. */
#include "support/suite.h"

#include <errno.h>
#include <stdio.h>

enum {
    KEYS = 3000
};

static gyre_loop *loop;
static gyre_tasks *tasks;
static gyre_cache *cache;
static uint64_t seed;

static struct key {
    char id[8];
    bool present, ever_absent;
    int shown, held;
} keys[KEYS];

static void do_nothing(gyre_tasks *set, const char *id, void *data) {
    (void)set;
    (void)id;
    (void)data;
}

static void release_key(void *key) {
    ((struct key *)key)->held--;
}

static void release_entry(gyre_cache *from, const void *id, size_t id_len, void *key,
                          gyre_cache_reason reason) {
    (void)from;
    (void)id;
    (void)id_len;
    (void)reason;
    release_key(key);
}

static void start(void) {
    for (unsigned i = 0; i < KEYS; i++) {
        keys[i] = (struct key){0};
        (void)snprintf(keys[i].id, sizeof keys[i].id, "%u", i);
    }
    seed = test_seed();
    loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(gyre_tasks_new(&tasks, loop, NULL));
    require_ok(gyre_cache_new(&cache, loop, &(gyre_cache_options){.release = release_entry}));
    require_ok(gyre_loop_step(loop, 0));
}

static void finish(void) {
    gyre_loop_free(loop);
    for (size_t i = 0; i < KEYS; i++) {
        assert_int_equal(keys[i].held, 0);
    }
}

/* Every other task has no release, and so is freed as soon as it ends. */
static void set_task(struct key *key, bool present) {
    (void)gyre_task_remove(tasks, key->id);
    if (present) {
        bool counted = (key - keys) % 2;
        gyre_task_options task = {.fn = do_nothing, .data = key, .delay = GYRE_SEC(1)};
        task.release = counted ? release_key : NULL;
        require_ok(gyre_task_add(tasks, key->id, &task));
        key->held += counted;
    }
}

static void set_entry(struct key *key, bool present) {
    (void)gyre_cache_remove(cache, key->id, sizeof key->id);
    if (present) {
        require_ok(gyre_cache_set(cache, key->id, sizeof key->id, key, GYRE_SEC(1)));
        key->held++;
    }
}

/* ---- In a crowd ---- */

struct churn {
    void (*set)(struct key *key, bool present);
    bool grows;
};

static void change(const struct churn *churn, struct key *key, bool present) {
    churn->set(key, present);
    key->present = present;
    key->ever_absent |= !present;
}

static void note_and_churn(struct key *key, const struct churn *churn) {
    assert_true(key->present);
    key->shown++;
    for (int i = 0; i < 20; i++) {
        struct key *other = &keys[random_below(&seed, KEYS)];
        if (other >= keys + KEYS / 100 && other != key) {
            change(churn, other, churn->grows);
        }
    }
    if (random_below(&seed, 2)) {
        change(churn, key, false);
    }
}

static void churn_tasks(gyre_tasks *set, const char *id, const gyre_task_options *task,
                        void *churn) {
    (void)set;
    note_and_churn(task->data, churn);
    assert_string_equal(id, ((struct key *)task->data)->id);
}

static void churn_entries(gyre_cache *from, const void *id, size_t id_len, void *key,
                          gyre_ns remaining, void *churn) {
    (void)from;
    note_and_churn(key, churn);
    assert_memory_equal(id, ((struct key *)key)->id, id_len);
    assert_int_equal(remaining, GYRE_SEC(1));
}

static void what_stays_is_shown_once_while_the_table_grows_or_shrinks(void **state) {
    (void)state;
    for (int round = 0; round < 4; round++) {
        struct churn churn = {round / 2 ? set_entry : set_task, round % 2};
        start();
        for (size_t i = 0; i < KEYS; i++) {
            change(&churn, &keys[i], !churn.grows || i < KEYS / 100);
        }
        if (churn.set == set_task) {
            gyre_tasks_walk(tasks, churn_tasks, &churn);
        } else {
            gyre_cache_walk(cache, churn_entries, &churn);
        }
        for (size_t i = 0; i < KEYS; i++) {
            assert_in_range(keys[i].shown, !keys[i].ever_absent, 1);
        }
        finish();
    }
}

/* ---- Tasks ---- */

static void save(gyre_tasks *set, const char *id, const gyre_task_options *task, void *saved) {
    (void)set;
    (void)id;
    *(gyre_task_options *)saved = *task;
    assert_int_equal(gyre_loop_step(loop, 0), -EBUSY);
}

static void a_task_is_shown_with_the_options_that_would_add_it_again(void **state) {
    (void)state;
    start();
    gyre_task_options task = {
        .fn = do_nothing, .data = keys, .delay = GYRE_SEC(1), .period = GYRE_SEC(10), .times = 5};
    require_ok(gyre_task_add(tasks, "id", &task));
    require_ok(gyre_loop_advance(loop, GYRE_SEC(14)));
    gyre_task_options saved = {0};
    gyre_tasks_walk(tasks, save, &saved);
    assert_true(saved.fn == do_nothing && saved.data == keys && !saved.release);
    assert_true(saved.delay == GYRE_SEC(7) && saved.period == GYRE_SEC(10) && !saved.wall_time);
    assert_true(saved.times == 3 && saved.next_run == 3);
    assert_true(saved.jitter == 0 && saved.backoff == 0 && !saved.max_period &&
                !saved.jitter_offset);
    assert_int_equal(gyre_tasks_count(tasks), 1);
    finish();
}

static void set_again(gyre_tasks *set, const char *id, const gyre_task_options *task,
                      void *unused) {
    (void)unused;
    ((struct key *)task->data)->shown++;
    require_ok(gyre_task_set(set, id, task));
}

static void a_task_that_is_set_as_shown_keeps_its_data(void **state) {
    (void)state;
    start();
    set_task(&keys[1], true);
    gyre_tasks_walk(tasks, set_again, NULL);
    require_ok(gyre_loop_step(loop, 0));
    assert_true(keys[1].shown == 1 && keys[1].held == 1);
    finish();
}

static void free_set(gyre_tasks *set, const char *id, const gyre_task_options *task, void *depth) {
    if (--*(int *)depth > 0) {
        gyre_tasks_walk(set, free_set, depth);
    } else {
        gyre_tasks_free(set);
    }
    const struct key *key = task->data;
    assert_string_equal(id, key->id);
    assert_int_equal(key->held, 1);
}

static void a_set_is_freed_inside_nested_walks(void **state) {
    (void)state;
    start();
    set_task(&keys[1], true);
    set_task(&keys[3], true);
    int depth = 2;
    gyre_tasks_walk(tasks, free_set, &depth);
    assert_int_equal(depth, 0);
    require_ok(gyre_loop_run(loop));
    assert_true(keys[1].held == 0 && keys[3].held == 0);
    finish();
}

/* ---- The cache ---- */

static void note_entry(gyre_cache *from, const void *id, size_t id_len, void *value,
                       gyre_ns remaining, void *frees) {
    (void)id;
    (void)id_len;
    struct key *key = value;
    key->shown++;
    if (frees) {
        gyre_cache_free(from);
    } else {
        assert_int_equal(remaining, GYRE_NEVER);
    }
    assert_int_equal(key->held, 1);
}

static void a_walk_skips_expired_entries_and_counts_no_use(void **state) {
    (void)state;
    start();
    set_entry(&keys[0], true);
    set_entry(&keys[1], true);
    require_ok(gyre_cache_set_ttl(cache, keys[0].id, sizeof keys[0].id, 0));
    require_ok(gyre_cache_set_ttl(cache, keys[1].id, sizeof keys[1].id, GYRE_NEVER));
    gyre_cache_walk(cache, note_entry, NULL);
    assert_true(keys[0].shown == 0 && keys[1].shown == 1);
    gyre_cache_counts counts;
    gyre_cache_stats(&counts, cache);
    assert_int_equal(counts.hits + counts.misses, 0);
    finish();
}

static void a_cache_freed_in_a_walk_releases_when_the_callback_returns(void **state) {
    (void)state;
    start();
    set_entry(&keys[0], true);
    set_entry(&keys[1], true);
    gyre_cache_walk(cache, note_entry, &cache);
    assert_int_equal(keys[0].shown + keys[1].shown, 1);
    assert_true(keys[0].held == 0 && keys[1].held == 0);
    finish();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_stays_is_shown_once_while_the_table_grows_or_shrinks),
        cmocka_unit_test(a_task_is_shown_with_the_options_that_would_add_it_again),
        cmocka_unit_test(a_task_that_is_set_as_shown_keeps_its_data),
        cmocka_unit_test(a_set_is_freed_inside_nested_walks),
        cmocka_unit_test(a_walk_skips_expired_entries_and_counts_no_use),
        cmocka_unit_test(a_cache_freed_in_a_walk_releases_when_the_callback_returns),
    };
    return RUN_SUITE(tests);
}
