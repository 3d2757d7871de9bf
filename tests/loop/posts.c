/* Posts, and their share of a turn. */
#include "loop/probe.h"

#include <errno.h>
#include <unistd.h>

enum {
    TURN_BUDGET = 1024,
    POSTERS = 4,
    POSTS_EACH = 5000,
};

static void posts_past_the_cap_are_refused_until_some_have_run(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_with((gyre_loop_options){.max_posts = 3});
    size_t calls = 0;
    assert_int_equal(gyre_loop_post(loop, NULL, NULL), -EINVAL);
    for (size_t round = 0; round < 2; round++) {
        for (int i = 0; i < 3; i++) {
            require_ok(gyre_loop_post(loop, count_call, &calls));
        }
        assert_int_equal(gyre_loop_post(loop, count_call, &calls), -ENOBUFS);
        assert_int_equal(calls, 3 * round);
        require_ok(gyre_loop_run(loop));
    }
    assert_int_equal(calls, 6);
    gyre_loop_free(loop);
}

static void a_flood_of_posts_starves_neither_io_nor_timers(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct line line;
    line_open(&line, loop, 0);
    size_t calls = 0;
    for (size_t i = 0; i < 10 * TURN_BUDGET; i++) {
        require_ok(gyre_loop_post(loop, count_call, &calls));
    }
    struct probe probe;
    gyre_timer *timer = probe_timer(&probe, NULL, NULL);
    for (size_t turn = 1; turn <= 10; turn++) {
        line_send_byte(&line);
        gyre_timer_start(loop, timer, 0);
        require_ok(gyre_loop_step(loop, GYRE_NEVER));
        assert_int_equal(calls, turn * TURN_BUDGET);
        assert_true(line.received == turn && probe.firings == turn);
    }
    gyre_loop_free(loop);
    close(line.peer);
}

static void post_again(gyre_loop *loop, void *counter) {
    count_call(loop, counter);
    int error = gyre_loop_post(loop, post_again, counter);
    require(error == 0 || error == -ECANCELED);
}

static void a_post_that_posts_itself_runs_once_a_turn_and_lets_free_end(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    size_t calls = 0;
    require_ok(gyre_loop_post(loop, post_again, &calls));
    for (size_t turn = 1; turn <= 5; turn++) {
        require_ok(gyre_loop_step(loop, GYRE_NEVER));
        assert_int_equal(calls, turn);
    }
    gyre_loop_free(loop);
    assert_int_equal(calls, 6);
}

struct phases {
    struct line line;
    struct probe probe;
    bool posted;
};

static void expect_after_io_and_before_timers(gyre_loop *loop, void *data) {
    (void)loop;
    struct phases *phases = data;
    assert_true(phases->line.received == 1 && phases->probe.firings == 0);
    phases->posted = true;
}

static void a_turn_runs_io_then_posts_then_timers(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    struct phases phases = {0};
    line_open(&phases.line, loop, 0);
    gyre_timer_start(loop, probe_timer(&phases.probe, NULL, NULL), 0);
    require_ok(gyre_loop_post(loop, expect_after_io_and_before_timers, &phases));
    line_send_byte(&phases.line);
    require_ok(gyre_loop_step(loop, 0));
    assert_true(phases.posted && phases.probe.firings == 1);
    gyre_loop_free(loop);
    close(phases.line.peer);
}

struct poster {
    gyre_loop *loop;
    size_t delivered;
    struct letter {
        struct poster *from;
    } letters[POSTS_EACH];
};

static void expect_in_order(gyre_loop *loop, void *data) {
    struct letter *letter = data;
    require(letter == &letter->from->letters[letter->from->delivered++]);
    if (letter->from->delivered == POSTS_EACH) {
        gyre_loop_stop(loop);
    }
}

static void *post_letters(void *argument) {
    struct poster *poster = argument;
    for (struct letter *letter = poster->letters; letter < poster->letters + POSTS_EACH; letter++) {
        letter->from = poster;
        while (gyre_loop_post(poster->loop, expect_in_order, letter) == -ENOBUFS) {
            real_sleep(GYRE_US(50));
        }
    }
    return NULL;
}

/* Only posts wake this loop, so a lost wake-up would hang it. */
static void posts_from_many_threads_all_run_in_each_threads_order(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_with((gyre_loop_options){.max_posts = 500});
    static struct poster posters[POSTERS];
    pthread_t threads[POSTERS];
    for (size_t i = 0; i < POSTERS; i++) {
        posters[i].loop = loop;
        threads[i] = start_thread(post_letters, &posters[i]);
    }
    for (size_t i = 0; i < POSTERS; i++) {
        while (posters[i].delivered < POSTS_EACH) {
            require_ok(gyre_loop_step(loop, GYRE_NEVER));
        }
        join_thread(threads[i]);
    }
    assert_false(gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(posts_past_the_cap_are_refused_until_some_have_run),
        cmocka_unit_test(a_flood_of_posts_starves_neither_io_nor_timers),
        cmocka_unit_test(a_post_that_posts_itself_runs_once_a_turn_and_lets_free_end),
        cmocka_unit_test(a_turn_runs_io_then_posts_then_timers),
        cmocka_unit_test(posts_from_many_threads_all_run_in_each_threads_order),
    };
    return RUN_SUITE(tests);
}
