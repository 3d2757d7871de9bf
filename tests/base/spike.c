/* After a spike of work, every table gives its memory back, although a few of the spike live on.
 * The linker routes the library's allocations here. */
#include "faults/wrap.h"
#include "support/suite.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SPIKE = 20000,
    SURVIVOR_GAP = SPIKE / 8,
    /* A table that kept its size would hold several times as much. */
    ALLOWANCE = 64 * 1024,
};

static atomic_long held;

static void *count(void *block) {
    held += (long)malloc_usable_size(block);
    return block;
}

WRAP(void *, malloc, size_t size) {
    return count(real_malloc(size));
}

WRAP(void *, calloc, size_t members, size_t size) {
    return count(real_calloc(members, size));
}

WRAP(void *, realloc, void *block, size_t size) {
    held -= (long)malloc_usable_size(block);
    return count(real_realloc(block, size));
}

WRAP(void *, reallocarray, void *block, size_t members, size_t size) {
    return wrap_realloc(block, members * size);
}

WRAP(void, free, void *block) {
    held -= (long)malloc_usable_size(block);
    real_free(block);
}

static gyre_loop *loop;
static gyre_tasks *tasks;
static gyre_cache *cache;

static void check_spike(void (*add)(unsigned number, gyre_ns life)) {
    loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(gyre_tasks_new(&tasks, loop, NULL));
    require_ok(gyre_cache_new(&cache, loop, NULL));
    add(0, GYRE_SEC(1));
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
    long before = held;
    for (unsigned number = 1; number <= SPIKE; number++) {
        add(number, number % SURVIVOR_GAP == 0 ? GYRE_SEC(3600) : GYRE_SEC(1));
    }
    assert_true(held - before > 10 * ALLOWANCE);
    require_ok(gyre_loop_advance(loop, GYRE_SEC(2)));
    assert_in_range(labs(held - before), 0, ALLOWANCE);
    gyre_loop_free(loop);
}

static void on_call(gyre_loop *unused, void *data) {
    (void)unused;
    (void)data;
}

static void add_call(unsigned number, gyre_ns life) {
    (void)number;
    require_ok(gyre_call_after(NULL, loop, life, on_call, NULL, NULL));
}

static void on_task(gyre_tasks *set, const char *id, void *data) {
    (void)set;
    (void)id;
    (void)data;
}

static void add_task(unsigned number, gyre_ns life) {
    char id[16];
    (void)snprintf(id, sizeof id, "%u", number);
    require_ok(gyre_task_add(tasks, id, &(gyre_task_options){.fn = on_task, .delay = life}));
}

static void add_entry(unsigned number, gyre_ns life) {
    require_ok(gyre_cache_set(cache, &number, sizeof number, NULL, life));
}

static void free_set(gyre_loop *unused, void *set) {
    (void)unused;
    gyre_tasks_free(set);
}

/* A set of tasks is a handle that needs no descriptor. */
static void add_handle(unsigned number, gyre_ns life) {
    (void)number;
    gyre_tasks *set;
    require_ok(gyre_tasks_new(&set, loop, NULL));
    require_ok(gyre_call_after(NULL, loop, life, free_set, set, NULL));
}

static void delayed_calls_give_their_memory_back(void **state) {
    (void)state;
    check_spike(add_call);
}

static void tasks_give_their_memory_back(void **state) {
    (void)state;
    check_spike(add_task);
}

static void cache_entries_give_their_memory_back(void **state) {
    (void)state;
    check_spike(add_entry);
}

static void handles_give_their_memory_back(void **state) {
    (void)state;
    check_spike(add_handle);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(delayed_calls_give_their_memory_back),
        cmocka_unit_test(tasks_give_their_memory_back),
        cmocka_unit_test(cache_entries_give_their_memory_back),
        cmocka_unit_test(handles_give_their_memory_back),
    };
    return RUN_SUITE(tests);
}
