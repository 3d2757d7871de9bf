/* Relays between a file and a socket or a child. */
#include "file/disk.h"

static const gyre_conn_options defaults;

struct transfer {
    struct rig socket;
    struct file file;
    size_t peak; /* of the loop's buffers */
};

static void begin(struct transfer *transfer, void **state, int flags, size_t len) {
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    transfer->peak = 0;
    join_rig(&transfer->socket, loop, transport_of(state), defaults);
    open_file(&transfer->file, loop, flags, len, defaults);
    require_ok(gyre_conn_relay(transfer->socket.conn, transfer->file.rig.conn));
}

static void note_memory(struct transfer *transfer) {
    size_t memory = (size_t)stats_of(transfer->socket.loop).bytes_buffered;
    transfer->peak = memory > transfer->peak ? memory : transfer->peak;
}

static void upload(struct transfer *transfer, size_t len) {
    struct peer *peer = &transfer->socket.peer;
    STEP_UNTIL(transfer->socket.loop, (peer_send(peer, len - peer->sent), note_memory(transfer),
                                       peer->sent == len || peer->error != 0));
}

static void end(struct transfer *transfer) {
    assert_in_range(transfer->peak, 0, 2 * MIB);
    close_file(&transfer->file);
    transfer->socket.loop = NULL;
    close_rig(&transfer->socket);
}

static void an_upload_is_durable_before_the_client_sees_eof(void **state) {
    const int modes[] = {O_WRONLY, O_WRONLY | O_APPEND}; /* the second refuses splice */
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        struct transfer transfer;
        struct peer *peer = &transfer.socket.peer;
        begin(&transfer, state, modes[i], 0);
        require_ok(gyre_conn_sync(transfer.file.rig.conn, NULL, NULL));
        upload(&transfer, 6 * MIB);
        peer_shutdown(peer);
        STEP_UNTIL(transfer.socket.loop, peer_reaches_end(peer));
        assert_true(peer->saw_eof && peer->error == 0);
        assert_int_equal(disk.durable, 6 * MIB);
        expect_end(&transfer.file, GYRE_CLOSE_DONE, 0);
        expect_contents(&transfer.file, 6 * MIB);
        end(&transfer);
    }
}

static void a_stalled_disk_holds_the_client_up(void **state) {
    struct transfer transfer;
    struct peer *peer = &transfer.socket.peer;
    begin(&transfer, state, O_WRONLY, 0);
    disk.stalls[WRITE] = true;
    upload(&transfer, 100);
    STEP_UNTIL(transfer.socket.loop, disk.calls[WRITE] == 1);
    for (int turn = 0; turn < 100; turn++) {
        peer_send(peer, 64 * KIB);
        require_ok(gyre_loop_step(transfer.socket.loop, 0));
        note_memory(&transfer);
    }
    assert_in_range(gyre_conn_bytes_received(transfer.socket.conn), 0, 2 * MIB);
    disk.stalls[WRITE] = false;
    upload(&transfer, peer->sent + 64 * KIB);
    peer_shutdown(peer);
    STEP_UNTIL(transfer.socket.loop, peer_reaches_end(peer));
    expect_contents(&transfer.file, peer->sent);
    end(&transfer);
}

static void a_cut_upload_is_written_but_does_not_look_whole(void **state) {
    struct transfer transfer;
    struct rig *socket = &transfer.socket;
    begin(&transfer, state, O_WRONLY, 0);
    uint64_t handshake = gyre_conn_bytes_received(socket->conn);
    disk.stalls[WRITE] = true;
    upload(&transfer, 1000);
    STEP_UNTIL(socket->loop, disk.calls[WRITE] == 1);
    upload(&transfer, 2000);
    STEP_UNTIL(socket->loop, gyre_conn_bytes_received(socket->conn) >= handshake + 2000);
    ask_for_sync(&transfer.file);
    peer_reset(&socket->peer);
    STEP_UNTIL(socket->loop, socket->closes == 1);
    disk.stalls[WRITE] = false;
    expect_end(&transfer.file, GYRE_CLOSE_ABORTED, 0);
    expect_contents(&transfer.file, 2000);
    assert_int_equal(transfer.file.syncs_done, 1);
    end(&transfer);
}

static void freeing_the_loop_writes_the_rest_of_a_cut_upload(void **state) {
    struct transfer transfer;
    struct rig *socket = &transfer.socket;
    begin(&transfer, state, O_WRONLY, 0);
    disk.stalls[WRITE] = true;
    write_stream(&transfer.file.rig, 3 * MIB);
    STEP_UNTIL(socket->loop, disk.calls[WRITE] == 1);
    peer_reset(&socket->peer);
    STEP_UNTIL(socket->loop, socket->closes == 1);
    disk.stalls[WRITE] = false;
    gyre_loop_free(socket->loop);
    transfer.file.rig.loop = NULL;
    assert_int_equal(transfer.file.rig.reason, GYRE_CLOSE_LOOP_FREED);
    expect_contents(&transfer.file, 3 * MIB);
    end(&transfer);
}

/* As when a TLS client is killed between two records. */
static void an_eof_without_last_words_is_a_cut(void **state) {
    struct transfer transfer;
    begin(&transfer, state, O_WRONLY, 0);
    upload(&transfer, 1000);
    require_ok(shutdown(transfer.socket.peer.fd, SHUT_WR));
    expect_end(&transfer.file, codec ? GYRE_CLOSE_ABORTED : GYRE_CLOSE_DONE, 0);
    expect_contents(&transfer.file, 1000);
    end(&transfer);
}

static void the_client_is_reset_if_the_disk_fails_even_at_the_close(void **state) {
    for (enum disk_call call = WRITE; call < DISK_CALLS; call++) {
        struct transfer transfer;
        struct peer *peer = &transfer.socket.peer;
        begin(&transfer, state, O_WRONLY, 0);
        disk.failing[call] = call == SYNC ? 2 : 1;
        ask_for_sync(&transfer.file);
        STEP_UNTIL(transfer.socket.loop, transfer.file.syncs_done == 1);
        require(peer_send(peer, 1000) == 1000);
        peer_shutdown(peer);
        expect_end(&transfer.file, GYRE_CLOSE_ERROR, -EIO);
        STEP_UNTIL(transfer.socket.loop, peer_reaches_end(peer));
        assert_int_equal(peer->error, ECONNRESET);
        end(&transfer);
    }
}

static void a_download_waits_for_its_reader(void **state) {
    struct transfer transfer;
    struct peer *peer = &transfer.socket.peer;
    begin(&transfer, state, O_RDONLY, 12 * MIB);
    STEP_UNTIL(transfer.socket.loop, gyre_conn_congested(transfer.socket.conn));
    disk.has_no_cache = true;
    STEP_UNTIL(transfer.socket.loop, (note_memory(&transfer), peer_reaches_end(peer)));
    assert_true(peer->received == 12 * MIB && peer->saw_eof && peer->error == 0);
    expect_end(&transfer.file, GYRE_CLOSE_DONE, 0);
    end(&transfer);
}

static void a_download_that_is_reset_closes_its_file(void **state) {
    struct transfer transfer;
    begin(&transfer, state, O_RDONLY, 12 * MIB);
    STEP_UNTIL(transfer.socket.loop, peer_receive(&transfer.socket.peer, 1) == 1);
    peer_reset(&transfer.socket.peer);
    expect_end(&transfer.file, GYRE_CLOSE_ABORTED, 0);
    end(&transfer);
}

static void a_file_goes_through_a_child_into_a_file(void **state) {
    (void)state;
    struct file from;
    struct file to;
    gyre_process *cat;
    open_file(&from, NULL, O_RDONLY, 3 * MIB, defaults);
    open_file(&to, from.rig.loop, O_WRONLY, 0, defaults);
    require_ok(gyre_spawn(&cat, from.rig.loop,
                          &(gyre_spawn_options){.arguments = (const char *[]){"cat", NULL},
                                                .pipes = {&defaults, &defaults}}));
    require_ok(gyre_conn_relay(from.rig.conn, gyre_process_pipe(cat, 0)));
    require_ok(gyre_conn_relay(gyre_process_pipe(cat, 1), to.rig.conn));
    require_ok(gyre_loop_run(from.rig.loop));
    expect_end(&from, GYRE_CLOSE_DONE, 0);
    expect_end(&to, GYRE_CLOSE_DONE, 0);
    expect_contents(&to, 3 * MIB);
    close_file(&from);
    to.rig.loop = NULL;
    close_file(&to);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(an_upload_is_durable_before_the_client_sees_eof),
        OVER_BOTH(a_stalled_disk_holds_the_client_up),
        OVER(TCP, a_cut_upload_is_written_but_does_not_look_whole),
        OVER(TCP, freeing_the_loop_writes_the_rest_of_a_cut_upload),
        OVER_BOTH(an_eof_without_last_words_is_a_cut),
        OVER(TCP, the_client_is_reset_if_the_disk_fails_even_at_the_close),
        OVER_BOTH(a_download_waits_for_its_reader),
        OVER(TCP, a_download_that_is_reset_closes_its_file),
    };
    const struct CMUnitTest plain_tests[] = {
        cmocka_unit_test(a_file_goes_through_a_child_into_a_file),
    };
    return RUN_THROUGH_CODEC(tests, plain_tests);
}
