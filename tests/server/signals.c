#include "support/suite.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

struct tally {
    gyre_signal *watcher;
    int calls;
    int number;
};

static void count(gyre_loop *loop, int number, void *data) {
    (void)loop;
    struct tally *tally = data;
    tally->calls++;
    tally->number = number;
}

static void count_and_stop(gyre_loop *loop, int number, void *data) {
    count(loop, number, data);
    gyre_signal_stop(((struct tally *)data)->watcher);
}

static bool is_blocked(int number) {
    sigset_t mask;
    require_ok(pthread_sigmask(SIG_BLOCK, NULL, &mask));
    return sigismember(&mask, number);
}

static void each_signal_reaches_its_own_callback_without_a_handler(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct tally first = {0};
    struct tally second = {0};
    require_ok(gyre_signal_start(NULL, loop, SIGUSR1, count, &first));
    require_ok(gyre_signal_start(NULL, loop, SIGUSR2, count, &second));
    require_ok(kill(getpid(), SIGUSR2)); /* before the loop has ever run */
    STEP_UNTIL(loop, second.calls == 1);
    for (int round = 1; round <= 3; round++) {
        require_ok(kill(getpid(), SIGUSR1));
        STEP_UNTIL(loop, first.calls == round);
    }
    assert_int_equal(first.number, SIGUSR1);
    assert_int_equal(second.number, SIGUSR2);
    assert_int_equal(second.calls, 1);
    struct sigaction action;
    require_ok(sigaction(SIGUSR1, NULL, &action));
    assert_true(action.sa_handler == SIG_DFL);
    gyre_loop_free(loop);
}

static void a_stopped_watcher_leaves_the_signal_blocked_for_the_next(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct tally once = {0};
    require_ok(gyre_signal_start(&once.watcher, loop, SIGRTMIN, count_and_stop, &once));
    for (int i = 0; i < 3; i++) { /* real-time signals queue */
        require_ok(kill(getpid(), SIGRTMIN));
    }
    STEP_UNTIL(loop, once.calls == 1);
    struct tally rest = {0};
    require_ok(gyre_signal_start(NULL, loop, SIGRTMIN, count, &rest));
    STEP_UNTIL(loop, rest.calls == 2);
    assert_int_equal(once.calls, 1);
    gyre_loop_free(loop);
    assert_true(is_blocked(SIGRTMIN));
}

static void a_watcher_does_not_keep_the_loop_running(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    require_ok(gyre_signal_start(NULL, loop, SIGUSR1, count, NULL));
    require_ok(gyre_loop_run(loop));
    assert_false(gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

static void stop_group(gyre_loop *loop, int number, void *data) {
    (void)loop;
    (void)number;
    gyre_group_stop(data);
}

static void a_signal_wakes_a_loop_on_another_thread(void **state) {
    (void)state;
    gyre_group *group;
    require_ok(gyre_group_new(&group, 2, NULL));
    require_ok(gyre_signal_start(NULL, gyre_group_loop(group, 1), SIGHUP, stop_group, group));
    require_ok(gyre_group_start(group));
    real_sleep(GYRE_MS(20));
    require_ok(kill(getpid(), SIGHUP));
    assert_int_equal(gyre_group_join(group), 0);
    gyre_group_free(group);
}

static void a_refused_watcher_blocks_nothing(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    const int uncatchable[] = {0, -1, SIGKILL, SIGSTOP, 1000};
    for (size_t i = 0; i < COUNT_OF(uncatchable); i++) {
        assert_int_equal(gyre_signal_start(NULL, loop, uncatchable[i], count, NULL), -EINVAL);
    }
    assert_int_equal(gyre_signal_start(NULL, loop, SIGWINCH, NULL, NULL), -EINVAL);
    assert_false(is_blocked(SIGWINCH));
    require_ok(gyre_signal_start(NULL, loop, SIGUSR1, count, NULL));
    assert_int_equal(gyre_signal_start(NULL, loop, SIGUSR1, count, NULL), -EEXIST);
    gyre_signal_stop(NULL);
    gyre_loop_free(loop);
}

static void an_ignored_signal_reaches_its_watcher_and_stays_ignored(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    const int numbers[] = {SIGHUP, SIGQUIT, SIGPIPE};
    struct tally tally = {0};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        require(signal(numbers[i], SIG_IGN) != SIG_ERR);
        require_ok(gyre_signal_start(NULL, loop, numbers[i], count, &tally));
        require_ok(kill(getpid(), numbers[i]));
        STEP_UNTIL(loop, tally.number == numbers[i]);
        assert_true(signal(numbers[i], SIG_DFL) == SIG_IGN);
    }
    gyre_loop_free(loop);
}

static void a_child_is_reported_although_sigchld_was_ignored(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct tally tally = {0};
    require(signal(SIGCHLD, SIG_IGN) != SIG_ERR);
    require_ok(gyre_signal_start(NULL, loop, SIGCHLD, count, &tally));
    pid_t child = fork();
    if (child == 0) {
        _exit(0);
    }
    STEP_UNTIL(loop, tally.calls == 1);
    assert_int_equal(waitpid(child, NULL, 0), child);
    gyre_loop_free(loop);
}

static void a_watcher_does_not_take_the_place_of_a_closed_stdin(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    int saved = dup(STDIN_FILENO);
    require(saved >= 0 && close(STDIN_FILENO) == 0);
    require_ok(gyre_signal_start(NULL, loop, SIGUSR1, count, NULL));
    assert_int_equal(dup(saved), STDIN_FILENO);
    close(saved);
    gyre_loop_free(loop);
}

static bool timed;

static void note_slow(gyre_loop *loop, const char *kind, gyre_any_fn *fn, gyre_ns took) {
    (void)loop, (void)took;
    assert_string_equal(kind, "signal");
    timed = fn == (gyre_any_fn *)count_and_stop;
}

static void the_slow_hook_names_a_callback_that_stopped_its_watcher(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    gyre_loop_on_slow(loop, -1, note_slow);
    struct tally tally = {0};
    require_ok(gyre_signal_start(&tally.watcher, loop, SIGUSR1, count_and_stop, &tally));
    require_ok(kill(getpid(), SIGUSR1));
    STEP_UNTIL(loop, timed);
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_signal_reaches_its_own_callback_without_a_handler),
        cmocka_unit_test(a_stopped_watcher_leaves_the_signal_blocked_for_the_next),
        cmocka_unit_test(a_watcher_does_not_keep_the_loop_running),
        cmocka_unit_test(a_signal_wakes_a_loop_on_another_thread),
        cmocka_unit_test(a_refused_watcher_blocks_nothing),
        cmocka_unit_test(an_ignored_signal_reaches_its_watcher_and_stays_ignored),
        cmocka_unit_test(a_child_is_reported_although_sigchld_was_ignored),
        cmocka_unit_test(a_watcher_does_not_take_the_place_of_a_closed_stdin),
        cmocka_unit_test(the_slow_hook_names_a_callback_that_stopped_its_watcher),
    };
    return RUN_SUITE(tests);
}
