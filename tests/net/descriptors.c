/* At the limit on descriptors: accepting keeps a reserve, and connecting waits. */
#include "io/net/fd_queue.h"
#include "net/fixture.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    LIMIT = 320,
    RESERVE = LIMIT / 16,
    CROWD = 400,
    DIALS = 10,
};

static struct rlimit usual;
static bool is_held[LIMIT]; /* by the test, in the part of the program itself */
static int clients[CROWD];

static void lower_limit(void) {
    require_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, usual.rlim_max}));
}

static void hold(int first, int end) {
    for (int fd; (fd = fcntl(STDERR_FILENO, F_DUPFD, first)) >= 0; is_held[fd] = true) {
        if (fd >= end) {
            close(fd);
            return;
        }
    }
}

static void release(int count) {
    for (int fd = LIMIT - 1; fd >= 0 && count > 0; fd--) {
        if (is_held[fd]) {
            is_held[fd] = false;
            close(fd);
            count--;
        }
    }
}

static void restore(void) {
    release(LIMIT);
    require_ok(setrlimit(RLIMIT_NOFILE, &usual));
}

static int count_free(void) {
    int count = 0;
    for (int fd = 0; fd < LIMIT; fd++) {
        count += fcntl(fd, F_GETFD) < 0;
    }
    return count;
}

/* The clients' own descriptors lie above the limit. */
static void connect_crowd(gyre_listener *const *listeners, size_t count) {
    for (size_t i = 0; i < CROWD; i++) {
        int fd = client_of(gyre_listener_address(listeners[i % count]));
        clients[i] = fcntl(fd, F_DUPFD, LIMIT);
        require(clients[i] >= 0);
        close(fd);
    }
}

static void close_crowd(void) {
    for (size_t i = 0; i < CROWD; i++) {
        close(clients[i]);
    }
}

/* ---- Accepting ---- */

/* Returns how many clients the loops accept while the program holds those descriptors. */
static size_t fill(int *left, size_t loop_count, int first_held, int end_held) {
    gyre_loop *loops[3];
    gyre_listener *listeners[3];
    struct record record = {0};
    for (size_t i = 0; i < loop_count; i++) {
        loops[i] = new_loop(GYRE_CLOCK_VIRTUAL);
        listeners[i] = listen_on(loops[i], "127.0.0.1:0", &record, (gyre_listen_options){0});
    }
    connect_crowd(listeners, loop_count);
    lower_limit();
    hold(first_held, end_held);
    for (size_t i = 0; i < loop_count; i++) {
        STEP_UNTIL(loops[i], stats_of(loops[i]).accept_errors > 0 ||
                                 stats_of(loops[i]).connections >= CROWD / loop_count);
    }
    *left = count_free();
    restore();
    for (size_t i = 0; i < loop_count; i++) {
        gyre_loop_free(loops[i]);
    }
    close_crowd();
    return record.opens;
}

static void a_plain_server_gets_nine_tenths_of_the_limit_and_keeps_the_reserve(void **state) {
    (void)state;
    int left;
    assert_true(fill(&left, 1, 0, 0) >= LIMIT * 9 / 10);
    assert_int_equal(left, RESERVE);
}

static void all_loops_share_one_reserve(void **state) {
    (void)state;
    int left;
    (void)fill(&left, 3, 0, 0);
    assert_int_equal(left, RESERVE);
}

static void the_programs_own_descriptors_count_wherever_they_lie(void **state) {
    (void)state;
    int left;
    (void)fill(&left, 1, 0, 200);
    assert_int_equal(left, RESERVE);
    (void)fill(&left, 1, LIMIT - 200, LIMIT);
    assert_int_equal(left, RESERVE);
}

static void a_program_that_holds_nearly_all_still_serves(void **state) {
    (void)state;
    int left;
    assert_int_equal(fill(&left, 1, 0, LIMIT - 6), 3);
    assert_int_equal(left, 3);
    assert_int_equal(fill(&left, 1, 0, LIMIT - 1), 1);
}

/* ---- Connecting ---- */

static void dial(gyre_loop *loop, const char *address, struct record *record) {
    gyre_conn_options options = recording(record);
    options.connect_timeout = GYRE_SEC(10);
    require_ok(gyre_connect(NULL, loop, address, &options));
}

static void connects_wait_for_descriptors_in_order_and_until_their_timeout(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct text address = fresh_abstract_name();
    int listening = listening_socket(address.text, 2 * DIALS);
    struct record records[DIALS] = {0};
    lower_limit();
    hold(0, LIMIT);
    for (size_t i = 0; i < DIALS; i++) {
        dial(loop, address.text, &records[i]);
    }
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
    assert_in_range(stats_of(loop).turns, 1, 1000); /* only the first in the queue tries */

    release(DIALS / 2);
    struct record late = {0};
    dial(loop, address.text, &late);
    require_ok(gyre_loop_advance(loop, GYRE_MS(10)));
    for (size_t i = 0; i < DIALS; i++) {
        assert_int_equal(records[i].opens, i < DIALS / 2);
        assert_int_equal(records[i].closes, 0);
    }
    require_ok(gyre_loop_advance(loop, GYRE_MS(9500)));
    assert_int_equal(records[DIALS - 1].reason, GYRE_CLOSE_CONNECT_TIMEOUT);
    assert_int_equal(late.opens + late.closes, 0);
    release(1);
    require_ok(gyre_loop_advance(loop, GYRE_MS(10)));
    assert_int_equal(late.opens, 1);
    restore();
    gyre_loop_free(loop);
    close(listening);
}

static void a_lookup_waits_too_while_other_connections_may_close(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct port port = listening_port("127.0.0.1:0");
    struct record first = {0};
    struct record second = {0};
    dial(loop, with_port("localhost", &port.address).text, &first);
    STEP_UNTIL(loop, first.opens == 1);
    lower_limit();
    hold(0, LIMIT);
    dial(loop, with_port("localhost", &port.address).text, &second);
    STEP_UNTIL(loop, gyre__fd_queue_is_busy(loop));
    release(DIALS);
    require_ok(gyre_loop_advance(loop, GYRE_MS(10)));
    STEP_UNTIL(loop, second.opens + second.closes > 0);
    assert_int_equal(second.opens, 1);
    restore();
    gyre_loop_free(loop);
    close(port.fd);
}

/* With `spare` descriptors, the first few get one for the directory and none is left for a socket.
 */
static void check_relative_path(int spare, bool moves_away) {
    struct text address = fresh_path();
    int listening = listening_socket(address.text, 2 * DIALS);
    char folder[GYRE_ADDRESS_TEXT_SIZE];
    char relative[GYRE_ADDRESS_TEXT_SIZE];
    const char *name = strrchr(address.text, '/');
    (void)snprintf(folder, sizeof folder, "%.*s", (int)(name - path_in(&address)),
                   path_in(&address));
    (void)snprintf(relative, sizeof relative, "unix:%s", name + 1);
    int home = open(".", O_PATH);
    require(home >= 0 && chdir(folder) == 0);

    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct record record = {0};
    lower_limit();
    hold(0, LIMIT);
    release(spare);
    for (size_t i = 0; i < DIALS; i++) {
        dial(loop, relative, &record);
    }
    require(!moves_away || chdir("/") == 0);
    require_ok(gyre_loop_advance(loop, GYRE_MS(100)));
    assert_true(spare == 0 ? record.opens == 0 : record.opens > 0);
    restore();
    require_ok(gyre_loop_advance(loop, GYRE_MS(10)));
    assert_int_equal(record.opens, DIALS);

    gyre_loop_free(loop);
    require_ok(fchdir(home));
    require_ok(unlink(path_in(&address)));
    close(home);
    close(listening);
}

static void a_relative_path_waits_like_any_other_and_keeps_its_meaning(void **state) {
    (void)state;
    check_relative_path(0, false);
    check_relative_path(0, true);
    check_relative_path(DIALS / 2, false);
    check_relative_path(DIALS / 2, true);
}

static void an_interface_name_is_left_to_the_lookup(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    lower_limit();
    hold(0, LIMIT);
    int error = gyre_connect(NULL, loop, "[fe80::1%lo]:80", &(gyre_conn_options){0});
    restore();
    gyre_loop_free(loop); /* which has not run, so nothing was dialled */
    assert_int_equal(error, 0);
}

int main(void) {
    require_ok(getrlimit(RLIMIT_NOFILE, &usual));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plain_server_gets_nine_tenths_of_the_limit_and_keeps_the_reserve),
        cmocka_unit_test(all_loops_share_one_reserve),
        cmocka_unit_test(the_programs_own_descriptors_count_wherever_they_lie),
        cmocka_unit_test(a_program_that_holds_nearly_all_still_serves),
        cmocka_unit_test(connects_wait_for_descriptors_in_order_and_until_their_timeout),
        cmocka_unit_test(a_lookup_waits_too_while_other_connections_may_close),
        cmocka_unit_test(a_relative_path_waits_like_any_other_and_keeps_its_meaning),
        cmocka_unit_test(an_interface_name_is_left_to_the_lookup),
    };
    return RUN_SUITE(tests);
}
