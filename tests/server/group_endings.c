/* How a group's loops end, and what the others do meanwhile. */
#include "await.h"
#include "client.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum {
    LOOPS = 3,
    CLIENTS = 200,
    ROUND_TRIPS = 100,
    RACES = 120,
};

static gyre_group *group;
static atomic_int posts_run;
static atomic_int posts_run_by_main;
static pthread_t main_thread;

static void count_post(gyre_loop *loop, void *data) {
    (void)loop, (void)data;
    posts_run_by_main += pthread_equal(pthread_self(), main_thread) != 0;
    posts_run++;
}

static gyre_loop *loop_at(size_t index) {
    return gyre_group_loop(group, index);
}

static void make_group(void) {
    posts_run = posts_run_by_main = 0;
    require_ok(gyre_group_new(&group, LOOPS, NULL));
}

static gyre_address listen_and_echo(void) {
    gyre_address address;
    require_ok(gyre_group_listen(&address, group, "127.0.0.1:0",
                                 &(gyre_conn_options){.on_data = echo},
                                 &(gyre_listen_options){.on_draining = gyre_conn_close}));
    return address;
}

static void send_requests(int clients[CLIENTS], const gyre_address *address) {
    for (size_t i = 0; i < CLIENTS; i++) {
        clients[i] = client_connect(address);
        client_send(clients[i], "hello");
    }
}

static void expect_replies(const int clients[CLIENTS]) {
    for (size_t i = 0; i < CLIENTS; i++) {
        client_expect(clients[i], "hello");
        close(clients[i]);
    }
}

static void join_and_free(void) {
    require_ok(gyre_group_join(group));
    gyre_group_free(group);
    assert_int_equal(posts_run_by_main, 0);
}

/* A connection that is no listener's; closing the result ends it. */
static int keep_busy(gyre_loop *loop) {
    int ends[2];
    require_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    require_ok(gyre_conn_adopt(NULL, loop, ends[0], &(gyre_conn_options){0}));
    return ends[1];
}

static uint64_t turns_of(const gyre_loop *loop) {
    gyre_stats stats;
    gyre_loop_stats(&stats, loop);
    return stats.turns;
}

static void a_drain_answers_the_backlog_of_every_loop(void **state) {
    (void)state;
    make_group();
    gyre_address address = listen_and_echo();
    int clients[CLIENTS];
    send_requests(clients, &address);
    gyre_group_drain(group, GYRE_NEVER);
    require_ok(gyre_group_start(group));
    expect_replies(clients);
    join_and_free();
}

static void a_draining_group_sleeps_and_all_its_loops_take_posts(void **state) {
    (void)state;
    make_group();
    (void)listen_and_echo();
    int peer = keep_busy(loop_at(0));
    gyre_group_drain(group, GYRE_NEVER);
    require_ok(gyre_group_start(group));
    real_sleep(GYRE_MS(150));
    for (size_t i = 0; i < LOOPS; i++) {
        assert_in_range(turns_of(loop_at(i)), 0, 8);
        require_ok(gyre_loop_post(loop_at(i), count_post, NULL));
    }
    close(peer);
    join_and_free();
    assert_int_equal(posts_run, LOOPS);
}

static void an_outgoing_connection_holds_a_drain_up_only_until_its_timeout(void **state) {
    (void)state;
    make_group();
    int peer = keep_busy(loop_at(2));
    require_ok(gyre_group_start(group));
    gyre_ns before = real_now();
    gyre_group_drain(group, GYRE_MS(20));
    join_and_free();
    assert_true(real_now() - before >= GYRE_MS(20));
    close(peer);
}

static void every_post_that_races_a_stop_runs_on_its_loop_or_is_refused(void **state) {
    (void)state;
    make_group();
    require_ok(gyre_group_start(group));
    int accepted = 0;
    int error;
    while ((error = gyre_loop_post(loop_at(1), count_post, NULL)) == 0) {
        if (++accepted == 5000) {
            gyre_group_stop(group);
        }
    }
    assert_int_equal(error, -ECANCELED);
    join_and_free();
    assert_int_equal(posts_run, accepted);
}

static void stop_and_await(gyre_loop *loop) {
    gyre_loop_stop(loop);
    AWAIT(gyre_loop_post(loop, count_post, NULL) == -ECANCELED);
}

static void the_last_loop_serves_the_clients_of_those_that_were_stopped(void **state) {
    (void)state;
    make_group();
    gyre_address address = listen_and_echo();
    require_ok(gyre_group_start(group));
    for (size_t i = 0; i < LOOPS - 1; i++) {
        stop_and_await(loop_at(i));
        int clients[CLIENTS];
        send_requests(clients, &address);
        expect_replies(clients);
    }
    gyre_group_drain(group, GYRE_NEVER);
    join_and_free();
}

static void *stop_group(void *data) {
    real_sleep(GYRE_MS(1));
    gyre_group_stop(data);
    return NULL;
}

static void *drain_group(void *data) {
    real_sleep(GYRE_MS(1));
    gyre_group_drain(data, GYRE_NEVER);
    return NULL;
}

/* The join can return while the call has yet to visit the loops that had ended already. Only a
 * sanitizer is sure to notice what it then touches. */
static void a_group_may_be_freed_as_soon_as_another_thread_has_ended_it(void **state) {
    (void)state;
    for (size_t round = 0; round < RACES; round++) {
        make_group();
        require_ok(gyre_group_start(group));
        for (size_t i = 0; i < LOOPS; i++) {
            if (i != round % LOOPS) {
                gyre_loop_stop(loop_at(i));
            }
        }
        pthread_t ender = start_thread(round % 2 ? stop_group : drain_group, group);
        join_and_free();
        join_thread(ender);
    }
}

static bool is_refused(const gyre_address *address) {
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    require(fd >= 0);
    bool refused = connect(fd, (const struct sockaddr *)&address->storage, address->length) < 0 &&
                   errno == ECONNREFUSED;
    close(fd);
    return refused;
}

enum hold {
    NOT_YET_HELD,
    HELD,
    RELEASED,
};

static _Atomic enum hold hold;
static atomic_int drained;

static void wait_for_release(gyre_loop *loop, void *data) {
    (void)loop, (void)data;
    hold = HELD;
    while (hold == HELD) {
        real_sleep(GYRE_MS(1));
    }
}

static void stop_once_released(gyre_loop *loop, void *data) {
    wait_for_release(loop, data);
    gyre_loop_stop(loop);
}

static void note_drained(gyre_listener *listener, void *context) {
    (void)listener, (void)context;
    drained++;
}

/* Starts the group, and returns once all its loops are draining but loop 0, which is in `holder`
 * and has not heard of the drain. */
static gyre_address drain_around_loop_0(gyre_loop_fn *holder, gyre_ns timeout) {
    hold = NOT_YET_HELD;
    drained = 0;
    gyre_address address;
    require_ok(gyre_group_listen(&address, group, "127.0.0.1:0", &(gyre_conn_options){0},
                                 &(gyre_listen_options){.on_drained = note_drained}));
    require_ok(gyre_loop_post(loop_at(0), holder, NULL));
    require_ok(gyre_group_start(group));
    AWAIT(hold == HELD);
    gyre_group_drain(group, timeout);
    for (size_t i = 1; i < LOOPS; i++) {
        require_ok(gyre_loop_post(loop_at(i), count_post, NULL));
    }
    AWAIT(posts_run == LOOPS - 1);
    posts_run = 0;
    return address;
}

static void no_loop_ends_before_all_have_begun_to_drain(void **state) {
    (void)state;
    make_group();
    int peer = keep_busy(loop_at(0));
    (void)drain_around_loop_0(wait_for_release, GYRE_NEVER);
    int accepted = 0;
    while (accepted < ROUND_TRIPS && gyre_loop_post(loop_at(1), count_post, NULL) == 0) {
        accepted++;
        AWAIT(posts_run == accepted);
    }
    assert_int_equal(drained, 0);
    hold = RELEASED;
    AWAIT(drained == LOOPS);
    close(peer);
    join_and_free();
    assert_int_equal(accepted, ROUND_TRIPS);
}

static void a_loop_that_is_stuck_holds_the_others_up_only_a_second_past_the_timeout(void **state) {
    (void)state;
    make_group();
    (void)drain_around_loop_0(wait_for_release, GYRE_MS(20));
    AWAIT(gyre_loop_post(loop_at(1), count_post, NULL) == -ECANCELED);
    hold = RELEASED;
    join_and_free();
    assert_int_equal(drained, LOOPS);
}

static void a_loop_that_is_run_without_its_group_drains_alone(void **state) {
    (void)state;
    make_group();
    gyre_address address = listen_and_echo();
    gyre_group_drain(group, GYRE_NEVER);
    for (size_t i = 0; i < LOOPS; i++) {
        assert_int_equal(gyre_loop_run(loop_at(i)), 0);
    }
    assert_true(is_refused(&address));
    join_and_free();
}

/* Loop 0 ends before it has heard of the drain, and after the others have given up accepting. */
static void check_late_stop(bool is_last_to_end) {
    make_group();
    int peer = keep_busy(loop_at(1));
    gyre_listener *own;
    require_ok(gyre_listen(&own, loop_at(0), "127.0.0.1:0", &(gyre_conn_options){0}, NULL));
    gyre_address own_address = *gyre_listener_address(own);
    gyre_address address = drain_around_loop_0(stop_once_released, GYRE_NEVER);
    for (size_t i = 1; i < LOOPS && is_last_to_end; i++) {
        stop_and_await(loop_at(i));
    }
    hold = RELEASED;
    AWAIT(is_refused(&address) && is_refused(&own_address));
    close(peer);
    join_and_free();
}

static void a_loop_that_stops_during_a_drain_leaves_no_socket_listening(void **state) {
    (void)state;
    check_late_stop(false);
    check_late_stop(true);
}

static void close_listeners(gyre_loop *loop, const gyre_walk_item *item, void *keepers) {
    (void)loop;
    if (strcmp(item->kind, "listener") == 0) {
        gyre_listener_close(item->object);
    } else {
        assert_string_equal(item->kind, "group");
        assert_ptr_equal(item->object, group);
        ++*(int *)keepers;
    }
}

static void a_walk_shows_the_group_and_may_close_its_listeners(void **state) {
    (void)state;
    make_group();
    (void)listen_and_echo();
    int keepers = 0;
    require_ok(gyre_loop_walk(loop_at(1), close_listeners, &keepers));
    assert_int_equal(keepers, 1);
    require_ok(gyre_group_start(group));
    gyre_group_drain(group, GYRE_NEVER);
    join_and_free();
}

int main(void) {
    main_thread = pthread_self();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_drain_answers_the_backlog_of_every_loop),
        cmocka_unit_test(a_draining_group_sleeps_and_all_its_loops_take_posts),
        cmocka_unit_test(an_outgoing_connection_holds_a_drain_up_only_until_its_timeout),
        cmocka_unit_test(every_post_that_races_a_stop_runs_on_its_loop_or_is_refused),
        cmocka_unit_test(the_last_loop_serves_the_clients_of_those_that_were_stopped),
        cmocka_unit_test(a_group_may_be_freed_as_soon_as_another_thread_has_ended_it),
        cmocka_unit_test(no_loop_ends_before_all_have_begun_to_drain),
        cmocka_unit_test(a_loop_that_is_stuck_holds_the_others_up_only_a_second_past_the_timeout),
        cmocka_unit_test(a_loop_that_is_run_without_its_group_drains_alone),
        cmocka_unit_test(a_loop_that_stops_during_a_drain_leaves_no_socket_listening),
        cmocka_unit_test(a_walk_shows_the_group_and_may_close_its_listeners),
    };
    return RUN_SUITE(tests);
}
