#include "net/fixture.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

static void addresses_are_read_as_typed_and_written_in_one_form(void **state) {
    (void)state;
    static const struct {
        const char *typed, *written;
        int port;
    } cases[] = {
        {"127.0.0.1:80", "127.0.0.1:80", 80},
        {"0.0.0.0:0", "0.0.0.0:0", 0},
        {" \t127.0.0.1:065535\r\n", "127.0.0.1:65535", 65535},
        {"[::1]:443", "[::1]:443", 443},
        {"[2001:DB8:0:0::0001]:1", "[2001:db8::1]:1", 1},
        {"[fe80::1%lo]:80", "[fe80::1%lo]:80", 80},
        {"[::ffff:127.0.0.1]:80", "127.0.0.1:80", 80},
        {"unix:/run/a b:1", "unix:/run/a b:1", 0},
        {" UNIX:relative\n", "unix:relative", 0},
        {"unix:@name", "unix:@name", 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        gyre_address address = parsed(cases[i].typed);
        char text[GYRE_ADDRESS_TEXT_SIZE];
        assert_string_equal(gyre_address_format(text, &address), cases[i].written);
        assert_int_equal(gyre_address_port(&address), cases[i].port);
    }
}

static void check_parse_refuses(const char *text, int error) {
    gyre_address address = parsed("127.0.0.1:1");
    if (gyre_address_parse(&address, text) != error) {
        fail_msg("\"%s\" does not give %d", text ? text : "(null)", error);
    }
    assert_int_equal(gyre_address_port(&address), 1);
}

static void check_every_call_refuses(gyre_loop *loop, const char *text, int error) {
    check_parse_refuses(text, error);
    gyre_conn_options conn = {0};
    assert_int_equal(gyre_listen(NULL, loop, text, &conn, NULL), error);
    assert_int_equal(gyre_connect(NULL, loop, text, &conn), error);
    assert_int_equal(gyre_udp_open(NULL, loop, text, NULL), error);
    assert_false(gyre_loop_alive(loop));
}

static void malformed_text_is_invalid(void **state) {
    (void)state;
    static const char *const cases[] = {
        NULL,
        "",
        " ",
        ":",
        "80",
        "127.0.0.1",
        "127.0.0.1:",
        "127.0.0.1:http",
        "127.0.0.1:-1",
        "127.0.0.1:+1",
        "127.0.0.1: 1",
        "127.0.0.1 :1",
        "127.0.0.1:1 2",
        "127.0.0.1:0x1",
        "127.1:1",
        "127.0.0.256:1",
        "127.0.0.1.1:1",
        "::1:1",
        "[::1]",
        "[::1:1",
        "::1]:1",
        "[]:1",
        "[:1",
        "[127.0.0.1]:1",
        "[localhost]:1",
        "[::1%no-such-link]:1",
        "local host:1",
        "tcp://localhost:1",
        "unix:",
        "unix: ",
        "unix:@",
    };
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_every_call_refuses(loop, cases[i], -EINVAL);
    }
    gyre_loop_free(loop);
}

static void a_port_above_65535_is_out_of_range(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    check_every_call_refuses(loop, "127.0.0.1:65536", -ERANGE);
    check_every_call_refuses(loop, "[::1]:4294967297", -ERANGE);
    check_every_call_refuses(loop, "localhost:18446744073709551617", -ERANGE);
    gyre_loop_free(loop);
}

static void paths_and_names_have_a_longest_length(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    char text[300];
    for (const char *first = "/@"; *first; first++) {
        (void)snprintf(text, sizeof text, "unix:%c%0106d", *first, 0);
        gyre_address address = parsed(text);
        struct text written = text_of(&address);
        assert_string_equal(written.text, text);
        (void)snprintf(text, sizeof text, "unix:%c%0107d", *first, 0);
        check_every_call_refuses(loop, text, -ENAMETOOLONG);
    }
    (void)snprintf(text, sizeof text, "a%0252d:1", 0);
    check_parse_refuses(text, -EINVAL);
    (void)snprintf(text, sizeof text, "a%0253d:1", 0);
    check_every_call_refuses(loop, text, -ENAMETOOLONG);
    gyre_loop_free(loop);
}

static void parsing_looks_nothing_up(void **state) {
    (void)state;
    check_parse_refuses("localhost:80", -EINVAL);
    check_parse_refuses(":80", -EINVAL);
}

static void check_unix_text(const char *path, size_t length, const char *expected) {
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    memcpy(local.sun_path, path, length);
    gyre_address address = {.length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)};
    memcpy(&address.storage, &local, sizeof local);
    struct text written = text_of(&address);
    assert_string_equal(written.text, expected);
}

static void any_unix_name_is_written_as_printable_text(void **state) {
    (void)state;
    check_unix_text("/a\n\033[2J\xff", 8, "unix:/a??[2J?");
    check_unix_text("\0a\0b", 4, "unix:@a?b");
    check_unix_text("", 0, "unix:");
    char unterminated[GYRE_ADDRESS_TEXT_SIZE];
    (void)snprintf(unterminated, sizeof unterminated, "unix:%0108d", 0);
    check_unix_text(unterminated + strlen("unix:"), 108, unterminated);
}

static void an_unset_address_is_unknown(void **state) {
    (void)state;
    gyre_address address = {0};
    struct text written = text_of(&address);
    assert_string_equal(written.text, "unknown");
    assert_int_equal(gyre_address_port(&address), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_are_read_as_typed_and_written_in_one_form),
        cmocka_unit_test(malformed_text_is_invalid),
        cmocka_unit_test(a_port_above_65535_is_out_of_range),
        cmocka_unit_test(paths_and_names_have_a_longest_length),
        cmocka_unit_test(parsing_looks_nothing_up),
        cmocka_unit_test(any_unix_name_is_written_as_printable_text),
        cmocka_unit_test(an_unset_address_is_unknown),
    };
    return RUN_SUITE(tests);
}
