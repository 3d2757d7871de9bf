#include "client.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct probe {
    gyre_watch *watch;
    int ends[2]; /* the first is watched */
    int calls;
    unsigned events;
    struct probe *victim;
};

static void note(gyre_watch *watch, int fd, unsigned events, void *data) {
    struct probe *probe = data;
    assert_ptr_equal(watch, probe->watch);
    assert_int_equal(fd, probe->ends[0]);
    probe->calls++;
    probe->events = events;
}

static void read_one_byte(gyre_watch *watch, int fd, unsigned events, void *data) {
    note(watch, fd, events, data);
    char byte;
    assert_int_equal(read(fd, &byte, 1), 1);
}

static void open_pair(struct probe *probe) {
    *probe = (struct probe){0};
    require_ok(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, probe->ends));
}

static void start(gyre_loop *loop, struct probe *probe, unsigned events, gyre_watch_fn *fn) {
    require_ok(gyre_watch_start(&probe->watch, loop, probe->ends[0], events, fn, probe));
}

static void close_pair(const struct probe *probe) {
    close(probe->ends[0]);
    close(probe->ends[1]);
}

static void take_turns(gyre_loop *loop, int count) {
    for (int i = 0; i < count; i++) {
        require_ok(gyre_loop_step(loop, 0));
    }
}

static void assert_sleeps(gyre_loop *loop) {
    take_turns(loop, 8);
    gyre_ns start = real_now();
    int turns = 0;
    for (; real_now() < start + GYRE_MS(30); turns++) {
        require_ok(gyre_loop_step(loop, GYRE_MS(10)));
    }
    assert_in_range(turns, 1, 8);
}

static void unread_bytes_bring_another_call(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct probe probe;
    open_pair(&probe);
    client_send(probe.ends[1], "four");
    start(loop, &probe, GYRE_WATCH_READ, read_one_byte);
    STEP_UNTIL(loop, probe.calls == 4);
    assert_int_equal(probe.events, GYRE_WATCH_READ);
    assert_sleeps(loop);
    assert_int_equal(probe.calls, 4);
    gyre_loop_free(loop);
    close_pair(&probe);
}

static void a_late_stop_spares_the_new_owner_of_the_number(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct probe old;
    struct probe fresh;
    open_pair(&old);
    start(loop, &old, GYRE_WATCH_READ, note);
    take_turns(loop, 2);
    close(old.ends[0]);
    open_pair(&fresh);
    assert_int_equal(fresh.ends[0], old.ends[0]);
    start(loop, &fresh, GYRE_WATCH_READ, read_one_byte);
    take_turns(loop, 2);
    gyre_watch_stop(old.watch);
    client_send(fresh.ends[1], "x");
    STEP_UNTIL(loop, fresh.calls == 1 && is_readable(old.ends[1]));
    client_expect(old.ends[1], "");
    assert_int_equal(old.calls, 0);
    gyre_loop_free(loop);
    close(old.ends[1]);
    close_pair(&fresh);
}

static void a_reopened_number_is_watched_afresh(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct probe probe;
    open_pair(&probe);
    start(loop, &probe, GYRE_WATCH_READ, read_one_byte);
    take_turns(loop, 2);
    struct probe before = probe;
    close_pair(&probe);
    open_pair(&probe);
    assert_int_equal(probe.ends[0], before.ends[0]);
    gyre_watch_stop(before.watch);
    start(loop, &probe, GYRE_WATCH_READ, read_one_byte);
    assert_sleeps(loop);
    client_send(probe.ends[1], "x");
    STEP_UNTIL(loop, probe.calls == 1);
    assert_int_equal(probe.events, GYRE_WATCH_READ);
    gyre_loop_free(loop);
    close_pair(&probe);
}

static void stop_both(gyre_watch *watch, int fd, unsigned events, void *data) {
    note(watch, fd, events, data);
    gyre_watch_stop(watch);
    gyre_watch_stop(((struct probe *)data)->victim->watch);
}

static void a_stop_in_a_callback_is_final_for_itself_and_a_ready_neighbour(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct probe probes[2];
    for (int i = 0; i < 2; i++) {
        open_pair(&probes[i]);
        probes[i].victim = &probes[1 - i];
        start(loop, &probes[i], GYRE_WATCH_WRITE, stop_both);
    }
    require_ok(gyre_loop_run(loop));
    take_turns(loop, 4);
    assert_int_equal(probes[0].calls + probes[1].calls, 1);
    gyre_loop_free(loop);
    close_pair(&probes[0]);
    close_pair(&probes[1]);
}

static unsigned events_of_a_broken_pipe(int watched_end, unsigned events) {
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    int ends[2];
    require_ok(pipe(ends));
    struct probe probe = {.ends = {ends[watched_end], -1}};
    close(ends[1 - watched_end]);
    start(loop, &probe, events, note);
    STEP_UNTIL(loop, probe.calls > 1);
    gyre_loop_free(loop);
    close(ends[watched_end]);
    return probe.events;
}

static void errors_and_hang_ups_come_as_the_requested_readiness(void **state) {
    (void)state;
    assert_int_equal(events_of_a_broken_pipe(0, GYRE_WATCH_READ),
                     GYRE_WATCH_READ | GYRE_WATCH_HANG_UP);
    assert_int_equal(events_of_a_broken_pipe(1, GYRE_WATCH_WRITE),
                     GYRE_WATCH_WRITE | GYRE_WATCH_ERROR);
}

static void the_mask_can_change_and_be_empty(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct probe probe;
    open_pair(&probe);
    start(loop, &probe, GYRE_WATCH_READ, note);
    take_turns(loop, 3);
    require_ok(gyre_watch_change(probe.watch, GYRE_WATCH_READ | GYRE_WATCH_WRITE));
    STEP_UNTIL(loop, probe.events == GYRE_WATCH_WRITE);
    client_send(probe.ends[1], "x");
    STEP_UNTIL(loop, probe.events == (GYRE_WATCH_READ | GYRE_WATCH_WRITE));

    require_ok(gyre_watch_change(probe.watch, 0));
    probe.calls = 0;
    close(probe.ends[1]);
    assert_sleeps(loop);
    assert_int_equal(probe.calls, 0);
    require_ok(gyre_watch_change(probe.watch, GYRE_WATCH_READ));
    STEP_UNTIL(loop, probe.events == (GYRE_WATCH_READ | GYRE_WATCH_HANG_UP));
    gyre_loop_free(loop);
    close(probe.ends[0]);
}

static void a_full_half_closed_socket_does_not_spin(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct probe probe;
    open_pair(&probe);
    char block[4096] = "";
    while (write(probe.ends[0], block, sizeof block) > 0) {
    }
    require_ok(shutdown(probe.ends[1], SHUT_WR));
    start(loop, &probe, GYRE_WATCH_WRITE, note);
    assert_sleeps(loop);
    assert_int_equal(probe.calls, 0);
    while (read(probe.ends[1], block, sizeof block) > 0) {
    }
    STEP_UNTIL(loop, probe.calls > 100);
    assert_int_equal(probe.events, GYRE_WATCH_WRITE);
    gyre_loop_free(loop);
    close_pair(&probe);
}

static void a_regular_file_is_always_ready_and_keeps_its_flags(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct probe probe = {.ends = {open("/proc/self/exe", O_RDONLY), -1}};
    int flags = fcntl(probe.ends[0], F_GETFL);
    start(loop, &probe, GYRE_WATCH_READ, note);
    STEP_UNTIL(loop, probe.calls > 10);
    assert_int_equal(probe.events, GYRE_WATCH_READ);
    gyre_loop_free(loop);
    assert_int_equal(fcntl(probe.ends[0], F_GETFL), flags);
    assert_int_equal(fcntl(probe.ends[0], F_GETFD), 0);
    close(probe.ends[0]);
}

/* On epoll such a file keeps its watcher unsettled for ever. */
static void a_watcher_in_the_background_works_but_lets_the_run_end(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct probe probe = {.ends = {open("/dev/null", O_RDONLY | O_CLOEXEC)}};
    start(loop, &probe, GYRE_WATCH_READ, note);
    gyre_watch_set_background(probe.watch, true);
    STEP_UNTIL(loop, probe.calls > 1);
    assert_false(gyre_loop_alive(loop));
    require_ok(gyre_loop_run(loop));
    gyre_watch_set_background(probe.watch, false);
    assert_true(gyre_loop_alive(loop));
    gyre_loop_free(loop);
    close(probe.ends[0]);
}

static void bad_arguments_change_nothing(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    assert_int_equal(gyre_watch_start(NULL, loop, -1, GYRE_WATCH_READ, note, NULL), -EBADF);
    assert_int_equal(gyre_watch_start(NULL, loop, 0, GYRE_WATCH_READ, NULL, NULL), -EINVAL);
    assert_int_equal(gyre_watch_start(NULL, loop, 0, GYRE_WATCH_ERROR, note, NULL), -EINVAL);
    assert_false(gyre_loop_alive(loop));
    struct probe probe;
    open_pair(&probe);
    start(loop, &probe, GYRE_WATCH_WRITE, note);
    assert_int_equal(gyre_watch_change(probe.watch, GYRE_WATCH_HANG_UP), -EINVAL);
    STEP_UNTIL(loop, probe.calls > 0);
    gyre_watch_stop(NULL);
    gyre_loop_free(loop);
    close_pair(&probe);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unread_bytes_bring_another_call),
        cmocka_unit_test(a_late_stop_spares_the_new_owner_of_the_number),
        cmocka_unit_test(a_reopened_number_is_watched_afresh),
        cmocka_unit_test(a_stop_in_a_callback_is_final_for_itself_and_a_ready_neighbour),
        cmocka_unit_test(errors_and_hang_ups_come_as_the_requested_readiness),
        cmocka_unit_test(the_mask_can_change_and_be_empty),
        cmocka_unit_test(a_full_half_closed_socket_does_not_spin),
        cmocka_unit_test(a_regular_file_is_always_ready_and_keeps_its_flags),
        cmocka_unit_test(a_watcher_in_the_background_works_but_lets_the_run_end),
        cmocka_unit_test(bad_arguments_change_nothing),
    };
    return RUN_SUITE(tests);
}
