/* GYRE_US, GYRE_MS and GYRE_SEC. */
#include "support/suite.h"

#include <math.h>

#define MOST_SECONDS INT64_C(9223372036)
#define MOST_MICROSECONDS INT64_C(9223372036854775)

_Static_assert(GYRE_SEC(2) == 2000000000 && GYRE_MS(-2) == -2000000, "constants stay constants");
_Static_assert(GYRE_SEC(MOST_SECONDS + 1) == GYRE_NEVER, "also when they saturate");

/* Checks a value as a constant, as a variable, and as an expression with a side effect. */
#define CHECK(scale, type, value, expected)                                                        \
    do {                                                                                           \
        static const gyre_ns constant = scale((type)(value));                                      \
        volatile type unknown = (value);                                                           \
        type variable = unknown;                                                                   \
        assert_int_equal(constant, expected);                                                      \
        assert_int_equal(scale(variable), expected);                                               \
        assert_int_equal(scale(unknown), expected);                                                \
    } while (0)

static void lengths_that_fit_are_plain_products(void **state) {
    (void)state;
    CHECK(GYRE_US, uint8_t, 255, 255000);
    CHECK(GYRE_MS, int, -3, -3000000);
    CHECK(GYRE_SEC, uint32_t, UINT32_MAX, INT64_C(4294967295000000000));
    CHECK(GYRE_SEC, int64_t, MOST_SECONDS, MOST_SECONDS * 1000000000);
    CHECK(GYRE_SEC, int64_t, -MOST_SECONDS, -MOST_SECONDS * 1000000000);
    CHECK(GYRE_US, uint64_t, MOST_MICROSECONDS, MOST_MICROSECONDS * 1000);
    CHECK(GYRE_SEC, double, 0.5, 500000000);
    CHECK(GYRE_SEC, double, 9e9, INT64_C(9000000000000000000));
    CHECK(GYRE_MS, float, -0.25F, -250000);
    CHECK(GYRE_US, long double, 0.0625L, 62);
}

static void a_huge_length_is_never_rather_than_now(void **state) {
    (void)state;
    CHECK(GYRE_SEC, int64_t, MOST_SECONDS + 1, GYRE_NEVER);
    CHECK(GYRE_US, int64_t, MOST_MICROSECONDS + 1, GYRE_NEVER);
    CHECK(GYRE_MS, int64_t, INT64_MAX, GYRE_NEVER);
    CHECK(GYRE_MS, uint64_t, UINT64_MAX, GYRE_NEVER);
    CHECK(GYRE_SEC, double, 9223372036.9, GYRE_NEVER);
    CHECK(GYRE_SEC, double, INFINITY, GYRE_NEVER);
    CHECK(GYRE_US, float, 1e30F, GYRE_NEVER);
    CHECK(GYRE_MS, long double, 1e300L, GYRE_NEVER);
}

static void a_huge_negative_length_is_not_the_default_ttl(void **state) {
    (void)state;
    CHECK(GYRE_SEC, int64_t, -MOST_SECONDS - 1, -GYRE_NEVER);
    CHECK(GYRE_US, int64_t, INT64_MIN, -GYRE_NEVER);
    CHECK(GYRE_MS, double, -INFINITY, -GYRE_NEVER);
    CHECK(GYRE_SEC, double, NAN, 0);
}

static void the_argument_is_evaluated_once(void **state) {
    (void)state;
    int whole = 1;
    double real = 1.5;
    /* NOLINTBEGIN(bugprone-macro-repeated-side-effects) */
    gyre_ns sum = GYRE_US(whole++);
    sum += GYRE_MS(real++);
    /* NOLINTEND(bugprone-macro-repeated-side-effects) */
    assert_int_equal(sum, 1501000);
    assert_true(whole == 2 && real == 2.5);
}

static void constants_serve_as_labels_sizes_and_initialisers(void **state) {
    (void)state;
    static const int seconds = 5;
    static const gyre_ns from_a_const_variable = GYRE_SEC(seconds);
    static char sized[GYRE_US(1)];
    assert_int_equal(sizeof sized, 1000);
    switch (from_a_const_variable) {
    case GYRE_MS(5000):
        break;
    default:
        fail();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lengths_that_fit_are_plain_products),
        cmocka_unit_test(a_huge_length_is_never_rather_than_now),
        cmocka_unit_test(a_huge_negative_length_is_not_the_default_ttl),
        cmocka_unit_test(the_argument_is_evaluated_once),
        cmocka_unit_test(constants_serve_as_labels_sizes_and_initialisers),
    };
    return RUN_SUITE(tests);
}
