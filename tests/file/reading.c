/* Reading files, and standard input and output however they are supplied. */
#include "file/disk.h"

#include <stdlib.h>
#include <sys/socket.h>

static const gyre_conn_options defaults;

static void a_file_is_read_from_its_position_cached_or_not(void **state) {
    (void)state;
    for (int has_no_cache = 0; has_no_cache <= 1; has_no_cache++) {
        struct file file;
        open_file(&file, NULL, O_RDONLY, 3 * MIB + 7, (gyre_conn_options){.on_eof = note_eof});
        disk.has_no_cache = has_no_cache;
        file.rig.consumed = (size_t)lseek(disk.fd, 5, SEEK_SET);
        assert_int_equal(gyre_conn_write(file.rig.conn, "x", 1), -EPIPE);
        require_ok(gyre_loop_run(file.rig.loop));
        expect_end(&file, GYRE_CLOSE_DONE, 0);
        assert_true(file.rig.consumed == 3 * MIB + 7 && file.rig.eofs == 1);
        assert_int_equal(disk.on_main_thread, 0);
        close_file(&file);
    }
}

static void a_turn_reads_only_a_part(void **state) {
    (void)state;
    struct file file;
    open_file(&file, NULL, O_RDONLY, 4 * MIB, defaults);
    for (size_t before = 0; file.rig.closes == 0; before = file.rig.consumed) {
        require_ok(gyre_loop_step(file.rig.loop, GYRE_MS(1)));
        assert_in_range(file.rig.consumed - before, 0, 256 * KIB);
    }
    assert_int_equal(file.rig.consumed, 4 * MIB);
    close_file(&file);
}

static size_t take_some_and_pause(gyre_conn *conn, const void *bytes, size_t len) {
    gyre_conn_pause(conn);
    return take(conn, bytes, len, lesser(len, 50 * KIB));
}

static void a_pause_stops_the_reading(void **state) {
    (void)state;
    for (int has_no_cache = 0; has_no_cache <= 1; has_no_cache++) {
        struct file file;
        open_file(&file, new_loop(GYRE_CLOCK_VIRTUAL), O_RDWR, MIB,
                  (gyre_conn_options){.on_data = take_some_and_pause});
        disk.has_no_cache = has_no_cache;
        for (int offers = 1; file.rig.consumed < MIB; offers++) {
            gyre_conn_resume(file.rig.conn);
            pass(&file.rig, GYRE_SEC(3600));
            assert_int_equal(file.rig.offers, offers);
            assert_in_range(gyre_conn_bytes_received(file.rig.conn) - file.rig.consumed, 0,
                            64 * KIB);
            expect_rest(file.rig.loop);
        }
        gyre_conn_resume(file.rig.conn);
        expect_end(&file, GYRE_CLOSE_DONE, 0);
        close_file(&file);
    }
}

static void a_reader_may_end_while_a_thread_reads_for_it(void **state) {
    (void)state;
    void (*const endings[])(gyre_conn *) = {gyre_conn_close, gyre_conn_abort, gyre_conn_pause};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct file file;
        open_file(&file, NULL, O_RDONLY, MIB, defaults);
        disk.has_no_cache = true;
        require_ok(gyre_loop_step(file.rig.loop, 0));
        endings[i](file.rig.conn);
        if (i < 2) {
            expect_end(&file, i == 0 ? GYRE_CLOSE_DONE : GYRE_CLOSE_ABORTED, 0);
        }
        close_file(&file);
        assert_int_equal(file.rig.consumed, 0);
    }
}

static void a_bandwidth_limit_paces_the_reading(void **state) {
    (void)state;
    for (int has_no_cache = 0; has_no_cache <= 1; has_no_cache++) {
        struct file file;
        open_file(&file, new_loop(GYRE_CLOCK_VIRTUAL), O_RDONLY, 100000,
                  (gyre_conn_options){.read_bandwidth.rate = 10000});
        disk.has_no_cache = has_no_cache;
        pass(&file.rig, GYRE_SEC(5));
        assert_in_range(file.rig.consumed, 49000, 51000);
        pass(&file.rig, GYRE_SEC(6));
        assert_true(file.rig.consumed == 100000 && file.rig.closes == 1);
        close_file(&file);
    }
}

static void a_failed_read_is_no_eof(void **state) {
    (void)state;
    struct rig rig = {.loop = new_loop(GYRE_CLOCK_MONOTONIC)};
    gyre_conn_options options = recorded(&rig, (gyre_conn_options){.on_eof = note_eof});
    int fd = open("/proc/self/mem", O_RDONLY); /* nothing is mapped at address 0 */
    require_ok(gyre_conn_adopt_file(&rig.conn, rig.loop, fd, &options));
    require_ok(gyre_loop_run(rig.loop));
    assert_true(rig.reason == GYRE_CLOSE_ERROR && rig.error == -EIO && rig.eofs == 0);
    gyre_loop_free(rig.loop);
}

static size_t deliver_threes(gyre_layer *layer, const void *bytes, size_t len) {
    gyre_layer_deliver(layer, bytes, len - len % 3);
    return len - len % 3;
}

static void input_passes_a_filter(void **state) {
    (void)state;
    static const gyre_filter filter = {.on_input = deliver_threes};
    struct file file;
    open_file(&file, NULL, O_RDONLY, 300 * KIB, (gyre_conn_options){.filters = {&filter}});
    expect_end(&file, GYRE_CLOSE_DONE, 0);
    assert_int_equal(file.rig.consumed, 300 * KIB);
    close_file(&file);
}

/* ---- Standard input and output ---- */

/* Relays the one to the other as `cat` would, and closes both. Output is adopted first. */
static void run_cat(int input, int output) {
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    gyre_conn *conns[2];
    int errors[2];
    for (int fd = STDOUT_FILENO; fd >= STDIN_FILENO; fd--) {
        int given = fd == STDIN_FILENO ? input : output;
        int saved = dup(fd);
        require(dup2(given, fd) == fd);
        errors[fd] = gyre_conn_adopt_pipe(&conns[fd], loop, fd, &defaults);
        require(dup2(saved, fd) == fd && close(saved) == 0 && close(given) == 0);
    }
    require(errors[0] == 0 && errors[1] == 0 && gyre_conn_relay(conns[0], conns[1]) == 0);
    require_ok(gyre_loop_run(loop));
    assert_int_equal(stats_of(loop).closes[GYRE_CLOSE_DONE], 2);
    gyre_loop_free(loop);
}

static void standard_input_and_output_may_be_files(void **state) {
    (void)state;
    struct file from;
    struct file to;
    int input = make_file(&from, O_RDWR, MIB);
    int output = make_file(&to, O_RDWR, 0);
    int shared = dup(output);
    run_cat(input, output);
    expect_contents(&to, MIB);
    assert_int_equal(lseek(shared, 0, SEEK_CUR), MIB);
    require(close(shared) == 0 && close(from.witness) == 0 && close(to.witness) == 0);
}

static void they_may_be_dev_null(void **state) {
    (void)state;
    struct file from;
    run_cat(open("/dev/null", O_RDONLY), open("/dev/null", O_WRONLY));
    run_cat(open("/dev/null", O_RDWR), open("/dev/null", O_RDWR));
    run_cat(make_file(&from, O_RDONLY, MIB), open("/dev/null", O_RDWR));
    close(from.witness);
}

static void they_may_be_one_socket(void **state) {
    int ends[2];
    socket_pair(ends, transport_of(state));
    struct peer peer = {.fd = ends[1]};
    require(peer_send(&peer, 1000) == 1000);
    peer_shutdown(&peer);
    run_cat(ends[0], dup(ends[0]));
    for (gyre_ns limit = real_now() + GYRE_SEC(30); !peer_reaches_end(&peer);) {
        require(real_now() < limit);
    }
    assert_true(peer.received == 1000 && peer.saw_eof);
    close(peer.fd);
}

static void standard_output_leaves_a_terminals_input_alone(void **state) {
    (void)state;
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    require(master >= 0 && grantpt(master) == 0 && unlockpt(master) == 0);
    int terminal = open(ptsname(master), O_RDWR | O_NOCTTY);
    require(write(master, "typed\n\4", 7) == 7);
    run_cat(dup(terminal), dup(terminal));
    char shown[2 * sizeof "typed\r\n" - 1] = ""; /* the echo, and the copy */
    for (size_t len = 0; len < sizeof shown - 1; len++) {
        require(read(master, shown + len, 1) == 1);
    }
    assert_string_equal(shown, "typed\r\ntyped\r\n");
    require(close(terminal) == 0 && close(master) == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_read_from_its_position_cached_or_not),
        cmocka_unit_test(a_turn_reads_only_a_part),
        cmocka_unit_test(a_pause_stops_the_reading),
        cmocka_unit_test(a_reader_may_end_while_a_thread_reads_for_it),
        cmocka_unit_test(a_bandwidth_limit_paces_the_reading),
        cmocka_unit_test(a_failed_read_is_no_eof),
        cmocka_unit_test(input_passes_a_filter),
        cmocka_unit_test(standard_input_and_output_may_be_files),
        cmocka_unit_test(they_may_be_dev_null),
        OVER_BOTH(they_may_be_one_socket),
        cmocka_unit_test(standard_output_leaves_a_terminals_input_alone),
    };
    return RUN_SUITE(tests);
}
