/* The table of generation-checked ids. */
#include "base/id_table.h"
#include "support/suite.h"

#include <stdlib.h>

enum {
    OBJECTS = 2000,
    SURVIVOR_GAP = 500,
    THREADS = 4,
    ROUNDS = 100,
    BATCH = 200,
};

static struct gyre__id_table table;

static struct object {
    uint64_t id; /* or 0 */
    int met;
} objects[OBJECTS];

static void add(struct object *object) {
    require_ok(gyre__id_add(&object->id, &table, object));
    assert_true(object->id >> 32 != 0 && (object->id & GYRE__ID_SPARE_BITS) == 0);
}

static void take_out(struct object *object) {
    assert_ptr_equal(gyre__id_find(&table, object->id), object);
    gyre__id_remove(&table, object->id);
    assert_null(gyre__id_find(&table, object->id));
    object->id = 0;
}

static int clear(void **state) {
    (void)state;
    gyre__id_table_destroy(&table);
    for (size_t i = 0; i < OBJECTS; i++) {
        objects[i] = (struct object){0};
    }
    return 0;
}

static int compare_ids(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void no_id_comes_back_although_its_page_does(void **state) {
    (void)state;
    static uint64_t ended[20 * OBJECTS];
    uint64_t seed = test_seed();
    for (size_t count = 0; count < COUNT_OF(ended);) {
        size_t from = random_below(&seed, OBJECTS);
        size_t end = from + random_below(&seed, OBJECTS);
        bool adds = random_below(&seed, 2);
        for (size_t at = from; at < end && count < COUNT_OF(ended); at++) {
            struct object *object = &objects[at % OBJECTS];
            if (adds && !object->id) {
                add(object);
            } else if (!adds && object->id) {
                ended[count++] = object->id;
                take_out(object);
            }
        }
    }
    qsort(ended, COUNT_OF(ended), sizeof *ended, compare_ids);
    for (size_t i = 0; i < COUNT_OF(ended); i++) {
        assert_true(i == 0 || ended[i] != ended[i - 1]);
        assert_null(gyre__id_find(&table, ended[i]));
    }
}

static void a_slot_that_runs_out_of_generations_is_retired(void **state) {
    (void)state;
    add(&objects[0]);
    uint32_t index = (uint32_t)objects[0].id;
    struct gyre__id_page *page = gyre__id_page(&table, index / GYRE__ID_PAGE_SLOTS);
    require(page);
    page->slots[0].generation = UINT32_MAX;
    objects[0].id |= (uint64_t)UINT32_MAX << 32;
    take_out(&objects[0]);
    for (int spike = 0; spike < 3; spike++) {
        for (size_t i = 0; i < OBJECTS; i++) {
            add(&objects[i]);
            assert_int_not_equal((uint32_t)objects[i].id, index);
        }
        for (size_t i = 0; i < OBJECTS; i++) {
            take_out(&objects[i]);
        }
        assert_null(gyre__id_find(&table, index));
        if (spike == 1) { /* the next table does not get the slot either */
            gyre__id_table_destroy(&table);
        }
    }
}

static void other_numbers_find_nothing(void **state) {
    (void)state;
    assert_null(gyre__id_find(&table, UINT64_C(1) << 32));
    add(&objects[0]);
    for (int bit = 0; bit < 64; bit++) {
        assert_null(gyre__id_find(&table, objects[0].id ^ UINT64_C(1) << bit));
    }
}

static void survivors_keep_only_their_pages_and_are_each_met_once(void **state) {
    (void)state;
    for (size_t i = 0; i < OBJECTS; i++) {
        add(&objects[i]);
    }
    struct object *object;
    for (uint32_t cursor = 0; (object = gyre__id_next(&table, &cursor));) {
        object->met++;
        /* Frees the pages up to the next survivor. */
        for (size_t at = (size_t)(object - objects); at % SURVIVOR_GAP != 0; at++) {
            take_out(&objects[at]);
        }
    }
    for (size_t i = 0; i < OBJECTS; i++) {
        assert_int_equal(objects[i].met, i % SURVIVOR_GAP <= 1);
    }
    assert_int_equal(table.pages, OBJECTS / SURVIVOR_GAP + 1);
}

static uint64_t drawn[THREADS][ROUNDS * BATCH];

/* Tables come and go, some of them while they still have objects, and so pass their pages on. */
static void *draw_ids(void *argument) {
    uint64_t *ids = argument;
    for (size_t round = 0; round < ROUNDS; round++, ids += BATCH) {
        struct gyre__id_table own = {0};
        for (size_t i = 0; i < BATCH; i++) {
            require_ok(gyre__id_add(&ids[i], &own, &ids[i]));
        }
        for (size_t i = 0; i < BATCH; i++) {
            require(gyre__id_find(&own, ids[i]) == &ids[i]);
            require(round == 0 || !gyre__id_find(&own, (ids - BATCH)[i]));
            if (round % 2) {
                gyre__id_remove(&own, ids[i]);
            }
        }
        gyre__id_table_destroy(&own);
    }
    return NULL;
}

static void no_two_tables_of_any_threads_give_the_same_id(void **state) {
    (void)state;
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        threads[i] = start_thread(draw_ids, drawn[i]);
    }
    for (size_t i = 0; i < THREADS; i++) {
        join_thread(threads[i]);
    }
    uint64_t *all = (uint64_t *)drawn;
    qsort(all, sizeof drawn / sizeof *all, sizeof *all, compare_ids);
    for (size_t i = 1; i < sizeof drawn / sizeof *all; i++) {
        assert_true(all[i] != all[i - 1]);
    }
}

static void the_directory_grows_past_its_first_block(void **state) {
    (void)state;
    static uint64_t ids[(GYRE__ID_BLOCK_ENTRIES + 1) * GYRE__ID_PAGE_SLOTS];
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        require_ok(gyre__id_add(&ids[i], &table, &ids[i]));
    }
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        assert_ptr_equal(gyre__id_find(&table, ids[i]), &ids[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        /* First, while the pages' numbers still come in order. */
        cmocka_unit_test_teardown(survivors_keep_only_their_pages_and_are_each_met_once, clear),
        cmocka_unit_test_teardown(no_id_comes_back_although_its_page_does, clear),
        cmocka_unit_test_teardown(a_slot_that_runs_out_of_generations_is_retired, clear),
        cmocka_unit_test_teardown(other_numbers_find_nothing, clear),
        cmocka_unit_test(no_two_tables_of_any_threads_give_the_same_id),
        cmocka_unit_test_teardown(the_directory_grows_past_its_first_block, clear),
    };
    return RUN_SUITE(tests);
}
