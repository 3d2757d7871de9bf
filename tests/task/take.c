/* The cache's takes and loads. */
#include "cache_fixture.h"

#include <sys/socket.h>
#include <unistd.h>

static struct fixture f;

/* Of the takes that share it, which must all be told the same. */
struct answers {
    size_t count;
    struct value *value;
    int error;
    bool frees_cache;
};

static void record_answer(gyre_cache *cache, void *value, void *data, int error) {
    struct answers *answers = data;
    assert_true(answers->count == 0 || (answers->value == value && answers->error == error));
    answers->value = value;
    answers->error = error;
    if (answers->count++ == 0 && answers->frees_cache) {
        gyre_cache_free(cache);
    }
    assert_true(error < 0 ? !value : answers->value->releases == 0);
}

static void take(struct answers *answers, const char *key, size_t times) {
    for (size_t i = 0; i < times; i++) {
        require_ok(gyre_cache_take(f.cache, KEY(key), record_answer, answers));
    }
}

static void start(void) {
    fixture_start(&f, GYRE_CLOCK_VIRTUAL, (gyre_cache_options){0});
}

static void a_hundred_takes_share_one_load(void **state) {
    (void)state;
    start();
    struct answers answers = {0};
    struct value value = {0};
    take(&answers, "k", 50);
    assert_int_equal(f.load_count, 0);
    advance(&f, 1);
    take(&answers, "k", 50);
    advance(&f, 1);
    require_ok(gyre_cache_load_finish(f.loads[0], &value, GYRE_SEC(5)));
    take(&answers, "k", 1);
    assert_int_equal(answers.count, 0);
    advance(&f, 10);
    assert_true(f.load_count == 1 && answers.count == 101 && answers.value == &value);
    assert_true(stats_of(&f).misses == 100 && stats_of(&f).hits == 1);
    assert_int_equal(value.released_at, GYRE_SEC(7));
    gyre_loop_free(f.loop);
}

static void a_failed_load_is_not_cached(void **state) {
    (void)state;
    start();
    struct answers failed = {0}, retried = {0};
    struct value value = {0};
    take(&failed, "k", 100);
    advance(&f, 1);
    gyre_cache_load_fail(f.loads[0], -ETIMEDOUT);
    f.instant_value = &value;
    take(&retried, "k", 1);
    advance(&f, 1);
    assert_true(failed.count == 100 && failed.error == -ETIMEDOUT);
    assert_true(f.load_count == 2 && retried.value == &value);
    gyre_loop_free(f.loop);
}

static void a_late_result_does_not_overwrite_a_set(void **state) {
    (void)state;
    start();
    struct answers answers = {0};
    struct value late = {0}, fresh = {0};
    take(&answers, "k", 100);
    advance(&f, 1);
    require_ok(gyre_cache_set(f.cache, KEY("k"), &fresh, GYRE_NEVER));
    require_ok(gyre_cache_load_finish(f.loads[0], &late, GYRE_NEVER));
    advance(&f, 1);
    assert_true(answers.count == 100 && answers.value == &late);
    assert_released(late, GYRE_CACHE_SUPERSEDED);
    assert_ptr_equal(get(&f, "k"), &fresh);
    gyre_loop_free(f.loop);
}

static void a_late_result_neither_undoes_a_remove_nor_reaches_later_takes(void **state) {
    (void)state;
    start();
    struct answers before = {0}, after = {0};
    struct value late = {0}, fresh = {0};
    take(&before, "k", 1);
    advance(&f, 1);
    assert_int_equal(gyre_cache_remove(f.cache, KEY("k")), -ENOENT);
    take(&after, "k", 1);
    require_ok(gyre_cache_load_finish(f.loads[0], &late, GYRE_NEVER));
    advance(&f, 1);
    assert_null(get(&f, "k"));
    assert_true(before.value == &late && after.count == 0);
    require_ok(gyre_cache_load_finish(f.loads[1], &fresh, GYRE_NEVER));
    advance(&f, 1);
    assert_true(after.value == &fresh && get(&f, "k") == &fresh);
    gyre_loop_free(f.loop);
}

static void a_value_outlives_the_answers_that_lend_it(void **state) {
    (void)state;
    for (int frees_cache = 0; frees_cache < 2; frees_cache++) {
        start();
        struct answers answers = {.frees_cache = frees_cache};
        struct value value = {0};
        require_ok(gyre_cache_set(f.cache, KEY("k"), &value, GYRE_NEVER));
        take(&answers, "k", 3);
        if (!frees_cache) {
            require_ok(gyre_cache_remove(f.cache, KEY("k")));
        }
        advance(&f, 0);
        assert_true(answers.count == 3 && answers.value == &value && value.releases == 1);
        gyre_loop_free(f.loop);
    }
}

static void takes_past_the_limit_or_without_a_loader_are_refused(void **state) {
    (void)state;
    fixture_start(&f, GYRE_CLOCK_VIRTUAL, (gyre_cache_options){.max_takes = 2});
    struct answers answers = {0};
    take(&answers, "k", 2);
    assert_int_equal(gyre_cache_take(f.cache, KEY("k2"), record_answer, &answers), -ENOBUFS);
    assert_int_equal(gyre_cache_take(f.cache, KEY("k2"), NULL, NULL), -EINVAL);
    advance(&f, 0);
    gyre_cache_load_fail(f.loads[0], -ECANCELED);
    advance(&f, 0);
    take(&answers, "k2", 2);

    gyre_cache *plain;
    require_ok(gyre_cache_new(&plain, f.loop, NULL));
    assert_int_equal(gyre_cache_take(plain, KEY("k"), record_answer, &answers), -EINVAL);
    gyre_loop_free(f.loop);
    assert_int_equal(answers.count, 4);
}

static void a_load_outlives_its_freed_cache(void **state) {
    (void)state;
    start();
    struct answers answers = {0};
    struct value value = {0};
    take(&answers, "k begun", 2);
    advance(&f, 1);
    take(&answers, "k not begun", 2);
    gyre_cache_free(f.cache);
    assert_true(f.load_count == 1 && answers.count == 4 && answers.error == -ECANCELED);
    advance(&f, 1);
    assert_int_equal(gyre_cache_load_finish(f.loads[0], &value, GYRE_NEVER), -ECANCELED);
    advance(&f, 1);
    gyre_loop_free(f.loop);
    assert_int_equal(value.releases, 0);
}

static void count_release(void *count) {
    ++*(size_t *)count;
}

static void never_runs(gyre_tasks *tasks, const char *id, void *data) {
    (void)tasks;
    (void)data;
    fail_msg("%s ran", id);
}

static void clean_up_on_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)error;
    assert_int_equal(reason, GYRE_CLOSE_LOOP_FREED);
    gyre_tasks **tasks = gyre_conn_context(conn);
    gyre_task_remove(*tasks, "timeout");
    gyre_cache_remove(f.cache, KEY("stored"));
    gyre_cache_load_fail(f.loads[0], -ECANCELED);
    assert_int_equal(gyre_cache_set(f.cache, KEY("late"), NULL, GYRE_SEC(1)), -ECANCELED);
}

static void freeing_the_loop_ends_tasks_entries_and_loads_that_on_close_still_uses(void **state) {
    (void)state;
    /* The loop ends things in the order they were made. */
    for (int conn_first = 0; conn_first < 2; conn_first++) {
        start();
        gyre_tasks *tasks = NULL;
        int pair[2];
        require_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
        gyre_conn_options conn = {.on_close = clean_up_on_close, .context = &tasks};
        if (conn_first) {
            require_ok(gyre_conn_adopt(NULL, f.loop, pair[0], &conn));
        }
        require_ok(gyre_tasks_new(&tasks, f.loop, NULL));
        if (!conn_first) {
            require_ok(gyre_conn_adopt(NULL, f.loop, pair[0], &conn));
        }
        size_t releases = 0;
        struct answers answers = {0};
        struct value value = {0};
        gyre_task_options task = {
            .fn = never_runs, .data = &releases, .release = count_release, .delay = GYRE_SEC(9)};
        require_ok(gyre_task_add(tasks, "timeout", &task));
        require_ok(gyre_cache_set(f.cache, KEY("stored"), &value, GYRE_SEC(9)));
        take(&answers, "k failed on close", 2);
        take(&answers, "k abandoned", 2);
        advance(&f, 1);
        gyre_loop_free(f.loop);
        assert_true(releases == 1 && value.releases == 1);
        assert_true(answers.count == 4 && answers.error == -ECANCELED);
        close(pair[1]);
    }
}

static void take_again(gyre_cache *cache, void *value, void *result, int error) {
    assert_true(!value && error == -ECANCELED);
    *(int *)result = gyre_cache_take(cache, KEY("k"), take_again, result);
}

static void a_take_that_a_free_cancels_cannot_be_made_again(void **state) {
    (void)state;
    start();
    int result = 0;
    require_ok(gyre_cache_take(f.cache, KEY("k"), take_again, &result));
    gyre_cache_free(f.cache);
    assert_int_equal(result, -ECANCELED);
    gyre_loop_free(f.loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hundred_takes_share_one_load),
        cmocka_unit_test(a_failed_load_is_not_cached),
        cmocka_unit_test(a_late_result_does_not_overwrite_a_set),
        cmocka_unit_test(a_late_result_neither_undoes_a_remove_nor_reaches_later_takes),
        cmocka_unit_test(a_value_outlives_the_answers_that_lend_it),
        cmocka_unit_test(takes_past_the_limit_or_without_a_loader_are_refused),
        cmocka_unit_test(a_load_outlives_its_freed_cache),
        cmocka_unit_test(freeing_the_loop_ends_tasks_entries_and_loads_that_on_close_still_uses),
        cmocka_unit_test(a_take_that_a_free_cancels_cannot_be_made_again),
    };
    return RUN_SUITE(tests);
}
