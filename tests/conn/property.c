/* The chaos of chaos.h on several kinds of loop. GYRE_SEEDS sets how many seeds each one gets. */
#include "codec/codec.h"
#include "conn/chaos.h"

#include <inttypes.h>
#include <stdlib.h>

static void play(gyre_loop_options options) {
    const char *given = getenv("GYRE_SEEDS");
    uint64_t count = given ? strtoull(given, NULL, 0) : 4;
    uint64_t first = test_seed();
    uint64_t received = 0;
    uint64_t graceful = 0;
    for (uint64_t seed = first; seed < first + count; seed++) {
        print_message("seed %" PRIu64 "\n", seed);
        gyre_stats stats = run_chaos(seed, options, CHAOS_NO_FAULTS);
        received += stats.bytes_received;
        graceful += stats.closes[GYRE_CLOSE_DONE];
    }
    assert_true(received > 0 && graceful > 0);
}

static void random_use_keeps_every_promise(void **state) {
    (void)state;
    play((gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL});
}

static void so_it_does_on_the_real_clock(void **state) {
    (void)state;
    play((gyre_loop_options){.clock = GYRE_CLOCK_MONOTONIC});
}

static void so_it_does_with_a_tiny_ring_and_pool(void **state) {
    (void)state;
    play((gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL,
                             .ring_entries = 4,
                             .receive_buffers = 1,
                             .receive_buffer_size = 64});
}

static void so_it_does_when_completions_overflow(void **state) {
    (void)state;
    play((gyre_loop_options){
        .clock = GYRE_CLOCK_VIRTUAL, .ring_entries = 4, .receive_buffer_size = 256});
}

static void so_it_does_under_max_buffered(void **state) {
    (void)state;
    play((gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL, .max_buffered = 100000});
}

static void so_it_does_embedded(void **state) {
    (void)state;
    play((gyre_loop_options){.embedded = true});
}

static void so_it_does_embedded_with_a_tiny_ring_and_pool(void **state) {
    (void)state;
    play((gyre_loop_options){
        .embedded = true, .ring_entries = 4, .receive_buffers = 2, .receive_buffer_size = 256});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_use_keeps_every_promise),
        cmocka_unit_test(so_it_does_on_the_real_clock),
        cmocka_unit_test(so_it_does_with_a_tiny_ring_and_pool),
        cmocka_unit_test(so_it_does_when_completions_overflow),
        cmocka_unit_test(so_it_does_under_max_buffered),
        cmocka_unit_test(so_it_does_embedded),
        cmocka_unit_test(so_it_does_embedded_with_a_tiny_ring_and_pool),
    };
    choose_codec();
    return RUN_SUITE(tests);
}
