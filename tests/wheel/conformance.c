/* The contract of gyre/wheel.h, on each of the four structures. */
#include "wheel/times.h"

#include <errno.h>
#include <gyre/wheel.h>

static gyre_wheel_kind kind_of(void **state) {
    return *(const gyre_wheel_kind *)*state;
}

static gyre_wheel *new_wheel(void **state, gyre_wheel_options options) {
    options.kind = kind_of(state);
    gyre_wheel *wheel;
    require_ok(gyre_wheel_new(&wheel, &options));
    return wheel;
}

/* Whole nanoseconds are exact on every structure. */
static gyre_wheel *new_exact_wheel(void **state) {
    return new_wheel(state, (gyre_wheel_options){.tick = 1, .slots = 10});
}

static void expect_only_at(gyre_wheel *wheel, const gyre_wheel_entry *entry, gyre_ns time) {
    require(!gyre_wheel_take(wheel, time - 1));
    require(gyre_wheel_next(wheel) <= time);
    require(gyre_wheel_take(wheel, time) == entry);
    require(!gyre_wheel_take(wheel, time));
}

static void entries_come_out_ascending(void **state) {
    static const gyre_ns keys[] = {10, 4, 6, 5, 1, 12, 31, 193, 29, 2};
    static const gyre_ns sorted[] = {1, 2, 4, 5, 6, 10, 12, 29, 31, 193};
    gyre_wheel *wheel = new_exact_wheel(state);
    gyre_wheel_entry entries[COUNT_OF(keys)] = {0};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        require_ok(gyre_wheel_add(wheel, &entries[i], keys[i]));
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        assert_int_equal(gyre_wheel_count(wheel), COUNT_OF(keys) - i);
        const gyre_wheel_entry *entry = gyre_wheel_take(wheel, 1000);
        require(entry);
        assert_int_equal(keys[entry - entries], sorted[i]);
    }
    assert_int_equal(gyre_wheel_next(wheel), GYRE_NEVER);
    gyre_wheel_free(wheel);
}

static void equal_deadlines_keep_the_order_of_adding(void **state) {
    gyre_wheel *wheel = new_exact_wheel(state);
    gyre_wheel_entry entries[100] = {0};
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        require(!gyre_wheel_take(wheel, (gyre_ns)i * 100));
        require_ok(gyre_wheel_add(wheel, &entries[i], 10000));
    }
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        assert_ptr_equal(gyre_wheel_take(wheel, 10000), &entries[i]);
    }
    gyre_wheel_free(wheel);
}

static void wheels_round_up_and_heaps_are_exact(void **state) {
    bool exact = kind_of(state) >= GYRE_WHEEL_BINARY_HEAP;
    gyre_wheel *wheel = new_wheel(state, (gyre_wheel_options){.tick = GYRE_SEC(1)});
    gyre_wheel_entry longer = {0};
    gyre_wheel_entry shorter = {0};
    require_ok(gyre_wheel_add(wheel, &longer, GYRE_MS(1900)));
    require_ok(gyre_wheel_add(wheel, &shorter, GYRE_MS(500)));
    expect_only_at(wheel, &shorter, exact ? GYRE_MS(500) : GYRE_SEC(1));
    expect_only_at(wheel, &longer, exact ? GYRE_MS(1900) : GYRE_SEC(2));
    gyre_wheel_free(wheel);
}

static void a_delay_of_one_circle_and_one_slot_waits_out_the_circle(void **state) {
    gyre_wheel *wheel = new_wheel(state, (gyre_wheel_options){.tick = GYRE_SEC(1), .slots = 86400});
    gyre_wheel_entry entry = {0};
    require_ok(gyre_wheel_add(wheel, &entry, GYRE_SEC(86401)));
    for (gyre_ns second = 0; second <= 86400; second++) {
        require(!gyre_wheel_take(wheel, GYRE_SEC(second)));
    }
    expect_only_at(wheel, &entry, GYRE_SEC(86401));
    gyre_wheel_free(wheel);
}

/* Adds with the `first` delay and, if `second` differs, moves to that at once. */
static void check_delay(gyre_wheel *wheel, gyre_ns tick, gyre_ns start, int first, int second) {
    gyre_wheel_entry entry = {0};
    require(!gyre_wheel_take(wheel, start * tick));
    require_ok(gyre_wheel_add(wheel, &entry, (start + first) * tick));
    if (second != first) {
        require_ok(gyre_wheel_move(wheel, &entry, (start + second) * tick));
    }
    for (int passed = 0; passed <= 31; passed++) {
        require(gyre_wheel_take(wheel, (start + passed) * tick) ==
                (passed == second ? &entry : NULL));
    }
}

static void every_delay_and_move_is_due_on_its_tick_from_every_slot(void **state) {
    static const gyre_ns ticks[] = {GYRE_MS(100), GYRE_SEC(1), GYRE_MS(1500), GYRE_SEC(2)};
    for (size_t i = 0; i < COUNT_OF(ticks); i++) {
        gyre_wheel *wheel = new_wheel(state, (gyre_wheel_options){.tick = ticks[i], .slots = 10});
        gyre_ns circle = 0;
        for (int slot = 0; slot < 10; slot++) {
            for (int first = 1; first <= 30; first++) {
                for (int second = 1; second <= 30; second++, circle += 5) {
                    check_delay(wheel, ticks[i], circle * 10 + slot, first, second);
                }
            }
        }
        gyre_wheel_free(wheel);
    }
}

static void calls_on_an_entry_in_the_wrong_state_change_nothing(void **state) {
    gyre_wheel *wheel = new_exact_wheel(state);
    gyre_wheel_entry entry = {.data = wheel};
    assert_int_equal(gyre_wheel_move(wheel, &entry, 5), -ENOENT);
    gyre_wheel_remove(wheel, &entry);
    assert_false(gyre_wheel_pending(&entry));
    require_ok(gyre_wheel_add(wheel, &entry, 7));
    assert_int_equal(gyre_wheel_add(wheel, &entry, 3), -EEXIST);
    assert_true(gyre_wheel_pending(&entry));
    assert_int_equal(gyre_wheel_count(wheel), 1);
    expect_only_at(wheel, &entry, 7);
    assert_false(gyre_wheel_pending(&entry));
    assert_ptr_equal(entry.data, wheel);
    gyre_wheel_free(wheel);
}

static void due_entries_can_be_removed_or_moved_between_takes(void **state) {
    gyre_wheel *wheel = new_exact_wheel(state);
    gyre_wheel_entry entries[3] = {0};
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        require_ok(gyre_wheel_add(wheel, &entries[i], 5));
    }
    assert_ptr_equal(gyre_wheel_take(wheel, 5), &entries[0]);
    gyre_wheel_remove(wheel, &entries[1]);
    require_ok(gyre_wheel_move(wheel, &entries[2], 500));
    expect_only_at(wheel, &entries[2], 500);
    assert_int_equal(gyre_wheel_count(wheel), 0);
    gyre_wheel_free(wheel);
}

static void a_past_deadline_is_due_and_time_never_goes_back(void **state) {
    gyre_wheel *wheel = new_wheel(state, (gyre_wheel_options){.now = GYRE_SEC(9)});
    static const gyre_ns past[] = {INT64_MIN, -1, 0, GYRE_SEC(9)};
    for (size_t i = 0; i < COUNT_OF(past); i++) {
        gyre_wheel_entry entry = {0};
        require_ok(gyre_wheel_add(wheel, &entry, past[i]));
        assert_int_equal(gyre_wheel_next(wheel), GYRE_SEC(9));
        assert_ptr_equal(gyre_wheel_take(wheel, -5), &entry);
    }
    gyre_wheel_free(wheel);
}

static void the_end_of_time_is_one_jump_away_and_never_is_not_due(void **state) {
    gyre_wheel *wheel = new_exact_wheel(state);
    gyre_wheel_entry never = {0};
    gyre_wheel_entry last = {0};
    require_ok(gyre_wheel_add(wheel, &never, GYRE_NEVER));
    require_ok(gyre_wheel_add(wheel, &last, GYRE_NEVER - 1));
    expect_only_at(wheel, &last, GYRE_NEVER - 1);
    assert_null(gyre_wheel_take(wheel, GYRE_NEVER));
    assert_int_equal(gyre_wheel_next(wheel), GYRE_NEVER);
    gyre_wheel_free(wheel);
}

static void freeing_leaves_entries_ready_for_another_wheel(void **state) {
    gyre_wheel_entry entries[60] = {0};
    for (int round = 0; round < 2; round++) {
        gyre_wheel *wheel = new_exact_wheel(state);
        for (size_t i = 0; i < COUNT_OF(entries); i++) {
            require_ok(gyre_wheel_add(wheel, &entries[i], (INT64_C(1) << i) - 1));
        }
        gyre_wheel_free(wheel);
    }
}

static void options_are_checked(void **state) {
    (void)state;
    static const gyre_wheel_options bad[] = {
        {.kind = (gyre_wheel_kind)4}, {.slots = (1 << 24) + 1}, {.tick = -1}, {.now = -1}};
    gyre_wheel *wheel = NULL;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(gyre_wheel_new(&wheel, &bad[i]), -EINVAL);
    }
    assert_null(wheel);
    gyre_wheel_free(wheel);
    require_ok(gyre_wheel_new(&wheel, NULL));
    gyre_wheel_entry entry = {0};
    require_ok(gyre_wheel_add(wheel, &entry, 1));
    expect_only_at(wheel, &entry, GYRE_MS(1));
    gyre_wheel_free(wheel);
}

#define ON(test, kind)                                                                             \
    {                                                                                              \
#test " (" #kind ")", test, NULL, NULL, &(gyre_wheel_kind) {                               \
            GYRE_WHEEL_##kind                                                                      \
        }                                                                                          \
    }
#define ON_ALL(test)                                                                               \
    ON(test, HIERARCHICAL), ON(test, HASHED), ON(test, BINARY_HEAP), ON(test, 4ARY_HEAP)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_ALL(entries_come_out_ascending),
        ON_ALL(equal_deadlines_keep_the_order_of_adding),
        ON_ALL(wheels_round_up_and_heaps_are_exact),
        ON_ALL(a_delay_of_one_circle_and_one_slot_waits_out_the_circle),
        ON_ALL(every_delay_and_move_is_due_on_its_tick_from_every_slot),
        ON_ALL(calls_on_an_entry_in_the_wrong_state_change_nothing),
        ON_ALL(due_entries_can_be_removed_or_moved_between_takes),
        ON_ALL(a_past_deadline_is_due_and_time_never_goes_back),
        ON_ALL(the_end_of_time_is_one_jump_away_and_never_is_not_due),
        ON_ALL(freeing_leaves_entries_ready_for_another_wheel),
        cmocka_unit_test(options_are_checked),
    };
    return RUN_SUITE(tests);
}
