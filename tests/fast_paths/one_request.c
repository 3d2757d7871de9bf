/* Connections that last for one request: the first read, and the wait for the peer's EOF. */
#include "fast_paths/calls.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#define CROWD ((size_t)50)
#define FLOOD ((size_t)200)
#define FEW ((size_t)8) /* closes in one turn that are not yet a crowd */
#define REPLY ((size_t)4000)

struct scene {
    gyre_loop *loop;
    gyre_listener *listener;
    size_t reply; /* its length */
    size_t size, opened, answered, done;
    struct peer peers[FLOOD];
};

static void answer(gyre_conn *conn) {
    struct scene *scene = gyre_conn_context(conn);
    require_ok(gyre_conn_write(conn, stream_at(0), scene->reply));
    gyre_conn_close(conn);
    scene->answered++;
}

static void count_done(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)error;
    struct scene *scene = gyre_conn_context(conn);
    scene->done += reason == GYRE_CLOSE_DONE;
}

/* How often the backend was told to watch a socket, or on epoll also to stop. */
static size_t watches(void) {
    return calls.single_receives + calls.multishot_receives + calls.epoll_changes;
}

static void begin(struct scene *scene, gyre_clock clock) {
    *scene = (struct scene){.loop = new_loop(clock), .reply = REPLY};
    require_ok(gyre_loop_step(scene->loop, 0));
}

static void end(struct scene *scene) {
    gyre_loop_free(scene->loop);
    for (size_t i = 0; i < scene->size; i++) {
        peer_close(&scene->peers[i]);
    }
}

/* The next turn sends them all their reply and FIN. Counts are taken over Unix sockets, where
 * nothing is ever on its way, and with no reply, whose send the ring would answer a turn later. */
static void adopt_and_answer(struct scene *scene, size_t count, enum transport transport) {
    gyre_conn_options options = {.on_close = count_done, .context = scene};
    scene->reply = transport == TCP ? REPLY : 0;
    for (; scene->size < count; scene->size++) {
        int ends[2];
        socket_pair(ends, transport);
        scene->peers[scene->size].fd = ends[1];
        gyre_conn *conn;
        require_ok(gyre_conn_adopt(&conn, scene->loop, ends[0], &options));
        answer(conn);
    }
    start_counting();
}

static void hang_up(struct scene *scene) {
    for (size_t i = 0; i < scene->size; i++) {
        peer_shutdown(&scene->peers[i]);
    }
}

static void expect_whole_replies(struct scene *scene) {
    STEP_UNTIL(scene->loop, scene->done == scene->size);
    for (struct peer *peer = scene->peers; peer < scene->peers + scene->size; peer++) {
        STEP_UNTIL(scene->loop, peer_reaches_end(peer));
        assert_int_equal(peer->error, 0);
        assert_int_equal(peer->received, scene->reply);
    }
}

/* ---- Lingering ---- */

static void a_crowds_eofs_are_polled_for_together(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, GYRE_CLOCK_MONOTONIC);
    adopt_and_answer(&scene, CROWD, UNIX);
    require_ok(gyre_loop_step(scene.loop, 0));
    assert_int_equal(watches(), FEW);
    hang_up(&scene);
    expect_whole_replies(&scene);
    assert_in_range(watches(), FEW, 2 * FEW);
    assert_in_range(calls.polls, 1, 2);
    end(&scene);
}

static void a_lone_close_is_watched_at_once(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, GYRE_CLOCK_MONOTONIC);
    adopt_and_answer(&scene, 1, UNIX);
    require_ok(gyre_loop_step(scene.loop, 0));
    hang_up(&scene);
    expect_whole_replies(&scene);
    assert_int_equal(calls.polls, 0);
    end(&scene);
}

static void on_the_virtual_clock_no_time_has_to_pass(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, GYRE_CLOCK_VIRTUAL);
    adopt_and_answer(&scene, CROWD, UNIX);
    require_ok(gyre_loop_advance(scene.loop, 0));
    hang_up(&scene);
    require_ok(gyre_loop_advance(scene.loop, 0));
    assert_int_equal(scene.done, CROWD);
    end(&scene);
}

static void a_flood_of_closes_is_polled_without_waiting(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, GYRE_CLOCK_MONOTONIC);
    clock_is_held = true;
    adopt_and_answer(&scene, FLOOD, UNIX);
    hang_up(&scene);
    require_ok(gyre_loop_step(scene.loop, 0));
    clock_is_held = false;
    assert_in_range(scene.done, FLOOD - FEW, FLOOD);
    expect_whole_replies(&scene);
    end(&scene);
}

static void peers_that_stay_are_soon_left_to_the_backend(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, GYRE_CLOCK_MONOTONIC);
    adopt_and_answer(&scene, CROWD, UNIX);
    STEP_UNTIL(scene.loop, watches() == CROWD);
    hang_up(&scene);
    expect_whole_replies(&scene);
    assert_in_range(calls.polls, 1, 4);
    end(&scene);
}

static void late_input_does_not_reset_a_reply(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, GYRE_CLOCK_MONOTONIC);
    adopt_and_answer(&scene, CROWD, TCP);
    require_ok(gyre_loop_step(scene.loop, 0));
    for (size_t i = 0; i < CROWD; i++) {
        require(peer_send(&scene.peers[i], 20 * KIB) > 0); /* more than one read takes */
    }
    hang_up(&scene);
    expect_whole_replies(&scene);
    end(&scene);
}

/* ---- Listeners ---- */

static void connect_peers(struct scene *scene, size_t count) {
    for (; scene->size < count; scene->size++) {
        scene->peers[scene->size].fd = bound_socket(&(gyre_address){0}, TCP);
        connect_socket(scene->peers[scene->size].fd, gyre_listener_address(scene->listener));
    }
}

static void listen_and_greet(struct scene *scene, size_t max_connections) {
    begin(scene, GYRE_CLOCK_MONOTONIC);
    gyre_conn_options options = {.on_open = answer, .on_close = count_done, .context = scene};
    require_ok(gyre_listen(&scene->listener, scene->loop, "127.0.0.1:0", &options,
                           &(gyre_listen_options){.max_connections = max_connections}));
    require_ok(gyre_loop_step(scene->loop, 0));
    connect_peers(scene, CROWD);
    start_counting();
}

static void expect_no_more_polling(struct scene *scene) {
    size_t polls = calls.polls;
    hang_up(scene);
    expect_whole_replies(scene);
    assert_int_equal(calls.polls, polls);
    end(scene);
}

static void a_drain_does_not_wait_for_a_poll(void **state) {
    (void)state;
    struct scene scene;
    listen_and_greet(&scene, 0);
    STEP_UNTIL(scene.loop, scene.answered == CROWD);
    gyre_listener_drain(scene.listener, GYRE_NEVER);
    expect_no_more_polling(&scene);
}

static void a_full_listener_does_not_wait_for_a_poll(void **state) {
    (void)state;
    struct scene scene;
    listen_and_greet(&scene, CROWD);
    STEP_UNTIL(scene.loop, scene.answered == CROWD);
    expect_no_more_polling(&scene);
}

static void scarce_descriptors_do_not_wait_for_a_poll(void **state) {
    (void)state;
    struct scene scene;
    listen_and_greet(&scene, 0);
    struct rlimit usual;
    require_ok(getrlimit(RLIMIT_NOFILE, &usual));
    require_ok(
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){count_open_fds() + 2 * CROWD, usual.rlim_max}));
    STEP_UNTIL(scene.loop, scene.answered == CROWD);
    require_ok(setrlimit(RLIMIT_NOFILE, &usual));
    expect_no_more_polling(&scene);
}

/* ---- The first read ---- */

static void count_open(gyre_conn *conn) {
    struct scene *scene = gyre_conn_context(conn);
    scene->opened++;
}

static size_t answer_request(gyre_conn *conn, const void *bytes, size_t len) {
    require(is_stream(bytes, len, 0));
    answer(conn);
    return len;
}

static void pause_at_open(gyre_conn *conn) {
    count_open(conn);
    gyre_conn_pause(conn);
}

static void serve_one_client(struct scene *scene, void (*on_open)(gyre_conn *), bool defer_accept) {
    begin(scene, GYRE_CLOCK_VIRTUAL);
    gyre_conn_options options = {.on_open = on_open, .on_data = answer_request, .context = scene};
    require_ok(gyre_listen(&scene->listener, scene->loop, "127.0.0.1:0", &options,
                           &(gyre_listen_options){.defer_accept = defer_accept}));
    connect_peers(scene, 1);
    require(peer_send(scene->peers, 10) == 10);
    start_counting();
    STEP_UNTIL(scene->loop, scene->opened == 1);
}

static void a_deferred_accept_is_read_in_the_same_turn(void **state) {
    (void)state;
    struct scene scene;
    serve_one_client(&scene, count_open, true);
    assert_int_equal(scene.answered, 1);
    end(&scene);
}

static void no_other_accept_is_followed_by_a_read(void **state) {
    (void)state;
    struct scene scene;
    serve_one_client(&scene, count_open, false);
    assert_int_equal(calls.reads, 0);
    end(&scene);
    serve_one_client(&scene, pause_at_open, true);
    assert_int_equal(calls.reads, 0);
    end(&scene);
}

static size_t pass_up(gyre_layer *layer, const void *bytes, size_t len) {
    gyre_layer_deliver(layer, bytes, len);
    return len;
}

static void first_reads_pass_filters_and_keep_to_a_turns_batch(void **state) {
    (void)state;
    static const gyre_filter filter = {.on_input = pass_up};
    struct scene scene;
    begin(&scene, GYRE_CLOCK_MONOTONIC);
    gyre_conn_options options = {
        .on_data = answer_request, .on_close = count_done, .context = &scene, .filters = {&filter}};
    require_ok(gyre_listen(&scene.listener, scene.loop, "127.0.0.1:0", &options,
                           &(gyre_listen_options){.defer_accept = true}));
    connect_peers(&scene, CROWD);
    for (size_t i = 0; i < CROWD; i++) {
        require(peer_send(&scene.peers[i], 16 * KIB) == 16 * KIB);
    }
    start_counting();
    STEP_UNTIL(scene.loop, calls.reads > 0);
    assert_in_range(calls.bytes_read, 1, (320 + 16) * KIB);
    STEP_UNTIL(scene.loop, scene.answered == CROWD);
    hang_up(&scene);
    expect_whole_replies(&scene);
    end(&scene);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crowds_eofs_are_polled_for_together),
        cmocka_unit_test(a_lone_close_is_watched_at_once),
        cmocka_unit_test(on_the_virtual_clock_no_time_has_to_pass),
        cmocka_unit_test(a_flood_of_closes_is_polled_without_waiting),
        cmocka_unit_test(peers_that_stay_are_soon_left_to_the_backend),
        cmocka_unit_test(late_input_does_not_reset_a_reply),
        cmocka_unit_test(a_drain_does_not_wait_for_a_poll),
        cmocka_unit_test(a_full_listener_does_not_wait_for_a_poll),
        cmocka_unit_test(scarce_descriptors_do_not_wait_for_a_poll),
        cmocka_unit_test(a_deferred_accept_is_read_in_the_same_turn),
        cmocka_unit_test(no_other_accept_is_followed_by_a_read),
        cmocka_unit_test(first_reads_pass_filters_and_keep_to_a_turns_batch),
    };
    return RUN_SUITE(tests);
}
