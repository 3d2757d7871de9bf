/* Moves in a crowd, on real threads. A group serves plain and TLS clients under shared bandwidth
 * limits and max_connections, and moves each connection at random from every kind of callback.
 * However the group ends:
 *
 * - What arrives is a prefix of what was written, and a clean end means a whole stream.
 * - on_close, each receipt and each release run exactly once.
 * - A drain that has time loses nothing, and the limits hold.
 *
 * GYRE_SEED chooses the moves and sizes, but the threads' timing differs from run to run. */
#include "crowd/migration.h"
#include "pipeline/tls.h"

#include <string.h>

enum {
    CLIENTS = 96,
    STAYERS = MAX_CONNECTIONS - 2, /* keep half their request back until the drain has begun */
    LARGEST_REQUEST = 60 * 1000,
};

struct client {
    gyre_conn *conn;
    size_t size, sent, received;
    bool stays;
};

static struct server server;
static struct client clients[CLIENTS];
static gyre_loop *loop;
static uint64_t dice;
static size_t closes, whole_replies;

/* ---- The clients ---- */

static void send_more(gyre_conn *conn, void *data) {
    struct client *client = data;
    size_t end = client->stays ? client->size / 2 : client->size;
    size_t len = lesser(end - client->sent, 1 + random_below(&dice, client->size));
    require_ok(gyre_conn_write(conn, stream_at(client->sent), len));
    client->sent += len;
    if (client->sent == client->size) {
        gyre_conn_shutdown(conn);
    } else if (client->sent < end) {
        gyre_ns delay = (gyre_ns)random_below(&dice, (uint64_t)GYRE_MS(5));
        require_ok(gyre_conn_call_after(conn, delay, send_more, client, NULL));
    }
}

static size_t on_data(gyre_conn *conn, const void *bytes, size_t len) {
    struct client *client = gyre_conn_data(conn);
    require(memcmp(bytes, stream_at(client->received), len) == 0);
    client->received += len;
    return len;
}

static void on_eof(gyre_conn *conn) {
    const struct client *client = gyre_conn_data(conn);
    require(client->received == GAIN * client->size && !gyre_conn_failure(conn));
    whole_replies++;
}

static void on_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)reason, (void)error;
    ((struct client *)gyre_conn_data(conn))->conn = NULL;
    closes++;
}

static void start_client(size_t index) {
    struct client *client = &clients[index];
    const gyre_conn_options options = {
        .on_data = on_data,
        .on_eof = on_eof,
        .on_close = on_close,
        .filters = {index % 2 == 1 && tls_is_built ? tls_filter(true) : NULL},
        .handshake_timeout = GYRE_NEVER,
    };
    *client = (struct client){
        .size = 1 + random_below(&dice, index % 3 == 0 ? 100 : LARGEST_REQUEST),
        .stays = index < STAYERS,
    };
    require_ok(gyre_connect(&client->conn, loop, server.addresses[index % 2], &options));
    gyre_conn_set_data(client->conn, client);
    send_more(client->conn, client);
}

static void let_stayers_finish(void) {
    for (struct client *client = clients; client < clients + STAYERS; client++) {
        require(client->conn);
        (void)gyre_conn_call_cancel(client->conn, send_more, client);
        client->stays = false;
        send_more(client->conn, client);
    }
}

/* ---- The tests ---- */

static void serve_until(size_t accepted) {
    loop = new_loop(GYRE_CLOCK_MONOTONIC);
    closes = whole_replies = 0;
    server_start(&server, random_next(&dice));
    for (size_t i = 0; i < CLIENTS; i++) {
        start_client(i);
    }
    STEP_UNTIL(loop, count_of(&server.opens) >= accepted);
}

static void drain(gyre_ns timeout) {
    add(&server.drains, 1);
    gyre_group_drain(server.group, timeout);
}

static void clear_up(void) {
    require_ok(gyre_group_join(server.group));
    server_free(&server);
    assert_int_equal(count_of(&server.closes), count_of(&server.opens));
    STEP_UNTIL(loop, closes == CLIENTS);
    gyre_loop_free(loop);
    tls_forget();
}

static void a_drain_in_the_midst_of_moves_loses_nothing(void **state) {
    (void)state;
    gyre_ns began = real_now();
    serve_until(CLIENTS);
    drain(GYRE_NEVER);
    STEP_UNTIL(loop, count_of(&server.notices) >= STAYERS);
    let_stayers_finish();
    STEP_UNTIL(loop, closes == CLIENTS);
    clear_up();
    size_t ms = (size_t)((real_now() - began) / GYRE_MS(1)) + 10;
    assert_int_equal(whole_replies, CLIENTS);
    assert_int_equal(count_of(&server.bad_closes), 0);
    assert_int_equal(count_of(&server.drained), LOOPS + 1);
    assert_in_range(count_of(&server.bytes_sent), 1, BURST + RATE / 1000 * ms);
    assert_in_range(count_of(&server.bytes_received), 1, BURST + RATE / GAIN / 1000 * ms);
    size_t moves = 0;
    for (size_t i = 0; i < MOMENTS; i++) {
        moves += count_of(&server.moves[i]);
    }
    print_message("%zu moves: %zu in handshakes, %zu in on_data, %zu in on_drain\n", moves,
                  count_of(&server.moves[IN_HANDSHAKE]), count_of(&server.moves[IN_ON_DATA]),
                  count_of(&server.moves[IN_ON_DRAIN]));
    assert_true(moves > CLIENTS);
}

static void a_drain_that_runs_out_resets_those_on_their_way_too(void **state) {
    (void)state;
    serve_until(CLIENTS / 2);
    drain(GYRE_MS(2));
    clear_up();
    assert_true(count_of(&server.bad_closes) > 0);
}

static void loops_may_end_one_by_one_in_the_midst_of_moves(void **state) {
    (void)state;
    for (size_t first = 0; first < LOOPS; first++) {
        serve_until(CLIENTS / 3);
        for (size_t i = 0; i < LOOPS; i++) {
            gyre_loop_stop(gyre_group_loop(server.group, (first + i) % LOOPS));
            gyre_ns until = real_now() + (gyre_ns)random_below(&dice, (uint64_t)GYRE_MS(10));
            STEP_UNTIL(loop, real_now() >= until);
        }
        clear_up();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_drain_in_the_midst_of_moves_loses_nothing),
        cmocka_unit_test(a_drain_that_runs_out_resets_those_on_their_way_too),
        cmocka_unit_test(loops_may_end_one_by_one_in_the_midst_of_moves),
    };
    dice = test_seed();
    return RUN_SUITE(tests);
}
