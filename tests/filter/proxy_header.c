/* The PROXY protocol's parser. Every sample is also tried cut short at every byte. */
#include "filter/proxy_header.h"
#include "filter/samples.h"
#include "support/suite.h"

#include <errno.h>
#include <string.h>

static struct gyre__proxy_header header;

static int parse(struct sample sample, size_t len) {
    return gyre__proxy_parse(&header, (const uint8_t *)sample.bytes, len);
}

/* The verdict comes with the sample's last byte, and no sooner. */
static void expect_verdict(struct sample sample, int verdict) {
    for (size_t len = 0; len < sample.len; len++) {
        assert_int_equal(parse(sample, len), -EAGAIN);
    }
    assert_int_equal(parse(sample, sample.len), verdict);
}

static void expect_fault(struct sample sample, int error, const char *cause) {
    expect_verdict(sample, error);
    assert_non_null(strstr(header.fault, cause));
}

static void expect_no_addresses(struct sample sample) {
    expect_verdict(sample, 0);
    assert_int_equal(header.size, sample.len);
    assert_false(header.has_addresses);
    assert_int_equal(header.tlvs.len, 0);
}

static void expect_address(const gyre_address *address, const char *text) {
    gyre_address expected;
    require_ok(gyre_address_parse(&expected, text));
    assert_int_equal(address->length, expected.length);
    assert_memory_equal(&address->storage, &expected.storage, expected.length);
}

static void expect_addresses(struct sample sample, const char *peer, const char *local) {
    expect_verdict(sample, 0);
    assert_int_equal(header.size, sample.len);
    assert_true(header.has_addresses);
    expect_address(&header.peer, peer);
    expect_address(&header.local, local);
}

/* `expected` is NULL if there should be none. */
static void expect_tlv(uint8_t type, const char *expected) {
    struct gyre__proxy_span value;
    require(gyre__proxy_find_tlv(&value, header.tlvs, type) == (expected != NULL));
    if (expected) {
        assert_int_equal(value.len, strlen(expected));
        assert_memory_equal(value.bytes, expected, value.len);
    }
}

static void other_protocols_are_refused_at_their_first_wrong_byte(void **state) {
    (void)state;
    expect_fault(SAMPLE("G"), -EPROTO, "no PROXY header");
    expect_fault(SAMPLE("PO"), -EPROTO, "no PROXY header");
    expect_fault(SAMPLE("p"), -EPROTO, "no PROXY header");
    expect_fault(SAMPLE("PROXY\t"), -EPROTO, "no PROXY header");
    expect_fault(SAMPLE("\r\n\r\nG"), -EPROTO, "no PROXY header");
    expect_fault(SAMPLE("\x16"), -EPROTO, "TLS");
}

static void what_follows_a_header_is_no_part_of_it(void **state) {
    (void)state;
    const struct sample samples[] = {
        SAMPLE(V1_TCP4 "\r\n\3"),
        SAMPLE("PROXY UNKNOWN\r\n\r\n\3"),
        SAMPLE(V2_LOCAL "\3\0\4"),
        SAMPLE(V2_TCP4("\0\x0c") "\3\0\4"),
    };
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        require_ok(parse(samples[i], samples[i].len));
        assert_int_equal(header.size, samples[i].len - 3);
    }
}

static void v1_gives_both_addresses(void **state) {
    (void)state;
    expect_addresses(SAMPLE(V1_TCP4), "192.0.2.1:4321", "192.0.2.2:80");
    expect_addresses(SAMPLE("PROXY TCP4 255.255.255.255 0.0.0.0 65535 0\r\n"),
                     "255.255.255.255:65535", "0.0.0.0:0");
    expect_addresses(SAMPLE("PROXY TCP6 2001:DB8::a ::ffff:192.0.2.2 1 2\r\n"), "[2001:db8::a]:1",
                     "[::ffff:192.0.2.2]:2");
}

static void v1_takes_a_destination_of_the_other_family_as_nginx_sends_it(void **state) {
    (void)state;
    expect_addresses(SAMPLE("PROXY TCP6 2001:db8::a 127.0.0.1 1 2\r\n"), "[2001:db8::a]:1",
                     "127.0.0.1:2");
    expect_addresses(SAMPLE("PROXY TCP4 192.0.2.1 ::1 1 2\r\n"), "192.0.2.1:1", "[::1]:2");
    expect_fault(SAMPLE("PROXY TCP4 192.0.2.1 beef "), -EPROTO, "destination");
}

#define LONGEST_IPV6 "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"
#define LONGEST_ENDS " " LONGEST_IPV6 " " LONGEST_IPV6 " 65535 65535"

static void v1_takes_107_bytes_and_no_more(void **state) {
    (void)state;
    const char *longest = "[" LONGEST_IPV6 "]:65535";
    expect_addresses(SAMPLE("PROXY TCP6" LONGEST_ENDS "\r\n"), longest, longest);
    expect_no_addresses(SAMPLE("PROXY UNKNOWN" LONGEST_ENDS "\r\n"));
    assert_int_equal(header.size, GYRE__PROXY_MAX_V1);
    expect_fault(SAMPLE("PROXY UNKNOWN" LONGEST_ENDS "5\r"), -EMSGSIZE, "107");
    struct sample whole = SAMPLE("PROXY UNKNOWN" LONGEST_ENDS "5\r\n");
    assert_int_equal(parse(whole, whole.len), -EMSGSIZE);
}

static void v1_unknown_ignores_the_rest_of_its_line(void **state) {
    (void)state;
    expect_no_addresses(SAMPLE("PROXY UNKNOWN\r\n"));
    expect_no_addresses(SAMPLE("PROXY UNKNOWN any\0thing \xff\r\n"));
}

static void v1_refuses_what_does_not_match_exactly(void **state) {
    (void)state;
    expect_fault(SAMPLE("PROXY  "), -EPROTO, "TCP4, TCP6 or UNKNOWN");
    expect_fault(SAMPLE("PROXY TCP5"), -EPROTO, "TCP4, TCP6 or UNKNOWN");
    expect_fault(SAMPLE("PROXY UNKNOWNS"), -EPROTO, "TCP4, TCP6 or UNKNOWN");
    expect_fault(SAMPLE("PROXY TCP4  "), -EPROTO, "IPv4");
    expect_fault(SAMPLE("PROXY TCP4 :"), -EPROTO, "IPv4");
    expect_fault(SAMPLE("PROXY TCP4 1.2.3 "), -EPROTO, "IPv4");
    expect_fault(SAMPLE("PROXY TCP4 1.2.3.04 "), -EPROTO, "IPv4");
    expect_fault(SAMPLE("PROXY TCP4 1.2.3.4\0"), -EPROTO, "IPv4");
    expect_fault(SAMPLE("PROXY TCP4 1.2.3.4 1.2.3.256 "), -EPROTO, "IPv4");
    expect_fault(SAMPLE("PROXY TCP6 1.2.3.4 "), -EPROTO, "IPv6");
    expect_fault(SAMPLE("PROXY TCP6 ::1 fe80::1%"), -EPROTO, "IPv6");
    expect_fault(SAMPLE("PROXY TCP6 " LONGEST_IPV6 ":ffff:f"), -EPROTO, "IPv6");
    expect_fault(SAMPLE("PROXY TCP6 :: :: 65536"), -EPROTO, "ports");
    expect_fault(SAMPLE("PROXY TCP6 :: :: 01"), -EPROTO, "ports");
    expect_fault(SAMPLE("PROXY TCP6 :: :: +"), -EPROTO, "ports");
    expect_fault(SAMPLE("PROXY TCP6 :: :: 1\r"), -EPROTO, "ports");
    expect_fault(SAMPLE("PROXY TCP6 :: :: 1 \r"), -EPROTO, "ports");
}

static void v1_must_end_with_crlf(void **state) {
    (void)state;
    expect_fault(SAMPLE("PROXY TCP6 :: :: 1 2 "), -EPROTO, "CRLF");
    expect_fault(SAMPLE("PROXY TCP6 :: :: 1 2\n"), -EPROTO, "CRLF");
    expect_fault(SAMPLE("PROXY TCP6 :: :: 1 2\rG"), -EPROTO, "CRLF");
    expect_fault(SAMPLE("PROXY UNKNOWN\n"), -EPROTO, "CRLF");
    expect_fault(SAMPLE("PROXY UNKNOWN a\n"), -EPROTO, "CRLF");
}

#define IPV6_ENDING(last) "\x20\x01\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0" last

static void v2_gives_both_addresses(void **state) {
    (void)state;
    expect_addresses(SAMPLE(V2_TCP4("\0\x0c")), "192.0.2.1:4321", "192.0.2.2:80");
    expect_addresses(SAMPLE(V2 "\x21\x21\0\x24" IPV6_ENDING("\1") IPV6_ENDING("\2") "\xff\xff\0\1"),
                     "[2001:db8::1]:65535", "[2001:db8::2]:1");
    expect_addresses(SAMPLE(V2 "\x21\x12\0\x0c\1\2\3\4\5\6\7\10\0\1\0\2"), "1.2.3.4:1",
                     "5.6.7.8:2");
}

static void v2_gives_unix_addresses_of_every_kind(void **state) {
    (void)state;
    char bytes[16 + 216] = V2 "\x21\x31\0\xd8/run/client\0rubbish";
    char *second = bytes + 16 + 108;
    struct sample sample = {bytes, sizeof bytes};
    memcpy(second, "\0abstract", sizeof "\0abstract");
    expect_addresses(sample, "unix:/run/client", "unix:@abstract");

    memset(bytes + 16, 0, 108);
    memset(second, 'x', 108);
    expect_verdict(sample, 0);
    assert_int_equal(header.peer.length, sizeof(sa_family_t));
    assert_int_equal(header.local.length, sizeof(sa_family_t) + 108);
}

static void v2_local_and_unspecified_pass_over_their_block(void **state) {
    (void)state;
    expect_no_addresses(SAMPLE(V2_LOCAL));
    expect_no_addresses(SAMPLE(V2 "\x20\x11\0\x0c\1\2\3\4\5\6\7\10\0\1\0\2"));
    expect_no_addresses(SAMPLE(V2 "\x20\xff\0\2\3\3"));
    expect_no_addresses(SAMPLE(V2 "\x21\0\0\2\3\3"));
    expect_no_addresses(SAMPLE(V2 "\x21\x10\0\0"));
    expect_no_addresses(SAMPLE(V2 "\x21\x01\0\0"));
}

static void v2_refuses_unassigned_values_and_short_blocks(void **state) {
    (void)state;
    expect_fault(SAMPLE(V2 "\x11"), -EPROTO, "version 2");
    expect_fault(SAMPLE(V2 "\x22"), -EPROTO, "LOCAL or PROXY");
    expect_fault(SAMPLE(V2 "\x21\x41"), -EPROTO, "family");
    expect_fault(SAMPLE(V2 "\x21\x13"), -EPROTO, "transport");
    expect_fault(SAMPLE(V2 "\x21\x11\0\x0b"), -EPROTO, "too short");
    expect_fault(SAMPLE(V2 "\x21\x21\0\x23"), -EPROTO, "too short");
    expect_fault(SAMPLE(V2 "\x21\x31\0\xd7"), -EPROTO, "too short");
}

static void v2_takes_16_kib_and_no_more(void **state) {
    (void)state;
    static const char largest[GYRE__PROXY_MAX_V2] = V2_TCP4("\x3f\xf0") "\4\x3f\xe1";
    expect_addresses((struct sample){largest, sizeof largest}, "192.0.2.1:4321", "192.0.2.2:80");
    expect_fault(SAMPLE(V2 "\x21\x11\x3f\xf1"), -EMSGSIZE, "16 KiB");
    expect_fault(SAMPLE(V2 "\x20\0\xff\xff"), -EMSGSIZE, "16 KiB");
}

static void tlvs_are_found_by_type(void **state) {
    (void)state;
    expect_verdict(SAMPLE(V2_TCP4("\0\x1e") "\1\0\2h2\4\0\0\xe0\0\1x\1\0\3two"), 0);
    expect_tlv(0x01, "h2");
    expect_tlv(0x04, "");
    expect_tlv(0xe0, "x");
    expect_tlv(0x02, NULL);
}

static void ssl_tlvs_are_found_only_inside_theirs(void **state) {
    (void)state;
    expect_verdict(SAMPLE(V2_TCP4("\0\x21") "\x21\0\1x\x20\0\x0e\7\0\0\0\0\x22\0\2me\x23\0\2x"), 0);
    expect_tlv(0x22, "me");
    expect_tlv(0x21, NULL);
    expect_tlv(0x23, NULL); /* it runs past the end */
    expect_verdict(SAMPLE(V2_TCP4("\0\x10") "\x20\0\1\7"), 0);
    expect_tlv(0x22, NULL);
}

static void tlv_that_overruns_the_header_is_refused(void **state) {
    (void)state;
    expect_fault(SAMPLE(V2_TCP4("\0\x10") "\1\0\2"), -EPROTO, "past the end");
    expect_fault(SAMPLE(V2_TCP4("\0\x11") "\1\0\1"), -EPROTO, "past the end");
    expect_fault(SAMPLE(V2 "\x21\x11\0\x0e"), -EPROTO, "past the end");
}

static void checksum_catches_any_changed_bit(void **state) {
    (void)state;
    /* As HAProxy 2.6 sent it. */
    char bytes[] = V2 "\x21\x11\x00\x19\x7f\x00\x00\x01\x7f\x00\x00\x01\x8d\x2c\xa0\x81"
                      "\x03\x00\x04\x08\xa1\x75\x22\x05\x00\x03\x78\x79\x7a";
    struct sample sample = {bytes, sizeof bytes - 1};
    expect_verdict(sample, 0);
    for (size_t i = 16; i < sample.len; i++) {
        bool is_checksum_type = i == 28;
        for (int bit = 0; bit < 8 && !is_checksum_type; bit++) {
            bytes[i] = (char)(bytes[i] ^ 1 << bit);
            assert_int_equal(parse(sample, sample.len), -EPROTO);
            bytes[i] = (char)(bytes[i] ^ 1 << bit);
        }
    }
    bytes[16] = 0;
    expect_fault(sample, -EPROTO, "does not match its CRC32C");
    expect_fault(SAMPLE(V2_TCP4("\0\x12") "\3\0\3"), -EPROTO, "4 bytes");
    expect_fault(SAMPLE(V2_TCP4("\0\x1a") "\3\0\4\0\0\0\0\3\0\4"), -EPROTO, "one CRC32C");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_protocols_are_refused_at_their_first_wrong_byte),
        cmocka_unit_test(what_follows_a_header_is_no_part_of_it),
        cmocka_unit_test(v1_gives_both_addresses),
        cmocka_unit_test(v1_takes_a_destination_of_the_other_family_as_nginx_sends_it),
        cmocka_unit_test(v1_takes_107_bytes_and_no_more),
        cmocka_unit_test(v1_unknown_ignores_the_rest_of_its_line),
        cmocka_unit_test(v1_refuses_what_does_not_match_exactly),
        cmocka_unit_test(v1_must_end_with_crlf),
        cmocka_unit_test(v2_gives_both_addresses),
        cmocka_unit_test(v2_gives_unix_addresses_of_every_kind),
        cmocka_unit_test(v2_local_and_unspecified_pass_over_their_block),
        cmocka_unit_test(v2_refuses_unassigned_values_and_short_blocks),
        cmocka_unit_test(v2_takes_16_kib_and_no_more),
        cmocka_unit_test(tlvs_are_found_by_type),
        cmocka_unit_test(ssl_tlvs_are_found_only_inside_theirs),
        cmocka_unit_test(tlv_that_overruns_the_header_is_refused),
        cmocka_unit_test(checksum_catches_any_changed_bit),
    };
    return RUN_SUITE(tests);
}
