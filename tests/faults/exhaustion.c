/* Fails the first, second, ... request for a resource, until a workload runs clean. */
#include "conn/chaos.h"
#include "scarcity.h"
#include "workload.h"

struct ledger ledger;

static void (*const workloads[])(void) = {
    use_loop_services, use_tasks_and_cache, use_bare_wheels, use_connections, use_datagrams,
    use_bindings,      use_a_group,         use_streams,     use_children,    use_a_drain,
    use_hand_overs,    use_a_broadcast,     use_a_restart,   use_files,       use_moves,
};

/* On a loaded machine a lookup that was given up can outlast its loop. */
static void await_stragglers(size_t allocations) {
    gyre_ns limit = real_now() + GYRE_SEC(10);
    while (live_allocations() != allocations && real_now() < limit) {
        real_sleep(GYRE_MS(1));
    }
}

/* Returns whether the workload got as far as the failing request. */
static bool survives(void (*workload)(void), enum resource resource, size_t nth, bool lasting) {
    size_t fds = count_open_fds();
    size_t allocations = live_allocations();
    ledger = (struct ledger){0};
    scarcity_begin(resource, nth, lasting);
    workload();
    await_stragglers(allocations);
    bool struck = scarcity_end();
    if (ledger.owed != 0 || live_allocations() != allocations || count_open_fds() != fds ||
        (!struck && ledger.failures > 0)) {
        fail_msg("request %zu failed: %d callbacks owed, %d failures, %zu blocks and %zu fds left",
                 nth, ledger.owed, ledger.failures, live_allocations() - allocations,
                 count_open_fds() - fds);
    }
    return struck;
}

static void exhaust(enum resource resource, bool lasting) {
    size_t runs = 0;
    for (size_t i = 0; i < COUNT_OF(workloads); i++) {
        for (size_t nth = 1; survives(workloads[i], resource, nth, lasting); nth++) {
            runs++;
        }
    }
    print_message("%zu requests failed in turn\n", runs);
    assert_true(runs > 30); /* or the wrapping has stopped working */
}

static int end_scarcity(void **state) {
    (void)state;
    scarcity_end();
    return 0;
}

static void any_one_allocation_may_fail(void **state) {
    (void)state;
    exhaust(MEMORY, false);
}

static void memory_may_run_out_for_good_at_any_point(void **state) {
    (void)state;
    exhaust(MEMORY, true);
}

static void any_one_descriptor_or_thread_may_be_refused(void **state) {
    (void)state;
    exhaust(KERNEL_OBJECTS, false);
}

static void descriptors_may_run_out_for_good_at_any_point(void **state) {
    (void)state;
    exhaust(KERNEL_OBJECTS, true);
}

static void random_use_survives_an_allocation_failing_in_its_midst(void **state) {
    (void)state;
    const size_t past_setting_up = 40;
    uint64_t dice = test_seed();
    int struck = 0;
    for (int run = 0; run < 12; run++) {
        size_t allocations = live_allocations();
        scarcity_begin(MEMORY, past_setting_up + random_below(&dice, 100), run % 2 == 0);
        run_chaos(random_next(&dice), (gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL},
                  CHAOS_FAULTS);
        struck += scarcity_end();
        assert_int_equal(live_allocations(), allocations);
    }
    assert_true(struck > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(any_one_allocation_may_fail, end_scarcity),
        cmocka_unit_test_teardown(memory_may_run_out_for_good_at_any_point, end_scarcity),
        cmocka_unit_test_teardown(any_one_descriptor_or_thread_may_be_refused, end_scarcity),
        cmocka_unit_test_teardown(descriptors_may_run_out_for_good_at_any_point, end_scarcity),
        cmocka_unit_test_teardown(random_use_survives_an_allocation_failing_in_its_midst,
                                  end_scarcity),
    };
    return RUN_SUITE(tests);
}
