/* Tick numbers by multiplication, held against division. */
#include "wheel/tick.h"
#include "wheel/times.h"

enum {
    LENGTHS = 20000,
    TIMES_PER_LENGTH = 16,
};

static void check_time(gyre_ns time, gyre_ns ns) {
    struct gyre__tick_length length = gyre__tick_length_of(ns);
    assert_int_equal(gyre__tick_at(time, length), time / ns);
    assert_int_equal(gyre__tick_of(time, length), time / ns + (time % ns != 0));
}

/* A rounding error shows first where one tick meets the next. */
static void check_edge_before(gyre_ns time, gyre_ns ns) {
    gyre_ns edge = time - time % ns;
    check_time(time, ns);
    check_time(gyre__ns_max(edge - 1, 0), ns);
    check_time(edge, ns);
    check_time(gyre__ns_after(edge, 1), ns);
}

static void lengths_around_each_power_of_two_are_exact_at_both_ends_of_time(void **state) {
    (void)state;
    for (unsigned bits = 0; bits < 63; bits++) {
        gyre_ns power = (gyre_ns)1 << bits;
        const gyre_ns lengths[] = {power, power + 1, power + (power - 1)};
        for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
            check_edge_before(0, lengths[i]);
            check_edge_before(lengths[i], lengths[i]);
            check_edge_before(GYRE_NEVER, lengths[i]);
        }
    }
}

static void random_lengths_are_exact_at_random_times(void **state) {
    (void)state;
    uint64_t seed = test_seed();
    for (int i = 0; i < LENGTHS; i++) {
        gyre_ns ns = gyre__ns_max(random_span(&seed, 63), 1);
        for (int j = 0; j < TIMES_PER_LENGTH; j++) {
            check_edge_before(random_span(&seed, 63), ns);
            check_edge_before(GYRE_NEVER - random_span(&seed, 62), ns);
        }
    }
}

static void a_deadline_before_the_start_of_time_is_in_the_first_tick(void **state) {
    (void)state;
    struct gyre__tick_length length = gyre__tick_length_of(GYRE_MS(1));
    assert_int_equal(gyre__tick_of(-1, length), 0);
    assert_int_equal(gyre__tick_of(INT64_MIN, length), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lengths_around_each_power_of_two_are_exact_at_both_ends_of_time),
        cmocka_unit_test(random_lengths_are_exact_at_random_times),
        cmocka_unit_test(a_deadline_before_the_start_of_time_is_in_the_first_tick),
    };
    return RUN_SUITE(tests);
}
