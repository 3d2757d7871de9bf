/* The four structures, given the same random calls, hand back the same entries. */
#include "wheel/times.h"

#include <gyre/wheel.h>

enum {
    KINDS = 4,
    ITEMS = 200,
    RUNS = 100,
    STEPS = 2000,
};

struct rivals {
    gyre_wheel *wheels[KINDS];
    gyre_wheel_entry entries[KINDS][ITEMS];
    gyre_ns due[ITEMS];
    bool moved[ITEMS]; /* so it may take any place among its equals */
    gyre_ns tick, now;
    size_t taken;
};

static void set(struct rivals *rivals, size_t item, gyre_ns deadline) {
    rivals->due[item] = rounded_up(deadline, rivals->tick);
    rivals->moved[item] = gyre_wheel_pending(&rivals->entries[0][item]);
    for (size_t kind = 0; kind < KINDS; kind++) {
        /* The wheels have to find for themselves the tick that the heaps are told. */
        gyre_ns given = kind >= GYRE_WHEEL_BINARY_HEAP ? rivals->due[item] : deadline;
        require_ok((rivals->moved[item] ? gyre_wheel_move : gyre_wheel_add)(
            rivals->wheels[kind], &rivals->entries[kind][item], given));
    }
}

/* Fills `order` with the items taken that were never moved, and returns how many. */
static size_t take_due(size_t order[ITEMS], struct rivals *rivals, size_t kind) {
    size_t count = 0;
    gyre_ns previous = 0;
    gyre_ns next = gyre_wheel_next(rivals->wheels[kind]);
    for (const gyre_wheel_entry *entry;
         (entry = gyre_wheel_take(rivals->wheels[kind], rivals->now));) {
        size_t item = (size_t)(entry - rivals->entries[kind]);
        gyre_ns due = rivals->due[item];
        require(previous <= due && next <= due && due <= rivals->now);
        previous = due;
        if (!rivals->moved[item]) {
            order[count++] = item;
        }
    }
    return count;
}

static void take_and_compare(struct rivals *rivals) {
    size_t expected[ITEMS];
    size_t count = take_due(expected, rivals, 0);
    rivals->taken += count;
    for (size_t kind = 1; kind < KINDS; kind++) {
        size_t order[ITEMS];
        assert_int_equal(take_due(order, rivals, kind), count);
        assert_memory_equal(order, expected, count * sizeof *order);
        assert_int_equal(gyre_wheel_count(rivals->wheels[kind]),
                         gyre_wheel_count(rivals->wheels[0]));
    }
}

static void random_step(struct rivals *rivals, uint64_t *seed, unsigned span_bits) {
    size_t item = random_below(seed, ITEMS);
    gyre_ns later = ticks_after(rivals->now, random_span(seed, span_bits), rivals->tick);
    later = gyre__ns_after(later, 1 + (gyre_ns)random_below(seed, (uint64_t)rivals->tick));
    gyre_ns shared = rivals->due[random_below(seed, ITEMS)];
    uint64_t choice = random_below(seed, 20);
    if (choice < 16) {
        set(rivals, item, choice < 5 && shared > rivals->now ? shared : later);
    } else if (choice < 18) {
        for (size_t kind = 0; kind < KINDS; kind++) {
            gyre_wheel_remove(rivals->wheels[kind], &rivals->entries[kind][item]);
        }
    } else {
        gyre_ns asked = gyre_wheel_next(rivals->wheels[item % KINDS]);
        rivals->now = gyre__ns_min(choice == 18 ? later : asked, later);
        take_and_compare(rivals);
    }
}

static void the_four_structures_agree(void **state) {
    (void)state;
    uint64_t seed = test_seed();
    size_t taken = 0;
    for (int run = 0; run < RUNS; run++) {
        struct rivals rivals = {.tick = 1 + random_span(&seed, 24), .now = random_span(&seed, 62)};
        gyre_wheel_options options = {
            .tick = rivals.tick, .now = rivals.now, .slots = 1 + (uint32_t)random_span(&seed, 12)};
        for (size_t kind = 0; kind < KINDS; kind++) {
            options.kind = (gyre_wheel_kind)kind;
            require_ok(gyre_wheel_new(&rivals.wheels[kind], &options));
        }
        unsigned span_bits = 3 + (unsigned)random_below(&seed, 26);
        for (int step = 0; step < STEPS; step++) {
            random_step(&rivals, &seed, span_bits);
        }
        for (size_t kind = 0; kind < KINDS; kind++) {
            gyre_wheel_free(rivals.wheels[kind]);
        }
        taken += rivals.taken;
    }
    require(taken > RUNS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_four_structures_agree),
    };
    return RUN_SUITE(tests);
}
