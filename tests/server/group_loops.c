/* What tells the loops of a process apart, and what a group's loops have in common. */
#include "await.h"
#include "faults/wrap.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    LOOPS = 4,
    EACH = 70, /* more than a page of ids */
};

/* ---- Ids ---- */

struct ids {
    gyre_loop *loop;
    uint64_t each[EACH][3];
    int peers[EACH];
};

static void do_nothing(gyre_loop *loop, void *data) {
    (void)loop, (void)data;
}

static void no_work(void *data) {
    (void)data;
}

static void fill_loop(struct ids *ids) {
    ids->loop = new_loop(GYRE_CLOCK_VIRTUAL);
    for (size_t i = 0; i < EACH; i++) {
        int ends[2];
        gyre_conn *conn;
        require_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
        require_ok(gyre_conn_adopt(&conn, ids->loop, ends[0], &(gyre_conn_options){0}));
        ids->peers[i] = ends[1];
        ids->each[i][0] = gyre_conn_id(conn);
        require_ok(gyre_call_after(&ids->each[i][1], ids->loop, 1, do_nothing, NULL, NULL));
        require_ok(gyre_job_start(&ids->each[i][2], ids->loop, no_work, NULL, NULL));
    }
}

static void free_loop(const struct ids *ids) {
    gyre_loop_free(ids->loop);
    for (size_t i = 0; i < EACH; i++) {
        close(ids->peers[i]);
    }
}

static void look_up(gyre_loop *loop, const struct ids *ids, bool is_own) {
    for (size_t i = 0; i < EACH; i++) {
        for (size_t kind = 0; kind < 3; kind++) {
            uint64_t id = ids->each[i][kind];
            assert_int_equal(gyre_conn_find(loop, id) != NULL, is_own && kind == 0);
            assert_int_equal(gyre_call_set_background(loop, id, false) == 0, is_own && kind == 1);
            assert_int_equal(gyre_job_set_background(loop, id, false) == 0, is_own && kind == 2);
        }
    }
}

static void an_id_finds_nothing_of_another_kind_or_on_another_loop(void **state) {
    (void)state;
    struct ids first;
    struct ids second;
    fill_loop(&first);
    fill_loop(&second);
    look_up(first.loop, &first, true);
    look_up(second.loop, &second, true);
    look_up(second.loop, &first, false);
    look_up(first.loop, &second, false);

    struct ids later;
    free_loop(&first);
    fill_loop(&later);
    look_up(later.loop, &first, false);
    free_loop(&second);
    free_loop(&later);
}

/* ---- Names ---- */

static atomic_int named;

static void note_name(void *name) {
    require_ok(prctl(PR_GET_NAME, name));
    named++;
}

static void note_loop_name(gyre_loop *loop, void *name) {
    (void)loop;
    note_name(name);
}

static void loops_and_workers_have_named_threads(void **state) {
    (void)state;
    char names[2][16];
    gyre_group *group;
    require_ok(gyre_group_new(&group, LOOPS, NULL));
    require_ok(gyre_loop_post(gyre_group_loop(group, 3), note_loop_name, names[0]));
    require_ok(gyre_job_start(NULL, gyre_group_loop(group, 0), note_name, NULL, names[1]));
    require_ok(gyre_group_start(group));
    AWAIT(named == 2);
    gyre_group_free(group);
    assert_string_equal(names[0], "gyre-loop-3");
    assert_string_equal(names[1], "gyre-job");
}

/* ---- The backend ---- */

static int rings_left = -1; /* no limit */

WRAP(int, io_uring_queue_init_params, unsigned entries, void *ring, void *params) {
    if (rings_left == 0) {
        return -ENOMEM;
    }
    rings_left -= rings_left > 0;
    return REAL(io_uring_queue_init_params)(entries, ring, params);
}

static void a_group_that_runs_out_of_rings_is_all_on_epoll_and_says_why(void **state) {
    (void)state;
    const char *named_backend = getenv("GYRE_BACKEND");
    char backend[16];
    (void)snprintf(backend, sizeof backend, "%s", named_backend ? named_backend : "");
    require_ok(setenv("GYRE_BACKEND", "", 1));
    gyre_loop *alone = new_loop(GYRE_CLOCK_MONOTONIC);
    int usual_error = gyre_loop_fallback_error(alone);
    gyre_loop_free(alone);

    for (int rings = 1; rings <= LOOPS; rings++) {
        gyre_group *group;
        rings_left = rings;
        require_ok(gyre_group_new(&group, LOOPS, NULL));
        int error = usual_error < 0 || rings == LOOPS ? usual_error : -ENOMEM;
        assert_int_equal(gyre_group_size(group), LOOPS);
        for (size_t i = 0; i < LOOPS; i++) {
            const gyre_loop *loop = gyre_group_loop(group, i);
            assert_int_equal(gyre_loop_fallback_error(loop), error);
            assert_int_equal(gyre_loop_backend(loop) == GYRE_BACKEND_EPOLL, error < 0);
        }
        gyre_group_free(group);
    }
    rings_left = -1;
    require_ok(setenv("GYRE_BACKEND", backend, 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_id_finds_nothing_of_another_kind_or_on_another_loop),
        cmocka_unit_test(loops_and_workers_have_named_threads),
        cmocka_unit_test(a_group_that_runs_out_of_rings_is_all_on_epoll_and_says_why),
    };
    return RUN_SUITE(tests);
}
