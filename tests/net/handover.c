/* Hand-over and socket activation, with one process in both parts. The tests of gyre-http do it
 * between real ones. */
#include "faults/wrap.h"
#include "net/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FIRST_PASSED = 3,
    MOST_PASSED = 3,
    CLIENTS = 96,
    MANY = 200,
};

/* Keeps the numbers for what will be passed, and so comes first in a test. */
static void reserve(int count) {
    unsetenv("GYRE_HANDOVER");
    unsetenv("LISTEN_PID");
    for (int i = 0; i < count; i++) {
        require(open("/dev/null", O_RDONLY) == FIRST_PASSED + i);
    }
}

/* Leaves things as an exec would. */
static void pass(const gyre_handover *handover) {
    for (size_t i = 0; i < handover->fd_count; i++) {
        require(dup2(handover->fds[i], FIRST_PASSED + (int)i) >= 0);
    }
    require_ok(setenv("GYRE_HANDOVER", strchr(handover->variable, '=') + 1, 1));
}

static void activate(pid_t pid, const char *count, const char *names) {
    char text[16];
    (void)snprintf(text, sizeof text, "%d", (int)pid);
    require_ok(setenv("LISTEN_PID", text, 1));
    require_ok(setenv("LISTEN_FDS", count, 1));
    require_ok(names ? setenv("LISTEN_FDNAMES", names, 1) : unsetenv("LISTEN_FDNAMES"));
}

static gyre_listener *inherit(gyre_loop *loop, const char *name, struct record *record) {
    return listen_on(loop, "127.0.0.1:0", record, (gyre_listen_options){.inherit = name});
}

static void assert_listens_on(const gyre_listener *listener, const gyre_address *address) {
    struct text texts[] = {text_of(gyre_listener_address(listener)), text_of(address)};
    assert_string_equal(texts[0].text, texts[1].text);
}

/* ---- One loop ---- */

struct pair {
    gyre_loop *old_loop, *new_loop;
    gyre_listener *old, *new;
    struct record old_record, new_record;
    gyre_handover *handover;
    gyre_address address;
};

static void begin(struct pair *pair, const char *address) {
    reserve(1);
    *pair = (struct pair){.old_loop = new_loop(GYRE_CLOCK_VIRTUAL),
                          .new_loop = new_loop(GYRE_CLOCK_VIRTUAL)};
    pair->old = listen_on(pair->old_loop, address, &pair->old_record, (gyre_listen_options){0});
    pair->address = *gyre_listener_address(pair->old);
    serve(pair->old_loop);
    require_ok(gyre_listener_hand_over(&pair->handover, pair->old));
    pass(pair->handover);
    pair->new = listen_on(pair->new_loop, address, &pair->new_record,
                          (gyre_listen_options){.inherit = "*"});
    assert_listens_on(pair->new, &pair->address);
}

static void drain(gyre_loop *loop, gyre_listener *listener) {
    gyre_listener_drain(listener, GYRE_NEVER);
    require_ok(gyre_loop_run(loop));
}

static void check_succession(const char *address, int refusal) {
    struct pair pair;
    begin(&pair, address);
    gyre_handover_end(pair.handover, true);
    require_ok(try_connect(&pair.address));
    drain(pair.old_loop, pair.old);
    gyre_loop_free(pair.old_loop);
    assert_int_equal(pair.old_record.opens, 0);
    require_ok(try_connect(&pair.address));
    STEP_UNTIL(pair.new_loop, pair.new_record.opens == 2);

    require_ok(try_connect(&pair.address));
    drain(pair.new_loop, pair.new);
    assert_int_equal(pair.new_record.opens, 3);
    assert_int_equal(try_connect(&pair.address), refusal);
    gyre_loop_free(pair.new_loop);
}

static void the_heir_gets_the_backlog_and_in_the_end_drains_it_and_removes_the_file(void **state) {
    (void)state;
    check_succession("127.0.0.1:0", -ECONNREFUSED);
    check_succession(fresh_path().text, -ENOENT);
}

static void check_failed_heir(const char *address, int refusal) {
    struct pair pair;
    begin(&pair, address);
    drain(pair.new_loop, pair.new);
    gyre_loop_free(pair.new_loop);
    gyre_handover_end(pair.handover, false);
    require_ok(try_connect(&pair.address));
    gyre_listener_drain(pair.old, GYRE_NEVER);
    assert_int_equal(try_connect(&pair.address), refusal);
    STEP_UNTIL(pair.old_loop, pair.old_record.opens == 1);

    gyre_handover *late = NULL;
    assert_int_equal(gyre_listener_hand_over(&late, pair.old), -EBADF);
    assert_null(late);
    gyre_loop_free(pair.old_loop);
}

static void an_heir_that_gives_up_leaves_everything_as_it_was(void **state) {
    (void)state;
    check_failed_heir("127.0.0.1:0", -ECONNREFUSED);
    check_failed_heir(fresh_path().text, -ENOENT);
}

static void a_drain_in_the_midst_of_a_hand_over_spares_the_socket(void **state) {
    (void)state;
    struct pair pair;
    begin(&pair, fresh_path().text);
    require_ok(try_connect(&pair.address));
    drain(pair.old_loop, pair.old);
    gyre_loop_free(pair.old_loop);
    gyre_handover_end(pair.handover, true);
    require_ok(try_connect(&pair.address));
    STEP_UNTIL(pair.new_loop, pair.old_record.opens + pair.new_record.opens == 2);
    gyre_loop_free(pair.new_loop);
}

static void each_listener_takes_the_sockets_of_its_name_once(void **state) {
    (void)state;
    reserve(2);
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record record = {0};
    gyre_listener *web = inherit(loop, "web", &record);
    gyre_listener *admin = inherit(loop, "webmaster", &record);
    gyre_handover *handover = NULL;
    require_ok(gyre_listener_hand_over(&handover, web));
    require_ok(gyre_listener_hand_over(&handover, admin));
    pass(handover);
    gyre_handover_end(handover, true);

    assert_true(gyre_listener_fd(inherit(loop, NULL, &record)) > FIRST_PASSED + 1);
    assert_listens_on(inherit(loop, "webmaster", &record), gyre_listener_address(admin));
    assert_listens_on(inherit(loop, "web", &record), gyre_listener_address(web));
    assert_true(gyre_listener_fd(inherit(loop, "*", &record)) > FIRST_PASSED + 1);
    assert_int_equal(gyre_listen(NULL, loop, "127.0.0.1:0", &(gyre_conn_options){0},
                                 &(gyre_listen_options){.inherit = "a:b"}),
                     -EINVAL);
    gyre_loop_free(loop);
}

static void variables_that_are_meant_for_another_process_are_ignored(void **state) {
    (void)state;
    reserve(0);
    struct port port = listening_port("127.0.0.1:0");
    require(port.fd == FIRST_PASSED);
    activate(getppid(), "1", NULL);
    require_ok(setenv("GYRE_HANDOVER", "b1=", 1));
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record record = {0};
    assert_int_not_equal(gyre_listener_fd(inherit(loop, "*", &record)), port.fd);
    activate(getpid(), "one", NULL);
    assert_int_equal(gyre_listen(NULL, loop, "127.0.0.1:0", &(gyre_conn_options){0},
                                 &(gyre_listen_options){.inherit = "*"}),
                     -EBADMSG);
    gyre_loop_free(loop);
    require_ok(close(port.fd));
}

static void activation_gives_every_stream_socket_and_leaves_the_rest(void **state) {
    (void)state;
    reserve(0);
    struct text path = fresh_path();
    int datagrams = bound_socket("127.0.0.1:0", SOCK_DGRAM);
    struct port ports[] = {listening_port("127.0.0.1:0"), listening_port(path.text)};
    activate(getpid(), "3", "web.socket:web.socket:web.socket");
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record record = {0};
    assert_listens_on(inherit(loop, "web.socket", &record), &ports[0].address);
    require_ok(try_connect(&ports[0].address));
    require_ok(try_connect(&ports[1].address));
    STEP_UNTIL(loop, record.opens == 2);
    gyre_loop_free(loop);
    assert_false(is_taken_over(datagrams));
    require_ok(close(datagrams));
    require_ok(unlink(path_in(&path)));
}

static void activation_survives_sd_listen_fds_and_gives_a_socket_only_once(void **state) {
    (void)state;
    reserve(1);
    struct port port = listening_port("127.0.0.1:0");
    require(dup3(port.fd, FIRST_PASSED, O_CLOEXEC) == FIRST_PASSED); /* as that call leaves it */
    close(port.fd);
    activate(getpid(), "1", "web");
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record record = {0};
    assert_listens_on(inherit(loop, "web", &record), &port.address);
    assert_int_not_equal(gyre_listener_fd(inherit(loop, "*", &record)), FIRST_PASSED);
    gyre_loop_free(loop);
}

static void a_connection_from_accept_yes_is_refused_in_words(void **state) {
    (void)state;
    reserve(0);
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && ends[0] == FIRST_PASSED);
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    const char *const names[][2] = {{"connection", "*"}, {"connection", "web"}, {"web", "web"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        activate(getpid(), "1", names[i][0]);
        int error = gyre_listen(NULL, loop, "127.0.0.1:0", &(gyre_conn_options){0},
                                &(gyre_listen_options){.inherit = names[i][1]});
        assert_int_equal(error, -EINVAL);
        assert_non_null(strstr(gyre_strerror(error), "Accept=no"));
    }
    gyre_loop_free(loop);
    close(ends[0]);
    close(ends[1]);
}

/* ---- Addresses ---- */

enum outcome {
    TAKES = 1,
    BINDS,
};

/* The heir is told `host` with the predecessor's port, or else `whole`. */
static int succeed(const char *old, const char *host, const char *whole) {
    reserve(1);
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record record = {0};
    const gyre_listen_options options = {.inherit = "web"};
    gyre_listener *listener = listen_on(loop, old, &record, options);
    gyre_handover *handover = NULL;
    require_ok(gyre_listener_hand_over(&handover, listener));
    pass(handover);
    struct text told = with_port(host ? host : "", gyre_listener_address(listener));
    int result =
        gyre_listen(&listener, loop, host ? told.text : whole, &(gyre_conn_options){0}, &options);
    if (result == 0) {
        result = gyre_listener_fd(listener) == FIRST_PASSED ? TAKES : BINDS;
    }
    require_ok(gyre_notify_ready()); /* closes the socket, unless it was taken */
    assert_int_equal(fcntl(FIRST_PASSED, F_GETFD) >= 0, result == TAKES);
    gyre_handover_end(handover, false);
    gyre_loop_free(loop);
    return result;
}

/* Frees the descriptor's number for what will be passed. */
static int move_aside(int fd) {
    int moved = fcntl(fd, F_DUPFD, 100);
    require(moved >= 0);
    close(fd);
    return moved;
}

static void an_heir_listens_where_it_is_told_or_fails(void **state) {
    (void)state;
    unsetenv("NOTIFY_SOCKET");
    assert_int_equal(succeed("127.0.0.1:0", "127.0.0.1", NULL), TAKES);
    assert_int_equal(succeed("localhost:0", "localhost", NULL), TAKES);
    assert_int_equal(succeed("127.0.0.1:0", "127.0.0.2", NULL), BINDS);
    assert_int_equal(succeed("127.0.0.2:0", NULL, "127.0.0.1:0"), BINDS);
    assert_int_equal(succeed("127.0.0.1:0", "", NULL), -EADDRINUSE);
    assert_int_equal(succeed(":0", "", NULL), TAKES);
    assert_int_equal(succeed(":0", "127.0.0.1", NULL), -EADDRINUSE);
    assert_int_equal(succeed("127.0.0.1:0", NULL, "nonsense"), -EINVAL);

    /* A port that is free on 127.0.0.2 may be another program's on 127.0.0.1, so keep it there. */
    struct port kept = refusing_port("127.0.0.1:0");
    int moved = move_aside(kept.fd);
    require_ok(setsockopt(moved, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    assert_int_equal(succeed(with_port("127.0.0.2", &kept.address).text, "localhost", NULL), BINDS);
    close(moved);

    struct port taken = listening_port("127.0.0.1:0");
    moved = move_aside(taken.fd);
    assert_int_equal(succeed("127.0.0.1:0", NULL, text_of(&taken.address).text), -EADDRINUSE);
    close(moved);

    struct text path = fresh_path();
    struct text name = fresh_abstract_name();
    assert_int_equal(succeed(path.text, NULL, path.text), TAKES);
    assert_int_equal(succeed(name.text, NULL, name.text), TAKES);
    assert_int_equal(succeed(fresh_path().text, NULL, fresh_path().text), BINDS);
    assert_int_equal(succeed(fresh_path().text, NULL, "127.0.0.1:0"), BINDS);
}

static void an_heir_binds_the_addresses_of_a_name_that_it_was_not_given(void **state) {
    (void)state;
    reserve(1);
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record record = {0};
    gyre_listen_options options = {.inherit = "web", .all_addresses = true};
    gyre_listener *listeners[] = {listen_on(loop, "localhost:0", &record, options),
                                  inherit(loop, "web", &record)};
    gyre_handover *handovers[3] = {0};
    require_ok(gyre_listener_hand_over(&handovers[0], listeners[0]));
    require_ok(gyre_listener_hand_over(&handovers[1], listeners[1]));
    pass(handovers[1]);
    gyre_listener *heir = listen_on(loop, "localhost:0", &record, options);
    assert_listens_on(heir, gyre_listener_address(listeners[1]));
    require_ok(gyre_listener_hand_over(&handovers[2], heir));
    assert_int_equal(handovers[2]->fd_count, handovers[0]->fd_count);
    for (size_t i = 0; i < 3; i++) {
        gyre_handover_end(handovers[i], false);
    }
    gyre_loop_free(loop);
}

static size_t inode_checks;

WRAP_LARGE_FILE(int, fstat, int fd, struct stat *status) {
    inode_checks++;
    return REAL(fstat)(fd, status);
}

static void each_of_many_listeners_is_looked_at_once_on_each_side(void **state) {
    (void)state;
    reserve(MANY);
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record record = {0};
    gyre_handover *handover = NULL;
    char names[MANY][8];
    inode_checks = 0;
    for (int i = 0; i < MANY; i++) {
        (void)snprintf(names[i], sizeof names[i], "n%d", i);
        require_ok(gyre_listener_hand_over(&handover, inherit(loop, names[i], &record)));
    }
    pass(handover);
    for (int i = MANY - 1; i >= 0; i--) {
        assert_int_equal(gyre_listener_fd(inherit(loop, names[i], &record)), FIRST_PASSED + i);
    }
    assert_int_equal(inode_checks, 2 * MANY);
    gyre_handover_end(handover, true);
    gyre_loop_free(loop);
}

/* ---- Groups ---- */

static void greet(gyre_conn *conn) {
    require_ok(gyre_conn_write(conn, gyre_conn_context(conn), 3));
    gyre_conn_close(conn);
}

static gyre_group *new_group(gyre_address *bound, size_t size, char greeting[3]) {
    gyre_group *group;
    require_ok(gyre_group_new(&group, size, NULL));
    require_ok(gyre_group_listen(bound, group, "127.0.0.1:0",
                                 &(gyre_conn_options){.on_open = greet, .context = greeting},
                                 &(gyre_listen_options){.inherit = "*"}));
    return group;
}

static void check_groups(size_t old_size, size_t new_size) {
    reserve((int)old_size);
    gyre_address address;
    gyre_group *old = new_group(&address, old_size, (char[]){"old"});
    gyre_handover *handover = NULL;
    require_ok(gyre_group_hand_over(&handover, old));
    assert_int_equal(handover->fd_count, old_size);
    pass(handover);
    gyre_group *new = new_group(NULL, new_size, (char[]){"new"});
    gyre_handover_end(handover, true);

    require_ok(gyre_group_start(old));
    gyre_group_drain(old, GYRE_NEVER);
    handover = NULL;
    assert_int_equal(gyre_group_hand_over(&handover, old), -EBADF);
    require_ok(gyre_group_join(old));
    gyre_group_free(old);
    int clients[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++) {
        clients[i] = client_of(&address);
    }
    gyre_loop_stop(gyre_group_loop(new, 0)); /* so its sockets pass on once more */
    require_ok(gyre_group_start(new));
    for (size_t i = 0; i < CLIENTS; i++) {
        expect_text(NULL, clients[i], "new");
        close(clients[i]);
    }
    gyre_group_drain(new, GYRE_NEVER);
    require_ok(gyre_group_join(new));
    assert_int_equal(try_connect(&address), -ECONNREFUSED);
    gyre_group_free(new);
}

static void a_group_serves_every_socket_of_a_larger_or_smaller_one(void **state) {
    (void)state;
    check_groups(MOST_PASSED, 2);
    check_groups(2, 2);
    check_groups(1, 3);
    check_groups(2, 5);
}

int main(void) {
    for (int i = 0; i < MANY; i++) {
        close(FIRST_PASSED + i);
    }
    const struct CMUnitTest tests[] = {
        /* First, while no listener has had the descriptor's number, as in a new process. */
        cmocka_unit_test(activation_survives_sd_listen_fds_and_gives_a_socket_only_once),
        cmocka_unit_test(a_connection_from_accept_yes_is_refused_in_words),
        cmocka_unit_test(an_heir_listens_where_it_is_told_or_fails),
        cmocka_unit_test(an_heir_binds_the_addresses_of_a_name_that_it_was_not_given),
        cmocka_unit_test(each_of_many_listeners_is_looked_at_once_on_each_side),
        cmocka_unit_test(the_heir_gets_the_backlog_and_in_the_end_drains_it_and_removes_the_file),
        cmocka_unit_test(an_heir_that_gives_up_leaves_everything_as_it_was),
        cmocka_unit_test(a_drain_in_the_midst_of_a_hand_over_spares_the_socket),
        cmocka_unit_test(each_listener_takes_the_sockets_of_its_name_once),
        cmocka_unit_test(variables_that_are_meant_for_another_process_are_ignored),
        cmocka_unit_test(activation_gives_every_stream_socket_and_leaves_the_rest),
        cmocka_unit_test(a_group_serves_every_socket_of_a_larger_or_smaller_one),
    };
    return RUN_SUITE(tests);
}
