/* The hook for slow callbacks, and the walk over what keeps a loop alive. */
#include "faults/wrap.h"
#include "loop/probe.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define THRESHOLD GYRE_SEC(1000)
#define SLOW (2 * THRESHOLD)

/* ---- Slow callbacks ---- */

/* Callbacks are slow by moving the clock that the library reads. */
static gyre_ns time_lost;
static size_t clock_reads;

WRAP(int, clock_gettime, clockid_t clock, struct timespec *time) {
    int result = REAL(clock_gettime)(clock, time);
    time->tv_sec += (time_t)(time_lost / GYRE_SEC(1));
    clock_reads++;
    return result;
}

struct reports {
    size_t count;
    const char *kind;
    gyre_any_fn *fn;
};

static void note_slow(gyre_loop *loop, const char *kind, gyre_any_fn *fn, gyre_ns took) {
    struct reports *reports = gyre_loop_data(loop);
    assert_in_range(took, SLOW, SLOW + THRESHOLD);
    *reports = (struct reports){reports->count + 1, kind, fn};
}

static gyre_loop *new_watched_loop(struct reports *reports) {
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    assert_null(gyre_loop_data(loop));
    *reports = (struct reports){0};
    gyre_loop_set_data(loop, reports);
    gyre_loop_on_slow(loop, THRESHOLD, note_slow);
    return loop;
}

static void expect_report(gyre_loop *loop, const char *kind, gyre_any_fn *fn) {
    struct reports *reports = gyre_loop_data(loop);
    require_ok(gyre_loop_advance(loop, GYRE_MS(1)));
    assert_int_equal(reports->count, 1);
    assert_string_equal(reports->kind, kind);
    assert_true(reports->fn == fn);
    reports->count = 0;
}

static void slow_call(gyre_loop *loop, void *data) {
    (void)loop;
    (void)data;
    time_lost += SLOW;
}

static void slow_timer(gyre_loop *loop, gyre_timer *timer) {
    slow_call(loop, timer);
}

static void slow_watcher(gyre_watch *watch, int fd, unsigned events, void *data) {
    (void)fd;
    (void)events;
    gyre_watch_stop(watch);
    slow_call(NULL, data);
}

static void a_slow_callback_is_named_by_its_kind_and_function(void **state) {
    (void)state;
    struct reports reports;
    gyre_loop *loop = new_watched_loop(&reports);
    size_t quick = 0;
    require_ok(gyre_loop_post(loop, count_call, &quick));
    require_ok(gyre_loop_post(loop, slow_call, NULL));
    expect_report(loop, "post", (gyre_any_fn *)slow_call);

    require_ok(gyre_call_after(NULL, loop, 0, slow_call, NULL, NULL));
    expect_report(loop, "call", (gyre_any_fn *)slow_call);

    gyre_timer timer;
    gyre_timer_init(&timer, slow_timer, NULL);
    gyre_timer_start(loop, &timer, 0);
    expect_report(loop, "timer", (gyre_any_fn *)slow_timer);

    int ends[2];
    require_ok(pipe(ends));
    require_ok(gyre_watch_start(NULL, loop, ends[1], GYRE_WATCH_WRITE, slow_watcher, NULL));
    expect_report(loop, "watcher", (gyre_any_fn *)slow_watcher);
    gyre_loop_free(loop);
    close(ends[0]);
    close(ends[1]);
}

static void slow_walker(gyre_loop *loop, const gyre_walk_item *item, void *context) {
    (void)item;
    slow_call(loop, context);
}

static void walk_slowly(gyre_loop *loop, void *data) {
    require_ok(gyre_loop_walk(loop, slow_walker, data));
}

static void a_callback_is_not_blamed_for_one_inside_it(void **state) {
    (void)state;
    struct reports reports;
    gyre_loop *loop = new_watched_loop(&reports);
    require_ok(gyre_call_after(NULL, loop, GYRE_NEVER, slow_call, NULL, NULL));
    require_ok(gyre_loop_post(loop, walk_slowly, NULL));
    expect_report(loop, "walk", (gyre_any_fn *)slow_walker);
    gyre_loop_free(loop);
}

static void without_a_hook_no_clock_is_read(void **state) {
    (void)state;
    struct reports reports;
    gyre_loop *loop = new_watched_loop(&reports);
    gyre_loop_on_slow(loop, THRESHOLD, NULL);
    gyre_ns before = time_lost;
    clock_reads = 0;
    require_ok(gyre_loop_post(loop, slow_call, NULL));
    require_ok(gyre_loop_run(loop));
    assert_int_equal(time_lost, before + SLOW);
    assert_int_equal(reports.count + clock_reads, 0);
    gyre_loop_free(loop);
}

/* ---- The walk ---- */

static bool refuses_memory;

WRAP(void *, reallocarray, void *block, size_t count, size_t size) {
    return refuses_memory ? NULL : REAL(reallocarray)(block, count, size);
}

struct sightings {
    size_t count;
    gyre_walk_item items[16];
};

static void note_item(gyre_loop *loop, const gyre_walk_item *item, void *context) {
    struct sightings *seen = context;
    assert_int_equal(gyre_loop_step(loop, 0), -EBUSY);
    require(seen->count < COUNT_OF(seen->items));
    seen->items[seen->count++] = *item;
}

static void expect_item(const struct sightings *seen, gyre_walk_item expected) {
    size_t found = 0;
    for (const gyre_walk_item *item = seen->items; item < seen->items + seen->count; item++) {
        found += strcmp(item->kind, expected.kind) == 0 && item->object == expected.object &&
                 item->fn == expected.fn && item->data == expected.data && item->id == expected.id;
    }
    assert_int_equal(found, 1);
}

static void no_work(void *data) {
    (void)data;
}

static void job_done(gyre_loop *loop, void *data, int error) {
    (void)error;
    count_call(loop, data);
}

static void the_walk_shows_each_thing_that_keeps_the_loop_alive(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct line line;
    line_open(&line, loop, GYRE_SEC(10)); /* its timer is not the user's, and is not shown */
    gyre_listener *listener;
    require_ok(gyre_listen(&listener, loop, "127.0.0.1:0", &(gyre_conn_options){0}, NULL));
    gyre_watch *watches[2];
    gyre_timer timers[2];
    size_t count = 0;
    for (int hidden = 0; hidden <= 1; hidden++) {
        require_ok(gyre_watch_start(&watches[hidden], loop, line.peer, 0, slow_watcher, NULL));
        gyre_watch_set_background(watches[hidden], hidden);
        gyre_timer_init(&timers[hidden], slow_timer, &count);
        gyre_timer_set_background(loop, &timers[hidden], hidden);
        gyre_timer_start(loop, &timers[hidden], GYRE_SEC(1));
    }
    uint64_t call;
    uint64_t job;
    require_ok(gyre_call_after(&call, loop, GYRE_SEC(1), count_call, &count, NULL));
    require_ok(gyre_job_start(&job, loop, no_work, job_done, &count));
    require_ok(gyre_loop_post(loop, count_call, &count));

    const gyre_walk_item expected[] = {
        {"connection", line.conn, NULL, NULL, 0},
        {"listener", listener, NULL, NULL, 0},
        {"watcher", watches[0], NULL, NULL, 0},
        {"timer", &timers[0], (gyre_any_fn *)slow_timer, &count, 0},
        {"call", NULL, (gyre_any_fn *)count_call, &count, call},
        {"job", NULL, (gyre_any_fn *)no_work, &count, job},
        {"post", NULL, (gyre_any_fn *)count_call, &count, 0},
    };
    struct sightings seen = {0};
    require_ok(gyre_loop_walk(loop, note_item, &seen));
    assert_int_equal(seen.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        expect_item(&seen, expected[i]);
    }
    gyre_loop_free(loop);
    close(line.peer);
}

static void no_task(gyre_tasks *tasks, const char *id, void *data) {
    (void)tasks;
    (void)id;
    (void)data;
}

static void tasks_and_cache_entries_are_shown_as_their_set(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_tasks *tasks;
    gyre_cache *cache;
    require_ok(gyre_tasks_new(&tasks, loop, NULL));
    require_ok(gyre_cache_new(&cache, loop, NULL));
    require_ok(gyre_loop_step(loop, 0));
    struct sightings seen = {0};
    require_ok(gyre_loop_walk(loop, note_item, &seen));
    assert_int_equal(seen.count, 0);

    require_ok(
        gyre_task_add(tasks, "a", &(gyre_task_options){.fn = no_task, .delay = GYRE_SEC(1)}));
    require_ok(gyre_cache_set(cache, "a", 1, NULL, GYRE_SEC(1)));
    require_ok(gyre_loop_walk(loop, note_item, &seen));
    assert_int_equal(seen.count, 2);
    expect_item(&seen, (gyre_walk_item){.kind = "tasks", .object = tasks});
    expect_item(&seen, (gyre_walk_item){.kind = "cache", .object = cache});
    gyre_loop_free(loop);
}

static void end_item(gyre_loop *loop, const gyre_walk_item *item, void *context) {
    (void)context;
    if (strcmp(item->kind, "timer") == 0) {
        gyre_timer_stop(loop, item->object);
        free(item->object);
    } else {
        gyre_listener_close(item->object);
    }
}

static void a_walk_may_end_what_it_is_shown(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    for (int i = 0; i < 50; i++) {
        require_ok(gyre_listen(NULL, loop, "127.0.0.1:0", &(gyre_conn_options){0}, NULL));
        gyre_timer *timer = malloc(sizeof *timer);
        require(timer);
        gyre_timer_init(timer, slow_timer, NULL);
        gyre_timer_start(loop, timer, GYRE_SEC(i));
    }
    refuses_memory = true;
    assert_int_equal(gyre_loop_walk(loop, end_item, NULL), -ENOMEM);
    refuses_memory = false;
    assert_int_equal(gyre_loop_walk(loop, NULL, NULL), -EINVAL);
    assert_int_equal(stats_of(loop).timers_pending, 50);

    require_ok(gyre_loop_walk(loop, end_item, NULL));
    require_ok(gyre_loop_advance(loop, 0));
    assert_false(gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

static void a_draining_listener_is_shown_and_its_timer_is_not(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_listener *listener;
    require_ok(gyre_listen(&listener, loop, "127.0.0.1:0", &(gyre_conn_options){0}, NULL));
    char address[GYRE_ADDRESS_TEXT_SIZE];
    gyre_address_format(address, gyre_listener_address(listener));
    gyre_conn *client;
    require_ok(gyre_connect(&client, loop, address, &(gyre_conn_options){0}));
    gyre_conn_set_background(client, true);
    STEP_UNTIL(loop, stats_of(loop).connections == 2);
    gyre_listener_drain(listener, GYRE_SEC(10));
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));

    struct sightings seen = {0};
    require_ok(gyre_loop_walk(loop, note_item, &seen));
    expect_item(&seen, (gyre_walk_item){.kind = "listener", .object = listener});
    assert_int_equal(seen.count, 2); /* with the accepted connection */

    gyre_listener_close(listener);
    seen.count = 0;
    require_ok(gyre_loop_walk(loop, note_item, &seen));
    assert_int_equal(seen.count, 1);
    gyre_conn_set_background(seen.items[0].object, true);
    require_ok(gyre_loop_advance(loop, 0));
    assert_false(gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slow_callback_is_named_by_its_kind_and_function),
        cmocka_unit_test(a_callback_is_not_blamed_for_one_inside_it),
        cmocka_unit_test(without_a_hook_no_clock_is_read),
        cmocka_unit_test(the_walk_shows_each_thing_that_keeps_the_loop_alive),
        cmocka_unit_test(tasks_and_cache_entries_are_shown_as_their_set),
        cmocka_unit_test(a_walk_may_end_what_it_is_shown),
        cmocka_unit_test(a_draining_listener_is_shown_and_its_timer_is_not),
    };
    return RUN_SUITE(tests);
}
