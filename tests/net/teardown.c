/* gyre_loop_free is enough, whichever thread ran the loop: a ring that belongs to another thread
 * refuses to cancel anything, and would keep its sockets open for a while. */
#include "net/fixture.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

enum {
    STREAMS = 5,
    DATAGRAM_SOCKETS = 2,
};

/* A loop with every kind of socket, and a client on each listener. */
struct scene {
    gyre_loop *loop;
    struct record server;
    gyre_listener *listeners[STREAMS];
    gyre_udp *udps[DATAGRAM_SOCKETS];
    struct text stream_addresses[STREAMS];
    struct text datagram_addresses[DATAGRAM_SOCKETS];
    int clients[STREAMS];
    pthread_barrier_t meeting;
};

static void ignore(gyre_udp *udp, const gyre_datagram *datagram) {
    (void)udp, (void)datagram;
}

static gyre_listener *adopt_listener(struct scene *scene) {
    int fd = listening_socket("127.0.0.1:0", 8);
    require_ok(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    gyre_conn_options options = recording(&scene->server);
    gyre_listener *listener;
    require_ok(gyre_listener_adopt(&listener, scene->loop, fd, &options, NULL));
    return listener;
}

static void begin(struct scene *scene) {
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    *scene = (struct scene){.loop = loop};
    const gyre_listen_options plain = {0};
    const gyre_listen_options capped = {.max_connections = 8};
    struct text locals[] = {fresh_path(), fresh_abstract_name(), fresh_abstract_name()};
    scene->listeners[0] = listen_on(loop, "127.0.0.1:0", &scene->server, plain);
    scene->listeners[1] = listen_on(loop, "127.0.0.1:0", &scene->server, capped);
    scene->listeners[2] = listen_on(loop, locals[0].text, &scene->server, plain);
    scene->listeners[3] = listen_on(loop, locals[1].text, &scene->server, plain);
    scene->listeners[4] = adopt_listener(scene);
    for (size_t i = 0; i < STREAMS; i++) {
        scene->stream_addresses[i] = text_of(gyre_listener_address(scene->listeners[i]));
        scene->clients[i] = client_of(gyre_listener_address(scene->listeners[i]));
    }
    const gyre_udp_options receiving = {.on_datagram = ignore};
    require_ok(gyre_udp_open(&scene->udps[0], loop, "127.0.0.1:0", &receiving));
    require_ok(gyre_udp_open(&scene->udps[1], loop, locals[2].text, &receiving));
    for (size_t i = 0; i < DATAGRAM_SOCKETS; i++) {
        scene->datagram_addresses[i] = text_of(gyre_udp_address(scene->udps[i]));
    }
}

static void *run(void *argument) {
    struct scene *scene = argument;
    STEP_UNTIL(scene->loop, scene->server.opens == STREAMS);
    serve(scene->loop);
    return NULL;
}

static void run_on_a_thread_and_join(struct scene *scene) {
    join_thread(start_thread(run, scene));
}

static void free_and_check(struct scene *scene) {
    gyre_loop *successor = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_loop_free(scene->loop);
    for (size_t i = 0; i < DATAGRAM_SOCKETS; i++) {
        assert_int_equal(gyre_udp_open(NULL, successor, scene->datagram_addresses[i].text, NULL),
                         0);
    }
    const gyre_conn_options options = {0};
    for (size_t i = 0; i < STREAMS; i++) {
        assert_int_equal(
            gyre_listen(NULL, successor, scene->stream_addresses[i].text, &options, NULL), 0);
        assert_int_equal(await_end(NULL, scene->clients[i]), 0);
        close(scene->clients[i]);
    }
    assert_int_equal(scene->server.closes, STREAMS);
    assert_int_equal(scene->server.reason, GYRE_CLOSE_LOOP_FREED);
    gyre_loop_free(successor);
}

static void after_a_free_on_the_loops_thread_every_address_binds_again(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    run(&scene);
    free_and_check(&scene);
}

static void after_a_join_and_a_free_every_address_binds_again(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    run_on_a_thread_and_join(&scene);
    free_and_check(&scene);
}

static void closing_between_the_join_and_the_free_is_harmless(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    run_on_a_thread_and_join(&scene);
    for (size_t i = 0; i < STREAMS; i++) {
        gyre_listener_close(scene.listeners[i]);
    }
    for (size_t i = 0; i < DATAGRAM_SOCKETS; i++) {
        gyre_udp_close(scene.udps[i]);
    }
    free_and_check(&scene);
}

static void *run_and_stay(void *argument) {
    struct scene *scene = argument;
    run(scene);
    pthread_barrier_wait(&scene->meeting);
    pthread_barrier_wait(&scene->meeting);
    return NULL;
}

static void after_a_free_beside_the_living_thread_every_address_binds_again(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    require_ok(pthread_barrier_init(&scene.meeting, NULL, 2));
    pthread_t thread = start_thread(run_and_stay, &scene);
    pthread_barrier_wait(&scene.meeting);
    free_and_check(&scene);
    pthread_barrier_wait(&scene.meeting);
    join_thread(thread);
    pthread_barrier_destroy(&scene.meeting);
}

static void close_all_and_try_more(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)reason, (void)error;
    gyre_listener **listener = gyre_conn_context(conn);
    gyre_loop *loop = gyre_conn_loop(conn);
    struct text address = text_of(gyre_listener_address(*listener));
    gyre_listener_drain(*listener, GYRE_SEC(1));
    gyre_listener_close(*listener);
    *listener = NULL;
    const gyre_conn_options options = {0};
    assert_int_equal(gyre_listen(NULL, loop, address.text, &options, NULL), -ECANCELED);
    assert_int_equal(gyre_connect(NULL, loop, address.text, &options), -ECANCELED);
}

static void during_the_free_a_listener_can_be_closed_but_nothing_begun(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_listener *listener;
    gyre_conn_options options = {.on_close = close_all_and_try_more, .context = &listener};
    require_ok(gyre_listen(&listener, loop, "127.0.0.1:0", &options, NULL));
    int client = client_of(gyre_listener_address(listener));
    STEP_UNTIL(loop, stats_of(loop).connections == 1);
    gyre_loop_free(loop);
    assert_null(listener);
    close(client);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(after_a_free_on_the_loops_thread_every_address_binds_again),
        cmocka_unit_test(after_a_join_and_a_free_every_address_binds_again),
        cmocka_unit_test(closing_between_the_join_and_the_free_is_harmless),
        cmocka_unit_test(after_a_free_beside_the_living_thread_every_address_binds_again),
        cmocka_unit_test(during_the_free_a_listener_can_be_closed_but_nothing_begun),
    };
    return RUN_SUITE(tests);
}
