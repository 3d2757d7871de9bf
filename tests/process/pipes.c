/* Pipes and terminals as connections. */
#include "conn/rig.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

static void adopt(struct rig *rig, int fd, gyre_conn_options options) {
    *rig = (struct rig){.loop = new_loop(GYRE_CLOCK_VIRTUAL), .peer.fd = -1};
    options = recorded(rig, options);
    require_ok(gyre_conn_adopt_pipe(&rig->conn, rig->loop, fd, &options));
    pass(rig, 0);
}

/* Adopts end 0 or 1 of a new pipe, and makes the other the peer's. */
static void adopt_end(struct rig *rig, int end, gyre_conn_options options) {
    int ends[2];
    require_ok(pipe(ends));
    adopt(rig, ends[end], options);
    assert_false(fcntl(ends[end], F_GETFL) & O_NONBLOCK);
    close(ends[end]);
    rig->peer.fd = ends[1 - end];
}

static void a_reading_end_delivers_all_and_then_closes(void **state) {
    (void)state;
    struct rig rig;
    adopt_end(&rig, 0, (gyre_conn_options){.on_data = take_tens, .on_eof = note_eof});
    gyre_conn_pause(rig.conn);
    require(write(rig.peer.fd, stream_at(0), 50000) == 50000);
    peer_close(&rig.peer);
    expect_rest(rig.loop);
    assert_int_equal(stats_of(rig.loop).bytes_received, 0);
    gyre_conn_resume(rig.conn);
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    assert_int_equal(rig.consumed, 50000);
    assert_int_equal(rig.eofs, 1);
    close_rig(&rig);
}

static void a_crowd_of_full_pipes_keeps_to_the_budget_of_a_turn(void **state) {
    (void)state;
    static struct rig rigs[100];
    const size_t each = 32 * KIB;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    for (struct rig *rig = rigs; rig < rigs + COUNT_OF(rigs); rig++) {
        int ends[2];
        require_ok(pipe(ends));
        require(write(ends[1], stream_at(0), each) == (ssize_t)each);
        *rig = (struct rig){.loop = loop, .peer.fd = ends[1]};
        gyre_conn_options options = recorded(rig, (gyre_conn_options){0});
        require_ok(gyre_conn_adopt_pipe(&rig->conn, loop, ends[0], &options));
        close(ends[0]);
    }
    for (size_t turns = 0; stats_of(loop).bytes_received < COUNT_OF(rigs) * each; turns++) {
        require(turns < 100);
        uint64_t before = stats_of(loop).bytes_received;
        require_ok(gyre_loop_step(loop, 0));
        assert_in_range(stats_of(loop).bytes_received - before, 0, (320 + 16) * KIB);
    }
    gyre_loop_free(loop);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        assert_int_equal(rigs[i].consumed, each);
        peer_close(&rigs[i].peer);
    }
}

static void a_silent_writer_and_a_stalled_reader_time_out(void **state) {
    (void)state;
    struct rig rig;
    adopt_end(&rig, 0, (gyre_conn_options){.read_timeout = GYRE_SEC(3)});
    expect_close_at(&rig, GYRE_SEC(3), GYRE_CLOSE_READ_TIMEOUT);
    close_rig(&rig);

    adopt_end(&rig, 1, (gyre_conn_options){.write_timeout = GYRE_SEC(3)});
    pass(&rig, GYRE_SEC(100));
    write_stream(&rig, 2 * MIB);
    expect_close_at(&rig, GYRE_SEC(103), GYRE_CLOSE_WRITE_TIMEOUT);
    close_rig(&rig);
}

static void a_reader_that_has_gone_raises_no_sigpipe(void **state) {
    (void)state;
    void (*previous)(int) = signal(SIGPIPE, SIG_DFL);
    for (size_t len = 0; len <= 10; len += 10) {
        struct rig rig;
        adopt_end(&rig, 1, (gyre_conn_options){0});
        peer_close(&rig.peer);
        write_stream(&rig, len);
        expect_close(&rig, GYRE_CLOSE_ERROR, -EPIPE);
        close_rig(&rig);
    }
    (void)signal(SIGPIPE, previous);
}

static size_t repeat(gyre_conn *conn, const void *bytes, size_t len) {
    require_ok(gyre_conn_write(conn, bytes, len));
    return len;
}

static int open_raw_terminal(int master) {
    struct termios raw;
    int terminal = open(ptsname(master), O_RDWR | O_NOCTTY);
    require(terminal >= 0 && tcgetattr(terminal, &raw) == 0);
    cfmakeraw(&raw);
    require_ok(tcsetattr(terminal, TCSANOW, &raw));
    return terminal;
}

static void a_terminal_works_both_ways_and_its_hang_up_is_eof(void **state) {
    (void)state;
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
    require(master >= 0 && unlockpt(master) == 0);
    int terminal = open_raw_terminal(master);
    struct rig rig;
    adopt(&rig, terminal, (gyre_conn_options){.on_data = repeat});
    assert_false(fcntl(terminal, F_GETFL) & O_NONBLOCK);
    char reply = 0;
    require(write(master, "x", 1) == 1);
    STEP_UNTIL(rig.loop, read(master, &reply, 1) == 1);
    assert_int_equal(reply, 'x');
    close(master);
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    close_rig(&rig);
    close(terminal);
}

static void a_terminal_that_hangs_up_on_blocked_output_ends(void **state) {
    (void)state;
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    require(master >= 0 && unlockpt(master) == 0);
    int terminal = open_raw_terminal(master);
    struct rig rig;
    adopt(&rig, master, (gyre_conn_options){.on_eof = note_eof});
    write_stream(&rig, MIB);
    pass(&rig, 0);
    close(terminal);
    STEP_UNTIL(rig.loop, rig.closes > 0);
    assert_int_equal(rig.reason, GYRE_CLOSE_ERROR);
    close_rig(&rig);
    close(master);
}

static void anything_else_is_refused(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    int folder = open("/", O_RDONLY);
    assert_int_equal(gyre_conn_adopt_pipe(NULL, loop, folder, &(gyre_conn_options){0}), -ENOTTY);
    close(folder);
    assert_int_equal(gyre_conn_adopt_pipe(NULL, loop, folder, &(gyre_conn_options){0}), -EBADF);
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reading_end_delivers_all_and_then_closes),
        cmocka_unit_test(a_crowd_of_full_pipes_keeps_to_the_budget_of_a_turn),
        cmocka_unit_test(a_silent_writer_and_a_stalled_reader_time_out),
        cmocka_unit_test(a_reader_that_has_gone_raises_no_sigpipe),
        cmocka_unit_test(a_terminal_works_both_ways_and_its_hang_up_is_eof),
        cmocka_unit_test(a_terminal_that_hangs_up_on_blocked_output_ends),
        cmocka_unit_test(anything_else_is_refused),
    };
    return RUN_SUITE(tests);
}
