/* The workload with files: one is written and synced, and then copied by a relay. */
#include "workload.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PIECE = 20 * 1000,
    PIECES = 3,
};

static void closed(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)conn;
    (void)error;
    ledger.owed--;
    ledger.failures += reason != GYRE_CLOSE_DONE;
}

static size_t drop(gyre_conn *conn, const void *bytes, size_t len) {
    (void)conn;
    (void)bytes;
    return len;
}

static void synced(gyre_conn *conn, void *data, int error) {
    (void)conn;
    (void)data;
    ledger.owed--;
    ledger.failures += error != 0;
}

static gyre_conn *adopt(gyre_loop *loop, int fd, bool reads) {
    const gyre_conn_options options = {.on_data = reads ? drop : NULL, .on_close = closed};
    gyre_conn *conn = NULL;
    (void)promises(1, gyre_conn_adopt_pipe(&conn, loop, fd, &options));
    return conn;
}

/* Whatever else fails, the bytes that were accepted reach the file. */
static void write_and_sync(gyre_loop *loop, int fd) {
    static const char zeros[PIECE];
    gyre_conn *conn = adopt(loop, fd, false);
    off_t accepted = 0;
    for (int i = 0; conn && i < PIECES; i++) {
        accepted += succeeds(gyre_conn_write(conn, zeros, PIECE)) ? PIECE : 0;
        (void)promises(1, gyre_conn_sync(conn, synced, NULL));
    }
    if (conn) {
        gyre_conn_close(conn);
    }
    require_ok(gyre_loop_run(loop));
    require(lseek(fd, 0, SEEK_END) == accepted && lseek(fd, 0, SEEK_SET) == 0);
}

void use_files(void) {
    gyre_loop *loop;
    if (!succeeds(gyre_loop_new(&loop, NULL))) {
        return;
    }
    int fds[2] = {memfd_create("original", 0), memfd_create("copy", 0)};
    write_and_sync(loop, fds[0]);
    gyre_conn *from = adopt(loop, fds[0], true);
    gyre_conn *to = adopt(loop, fds[1], false);
    if (from && to && succeeds(gyre_conn_relay(from, to))) {
        require_ok(gyre_loop_run(loop));
        require(ledger.failures > 0 || lseek(fds[1], 0, SEEK_END) == PIECE * PIECES);
    }
    gyre_loop_free(loop);
    require(close(fds[0]) == 0 && close(fds[1]) == 0);
}
