/* The PROXY filter on a connection. */
#include "conn/rig.h"
#include "filter/samples.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WITH_TLVS V2_TCP4("\0\x18") "\2\0\4name\1\0\2h2"

static bool has_peer(const gyre_conn *conn, const char *expected) {
    gyre_address address;
    char text[GYRE_ADDRESS_TEXT_SIZE];
    require_ok(gyre_conn_peer_address(&address, conn));
    return strcmp(gyre_address_format(text, &address), expected) == 0;
}

/* A rig, and what its callbacks saw. The rig comes first, as its callbacks take it for the context.
 */
struct client {
    struct rig rig;
    char peer_when_ready[GYRE_ADDRESS_TEXT_SIZE];
    char failure[200];
    char tlv_at_close[16];
};

static struct client *client_of(const gyre_conn *conn) {
    return gyre_conn_context(conn);
}

static void note_ready(gyre_conn *conn) {
    gyre_address address;
    require_ok(gyre_conn_peer_address(&address, conn));
    require(!client_of(conn)->peer_when_ready[0]);
    gyre_address_format(client_of(conn)->peer_when_ready, &address);
}

static void note_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    struct client *client = client_of(conn);
    const char *failure = gyre_conn_failure(conn);
    (void)snprintf(client->failure, sizeof client->failure, "%s", failure ? failure : "");
    const void *value;
    size_t len;
    if (gyre_proxy_tlv(&value, &len, conn, 0x02) == 0) {
        memcpy(client->tlv_at_close, value, lesser(len, sizeof client->tlv_at_close - 1));
    }
    client->rig.closes++;
    client->rig.reason = reason;
    client->rig.error = error;
    client->rig.closed_at = gyre_loop_now(gyre_conn_loop(conn));
}

static void join(struct client *client, gyre_loop *loop, void **state) {
    *client = (struct client){0};
    join_rig(&client->rig, loop, transport_of(state),
             (gyre_conn_options){
                 .filters = {gyre_proxy_filter()},
                 .on_ready = note_ready,
                 .on_data = echo,
                 .on_close = note_close,
             });
}

static struct rig *open_client(struct client *client, void **state) {
    join(client, new_loop(GYRE_CLOCK_VIRTUAL), state);
    pass(&client->rig, 0);
    return &client->rig;
}

static void send_bytes(const struct rig *rig, const void *bytes, size_t len) {
    require(send(rig->peer.fd, bytes, len, MSG_NOSIGNAL) == (ssize_t)len);
}

/* The peer sends the bytes, and the loop receives them. */
static void deliver(const struct rig *rig, const void *bytes, size_t len) {
    uint64_t total = stats_of(rig->loop).bytes_received + len;
    send_bytes(rig, bytes, len);
    STEP_UNTIL(rig->loop, stats_of(rig->loop).bytes_received == total);
    pass(rig, 0);
}

static void expect_clean_end(struct rig *rig) {
    peer_shutdown(&rig->peer);
    expect_close(rig, GYRE_CLOSE_DONE, 0);
    assert_int_equal(rig->consumed, rig->peer.sent);
    expect_whole_stream(rig);
}

static void expect_failure(struct client *client, int error, const char *cause) {
    struct rig *rig = &client->rig;
    STEP_UNTIL(rig->loop, peer_reaches_end(&rig->peer));
    (void)shutdown(rig->peer.fd, SHUT_WR);
    expect_close(rig, GYRE_CLOSE_FILTER, error);
    assert_non_null(strstr(client->failure, cause));
    assert_string_equal(client->peer_when_ready, "");
    assert_int_equal((size_t)rig->offers + rig->peer.received, 0);
}

static void header_may_be_split_anywhere_and_share_a_packet_with_data(void **state) {
    const struct sample samples[] = {SAMPLE(V1_TCP4), SAMPLE(WITH_TLVS)};
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    for (const struct sample *sample = samples; sample < samples + COUNT_OF(samples); sample++) {
        char packet[100];
        memcpy(mempcpy(packet, sample->bytes, sample->len), stream_at(0), 10);
        for (size_t cut = 0; cut < sample->len + 10; cut++) {
            struct client client;
            join(&client, loop, state);
            deliver(&client.rig, packet, cut);
            assert_int_equal(client.peer_when_ready[0] != '\0', cut >= sample->len);
            deliver(&client.rig, packet + cut, sample->len + 10 - cut);
            client.rig.peer.sent = 10;
            expect_clean_end(&client.rig);
            assert_string_equal(client.peer_when_ready, "192.0.2.1:4321");
            peer_close(&client.rig.peer);
        }
    }
    gyre_loop_free(loop);
}

static void both_addresses_are_replaced(void **state) {
    struct client client;
    struct rig *rig = open_client(&client, state);
    assert_false(has_peer(rig->conn, "192.0.2.1:4321"));
    deliver(rig, V1_TCP4, strlen(V1_TCP4));
    assert_true(has_peer(rig->conn, "192.0.2.1:4321"));
    gyre_address local;
    char text[GYRE_ADDRESS_TEXT_SIZE];
    require_ok(gyre_conn_local_address(&local, rig->conn));
    assert_string_equal(gyre_address_format(text, &local), "192.0.2.2:80");
    close_rig(rig);
}

static void local_and_unknown_keep_the_real_addresses(void **state) {
    const struct sample samples[] = {SAMPLE("PROXY UNKNOWN\r\n"), SAMPLE(V2_LOCAL)};
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        struct client client;
        struct rig *rig = open_client(&client, state);
        gyre_address real;
        char text[GYRE_ADDRESS_TEXT_SIZE];
        require_ok(gyre_conn_peer_address(&real, rig->conn));
        deliver(rig, samples[i].bytes, samples[i].len);
        assert_string_equal(client.peer_when_ready, gyre_address_format(text, &real));
        expect_clean_end(rig);
        close_rig(rig);
    }
}

static void tlvs_outlive_the_input_and_last_through_on_close(void **state) {
    struct client client;
    struct rig *rig = open_client(&client, state);
    const void *value;
    size_t len;
    assert_int_equal(gyre_proxy_tlv(&value, &len, rig->conn, 0x01), -ENOENT);
    deliver(rig, WITH_TLVS, sizeof WITH_TLVS - 1);
    feed(rig, 20 * KIB);
    require_ok(gyre_proxy_tlv(&value, &len, rig->conn, 0x01));
    assert_int_equal(len, 2);
    assert_memory_equal(value, "h2", 2);
    assert_int_equal(gyre_proxy_tlv(&value, &len, rig->conn, 0x05), -ENOENT);
    close_rig(rig);
    assert_string_equal(client.tlv_at_close, "name");
}

static void connection_without_the_filter_has_no_tlvs(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    const void *value;
    size_t len;
    assert_int_equal(gyre_proxy_tlv(&value, &len, rig.conn, 0x01), -ENOENT);
    close_rig(&rig);
}

static void greeting_waits_for_the_header(void **state) {
    struct client client;
    struct rig *rig = open_client(&client, state);
    write_stream(rig, 100);
    deliver(rig, V1_TCP4, 10);
    assert_int_equal(peer_receive(&rig->peer, 100), 0);
    deliver(rig, &V1_TCP4[10], strlen(V1_TCP4) - 10);
    expect_clean_end(rig);
    close_rig(rig);
}

static void client_without_a_header_gets_nothing_not_even_a_greeting(void **state) {
    struct client client;
    struct rig *rig = open_client(&client, state);
    write_stream(rig, 100);
    send_bytes(rig, "G", 1);
    expect_failure(&client, -EPROTO, "no PROXY header");
    close_rig(rig);
}

static void oversized_header_is_refused_without_waiting_for_it(void **state) {
    struct client client;
    struct rig *rig = open_client(&client, state);
    send_bytes(rig, V2 "\x21\x11\xff\xff", 16);
    expect_failure(&client, -EMSGSIZE, "16 KiB");
    close_rig(rig);
}

static void eof_before_the_end_of_the_header_is_a_failure(void **state) {
    for (size_t len = 0; len <= 10; len += 10) {
        struct client client;
        struct rig *rig = open_client(&client, state);
        deliver(rig, V1_TCP4, len);
        peer_shutdown(&rig->peer);
        expect_failure(&client, -EPROTO, len > 0 ? "in the middle" : "without sending");
        close_rig(rig);
    }
}

static void trickling_does_not_renew_the_handshake_timeout(void **state) {
    struct client client;
    struct rig *rig = open_client(&client, state);
    for (size_t i = 0; i < 9; i++) {
        pass(rig, GYRE_SEC(1));
        deliver(rig, &V1_TCP4[i], 1);
    }
    assert_int_equal(rig->closes, 0);
    pass(rig, GYRE_MS(1200));
    assert_int_equal(rig->closes, 1);
    expect_close(rig, GYRE_CLOSE_HANDSHAKE_TIMEOUT, -ETIMEDOUT);
    close_rig(rig);
}

static void header_ends_the_handshake_timeout(void **state) {
    struct client client;
    struct rig *rig = open_client(&client, state);
    deliver(rig, V1_TCP4, strlen(V1_TCP4));
    pass(rig, GYRE_SEC(100));
    expect_clean_end(rig);
    close_rig(rig);
}

enum {
    CROWD = 300,
    GOOD = 0,
    BAD,
    STALLED,
    KINDS,
};

/* Every header arrives in two pieces, among those of all the others. */
static void send_headers(struct client *clients) {
    uint64_t seed = test_seed();
    size_t cuts[CROWD];
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < CROWD; i++) {
            char line[64];
            size_t len = (size_t)snprintf(line, sizeof line, "PROXY TCP4 192.0.2.1 0.0.0.0 %d 1%s",
                                          i, i % KINDS == BAD ? "\n" : "\r\n");
            if (round == 0) {
                cuts[i] = (size_t)random_below(&seed, len);
                send_bytes(&clients[i].rig, line, cuts[i]);
            } else if (i % KINDS != STALLED) {
                send_bytes(&clients[i].rig, line + cuts[i], len - cuts[i]);
                peer_send(&clients[i].rig.peer, KIB);
            }
        }
        pass(&clients[0].rig, 0);
    }
}

static void each_in_a_crowd_gets_its_own_address_and_fate(void **state) {
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct client *clients = calloc(CROWD, sizeof *clients);
    require(clients);
    for (int i = 0; i < CROWD; i++) {
        join(&clients[i], loop, state);
    }
    send_headers(clients);
    for (int i = 0; i < CROWD; i += KINDS) {
        char expected[32];
        (void)snprintf(expected, sizeof expected, "192.0.2.1:%d", i);
        expect_clean_end(&clients[i + GOOD].rig);
        assert_string_equal(clients[i + GOOD].peer_when_ready, expected);
        expect_failure(&clients[i + BAD], -EPROTO, "CRLF");
    }
    pass(&clients[0].rig, GYRE_SEC(11));
    for (int i = STALLED; i < CROWD; i += KINDS) {
        expect_close(&clients[i].rig, GYRE_CLOSE_HANDSHAKE_TIMEOUT, -ETIMEDOUT);
    }
    gyre_loop_free(loop);
    for (int i = 0; i < CROWD; i++) {
        peer_close(&clients[i].rig.peer);
    }
    free(clients);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(header_may_be_split_anywhere_and_share_a_packet_with_data),
        OVER_BOTH(both_addresses_are_replaced),
        OVER_BOTH(local_and_unknown_keep_the_real_addresses),
        OVER(TCP, tlvs_outlive_the_input_and_last_through_on_close),
        OVER(TCP, connection_without_the_filter_has_no_tlvs),
        OVER_BOTH(greeting_waits_for_the_header),
        OVER_BOTH(client_without_a_header_gets_nothing_not_even_a_greeting),
        OVER(TCP, oversized_header_is_refused_without_waiting_for_it),
        OVER_BOTH(eof_before_the_end_of_the_header_is_a_failure),
        OVER(TCP, trickling_does_not_renew_the_handshake_timeout),
        OVER(TCP, header_ends_the_handshake_timeout),
        OVER_BOTH(each_in_a_crowd_gets_its_own_address_and_fate),
    };
    return RUN_SUITE(tests);
}
