/* The worker pool. */
#include "loop/job.h"
#include "loop/probe.h"

#include <errno.h>
#include <signal.h>

/* The linker routes the library's pthread_create here. */
static size_t threads_created;
static bool refuse_threads;

typedef int create_fn(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
create_fn real_pthread_create __asm__("__real_pthread_create");
create_fn counted_pthread_create __asm__("__wrap_pthread_create");

int counted_pthread_create(pthread_t *out, const pthread_attr_t *attributes, void *(*run)(void *),
                           void *argument) {
    if (refuse_threads) {
        return EAGAIN;
    }
    threads_created++;
    return real_pthread_create(out, attributes, run, argument);
}

/* Holds workers until it is opened. */
struct gate {
    atomic_size_t arrived, opened;
};

struct chore {
    struct gate *gate;
    uint64_t id;
    size_t works, completions, place;
    int error;
    pthread_t worker, completer;
    sigset_t blocked;
};

static void work(void *data) {
    struct chore *chore = data;
    chore->works++;
    chore->worker = pthread_self();
    pthread_sigmask(SIG_SETMASK, NULL, &chore->blocked);
    chore->place = chore->gate->arrived++;
    await_count(&chore->gate->opened, 1);
}

static void done(gyre_loop *loop, void *data, int error) {
    struct chore *chore = data;
    assert_int_equal(chore->works, error == 0);
    assert_int_equal(gyre_job_cancel(loop, chore->id), -ENOENT);
    chore->completions++;
    chore->error = error;
    chore->completer = pthread_self();
}

static void start(struct chore *chores, size_t count, gyre_loop *loop, struct gate *gate) {
    for (struct chore *chore = chores; chore < chores + count; chore++) {
        *chore = (struct chore){.gate = gate};
        require_ok(gyre_job_start(&chore->id, loop, work, done, chore));
        assert_int_not_equal(chore->id, 0);
    }
}

static gyre_loop *new_loop_with_threads(uint32_t count) {
    threads_created = 0;
    return new_loop_with((gyre_loop_options){.job_threads = count});
}

static void jobs_start_in_order_on_a_worker_and_complete_once_on_the_loop(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_with_threads(1);
    struct gate gate = {.opened = 1};
    static struct chore chores[3000];
    start(chores, COUNT_OF(chores), loop, &gate);
    assert_int_equal(chores[0].completions, 0);
    require_ok(gyre_loop_run(loop));
    for (size_t i = 0; i < COUNT_OF(chores); i++) {
        assert_true(chores[i].completions == 1 && chores[i].error == 0 && chores[i].place == i);
        assert_false(pthread_equal(chores[i].worker, pthread_self()));
        assert_true(pthread_equal(chores[i].completer, pthread_self()));
    }
    gyre_loop_free(loop);
}

static void workers_start_as_needed_up_to_the_limit(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_with_threads(3);
    require_ok(gyre_loop_step(loop, 0));
    assert_int_equal(threads_created, 0);
    struct chore chores[10];
    struct gate open = {.opened = 1};
    for (int i = 0; i < 3; i++) {
        start(chores, 1, loop, &open);
        require_ok(gyre_loop_run(loop));
    }
    assert_int_equal(threads_created, 1);
    struct gate gate = {0};
    start(chores, COUNT_OF(chores), loop, &gate);
    await_count(&gate.arrived, 3);
    gate.opened = 1;
    require_ok(gyre_loop_run(loop));
    assert_true(threads_created == 3 && gate.arrived == COUNT_OF(chores));
    gyre_loop_free(loop);
}

static void workers_block_signals_and_the_caller_keeps_its_mask(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_with_threads(1);
    sigset_t before;
    sigset_t after;
    struct gate gate = {.opened = 1};
    struct chore chore;
    require_ok(pthread_sigmask(SIG_SETMASK, NULL, &before));
    start(&chore, 1, loop, &gate);
    require_ok(pthread_sigmask(SIG_SETMASK, NULL, &after));
    require_ok(gyre_loop_run(loop));
    const int numbers[] = {SIGHUP, SIGINT, SIGTERM, SIGCHLD, SIGUSR1, SIGPIPE, SIGRTMIN};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        assert_int_equal(sigismember(&chore.blocked, numbers[i]), 1);
        assert_int_equal(sigismember(&after, numbers[i]), sigismember(&before, numbers[i]));
    }
    gyre_loop_free(loop);
}

static void only_a_job_that_has_not_started_can_be_cancelled(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_with_threads(1);
    struct gate gate = {0};
    struct chore chores[3];
    start(chores, COUNT_OF(chores), loop, &gate);
    await_count(&gate.arrived, 1);
    assert_int_equal(gyre_job_cancel(loop, chores[0].id), -EBUSY);
    require_ok(gyre_job_cancel(loop, chores[1].id));
    assert_int_equal(gyre_job_cancel(loop, chores[1].id), -ENOENT);
    assert_int_equal(gyre_job_cancel(loop, 0), -ENOENT);
    assert_int_equal(chores[1].completions, 0);
    STEP_UNTIL(loop, chores[1].completions > 0);
    gate.opened = 1;
    require_ok(gyre_loop_run(loop));
    for (size_t i = 0; i < COUNT_OF(chores); i++) {
        assert_int_equal(chores[i].completions, 1);
        assert_int_equal(chores[i].error, i == 1 ? -ECANCELED : 0);
    }
    gyre_loop_free(loop);
}

static void a_cancel_that_races_with_the_workers_tells_the_truth(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_with_threads(4);
    struct gate gate = {.opened = 1};
    static struct chore chores[2000];
    static bool cancelled[COUNT_OF(chores)];
    for (size_t i = 0; i < COUNT_OF(chores); i++) {
        start(&chores[i], 1, loop, &gate);
        if (i % 2 == 1) {
            cancelled[i - 1] = gyre_job_cancel(loop, chores[i - 1].id) == 0;
        }
    }
    require_ok(gyre_loop_run(loop));
    for (size_t i = 0; i < COUNT_OF(chores); i++) {
        assert_int_equal(chores[i].completions, 1);
        assert_int_equal(chores[i].works, !cancelled[i]);
    }
    gyre_loop_free(loop);
}

static void open_gate(gyre_loop *loop, void *gate) {
    (void)loop;
    ((struct gate *)gate)->opened = 1;
}

static void free_awaits_running_jobs_even_on_a_post_and_cancels_the_rest(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_with_threads(2);
    struct gate gate = {0};
    struct chore chores[5];
    start(chores, COUNT_OF(chores), loop, &gate);
    await_count(&gate.arrived, 2);
    require_ok(gyre_loop_post(loop, open_gate, &gate));
    gyre_loop_free(loop);
    for (size_t i = 0; i < COUNT_OF(chores); i++) {
        assert_int_equal(chores[i].completions, 1);
        assert_int_equal(chores[i].error, i < 2 ? 0 : -ECANCELED);
    }
}

static void a_job_is_refused_only_without_work_or_any_worker(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_with_threads(4);
    size_t works = 0;
    assert_int_equal(gyre_job_start(NULL, loop, NULL, NULL, NULL), -EINVAL);
    refuse_threads = true;
    int error = gyre_job_start(NULL, loop, count_release, NULL, &works);
    refuse_threads = false;
    assert_int_equal(error, -EAGAIN);
    assert_false(gyre_loop_alive(loop));

    struct gate gate = {0};
    struct chore chore;
    start(&chore, 1, loop, &gate);
    refuse_threads = true;
    error = gyre_job_start(NULL, loop, count_release, NULL, &works);
    refuse_threads = false;
    gate.opened = 1;
    require_ok(gyre_loop_run(loop));
    assert_true(error == 0 && works == 1);
    gyre_loop_free(loop);
}

static void workers_leave_faults_and_profiling_as_they_find_them(void **state) {
    (void)state;
    const int numbers[] = {SIGABRT, SIGBUS,  SIGFPE,  SIGILL,   SIGSEGV,
                           SIGSYS,  SIGTRAP, SIGPROF, SIGVTALRM};
    sigset_t watched;
    sigemptyset(&watched);
    sigaddset(&watched, SIGVTALRM);
    gyre_loop *loop = new_loop_with_threads(1);
    struct gate gate = {.opened = 1};
    struct chore chore;
    require_ok(pthread_sigmask(SIG_BLOCK, &watched, NULL));
    start(&chore, 1, loop, &gate);
    require_ok(pthread_sigmask(SIG_UNBLOCK, &watched, NULL));
    require_ok(gyre_loop_run(loop));
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        assert_int_equal(sigismember(&chore.blocked, numbers[i]), numbers[i] == SIGVTALRM);
    }
    gyre_loop_free(loop);
}

static void fill_the_stack(void *sum) {
    volatile unsigned char frame[6 * 1024 * 1024];
    for (size_t i = sizeof frame; i > 0; i -= 1024) {
        frame[i - 1] = 1;
        *(size_t *)sum += frame[i - 1];
    }
}

static void a_worker_has_a_large_stack_where_libc_would_give_a_small_one(void **state) {
    (void)state;
    pthread_attr_t usual;
    pthread_attr_t small;
    require(pthread_getattr_default_np(&usual) == 0 && pthread_attr_init(&small) == 0);
    require(pthread_attr_setstacksize(&small, 256 * 1024UL) == 0 &&
            pthread_setattr_default_np(&small) == 0);
    gyre_loop *loop = new_loop_with_threads(1);
    size_t sum = 0;
    require_ok(gyre_job_start(NULL, loop, fill_the_stack, NULL, &sum));
    require_ok(gyre_loop_run(loop));
    assert_int_equal(sum, 6 * 1024);
    gyre_loop_free(loop);
    require_ok(pthread_setattr_default_np(&usual));
    pthread_attr_destroy(&usual);
    pthread_attr_destroy(&small);
}

static void only_jobs_in_the_foreground_keep_the_loop_alive_and_are_listed(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_with_threads(1);
    struct gate gate = {0};
    struct chore chores[2];
    start(chores, COUNT_OF(chores), loop, &gate);
    for (size_t i = 0; i < 4; i++) {
        require_ok(gyre_job_set_background(loop, chores[i % 2].id, true));
    }
    require_ok(gyre_loop_run(loop));
    require_ok(gyre_job_set_background(loop, chores[1].id, false));

    struct gyre__job_summary job;
    uint32_t cursor = 0;
    require(gyre__job_next(&job, loop, &cursor));
    assert_true(job.id == chores[1].id && job.work == work && job.data == &chores[1]);
    assert_false(gyre__job_next(&job, loop, &cursor));

    gate.opened = 1;
    require_ok(gyre_loop_run(loop));
    assert_true(chores[0].completions == 1 && chores[1].completions == 1);
    assert_int_equal(gyre_job_set_background(loop, chores[0].id, false), -ENOENT);
    gyre_loop_free(loop);
}

static size_t slow_completions;

static void count_slow(gyre_loop *loop, const char *kind, gyre_any_fn *fn, gyre_ns took) {
    (void)loop, (void)took;
    assert_string_equal(kind, "job");
    slow_completions += fn == (gyre_any_fn *)done;
}

static void a_flood_of_completions_is_spread_over_turns_and_each_is_timed(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_with_threads(4);
    gyre_loop_on_slow(loop, -1, count_slow);
    struct gate gate = {.opened = 1};
    static struct chore chores[20000];
    start(chores, COUNT_OF(chores), loop, &gate);
    await_count(&gate.arrived, COUNT_OF(chores));
    while (gyre_loop_alive(loop)) {
        size_t before = slow_completions;
        require_ok(gyre_loop_step(loop, GYRE_NEVER));
        assert_in_range(slow_completions - before, 0, COUNT_OF(chores) / 4);
    }
    assert_int_equal(slow_completions, COUNT_OF(chores));
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_start_in_order_on_a_worker_and_complete_once_on_the_loop),
        cmocka_unit_test(workers_start_as_needed_up_to_the_limit),
        cmocka_unit_test(workers_block_signals_and_the_caller_keeps_its_mask),
        cmocka_unit_test(only_a_job_that_has_not_started_can_be_cancelled),
        cmocka_unit_test(a_cancel_that_races_with_the_workers_tells_the_truth),
        cmocka_unit_test(free_awaits_running_jobs_even_on_a_post_and_cancels_the_rest),
        cmocka_unit_test(a_job_is_refused_only_without_work_or_any_worker),
        cmocka_unit_test(workers_leave_faults_and_profiling_as_they_find_them),
        cmocka_unit_test(a_worker_has_a_large_stack_where_libc_would_give_a_small_one),
        cmocka_unit_test(only_jobs_in_the_foreground_keep_the_loop_alive_and_are_listed),
        cmocka_unit_test(a_flood_of_completions_is_spread_over_turns_and_each_is_timed),
    };
    return RUN_SUITE(tests);
}
