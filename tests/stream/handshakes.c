/* The order of handshakes, and a timeout that counts only the peer's turns. */
#include "stream/many.h"

#include <errno.h>
#include <unistd.h>

/* ---- A filter with two steps, as TLS has: a costly one that it answers, and a free one ---- */

static int costly_steps;

static void await_hello(gyre_layer *layer) {
    (void)layer;
}

static size_t shake(gyre_layer *layer, const void *bytes, size_t len) {
    (void)bytes;
    (void)len;
    if (!layer->state) {
        real_sleep(GYRE_MS(1));
        costly_steps++;
        layer->state = layer;
        gyre_layer_send(layer, stream_at(0), 1);
    } else {
        gyre_layer_step_aside(layer);
    }
    return 1;
}

static const gyre_filter two_steps = {.on_start = await_hello, .on_input = shake};

static void note_ready(gyre_conn *conn) {
    rig_of(conn)->readies++;
}

static gyre_conn_options shaking(gyre_ns timeout) {
    costly_steps = 0;
    return (gyre_conn_options){
        .filters = {&two_steps}, .on_ready = note_ready, .handshake_timeout = timeout};
}

/* Returns whether the handshake is over. */
static bool answer_promptly(struct rig *rig) {
    peer_send(&rig->peer, peer_receive(&rig->peer, 1));
    return rig->readies > 0;
}

/* ---- Order ---- */

static void a_handshake_that_was_answered_goes_before_new_ones(void **state) {
    static struct rig rigs[100];
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(0), state, shaking(0));
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        peer_send(&rigs[i].peer, 1);
    }
    for (int turns = 0, done = 0; done < (int)COUNT_OF(rigs); turns++) {
        require(turns < 1000);
        require_ok(gyre_loop_step(rigs->loop, 0));
        done = 0;
        for (size_t i = 0; i < COUNT_OF(rigs); i++) {
            done += answer_promptly(&rigs[i]);
        }
        assert_in_range(costly_steps - done, 0, 10);
    }
    close_rigs(rigs, COUNT_OF(rigs));
}

/* Three clients come for each that can be served. Strictly in order, all would soon be served just
 * as they give up. */
static void under_lasting_overload_some_new_clients_are_still_served_promptly(void **state) {
    static struct rig rigs[300];
    const size_t turns = COUNT_OF(rigs) / 3;
    const size_t patience = 10; /* in turns */
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(0), state, shaking(0));
    size_t prompt = 0;
    for (size_t turn = 0; turn < turns; turn++) {
        for (size_t i = 3 * turn; i < 3 * turn + 3; i++) {
            peer_send(&rigs[i].peer, 1);
        }
        require_ok(gyre_loop_step(rigs->loop, 0));
        for (size_t i = 0; i < 3 * turn + 3; i++) {
            bool is_answered = peer_receive(&rigs[i].peer, 1) == 1;
            prompt += is_answered && turn >= turns / 2 && turn - i / 3 < patience;
        }
    }
    assert_in_range(prompt, turns / 5, turns);
    for (size_t i = 0; i < turns / 3; i++) { /* nor do the first wait for ever */
        assert_int_equal(rigs[i].peer.received, 1);
    }
    close_rigs(rigs, COUNT_OF(rigs));
}

static void refill(gyre_conn *conn) {
    lend_stream(rig_of(conn), MIB);
}

static void handshakes_get_their_time_in_every_turn_beside_downloads(void **state) {
    static struct rig downloads[200];
    static struct rig rigs[20];
    static char bytes[1024 * 1024];
    join_rigs(downloads, COUNT_OF(downloads), new_limited_loop(0), state,
              (gyre_conn_options){.on_drain = refill});
    join_rigs(rigs, COUNT_OF(rigs), downloads->loop, state, shaking(0));
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        peer_send(&rigs[i].peer, 1);
    }
    for (size_t i = 0; i < COUNT_OF(downloads); i++) {
        refill(downloads[i].conn);
    }
    for (int turns = 0; costly_steps < (int)COUNT_OF(rigs); turns++) {
        assert_in_range(turns, 0, 2 * COUNT_OF(rigs));
        require_ok(gyre_loop_step(rigs->loop, 0));
        for (size_t i = 0; i < COUNT_OF(downloads); i++) {
            (void)recv(downloads[i].peer.fd, bytes, sizeof bytes, MSG_DONTWAIT);
        }
    }
    close_rigs(downloads, COUNT_OF(downloads));
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        peer_close(&rigs[i].peer);
    }
}

/* ---- The timeout ---- */

static void the_peers_turns_add_up(void **state) {
    struct rig rig;
    open_rig(&rig, state, shaking(0));
    pass(&rig, GYRE_SEC(7));
    feed(&rig, 1);
    expect_close_at(&rig, GYRE_SEC(10), GYRE_CLOSE_HANDSHAKE_TIMEOUT);
    close_rig(&rig);
}

/* The line takes three times as long as the timeout. */
static void waiting_in_line_does_not_count(void **state) {
    static struct rig rigs[450];
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        join_rig(&rigs[i], loop, transport_of(state), shaking(GYRE_MS(150)));
        peer_send(&rigs[i].peer, 2);
    }
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        STEP_UNTIL(loop, rigs[i].readies + rigs[i].closes > 0);
        assert_int_equal(rigs[i].closes, 0);
    }
    close_rigs(rigs, COUNT_OF(rigs));
}

static void stall_while_the_hello_arrives(gyre_loop *loop, void *data) {
    (void)loop;
    peer_send(&((struct rig *)data)->peer, 1);
    real_sleep(GYRE_MS(600));
}

static void a_stall_of_the_loop_does_not_count(void **state) {
    struct rig rig;
    join_rig(&rig, new_loop(GYRE_CLOCK_MONOTONIC), transport_of(state), shaking(GYRE_MS(500)));
    require_ok(gyre_loop_step(rig.loop, 0));
    require_ok(gyre_loop_post(rig.loop, stall_while_the_hello_arrives, &rig));
    STEP_UNTIL(rig.loop, rig.closes > 0 || answer_promptly(&rig));
    assert_int_equal(rig.closes, 0);
    close_rig(&rig);
}

static void it_can_be_set_while_connecting(void **state) {
    gyre_address address;
    char text[GYRE_ADDRESS_TEXT_SIZE];
    int door = bound_socket(&address, transport_of(state));
    require_ok(listen(door, 1));
    struct rig rig = {.loop = new_loop(GYRE_CLOCK_VIRTUAL)};
    gyre_conn_options options = recorded(&rig, shaking(0));
    require_ok(gyre_connect(&rig.conn, rig.loop, gyre_address_format(text, &address), &options));
    gyre_conn_set_timeout(rig.conn, GYRE_TIMEOUT_HANDSHAKE, GYRE_SEC(1));
    STEP_UNTIL(rig.loop, rig.opens == 1);
    rig.peer.fd = accept(door, NULL, NULL);
    expect_close_at(&rig, GYRE_SEC(1), GYRE_CLOSE_HANDSHAKE_TIMEOUT);
    close_rig(&rig);
    close(door);
}

static size_t refuse(gyre_layer *layer, const void *bytes, size_t len) {
    (void)bytes;
    gyre_layer_fail(layer, -EPROTO, "refused");
    return len;
}

static void a_failed_handshake_resets_only_if_it_drops_output(void **state) {
    static const gyre_filter refuser = {.on_start = await_hello, .on_input = refuse};
    for (size_t greeting = 0; greeting <= 1; greeting++) {
        struct rig rig;
        open_rig(&rig, state, (gyre_conn_options){.filters = {&refuser}});
        write_stream(&rig, greeting);
        feed(&rig, 1);
        expect_peer_to_end_with(&rig, greeting ? ECONNRESET : 0);
        expect_close(&rig, GYRE_CLOSE_FILTER, -EPROTO);
        close_rig(&rig);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER(UNIX, a_handshake_that_was_answered_goes_before_new_ones),
        OVER(UNIX, under_lasting_overload_some_new_clients_are_still_served_promptly),
        OVER(UNIX, handshakes_get_their_time_in_every_turn_beside_downloads),
        OVER(UNIX, the_peers_turns_add_up),
        OVER(UNIX, waiting_in_line_does_not_count),
        OVER(UNIX, a_stall_of_the_loop_does_not_count),
        OVER_BOTH(it_can_be_set_while_connecting),
        OVER(TCP, a_failed_handshake_resets_only_if_it_drops_output),
    };
    return RUN_SUITE(tests);
}
