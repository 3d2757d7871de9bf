/* The four structures of gyre/wheel.h, driven as a loop of one's own would drive them. */
#include "timers/contender.h"

#include <gyre/wheel.h>

const char *const contender_variants[] = {
    [GYRE_WHEEL_HIERARCHICAL] = "hierarchical",
    [GYRE_WHEEL_HASHED] = "hashed",
    [GYRE_WHEEL_BINARY_HEAP] = "binary-heap",
    [GYRE_WHEEL_4ARY_HEAP] = "4-ary-heap",
    NULL,
};
const char contender_variants_help[] = "hierarchical, hashed, binary-heap or 4-ary-heap";

/* One circle covers the minute in which timers are started. */
enum {
    HASHED_SLOTS = 65536
};

static gyre_wheel *wheel;
static gyre_wheel_entry *entries;
static gyre_ns now;

void contender_open(size_t variant, bool will_sleep) {
    (void)will_sleep;
    now = bench_now();
    gyre_wheel_options options = {
        .kind = (gyre_wheel_kind)variant, .slots = HASHED_SLOTS, .now = now};
    bench_check(gyre_wheel_new(&wheel, &options), "gyre_wheel_new");
}

void contender_make_timers(size_t count) {
    entries = bench_allocate(count, sizeof *entries);
    for (size_t i = 0; i < count; i++) {
        entries[i].data = contender_data(i);
    }
}

void contender_start(const struct batch *batch) {
    int errors = 0;
    for (size_t i = 0; i < batch->count; i++) {
        gyre_ns deadline = now + GYRE_US(batch->delays_us[i]);
        errors |= gyre_wheel_add(wheel, &entries[batch->timers[i]], deadline);
    }
    bench_check(errors, "gyre_wheel_add");
}

void contender_extend(const struct batch *batch) {
    int errors = 0;
    for (size_t i = 0; i < batch->count; i++) {
        gyre_ns deadline = now + GYRE_US(batch->delays_us[i]);
        errors |= gyre_wheel_move(wheel, &entries[batch->timers[i]], deadline);
    }
    bench_check(errors, "gyre_wheel_move");
}

void contender_cancel(const struct batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        gyre_wheel_remove(wheel, &entries[batch->timers[i]]);
    }
}

/* A bare structure has nothing to wait with. */
void contender_turn(bool wait) {
    (void)wait;
    now = bench_now();
    gyre_wheel_entry *entry;
    while ((entry = gyre_wheel_take(wheel, now))) {
        contender_note(entry->data);
    }
}
