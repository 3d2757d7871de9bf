/* What a daemon asks of tasks and caches: work in the background, and the name of what is slow. */
#include "support/suite.h"

#include <errno.h>
#include <string.h>

static gyre_loop *loop;
static gyre_tasks *tasks;
static gyre_cache *cache;
static size_t runs;

static void count_run(gyre_tasks *set, const char *id, void *data) {
    (void)set;
    (void)id;
    (void)data;
    runs++;
}

static void release_value(gyre_cache *from, const void *key, size_t key_len, void *value,
                          gyre_cache_reason reason) {
    (void)from;
    (void)key;
    (void)key_len;
    (void)value;
    (void)reason;
}

static void load_value(gyre_cache *from, const void *key, size_t key_len, gyre_cache_load *load) {
    (void)from;
    (void)key;
    (void)key_len;
    require_ok(gyre_cache_load_finish(load, NULL, GYRE_SEC(1)));
}

static void start(void) {
    runs = 0;
    loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(gyre_tasks_new(&tasks, loop, NULL));
    gyre_cache_options options = {.release = release_value, .load = load_value};
    require_ok(gyre_cache_new(&cache, loop, &options));
}

static void add(const char *id, int32_t times) {
    gyre_task_options task = {.fn = count_run, .delay = GYRE_SEC(1), .times = times};
    require_ok(gyre_task_set(tasks, id, &task));
}

static bool alive_after(double seconds) {
    require_ok(gyre_loop_advance(loop, GYRE_SEC(seconds)));
    return gyre_loop_alive(loop);
}

static void a_background_task_runs_but_lets_the_loop_end(void **state) {
    (void)state;
    start();
    add("tick", GYRE_TASK_FOREVER);
    require_ok(gyre_task_set_background(tasks, "tick", true));
    require_ok(gyre_task_set_background(tasks, "tick", true));
    assert_int_equal(gyre_task_set_background(tasks, "other", true), -ENOENT);
    require_ok(gyre_loop_run(loop));
    add("work", 3);
    assert_true(alive_after(2));
    assert_false(alive_after(1));
    assert_int_equal(runs, 6);

    require_ok(gyre_task_move(tasks, "tick", GYRE_SEC(5)));
    assert_false(gyre_loop_alive(loop));
    require_ok(gyre_task_set_background(tasks, "tick", false));
    assert_true(gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

static void a_background_task_that_ends_leaves_the_others_in_the_foreground(void **state) {
    (void)state;
    start();
    for (int way = 0; way < 4; way++) {
        add("id", 1);
        require_ok(gyre_task_set_background(tasks, "id", true));
        if (way == 0) {
            assert_false(alive_after(1));
        } else if (way == 1) {
            require_ok(gyre_task_remove(tasks, "id"));
        } else if (way == 2) {
            assert_int_equal(gyre_tasks_drain(tasks, NULL, NULL), 1);
        }
        add("id", 1);
        assert_true(alive_after(0.5));
        assert_false(alive_after(0.5));
    }
    gyre_loop_free(loop);
}

static void *send_to_background(void *error) {
    *(int *)error = gyre_task_set_background(tasks, "id", true);
    return NULL;
}

static void another_thread_lets_the_loop_end(void **state) {
    (void)state;
    start();
    add("id", 1);
    assert_true(alive_after(0));
    int error;
    pthread_t thread = start_thread(send_to_background, &error);
    require_ok(gyre_loop_run(loop));
    join_thread(thread);
    assert_true(error == 0 && runs == 0 && gyre_tasks_count(tasks) == 1);
    gyre_loop_free(loop);
}

static void a_background_cache_expires_its_entries_but_lets_the_loop_end(void **state) {
    (void)state;
    start();
    require_ok(gyre_cache_set(cache, "a", 1, NULL, GYRE_NEVER));
    assert_false(alive_after(0));
    require_ok(gyre_cache_set(cache, "b", 1, NULL, GYRE_SEC(1)));
    require_ok(gyre_cache_set_ttl(cache, "a", 1, GYRE_SEC(3)));
    assert_true(alive_after(0));
    gyre_cache_set_background(cache, true);
    assert_false(alive_after(1));
    gyre_cache_counts counts;
    gyre_cache_stats(&counts, cache);
    assert_int_equal(counts.expiries, 1);
    gyre_cache_set_background(cache, false);
    assert_true(alive_after(1));
    assert_false(alive_after(1));
    gyre_loop_free(loop);
}

/* ---- The slow hook ---- */

static void release_data(void *data) {
    (void)data;
}

static void take_value(gyre_cache *from, void *value, void *data, int error) {
    (void)from;
    (void)value;
    (void)data;
    require_ok(error);
}

static struct {
    const char *kind;
    gyre_any_fn *fn;
    size_t reports;
} callbacks[] = {
    {"task", (gyre_any_fn *)count_run, 0},
    {"task_release", (gyre_any_fn *)release_data, 0},
    {"cache_load", (gyre_any_fn *)load_value, 0},
    {"cache_take", (gyre_any_fn *)take_value, 0},
    {"cache_release", (gyre_any_fn *)release_value, 0},
};

static void note_slow(gyre_loop *unused, const char *kind, gyre_any_fn *fn, gyre_ns took) {
    (void)unused;
    (void)took;
    for (size_t i = 0; i < COUNT_OF(callbacks); i++) {
        if (strcmp(callbacks[i].kind, kind) == 0 && callbacks[i].fn == fn) {
            callbacks[i].reports++;
            return;
        }
    }
    fail_msg("a callback of kind %s is not the user's", kind);
}

static void the_slow_hook_names_the_users_functions(void **state) {
    (void)state;
    start();
    gyre_loop_on_slow(loop, -1, note_slow);
    gyre_task_options task = {.fn = count_run, .release = release_data};
    require_ok(gyre_task_add(tasks, "id", &task));
    require_ok(gyre_cache_take(cache, "a", 1, take_value, NULL));
    assert_false(alive_after(2));
    for (size_t i = 0; i < COUNT_OF(callbacks); i++) {
        assert_int_equal(callbacks[i].reports, 1);
    }
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_background_task_runs_but_lets_the_loop_end),
        cmocka_unit_test(a_background_task_that_ends_leaves_the_others_in_the_foreground),
        cmocka_unit_test(another_thread_lets_the_loop_end),
        cmocka_unit_test(a_background_cache_expires_its_entries_but_lets_the_loop_end),
        cmocka_unit_test(the_slow_hook_names_the_users_functions),
    };
    return RUN_SUITE(tests);
}
