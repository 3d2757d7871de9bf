/* Many handshakes at once. Each is made to cost at least COST, so that a turn's budget of 1 ms is a
 * count, which a slow machine can only lower. */
#include "tls/ends.h"

#include <errno.h>
#include <string.h>

#define COST GYRE_US(500)

enum {
    CROWD = 100,
    MOST_A_TURN = 2 + GYRE_MS(1) / COST,
};

static struct end crowd[CROWD];
static struct remote remotes[CROWD];
static size_t begun;

static void slow_down(const SSL *ssl, int event, int value) {
    (void)ssl;
    (void)value;
    if (event == SSL_CB_HANDSHAKE_START) {
        begun++;
        real_sleep(COST);
    }
}

static int make_slow(SSL_CTX *ssl_ctx, void *context) {
    SSL_CTX_set_info_callback(ssl_ctx, slow_down);
    return use_x25519(ssl_ctx, context);
}

static uint64_t turns_of(const gyre_loop *loop) {
    gyre_stats stats;
    gyre_loop_stats(&stats, loop);
    return stats.turns;
}

/* Every turn also echoes for a client that was there before. */
static void weather(gyre_tls *tls, bool as_client) {
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    const gyre_conn_options options = {.on_data = end_echo, .handshake_timeout = GYRE_NEVER};
    struct end regular;
    struct remote its_peer;
    remote_open(&its_peer, adopt_end(&regular, loop, tls, options), as_client, TLS1_3_VERSION);
    EXCHANGE_UNTIL(loop, &its_peer, regular.readies > 0 && SSL_is_init_finished(its_peer.ssl));

    begun = 0;
    for (size_t i = 0; i < CROWD; i++) {
        remote_open(&remotes[i], adopt_end(&crowd[i], loop, tls, options), as_client,
                    TLS1_3_VERSION);
        remote_write(&remotes[i], NULL, 0);
        remote_send(&remotes[i], SIZE_MAX);
    }
    uint64_t first_turn = turns_of(loop);
    size_t asked = 0;
    while (begun < CROWD) {
        size_t before = begun;
        remote_write(&its_peer, "x", 1);
        remote_send(&its_peer, SIZE_MAX);
        asked++;
        require_ok(gyre_loop_step(loop, GYRE_SEC(1)));
        assert_in_range(begun - before, 0, MOST_A_TURN);
        assert_in_range(asked - regular.received, 0, 3);
    }
    /* Those in line are not polled: nearly every turn served one. */
    assert_in_range(turns_of(loop) - first_turn, 1, CROWD + 10);

    for (size_t i = 0; i < CROWD; i++) {
        EXCHANGE_UNTIL(loop, &remotes[i], crowd[i].readies > 0);
    }
    require_ok(gyre_loop_step(loop, 0));
    first_turn = turns_of(loop);
    for (gyre_ns until = real_now() + GYRE_MS(20); real_now() < until;) {
        require_ok(gyre_loop_step(loop, GYRE_MS(20)));
    }
    assert_in_range(turns_of(loop) - first_turn, 1, 10);

    gyre_loop_free(loop);
    gyre_tls_free(tls);
    remote_close(&its_peer);
    for (size_t i = 0; i < CROWD; i++) {
        remote_close(&remotes[i]);
    }
}

static void a_storm_of_clients_neither_delays_the_established_nor_spins(void **state) {
    (void)state;
    weather(new_server((gyre_tls_options){.configure = make_slow}), false);
}

static void a_storm_of_our_own_calls_neither_delays_the_established_nor_spins(void **state) {
    (void)state;
    weather(new_client((gyre_tls_options){.name = "localhost", .configure = make_slow}), true);
}

static void a_client_that_has_hung_up_costs_no_handshake(void **state) {
    (void)state;
    gyre_tls *tls = new_server((gyre_tls_options){.configure = make_slow});
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    begun = 0;
    for (size_t i = 0; i < CROWD; i++) {
        remote_open(&remotes[i], adopt_end(&crowd[i], loop, tls, (gyre_conn_options){0}), false,
                    TLS1_3_VERSION);
        remote_write(&remotes[i], NULL, 0);
        remote_send(&remotes[i], SIZE_MAX);
        remote_close(&remotes[i]);
    }
    for (size_t i = 0; i < CROWD; i++) {
        expect_failure(loop, &crowd[i], -ECONNABORTED, "closed during the TLS handshake");
    }
    assert_int_equal(begun, 0);
    gyre_loop_free(loop);
    gyre_tls_free(tls);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_storm_of_clients_neither_delays_the_established_nor_spins),
        cmocka_unit_test(a_storm_of_our_own_calls_neither_delays_the_established_nor_spins),
        cmocka_unit_test(a_client_that_has_hung_up_costs_no_handshake),
    };
    return RUN_SUITE(tests);
}
