#include "file/disk.h"

static const gyre_conn_options defaults;

static void append(struct file *file, int lines) {
    while (lines-- > 0) {
        write_stream(&file->rig, 100);
        ask_for_sync(file);
    }
}

static void syncs_that_wait_together_share_one_call(void **state) {
    (void)state;
    struct file file;
    open_file(&file, NULL, O_WRONLY, 0, defaults);
    disk.stalls[SYNC] = true;
    append(&file, 50);
    STEP_UNTIL(file.rig.loop, disk.calls[SYNC] == 1);
    for (int turn = 0; turn < 50; turn++) {
        append(&file, 2);
        require_ok(gyre_loop_step(file.rig.loop, 0));
    }
    assert_int_equal(file.syncs_done, 0);
    disk.stalls[SYNC] = false;
    require_ok(gyre_loop_run(file.rig.loop));
    assert_int_equal(file.syncs_done, 150);
    assert_int_equal(disk.calls[SYNC], 2);
    assert_int_equal(disk.calls[WRITE], 2);
    assert_int_equal(disk.on_main_thread, 0);
    close_file(&file);
    assert_int_equal(disk.calls[SYNC], 2);
}

static void so_they_do_behind_more_than_one_write(void **state) {
    (void)state;
    struct file file;
    open_file(&file, NULL, O_WRONLY, 0, defaults);
    for (int i = 0; i < 9; i++) {
        write_stream(&file.rig, MIB);
        ask_for_sync(&file);
    }
    require_ok(gyre_loop_run(file.rig.loop));
    assert_true(disk.calls[WRITE] > 1 && disk.calls[SYNC] == 1 && file.syncs_done == 9);
    close_file(&file);
}

static void a_steady_writer_does_not_put_a_sync_off(void **state) {
    (void)state;
    struct file file;
    open_file(&file, NULL, O_WRONLY, 0, defaults);
    for (int trip = 0; trip < 3; trip++) { /* each takes 128 loans, and leaves more behind */
        for (int i = 0; i < 200; i++) {
            lend_stream(&file.rig, 10);
        }
        ask_for_sync(&file);
        int sent = file.rig.loans_sent;
        STEP_UNTIL(file.rig.loop, file.rig.loans_sent > sent);
    }
    assert_true(file.syncs_done > 0);
    close_file(&file);
}

static void a_sync_with_nothing_written_covers_what_the_file_held(void **state) {
    (void)state;
    struct file file;
    open_file(&file, NULL, O_WRONLY | O_APPEND, 1000, defaults);
    ask_for_sync(&file);
    require_ok(gyre_loop_run(file.rig.loop));
    assert_true(file.syncs_done == 1 && disk.durable == 1000);
    close_file(&file);
}

static void a_file_that_was_synced_once_closes_durable(void **state) {
    (void)state;
    struct file file;
    open_file(&file, NULL, O_WRONLY, 0, defaults);
    require_ok(gyre_conn_sync(file.rig.conn, NULL, NULL));
    require_ok(gyre_loop_run(file.rig.loop));
    write_stream(&file.rig, 1000);
    gyre_conn_close(file.rig.conn);
    assert_int_equal(gyre_conn_sync(file.rig.conn, NULL, NULL), -EPIPE);
    expect_end(&file, GYRE_CLOSE_DONE, 0);
    assert_int_equal(disk.durable, 1000);
    close_file(&file);
}

static void a_failed_sync_fails_all_who_wait_and_is_not_repeated(void **state) {
    (void)state;
    struct file file;
    open_file(&file, NULL, O_WRONLY, 0, defaults);
    disk.stalls[SYNC] = true;
    disk.failing[SYNC] = 1;
    append(&file, 3);
    STEP_UNTIL(file.rig.loop, disk.calls[SYNC] == 1);
    append(&file, 2);
    gyre_conn_close(file.rig.conn);
    disk.stalls[SYNC] = false;
    expect_end(&file, GYRE_CLOSE_ERROR, -EIO);
    assert_true(file.syncs_failed == 5 && file.sync_error == -EIO);
    assert_int_equal(disk.calls[SYNC], 1);
    expect_contents(&file, 300);
    close_file(&file);
}

/* Returns whether the run got as far as the failing call. */
static bool survives(enum disk_call call, int nth, bool frees_early) {
    struct file file;
    open_file(&file, new_loop(GYRE_CLOCK_VIRTUAL), O_WRONLY, 0, defaults);
    disk.failing[call] = nth;
    disk.longest_write = 150;
    for (int round = 0; round < 4 && file.rig.conn; round++) {
        append(&file, 2);
        write_stream(&file.rig, 30);
        if (round < 3) {
            pass(&file.rig, 0);
        }
    }
    if (file.rig.conn && !frees_early) {
        gyre_conn_close(file.rig.conn);
        pass(&file.rig, 0);
    }
    gyre_loop_free(file.rig.loop);
    file.rig.loop = NULL;
    bool struck = disk.calls[call] >= nth;
    if (struck) {
        assert_true(file.rig.reason == GYRE_CLOSE_ERROR && file.rig.error == -EIO);
        assert_int_equal(disk.calls[call], nth);
        assert_true(file.syncs_failed == 0 || file.sync_error == -EIO);
    } else {
        assert_int_equal(file.rig.reason, frees_early ? GYRE_CLOSE_LOOP_FREED : GYRE_CLOSE_DONE);
        assert_int_equal(disk.durable, file.rig.written);
    }
    assert_true(file.syncs_done == 0 || file.covered[file.syncs_done - 1] <= disk.durable);
    assert_int_equal(disk.calls[CLOSE], 1);
    expect_contents(&file, file_size(&file));
    close_file(&file);
    return struck;
}

static void any_write_sync_or_close_may_fail(void **state) {
    (void)state;
    for (enum disk_call call = WRITE; call < DISK_CALLS; call++) {
        for (int frees_early = 0; frees_early <= 1; frees_early++) {
            int nth = 1;
            while (survives(call, nth, frees_early)) {
                nth++;
            }
            assert_true(nth > (call == CLOSE ? 1 : 4));
        }
    }
}

static void wait_for_the_disk(void *data) {
    (void)data;
    while (disk.stalls[SYNC]) {
        real_sleep(GYRE_MS(1));
    }
}

static void a_sync_waits_neither_for_another_files_nor_for_jobs(void **state) {
    (void)state;
    gyre_loop *loop = new_loop_with((gyre_loop_options){.job_threads = 1});
    struct file quick;
    struct file slow;
    open_file(&quick, loop, O_WRONLY, 0, defaults);
    open_file(&slow, loop, O_WRONLY, 0, defaults);
    disk.stalls[SYNC] = true;
    require_ok(gyre_job_start(NULL, loop, wait_for_the_disk, NULL, NULL));
    append(&slow, 1);
    STEP_UNTIL(loop, disk.calls[SYNC] == 1);
    append(&quick, 1);
    STEP_UNTIL(loop, quick.syncs_done == 1);
    assert_int_equal(slow.syncs_done, 0);
    disk.stalls[SYNC] = false;
    close_file(&slow);
    quick.rig.loop = NULL;
    close_file(&quick);
}

static void a_crowd_larger_than_the_pool_is_served(void **state) {
    (void)state;
    static struct file files[200];
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    for (struct file *file = files; file < files + COUNT_OF(files); file++) {
        open_file(file, loop, O_WRONLY, 0, defaults);
        append(file, 3);
        gyre_conn_close(file->rig.conn);
        file->rig.loop = NULL;
    }
    require_ok(gyre_loop_run(loop));
    for (struct file *file = files; file < files + COUNT_OF(files); file++) {
        assert_true(file->syncs_done == 3 && file->rig.reason == GYRE_CLOSE_DONE);
        expect_contents(file, 300);
        close_file(file);
    }
    gyre_loop_free(loop);
}

static void never_runs(gyre_conn *conn, void *data, int error) {
    (void)conn, (void)data, (void)error;
    fail();
}

static void what_cannot_be_made_durable_is_refused(void **state) {
    static const gyre_filter filter = {.on_output = gyre_layer_send};
    struct rig rig;
    struct file file;
    open_rig(&rig, state, defaults);
    assert_int_equal(gyre_conn_sync(rig.conn, never_runs, NULL), -EINVAL);
    close_rig(&rig);
    open_file(&file, NULL, O_RDONLY, 0, defaults);
    assert_int_equal(gyre_conn_sync(file.rig.conn, never_runs, NULL), -EINVAL);
    close_file(&file);
    open_file(&file, NULL, O_WRONLY, 0, (gyre_conn_options){.filters = {&filter}});
    assert_int_equal(gyre_conn_sync(file.rig.conn, never_runs, NULL), -EINVAL);
    close_file(&file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(syncs_that_wait_together_share_one_call),
        cmocka_unit_test(so_they_do_behind_more_than_one_write),
        cmocka_unit_test(a_steady_writer_does_not_put_a_sync_off),
        cmocka_unit_test(a_sync_with_nothing_written_covers_what_the_file_held),
        cmocka_unit_test(a_file_that_was_synced_once_closes_durable),
        cmocka_unit_test(a_failed_sync_fails_all_who_wait_and_is_not_repeated),
        cmocka_unit_test(any_write_sync_or_close_may_fail),
        cmocka_unit_test(a_sync_waits_neither_for_another_files_nor_for_jobs),
        cmocka_unit_test(a_crowd_larger_than_the_pool_is_served),
        OVER_BOTH(what_cannot_be_made_durable_is_refused),
    };
    return RUN_SUITE(tests);
}
