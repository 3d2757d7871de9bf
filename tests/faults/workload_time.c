/* The workloads without sockets. */
#include "workload.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    ENOUGH_TO_GROW = 40,
    ENOUGH_TO_SPLIT = 200, /* a keyed table's first buckets */
};

static void released(void *data) {
    (void)data;
    ledger.owed--;
}

static void called(gyre_loop *loop, void *data) {
    (void)loop;
    released(data);
}

static void work(void *data) {
    (void)data;
}

static void job_done(gyre_loop *loop, void *data, int error) {
    require_ok(error);
    called(loop, data);
}

static void writable(gyre_watch *watch, int fd, unsigned events, void *data) {
    (void)fd;
    require(events & GYRE_WATCH_WRITE);
    gyre_watch_stop(watch);
    released(data);
}

static void signalled(gyre_loop *loop, int number, void *data) {
    (void)loop;
    (void)number;
    (void)data;
    fail_msg("nobody sends this signal");
}

void use_loop_services(void) {
    gyre_loop *loop;
    if (!succeeds(gyre_loop_new(&loop, NULL))) {
        return;
    }
    int ends[2];
    require_ok(pipe(ends));
    for (int i = 0; i < ENOUGH_TO_GROW / 2; i++) {
        promises(2, gyre_call_after(NULL, loop, 0, called, NULL, released));
    }
    for (int i = 0; i < 3; i++) {
        promises(1, gyre_loop_post(loop, called, NULL));
        promises(1, gyre_job_start(NULL, loop, work, job_done, NULL));
    }
    promises(1, gyre_watch_start(NULL, loop, ends[1], GYRE_WATCH_WRITE, writable, NULL));
    succeeds(gyre_signal_start(NULL, loop, SIGUSR1, signalled, NULL));
    STEP_UNTIL(loop, ledger.owed == 0);
    promises(1, gyre_call_after(NULL, loop, GYRE_NEVER, called, NULL, released));
    gyre_loop_free(loop);
    close(ends[0]);
    close(ends[1]);
}

static void run_task(gyre_tasks *tasks, const char *id, void *data) {
    (void)tasks;
    (void)id;
    released(data);
}

static void count_task(gyre_tasks *tasks, const char *id, const gyre_task_options *task,
                       void *count) {
    (void)task;
    require_ok(gyre_task_set_background(tasks, id, true));
    ++*(size_t *)count;
}

static void use_tasks(gyre_loop *loop) {
    gyre_tasks *tasks;
    if (!succeeds(gyre_tasks_new(&tasks, loop, NULL))) {
        return;
    }
    gyre_task_options task = {
        .fn = run_task, .release = released, .times = 2, .delay = GYRE_SEC(1)};
    for (int i = 0; i < ENOUGH_TO_GROW; i++) {
        char id[16];
        (void)snprintf(id, sizeof id, "task %d", i);
        bool added = promises(3, gyre_task_add(tasks, id, &task));
        if (i % 8 == 0 && promises(3, gyre_task_set(tasks, id, &task))) {
            ledger.owed -= added ? 2 : 0; /* the one it replaced is only released */
            added = true;
        }
        assert_int_equal(gyre_task_move(tasks, id, GYRE_SEC(2)), added ? 0 : -ENOENT);
    }
    task = (gyre_task_options){.fn = run_task, .release = released, .wall_time = GYRE_SEC(3)};
    promises(2, gyre_task_add(tasks, "at three", &task));
    size_t count = 0;
    gyre_tasks_walk(tasks, count_task, &count);
    assert_int_equal(count, gyre_tasks_count(tasks));
}

static void value_released(gyre_cache *cache, const void *key, size_t key_len, void *value,
                           gyre_cache_reason reason) {
    (void)cache;
    (void)key;
    (void)key_len;
    (void)reason;
    released(value);
}

static void load_at_once(gyre_cache *cache, const void *key, size_t key_len,
                         gyre_cache_load *load) {
    (void)cache;
    (void)key;
    (void)key_len;
    promises(1, gyre_cache_load_finish(load, &ledger, GYRE_NEVER));
}

static void taken(gyre_cache *cache, void *value, void *data, int error) {
    (void)cache;
    require(!succeeds(error) || value == &ledger);
    released(data);
}

static void count_entry(gyre_cache *cache, const void *key, size_t key_len, void *value,
                        gyre_ns remaining, void *count) {
    (void)value;
    (void)remaining;
    require_ok(gyre_cache_get(NULL, cache, key, key_len));
    ++*(size_t *)count;
}

/* Without memory for more buckets, a table goes on with longer chains. */
static void walk_cache(gyre_cache *cache) {
    size_t count = 0;
    gyre_cache_walk(cache, count_entry, &count);
    gyre_cache_counts counts;
    gyre_cache_stats(&counts, cache);
    assert_int_equal(count, counts.entries);
}

static void use_cache(gyre_loop *loop) {
    gyre_cache *cache;
    gyre_cache_options options = {.release = value_released, .load = load_at_once};
    if (!succeeds(gyre_cache_new(&cache, loop, &options))) {
        return;
    }
    for (int key = 0; key < ENOUGH_TO_SPLIT; key++) {
        bool stored = promises(1, gyre_cache_set(cache, &key, sizeof key, &ledger, GYRE_SEC(1)));
        if (key % 8 == 0) {
            stored |= promises(1, gyre_cache_set(cache, &key, sizeof key, &ledger, GYRE_NEVER));
        }
        assert_int_equal(gyre_cache_get(NULL, cache, &key, sizeof key), stored ? 0 : -ENOENT);
    }
    gyre_cache_set_background(cache, true);
    walk_cache(cache);
    const int wanted[] = {0, -1, -1, -2};
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        promises(1, gyre_cache_take(cache, &wanted[i], sizeof *wanted, taken, NULL));
    }
}

void use_tasks_and_cache(void) {
    gyre_loop *loop;
    if (succeeds(gyre_loop_new(&loop, &(gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL}))) {
        use_tasks(loop);
        use_cache(loop);
        require_ok(gyre_loop_advance(loop, GYRE_SEC(10)));
        gyre_loop_free(loop);
    }
}

void use_bare_wheels(void) {
    for (gyre_wheel_kind kind = GYRE_WHEEL_HIERARCHICAL; kind <= GYRE_WHEEL_4ARY_HEAP; kind++) {
        gyre_wheel *wheel;
        if (!succeeds(gyre_wheel_new(&wheel, &(gyre_wheel_options){.kind = kind}))) {
            continue;
        }
        gyre_wheel_entry entries[4 * ENOUGH_TO_GROW] = {0};
        for (size_t i = 0; i < COUNT_OF(entries); i++) {
            bool added = promises(1, gyre_wheel_add(wheel, &entries[i], GYRE_MS((gyre_ns)i)));
            assert_int_equal(gyre_wheel_pending(&entries[i]), added);
        }
        while (gyre_wheel_take(wheel, GYRE_SEC(1))) {
            ledger.owed--;
        }
        gyre_wheel_free(wheel);
    }
}
