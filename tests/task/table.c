/* The hash, and the table that tasks and the cache share. */
#include "table/table.h"
#include "support/suite.h"

#include <stdlib.h>
#include <string.h>

/* SipHash-2-4's reference vectors: the key is the bytes 0 to 15, and message N the first N of 0, 1,
 * 2 and so on. */
static const uint64_t published[64] = {
    0x726fdb47dd0e0e31, 0x74f839c593dc67fd, 0x0d6c8009d9a94f5a, 0x85676696d7fb7e2d,
    0xcf2794e0277187b7, 0x18765564cd99a68d, 0xcbc9466e58fee3ce, 0xab0200f58b01d137,
    0x93f5f5799a932462, 0x9e0082df0ba9e4b0, 0x7a5dbbc594ddb9f3, 0xf4b32f46226bada7,
    0x751e8fbc860ee5fb, 0x14ea5627c0843d90, 0xf723ca908e7af2ee, 0xa129ca6149be45e5,
    0x3f2acc7f57c29bdb, 0x699ae9f52cbe4794, 0x4bc1b3f0968dd39c, 0xbb6dc91da77961bd,
    0xbed65cf21aa2ee98, 0xd0f2cbb02e3b67c7, 0x93536795e3a33e88, 0xa80c038ccd5ccec8,
    0xb8ad50c6f649af94, 0xbce192de8a85b8ea, 0x17d835b85bbb15f3, 0x2f2e6163076bcfad,
    0xde4daaaca71dc9a5, 0xa6a2506687956571, 0xad87a3535c49ef28, 0x32d892fad841c342,
    0x7127512f72f27cce, 0xa7f32346f95978e3, 0x12e0b01abb051238, 0x15e034d40fa197ae,
    0x314dffbe0815a3b4, 0x027990f029623981, 0xcadcd4e59ef40c4d, 0x9abfd8766a33735c,
    0x0e3ea96b5304a7d0, 0xad0c42d6fc585992, 0x187306c89bc215a9, 0xd4a60abcf3792b95,
    0xf935451de4f21df2, 0xa9538f0419755787, 0xdb9acddff56ca510, 0xd06c98cd5c0975eb,
    0xe612a3cb9ecba951, 0xc766e62cfcadaf96, 0xee64435a9752fe72, 0xa192d576b245165a,
    0x0a8787bf8ecb74b2, 0x81b3e73d20b49b6f, 0x7fa8220ba3b2ecea, 0x245731c13ca42499,
    0xb78dbfaf3a8d83bd, 0xea1ad565322a1a0b, 0x60e61c23a3795013, 0x6606d7e446282b93,
    0x6ca4ecb15c5f91e1, 0x9f626da15c9625f3, 0xe51b38608ef25f57, 0x958a324ceb064572,
};

static const struct gyre__siphash_key reference_key = {{0x0706050403020100, 0x0f0e0d0c0b0a0908}};

enum {
    ITEMS = 100000,
    BLOCKS = 17,
};

struct item {
    struct gyre__table_entry entry;
    char key[2 * BLOCKS];
};

/* Every string of the same number of these blocks has the same hash * 31 + byte, or * 33. */
static const char *const colliding_blocks[][2] = {{"Aa", "BB"}, {"Ez", "FY"}};

static struct item *make_items(struct gyre__table *table, const char *const blocks[2]) {
    require_ok(gyre__table_init(table, &reference_key, 0, offsetof(struct item, key)));
    struct item *items = calloc(ITEMS, sizeof *items);
    require(items);
    for (size_t i = 0; i < ITEMS; i++) {
        char key[2 * BLOCKS];
        for (size_t block = 0; block < BLOCKS; block++) {
            memcpy(key + 2 * block, blocks[i >> block & 1], 2);
        }
        gyre__table_set_key(table, &items[i].entry, gyre__table_key(table, key, sizeof key));
    }
    return items;
}

static bool holds(const struct gyre__table *table, const struct item *item) {
    return gyre__table_find(table, gyre__table_key_of(table, &item->entry)) == &item->entry;
}

static void siphash_matches_its_published_vectors(void **state) {
    (void)state;
    unsigned char message[COUNT_OF(published)] = {0};
    for (size_t len = 0; len < COUNT_OF(published); len++) {
        assert_int_equal(gyre__siphash(&reference_key, message, len), published[len]);
        message[len] = (unsigned char)len;
    }
}

static void random_keys_differ(void **state) {
    (void)state;
    struct gyre__siphash_key first = {{0}}, second = {{0}};
    require_ok(gyre__siphash_random_key(&first));
    require_ok(gyre__siphash_random_key(&second));
    assert_int_not_equal(first.words[0], second.words[0]);
    assert_int_not_equal(first.words[1], second.words[1]);
}

static void keys_that_collide_under_simple_hashes_keep_chains_short(void **state) {
    (void)state;
    for (size_t kind = 0; kind < COUNT_OF(colliding_blocks); kind++) {
        struct gyre__table table;
        struct item *items = make_items(&table, colliding_blocks[kind]);
        for (size_t i = 0; i < ITEMS; i++) {
            gyre__table_insert(&table, &items[i].entry);
        }
        for (size_t i = 0; i < ITEMS; i++) {
            size_t length = 0;
            for (const struct gyre__table_entry *at = &items[i].entry; at; at = at->next) {
                length++;
            }
            assert_in_range(length, 1, 12);
        }
        gyre__table_destroy(&table);
        free(items);
    }
}

static void grows_and_shrinks_a_few_buckets_at_a_time(void **state) {
    (void)state;
    struct gyre__table table;
    struct item *items = make_items(&table, colliding_blocks[0]);
    size_t fewest = table.buckets;
    for (size_t i = 0; i < ITEMS; i++) {
        size_t before = table.buckets;
        assert_false(holds(&table, &items[i]));
        gyre__table_insert(&table, &items[i].entry);
        assert_in_range(table.buckets - before, 0, 2);
        assert_true(holds(&table, &items[i]) && holds(&table, &items[i / 2]));
    }
    assert_in_range(table.buckets, ITEMS, 2 * ITEMS);
    for (size_t i = 0; i < ITEMS; i++) {
        size_t before = table.buckets;
        assert_true(holds(&table, &items[i]) && holds(&table, &items[(i + ITEMS) / 2]));
        gyre__table_remove(&table, &items[i].entry);
        assert_in_range(before - table.buckets, 0, 8);
        assert_false(holds(&table, &items[i]));
    }
    assert_int_equal(table.buckets, fewest);
    gyre__table_destroy(&table);
    free(items);
}

static void equal_hashes_do_not_make_keys_equal(void **state) {
    (void)state;
    struct gyre__table table;
    require_ok(gyre__table_init(&table, &reference_key, 0, offsetof(struct item, key)));
    struct item item;
    gyre__table_set_key(&table, &item.entry, (struct gyre__key){"ab", 2, 7});
    gyre__table_insert(&table, &item.entry);
    assert_non_null(gyre__table_find(&table, (struct gyre__key){"ab", 2, 7}));
    assert_null(gyre__table_find(&table, (struct gyre__key){"ac", 2, 7}));
    assert_null(gyre__table_find(&table, (struct gyre__key){"ab", 1, 7}));
    gyre__table_destroy(&table);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(siphash_matches_its_published_vectors),
        cmocka_unit_test(random_keys_differ),
        cmocka_unit_test(keys_that_collide_under_simple_hashes_keep_chains_short),
        cmocka_unit_test(grows_and_shrinks_a_few_buckets_at_a_time),
        cmocka_unit_test(equal_hashes_do_not_make_keys_equal),
    };
    return RUN_SUITE(tests);
}
