#include "net/fixture.h"

#include <errno.h>
#include <unistd.h>

enum {
    CLIENTS = 3
};

/* A listener with CLIENTS open connections. */
struct scene {
    struct record server; /* first, so that the connections' context is the scene too */
    gyre_loop *loop;
    gyre_listener *listener;
    gyre_address address;
    int clients[CLIENTS];
    size_t told;
    size_t drained;
    gyre_ns drained_at;
    bool closes_when_drained;
};

static void take_note(gyre_conn *conn) {
    struct scene *scene = gyre_conn_context(conn);
    scene->told++;
}

static void say_goodbye(gyre_conn *conn) {
    take_note(conn);
    require_ok(gyre_conn_write(conn, "bye", 3));
    gyre_conn_close(conn);
}

static void note_drained(gyre_listener *listener, void *context) {
    struct scene *scene = context;
    assert_int_equal(scene->server.closes, scene->server.opens);
    scene->drained++;
    scene->drained_at = gyre_loop_now(scene->loop);
    if (scene->closes_when_drained) {
        gyre_listener_close(listener);
    }
}

static void begin(struct scene *scene, void (*on_draining)(gyre_conn *conn)) {
    *scene = (struct scene){.loop = new_loop(GYRE_CLOCK_VIRTUAL)};
    gyre_listen_options options = {.on_draining = on_draining, .on_drained = note_drained};
    scene->listener = listen_on(scene->loop, "127.0.0.1:0", &scene->server, options);
    scene->address = *gyre_listener_address(scene->listener);
    for (size_t i = 0; i < CLIENTS; i++) {
        scene->clients[i] = client_of(&scene->address);
    }
    STEP_UNTIL(scene->loop, scene->server.opens == CLIENTS);
}

static void clients_leave(struct scene *scene) {
    for (size_t i = 0; i < CLIENTS; i++) {
        require_ok(shutdown(scene->clients[i], SHUT_WR));
    }
    STEP_UNTIL(scene->loop, scene->server.closes == CLIENTS);
    serve(scene->loop);
}

static void end(struct scene *scene) {
    gyre_loop_free(scene->loop);
    assert_int_equal(scene->server.closes, CLIENTS);
    for (size_t i = 0; i < CLIENTS; i++) {
        close(scene->clients[i]);
    }
}

static void a_drain_refuses_newcomers_tells_the_rest_and_waits(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, say_goodbye);
    gyre_listener_drain(scene.listener, GYRE_SEC(10));
    assert_int_equal(scene.told, 0);
    assert_int_equal(try_connect(&scene.address), -ECONNREFUSED);
    assert_int_equal(gyre_listener_fd(scene.listener), -EBADF);
    for (size_t i = 0; i < CLIENTS; i++) {
        expect_text(scene.loop, scene.clients[i], "bye");
        assert_int_equal(await_end(scene.loop, scene.clients[i]), 0);
    }
    assert_int_equal(scene.drained, 0);
    clients_leave(&scene);
    assert_int_equal(scene.server.reason, GYRE_CLOSE_DONE);
    assert_int_equal(scene.told, CLIENTS);
    assert_int_equal(scene.drained, 1);
    assert_false(gyre_loop_alive(scene.loop));
    end(&scene);
}

static void what_is_left_at_the_deadline_is_reset(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, NULL);
    scene.closes_when_drained = true;
    gyre_listener_drain(scene.listener, GYRE_SEC(10));
    require_ok(gyre_loop_advance(scene.loop, GYRE_SEC(10) - GYRE_MS(1)));
    assert_int_equal(scene.server.closes, 0);
    require_ok(gyre_loop_advance(scene.loop, GYRE_MS(1)));
    assert_int_equal(scene.drained, 1);
    assert_int_equal(scene.server.reason, GYRE_CLOSE_DRAIN_TIMEOUT);
    assert_int_equal(scene.server.error, -ETIMEDOUT);
    assert_int_equal(await_end(NULL, scene.clients[0]), -ECONNRESET);
    end(&scene);
}

static void a_drain_with_no_time_still_tells_each_connection(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, take_note);
    gyre_listener_drain(scene.listener, 0);
    serve(scene.loop);
    assert_int_equal(scene.told, CLIENTS);
    assert_int_equal(scene.drained, 1);
    end(&scene);
}

static void a_connection_that_is_closing_already_is_awaited_but_not_told(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, take_note);
    gyre_conn_close(scene.server.latest);
    gyre_listener_drain(scene.listener, GYRE_NEVER);
    serve(scene.loop);
    clients_leave(&scene);
    assert_int_equal(scene.told, CLIENTS - 1);
    assert_int_equal(scene.drained, 1);
    end(&scene);
}

static void another_drain_can_only_bring_the_end_closer(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, take_note);
    gyre_listener_drain(scene.listener, GYRE_NEVER);
    require_ok(gyre_loop_advance(scene.loop, GYRE_SEC(100)));
    gyre_listener_drain(scene.listener, GYRE_SEC(5));
    gyre_listener_drain(scene.listener, GYRE_SEC(50));
    require_ok(gyre_loop_advance(scene.loop, GYRE_SEC(100)));
    assert_int_equal(scene.drained_at, GYRE_SEC(105));
    gyre_listener_drain(scene.listener, 0);
    serve(scene.loop);
    assert_int_equal(scene.told, CLIENTS);
    assert_int_equal(scene.drained, 1);
    end(&scene);
}

static void with_no_connections_a_drain_ends_next_turn(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, take_note);
    clients_leave(&scene);
    gyre_listener_drain(scene.listener, GYRE_SEC(10));
    assert_int_equal(scene.drained, 0);
    require_ok(gyre_loop_step(scene.loop, 0));
    assert_int_equal(scene.drained, 1);
    assert_false(gyre_loop_alive(scene.loop));
    end(&scene);
}

static void a_drain_outlives_its_listener_silently(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, take_note);
    gyre_listener_drain(scene.listener, GYRE_SEC(10));
    gyre_listener_close(scene.listener);
    require_ok(gyre_loop_advance(scene.loop, GYRE_SEC(10)));
    assert_int_equal(scene.told, CLIENTS);
    assert_int_equal(scene.server.closes, CLIENTS);
    assert_int_equal(scene.drained, 0);
    end(&scene);
}

static void a_drain_spares_the_loops_other_connections(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, take_note);
    struct record other = {0};
    int client = client_of(gyre_listener_address(
        listen_on(scene.loop, "127.0.0.1:0", &other, (gyre_listen_options){0})));
    STEP_UNTIL(scene.loop, other.opens == 1);
    gyre_listener_drain(scene.listener, GYRE_SEC(1));
    require_ok(gyre_loop_advance(scene.loop, GYRE_SEC(2)));
    assert_int_equal(scene.drained, 1);
    assert_int_equal(other.closes, 0);
    end(&scene);
    close(client);
}

static void freeing_the_loop_cuts_a_drain_short(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene, take_note);
    gyre_listener_drain(scene.listener, GYRE_SEC(10));
    serve(scene.loop);
    end(&scene);
    assert_int_equal(scene.server.reason, GYRE_CLOSE_LOOP_FREED);
    assert_int_equal(scene.drained, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_drain_refuses_newcomers_tells_the_rest_and_waits),
        cmocka_unit_test(what_is_left_at_the_deadline_is_reset),
        cmocka_unit_test(a_drain_with_no_time_still_tells_each_connection),
        cmocka_unit_test(a_connection_that_is_closing_already_is_awaited_but_not_told),
        cmocka_unit_test(another_drain_can_only_bring_the_end_closer),
        cmocka_unit_test(with_no_connections_a_drain_ends_next_turn),
        cmocka_unit_test(a_drain_outlives_its_listener_silently),
        cmocka_unit_test(a_drain_spares_the_loops_other_connections),
        cmocka_unit_test(freeing_the_loop_cuts_a_drain_short),
    };
    return RUN_SUITE(tests);
}
