/* Connections together: a stalled loop, a small pool of buffers, and a proxy. */
#include "conn/rig.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    CLIENTS = 2000,
    SENDERS = 200,
};

static struct rig rigs[CLIENTS];

static void close_rigs(gyre_loop *loop, size_t count) {
    gyre_loop_free(loop);
    for (size_t i = 0; i < count; i++) {
        rigs[i].loop = NULL;
        close_rig(&rigs[i]);
    }
}

/* ---- A stalled loop ---- */

static void allow_descriptors(rlim_t count) {
    struct rlimit limit;
    require_ok(getrlimit(RLIMIT_NOFILE, &limit));
    if (limit.rlim_max < count) {
        skip();
    }
    limit.rlim_cur = limit.rlim_max;
    require_ok(setrlimit(RLIMIT_NOFILE, &limit));
}

/* A sender may expire later, for a silence of its own, but never with its byte unserved. */
static void a_stall_of_the_loop_costs_only_the_silent(void **state) {
    const gyre_ns idle = GYRE_MS(20);
    const size_t count = codec ? CLIENTS / 5 : CLIENTS; /* handshakes are slow */
    allow_descriptors(2 * count + 100);
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    for (size_t i = 0; i < count; i++) {
        join_rig(&rigs[i], loop, transport_of(state), (gyre_conn_options){0});
    }
    STEP_UNTIL(loop, rigs[count - 1].opens == 1);
    for (size_t i = 0; i < count; i++) {
        gyre_conn_set_timeout(rigs[i].conn, i % 4 < 2 ? GYRE_TIMEOUT_IDLE : GYRE_TIMEOUT_READ,
                              idle);
    }
    real_sleep(2 * idle);
    gyre_ns sent_at = real_now();
    for (size_t i = 1; i < count; i += 2) {
        require(peer_send(&rigs[i].peer, 1) == 1);
    }
    require_ok(gyre_loop_run(loop));
    for (size_t i = 0; i < count; i++) {
        expect_close(&rigs[i], i % 4 < 2 ? GYRE_CLOSE_IDLE_TIMEOUT : GYRE_CLOSE_READ_TIMEOUT,
                     -ETIMEDOUT);
        assert_int_equal(rigs[i].consumed, i % 2);
        assert_true(i % 2 == 0 || rigs[i].closed_at >= sent_at + idle);
    }
    close_rigs(loop, count);
}

/* The first turn starts more handshakes than the second can hear of. */
static void a_stall_of_the_loop_does_not_fail_answered_connects(void **state) {
    const size_t count = 1200;
    allow_descriptors(count + 100);
    gyre_address address;
    char text[GYRE_ADDRESS_TEXT_SIZE];
    int door = bound_socket(&address, transport_of(state));
    require_ok(listen(door, (int)count));
    gyre_address_format(text, &address);
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    for (size_t i = 0; i < count; i++) {
        rigs[i] = (struct rig){.peer.fd = -1};
        gyre_conn_options options = recorded(&rigs[i], (gyre_conn_options){0});
        require_ok(gyre_connect(&rigs[i].conn, loop, text, &options));
    }
    require_ok(gyre_loop_step(loop, 0));
    for (size_t i = count; i-- > 0;) {
        gyre_conn_set_timeout(rigs[i].conn, GYRE_TIMEOUT_CONNECT, 0);
    }
    for (size_t i = 0; i < count; i++) {
        STEP_UNTIL(loop, rigs[i].opens + rigs[i].closes > 0);
        require(rigs[i].closes == 0);
    }
    close_rigs(loop, count);
    close(door);
}

/* ---- A small pool ---- */

static void eight_buffers_serve_two_hundred_senders_some_of_them_paused(void **state) {
    const size_t each = 20 * KIB;
    gyre_loop *loop = new_loop_with((gyre_loop_options){
        .clock = GYRE_CLOCK_VIRTUAL, .receive_buffers = 8, .receive_buffer_size = 1024});
    for (size_t i = 0; i < SENDERS; i++) {
        join_rig(&rigs[i], loop, transport_of(state), (gyre_conn_options){0});
        rigs[i].consumed = rigs[i].peer.sent = i;
        require(peer_send(&rigs[i].peer, each) == each);
    }
    for (int turn = 0; turn < 20; turn++) {
        require_ok(gyre_loop_step(loop, 0));
    }
    for (size_t i = 0; i < SENDERS; i += 4) {
        gyre_conn_pause(rigs[i].conn);
    }
    for (size_t i = 0; i < SENDERS; i++) {
        STEP_UNTIL(loop, i % 4 == 0 || rigs[i].consumed == i + each);
    }
    expect_rest(loop);
    for (size_t i = 0; i < SENDERS; i += 4) {
        gyre_conn_resume(rigs[i].conn);
    }
    for (size_t i = 0; i < SENDERS; i++) {
        STEP_UNTIL(loop, rigs[i].consumed == i + each);
    }
    expect_rest(loop);
    close_rigs(loop, SENDERS);
}

static void a_flood_does_not_keep_the_pool_from_a_quiet_sender(void **state) {
    gyre_loop *loop = new_loop_with((gyre_loop_options){
        .clock = GYRE_CLOCK_VIRTUAL, .receive_buffers = 2, .receive_buffer_size = 256});
    for (size_t i = 0; i < 4; i++) {
        join_rig(&rigs[i], loop, transport_of(state), (gyre_conn_options){0});
    }
    for (int round = 0; round < 10; round++) {
        peer_send(&rigs[3].peer, 1);
        for (int turn = 0; turn < 20; turn++) {
            for (size_t i = 0; i < 3; i++) {
                peer_send(&rigs[i].peer, 4 * KIB);
            }
            require_ok(gyre_loop_step(loop, 0));
        }
        assert_int_equal(rigs[3].consumed, rigs[3].peer.sent);
    }
    close_rigs(loop, 4);
}

/* ---- A proxy between rigs[0] and rigs[1] ---- */

static size_t forward(gyre_conn *conn, const void *bytes, size_t len) {
    gyre_conn *other = gyre_conn_data(conn);
    size_t piece = lesser(len, 16 * KIB);
    require_ok(gyre_conn_write(other, bytes, piece));
    if (gyre_conn_congested(other)) {
        gyre_conn_pause(conn);
    }
    return piece;
}

static void resume_the_other(gyre_conn *conn) {
    gyre_conn_resume(gyre_conn_data(conn));
}

static gyre_loop *open_proxy(void **state) {
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    const gyre_conn_options options = {.on_data = forward, .on_drain = resume_the_other};
    join_rig(&rigs[0], loop, transport_of(state), options);
    join_rig(&rigs[1], loop, transport_of(state), options);
    gyre_conn_set_data(rigs[0].conn, rigs[1].conn);
    gyre_conn_set_data(rigs[1].conn, rigs[0].conn);
    return loop;
}

static void a_proxy_holds_little_for_a_sink_that_does_not_read(void **state) {
    gyre_loop *loop = open_proxy(state);
    struct peer *source = &rigs[0].peer;
    struct peer *sink = &rigs[1].peer;
    while (peer_send(source, MIB) > 0) {
        pass(&rigs[0], 0);
        assert_in_range(gyre_conn_output_size(rigs[1].conn), 0, (256 + 16) * KIB);
        assert_in_range(stats_of(loop).bytes_buffered, 0, (256 + 16) * KIB + 4 * MIB);
    }
    expect_rest(loop);
    STEP_UNTIL(loop, (peer_receive(sink, SIZE_MAX), sink->received == source->sent));
    close_rigs(loop, 2);
}

static void a_proxy_passes_an_upload_while_the_reply_is_backed_up(void **state) {
    const size_t total = 32 * MIB;
    gyre_loop *loop = open_proxy(state);
    struct peer *client = &rigs[0].peer;
    struct peer *upstream = &rigs[1].peer;
    STEP_UNTIL(loop, (peer_send(client, total - client->sent), peer_receive(upstream, SIZE_MAX),
                      peer_send(upstream, upstream->received - upstream->sent),
                      upstream->received == total));
    assert_true(gyre_conn_congested(rigs[0].conn));
    STEP_UNTIL(loop, (peer_send(upstream, total - upstream->sent), peer_receive(client, SIZE_MAX),
                      client->received == total));
    close_rigs(loop, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(a_stall_of_the_loop_costs_only_the_silent),
        OVER_BOTH(eight_buffers_serve_two_hundred_senders_some_of_them_paused),
        OVER(UNIX, a_flood_does_not_keep_the_pool_from_a_quiet_sender),
        OVER_BOTH(a_proxy_holds_little_for_a_sink_that_does_not_read),
        OVER_BOTH(a_proxy_passes_an_upload_while_the_reply_is_backed_up),
    };
    const struct CMUnitTest plain_tests[] = {
        OVER(TCP, a_stall_of_the_loop_does_not_fail_answered_connects),
    };
    return RUN_THROUGH_CODEC(tests, plain_tests);
}
