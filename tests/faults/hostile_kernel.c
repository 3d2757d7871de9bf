/* The connections' property test, on the kernel of mischief.h. */
#include "conn/chaos.h"
#include "conn/rig.h"
#include "mischief.h"

#include <inttypes.h>
#include <stdlib.h>

static void play(gyre_loop_options options) {
    const char *given = getenv("GYRE_SEEDS");
    uint64_t count = given ? strtoull(given, NULL, 0) : 4;
    uint64_t first = test_seed();
    for (uint64_t seed = first; seed < first + count; seed++) {
        print_message("seed %" PRIu64 "\n", seed);
        mischief_seed(seed);
        assert_true(run_chaos(seed, options, CHAOS_NO_FAULTS).bytes_received > 0);
    }
}

static void connections_keep_their_promises_through_every_trick(void **state) {
    (void)state;
    play((gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL});
    play((gyre_loop_options){.clock = GYRE_CLOCK_MONOTONIC});
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    int tricks = gyre_loop_backend(loop) == GYRE_BACKEND_IO_URING ? TRICK_COUNT : EMPTY_POOL;
    while (tricks_played[INTERRUPTED_WAIT] == 0) {
        require_ok(gyre_loop_step(loop, 1));
    }
    gyre_loop_free(loop);
    for (int trick = 0; trick < tricks; trick++) {
        assert_true(tricks_played[trick] > 0);
    }
}

static void so_they_do_with_tiny_queues_and_a_tiny_pool(void **state) {
    (void)state;
    play((gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL,
                             .ring_entries = 4,
                             .receive_buffers = 2,
                             .receive_buffer_size = 1024});
}

static void so_they_do_embedded(void **state) {
    (void)state;
    play((gyre_loop_options){.embedded = true});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(connections_keep_their_promises_through_every_trick),
        cmocka_unit_test(so_they_do_with_tiny_queues_and_a_tiny_pool),
        cmocka_unit_test(so_they_do_embedded),
    };
    return RUN_SUITE(tests);
}
