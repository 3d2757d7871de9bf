/* The hierarchy against a naive model, and the bounds on its housekeeping. */
#include "wheel/hierarchy.h"
#include "wheel/times.h"

#include <stdlib.h>

enum {
    ITEMS = 96,
    RUNS = 300,
    STEPS = 1500,
};

struct item {
    struct gyre__wheel_entry entry;
    bool pending;
    bool extended; /* so it may take any place in its tick */
    gyre_ns due;
    uint64_t order;
};

struct model {
    struct gyre__hierarchy wheel;
    struct item items[ITEMS];
    gyre_ns tick, now;
    unsigned span_bits;
    uint64_t seed, order;
    size_t taken, extensions, lags;
};

static struct item *random_item(struct model *model) {
    return &model->items[random_below(&model->seed, ITEMS)];
}

static gyre_ns random_deadline(struct model *model) {
    gyre_ns ticks = random_span(&model->seed, model->span_bits);
    switch (random_below(&model->seed, 12)) {
    case 0:
        return model->now - random_span(&model->seed, 62);
    case 1:
        return GYRE_NEVER - random_span(&model->seed, 4);
    case 2:
        return gyre__ns_after(model->now, random_span(&model->seed, 63));
    case 3:
    case 4:
    case 5:
    case 6:
        return random_item(model)->entry.deadline; /* a shared tick */
    default:
        return ticks_after(model->now, ticks, model->tick);
    }
}

static void forget(struct model *model, struct item *item) {
    if (item->pending) {
        gyre__hierarchy_remove(&model->wheel, &item->entry);
        item->pending = false;
    }
}

static void set(struct model *model, struct item *item, gyre_ns deadline) {
    item->extended = item->pending && gyre__hierarchy_extend(&model->wheel, &item->entry, deadline);
    model->extensions += item->extended;
    if (!item->extended) {
        forget(model, item);
        item->entry.deadline = deadline;
        if (deadline > 0 && model->order % 2 == 0) {
            gyre__hierarchy_add_quickly(&model->wheel, &item->entry);
        } else {
            gyre__hierarchy_add(&model->wheel, &item->entry);
        }
    }
    gyre_ns cursor_time = (gyre_ns)model->wheel.cursor * model->tick;
    item->due = rounded_up(gyre__ns_max(deadline, cursor_time), model->tick);
    item->order = model->order++;
    item->pending = true;
}

static gyre_ns first_due(const struct model *model) {
    gyre_ns first = GYRE_NEVER;
    for (const struct item *item = model->items; item < model->items + ITEMS; item++) {
        first = item->pending ? gyre__ns_min(first, item->due) : first;
    }
    return first;
}

/* Whether it is worth calling again. */
static bool take(struct model *model, size_t moves) {
    struct gyre__wheel_entry *entry = gyre__hierarchy_take(&model->wheel, model->now, &moves);
    if (!entry) {
        require(moves == 0 || first_due(model) > model->now);
        model->lags += first_due(model) <= model->now;
        return moves == 0;
    }
    struct item *taken = GYRE__OWNER(entry, struct item, entry);
    require(taken->pending && !gyre__linked(&entry->link));
    require(taken->due <= model->now && taken->due == first_due(model));
    taken->pending = false;
    for (const struct item *item = model->items; item < model->items + ITEMS; item++) {
        if (item->pending && item->due == taken->due && !item->extended && !taken->extended) {
            require(item->order > taken->order);
        }
    }
    model->taken++;
    return true;
}

static void move_time(struct model *model, gyre_ns time) {
    model->now = gyre__ns_min(gyre__ns_max(model->now, time), GYRE_NEVER - 1);
}

static void random_step(struct model *model) {
    size_t moves = (size_t)random_below(&model->seed, 4);
    uint64_t choice = random_below(&model->seed, 100);
    if (choice < 45) {
        set(model, random_item(model), random_deadline(model));
    } else if (choice < 50) {
        forget(model, random_item(model));
    } else if (choice < 80) {
        (void)take(model, moves);
    } else if (choice < 85) {
        gyre__hierarchy_prepare(&model->wheel, &moves);
    } else if (choice < 90) {
        while (take(model, moves + 1)) {
        }
    } else if (choice < 97) {
        gyre_ns limit = ticks_after(model->now, INT64_C(1) << model->span_bits, model->tick);
        move_time(model, gyre__ns_min(gyre__hierarchy_next(&model->wheel), limit));
    } else {
        gyre_ns ticks = random_span(&model->seed, model->span_bits);
        move_time(model, gyre__ns_after(ticks_after(model->now, ticks, model->tick), 1));
    }
    require(gyre__hierarchy_next(&model->wheel) <= first_due(model));
}

static void random_operations_agree_with_a_naive_model(void **state) {
    (void)state;
    static const gyre_ns ticks[] = {1, 7, GYRE_US(10), GYRE_MS(1), GYRE_SEC(1)};
    static struct model model;
    model.seed = test_seed();
    for (int run = 0; run < RUNS; run++) {
        model.tick = ticks[random_below(&model.seed, COUNT_OF(ticks))];
        model.span_bits = 9 + (unsigned)random_below(&model.seed, run % 4 ? 18 : 48);
        gyre_ns uptime = random_span(&model.seed, 62);
        model.now = run % 8 == 1 ? GYRE_NEVER - 1 - uptime : uptime;
        gyre__hierarchy_init(&model.wheel, model.tick, model.now);
        for (int step = 0; step < STEPS; step++) {
            random_step(&model);
        }
        move_time(&model, GYRE_NEVER);
        while (take(&model, 3)) {
        }
        for (size_t i = 0; i < ITEMS; i++) {
            require(!model.items[i].pending || model.items[i].due == GYRE_NEVER);
            forget(&model, &model.items[i]);
            model.items[i].entry.deadline = 0;
        }
        require(gyre__hierarchy_next(&model.wheel) == GYRE_NEVER);
        gyre__hierarchy_clear(&model.wheel);
    }
    require(model.taken > 0 && model.extensions > 0 && model.lags > 0);
}

enum {
    CROWD = 100000,
    BATCH = 512,
};

struct crowd {
    struct gyre__hierarchy wheel;
    struct gyre__wheel_entry entries[CROWD];
};

/* The arguments are in ticks. */
static struct crowd *new_crowd(gyre_ns first, gyre_ns spread) {
    struct crowd *crowd = calloc(1, sizeof *crowd);
    require(crowd);
    gyre__hierarchy_init(&crowd->wheel, GYRE_MS(1), 0);
    for (gyre_ns i = 0; i < CROWD; i++) {
        crowd->entries[i].deadline = GYRE_MS(first + i * 7919 % spread);
        gyre__hierarchy_add(&crowd->wheel, &crowd->entries[i]);
    }
    return crowd;
}

static void free_crowd(struct crowd *crowd) {
    gyre__hierarchy_clear(&crowd->wheel);
    require(crowd->wheel.blocks.slabs_in_use + crowd->wheel.blocks.spares == 0);
    free(crowd);
}

/* Calls only when asked to, and allows no moves at all for taking. Returns the moves made. */
static size_t serve_on_time(struct crowd *crowd) {
    size_t total = 0;
    gyre_ns now = 0;
    for (size_t taken = 0; taken < CROWD;) {
        now = gyre__ns_max(now, gyre__hierarchy_next(&crowd->wheel));
        size_t moves = 0;
        for (const struct gyre__wheel_entry *entry;
             (entry = gyre__hierarchy_take(&crowd->wheel, now, &moves)); taken++) {
            require(entry->deadline == now);
        }
        require(crowd->wheel.cursor == (uint64_t)(now / GYRE_MS(1)));
        moves = BATCH;
        gyre__hierarchy_prepare(&crowd->wheel, &moves);
        total += BATCH - moves;
    }
    return total;
}

static void all_moves_are_made_ahead_of_the_deadlines(void **state) {
    (void)state;
    struct crowd *crowd = new_crowd(1 << 20, 30000);
    assert_in_range(serve_on_time(crowd), CROWD, 3 * CROWD);
    free_crowd(crowd);
}

static void extending_many_times_costs_one_more_move(void **state) {
    (void)state;
    struct crowd *crowd = new_crowd(1000, 1);
    for (gyre_ns deadline = GYRE_MS(1100); deadline <= GYRE_MS(2000); deadline += GYRE_MS(100)) {
        for (size_t i = 0; i < CROWD; i++) {
            require(gyre__hierarchy_extend(&crowd->wheel, &crowd->entries[i], deadline));
        }
    }
    /* Giving back memory is charged as moves too. */
    assert_in_range(serve_on_time(crowd), 2 * CROWD, 2 * CROWD + CROWD / 10);
    free_crowd(crowd);
}

static void after_a_jump_moves_stay_within_the_budget(void **state) {
    (void)state;
    struct crowd *crowd = new_crowd(1000, 1);
    size_t calls = 0;
    const struct gyre__wheel_entry *first = NULL;
    for (; !first; calls++) {
        size_t moves = BATCH;
        first = gyre__hierarchy_take(&crowd->wheel, GYRE_NEVER - 1, &moves);
    }
    assert_int_equal(calls, CROWD / BATCH + 1);
    assert_ptr_equal(first, &crowd->entries[0]);
    free_crowd(crowd);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_operations_agree_with_a_naive_model),
        cmocka_unit_test(all_moves_are_made_ahead_of_the_deadlines),
        cmocka_unit_test(extending_many_times_costs_one_more_move),
        cmocka_unit_test(after_a_jump_moves_stay_within_the_budget),
    };
    return RUN_SUITE(tests);
}
