/* The workloads with filters, pieces, relays and children. */
#include "workload.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PIECE = 100 * 1000,
    ROW = 4,
};

static unsigned char zeros[PIECE];
static size_t received;

static size_t count_input(gyre_conn *conn, const void *bytes, size_t len) {
    (void)conn;
    (void)bytes;
    received += len;
    return len;
}

static void closed(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)conn;
    (void)error;
    ledger.owed--;
    ledger.failures += reason != GYRE_CLOSE_DONE;
}

static const gyre_conn_options counting = {.on_data = count_input, .on_close = closed};

/* ---- A filter that takes its input three bytes at a time ---- */

static void start_layer(gyre_layer *layer) {
    ledger.owed++;
    gyre_address address = {0};
    (void)succeeds(gyre_layer_set_addresses(layer, &address, &address));
    gyre_layer_ready(layer);
}

static size_t deliver_threes(gyre_layer *layer, const void *bytes, size_t len) {
    gyre_layer_deliver(layer, bytes, len - len % 3);
    return len - len % 3;
}

static void stop_layer(gyre_layer *layer) {
    (void)layer;
    ledger.owed--;
}

static const gyre_filter threes = {.on_start = start_layer,
                                   .on_input = deliver_threes,
                                   .on_output = gyre_layer_send,
                                   .on_stop = stop_layer};

/* ---- A sender, a relay and a receiver in a row ---- */

static gyre_conn *adopt(gyre_loop *loop, int fd, const gyre_conn_options *options) {
    gyre_conn *conn = NULL;
    if (!promises(1, gyre_conn_adopt(&conn, loop, fd, options))) {
        require_ok(close(fd));
    }
    return conn;
}

static void receipt_came(gyre_conn *conn, void *data, int error) {
    (void)conn;
    (void)data;
    (void)error;
    ledger.owed--;
}

static bool send_pieces(gyre_conn *conn, int file) {
    gyre_bytes *shared;
    if (!succeeds(gyre_bytes_new(&shared, zeros, PIECE))) {
        return false;
    }
    const gyre_piece pieces[] = {
        {GYRE_PIECE_COPY, .bytes = zeros, .len = PIECE, .done = receipt_came},
        {GYRE_PIECE_SHARED, .shared = shared, .done = receipt_came},
        {GYRE_PIECE_FILE, file, .len = PIECE, .done = receipt_came},
    };
    bool sent = promises(3, gyre_conn_write_pieces(conn, pieces, COUNT_OF(pieces)));
    gyre_bytes_release(shared);
    return sent;
}

static bool connect_the_row(gyre_conn *const row[ROW], int file) {
    gyre_conn_options strict = counting;
    strict.min_write_rate = 1;
    if (!row[0] || !row[1] || !row[2] || !row[3] || !succeeds(gyre_conn_relay(row[1], row[2])) ||
        !succeeds(gyre_conn_set_options(row[0], &strict)) ||
        !succeeds(gyre_conn_add_filter(row[0], &threes)) || !send_pieces(row[0], file)) {
        return false;
    }
    gyre_conn_shutdown(row[0]);
    gyre_conn_set_timeout(row[1], GYRE_TIMEOUT_IDLE, GYRE_SEC(10));
    return true;
}

void use_streams(void) {
    gyre_loop *loop;
    if (!succeeds(gyre_loop_new(&loop, &(gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL}))) {
        return;
    }
    int ends[4];
    int file = memfd_create("hole", 0); /* scarcity.c disguises it, so a job fetches it */
    require(file >= 0 && ftruncate(file, PIECE) == 0);
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 &&
            socketpair(AF_UNIX, SOCK_STREAM, 0, ends + 2) == 0);
    gyre_conn_options filtered = counting;
    filtered.filters[0] = &threes;
    gyre_conn *row[ROW];
    for (size_t i = 0; i < ROW; i++) {
        row[i] = adopt(loop, ends[i], i == 3 ? &filtered : &counting);
    }
    received = 0;
    if (connect_the_row(row, file)) {
        STEP_UNTIL(loop, !gyre_loop_alive(loop));
        ledger.failures += received != 3 * PIECE;
    }
    gyre_loop_free(loop);
    require_ok(close(file));
}

/* ---- Children ---- */

static void exited(gyre_process *process, const gyre_exit *exit, void *context) {
    (void)process;
    ledger.owed--;
    ledger.failures += exit->code != 0;
    *(bool *)context = true;
}

static void adopt_a_pipe(gyre_loop *loop) {
    int ends[2];
    require_ok(pipe(ends));
    (void)promises(1, gyre_conn_adopt_pipe(NULL, loop, ends[0], &counting));
    require(close(ends[0]) == 0 && close(ends[1]) == 0);
}

void use_children(void) {
    gyre_loop *loop;
    if (!succeeds(gyre_loop_new(&loop, &(gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL}))) {
        return;
    }
    bool has_exited = false;
    const gyre_spawn_options options = {
        .arguments = (const char *[]){"echo", NULL},
        .environment = (const char *[]){"GYRE=1", NULL},
        .fds = (const int[]){-1},
        .fd_count = 1,
        .pipes = {NULL, &counting, &counting},
        .on_exit = exited,
        .context = &has_exited,
    };
    adopt_a_pipe(loop);
    if (promises(3, gyre_spawn(NULL, loop, &options))) {
        STEP_UNTIL(loop, gyre_loop_advance(loop, GYRE_SEC(1)) < 0 || !gyre_loop_alive(loop));
        require(has_exited);
    }
    gyre_loop_free(loop);
    require(waitpid(-1, NULL, WNOHANG) < 0);
}
