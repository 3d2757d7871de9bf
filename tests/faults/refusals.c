/* The kernel or the allocator says no for as long as a test likes. */
#include "faults/wrap.h"
#include "support/suite.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>

static bool refuses_calloc, refuses_epoll_ctl, refuses_epoll_wait;

static int refuse(int error) {
    errno = error;
    return -1;
}

WRAP(void *, calloc, size_t count, size_t size) {
    return refuses_calloc ? NULL : REAL(calloc)(count, size);
}

WRAP(int, epoll_ctl, int epoll, int op, int fd, struct epoll_event *event) {
    return refuses_epoll_ctl ? refuse(ENOMEM) : REAL(epoll_ctl)(epoll, op, fd, event);
}

WRAP(int, epoll_wait, int epoll, struct epoll_event *out, int max, int ms) {
    return refuses_epoll_wait ? refuse(EBADF) : REAL(epoll_wait)(epoll, out, max, ms);
}

static gyre_loop *new_epoll_loop(void) {
    return new_loop_with(
        (gyre_loop_options){.backend = GYRE_BACKEND_EPOLL, .clock = GYRE_CLOCK_VIRTUAL});
}

static void note_signal(gyre_loop *loop, int number, void *seen) {
    (void)loop;
    *(int *)seen = number;
}

static void a_signal_keeps_until_epoll_takes_its_watcher(void **state) {
    (void)state;
    gyre_loop *loop = new_epoll_loop();
    int seen = 0;
    require_ok(gyre_signal_start(NULL, loop, SIGUSR1, note_signal, &seen));
    require_ok(raise(SIGUSR1));
    refuses_epoll_ctl = true;
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
    refuses_epoll_ctl = false;
    assert_int_equal(seen, 0);
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
    assert_int_equal(seen, SIGUSR1);
    assert_false(gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

static void note_post(gyre_loop *loop, void *ran) {
    (void)loop;
    *(bool *)ran = true;
}

static void a_failed_wait_is_returned_and_the_loop_can_still_be_freed(void **state) {
    (void)state;
    gyre_loop *loop = new_epoll_loop();
    bool ran = false;
    require_ok(gyre_loop_post(loop, note_post, &ran));
    refuses_epoll_wait = true;
    assert_int_equal(gyre_loop_run(loop), -EBADF);
    assert_int_equal(gyre_loop_step(loop, 0), -EBADF);
    assert_int_equal(gyre_loop_advance(loop, GYRE_SEC(1)), -EBADF);
    refuses_epoll_wait = false;
    gyre_loop_free(loop);
    assert_true(ran);
}

static void a_table_that_cannot_grow_loses_no_key(void **state) {
    (void)state;
    const int keys = 2000;
    gyre_loop *loop = new_epoll_loop();
    gyre_cache *cache;
    require_ok(gyre_cache_new(&cache, loop, NULL));
    for (int key = 0; key < keys; key++) {
        refuses_calloc = key < keys / 2;
        require_ok(gyre_cache_set(cache, &key, sizeof key, NULL, GYRE_NEVER));
    }
    for (int key = 0; key < keys; key++) {
        assert_int_equal(gyre_cache_remove(cache, &key, sizeof key), 0);
    }
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_signal_keeps_until_epoll_takes_its_watcher),
        cmocka_unit_test(a_failed_wait_is_returned_and_the_loop_can_still_be_freed),
        cmocka_unit_test(a_table_that_cannot_grow_loses_no_key),
    };
    return RUN_SUITE(tests);
}
