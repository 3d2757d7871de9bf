/* The whole path from connect to close, and what steady traffic costs. */
#include "conn/rig.h"

#include <stdio.h>
#include <unistd.h>

enum {
    TOTAL = 32 << 20,
    PIECE = 50000,
};

static _Atomic size_t allocations;
static _Atomic size_t bytes_allocated;

void *real_malloc(size_t size) __asm__("__real_malloc");
void *counted_malloc(size_t size) __asm__("__wrap_malloc");

void *counted_malloc(size_t size) {
    allocations++;
    bytes_allocated += size;
    return real_malloc(size);
}

static void upload(gyre_conn *conn) {
    struct rig *client = rig_of(conn);
    client->opens = 1;
    while (client->written < TOTAL && !gyre_conn_congested(conn)) {
        write_stream(client, lesser(PIECE, TOTAL - client->written));
    }
    if (client->written == TOTAL) {
        gyre_conn_shutdown(conn);
    }
}

/* Both ends are on one loop. */
static void converse(struct rig *client, void **state, gyre_conn_options options) {
    char address[GYRE_ADDRESS_TEXT_SIZE] = "127.0.0.1:0";
    if (transport_of(state) == UNIX) {
        (void)snprintf(address, sizeof address, "unix:@gyre-round-trip-%d", getpid());
    }
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct rig server = {0};
    gyre_conn_options serving = recorded(&server, (gyre_conn_options){.on_data = echo});
    gyre_listener *listener;
    require_ok(gyre_listen(&listener, loop, address, &serving, NULL));
    gyre_address_format(address, gyre_listener_address(listener));

    *client = (struct rig){.loop = loop, .peer = {.fd = -1, .is_server = true}};
    options = recorded(client, options);
    require_ok(gyre_connect(&client->conn, loop, address, &options));
    expect_close(client, GYRE_CLOSE_DONE, 0);
    gyre_listener_close(listener);
    require_ok(gyre_loop_run(loop));
    close_rig(client);
    assert_int_equal(server.closes, 1);
}

static void a_stream_comes_back_whole(void **state) {
    struct rig client;
    converse(&client, state, (gyre_conn_options){.on_open = upload, .on_drain = upload});
    assert_int_equal(client.consumed, TOTAL);
}

static void send_a_byte(gyre_conn *conn) {
    rig_of(conn)->opens++;
    write_stream(rig_of(conn), 1);
}

static size_t answer_with_the_rest(gyre_conn *conn, const void *bytes, size_t len) {
    struct rig *client = rig_of(conn);
    write_stream(client, TOTAL - client->written);
    gyre_conn_shutdown(conn);
    return take_all(conn, bytes, len);
}

/* The server throttles, so if the client did too, each would wait for the other. */
static void an_outgoing_connection_is_never_throttled(void **state) {
    struct rig client;
    converse(&client, state,
             (gyre_conn_options){.on_open = send_a_byte, .on_data = answer_with_the_rest});
    assert_int_equal(client.consumed, TOTAL);
}

static void a_steady_echo_allocates_nothing_and_holds_nothing(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = echo, .idle_timeout = GYRE_SEC(10)});
    for (int round = 0; round < 100; round++) {
        allocations = 0;
        feed(&rig, 1000);
        STEP_UNTIL(rig.loop,
                   (peer_receive(&rig.peer, SIZE_MAX), rig.peer.received == rig.peer.sent));
        pass(&rig, GYRE_SEC(1));
        /* The first round makes the buffers that are then reused, one of them for a TLS ticket. */
        assert_in_range(allocations, 0, round == 0 ? 3 : 0);
        assert_int_equal(stats_of(rig.loop).bytes_buffered, 0);
    }
    close_rig(&rig);
}

static void a_short_line_to_a_crowd_takes_little_memory(void **state) {
    static struct rig crowd[400];
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    for (size_t i = 0; i < COUNT_OF(crowd); i++) {
        join_rig(&crowd[i], loop, transport_of(state), (gyre_conn_options){0});
    }
    size_t before = bytes_allocated;
    for (size_t i = 0; i < COUNT_OF(crowd); i++) {
        write_stream(&crowd[i], 20);
    }
    assert_true(bytes_allocated - before < 5 * MIB);
    require_ok(gyre_loop_advance(loop, 0));
    gyre_loop_free(loop);
    for (size_t i = 0; i < COUNT_OF(crowd); i++) {
        assert_int_equal(peer_receive(&crowd[i].peer, KIB), 20);
        peer_close(&crowd[i].peer);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(a_stream_comes_back_whole),
        OVER(UNIX, an_outgoing_connection_is_never_throttled),
        OVER(TCP, a_steady_echo_allocates_nothing_and_holds_nothing),
        OVER(UNIX, a_short_line_to_a_crowd_takes_little_memory),
    };
    choose_codec();
    return RUN_SUITE(tests);
}
