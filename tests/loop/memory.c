/* Running out of memory. The linker routes the library's allocations here. */
#include "loop/probe.h"

#include <errno.h>
#include <gyre/wheel.h>
#include <sys/mman.h>

static size_t allocations_left = SIZE_MAX;

static bool may_allocate(void) {
    if (allocations_left == 0) {
        errno = ENOMEM;
        return false;
    }
    allocations_left--;
    return true;
}

void *real_malloc(size_t size) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *real_realloc(void *old, size_t size) __asm__("__real_realloc");
void *scarce_malloc(size_t size) __asm__("__wrap_malloc");
void *scarce_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *scarce_realloc(void *old, size_t size) __asm__("__wrap_realloc");
void *scarce_reallocarray(void *old, size_t count, size_t size) __asm__("__wrap_reallocarray");

void *scarce_malloc(size_t size) {
    return may_allocate() ? real_malloc(size) : NULL;
}

void *scarce_calloc(size_t count, size_t size) {
    return may_allocate() ? real_calloc(count, size) : NULL;
}

void *scarce_realloc(void *old, size_t size) {
    return may_allocate() ? real_realloc(old, size) : NULL;
}

void *scarce_reallocarray(void *old, size_t count, size_t size) {
    return scarce_realloc(old, count * size);
}

/* With 64-bit offsets, glibc's headers turn mmap into mmap64. */
#ifdef __GLIBC__
#define MMAP_NAME "mmap64"
#else
#define MMAP_NAME "mmap"
#endif

static size_t refused_mappings;

void *real_mmap(void *at, size_t size, int access, int flags, int fd,
                off_t offset) __asm__("__real_" MMAP_NAME);
void *scarce_mmap(void *at, size_t size, int access, int flags, int fd,
                  off_t offset) __asm__("__wrap_" MMAP_NAME);

void *scarce_mmap(void *at, size_t size, int access, int flags, int fd, off_t offset) {
    if (!may_allocate()) {
        refused_mappings++;
        return MAP_FAILED;
    }
    return real_mmap(at, size, access, flags, fd, offset);
}

/* Has `call` fail at each of its allocations in turn, and then succeed. */
#define FAIL_EACH_ALLOCATION(call)                                                                 \
    for (size_t allowed_ = 0;; allowed_++) {                                                       \
        allocations_left = allowed_;                                                               \
        int error_ = (call);                                                                       \
        allocations_left = SIZE_MAX;                                                               \
        require(error_ == -ENOMEM || (error_ == 0 && allowed_ > 0));                               \
        if (error_ == 0) {                                                                         \
            break;                                                                                 \
        }                                                                                          \
    }

static void calls_that_run_out_of_memory_leave_nothing_behind(void **state) {
    (void)state;
    gyre_loop *loop;
    size_t posts = 0;
    size_t calls_and_releases = 0;
    size_t works = 0;
    FAIL_EACH_ALLOCATION(gyre_loop_new(&loop, NULL));
    FAIL_EACH_ALLOCATION(gyre_loop_post(loop, count_call, &posts));
    FAIL_EACH_ALLOCATION(
        gyre_call_after(NULL, loop, 0, count_call, &calls_and_releases, count_release));
    FAIL_EACH_ALLOCATION(gyre_job_start(NULL, loop, count_release, NULL, &works));
    require_ok(gyre_loop_run(loop));
    gyre_loop_free(loop);
    assert_true(posts == 1 && calls_and_releases == 2 && works == 1);
}

static void timers_and_freeing_the_loop_allocate_nothing(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    static struct probe probes[1000];
    allocations_left = SIZE_MAX;
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        gyre_timer_start(loop, probe_timer(&probes[i], NULL, NULL), GYRE_SEC((gyre_ns)i));
        gyre_timer_repeat(loop, &probes[i].timer, GYRE_SEC((gyre_ns)i + 1), GYRE_SEC(5000));
        gyre_timer_stop(loop, &probes[i / 2].timer);
    }
    require_ok(gyre_loop_advance(loop, GYRE_SEC(2000)));
    assert_int_equal(stats_of(loop).timers_fired, COUNT_OF(probes) / 2);
    gyre_loop_free(loop);
    assert_int_equal(allocations_left, SIZE_MAX);
}

static void a_bare_wheel_that_runs_out_of_memory_keeps_its_entries(void **state) {
    (void)state;
    for (gyre_wheel_kind kind = 0; kind <= GYRE_WHEEL_4ARY_HEAP; kind++) {
        gyre_wheel *wheel;
        FAIL_EACH_ALLOCATION(gyre_wheel_new(&wheel, &(gyre_wheel_options){.kind = kind}));
        gyre_wheel_entry entries[200] = {0};
        size_t refusals = 0;
        for (size_t i = 0; i < COUNT_OF(entries); i++) {
            allocations_left = 0;
            int error = gyre_wheel_add(wheel, &entries[i], 1);
            allocations_left = SIZE_MAX;
            if (error == -ENOMEM) {
                refusals++;
                require_ok(gyre_wheel_add(wheel, &entries[i], 1));
            }
        }
        assert_int_equal(refusals > 0, kind >= GYRE_WHEEL_BINARY_HEAP);
        assert_int_equal(gyre_wheel_count(wheel), COUNT_OF(entries));
        for (size_t i = 0; i < COUNT_OF(entries); i++) {
            assert_ptr_equal(gyre_wheel_take(wheel, GYRE_SEC(1)), &entries[i]);
        }
        gyre_wheel_free(wheel);
    }
}

static void a_crowd_of_timers_needs_no_memory(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(gyre_loop_step(loop, 0));
    static struct probe probes[5000];
    allocations_left = 0;
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        gyre_timer_start(loop, probe_timer(&probes[i], NULL, NULL), GYRE_SEC(10));
    }
    int error = gyre_loop_advance(loop, GYRE_SEC(10));
    allocations_left = SIZE_MAX;
    assert_true(error == 0 && refused_mappings > 0);
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        require(probes[i].firings == 1 && probes[i].last_rank == probes[0].last_rank + i);
    }
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_that_run_out_of_memory_leave_nothing_behind),
        cmocka_unit_test(timers_and_freeing_the_loop_allocate_nothing),
        cmocka_unit_test(a_bare_wheel_that_runs_out_of_memory_keeps_its_entries),
        cmocka_unit_test(a_crowd_of_timers_needs_no_memory),
    };
    return RUN_SUITE(tests);
}
