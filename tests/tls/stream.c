/* Bytes and endings, against an OpenSSL whose every byte the test controls. */
#include "tls/ends.h"

#include <errno.h>
#include <gyre/filter.h>
#include <openssl/err.h>
#include <string.h>
#include <unistd.h>

static gyre_loop *loop;
static gyre_tls *server, *client;
static int version;
static struct end end;
static struct remote remote;

static int set_up(void **state) {
    version = strcmp(*state, "1.2") == 0 ? TLS1_2_VERSION : TLS1_3_VERSION;
    loop = new_loop(GYRE_CLOCK_VIRTUAL);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    gyre_loop_free(loop);
    if (remote.ssl) {
        remote_close(&remote);
        remote.ssl = NULL;
    }
    return 0;
}

static void pass(gyre_ns amount) {
    require_ok(gyre_loop_advance(loop, amount));
}

static gyre_stats stats(void) {
    gyre_stats now;
    gyre_loop_stats(&now, loop);
    return now;
}

/* gyre's end is the server, unless `tls` is the client. */
static void attach(gyre_tls *tls, gyre_conn_options options) {
    remote_open(&remote, adopt_end(&end, loop, tls, options), tls == client, version);
}

static void shake_hands(void) {
    int before = end.readies;
    EXCHANGE_UNTIL(loop, &remote, end.readies > before && SSL_is_init_finished(remote.ssl));
}

static void establish(gyre_tls *tls, gyre_conn_options options) {
    attach(tls, options);
    shake_hands();
}

static void say(const char *text) {
    remote_write(&remote, text, strlen(text));
}

/* Sends up to `max` of what the remote has written, and waits until the loop has taken it in. */
static size_t trickle(size_t max) {
    size_t waiting = remote_send(&remote, 0), left = remote_send(&remote, max);
    uint64_t total = stats().bytes_received + waiting - left;
    STEP_UNTIL(loop, stats().bytes_received >= total);
    pass(0);
    return left;
}

static void say_plainly(const char *text) {
    require(BIO_puts(SSL_get_wbio(remote.ssl), text) > 0);
}

static void hang_up(void) {
    require_ok(shutdown(remote.fd, SHUT_WR));
}

static void expect_orderly_end(void) {
    EXCHANGE_UNTIL(loop, &remote, remote.saw_fin || remote.socket_error);
    assert_int_equal(remote.socket_error, 0);
    assert_true(remote.saw_close_notify);
}

/* ---- Handshakes that go wrong ---- */

static void a_client_that_never_sends_its_hello_is_closed_by_default(void **state) {
    (void)state;
    attach(server, (gyre_conn_options){0});
    pass(GYRE_SEC(10) - GYRE_MS(1));
    assert_true(end.conn && !gyre_tls_conn_ssl(end.conn));
    pass(GYRE_MS(1));
    expect_ending(loop, &end, GYRE_CLOSE_HANDSHAKE_TIMEOUT);
}

static void a_hello_that_trickles_earns_neither_memory_nor_time(void **state) {
    (void)state;
    attach(server, (gyre_conn_options){.handshake_timeout = GYRE_SEC(3)});
    remote_write(&remote, NULL, 0);
    const gyre_tls_info *info;
    for (int i = 0; i < 30; i++) {
        trickle(1);
        assert_null(gyre_tls_conn_ssl(end.conn));
        assert_int_equal(gyre_tls_conn_info(&info, end.conn), -ENOTCONN);
        pass(GYRE_MS(100));
    }
    assert_int_equal(end.closes, 1);
    expect_ending(loop, &end, GYRE_CLOSE_HANDSHAKE_TIMEOUT);
}

static void a_server_that_never_answers_leaks_no_socket(void **state) {
    (void)state;
    gyre_address address;
    char text[GYRE_ADDRESS_TEXT_SIZE];
    int silent = bound_socket(&address, TCP);
    require_ok(listen(silent, 1));
    size_t fds = count_open_fds();
    gyre_conn_options options = end_options(&end, client, (gyre_conn_options){0});
    require_ok(gyre_connect(NULL, loop, gyre_address_format(text, &address), &options));
    STEP_UNTIL(loop, stats().bytes_sent > 0);
    pass(GYRE_SEC(10));
    expect_ending(loop, &end, GYRE_CLOSE_HANDSHAKE_TIMEOUT);
    STEP_UNTIL(loop, count_open_fds() == fds);
    pass(GYRE_SEC(100));
    assert_int_equal(end.closes, 1);
    require_ok(close(silent));
}

static void a_peer_that_is_not_tls_or_leaves_is_called_that(void **state) {
    (void)state;
    const struct {
        gyre_tls *tls;
        const char *sent;
        int error;
        const char *cause;
    } cases[] = {
        {server, "GET / HTTP/1.1\r\n\r\n", -EPROTO, "not TLS"},
        {server, "\n", -EPROTO, "not TLS"},
        {server, "\x16x", -EPROTO, "not TLS"},
        {client, "220 mail ready\r\n", -EPROTO, "not TLS"},
        {server, "\x16\x03\x01\xff\xff", -EPROTO, "too long"},
        {server, "\x16\x03\x01", -ECONNABORTED, "during the TLS handshake"},
        {client, "\x16\x03\x03", -ECONNABORTED, "during the TLS handshake"},
        {server, "", -ENODATA, "without a word"},
        {client, "", -ENODATA, "without a word"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int fd = adopt_end(&end, loop, cases[i].tls, (gyre_conn_options){0});
        require(write(fd, cases[i].sent, strlen(cases[i].sent)) >= 0 && shutdown(fd, SHUT_WR) == 0);
        expect_failure(loop, &end, cases[i].error, cases[i].cause);
        assert_int_equal(end.readies, 0);
        require_ok(close(fd));
    }
}

static void one_bad_client_or_a_stale_error_disconnects_no_other(void **state) {
    (void)state;
    establish(server, (gyre_conn_options){.on_data = end_echo});
    struct end bad;
    int fd = adopt_end(&bad, loop, server, (gyre_conn_options){0});
    require(write(fd, "\x16\x03\x01\x00\x04\x63\0\0\0", 9) == 9 && shutdown(fd, SHUT_WR) == 0);
    expect_failure(loop, &bad, -EPROTO, "TLS failed");
    require_ok(close(fd));

    say("still here");
    if (version == TLS1_3_VERSION) { /* a record with no data, after which OpenSSL wants more */
        require(SSL_key_update(remote.ssl, SSL_KEY_UPDATE_NOT_REQUESTED));
        remote_write(&remote, NULL, 0);
    }
    do {
        ERR_raise(ERR_LIB_SSL, SSL_R_BAD_LENGTH);
    } while (trickle(7) > 0);
    EXCHANGE_UNTIL(loop, &remote, strcmp(remote.text, "still here") == 0);
}

static void an_alert_survives_the_input_behind_it(void **state) {
    (void)state;
    establish(server, (gyre_conn_options){0});
    say("altered");
    char *record;
    long len = BIO_get_mem_data(SSL_get_wbio(remote.ssl), &record);
    record[len - 1] ^= 1;
    remote_write(&remote, stream_at(0), 256 * KIB);
    STEP_UNTIL(loop, remote_send(&remote, SIZE_MAX) == 0);
    EXCHANGE_UNTIL(loop, &remote, remote.saw_fin || remote.socket_error);
    assert_int_equal(remote.socket_error, 0);
    assert_int_equal(remote.alert, SSL_R_SSLV3_ALERT_BAD_RECORD_MAC);
    hang_up();
    expect_failure(loop, &end, -EPROTO, "bad record mac");
    assert_int_equal(end.received, 0);
}

static void renegotiation_is_refused_on_both_sides(void **state) {
    for (int i = 0; i < 2; i++) {
        establish(i ? client : server, (gyre_conn_options){0});
        require(SSL_renegotiate(remote.ssl));
        remote_write(&remote, NULL, 0);
        EXCHANGE_UNTIL(loop, &remote, remote.alert != 0);
        assert_int_equal(remote.alert, SSL_R_NO_RENEGOTIATION);
        tear_down(state);
        set_up(state);
    }
}

/* ---- Bytes ---- */

static void everything_may_come_a_byte_at_a_time_whatever_max_input_is(void **state) {
    (void)state;
    attach(server, (gyre_conn_options){.on_data = end_echo, .max_input = 16});
    while (remote.received == 0) {
        remote_receive(&remote);
        if (end.readies > 0 && SSL_is_init_finished(remote.ssl) && end.received == 0) {
            say("slowly");
        }
        while (trickle(1) > 0) {
        }
        require(end.closes == 0);
    }
    assert_string_equal(remote.text, "slowly");
}

static void a_turns_writes_leave_by_themselves_as_one_record(void **state) {
    (void)state;
    attach(server, (gyre_conn_options){0});
    end_say(&end, "early ");
    EXCHANGE_UNTIL(loop, &remote, remote.received == 6);
    uint64_t before = stats().bytes_sent;
    require_ok(gyre_conn_write(end.conn, "", 0));
    for (int i = 0; i < 16; i++) {
        end_say(&end, "0123456789");
    }
    require_ok(gyre_loop_step(loop, 0));
    assert_in_range(stats().bytes_sent - before, 160 + 17, 160 + 29);
    EXCHANGE_UNTIL(loop, &remote, remote.received == 166);
}

static size_t take_one_and_pause(gyre_conn *conn, const void *bytes, size_t len) {
    (void)len;
    gyre_conn_pause(conn);
    return end_receive(conn, bytes, 1);
}

static void a_resume_delivers_kept_records_without_new_traffic(void **state) {
    (void)state;
    establish(server, (gyre_conn_options){.on_data = take_one_and_pause});
    say("ab");
    say("c");
    say("de");
    trickle(SIZE_MAX);
    for (size_t i = 1; i <= 5; i++) {
        assert_int_equal(end.received, i);
        gyre_conn_resume(end.conn);
        pass(0);
    }
    assert_string_equal(end.text, "abcde");
}

static size_t check_stream(gyre_conn *conn, const void *bytes, size_t len) {
    require(is_stream(bytes, len, end_of(conn)->received));
    return end_receive(conn, bytes, len);
}

static void a_pause_leaves_a_flood_in_the_kernel(void **state) {
    (void)state;
    establish(server, (gyre_conn_options){.on_data = check_stream});
    gyre_conn_pause(end.conn);
    size_t total = 0;
    for (; remote_send(&remote, SIZE_MAX) == 0; total += MIB) {
        require(total < 256 * MIB);
        remote_write(&remote, stream_at(total), MIB);
        pass(0);
    }
    pass(GYRE_SEC(1));
    assert_in_range(stats().bytes_received, 0, 128 * KIB);
    gyre_conn_resume(end.conn);
    EXCHANGE_UNTIL(loop, &remote, end.received == total);
}

static void writes_to_a_full_socket_need_no_retry(void **state) {
    (void)state;
    establish(client, (gyre_conn_options){0});
    size_t total = 0;
    for (size_t len = 1; total < 8 * MIB || !gyre_conn_congested(end.conn);
         len = len * 3 % 100003) {
        require_ok(gyre_conn_write(end.conn, stream_at(total), len));
        total += len;
        pass(0);
    }
    gyre_conn_close(end.conn);
    expect_orderly_end();
    assert_int_equal(remote.received, total);
}

static void keys_may_be_updated_in_midstream(void **state) {
    (void)state;
    establish(server, (gyre_conn_options){.on_data = end_echo});
    require(SSL_key_update(remote.ssl, SSL_KEY_UPDATE_REQUESTED));
    remote_write(&remote, NULL, 0);
    trickle(SIZE_MAX);
    end_say(&end, "ours ");
    say("theirs");
    EXCHANGE_UNTIL(loop, &remote, remote.received == 11);

    require(SSL_key_update(remote.ssl, SSL_KEY_UPDATE_REQUESTED));
    remote_write(&remote, NULL, 0);
    trickle(SIZE_MAX);
    gyre_conn_close(end.conn);
    expect_orderly_end();
}

/* Leaves the client with the first record of a ticket that takes several. */
static void send_part_of_a_ticket(void) {
    attach(client, (gyre_conn_options){0});
    require(SSL_set_max_send_fragment(remote.ssl, 512));
    shake_hands();
    trickle(SIZE_MAX);
    require(SSL_SESSION_set1_ticket_appdata(SSL_get0_session(remote.ssl), stream_at(0), 2000) &&
            SSL_new_session_ticket(remote.ssl));
    remote_write(&remote, NULL, 0);
    require(trickle(600) > 0);
}

static void a_write_in_the_middle_of_a_ticket_waits_for_its_end(void **state) {
    (void)state;
    send_part_of_a_ticket();
    end_say(&end, "one ");
    pass(0);
    trickle(600);
    end_say(&end, "two");
    pass(0);
    EXCHANGE_UNTIL(loop, &remote, strcmp(remote.text, "one two") == 0);
}

static void a_ticket_that_never_ends_cannot_hold_much_output(void **state) {
    (void)state;
    send_part_of_a_ticket();
    require_ok(gyre_conn_write(end.conn, stream_at(0), MIB));
    pass(GYRE_SEC(60));
    expect_failure(loop, &end, -EPROTO, "stalled");
}

static int read_ahead(SSL_CTX *ssl_ctx, void *context) {
    (void)context;
    SSL_CTX_set_read_ahead(ssl_ctx, 1);
    return 0;
}

static void no_record_sticks_in_an_openssl_that_reads_ahead(void **state) {
    gyre_tls *eager = new_server((gyre_tls_options){.configure = read_ahead});
    attach(eager, (gyre_conn_options){0});
    STEP_UNTIL(loop, (remote_send(&remote, SIZE_MAX), remote_receive(&remote),
                      SSL_is_init_finished(remote.ssl)));
    say("behind "); /* in one piece with the end of the handshake */
    say("Finished");
    EXCHANGE_UNTIL(loop, &remote, end.received == 15);
    tear_down(state);
    gyre_tls_free(eager);
    loop = NULL;
}

/* ---- Endings ---- */

static void close_notify_is_an_eof_after_which_we_can_reply(void **state) {
    (void)state;
    establish(server, (gyre_conn_options){.on_eof = end_note_eof});
    say("question");
    (void)SSL_shutdown(remote.ssl);
    say_plainly("ignored");
    EXCHANGE_UNTIL(loop, &remote, end.eofs > 0);
    assert_null(gyre_conn_failure(end.conn));
    end_say(&end, "answer");
    gyre_conn_close(end.conn);
    expect_orderly_end();
    hang_up();
    expect_ending(loop, &end, GYRE_CLOSE_DONE);
    assert_string_equal(end.text, "question");
    assert_string_equal(remote.text, "answer");
}

static void a_bare_eof_is_possible_truncation_but_still_gets_its_reply(void **state) {
    (void)state;
    establish(server, (gyre_conn_options){.on_eof = end_note_eof});
    say("whole");
    trickle(SIZE_MAX);
    say("cut short");
    trickle(10);
    require(BIO_reset(SSL_get_wbio(remote.ssl)));
    hang_up();
    STEP_UNTIL(loop, end.eofs > 0);
    assert_non_null(gyre_conn_failure(end.conn));
    end_say(&end, "answer");
    gyre_conn_close(end.conn);
    expect_orderly_end();
    expect_ending(loop, &end, GYRE_CLOSE_TRUNCATED);
    assert_string_equal(end.text, "whole");
    assert_string_equal(remote.text, "answer");
}

static void reading_goes_on_after_our_shutdown(void **state) {
    (void)state;
    attach(client, (gyre_conn_options){0});
    end_say(&end, "question");
    gyre_conn_shutdown(end.conn);
    expect_orderly_end();
    say("answer");
    (void)SSL_shutdown(remote.ssl);
    trickle(SIZE_MAX);
    hang_up();
    expect_ending(loop, &end, GYRE_CLOSE_DONE);
    assert_string_equal(end.text, "answer");
    assert_string_equal(remote.text, "question");
}

static void a_close_does_not_await_close_notify_for_ever(void **state) {
    (void)state;
    establish(server, (gyre_conn_options){0});
    gyre_conn_close(end.conn);
    expect_orderly_end();
    pass(GYRE_SEC(11));
    assert_int_equal(end.closes, 1);
    expect_ending(loop, &end, GYRE_CLOSE_DONE);
}

static void an_idle_timeout_sends_close_notify(void **state) {
    (void)state;
    establish(server, (gyre_conn_options){.idle_timeout = GYRE_SEC(1)});
    pass(GYRE_SEC(3));
    expect_ending(loop, &end, GYRE_CLOSE_IDLE_TIMEOUT);
    expect_orderly_end();
}

static void unread_tickets_do_not_reset_away_what_a_client_wrote(void **state) {
    (void)state;
    attach(client, (gyre_conn_options){0});
    require_ok(gyre_conn_write(end.conn, stream_at(0), MIB));
    gyre_conn_close(end.conn);
    expect_orderly_end();
    assert_int_equal(remote.received, MIB);
    hang_up();
    expect_ending(loop, &end, GYRE_CLOSE_DONE);
}

static void (*ending)(gyre_conn *conn);

static void end_when_ready(gyre_conn *conn) {
    end_of(conn)->readies++;
    ending(conn);
}

static size_t end_on_data(gyre_conn *conn, const void *bytes, size_t len) {
    end_echo(conn, bytes, len);
    ending(conn);
    require(end_info(end_of(conn))->version);
    return len;
}

static void a_callback_may_end_its_connection_with_records_still_to_come(void **state) {
    for (int i = 0; i < 4; i++) {
        ending = i % 2 ? gyre_conn_abort : gyre_conn_close;
        attach(server, (gyre_conn_options){.on_ready = i / 2 ? end_when_ready : NULL,
                                           .on_data = end_on_data});
        STEP_UNTIL(loop, (remote_send(&remote, SIZE_MAX), remote_receive(&remote),
                          SSL_is_init_finished(remote.ssl)));
        say("a");
        say("b");
        remote_send(&remote, SIZE_MAX);
        hang_up();
        expect_ending(loop, &end, i % 2 ? GYRE_CLOSE_ABORTED : GYRE_CLOSE_DONE);
        assert_string_equal(end.text, i / 2 ? "" : "a");
        tear_down(state);
        set_up(state);
    }
}

/* ---- TLS that begins later ---- */

static void a_hello_in_one_piece_with_a_proxy_header_is_not_lost(void **state) {
    (void)state;
    attach(server, (gyre_conn_options){.filters = {gyre_proxy_filter()}});
    say_plainly("PROXY TCP4 192.0.2.7 192.0.2.1 1234 443\r\n");
    shake_hands();
    gyre_address peer;
    char text[GYRE_ADDRESS_TEXT_SIZE];
    require_ok(gyre_conn_peer_address(&peer, end.conn));
    assert_string_equal(gyre_address_format(text, &peer), "192.0.2.7:1234");
}

static gyre_tls *upgrade_to;

/* The first line starts TLS, with a megabyte of plain output before it and some text after. */
static size_t upgrade_after_a_line(gyre_conn *conn, const void *bytes, size_t len) {
    if (gyre_conn_layer(conn, "tls")) {
        return end_receive(conn, bytes, len);
    }
    const char *newline = memchr(bytes, '\n', len);
    if (!newline) {
        return 0;
    }
    require_ok(gyre_conn_write(conn, stream_at(0), MIB));
    require_ok(gyre_conn_add_filter(conn, gyre_tls_filter(upgrade_to)));
    end_say(end_of(conn), "secret");
    return (size_t)(newline + 1 - (const char *)bytes);
}

static void ask_for_upgrade(gyre_tls *tls, const char *request) {
    upgrade_to = tls;
    int fd = adopt_end(&end, loop, NULL, (gyre_conn_options){.on_data = upgrade_after_a_line});
    remote_open(&remote, fd, tls == client, version);
    say_plainly(request);
    remote_write(&remote, NULL, 0); /* a client's hello follows at once */
    remote_send(&remote, SIZE_MAX);
    struct peer plain = {.fd = fd};
    STEP_UNTIL(loop, (peer_receive(&plain, MIB - plain.received),
                      plain.received == MIB || plain.saw_eof || plain.error != 0));
}

static void starttls_switches_at_the_exact_byte_on_either_side(void **state) {
    for (int i = 0; i < 2; i++) {
        ask_for_upgrade(i ? client : server, "STARTTLS\r\n");
        EXCHANGE_UNTIL(loop, &remote, strcmp(remote.text, "secret") == 0);
        say("reply");
        EXCHANGE_UNTIL(loop, &remote, strcmp(end.text, "reply") == 0);
        assert_int_equal(end.readies, 2);
        tear_down(state);
        set_up(state);
    }
}

static void plain_text_slipped_in_behind_starttls_is_never_delivered(void **state) {
    for (int i = 0; i < 2; i++) {
        ask_for_upgrade(i ? client : server, "STARTTLS\r\nRCPT TO:<x>\r\n");
        expect_failure(loop, &end, -EPROTO, "not TLS");
        assert_int_equal(end.received, 0);
        tear_down(state);
        set_up(state);
    }
}

#define UNDER(number, test)                                                                        \
    { #test " under " number, test, set_up, tear_down, number }
#define UNDER_BOTH(test) UNDER("1.2", test), UNDER("1.3", test)

int main(void) {
    server = new_server((gyre_tls_options){0});
    client = new_client((gyre_tls_options){.name = "localhost", .configure = use_x25519});
    const struct CMUnitTest tests[] = {
        UNDER("1.3", a_client_that_never_sends_its_hello_is_closed_by_default),
        UNDER("1.3", a_hello_that_trickles_earns_neither_memory_nor_time),
        UNDER("1.3", a_server_that_never_answers_leaks_no_socket),
        UNDER("1.3", a_peer_that_is_not_tls_or_leaves_is_called_that),
        UNDER_BOTH(one_bad_client_or_a_stale_error_disconnects_no_other),
        UNDER_BOTH(an_alert_survives_the_input_behind_it),
        UNDER("1.2", renegotiation_is_refused_on_both_sides),
        UNDER_BOTH(everything_may_come_a_byte_at_a_time_whatever_max_input_is),
        UNDER_BOTH(a_turns_writes_leave_by_themselves_as_one_record),
        UNDER_BOTH(a_resume_delivers_kept_records_without_new_traffic),
        UNDER_BOTH(a_pause_leaves_a_flood_in_the_kernel),
        UNDER_BOTH(writes_to_a_full_socket_need_no_retry),
        UNDER("1.3", keys_may_be_updated_in_midstream),
        UNDER("1.3", a_write_in_the_middle_of_a_ticket_waits_for_its_end),
        UNDER("1.3", a_ticket_that_never_ends_cannot_hold_much_output),
        UNDER_BOTH(no_record_sticks_in_an_openssl_that_reads_ahead),
        UNDER_BOTH(close_notify_is_an_eof_after_which_we_can_reply),
        UNDER_BOTH(a_bare_eof_is_possible_truncation_but_still_gets_its_reply),
        UNDER_BOTH(reading_goes_on_after_our_shutdown),
        UNDER_BOTH(a_close_does_not_await_close_notify_for_ever),
        UNDER_BOTH(an_idle_timeout_sends_close_notify),
        UNDER_BOTH(unread_tickets_do_not_reset_away_what_a_client_wrote),
        UNDER("1.3", a_callback_may_end_its_connection_with_records_still_to_come),
        UNDER_BOTH(a_hello_in_one_piece_with_a_proxy_header_is_not_lost),
        UNDER_BOTH(starttls_switches_at_the_exact_byte_on_either_side),
        UNDER_BOTH(plain_text_slipped_in_behind_starttls_is_never_delivered),
    };
    int status = RUN_SUITE(tests);
    gyre_tls_free(server);
    gyre_tls_free(client);
    return status;
}
