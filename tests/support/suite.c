#include "support/suite.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/io_uring.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

enum {
    EXIT_SKIPPED = 77
};

static size_t fds_before_test;

size_t count_open_fds(void) {
    DIR *directory = opendir("/proc/self/fd");
    require(directory);
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        count += entry->d_name[0] != '.';
    }
    closedir(directory);
    return count - 1;
}

static int note_fds(void **state) {
    (void)state;
    fds_before_test = count_open_fds();
    return 0;
}

static int compare_fds(void **state) {
    (void)state;
    assert_int_equal(count_open_fds(), fds_before_test);
    return 0;
}

static void skip_test(void **state) {
    (void)state;
    skip();
}

static bool kernel_is_too_old_for_io_uring(void) {
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "6.1") < 0;
}

bool io_uring_is_denied(void) {
    struct io_uring_params params = {0};
    long ring = syscall(SYS_io_uring_setup, 1, &params);
    if (ring < 0) {
        return errno == EPERM || errno == EACCES || errno == ENOSYS;
    }
    close((int)ring);
    return kernel_is_too_old_for_io_uring();
}

static bool named_backend_is_denied(void) {
    const char *name = getenv("GYRE_BACKEND");
    return name && strcasecmp(name, "io_uring") == 0 && io_uring_is_denied();
}

int run_suite(const char *name, const struct CMUnitTest *tests, size_t count) {
    bool denied = named_backend_is_denied();
    struct CMUnitTest *planned = calloc(count, sizeof *planned);
    if (!planned) {
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < count; i++) {
        planned[i] = tests[i];
        if (denied) {
            planned[i] = (struct CMUnitTest){.name = tests[i].name, .test_func = skip_test};
        } else if (!tests[i].setup_func && !tests[i].teardown_func) {
            planned[i].setup_func = note_fds;
            planned[i].teardown_func = compare_fds;
        }
    }
    cmocka_set_test_filter(getenv("GYRE_TEST"));
    int failures = _cmocka_run_group_tests(name, planned, count, NULL, NULL);
    free(planned);
    if (failures != 0) {
        return EXIT_FAILURE;
    }
    return denied ? EXIT_SKIPPED : EXIT_SUCCESS;
}

_Noreturn void give_up(const char *condition, const char *file, int line) {
    _assert_true(0, condition, file, line);
    abort();
}

gyre_loop *new_loop_with(gyre_loop_options options) {
    gyre_loop *loop;
    require_ok(gyre_loop_new(&loop, &options));
    return loop;
}

gyre_loop *new_loop(gyre_clock clock) {
    return new_loop_with((gyre_loop_options){.clock = clock});
}

gyre_ns real_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return GYRE_SEC(now.tv_sec) + now.tv_nsec;
}

void real_sleep(gyre_ns length) {
    struct timespec left = {.tv_sec = length / GYRE_SEC(1), .tv_nsec = length % GYRE_SEC(1)};
    while (nanosleep(&left, &left) < 0 && errno == EINTR) {
    }
}

pthread_t start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    require_ok(pthread_create(&thread, NULL, run, argument));
    return thread;
}

void join_thread(pthread_t thread) {
    require_ok(pthread_join(thread, NULL));
}

uint64_t test_seed(void) {
    const char *given = getenv("GYRE_SEED");
    uint64_t seed = given ? strtoull(given, NULL, 0) : 1;
    print_message("GYRE_SEED=%" PRIu64 "\n", seed);
    return seed;
}

/* SplitMix64. */
uint64_t random_next(uint64_t *state) {
    uint64_t mixed = *state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 31;
}

uint64_t random_below(uint64_t *state, uint64_t bound) {
    return random_next(state) % bound;
}
