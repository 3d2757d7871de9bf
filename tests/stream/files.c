/* File ranges. */
#include "io/conn/state/conn.h"
#include "stream/file_system.h"
#include "stream/many.h"

#include <gyre/filter.h>

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

/* The first `len` bytes of the stream. */
static int stream_file(size_t len) {
    disk = (struct file_system){0};
    int fd = memfd_create("stream", 0);
    require(fd >= 0);
    for (size_t at = 0, part; at < len; at += part) {
        part = lesser(len - at, MIB);
        require(write(fd, stream_at(at), part) == (ssize_t)part);
    }
    return fd;
}

static void write_range(struct rig *rig, int fd, size_t len) {
    const gyre_piece range = {GYRE_PIECE_FILE, fd, .offset = rig->written, .len = len,
                              .done = note_receipt};
    require_ok(gyre_conn_write_pieces(rig->conn, &range, 1));
    rig->written += len;
}

static void ranges_and_copies_stay_in_order(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    int fd = stream_file(12 * MIB);
    for (size_t i = 0; i < 30; i++) {
        write_stream(&rig, i % 3 * 100);
        write_range(&rig, fd, i * i * KIB + i % 2);
    }
    gyre_conn_close(rig.conn);
    expect_whole_stream(&rig);
    pass(&rig, 0);
    assert_int_equal(rig.loans_sent, 30);
    assert_int_equal(lseek(fd, 0, SEEK_CUR), 12 * MIB);
    close_rig(&rig);
    close(fd);
}

static void a_header_shares_a_packet_with_a_short_file(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    int fd = stream_file(2 * KIB);
    write_stream(&rig, 100);
    write_range(&rig, fd, KIB);
    STEP_UNTIL(rig.loop, (peer_receive(&rig.peer, SIZE_MAX), rig.peer.received == rig.written));
    assert_int_equal(peer_segments_received(&rig.peer), 1);
    close_rig(&rig);
    close(fd);
}

static void resume_once_sent(gyre_conn *conn, void *data, int error) {
    require(conn->handle.wanted == GYRE__DATA);
    note_receipt(conn, data, error);
    gyre_conn_resume(conn);
}

static int served_file;

static size_t serve_while_paused(gyre_conn *conn, const void *bytes, size_t len) {
    struct rig *rig = rig_of(conn);
    require(rig->consumed == (size_t)rig->loans_sent);
    const gyre_piece range = {GYRE_PIECE_FILE, served_file, .offset = rig->written, .len = KIB,
                              .done = resume_once_sent};
    require_ok(gyre_conn_write_pieces(conn, &range, 1));
    rig->written += KIB;
    gyre_conn_pause(conn);
    return take(conn, bytes, len, 1);
}

static void a_pause_that_ends_with_its_first_send_leaves_the_receive_alone(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = serve_while_paused});
    served_file = stream_file(10 * KIB);
    for (size_t i = 1; i <= 10; i++) {
        feed(&rig, 1);
        STEP_UNTIL(rig.loop, (peer_receive(&rig.peer, SIZE_MAX), rig.peer.received == i * KIB));
    }
    assert_int_equal(rig.loans_sent, 10);
    close_rig(&rig);
    close(served_file);
}

static void a_file_congests_but_takes_no_room(void **state) {
    struct rig rig;
    join_rigs(&rig, 1, new_limited_loop(KIB), state, (gyre_conn_options){.max_output = KIB});
    int fd = stream_file(8 * MIB);
    write_range(&rig, fd, 8 * MIB);
    assert_true(gyre_conn_congested(rig.conn));
    assert_int_equal(gyre_conn_output_size(rig.conn), 8 * MIB);
    assert_int_equal(stats_of(rig.loop).bytes_buffered, 0);
    write_stream(&rig, KIB);
    STEP_UNTIL(rig.loop, (peer_receive(&rig.peer, SIZE_MAX), rig.peer.received == rig.written));
    pass(&rig, 0);
    assert_int_equal(rig.drains, 1);
    close_rig(&rig);
    close(fd);
}

static void a_file_that_shrinks_resets_its_connection_alone(void **state) {
    struct rig rigs[2];
    join_rigs(rigs, 2, new_limited_loop(0), state, (gyre_conn_options){0});
    int fd = stream_file(24 * MIB);
    write_range(&rigs[0], fd, 24 * MIB);
    write_range(&rigs[1], fd, 16 * MIB);
    pass(rigs, 0);
    require_ok(ftruncate(fd, 16 * MIB));
    expect_cut_stream(&rigs[0], state);
    expect_close(&rigs[0], GYRE_CLOSE_ERROR, -ENODATA);
    assert_int_equal(rigs[0].loans_cancelled, 1);
    gyre_conn_close(rigs[1].conn);
    expect_whole_stream(&rigs[1]);
    close_rigs(rigs, 2);
    close(fd);
}

static void what_is_no_readable_file_ends_the_connection(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    write_range(&rig, 9999, 10);
    expect_close(&rig, GYRE_CLOSE_ERROR, -EBADF);
    assert_int_equal(rig.loans_cancelled, 1);
    close_rig(&rig);
}

static void a_file_for_a_peer_that_has_gone_raises_no_sigpipe(void **state) {
    void (*previous)(int) = signal(SIGPIPE, SIG_DFL);
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_eof = note_eof});
    int fd = stream_file(8 * MIB);
    peer_close(&rig.peer);
    STEP_UNTIL(rig.loop, rig.eofs == 1);
    write_range(&rig, fd, 8 * MIB);
    expect_close(&rig, GYRE_CLOSE_ERROR, -EPIPE);
    sigset_t signals;
    require_ok(pthread_sigmask(SIG_BLOCK, NULL, &signals));
    assert_false(sigismember(&signals, SIGPIPE));
    close_rig(&rig);
    close(fd);
    (void)signal(SIGPIPE, previous);
}

static void overwrite(gyre_conn *conn, void *fd, int error) {
    static const char zeros[64 * KIB];
    require(pwrite(*(int *)fd, zeros, sizeof zeros, 0) == sizeof zeros);
    note_receipt(conn, NULL, error);
}

static void a_short_range_may_be_overwritten_once_it_is_done(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    int fd = stream_file(64 * KIB);
    const gyre_piece range = {GYRE_PIECE_FILE, fd, .len = 64 * KIB, .done = overwrite, .data = &fd};
    require_ok(gyre_conn_write_pieces(rig.conn, &range, 1));
    rig.written += range.len;
    gyre_conn_close(rig.conn);
    pass(&rig, 0);
    expect_whole_stream(&rig);
    assert_int_equal(rig.loans_sent, 1);
    close_rig(&rig);
    close(fd);
}

static void many_short_ranges_stay_in_order_wherever_they_are(void **state) {
    for (int cannot_say = 0; cannot_say < 2; cannot_say++) {
        struct rig rig;
        open_rig(&rig, state, (gyre_conn_options){0});
        int fd = stream_file(4 * MIB);
        disk.cannot_say = cannot_say;
        for (size_t i = 0; i < 100; i++) {
            write_stream(&rig, i % 3 * 10);
            write_range(&rig, fd, i * i * 7);
        }
        STEP_UNTIL(rig.loop, (peer_receive(&rig.peer, SIZE_MAX), rig.peer.received == rig.written));
        STEP_UNTIL(rig.loop, rig.loans_sent == 100);
        close_rig(&rig);
        close(fd);
    }
}

static void a_file_that_refuses_sendfile_is_sent_at_any_size(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    int fd = stream_file(6 * MIB);
    disk.refuses_sendfile = true;
    write_range(&rig, fd, 100);
    write_stream(&rig, 100);
    write_range(&rig, fd, 5 * MIB + 1);
    gyre_conn_close(rig.conn);
    expect_whole_stream(&rig);
    assert_int_equal(rig.loans_sent, 2);
    close_rig(&rig);
    close(fd);
}

static void a_short_range_past_the_end_resets_after_its_header(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    int fd = stream_file(KIB);
    write_stream(&rig, 100);
    write_range(&rig, fd, KIB);
    expect_close(&rig, GYRE_CLOSE_ERROR, -ENODATA);
    assert_int_equal(stats_of(rig.loop).bytes_sent, KIB);
    assert_int_equal(rig.loans_cancelled, 1);
    close_rig(&rig);
    close(fd);
}

/* ---- Files that may not be in the page cache ---- */

static void pass_on(gyre_layer *layer, const void *bytes, size_t len) {
    gyre_layer_send(layer, bytes, len);
}

static const gyre_filter copying = {.name = "copying", .on_output = pass_on};

static size_t bytes_read_to_send(void **state, size_t len, const gyre_filter *filter) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.filters = {filter}});
    int fd = stream_file(len);
    disk.cannot_say = true;
    write_range(&rig, fd, len);
    STEP_UNTIL(rig.loop, (peer_receive(&rig.peer, SIZE_MAX), rig.peer.received == len));
    close_rig(&rig);
    close(fd);
    return disk.bytes_read;
}

static void where_the_cache_cannot_be_asked_a_job_reads_each_byte_once(void **state) {
    size_t len = 9 * MIB + 100 * KIB;
    assert_in_range(bytes_read_to_send(state, len, NULL), len, len + MIB);
    assert_in_range(bytes_read_to_send(state, len, &copying), 2 * len, 2 * len + MIB);
}

static void a_header_and_a_short_file_pass_a_filter_together(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.filters = {&copying}});
    int fd = stream_file(2 * KIB);
    write_stream(&rig, 100);
    write_range(&rig, fd, KIB);
    STEP_UNTIL(rig.loop, (peer_receive(&rig.peer, SIZE_MAX), rig.peer.received == rig.written));
    assert_int_equal(peer_segments_received(&rig.peer), 1);
    close_rig(&rig);
    close(fd);
}

/* The loop's only job thread stands for a disk that takes its time. */
static int open_with_slow_disk(struct rig *rig, void **state, sem_t *gate) {
    gyre_loop *loop =
        new_loop_with((gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL, .job_threads = 1});
    join_rigs(rig, 1, loop, state,
              (gyre_conn_options){.idle_timeout = GYRE_SEC(1), .write_timeout = GYRE_SEC(1)});
    require_ok(sem_init(gate, 0, 0));
    require_ok(gyre_job_start(NULL, loop, wait_at_gate, NULL, gate));
    disk = (struct file_system){.cannot_say = true};
    int fd = memfd_create("hole", 0);
    require(fd >= 0 && ftruncate(fd, 3 * MIB) == 0);
    return fd;
}

static int begin_cold_file(struct rig *rig, void **state, sem_t *gate) {
    int fd = open_with_slow_disk(rig, state, gate);
    write_range(rig, fd, 3 * MIB);
    pass(rig, GYRE_SEC(10));
    assert_int_equal(stats_of(rig->loop).bytes_sent, 0);
    assert_int_equal(rig->closes, 0);
    return fd;
}

static size_t discard_input(int fd) {
    static char bytes[256 * 1024];
    ssize_t got = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT);
    return got > 0 ? (size_t)got : 0;
}

static void a_header_does_not_wait_for_the_disk(void **state) {
    struct rig rig;
    sem_t gate;
    int fd = open_with_slow_disk(&rig, state, &gate);
    write_stream(&rig, 100);
    write_range(&rig, fd, MIB);
    pass(&rig, 0);
    int unsent;
    require(ioctl(gyre_conn_fd(rig.conn), SIOCOUTQNSD, &unsent) == 0);
    require_ok(sem_post(&gate));
    assert_int_equal(stats_of(rig.loop).bytes_sent, 100);
    assert_int_equal(unsent, 0);
    close_rig(&rig);
    close(fd);
}

static void a_cold_file_leaves_the_cork_of_the_user_in(void **state) {
    struct rig rig;
    sem_t gate;
    int fd = open_with_slow_disk(&rig, state, &gate);
    int corked = 1;
    socklen_t length = sizeof corked;
    require_ok(setsockopt(gyre_conn_fd(rig.conn), IPPROTO_TCP, TCP_CORK, &corked, length));
    write_range(&rig, fd, MIB);
    pass(&rig, 0);
    require_ok(getsockopt(gyre_conn_fd(rig.conn), IPPROTO_TCP, TCP_CORK, &corked, &length));
    require_ok(sem_post(&gate));
    assert_int_equal(corked, 1);
    close_rig(&rig);
    close(fd);
}

static void a_cold_file_is_read_by_a_job_and_the_peer_is_not_blamed(void **state) {
    struct rig rig;
    sem_t gate;
    int fd = begin_cold_file(&rig, state, &gate);
    feed(&rig, 10);
    assert_int_equal(rig.consumed, 10);
    require_ok(sem_post(&gate));
    size_t received = 0;
    STEP_UNTIL(rig.loop, (received += discard_input(rig.peer.fd)) == 3 * MIB);
    STEP_UNTIL(rig.loop, rig.loans_sent == 1);
    close_rig(&rig);
    close(fd);
}

static void a_connection_may_end_while_its_file_is_being_fetched(void **state) {
    struct rig rig;
    sem_t gate;
    int fd = begin_cold_file(&rig, state, &gate);
    gyre_conn_set_timeout(rig.conn, GYRE_TIMEOUT_DEADLINE, 0);
    expect_close(&rig, GYRE_CLOSE_DEADLINE, -ETIMEDOUT);
    assert_int_equal(rig.loans_cancelled, 1);
    close(fd);
    expect_cut_stream(&rig, state);
    require_ok(sem_post(&gate));
    require_ok(gyre_loop_run(rig.loop));
    close_rig(&rig);
    assert_int_equal(disk.duplicates, 0);
    assert_int_equal(disk.bytes_read, 0);
}

static void a_fetch_that_has_started_stops_with_its_connection(void **state) {
    struct rig rig;
    sem_t gates[2];
    open_rig(&rig, state, (gyre_conn_options){0});
    int fd = stream_file(3 * MIB);
    require(sem_init(&gates[0], 0, 0) == 0 && sem_init(&gates[1], 0, 0) == 0);
    disk.cannot_say = true;
    disk.slow_read = gates;
    write_range(&rig, fd, 3 * MIB);
    pass(&rig, 0);
    wait_at_gate(&gates[0]);
    gyre_conn_abort(rig.conn);
    expect_close(&rig, GYRE_CLOSE_ABORTED, 0);
    close(fd);
    bool is_alive = gyre_loop_alive(rig.loop);
    require_ok(sem_post(&gates[1]));
    close_rig(&rig);
    assert_false(is_alive);
    assert_int_equal(disk.bytes_read, 64 * KIB);
}

static void a_move_does_not_wait_for_a_fetch(void **state) {
    struct rig rig;
    sem_t gate;
    int fd = begin_cold_file(&rig, state, &gate);
    gyre_loop *from = rig.loop;
    rig.loop = new_limited_loop(0);
    require_ok(gyre_conn_move(rig.conn, rig.loop, NULL));
    STEP_UNTIL(from, stats_of(from).connections == 0);
    size_t received = 0;
    STEP_UNTIL(rig.loop, (received += discard_input(rig.peer.fd)) == 3 * MIB);
    require_ok(sem_post(&gate));
    gyre_loop_free(from);
    close_rig(&rig);
    close(fd);
}

/* On the real file system, where the first and last pages stay cached. */
static void a_file_that_is_partly_cached_arrives_whole(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    FILE *file = tmpfile();
    require(file != NULL);
    disk = (struct file_system){0};
    for (size_t at = 0; at < 4 * MIB; at += 4 * KIB) {
        require(write(fileno(file), stream_at(at), 4 * KIB) == 4 * KIB);
    }
    require(fdatasync(fileno(file)) == 0);
    require(posix_fadvise(fileno(file), 8 * KIB, 4 * MIB - 16 * KIB, POSIX_FADV_DONTNEED) == 0);
    write_range(&rig, fileno(file), 60 * KIB);
    write_stream(&rig, 10);
    write_range(&rig, fileno(file), 4 * MIB - rig.written);
    STEP_UNTIL(rig.loop, (peer_receive(&rig.peer, SIZE_MAX), rig.peer.received == 4 * MIB));
    close_rig(&rig);
    require(fclose(file) == 0);
}

static void a_loop_may_be_freed_while_a_file_is_being_fetched(void **state) {
    struct rig rig;
    sem_t gate;
    int fd = begin_cold_file(&rig, state, &gate);
    require_ok(sem_post(&gate));
    close_rig(&rig);
    assert_int_equal(rig.loans_cancelled, 1);
    close(fd);
}

static void a_crowd_of_downloads_shares_each_turn(void **state) {
    static struct rig rigs[200];
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(0), state, (gyre_conn_options){0});
    int fd = stream_file(MIB);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        write_range(&rigs[i], fd, MIB);
    }
    require_ok(gyre_loop_step(rigs->loop, 0));
    assert_in_range(stats_of(rigs->loop).bytes_sent, 0, 32 * MIB);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        gyre_conn_shutdown(rigs[i].conn);
        expect_whole_stream(&rigs[i]);
    }
    close_rigs(rigs, COUNT_OF(rigs));
    close(fd);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(ranges_and_copies_stay_in_order),
        OVER(TCP, a_header_shares_a_packet_with_a_short_file),
        OVER_BOTH(a_pause_that_ends_with_its_first_send_leaves_the_receive_alone),
        OVER(UNIX, a_file_congests_but_takes_no_room),
        OVER_BOTH(a_file_that_shrinks_resets_its_connection_alone),
        OVER(UNIX, what_is_no_readable_file_ends_the_connection),
        OVER_BOTH(a_file_for_a_peer_that_has_gone_raises_no_sigpipe),
        OVER_BOTH(a_short_range_may_be_overwritten_once_it_is_done),
        OVER_BOTH(many_short_ranges_stay_in_order_wherever_they_are),
        OVER_BOTH(a_file_that_refuses_sendfile_is_sent_at_any_size),
        OVER(TCP, a_short_range_past_the_end_resets_after_its_header),
        OVER_BOTH(where_the_cache_cannot_be_asked_a_job_reads_each_byte_once),
        OVER(TCP, a_header_and_a_short_file_pass_a_filter_together),
        OVER(TCP, a_header_does_not_wait_for_the_disk),
        OVER(TCP, a_cold_file_leaves_the_cork_of_the_user_in),
        OVER_BOTH(a_cold_file_is_read_by_a_job_and_the_peer_is_not_blamed),
        OVER(TCP, a_connection_may_end_while_its_file_is_being_fetched),
        OVER(TCP, a_fetch_that_has_started_stops_with_its_connection),
        OVER(TCP, a_move_does_not_wait_for_a_fetch),
        OVER(TCP, a_file_that_is_partly_cached_arrives_whole),
        OVER(TCP, a_loop_may_be_freed_while_a_file_is_being_fetched),
        OVER(TCP, a_crowd_of_downloads_shares_each_turn),
    };
    return RUN_SUITE(tests);
}
