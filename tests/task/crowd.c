/* Tasks and caches under load: no turn does too much, and no backlog grows. */
#include "support/suite.h"

#include <stdio.h>

enum {
    CROWD = 20000,
    FLOOD = 4000, /* for each turn: several times its budget */
    TURNS = 12,
    MOST_IN_A_TURN = 2100,
};

static gyre_loop *loop;
static gyre_tasks *tasks;
static gyre_cache *cache;
static gyre_cache_load *held_load;
static bool holds_loads;
static size_t admitted, retired, answered, refused;
static size_t answered_at_release;

static void do_nothing(gyre_tasks *set, const char *id, void *data) {
    (void)set;
    (void)id;
    (void)data;
}

static void retire(void *data) {
    (void)data;
    retired++;
}

static void retire_value(gyre_cache *from, const void *key, size_t key_len, void *value,
                         gyre_cache_reason reason) {
    (void)from;
    (void)key;
    (void)key_len;
    (void)reason;
    answered_at_release = answered;
    retire(value);
}

static void load_value(gyre_cache *from, const void *key, size_t key_len, gyre_cache_load *load) {
    (void)from;
    (void)key;
    (void)key_len;
    if (holds_loads) {
        held_load = load;
    } else {
        require_ok(gyre_cache_load_finish(load, &cache, GYRE_NEVER));
    }
}

static void answer(gyre_cache *from, void *value, void *data, int error) {
    (void)from;
    (void)data;
    assert_true(error == 0 && value == &cache);
    answered++;
}

static void start(void) {
    admitted = retired = answered = refused = 0;
    holds_loads = false;
    loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(gyre_tasks_new(&tasks, loop, NULL));
    gyre_cache_options options = {.release = retire_value, .load = load_value};
    require_ok(gyre_cache_new(&cache, loop, &options));
    require_ok(gyre_loop_step(loop, 0));
}

static void add_task(gyre_ns delay, bool remove) {
    char id[24];
    (void)snprintf(id, sizeof id, "%zu", admitted++);
    gyre_task_options task = {.fn = do_nothing, .release = retire, .delay = delay};
    refused += gyre_task_add(tasks, id, &task) < 0;
    refused += remove && gyre_task_remove(tasks, id) < 0;
}

static void set_entry(gyre_ns ttl) {
    require_ok(gyre_cache_set(cache, &admitted, sizeof admitted, NULL, ttl));
    admitted++;
}

/* ---- Floods ---- */

typedef void *flood_fn(void *unused);

static void *flood_with_due_tasks(void *unused) {
    for (size_t i = 0; i < FLOOD; i++) {
        add_task(0, false);
    }
    return unused;
}

static void *flood_with_removed_tasks(void *unused) {
    for (size_t i = 0; i < FLOOD; i++) {
        add_task(GYRE_SEC(1), true);
    }
    return unused;
}

static void *flood_with_expired_entries(void *unused) {
    for (size_t i = 0; i < FLOOD; i++) {
        set_entry(0);
    }
    return unused;
}

static void check_backlog(flood_fn *flood, bool from_another_thread) {
    start();
    for (size_t turn = 0; turn < TURNS; turn++) {
        if (from_another_thread) {
            join_thread(start_thread(flood, NULL));
        } else {
            flood(NULL);
        }
        require_ok(gyre_loop_step(loop, 0));
        assert_in_range(admitted - retired, 0, from_another_thread ? 2 * FLOOD : FLOOD);
    }
    assert_int_equal(refused, 0);
    gyre_loop_free(loop);
    assert_int_equal(retired, admitted);
}

static void the_loops_own_tasks_and_entries_do_not_pile_up(void **state) {
    (void)state;
    check_backlog(flood_with_removed_tasks, false);
    check_backlog(flood_with_due_tasks, false);
    check_backlog(flood_with_expired_entries, false);
}

static void other_threads_tasks_do_not_pile_up(void **state) {
    (void)state;
    check_backlog(flood_with_removed_tasks, true);
    check_backlog(flood_with_due_tasks, true);
}

static void takes_that_load_at_once_are_answered_in_their_turn(void **state) {
    (void)state;
    start();
    for (size_t key = 0; key < CROWD; key++) {
        require_ok(gyre_cache_take(cache, &key, sizeof key, answer, NULL));
    }
    require_ok(gyre_loop_step(loop, 0));
    assert_int_equal(answered, CROWD);
    gyre_loop_free(loop);
}

static void takes_that_wait_for_loads_do_not_pile_up(void **state) {
    (void)state;
    start();
    holds_loads = true;
    for (size_t turn = 0; turn < 2 * TURNS; turn++) {
        size_t key = turn / 2;
        for (size_t i = 0; i < FLOOD; i++, admitted++) {
            require_ok(gyre_cache_take(cache, &key, sizeof key, answer, NULL));
        }
        require_ok(gyre_loop_step(loop, 0));
        if (turn % 2 == 1) {
            require_ok(gyre_cache_load_finish(held_load, &cache, GYRE_NEVER));
        }
        assert_in_range(admitted - answered, 0, 3 * FLOOD);
    }
    gyre_loop_free(loop);
    assert_int_equal(answered, admitted);
}

/* ---- Budgets ---- */

static void a_crowd_of_takes_is_answered_over_many_turns_before_the_release(void **state) {
    (void)state;
    start();
    holds_loads = true;
    for (size_t i = 0; i < CROWD; i++) {
        require_ok(gyre_cache_take(cache, "key", 3, answer, NULL));
    }
    require_ok(gyre_loop_step(loop, 0));
    require_ok(gyre_cache_load_finish(held_load, &cache, GYRE_NEVER));
    require_ok(gyre_cache_remove(cache, "key", 3));
    while (gyre_loop_alive(loop)) {
        size_t before = answered;
        require_ok(gyre_loop_step(loop, 0));
        assert_in_range(answered - before, 0, MOST_IN_A_TURN);
    }
    assert_true(retired == 1 && answered_at_release == CROWD);
    gyre_loop_free(loop);
}

static void a_mass_expiry_is_spread_over_many_turns(void **state) {
    (void)state;
    start();
    while (admitted < CROWD) {
        add_task(GYRE_SEC(1), false);
        set_entry(GYRE_SEC(1));
    }
    require_ok(gyre_loop_advance(loop, GYRE_SEC(0.5)));
    gyre_stats before, after;
    gyre_loop_stats(&before, loop);
    require_ok(gyre_loop_advance(loop, GYRE_SEC(0.5)));
    gyre_loop_stats(&after, loop);
    assert_int_equal(retired, CROWD);
    assert_true(after.turns - before.turns >= CROWD / MOST_IN_A_TURN);
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_loops_own_tasks_and_entries_do_not_pile_up),
        cmocka_unit_test(other_threads_tasks_do_not_pile_up),
        cmocka_unit_test(takes_that_load_at_once_are_answered_in_their_turn),
        cmocka_unit_test(takes_that_wait_for_loads_do_not_pile_up),
        cmocka_unit_test(a_crowd_of_takes_is_answered_over_many_turns_before_the_release),
        cmocka_unit_test(a_mass_expiry_is_spread_over_many_turns),
    };
    return RUN_SUITE(tests);
}
