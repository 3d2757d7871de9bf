/* gyre-kv's request parser, on input that is cut up, damaged or at a limit. */
#include "../../examples/kv/request.h"
#include "support/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct request whole, pieced;
static char input[REQUEST_MAX_SIZE + 64];

static const char *const samples[] = {
    "*3\r\n$3\r\nSET\r\n$0\r\n\r\n$4\r\na\r\nb\r\n",
    "  SET '' \"a\\r\\x0ab\"\r\n",
    "SET \"\" a\"\\r\\nb\"\n",
};

static enum request_status parse_whole(size_t len) {
    return parse_request(&whole, &(struct request_progress){0}, input, len);
}

/* Each prefix gets memory of its exact size, so that a sanitizer sees any look past its end. */
static void assert_same_byte_by_byte(size_t len) {
    enum request_status expected = parse_whole(len), status = REQUEST_INCOMPLETE;
    struct request_progress progress = {0};
    for (size_t part = 1; part <= len && status == REQUEST_INCOMPLETE; part++) {
        char *copy = malloc(part);
        require(copy);
        status = parse_request(&pieced, &progress, memcpy(copy, input, part), part);
        if (status == REQUEST_COMPLETE) {
            assert_true(whole.size == part && pieced.size == part && whole.count == pieced.count);
            for (size_t i = 0; i < whole.count; i++) {
                assert_int_equal(pieced.words[i].len, whole.words[i].len);
                assert_memory_equal(pieced.words[i].bytes, whole.words[i].bytes,
                                    whole.words[i].len);
            }
        }
        free(copy);
    }
    assert_int_equal(status, expected);
}

static void arrays_and_inline_commands_give_the_same_words(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        size_t len = (size_t)sprintf(input, "%sPING\n", samples[i]);
        assert_int_equal(parse_whole(len), REQUEST_COMPLETE);
        assert_true(whole.size == strlen(samples[i]) && whole.count == 3);
        assert_true(whole.words[0].len == 3 && whole.words[1].len == 0 && whole.words[2].len == 4);
        assert_memory_equal(whole.words[2].bytes, "a\r\nb", 4);
        assert_same_byte_by_byte(len);
    }
}

static void damaged_input_parses_the_same_however_it_is_cut(void **state) {
    (void)state;
    static const char alphabet[] = "*$-019\r\n\"'\\x \xff";
    uint64_t seed = test_seed();
    for (size_t round = 0; round < 6000; round++) {
        size_t len = (size_t)sprintf(input, "%s", samples[round % COUNT_OF(samples)]);
        for (uint64_t changes = 1 + random_below(&seed, 3); changes > 0; changes--) {
            size_t at = random_below(&seed, len);
            input[at] = alphabet[random_below(&seed, sizeof alphabet)];
        }
        assert_same_byte_by_byte(len);
    }
}

/* Spoiling what has been checked shows that it is not looked at again. */
static void input_that_trickles_in_is_not_scanned_again(void **state) {
    (void)state;
    const char *const beginnings[] = {"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$9\r\n",
                                      "SET key and a long value"};
    for (size_t i = 0; i < COUNT_OF(beginnings); i++) {
        struct request_progress progress = {0};
        size_t len = (size_t)sprintf(input, "%sv", beginnings[i]);
        assert_int_equal(parse_request(&pieced, &progress, input, len - 1), REQUEST_INCOMPLETE);
        memset(input + 1, '\n', 18);
        assert_int_equal(parse_request(&pieced, &progress, input, len), REQUEST_INCOMPLETE);
    }
}

static size_t write_array(size_t size, int words) {
    int header =
        sprintf(input, "*%d\r\n$%zu\r\n", words, size - sizeof "*1\r\n$1234567\r\n\r\n" + 1);
    memset(input + header, 'v', size - (size_t)header);
    input[size - 2] = '\r';
    input[size - 1] = '\n';
    return size;
}

static void limits_hold_to_the_byte(void **state) {
    (void)state;
    assert_int_equal(parse_whole(write_array(REQUEST_MAX_SIZE, 1)), REQUEST_COMPLETE);
    assert_int_equal(parse_whole(write_array(REQUEST_MAX_SIZE + 1, 1)), REQUEST_MALFORMED);
    assert_int_equal(parse_whole(write_array(REQUEST_MAX_SIZE, 2)), REQUEST_MALFORMED);
    for (size_t excess = 0; excess < 2; excess++) {
        enum request_status expected = excess ? REQUEST_MALFORMED : REQUEST_COMPLETE;
        size_t len = REQUEST_MAX_INLINE + excess;
        memset(input, 'x', len);
        input[len - 1] = '\n';
        assert_int_equal(parse_whole(len), expected);

        len = 2 * (REQUEST_MAX_WORDS + excess);
        for (size_t at = 1; at < len; at += 2) {
            input[at] = at == len - 1 ? '\n' : ' ';
        }
        assert_int_equal(parse_whole(len), expected);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arrays_and_inline_commands_give_the_same_words),
        cmocka_unit_test(damaged_input_parses_the_same_however_it_is_cut),
        cmocka_unit_test(input_that_trickles_in_is_not_scanned_again),
        cmocka_unit_test(limits_hold_to_the_byte),
    };
    return RUN_SUITE(tests);
}
