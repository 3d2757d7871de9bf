/* Both ends on one loop: the whole path from connect to close. */
#include "support/suite.h"

#include <stdio.h>
#include <unistd.h>

enum {
    TOTAL = 32 << 20,
    PIECE = 50000,
};

struct client {
    size_t sent, received;
    int closes;
    gyre_close_reason reason;
};

static unsigned char byte_at(size_t offset) {
    return (unsigned char)(offset % 251);
}

static size_t echo(gyre_conn *conn, const void *bytes, size_t len) {
    require_ok(gyre_conn_write(conn, bytes, len));
    return len;
}

static void upload(gyre_conn *conn) {
    struct client *client = gyre_conn_context(conn);
    while (client->sent < TOTAL && !gyre_conn_congested(conn)) {
        unsigned char piece[PIECE];
        size_t len = 0;
        while (len < PIECE && client->sent < TOTAL) {
            piece[len++] = byte_at(client->sent++);
        }
        require_ok(gyre_conn_write(conn, piece, len));
    }
    if (client->sent == TOTAL) {
        gyre_conn_shutdown(conn);
    }
}

static size_t check(gyre_conn *conn, const void *bytes, size_t len) {
    struct client *client = gyre_conn_context(conn);
    for (size_t i = 0; i < len; i++) {
        require(((const unsigned char *)bytes)[i] == byte_at(client->received++));
    }
    return len;
}

static void note_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)error;
    struct client *client = gyre_conn_context(conn);
    client->closes++;
    client->reason = reason;
}

static void round_trip(const char *address) {
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    gyre_listener *listener;
    require_ok(gyre_listen(&listener, loop, address, &(gyre_conn_options){.on_data = echo}, NULL));
    struct client client = {0};
    gyre_conn_options options = {
        .on_open = upload,
        .on_drain = upload,
        .on_data = check,
        .on_close = note_close,
        .context = &client,
    };
    char bound[GYRE_ADDRESS_TEXT_SIZE];
    gyre_address_format(bound, gyre_listener_address(listener));
    require_ok(gyre_connect(NULL, loop, bound, &options));
    STEP_UNTIL(loop, client.closes > 0);
    assert_int_equal(client.reason, GYRE_CLOSE_DONE);
    assert_int_equal(client.received, TOTAL);

    gyre_listener_close(listener);
    require_ok(gyre_loop_run(loop));
    gyre_loop_free(loop);
    assert_int_equal(client.closes, 1);
}

static void a_stream_comes_back_whole_over_ipv4(void **state) {
    (void)state;
    round_trip("127.0.0.1:0");
}

static void a_stream_comes_back_whole_over_a_unix_socket(void **state) {
    (void)state;
    char address[GYRE_ADDRESS_TEXT_SIZE];
    (void)snprintf(address, sizeof address, "unix:@gyre-round-trip-%d", getpid());
    round_trip(address);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_comes_back_whole_over_ipv4),
        cmocka_unit_test(a_stream_comes_back_whole_over_a_unix_socket),
    };
    return RUN_SUITE(tests);
}
