#include "file/disk.h"

#include <sys/resource.h>
#include <sys/wait.h>

static const gyre_conn_options defaults;

static void take_turns(gyre_loop *loop, int count) {
    while (count-- > 0) {
        require_ok(gyre_loop_step(loop, 0));
    }
}

static void a_turns_writes_are_gathered_off_the_loop(void **state) {
    (void)state;
    struct file file;
    open_file(&file, NULL, O_WRONLY, 0, defaults);
    for (int line = 0; line < 1000; line++) {
        write_stream(&file.rig, 200);
    }
    gyre_conn_close(file.rig.conn);
    require_ok(gyre_loop_run(file.rig.loop));
    expect_end(&file, GYRE_CLOSE_DONE, 0);
    expect_contents(&file, 200 * 1000);
    assert_int_equal(disk.calls[WRITE], 1);
    assert_int_equal(disk.calls[SYNC], 0);
    assert_int_equal(disk.calls[CLOSE], 1);
    assert_int_equal(disk.on_main_thread, 0);
    close_file(&file);
}

static void a_line_in_every_turn_takes_few_writes(void **state) {
    (void)state;
    struct file file;
    open_file(&file, NULL, O_WRONLY, 0, defaults);
    gyre_ns start = gyre_loop_now(file.rig.loop);
    for (int turn = 0; turn < 5000; turn++) {
        write_stream(&file.rig, 20);
        take_turns(file.rig.loop, 1);
    }
    require_ok(gyre_loop_run(file.rig.loop));
    assert_in_range(disk.calls[WRITE], 1, 2 + (real_now() - start) / GYRE_MS(1));
    expect_contents(&file, 20 * 5000);
    close_file(&file);
}

static void pieces_of_every_kind_stay_in_order_through_short_writes(void **state) {
    (void)state;
    struct file file;
    int source = open_stream_file();
    open_file(&file, NULL, O_WRONLY | O_APPEND, 10, defaults);
    file.rig.written = 10;
    disk.longest_write = 777;
    for (int round = 0; round < 100; round++) {
        size_t len = round == 50 ? 300 * KIB : 1000;
        write_stream(&file.rig, 3);
        lend_stream(&file.rig, 2000);
        const gyre_piece piece = {GYRE_PIECE_FILE, source,
                                  .offset = stream_file_offset(file.rig.written), .len = len};
        require_ok(gyre_conn_write_pieces(file.rig.conn, &piece, 1));
        file.rig.written += len;
    }
    gyre_conn_shutdown(file.rig.conn);
    expect_end(&file, GYRE_CLOSE_DONE, 0);
    expect_contents(&file, file.rig.written);
    assert_int_equal(file.rig.loans_sent, 100);
    close_file(&file);
    close(source);
}

static void a_file_piece_that_is_too_short_is_an_error(void **state) {
    (void)state;
    struct file file;
    struct file source;
    int fd = make_file(&source, O_RDONLY, 100);
    open_file(&file, NULL, O_WRONLY, 0, defaults);
    require_ok(
        gyre_conn_write_pieces(file.rig.conn, &(gyre_piece){GYRE_PIECE_FILE, fd, .len = 101}, 1));
    write_stream(&file.rig, 1);
    expect_end(&file, GYRE_CLOSE_ERROR, -ENODATA);
    expect_contents(&file, 100);
    close_file(&file);
    require(close(fd) == 0 && close(source.witness) == 0);
}

static void writing_starts_at_the_position_even_past_4_gib(void **state) {
    (void)state;
    const off_t far = (off_t)5 << 30;
    struct file file;
    char bytes[100];
    open_file(&file, NULL, O_RDWR, 0, defaults);
    require(lseek(disk.fd, far, SEEK_SET) == far);
    write_stream(&file.rig, sizeof bytes);
    require_ok(gyre_loop_run(file.rig.loop));
    assert_int_equal(pread(file.witness, bytes, sizeof bytes, far), sizeof bytes);
    assert_true(is_stream(bytes, sizeof bytes, 0));
    close_file(&file);
}

static void a_stalled_disk_congests_and_then_drains(void **state) {
    (void)state;
    struct file file;
    open_file(&file, NULL, O_WRONLY, 0, (gyre_conn_options){.max_output = 512 * KIB});
    disk.stalls[WRITE] = true;
    write_stream(&file.rig, 100 * KIB);
    STEP_UNTIL(file.rig.loop, disk.calls[WRITE] == 1);
    write_stream(&file.rig, 400 * KIB);
    assert_true(gyre_conn_congested(file.rig.conn));
    assert_int_equal(gyre_conn_write(file.rig.conn, stream_at(0), 13 * KIB), -ENOBUFS);
    take_turns(file.rig.loop, 3);
    assert_int_equal(file.rig.drains, 0);
    disk.stalls[WRITE] = false;
    STEP_UNTIL(file.rig.loop, file.rig.drains == 1);
    expect_contents(&file, 500 * KIB);
    close_file(&file);
}

static void on_close_waits_for_the_close_and_the_loop_does_not(void **state) {
    (void)state;
    struct file file;
    open_file(&file, NULL, O_WRONLY, 0, defaults);
    disk.stalls[CLOSE] = true;
    disk.failing[CLOSE] = 1;
    write_stream(&file.rig, 10);
    gyre_conn_close(file.rig.conn);
    STEP_UNTIL(file.rig.loop, disk.calls[CLOSE] == 1);
    take_turns(file.rig.loop, 3);
    assert_int_equal(file.rig.closes, 0);
    disk.stalls[CLOSE] = false;
    expect_end(&file, GYRE_CLOSE_ERROR, -EIO);
    close_file(&file);
}

static void an_abort_keeps_a_loan_until_the_thread_is_done_with_it(void **state) {
    (void)state;
    struct file file;
    open_file(&file, NULL, O_WRONLY, 0, defaults);
    disk.stalls[WRITE] = true;
    lend_stream(&file.rig, 1000);
    STEP_UNTIL(file.rig.loop, disk.calls[WRITE] == 1);
    lend_stream(&file.rig, 1000);
    ask_for_sync(&file);
    gyre_conn_abort(file.rig.conn);
    take_turns(file.rig.loop, 3);
    assert_int_equal(file.rig.loans_sent + file.rig.loans_cancelled + file.rig.closes, 0);
    disk.stalls[WRITE] = false;
    expect_end(&file, GYRE_CLOSE_ABORTED, 0);
    assert_true(file.rig.loans_sent == 1 && file.rig.loans_cancelled == 1);
    assert_int_equal(file.sync_error, -ECANCELED);
    expect_contents(&file, 1000);
    close_file(&file);
}

static void a_full_disk_ends_it_with_the_error(void **state) {
    (void)state;
    struct rig rig = {.loop = new_loop(GYRE_CLOCK_MONOTONIC)};
    gyre_conn_options options = recorded(&rig, defaults);
    require_ok(gyre_conn_adopt_file(&rig.conn, rig.loop, open("/dev/full", O_WRONLY), &options));
    write_stream(&rig, 1);
    gyre_conn_close(rig.conn);
    require_ok(gyre_loop_run(rig.loop));
    assert_true(rig.reason == GYRE_CLOSE_ERROR && rig.error == -ENOSPC);
    gyre_loop_free(rig.loop);
}

/* SIGXFSZ would end this program. The second time it is gyre_loop_free that writes. */
static void a_size_limit_is_an_error_and_no_signal(void **state) {
    (void)state;
    struct rlimit before;
    require_ok(getrlimit(RLIMIT_FSIZE, &before));
    for (int runs = 1; runs >= 0; runs--) {
        struct file file;
        open_file(&file, NULL, O_WRONLY, 0, defaults);
        write_stream(&file.rig, 5000);
        ask_for_sync(&file);
        require_ok(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4000, before.rlim_max}));
        int error = runs ? gyre_loop_run(file.rig.loop) : 0;
        gyre_loop_free(file.rig.loop);
        file.rig.loop = NULL;
        require(setrlimit(RLIMIT_FSIZE, &before) == 0 && error == 0);
        assert_true(file.rig.reason == GYRE_CLOSE_ERROR && file.rig.error == -EFBIG);
        assert_int_equal(file.sync_error, -EFBIG);
        expect_contents(&file, 4000);
        close_file(&file);
    }
}

/* ---- The end of the loop ---- */

static void a_run_waits_for_writes_but_not_for_an_open_log(void **state) {
    (void)state;
    struct file file;
    open_file(&file, NULL, O_WRONLY, 0, defaults);
    for (size_t round = 1; round <= 3; round++) {
        gyre_conn_set_background(file.rig.conn, round == 3);
        write_stream(&file.rig, MIB);
        require_ok(gyre_loop_run(file.rig.loop));
        expect_contents(&file, round * MIB);
    }
    assert_int_equal(file.rig.closes, 0);
    close_file(&file);
    assert_int_equal(file.rig.reason, GYRE_CLOSE_LOOP_FREED);
}

static void log_the_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)reason, (void)error;
    write_stream(gyre_conn_context(conn), 10);
}

static void freeing_the_loop_writes_the_rest_and_the_last_words_of_others(void **state) {
    (void)state;
    struct file file;
    int ends[2];
    open_file(&file, NULL, O_WRONLY, 0, defaults);
    socket_pair(ends, UNIX);
    require_ok(gyre_conn_adopt(NULL, file.rig.loop, ends[0],
                               &(gyre_conn_options){.on_close = log_the_close, .context = &file}));
    write_stream(&file.rig, MIB);
    take_turns(file.rig.loop, 1);
    for (int i = 0; i < 6; i++) {
        write_stream(&file.rig, MIB);
    }
    ask_for_sync(&file);
    gyre_conn_hold(file.rig.conn); /* a socket would be reset */
    gyre_loop_free(file.rig.loop);
    file.rig.loop = NULL;
    expect_contents(&file, 7 * MIB + 10);
    assert_int_equal(disk.durable, 7 * MIB + 10);
    assert_int_equal(file.syncs_done, 1);
    close_file(&file);
    close(ends[1]);
}

static void a_drain_waits_for_writes_but_not_for_an_open_log(void **state) {
    (void)state;
    gyre_group *group;
    struct file file;
    require_ok(gyre_group_new(&group, 2, NULL));
    open_file(&file, gyre_group_loop(group, 1), O_WRONLY, 0, defaults);
    disk.stalls[SYNC] = true;
    write_stream(&file.rig, MIB);
    ask_for_sync(&file);
    require_ok(gyre_group_start(group));
    gyre_group_drain(group, GYRE_SEC(60));
    while (disk.calls[SYNC] == 0) {
        real_sleep(GYRE_MS(1));
    }
    real_sleep(GYRE_MS(20));
    disk.stalls[SYNC] = false;
    require_ok(gyre_group_join(group));
    assert_false(gyre_group_timed_out(group));
    assert_int_equal(file.syncs_done, 1);
    gyre_group_free(group);
    file.rig.loop = NULL;
    expect_contents(&file, MIB);
    close_file(&file);
}

/* As a daemon does. The first process is this one's child, as it leaves without cleaning up. */
static void a_log_that_was_adopted_before_a_fork_is_written_once(void **state) {
    (void)state;
    struct file file;
    int fd = make_file(&file, O_WRONLY, 0);
    int status;
    pid_t child = fork();
    if (child == 0) {
        gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
        require_ok(gyre_conn_adopt_file(&file.rig.conn, loop, fd, &defaults));
        write_stream(&file.rig, 100);
        if (fork() == 0) {
            _exit(gyre_loop_run(loop) != 0);
        }
        require(wait(&status) > 0);
        gyre_loop_free(loop);
        _exit(status != 0);
    }
    require(waitpid(child, &status, 0) == child && status == 0);
    expect_contents(&file, 100);
    require(close(fd) == 0 && close(file.witness) == 0);
}

/* ---- Time, limits and filters ---- */

static void it_has_no_default_timeout_and_takes_no_virtual_time(void **state) {
    (void)state;
    struct file file;
    open_file(&file, new_loop(GYRE_CLOCK_VIRTUAL), O_WRONLY, 0, defaults);
    pass(&file.rig, GYRE_SEC(24 * 3600));
    write_stream(&file.rig, MIB);
    ask_for_sync(&file);
    pass(&file.rig, 0);
    assert_int_equal(file.syncs_done, 1);
    gyre_conn_set_timeout(file.rig.conn, GYRE_TIMEOUT_IDLE, GYRE_SEC(5));
    expect_close_at(&file.rig, gyre_loop_now(file.rig.loop) + GYRE_SEC(5), GYRE_CLOSE_IDLE_TIMEOUT);
    expect_contents(&file, MIB);
    close_file(&file);
}

static void a_crowd_of_files_shares_max_buffered(void **state) {
    (void)state;
    enum {
        CROWD = 100,
        EACH = 128 * KIB
    };
    static struct file files[CROWD];
    gyre_loop *loop = new_loop_with((gyre_loop_options){.max_buffered = 256 * KIB});
    for (size_t i = 0; i < CROWD; i++) {
        open_file(&files[i], loop, O_WRONLY, 0, defaults);
    }
    for (size_t left = CROWD; left > 0; require_ok(gyre_loop_step(loop, GYRE_MS(1)))) {
        for (struct file *file = files; file < files + CROWD; file++) {
            struct rig *rig = &file->rig;
            while (rig->written < EACH && !gyre_conn_congested(rig->conn) &&
                   gyre_conn_write(rig->conn, stream_at(rig->written), KIB) == 0) {
                rig->written += KIB;
                left -= rig->written == EACH;
            }
        }
        assert_in_range(stats_of(loop).buffer_memory, 0, 2 * 256 * KIB + CROWD * 4 * KIB);
    }
    require_ok(gyre_loop_run(loop));
    for (size_t i = 0; i < CROWD; i++) {
        expect_contents(&files[i], EACH);
        files[i].rig.loop = i == 0 ? loop : NULL;
    }
    for (size_t i = 0; i < CROWD; i++) {
        close_file(&files[i]);
    }
}

static void max_buffered_closes_peers_before_a_log_that_holds_more(void **state) {
    (void)state;
    struct file file;
    struct rig hoarders[8];
    gyre_loop *loop = new_loop_with((gyre_loop_options){.max_buffered = 256 * KIB});
    open_file(&file, loop, O_WRONLY, 0, defaults);
    disk.stalls[WRITE] = true;
    write_stream(&file.rig, 200 * KIB);
    for (struct rig *rig = hoarders; rig < hoarders + COUNT_OF(hoarders); rig++) {
        join_rig(rig, loop, UNIX, (gyre_conn_options){.on_data = take_none});
        require(peer_send(&rig->peer, 40 * KIB) == 40 * KIB);
    }
    STEP_UNTIL(loop, stats_of(loop).closes[GYRE_CLOSE_BUFFER_LIMIT] > 0);
    disk.stalls[WRITE] = false;
    gyre_conn_close(file.rig.conn);
    expect_end(&file, GYRE_CLOSE_DONE, 0);
    expect_contents(&file, 200 * KIB);
    close_file(&file);
    for (struct rig *rig = hoarders; rig < hoarders + COUNT_OF(hoarders); rig++) {
        rig->loop = NULL;
        close_rig(rig);
    }
}

static void a_bandwidth_limit_paces_it_until_the_loop_is_freed(void **state) {
    (void)state;
    struct file file;
    open_file(&file, new_loop(GYRE_CLOCK_VIRTUAL), O_WRONLY, 0,
              (gyre_conn_options){.write_bandwidth.rate = 10000});
    write_stream(&file.rig, 25000);
    ask_for_sync(&file);
    write_stream(&file.rig, 75000);
    pass(&file.rig, GYRE_SEC(5));
    assert_in_range(file_size(&file), 49000, 51000);
    assert_true(file.syncs_done == 1 && gyre_loop_alive(file.rig.loop));
    gyre_loop_free(file.rig.loop);
    file.rig.loop = NULL;
    expect_contents(&file, 100000);
    close_file(&file);
}

static void it_refuses_to_move_and_goes_on(void **state) {
    (void)state;
    struct file file;
    gyre_loop *other = new_loop(GYRE_CLOCK_MONOTONIC);
    open_file(&file, NULL, O_WRONLY, 0, defaults);
    write_stream(&file.rig, 100);
    assert_int_equal(gyre_conn_move(file.rig.conn, other, NULL), -EINVAL);
    require_ok(gyre_loop_run(file.rig.loop));
    expect_contents(&file, 100);
    close_file(&file);
    gyre_loop_free(other);
}

static void write_trailer(gyre_layer *layer) {
    gyre_layer_send(layer, stream_at(rig_of(layer->conn)->written), 4);
}

static void a_filter_adds_its_trailer_only_to_a_whole_file(void **state) {
    (void)state;
    static const gyre_filter filter = {.on_output = gyre_layer_send, .on_shutdown = write_trailer};
    int source = open_stream_file();
    for (int is_whole = 0; is_whole <= 1; is_whole++) {
        struct file file;
        open_file(&file, NULL, O_WRONLY, 0, (gyre_conn_options){.filters = {&filter}});
        disk.has_no_cache = true;
        require_ok(gyre_conn_sync(file.rig.conn, NULL, NULL));
        STEP_UNTIL(file.rig.loop, file.rig.opens == 1);
        const gyre_piece piece = {GYRE_PIECE_FILE, source, .len = 200 * KIB};
        require_ok(gyre_conn_write_pieces(file.rig.conn, &piece, 1));
        file.rig.written = 200 * KIB;
        write_stream(&file.rig, 200 * KIB);
        gyre_conn_hold(file.rig.conn);
        if (is_whole) {
            gyre_conn_close(file.rig.conn);
            expect_end(&file, GYRE_CLOSE_DONE, 0);
        }
        gyre_loop_free(file.rig.loop);
        file.rig.loop = NULL;
        expect_contents(&file, 400 * KIB + (is_whole ? 4 : 0));
        assert_int_equal(disk.durable, file_size(&file));
        close_file(&file);
    }
    close(source);
}

static void what_is_no_file_is_refused_and_stays_open(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    int fds[4] = {open("/", O_RDONLY), open("/dev/null", O_PATH)};
    require_ok(pipe(fds + 2));
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        assert_int_equal(gyre_conn_adopt_file(NULL, loop, fds[i], &defaults),
                         i == 1 ? -EBADF : -EINVAL);
        require_ok(close(fds[i]));
    }
    assert_int_equal(gyre_conn_adopt_file(NULL, loop, -1, &defaults), -EBADF);
    assert_false(gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_turns_writes_are_gathered_off_the_loop),
        cmocka_unit_test(a_line_in_every_turn_takes_few_writes),
        cmocka_unit_test(pieces_of_every_kind_stay_in_order_through_short_writes),
        cmocka_unit_test(a_file_piece_that_is_too_short_is_an_error),
        cmocka_unit_test(writing_starts_at_the_position_even_past_4_gib),
        cmocka_unit_test(a_stalled_disk_congests_and_then_drains),
        cmocka_unit_test(on_close_waits_for_the_close_and_the_loop_does_not),
        cmocka_unit_test(an_abort_keeps_a_loan_until_the_thread_is_done_with_it),
        cmocka_unit_test(a_full_disk_ends_it_with_the_error),
        cmocka_unit_test(a_size_limit_is_an_error_and_no_signal),
        cmocka_unit_test(a_run_waits_for_writes_but_not_for_an_open_log),
        cmocka_unit_test(freeing_the_loop_writes_the_rest_and_the_last_words_of_others),
        cmocka_unit_test(a_drain_waits_for_writes_but_not_for_an_open_log),
        cmocka_unit_test(a_log_that_was_adopted_before_a_fork_is_written_once),
        cmocka_unit_test(it_has_no_default_timeout_and_takes_no_virtual_time),
        cmocka_unit_test(a_crowd_of_files_shares_max_buffered),
        cmocka_unit_test(max_buffered_closes_peers_before_a_log_that_holds_more),
        cmocka_unit_test(a_bandwidth_limit_paces_it_until_the_loop_is_freed),
        cmocka_unit_test(it_refuses_to_move_and_goes_on),
        cmocka_unit_test(a_filter_adds_its_trailer_only_to_a_whole_file),
        cmocka_unit_test(what_is_no_file_is_refused_and_stays_open),
    };
    return RUN_SUITE(tests);
}
