/* A slot against an array, and the memory that its blocks hold. */
#include "wheel/slot.h"
#include "support/suite.h"

#include <stdlib.h>

enum {
    ENTRIES = 20000,
    CROWD = 500000,
};

/* Each entry is appended once, in the order of the array. */
struct model {
    struct gyre__timer_block_pool pool;
    struct gyre__slot slot;
    struct gyre__removals removals;
    struct gyre__wheel_entry *entries;
    size_t popped, appended, count;
};

static void model_init(struct model *model, size_t entries) {
    *model = (struct model){.entries = calloc(entries, sizeof *model->entries)};
    require(model->entries);
    gyre__timer_block_pool_init(&model->pool);
    gyre__slot_init(&model->slot);
}

static void model_destroy(struct model *model) {
    gyre__slot_clear(&model->slot);
    gyre__timer_block_pool_trim(&model->pool);
    require(model->pool.slabs_in_use + model->pool.spares == 0);
    free(model->entries);
}

/* Opening no block is what a lack of memory comes to. */
static void append(struct model *model, bool has_memory) {
    if (has_memory && !model->slot.open) {
        gyre__slot_open_block(&model->slot, &model->pool);
    }
    gyre__slot_append(&model->slot, &model->entries[model->appended++]);
    model->count++;
}

static void take_out(struct model *model, size_t index) {
    if (gyre__linked(&model->entries[index].link)) {
        gyre__entry_remove(&model->entries[index], &model->removals);
        require(!gyre__linked(&model->entries[index].link));
        model->count--;
    }
}

static void pop(struct model *model) {
    while (model->popped < model->appended && !gyre__linked(&model->entries[model->popped].link)) {
        model->popped++;
    }
    gyre__removals_flush(&model->removals);
    require(gyre__slot_empty(&model->slot) == (model->count == 0));
    const struct gyre__wheel_entry *entry = gyre__slot_pop(&model->slot);
    require(entry == (model->count > 0 ? &model->entries[model->popped] : NULL));
    model->count -= entry != NULL;
}

static void count_entry(void *count, const struct gyre__wheel_entry *entry) {
    require(gyre__linked(&entry->link));
    ++*(size_t *)count;
}

static void entries_keep_their_order_in_blocks_and_out_of_them(void **state) {
    (void)state;
    uint64_t seed = test_seed();
    for (int run = 0; run < 40; run++) {
        struct model model;
        model_init(&model, ENTRIES);
        uint64_t removals = random_below(&seed, 8);
        uint64_t reach = UINT64_C(1) << random_below(&seed, 12);
        uint64_t pop_one_in = 1 + random_below(&seed, 8);
        while (model.appended < ENTRIES) {
            append(&model, random_below(&seed, 4) > 0);
            for (uint64_t i = 0; i < removals; i++) {
                size_t back = (size_t)random_below(&seed, reach) % model.appended;
                take_out(&model, model.appended - 1 - back);
            }
            if (random_below(&seed, pop_one_in) == 0) {
                pop(&model);
            }
        }
        size_t visited = 0;
        gyre__removals_flush(&model.removals);
        gyre__slot_visit(&model.slot, count_entry, &visited);
        assert_int_equal(visited, model.count);
        while (model.count > 0) {
            pop(&model);
        }
        model_destroy(&model);
    }
}

static void scattered_survivors_of_a_spike_hold_no_memory(void **state) {
    (void)state;
    struct model model;
    model_init(&model, CROWD);
    while (model.appended < CROWD) {
        append(&model, true);
    }
    assert_in_range(model.pool.slabs_in_use + model.pool.spares, 6 * sizeof(void *),
                    10 * sizeof(void *));
    for (size_t i = 0; i < CROWD; i++) {
        if (i % 32 != 0) {
            take_out(&model, i);
        }
    }
    assert_in_range(model.pool.slabs_in_use, 0, 2);
    while (model.count > 0) {
        pop(&model);
    }
    model_destroy(&model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_keep_their_order_in_blocks_and_out_of_them),
        cmocka_unit_test(scattered_survivors_of_a_spike_hold_no_memory),
    };
    return RUN_SUITE(tests);
}
