/* A group's drain finishes the work that it has, on whichever loop that is. */
#include "await.h"
#include "client.h"
#include "faults/wrap.h"

#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    LOOPS = 3,
    CLIENTS = 30,
    HOPS = 600,
    RACES = 40,
    MANY = 100,
};

static gyre_group *group;
static struct {
    atomic_int opened, closed, told, drained, hops, logged, logged_by_report, cancelled;
} seen;

static gyre_loop *loop_at(size_t index) {
    return gyre_group_loop(group, index % LOOPS);
}

static void make_group(void) {
    seen.opened = seen.closed = seen.told = seen.drained = 0;
    seen.hops = seen.logged = seen.logged_by_report = seen.cancelled = 0;
    require_ok(gyre_group_new(&group, LOOPS, NULL));
}

static void join_and_free(bool timed_out) {
    require_ok(gyre_group_join(group));
    assert_int_equal(gyre_group_timed_out(group), timed_out);
    gyre_group_free(group);
}

/* ---- Work that wanders ---- */

static void hop(gyre_loop *loop, void *seed);

static void no_work(void *data) {
    (void)data;
}

static void hop_after_job(gyre_loop *loop, void *data, int error) {
    require_ok(error);
    hop(loop, data);
}

static void hop_after_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)error;
    require(reason != GYRE_CLOSE_LOOP_FREED);
    hop(gyre_conn_loop(conn), gyre_conn_context(conn));
}

/* At any moment the group's only work is one post, one job or one connection. */
static void hop(gyre_loop *loop, void *seed) {
    if (++seen.hops >= HOPS) {
        return;
    }
    uint64_t choice = random_below(seed, LOOPS + 2);
    if (choice < LOOPS) {
        require_ok(gyre_loop_post(loop_at((size_t)choice), hop, seed));
    } else if (choice == LOOPS) {
        require_ok(gyre_job_start(NULL, loop, no_work, hop_after_job, seed));
    } else {
        int ends[2];
        require_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
        require_ok(
            gyre_conn_adopt(NULL, loop, ends[0],
                            &(gyre_conn_options){.on_close = hop_after_close, .context = seed}));
        close(ends[1]);
    }
}

static void no_loop_ends_while_work_passes_between_them(void **state) {
    (void)state;
    uint64_t seed = test_seed();
    for (int round = 0; round < 3; round++) {
        make_group();
        require_ok(gyre_loop_post(loop_at(0), hop, &seed));
        gyre_group_drain(group, GYRE_NEVER);
        require_ok(gyre_group_start(group));
        join_and_free(false);
        assert_int_equal(seen.hops, HOPS);
    }
}

static void count_job(gyre_loop *loop, void *data, int error) {
    (void)loop, (void)data;
    ++*(error < 0 ? &seen.cancelled : &seen.logged);
}

static void start_job(gyre_loop *loop, void *data) {
    require_ok(gyre_job_start(NULL, loop, no_work, count_job, data));
}

static void a_post_that_races_the_end_is_refused_or_has_its_job_finished(void **state) {
    (void)state;
    for (int round = 0; round < RACES; round++) {
        make_group();
        require_ok(gyre_group_start(group));
        gyre_group_drain(group, GYRE_NEVER);
        int accepted = 0;
        while (gyre_loop_post(loop_at((size_t)accepted), start_job, NULL) == 0) {
            real_sleep(GYRE_US(5 * (round + ++accepted)));
        }
        require_ok(gyre_group_join(group));
        assert_int_equal(seen.logged, accepted);
        join_and_free(false);
    }
}

static atomic_bool is_released;

static void wait_for_release(void *data) {
    (void)data;
    while (!is_released) {
        real_sleep(GYRE_MS(1));
    }
}

static void never(gyre_loop *loop, void *data) {
    (void)loop, (void)data;
    fail();
}

static void check_stuck_job(bool background) {
    make_group();
    uint64_t job;
    is_released = false;
    require_ok(gyre_job_start(&job, loop_at(1), wait_for_release, NULL, NULL));
    require_ok(gyre_job_set_background(loop_at(1), job, background));
    require_ok(gyre_call_after(NULL, loop_at(2), GYRE_SEC(1000), never, NULL, NULL));
    require_ok(gyre_group_start(group));
    gyre_group_drain(group, background ? GYRE_NEVER : GYRE_MS(10));
    require_ok(gyre_group_join(group));
    is_released = true;
    join_and_free(!background);
}

static void a_foreground_job_is_waited_for_until_the_timeout_and_no_other(void **state) {
    (void)state;
    check_stuck_job(false);
    check_stuck_job(true);
}

static void an_idle_group_does_not_time_out_even_with_no_time(void **state) {
    (void)state;
    make_group();
    require_ok(gyre_group_listen(NULL, group, "127.0.0.1:0", &(gyre_conn_options){0}, NULL));
    require_ok(gyre_group_start(group));
    gyre_group_drain(group, 0);
    join_and_free(false);
}

/* ---- Listeners ---- */

static void count_open(gyre_conn *conn) {
    (void)conn;
    seen.opened++;
}

static void log_line(gyre_loop *loop, void *data) {
    (void)loop, (void)data;
    seen.logged++;
}

/* The log belongs to the last loop. */
static void log_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)conn, (void)reason, (void)error;
    seen.closed++;
    (void)gyre_loop_post(loop_at(LOOPS - 1), log_line, NULL);
}

static void close_log(gyre_listener *listener, void *context) {
    (void)context;
    seen.drained++;
    if (gyre_listener_loop(listener) == loop_at(LOOPS - 1)) {
        seen.logged_by_report = seen.logged;
    }
}

static void count_notice(gyre_conn *conn) {
    (void)conn;
    seen.told++;
}

static const gyre_conn_options logging = {.on_open = count_open, .on_close = log_close};
static const gyre_listen_options reporting = {.on_draining = count_notice, .on_drained = close_log};

static gyre_listener *listen_on(gyre_loop *loop) {
    gyre_listener *listener;
    require_ok(gyre_listen(&listener, loop, "127.0.0.1:0", &logging, &reporting));
    return listener;
}

static void close_all(const int clients[CLIENTS]) {
    for (size_t i = 0; i < CLIENTS; i++) {
        close(clients[i]);
    }
}

/* All the clients are on loop 0, which gyre_listen serves. */
static void check_log(bool times_out) {
    make_group();
    require_ok(gyre_group_listen(NULL, group, "127.0.0.1:0", &logging, &reporting));
    gyre_address address = *gyre_listener_address(listen_on(loop_at(0)));
    require_ok(gyre_group_start(group));
    int clients[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++) {
        clients[i] = client_connect(&address);
    }
    AWAIT(seen.opened == CLIENTS);
    gyre_group_drain(group, times_out ? GYRE_MS(20) : GYRE_NEVER);
    AWAIT(seen.told == CLIENTS);
    if (!times_out) {
        assert_int_equal(seen.drained, 0);
        close_all(clients);
    }
    join_and_free(times_out);
    assert_int_equal(seen.drained, LOOPS + 1);
    assert_int_equal(seen.logged_by_report, CLIENTS);
    if (times_out) {
        close_all(clients);
    }
}

static void on_drained_comes_after_what_the_other_loops_connections_posted(void **state) {
    (void)state;
    check_log(false);
    check_log(true);
}

static void listen_late(gyre_loop *loop, void *data) {
    (void)data;
    require(gyre_listener_fd(listen_on(loop)) == -EBADF);
}

static void close_listener(gyre_loop *loop, void *listener) {
    (void)loop;
    gyre_listener_close(listener);
}

static void listeners_that_were_closed_or_come_late_drain_too(void **state) {
    (void)state;
    make_group();
    gyre_listener *early = listen_on(loop_at(1));
    int client = client_connect(gyre_listener_address(early));
    require_ok(gyre_group_start(group));
    AWAIT(seen.opened == 1);
    require_ok(gyre_loop_post(loop_at(1), close_listener, early));
    gyre_group_drain(group, GYRE_NEVER);
    require_ok(gyre_loop_post(loop_at(0), listen_late, NULL));
    AWAIT(seen.told == 1);
    close(client);
    join_and_free(false);
    assert_int_equal(seen.drained, 1);
}

static atomic_size_t visits; /* by any pass over a loop's handles */

WRAP(void *, gyre__id_next, const void *table, uint32_t *cursor) {
    visits++;
    return REAL(gyre__id_next)(table, cursor);
}

static void a_drain_does_not_visit_every_connection_for_every_listener(void **state) {
    (void)state;
    make_group();
    int clients[MANY];
    for (size_t i = 0; i < MANY; i++) {
        clients[i] = client_connect(gyre_listener_address(listen_on(loop_at(0))));
    }
    require_ok(gyre_group_start(group));
    AWAIT(seen.opened == MANY);
    visits = 0;
    gyre_group_drain(group, GYRE_NEVER);
    AWAIT(seen.told == MANY);
    assert_in_range(visits, MANY, 10 * MANY);
    for (size_t i = 0; i < MANY; i++) {
        close(clients[i]);
    }
    join_and_free(false);
    assert_int_equal(seen.drained, MANY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_loop_ends_while_work_passes_between_them),
        cmocka_unit_test(a_post_that_races_the_end_is_refused_or_has_its_job_finished),
        cmocka_unit_test(a_foreground_job_is_waited_for_until_the_timeout_and_no_other),
        cmocka_unit_test(an_idle_group_does_not_time_out_even_with_no_time),
        cmocka_unit_test(on_drained_comes_after_what_the_other_loops_connections_posted),
        cmocka_unit_test(listeners_that_were_closed_or_come_late_drain_too),
        cmocka_unit_test(a_drain_does_not_visit_every_connection_for_every_listener),
    };
    return RUN_SUITE(tests);
}
