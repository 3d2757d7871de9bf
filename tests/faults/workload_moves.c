/* The workload with moves and bandwidth limits: an accepted connection goes to a loop that has
 * never had one, and back, with output, input and a delayed call. */
#include "conn/wire.h"
#include "workload.h"

#include <stdio.h>
#include <unistd.h>

enum {
    REPLY = 5000
};

static gyre_loop *loops[2];
static int arrivals, closes;

static void released(void *data) {
    (void)data;
    ledger.owed--;
}

static void close_it(gyre_conn *conn, void *data) {
    (void)data;
    gyre_conn_close(conn);
}

static void on_moved(gyre_conn *conn) {
    if (++arrivals == 1) {
        (void)succeeds(gyre_conn_move(conn, loops[0], on_moved));
    }
}

static void on_open(gyre_conn *conn) {
    gyre_piece piece = {.kind = GYRE_PIECE_SHARED};
    ledger.owed++;
    if (succeeds(gyre_bytes_new(&piece.shared, stream_at(0), REPLY))) {
        (void)succeeds(gyre_conn_write_pieces(conn, &piece, 1));
        gyre_bytes_release(piece.shared);
    }
    if (!promises(1, gyre_conn_call_after(conn, GYRE_SEC(1), close_it, NULL, released))) {
        gyre_conn_abort(conn);
    }
}

static size_t move_and_decline(gyre_conn *conn, const void *bytes, size_t len) {
    (void)bytes;
    return arrivals == 0 && succeeds(gyre_conn_move(conn, loops[1], on_moved)) ? 0 : len;
}

static void on_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)error;
    closes++;
    ledger.owed--;
    ledger.failures += reason != GYRE_CLOSE_DONE || gyre_conn_bytes_sent(conn) != REPLY;
}

static void serve_one(const gyre_conn_options *options) {
    static unsigned runs;
    char name[64];
    gyre_listener *listener;
    snprintf(name, sizeof name, "unix:@gyre-moves-%d-%u", (int)getpid(), runs++);
    if (!succeeds(gyre_listen(&listener, loops[0], name, options, NULL))) {
        return;
    }
    int client = socket(AF_UNIX, SOCK_STREAM, 0);
    if (!succeeds(client < 0 ? -errno : 0)) {
        return;
    }
    connect_socket(client, gyre_listener_address(listener));
    require(write(client, "?", 1) == 1);
    arrivals = closes = 0;
    for (int step = 0; step < 200 && closes == 0; step++) {
        require_ok(gyre_loop_advance(loops[step % 2], GYRE_MS(200)));
    }
    ledger.failures += arrivals != 2 || closes != 1;
    require_ok(close(client));
}

void use_moves(void) {
    const gyre_loop_options virtual = {.clock = GYRE_CLOCK_VIRTUAL};
    gyre_conn_options options = {
        .on_open = on_open,
        .on_data = move_and_decline,
        .on_close = on_close,
        .read_bandwidth.rate = REPLY,
    };
    loops[0] = loops[1] = NULL;
    if (succeeds(gyre_loop_new(&loops[0], &virtual)) &&
        succeeds(gyre_loop_new(&loops[1], &virtual)) &&
        succeeds(gyre_bucket_new(&options.write_bandwidth.shared, REPLY, 0))) {
        serve_one(&options);
    }
    gyre_bucket_release(options.write_bandwidth.shared);
    gyre_loop_free(loops[0]);
    gyre_loop_free(loops[1]);
}
