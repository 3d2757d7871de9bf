/* What is particular to filters: readiness, stacking, a switch in mid-stream, failure and the
 * budget of handshakes. That a filter keeps the other promises is shown by tests/conn. */
#include "stream/many.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    REMEMBERED = 100
};

static struct {
    int starts, stops, readies;
    gyre_ns handshake_cost;
    char failure[100];
    struct rig *order[REMEMBERED];
} seen;

/* ---- A filter that greets with its name, awaits '!', swaps letters' case, and parts with '.'.
 * A '?' from the peer is answered with a long reply and a '%' with a short one; '#' is a failure.
 * ---- */

static void greet(gyre_layer *layer) {
    seen.starts++;
    gyre_layer_send(layer, layer->filter->name, strlen(layer->filter->name));
}

static unsigned char swapped(unsigned char byte) {
    return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z' ? byte ^ 0x20 : byte;
}

static size_t swap_input(gyre_layer *layer, const void *bytes, size_t len) {
    (void)len;
    unsigned char byte = swapped(*(const unsigned char *)bytes);
    if (byte == '#') {
        gyre_layer_send(layer, "alert", layer->state ? 0 : 5);
        gyre_layer_fail(layer, -EBADMSG, "bad\r\nbyte");
    } else if (!layer->state) {
        real_sleep(seen.handshake_cost);
        layer->state = layer;
        gyre_layer_ready(layer);
    } else if (byte == '?') {
        gyre_layer_send(layer, stream_at(0), 4 * KIB);
    } else if (byte == '%') {
        gyre_layer_send(layer, "ticket", 6);
    } else if (byte == '.') {
        gyre_layer_end_input(layer, true);
    } else {
        gyre_layer_deliver(layer, &byte, 1);
    }
    return 1;
}

static void swap_output(gyre_layer *layer, const void *bytes, size_t len) {
    for (size_t i = 0; i < len; i++) {
        gyre_layer_send(layer, &(unsigned char){swapped(((const unsigned char *)bytes)[i])}, 1);
    }
}

static void doubt(gyre_layer *layer, size_t left) {
    (void)left;
    gyre_layer_end_input(layer, false);
}

static void part(gyre_layer *layer) {
    gyre_layer_send(layer, ".", 1);
}

static void note_stop(gyre_layer *layer) {
    require(((struct rig *)gyre_conn_context(layer->conn))->closes == 1);
    const char *failure = gyre_conn_failure(layer->conn);
    strncpy(seen.failure, failure ? failure : "", sizeof seen.failure - 1);
    seen.stops++;
}

static const gyre_filter swap = {
    .name = "swap",
    NULL,
    greet,
    swap_input,
    doubt,
    swap_output,
    part,
    note_stop,
};

/* ---- A filter that takes a line off the front ---- */

static void await_line(gyre_layer *layer) {
    (void)layer;
}

static size_t take_line(gyre_layer *layer, const void *bytes, size_t len) {
    const char *end = memchr(bytes, '\n', len);
    if (!end) {
        return 0;
    }
    gyre_address peer;
    require_ok(gyre_address_parse(&peer, "127.0.0.9:9"));
    require_ok(gyre_layer_set_addresses(layer, &peer, &peer));
    gyre_layer_step_aside(layer);
    return (size_t)(end - (const char *)bytes) + 1;
}

static const gyre_filter line = {.name = "line", .on_start = await_line, .on_input = take_line};

/* ---- The user, who echoes, and switches the filter on after a '+' or a '$' ---- */

static size_t repeat(gyre_conn *conn, const void *bytes, size_t len) {
    (void)len;
    rig_of(conn)->consumed++;
    require_ok(gyre_conn_write(conn, bytes, 1));
    if (*(const char *)bytes == '+') {
        require_ok(gyre_conn_add_filter(conn, &swap));
        require_ok(gyre_conn_write(conn, "secret", 6));
    }
    if (*(const char *)bytes == '$') {
        require_ok(gyre_conn_add_filter(conn, &swap));
        require_ok(gyre_conn_write(conn, "bye", 3));
        gyre_conn_close(conn);
    }
    return 1;
}

static void note_ready(gyre_conn *conn) {
    require(rig_of(conn)->opens == 1);
    seen.order[(size_t)seen.readies++ % REMEMBERED] = rig_of(conn);
}

static gyre_conn_options through(const gyre_filter *lower, const gyre_filter *upper) {
    memset(&seen, 0, sizeof seen);
    return (gyre_conn_options){
        .on_data = repeat, .on_ready = note_ready, .filters = {lower, upper}};
}

static void say(struct rig *rig, const char *text) {
    require(write(rig->peer.fd, text, strlen(text)) == (ssize_t)strlen(text));
    pass(rig, 0);
}

static void expect_to_hear(struct rig *rig, const char *text) {
    char heard[100] = "";
    pass(rig, 0);
    (void)recv(rig->peer.fd, heard, sizeof heard - 1, MSG_DONTWAIT);
    assert_string_equal(heard, text);
}

/* ---- Readiness ---- */

static void without_filters_on_ready_follows_on_open(void **state) {
    struct rig rig;
    open_rig(&rig, state, through(NULL, NULL));
    assert_int_equal(seen.readies, 1);
    assert_null(gyre_conn_layer(rig.conn, "swap"));
    assert_null(gyre_conn_failure(rig.conn));
    close_rig(&rig);
}

static void writes_and_a_close_wait_for_the_handshake(void **state) {
    struct rig rig;
    open_rig(&rig, state, through(NULL, &swap));
    require_ok(gyre_conn_write(rig.conn, "early", 5));
    gyre_conn_close(rig.conn);
    expect_to_hear(&rig, "swap");
    assert_int_equal(gyre_conn_output_size(rig.conn), 5);
    say(&rig, "!x");
    expect_to_hear(&rig, "EARLY.");
    peer_close(&rig.peer);
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    assert_int_equal(rig.consumed, 0);
    close_rig(&rig);
    assert_int_equal(seen.stops, 1);
}

static void a_close_with_nothing_to_send_gives_the_handshake_up(void **state) {
    struct rig rig;
    open_rig(&rig, state, through(&swap, NULL));
    gyre_conn_close(rig.conn);
    expect_to_hear(&rig, "swap");
    assert_true(peer_reaches_end(&rig.peer));
    expect_close_at(&rig, GYRE_SEC(5), GYRE_CLOSE_DONE);
    close_rig(&rig);
}

static void a_pause_does_not_hold_the_handshake_up(void **state) {
    struct rig rig;
    open_rig(&rig, state, through(&swap, NULL));
    gyre_conn_pause(rig.conn);
    say(&rig, "!ab.");
    pass(&rig, GYRE_SEC(60));
    assert_int_equal(seen.readies, 1);
    expect_to_hear(&rig, "swap");
    gyre_conn_resume(rig.conn);
    expect_to_hear(&rig, "ab.");
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    close_rig(&rig);
}

static void a_handshake_has_ten_seconds_and_early_writes_never_leave(void **state) {
    struct rig rig;
    open_rig(&rig, state, through(&line, &swap));
    lend_stream(&rig, 10);
    pass(&rig, GYRE_SEC(9));
    say(&rig, "a trickle");
    expect_close_at(&rig, GYRE_SEC(10), GYRE_CLOSE_HANDSHAKE_TIMEOUT);
    assert_int_equal(rig.loans_cancelled, 1);
    expect_to_hear(&rig, "");
    close_rig(&rig);
    assert_int_equal(seen.starts + seen.stops, 0);
}

/* ---- Stacking and switching ---- */

static void filters_stack_wherever_the_input_is_split(void **state) {
    const char *input = "header\n!ab.";
    for (size_t split = 1; split < strlen(input); split++) {
        struct rig rig;
        gyre_address peer;
        char first[20] = "";
        gyre_conn_options options = through(&line, &swap);
        options.on_eof = note_eof;
        open_rig(&rig, state, options);
        say(&rig, memcpy(first, input, split));
        say(&rig, input + split);
        expect_to_hear(&rig, "swapab");
        assert_int_equal(rig.eofs, 1);
        assert_ptr_equal(gyre_conn_layer(rig.conn, "line")->filter, &line);
        require_ok(gyre_conn_peer_address(&peer, rig.conn));
        assert_int_equal(gyre_address_port(&peer), 9);
        close_rig(&rig);
    }
}

static void a_filter_added_in_on_data_gets_the_rest_and_only_later_output(void **state) {
    struct rig rig;
    open_rig(&rig, state, through(NULL, NULL));
    say(&rig, "a+!b");
    expect_to_hear(&rig, "a+swapSECRETb");
    assert_int_equal(seen.readies, 2);
    say(&rig, "+!c");
    expect_to_hear(&rig, "+SWAPsecretc");
    gyre_conn_close(rig.conn);
    expect_to_hear(&rig, "..");
    close_rig(&rig);
    assert_int_equal(seen.stops, 2);
}

static void a_close_after_a_switch_still_finishes_the_handshake(void **state) {
    struct rig rig;
    open_rig(&rig, state, through(NULL, NULL));
    say(&rig, "$!");
    expect_to_hear(&rig, "$swapBYE.");
    close_rig(&rig);
}

static void a_switch_waits_behind_a_backlog_of_plain_output(void **state) {
    struct rig rig;
    open_rig(&rig, state, through(NULL, NULL));
    write_stream(&rig, 8 * MIB);
    require_ok(gyre_conn_add_filter(rig.conn, &swap));
    require_ok(gyre_conn_write(rig.conn, "secret", 6));
    say(&rig, "!");
    assert_int_equal(seen.starts, 0);
    STEP_UNTIL(rig.loop, (peer_receive(&rig.peer, rig.written - rig.peer.received),
                          rig.peer.received == rig.written));
    expect_to_hear(&rig, "swapSECRET");
    close_rig(&rig);
}

static void a_filter_cannot_be_added_past_the_limit_or_an_ending(void **state) {
    struct rig rig;
    open_rig(&rig, state, through(&line, &line));
    assert_int_equal(gyre_conn_add_filter(rig.conn, NULL), -EINVAL);
    assert_int_equal(gyre_conn_add_filter(rig.conn, &line), 0);
    assert_int_equal(gyre_conn_add_filter(rig.conn, &line), 0);
    assert_int_equal(gyre_conn_add_filter(rig.conn, &line), -ENOSPC);
    say(&rig, "\n\n\n\nx");
    expect_to_hear(&rig, "x");
    gyre_conn_shutdown(rig.conn);
    assert_int_equal(gyre_conn_add_filter(rig.conn, &line), -EPIPE);
    close_rig(&rig);
}

static void a_filters_own_words_share_a_packet_with_the_output_behind_them(void **state) {
    struct rig rig;
    open_rig(&rig, state, through(&swap, NULL));
    say(&rig, "!");
    expect_to_hear(&rig, "swap");
    uint32_t before = peer_segments_received(&rig.peer);
    say(&rig, "%x");
    expect_to_hear(&rig, "ticketx");
    assert_int_equal(peer_segments_received(&rig.peer), before + 1);
    close_rig(&rig);
}

/* ---- Failure ---- */

static void a_failure_delivers_the_alert_and_gives_its_reason_as_text(void **state) {
    struct rig rig;
    open_rig(&rig, state, through(&swap, NULL));
    lend_stream(&rig, 10);
    say(&rig, "#and more");
    say(&rig, "and yet more");
    expect_to_hear(&rig, "swapalert");
    assert_true(peer_reaches_end(&rig.peer) && rig.peer.error == 0);
    peer_close(&rig.peer);
    expect_close(&rig, GYRE_CLOSE_FILTER, -EBADMSG);
    assert_string_equal(seen.failure, "bad??byte");
    assert_int_equal(rig.loans_cancelled, 1);
    close_rig(&rig);
}

static void a_failure_in_mid_stream_without_a_word_is_a_reset(void **state) {
    struct rig rig;
    open_rig(&rig, state, through(&swap, NULL));
    say(&rig, "!");
    expect_to_hear(&rig, "swap");
    say(&rig, "#");
    expect_close(&rig, GYRE_CLOSE_FILTER, -EBADMSG);
    assert_true(peer_reaches_end(&rig.peer) && rig.peer.error == ECONNRESET);
    close_rig(&rig);
}

static void a_batch_of_output_is_not_taken_for_an_alert(void **state) {
    static char zeros[8 << 20];
    struct rig rig;
    open_rig(&rig, state, through(&swap, NULL));
    say(&rig, "!");
    require_ok(gyre_conn_write(rig.conn, zeros, sizeof zeros));
    pass(&rig, 0);
    say(&rig, "#");
    expect_close(&rig, GYRE_CLOSE_FILTER, -EBADMSG);
    ssize_t got;
    while ((got = read(rig.peer.fd, zeros, sizeof zeros)) > 0) {
    }
    assert_true(got < 0 && errno == ECONNRESET);
    close_rig(&rig);
}

static void an_eof_during_the_handshake_is_a_failure(void **state) {
    struct rig rig;
    open_rig(&rig, state, through(&line, NULL));
    say(&rig, "half a li");
    peer_shutdown(&rig.peer);
    expect_close(&rig, GYRE_CLOSE_FILTER, -ECONNRESET);
    close_rig(&rig);
}

static void an_eof_without_last_words_is_answered_and_reported(void **state) {
    struct rig rig;
    open_rig(&rig, state, through(&swap, NULL));
    say(&rig, "!a");
    peer_shutdown(&rig.peer);
    expect_close(&rig, GYRE_CLOSE_TRUNCATED, -ENODATA);
    expect_to_hear(&rig, "swapa.");
    assert_non_null(strstr(seen.failure, "truncated"));
    close_rig(&rig);
}

static void a_relay_does_not_vouch_for_a_truncated_stream(void **state) {
    struct rig rigs[2];
    join_rigs(rigs, 2, new_limited_loop(0), state, through(&swap, NULL));
    require_ok(gyre_conn_relay(rigs[0].conn, rigs[1].conn));
    say(&rigs[0], "!cut");
    peer_shutdown(&rigs[0].peer);
    say(&rigs[1], "!whole.");
    expect_to_hear(&rigs[0], "swapwhole.");
    expect_to_hear(&rigs[1], "swapcut");
    expect_close(&rigs[0], GYRE_CLOSE_TRUNCATED, -ENODATA);
    expect_close(&rigs[1], GYRE_CLOSE_DONE, 0);
    close_rigs(rigs, 2);
}

static void a_truncation_is_relayed_as_a_cut_where_there_is_no_reset(void **state) {
    struct rig rigs[2];
    join_rigs(rigs, 1, new_limited_loop(0), state, through(&swap, NULL));
    join_rig(&rigs[1], rigs->loop, TCP, (gyre_conn_options){0});
    require_ok(gyre_conn_relay(rigs[0].conn, rigs[1].conn));
    say(&rigs[0], "!cut");
    peer_shutdown(&rigs[0].peer);
    expect_to_hear(&rigs[1], "CUT");
    expect_close(&rigs[1], GYRE_CLOSE_ABORTED, 0);
    assert_true(peer_reaches_end(&rigs[1].peer) && rigs[1].peer.error == ECONNRESET);
    close_rigs(rigs, 2);
}

/* ---- Limits ---- */

static void a_filter_that_never_consumes_is_cut_off(void **state) {
    static char endless[64 * 1024];
    struct rig rig;
    open_rig(&rig, state, through(&line, NULL));
    for (int i = 0; i < 3; i++) {
        require(send(rig.peer.fd, endless, sizeof endless, MSG_NOSIGNAL) == sizeof endless);
        pass(&rig, 0);
    }
    expect_close(&rig, GYRE_CLOSE_FILTER, -EMSGSIZE);
    close_rig(&rig);
}

static void a_peer_cannot_pile_up_a_filters_own_replies(void **state) {
    char questions[2001] = "";
    struct rig rig;
    open_rig(&rig, state, through(&swap, NULL));
    say(&rig, "!");
    say(&rig, memset(questions, '?', sizeof questions - 1));
    assert_in_range(stats_of(rig.loop).buffer_memory, 1, MIB);
    expect_rest(rig.loop);
    static char replies[256 * 1024];
    STEP_UNTIL(rig.loop, (recv(rig.peer.fd, replies, sizeof replies, MSG_DONTWAIT),
                          stats_of(rig.loop).bytes_sent == 4 + 2000 * (4 * KIB)));
    close_rig(&rig);
}

static void a_crowd_cannot_either(void **state) {
    static struct rig rigs[100];
    char questions[201] = "!";
    memset(questions + 1, '?', sizeof questions - 2);
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(MIB), state, through(&swap, NULL));
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        say(&rigs[i], questions);
    }
    assert_in_range(stats_of(rigs->loop).buffer_memory, 1, 3 * MIB);
    close_rigs(rigs, COUNT_OF(rigs));
}

static void a_storm_of_handshakes_takes_turns_in_order_beside_other_traffic(void **state) {
    static struct rig rigs[41];
    struct rig *established = &rigs[COUNT_OF(rigs) - 1];
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(0), state, through(&swap, NULL));
    say(established, "!");
    expect_to_hear(established, "swap");
    seen.readies = 0;
    seen.handshake_cost = GYRE_MS(1);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        require(write(rigs[i].peer.fd, "!", 1) == 1);
    }
    for (int turns = 0, before = 0; seen.readies < 40; turns++, before = seen.readies) {
        require_ok(gyre_loop_step(rigs->loop, 0));
        assert_in_range(seen.readies - before, 0, 1);
        assert_true(turns < 5 || established->consumed == 1);
    }
    for (size_t i = 0; i < 40; i++) {
        assert_ptr_equal(seen.order[i], &rigs[i]);
    }
    close_rigs(rigs, COUNT_OF(rigs));
}

static size_t reply_at_length(gyre_conn *conn, const void *bytes, size_t len) {
    (void)bytes;
    (void)len;
    require_ok(gyre_conn_write(conn, stream_at(0), 100 * KIB));
    rig_of(conn)->consumed++;
    return 1;
}

static void a_drain_answers_the_requests_that_wait_in_a_filter(void **state) {
    (void)state;
    static char replies[256 * 1024];
    struct rig rig = {.loop = new_loop(GYRE_CLOCK_VIRTUAL),
                      .peer.fd = socket(AF_INET, SOCK_STREAM, 0)};
    gyre_listener *listener;
    gyre_conn_options options = through(&swap, NULL);
    options.on_data = reply_at_length;
    options.high_mark = options.notsent_lowat = 4 * KIB;
    options = recorded(&rig, options);
    require_ok(gyre_listen(&listener, rig.loop, "127.0.0.1:0", &options,
                           &(gyre_listen_options){.on_draining = gyre_conn_close}));
    connect_socket(rig.peer.fd, gyre_listener_address(listener));
    say(&rig, "!0123456789");
    assert_in_range(rig.consumed, 1, 9);
    gyre_listener_drain(listener, GYRE_SEC(10));
    STEP_UNTIL(rig.loop, recv(rig.peer.fd, replies, sizeof replies, MSG_DONTWAIT) == 0);
    assert_int_equal(rig.consumed, 10);
    close_rig(&rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER(UNIX, without_filters_on_ready_follows_on_open),
        OVER_BOTH(writes_and_a_close_wait_for_the_handshake),
        OVER_BOTH(a_close_with_nothing_to_send_gives_the_handshake_up),
        OVER(UNIX, a_pause_does_not_hold_the_handshake_up),
        OVER_BOTH(a_handshake_has_ten_seconds_and_early_writes_never_leave),
        OVER(UNIX, filters_stack_wherever_the_input_is_split),
        OVER(UNIX, a_filter_added_in_on_data_gets_the_rest_and_only_later_output),
        OVER(UNIX, a_close_after_a_switch_still_finishes_the_handshake),
        OVER(UNIX, a_switch_waits_behind_a_backlog_of_plain_output),
        OVER(UNIX, a_filter_cannot_be_added_past_the_limit_or_an_ending),
        OVER(TCP, a_filters_own_words_share_a_packet_with_the_output_behind_them),
        OVER_BOTH(a_failure_delivers_the_alert_and_gives_its_reason_as_text),
        OVER(TCP, a_failure_in_mid_stream_without_a_word_is_a_reset),
        OVER(TCP, a_batch_of_output_is_not_taken_for_an_alert),
        OVER_BOTH(an_eof_during_the_handshake_is_a_failure),
        OVER_BOTH(an_eof_without_last_words_is_answered_and_reported),
        OVER(TCP, a_relay_does_not_vouch_for_a_truncated_stream),
        OVER(UNIX, a_truncation_is_relayed_as_a_cut_where_there_is_no_reset),
        OVER(UNIX, a_filter_that_never_consumes_is_cut_off),
        OVER(UNIX, a_peer_cannot_pile_up_a_filters_own_replies),
        OVER(UNIX, a_crowd_cannot_either),
        OVER(UNIX, a_storm_of_handshakes_takes_turns_in_order_beside_other_traffic),
        cmocka_unit_test(a_drain_answers_the_requests_that_wait_in_a_filter),
    };
    return RUN_SUITE(tests);
}
