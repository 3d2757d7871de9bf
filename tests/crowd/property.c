/* The crowd of crowd.h on several kinds of loop, each seed on both backends.
 *
 * GYRE_CROWD sets the number of connections, from 200, and GYRE_SEEDS how many seeds each kind of
 * loop gets. */
#include "crowd/crowd.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>

static uint64_t number_from(const char *variable, uint64_t otherwise) {
    const char *given = getenv(variable);
    return given && *given ? strtoull(given, NULL, 0) : otherwise;
}

static size_t crowd_size(void) {
    size_t usual = codec && codec != &frames_codec ? 400 : 2400; /* real handshakes are slow */
    size_t count = (size_t)number_from("GYRE_CROWD", usual);
    require(count >= 200 && count <= 100000);
    struct rlimit limit;
    require_ok(getrlimit(RLIMIT_NOFILE, &limit));
    if (limit.rlim_max < 2 * count + 200) {
        skip();
    }
    limit.rlim_cur = limit.rlim_max;
    require_ok(setrlimit(RLIMIT_NOFILE, &limit));
    return count;
}

/* Which of the large holders give way depends on the order of service. */
static void expect_the_same(const struct outcome *one, const struct outcome *other) {
    if (one->reason != GYRE_CLOSE_BUFFER_LIMIT && other->reason != GYRE_CLOSE_BUFFER_LIMIT) {
        assert_int_equal(one->reason, other->reason);
        assert_int_equal(one->error, other->error);
        assert_int_equal(one->consumed, other->consumed);
        assert_int_equal(one->left_over, other->left_over);
        assert_int_equal(one->delivered, other->delivered);
        assert_int_equal(one->eofs, other->eofs);
        assert_int_equal(one->timeouts, other->timeouts);
    }
}

static void play(gyre_loop_options options, size_t buffered_each) {
    size_t count = crowd_size();
    bool has_io_uring = !io_uring_is_denied();
    struct outcome *on_epoll = test_malloc(2 * count * sizeof *on_epoll);
    struct outcome *on_io_uring = on_epoll + count;
    options.clock = GYRE_CLOCK_VIRTUAL;
    options.max_buffered = buffered_each * count;
    uint64_t first = test_seed();
    for (uint64_t seed = first; seed < first + number_from("GYRE_SEEDS", 1); seed++) {
        print_message("seed %" PRIu64 "\n", seed);
        options.backend = GYRE_BACKEND_EPOLL;
        run_crowd(on_epoll, count, seed, options);
        if (has_io_uring) {
            options.backend = GYRE_BACKEND_IO_URING;
            run_crowd(on_io_uring, count, seed, options);
            for (size_t i = 0; i < count; i++) {
                expect_the_same(&on_epoll[i], &on_io_uring[i]);
            }
        }
    }
    test_free(on_epoll);
    if (!has_io_uring) {
        skip();
    }
}

static const gyre_loop_options usual = {.receive_buffers = 128, .receive_buffer_size = 16 * 1024};
static const gyre_loop_options cramped = {
    .ring_entries = 4, .receive_buffers = 2, .receive_buffer_size = 1024};

static void a_crowd_keeps_every_promise(void **state) {
    (void)state;
    play(usual, 0);
}

static void so_it_does_under_max_buffered(void **state) {
    (void)state;
    play(usual, KIB);
}

static void so_it_does_when_the_ring_and_the_pool_overflow(void **state) {
    (void)state;
    play(cramped, 0);
}

static void so_it_does_when_everything_is_scarce(void **state) {
    (void)state;
    play(cramped, KIB / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crowd_keeps_every_promise),
        cmocka_unit_test(so_it_does_under_max_buffered),
        cmocka_unit_test(so_it_does_when_the_ring_and_the_pool_overflow),
        cmocka_unit_test(so_it_does_when_everything_is_scarce),
    };
    choose_codec();
    return RUN_SUITE(tests);
}
