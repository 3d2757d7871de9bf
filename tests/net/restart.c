/* gyre_restart, with this program as its own successor. */
#include "net/fixture.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char *self;
static const gyre_listen_options web = {.inherit = "web"};
static const gyre_listen_options admin = {.inherit = "admin"};

/* ---- The successor: answers two clients, and exits ---- */

static void greet(gyre_conn *conn) {
    if (gyre_conn_write(conn, "new", 3) < 0) {
        _exit(1);
    }
    gyre_conn_close(conn);
}

static void count_down(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)reason, (void)error;
    static int closes;
    if (++closes == 2) {
        gyre_loop_stop(gyre_conn_loop(conn));
    }
}

static int be_successor(const char *admin_address) {
    const gyre_conn_options conn = {.on_open = greet, .on_close = count_down};
    gyre_loop *loop = NULL;
    alarm(60);
    bool has_failed = gyre_loop_new(&loop, NULL) < 0 ||
                      gyre_listen(NULL, loop, "127.0.0.1:0", &conn, &web) < 0 ||
                      gyre_listen(NULL, loop, admin_address, &conn, &admin) < 0 ||
                      gyre_notify_ready() < 0 || gyre_loop_run(loop) < 0;
    gyre_loop_free(loop);
    return has_failed;
}

/* ---- The predecessor ---- */

static struct {
    atomic_int reports;
    bool has_failed;
    gyre_exit failure;
} outcome;

static void note_outcome(gyre_loop *loop, const gyre_exit *failure, void *context) {
    (void)loop;
    require(context == &outcome);
    outcome.has_failed = failure != NULL;
    outcome.failure = failure ? *failure : (gyre_exit){0};
    outcome.reports++;
}

static int restart(gyre_loop *loop, const char *program, const char *first, const char *second) {
    char *arguments[] = {self, (char *)first, (char *)second, NULL};
    gyre_restart_options options = {
        .arguments = arguments, .program = program, .on_done = note_outcome, .context = &outcome};
    outcome.reports = 0;
    return gyre_restart(loop, &options);
}

static int restart_as_script(gyre_loop *loop, const char *script) {
    return restart(loop, "sh", "-c", script);
}

static void expect_failure(int code, int signal, int error) {
    assert_true(outcome.reports == 1 && outcome.has_failed);
    assert_int_equal(outcome.failure.code, code);
    assert_int_equal(outcome.failure.signal, signal);
    assert_int_equal(outcome.failure.error, error);
}

static void expect_successor(const gyre_address *web_address, const struct text *admin_address) {
    assert_true(outcome.reports == 1 && !outcome.has_failed);
    const gyre_address addresses[] = {*web_address, parsed(admin_address->text)};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        int client = client_of(&addresses[i]);
        expect_text(NULL, client, "new");
        close(client);
    }
    int status = -1;
    require(wait(&status) > 0);
    assert_int_equal(status, 0);
    assert_false(file_exists(admin_address));
}

static void a_loop_hands_over_all_its_listeners_and_its_run_ends(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record record = {0};
    struct text path = fresh_path();
    gyre_address address = *gyre_listener_address(listen_on(loop, "127.0.0.1:0", &record, web));
    (void)listen_on(loop, path.text, &record, admin);
    require_ok(restart(loop, NULL, "successor", path.text));
    assert_int_equal(restart(loop, NULL, "successor", path.text), -EALREADY);
    require_ok(gyre_loop_run(loop));
    assert_int_equal(gyre_restart(loop, &(gyre_restart_options){.arguments = &self}), -EBADF);
    gyre_loop_free(loop);
    expect_successor(&address, &path);
}

static void a_group_also_hands_over_the_listener_of_a_single_loop(void **state) {
    (void)state;
    gyre_group *group;
    gyre_address address;
    struct record record = {0};
    struct text path = fresh_path();
    require_ok(gyre_group_new(&group, 2, NULL));
    require_ok(gyre_group_listen(&address, group, "127.0.0.1:0", &(gyre_conn_options){0}, &web));
    (void)listen_on(gyre_group_loop(group, 1), path.text, &record, admin);
    require_ok(restart(gyre_group_loop(group, 0), NULL, "successor", path.text));
    assert_int_equal(restart(gyre_group_loop(group, 1), NULL, "successor", path.text), -EALREADY);
    require_ok(gyre_group_start(group));
    require_ok(gyre_group_join(group));
    assert_false(gyre_group_timed_out(group));
    gyre_group_free(group);
    expect_successor(&address, &path);
}

static void after_any_failure_the_old_process_serves_on(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record record = {0};
    gyre_listener *listener = listen_on(loop, "127.0.0.1:0", &record, web);
    assert_int_equal(gyre_restart(loop, NULL), -EINVAL);
    assert_int_equal(restart(loop, "/no/such/program", NULL, NULL), -ENOENT);
    serve(loop);
    assert_int_equal(outcome.reports, 0);

    require_ok(restart_as_script(loop, "exit 3"));
    STEP_UNTIL(loop, outcome.reports > 0);
    expect_failure(3, 0, 0);

    require_ok(restart_as_script(loop, "exec sleep 60"));
    require_ok(gyre_loop_advance(loop, GYRE_SEC(29)));
    assert_int_equal(outcome.reports, 0);
    require_ok(gyre_loop_advance(loop, GYRE_SEC(2)));
    STEP_UNTIL(loop, outcome.reports > 0);
    expect_failure(-1, SIGTERM, -ETIMEDOUT);

    require_ok(try_connect(gyre_listener_address(listener)));
    STEP_UNTIL(loop, record.opens == 1);
    gyre_loop_free(loop);
}

static void a_server_that_stops_meanwhile_takes_its_successor_along(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct record record = {0};
    gyre_listener *listener = listen_on(loop, "127.0.0.1:0", &record, web);
    require_ok(restart_as_script(loop, "exec sleep 60"));
    gyre_listener_drain(listener, GYRE_NEVER);
    require_ok(gyre_loop_run(loop));
    expect_failure(-1, SIGTERM, -ECANCELED);

    (void)listen_on(loop, "127.0.0.1:0", &record, web);
    require_ok(restart_as_script(loop, "exec sleep 60"));
    gyre_loop_free(loop);
    expect_failure(-1, SIGKILL, -ECANCELED);

    gyre_group *group;
    require_ok(gyre_group_new(&group, 2, NULL));
    require_ok(gyre_group_listen(NULL, group, "127.0.0.1:0", &(gyre_conn_options){0}, &web));
    require_ok(restart_as_script(gyre_group_loop(group, 1), "exec sleep 60"));
    require_ok(gyre_group_start(group));
    gyre_group_drain(group, GYRE_NEVER);
    require_ok(gyre_group_join(group));
    expect_failure(-1, SIGTERM, -ECANCELED);
    gyre_group_free(group);
}

static void a_supervisor_that_cannot_be_told_is_an_error(void **state) {
    (void)state;
    struct text path = fresh_path();
    require_ok(setenv("NOTIFY_SOCKET", path_in(&path), 1));
    assert_int_equal(gyre_notify_ready(), -ENOENT);
    require_ok(setenv("NOTIFY_SOCKET", "relative", 1));
    assert_int_equal(gyre_notify_ready(), -EINVAL);
    require_ok(unsetenv("NOTIFY_SOCKET"));
    require_ok(gyre_notify_ready());
}

int main(int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], "successor") == 0) {
        return be_successor(argv[2]);
    }
    self = argv[0];
    unsetenv("NOTIFY_SOCKET");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_hands_over_all_its_listeners_and_its_run_ends),
        cmocka_unit_test(a_group_also_hands_over_the_listener_of_a_single_loop),
        cmocka_unit_test(after_any_failure_the_old_process_serves_on),
        cmocka_unit_test(a_server_that_stops_meanwhile_takes_its_successor_along),
        cmocka_unit_test(a_supervisor_that_cannot_be_told_is_an_error),
    };
    return RUN_SUITE(tests);
}
