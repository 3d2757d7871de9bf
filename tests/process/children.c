/* Child processes: what they start with, their streams, their deadline and their one exit. */
#include "support/suite.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHELL(script) ((const char *const[]){"sh", "-c", script, NULL})

struct child {
    gyre_process *process;
    gyre_exit exit;
    int exits;
    bool output_closed;
    size_t printed;
    char output[4096]; /* the first of it */
};

static size_t collect(gyre_conn *conn, const void *bytes, size_t len) {
    struct child *child = gyre_conn_context(conn);
    if (child->printed + len < sizeof child->output) {
        memcpy(child->output + child->printed, bytes, len);
    }
    child->printed += len;
    return len;
}

static void note_output_closed(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)reason;
    (void)error;
    ((struct child *)gyre_conn_context(conn))->output_closed = true;
}

static void note_exit(gyre_process *process, const gyre_exit *exit, void *context) {
    struct child *child = context;
    assert_ptr_equal(process, child->process);
    assert_int_equal(gyre_process_signal(process, SIGTERM), -ESRCH);
    child->exit = *exit;
    child->exits++;
}

static int start(struct child *child, gyre_loop *loop, gyre_spawn_options options) {
    const gyre_conn_options output = {
        .on_data = collect, .on_close = note_output_closed, .context = child};
    *child = (struct child){0};
    options.pipes[STDOUT_FILENO] = &output;
    options.on_exit = note_exit;
    options.context = child;
    return gyre_spawn(&child->process, loop, &options);
}

static void expect_no_children(void) {
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
    assert_int_equal(errno, ECHILD);
}

static void expect_exit(const struct child *child, int code, int signal, int error) {
    assert_int_equal(child->exits, 1);
    assert_int_equal(child->exit.code, code);
    assert_int_equal(child->exit.signal, signal);
    assert_int_equal(child->exit.error, error);
}

static void expect_output(gyre_spawn_options options, const char *output) {
    struct child child;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(start(&child, loop, options));
    require_ok(gyre_loop_run(loop));
    assert_string_equal(child.output, output);
    expect_exit(&child, 0, 0, 0);
    gyre_loop_free(loop);
    expect_no_children();
}

/* ---- What a child starts with ---- */

static void arguments_directory_and_environment_arrive(void **state) {
    (void)state;
    require_ok(setenv("GYRE_KEPT", "kept", 1));
    require_ok(setenv("GYRE_GONE", "gone", 1));
    require_ok(setenv("GYRE_SET", "old", 1));
    gyre_spawn_options options = {
        .program = "sh",
        .arguments = (const char *[]){"other", "-c",
                                      "echo \"$0|$1|$PWD|$GYRE_KEPT|${GYRE_GONE-none}|$GYRE_SET\"",
                                      "zero", "a b", NULL},
        .directory = "/proc",
        .environment = (const char *[]){"GYRE_SET=first", "GYRE_GONE", "GYRE_SET=a=b", NULL},
    };
    expect_output(options, "zero|a b|/proc|kept|none|a=b\n");
    options.empty_environment = true;
    expect_output(options, "zero|a b|/proc||none|a=b\n");
}

static void no_signal_is_blocked_or_ignored_and_the_status_survives(void **state) {
    (void)state;
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    require_ok(pthread_sigmask(SIG_BLOCK, &blocked, NULL));
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGCHLD, SIG_IGN);
    /* The last four digits leave out the signals that libc keeps for itself. */
    expect_output(
        (gyre_spawn_options){.arguments =
                                 (const char *[]){"sed", "-n", "s/^Sig[BI].*\\(....\\)$/\\1/p",
                                                  "/proc/self/status", NULL}},
        "0000\n0000\n");
    (void)signal(SIGPIPE, SIG_DFL);
    require_ok(pthread_sigmask(SIG_UNBLOCK, &blocked, NULL));
}

static void it_gets_the_named_descriptors_and_no_others(void **state) {
    (void)state;
    int zero = open("/dev/zero", O_RDONLY); /* not close-on-exec */
    int full = open("/dev/full", O_RDONLY);
    int stray = fcntl(zero, F_DUPFD, 9);
    char script[100];
    (void)snprintf(script, sizeof script, "cd /proc/$$/fd; readlink 0 3 4; [ ! -e 5 -a ! -e %d ]",
                   stray);
    const int fds[] = {-1, 12345, STDERR_FILENO, full, zero};
    expect_output((gyre_spawn_options){SHELL(script), .fds = fds, .fd_count = COUNT_OF(fds)},
                  "/dev/null\n/dev/full\n/dev/zero\n");
    close(zero);
    close(full);
    close(stray);
}

static void a_failed_exec_is_an_error_that_leaves_nothing(void **state) {
    (void)state;
    struct child child;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    const struct {
        gyre_spawn_options options;
        int error;
    } failures[] = {
        {{SHELL(":"), .program = "gyre-has-no-such-program"}, -ENOENT},
        {{SHELL(":"), .program = "/dev/null"}, -EACCES},
        {{SHELL(":"), .directory = "/dev/null"}, -ENOTDIR},
        {{SHELL(":"), .fds = (const int[]){9999}, .fd_count = 1}, -EBADF},
        {{SHELL(":"), .pipes = {&(gyre_conn_options){.deadline = -1}}}, -EINVAL},
        {{SHELL(":"), .kill_after = -1}, -EINVAL},
        {{(const char *[]){NULL}, .program = "sh"}, -EINVAL},
    };
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        assert_int_equal(start(&child, loop, failures[i].options), failures[i].error);
        assert_false(gyre_loop_alive(loop));
        expect_no_children();
    }
    gyre_loop_free(loop);
    assert_false(child.output_closed);
}

/* ---- Streams ---- */

static void a_paused_stream_holds_the_child_up_and_input_ends_with_a_shutdown(void **state) {
    (void)state;
    static const char input[4 << 20];
    struct child child;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(
        start(&child, loop,
              (gyre_spawn_options){SHELL("cat; exit 7"), .pipes = {&(gyre_conn_options){0}}}));
    gyre_conn *in = gyre_process_pipe(child.process, STDIN_FILENO);
    gyre_conn *out = gyre_process_pipe(child.process, STDOUT_FILENO);
    assert_null(gyre_process_pipe(child.process, STDERR_FILENO));
    assert_int_equal(gyre_conn_write(out, "x", 1), -EPIPE);
    gyre_conn_pause(out);
    require_ok(gyre_conn_write_borrowed(in, input, sizeof input, NULL, NULL));
    gyre_conn_shutdown(in);
    for (int turn = 0; turn < 20; turn++) {
        require_ok(gyre_loop_step(loop, GYRE_MS(1)));
    }
    assert_true(gyre_conn_congested(in));
    assert_int_equal(child.printed, 0);
    gyre_conn_resume(out);
    require_ok(gyre_loop_run(loop));
    assert_int_equal(child.printed, sizeof input);
    expect_exit(&child, 7, 0, 0);
    gyre_loop_free(loop);
}

/* ---- Deadlines and endings ---- */

static void start_stubborn(struct child *child, gyre_loop *loop, gyre_spawn_options options) {
    options.arguments = SHELL("trap '' TERM; echo; exec sleep 600");
    require_ok(start(child, loop, options));
    STEP_UNTIL(loop, child->printed > 0);
}

static void a_deadline_sends_term_and_then_kill(void **state) {
    (void)state;
    struct child gentle;
    struct child stubborn;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(start(&gentle, loop,
                     (gyre_spawn_options){SHELL("exec sleep 600"), .deadline = GYRE_SEC(1)}));
    start_stubborn(&stubborn, loop, (gyre_spawn_options){.deadline = GYRE_SEC(1)});
    require_ok(gyre_loop_advance(loop, GYRE_MS(5999)));
    STEP_UNTIL(loop, gentle.exits > 0);
    expect_exit(&gentle, -1, SIGTERM, -ETIMEDOUT);
    assert_int_equal(gyre_process_signal(stubborn.process, 0), 0);
    require_ok(gyre_loop_advance(loop, GYRE_MS(1)));
    require_ok(gyre_loop_run(loop));
    expect_exit(&stubborn, -1, SIGKILL, -ETIMEDOUT);
    gyre_loop_free(loop);
}

static void stopping_a_group_leaves_no_grandchild(void **state) {
    (void)state;
    struct child child;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(start(&child, loop,
                     (gyre_spawn_options){SHELL("(trap '' TERM; echo; exec sleep 600) & wait"),
                                          .own_group = true, .deadline = GYRE_SEC(1)}));
    STEP_UNTIL(loop, child.printed > 0);
    assert_int_equal(getpgid(gyre_process_pid(child.process)), gyre_process_pid(child.process));
    gyre_process_set_deadline(child.process, GYRE_NEVER);
    require_ok(gyre_loop_advance(loop, GYRE_SEC(60)));
    gyre_process_set_deadline(child.process, 0);
    STEP_UNTIL(loop, child.exits > 0 && child.output_closed); /* the grandchild held the pipe */
    expect_exit(&child, -1, SIGTERM, -ETIMEDOUT);
    gyre_loop_free(loop);
}

static void a_group_can_be_killed_when_its_leader_exits(void **state) {
    (void)state;
    struct child child;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_spawn_options options = {.arguments = SHELL("trap '' TERM; sleep 600 & exit 4"),
                                  .kill_group_on_exit = true};
    assert_int_equal(start(&child, loop, options), -EINVAL);
    options.own_group = true;
    require_ok(start(&child, loop, options));
    STEP_UNTIL(loop, child.exits > 0 && child.output_closed); /* the grandchild held the pipe */
    expect_exit(&child, 4, 0, 0);
    gyre_loop_free(loop);
}

static void freeing_the_loop_leaves_no_zombie(void **state) {
    (void)state;
    struct child running;
    struct child finished;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    start_stubborn(&running, loop, (gyre_spawn_options){0});
    gyre_process_set_background(running.process, true);
    gyre_conn_set_background(gyre_process_pipe(running.process, STDOUT_FILENO), true);
    require_ok(gyre_loop_run(loop));
    require_ok(start(&finished, loop, (gyre_spawn_options){.arguments = SHELL("exit 3")}));
    require_ok(waitid(P_PID, (id_t)gyre_process_pid(finished.process), &(siginfo_t){0},
                      WEXITED | WNOWAIT));
    gyre_loop_free(loop);
    expect_exit(&running, -1, SIGKILL, -ECANCELED);
    expect_exit(&finished, 3, 0, 0);
    expect_no_children();
}

static void a_detached_child_outlives_the_loop(void **state) {
    (void)state;
    struct child child;
    int status;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    start_stubborn(&child, loop, (gyre_spawn_options){0});
    pid_t pid = gyre_process_pid(child.process);
    gyre_process_detach(child.process);
    gyre_loop_free(loop);
    require_ok(kill(pid, SIGUSR1));
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(WTERMSIG(status), SIGUSR1);
    assert_int_equal(child.exits, 0);
}

static void a_status_that_another_took_is_reported_as_lost(void **state) {
    (void)state;
    struct child child;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(start(&child, loop, (gyre_spawn_options){.arguments = SHELL(":")}));
    assert_int_equal(wait(NULL), gyre_process_pid(child.process));
    require_ok(gyre_loop_run(loop));
    expect_exit(&child, -1, 0, -ECHILD);
    gyre_loop_free(loop);
}

/* ---- A crowd ---- */

enum {
    CHILDREN = 1000,
    AT_ONCE = 100,
};

static bool floods(size_t index) {
    return index % 10 == 1;
}

static bool ignores_term(size_t index) {
    return index % 10 == 2;
}

static void start_one_of_many(struct child *child, gyre_loop *loop, size_t index) {
    char script[64];
    (void)snprintf(script, sizeof script, "%s %zu",
                   floods(index)         ? "exec yes"
                   : ignores_term(index) ? "trap '' TERM; echo; exec sleep 600 #"
                                         : "echo; exit",
                   index % 100);
    require_ok(start(child, loop, (gyre_spawn_options){SHELL(script), .kill_after = GYRE_MS(10)}));
}

static void a_thousand_children_report_once_and_leave_nothing(void **state) {
    (void)state;
    static struct child children[CHILDREN];
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    gyre_ns limit = real_now() + GYRE_SEC(200);
    for (size_t started = 0, done = 0; done < CHILDREN;) {
        for (; started < CHILDREN && started - done < AT_ONCE; started++) {
            start_one_of_many(&children[started], loop, started);
        }
        require(real_now() < limit && gyre_loop_step(loop, GYRE_MS(10)) == 0);
        done = 0;
        for (size_t i = 0; i < started; i++) {
            struct child *child = &children[i];
            bool has_shown_itself =
                floods(i) ? child->printed > 300000 : ignores_term(i) && child->printed > 0;
            if (child->exits == 0 && has_shown_itself) {
                gyre_process_set_deadline(child->process, 0);
            }
            done += child->exits > 0 && child->output_closed;
        }
    }
    require_ok(gyre_loop_run(loop));
    for (size_t i = 0; i < CHILDREN; i++) {
        if (floods(i) || ignores_term(i)) {
            expect_exit(&children[i], -1, floods(i) ? SIGTERM : SIGKILL, -ETIMEDOUT);
        } else {
            expect_exit(&children[i], (int)(i % 100), 0, 0);
            assert_int_equal(children[i].printed, 1);
        }
    }
    expect_no_children();
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arguments_directory_and_environment_arrive),
        cmocka_unit_test(no_signal_is_blocked_or_ignored_and_the_status_survives),
        cmocka_unit_test(it_gets_the_named_descriptors_and_no_others),
        cmocka_unit_test(a_failed_exec_is_an_error_that_leaves_nothing),
        cmocka_unit_test(a_paused_stream_holds_the_child_up_and_input_ends_with_a_shutdown),
        cmocka_unit_test(a_deadline_sends_term_and_then_kill),
        cmocka_unit_test(stopping_a_group_leaves_no_grandchild),
        cmocka_unit_test(a_group_can_be_killed_when_its_leader_exits),
        cmocka_unit_test(freeing_the_loop_leaves_no_zombie),
        cmocka_unit_test(a_detached_child_outlives_the_loop),
        cmocka_unit_test(a_status_that_another_took_is_reported_as_lost),
        cmocka_unit_test(a_thousand_children_report_once_and_leave_nothing),
    };
    return RUN_SUITE(tests);
}
