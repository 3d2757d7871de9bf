/* A server that moves its connections whenever it can. It checks each byte that it gets, and that
 * each callback comes on the right loop and thread. */
#include "crowd/migration.h"
#include "pipeline/tls.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    LARGEST_PIECE = 30 * 1000,
    MOST_TICKS = 40,
};

struct door {
    struct server *server;
    size_t index, capacity;
};

/* It has no lock, so ThreadSanitizer sees any two threads that are not ordered by the move. */
struct session {
    struct server *server;
    gyre_loop *loop; /* NULL during a move */
    gyre_loop *goal;
    uint64_t dice;
    size_t consumed, written;
    size_t receipts_owed, calls_owed, ticks;
    uint16_t pauses;
    bool is_ready, saw_eof, was_noticed;
};

static bool chance(struct session *session, unsigned percent) {
    return random_below(&session->dice, 100) < percent;
}

static struct session *session_called(const gyre_conn *conn) {
    static _Thread_local gyre_loop *this_threads_loop;
    struct session *session = gyre_conn_data(conn);
    this_threads_loop = this_threads_loop ? this_threads_loop : gyre_conn_loop(conn);
    require(session->server->is_being_freed ||
            (session->loop == gyre_conn_loop(conn) && session->loop == this_threads_loop));
    return session;
}

/* ---- Moving ---- */

static void on_moved(gyre_conn *conn);

static void perhaps_move(gyre_conn *conn, enum moment moment, unsigned percent) {
    struct session *session = gyre_conn_data(conn);
    if (!chance(session, percent)) {
        return;
    }
    session->goal = gyre_group_loop(session->server->group, random_below(&session->dice, LOOPS));
    int error = gyre_conn_move(conn, session->goal, on_moved);
    require(error == 0 || error == -EPIPE || error == -ECANCELED);
    if (error == 0) {
        session->loop = NULL;
        add(&session->server->moves[moment], 1);
    }
}

static void on_moved(gyre_conn *conn) {
    struct session *session = gyre_conn_data(conn);
    require(!session->loop);
    session->loop = session->goal;
    session_called(conn);
    require(gyre_conn_find(session->loop, gyre_conn_id(conn)) == conn);
    perhaps_move(conn, IN_ON_MOVED, 10);
}

/* ---- Delayed calls ---- */

static void call_released(void *session) {
    ((struct session *)session)->calls_owed--;
}

static void call_soon(gyre_conn *conn, gyre_conn_fn *fn) {
    struct session *session = gyre_conn_data(conn);
    gyre_ns delay =
        (gyre_ns)random_below(&session->dice, (uint64_t)GYRE_US(100) << session->ticks / 4);
    session->calls_owed += gyre_conn_call_after(conn, delay, fn, session, call_released) == 0;
}

static void tick(gyre_conn *conn, void *data) {
    (void)data;
    struct session *session = session_called(conn);
    if (++session->ticks < MOST_TICKS) {
        call_soon(conn, tick);
    }
    perhaps_move(conn, session->is_ready ? IN_TIMER : IN_HANDSHAKE, 50);
}

static void drop_one_pause(gyre_conn *conn, void *data) {
    (void)data;
    struct session *session = session_called(conn);
    uint16_t lowest = session->pauses & (uint16_t)-session->pauses;
    session->pauses ^= lowest;
    gyre_conn_remove_pause(conn, lowest);
    if (session->pauses != 0) {
        call_soon(conn, drop_one_pause);
    }
    perhaps_move(conn, IN_TIMER, 30);
}

/* ---- The reply ---- */

/* One that is cancelled comes with on_close, so on either loop. */
static void on_receipt(gyre_conn *conn, void *data, int error) {
    struct session *session = data;
    session->receipts_owed--;
    if (error == 0 && session->loop) {
        session_called(conn);
        perhaps_move(conn, IN_RECEIPT, 10);
    }
}

static void write_piece(gyre_conn *conn, struct session *session, size_t len) {
    gyre_piece piece = {
        .kind = (gyre_piece_kind)random_below(&session->dice, GYRE_PIECE_FILE + 1),
        .fd = session->server->file,
        .bytes = stream_at(session->written),
        .len = len,
        .done = on_receipt,
        .data = session,
    };
    if (piece.kind == GYRE_PIECE_SHARED) {
        require_ok(gyre_bytes_new(&piece.shared, piece.bytes, len));
        piece.len = 0;
    } else if (piece.kind == GYRE_PIECE_FILE) {
        piece.offset = stream_file_offset(session->written);
    }
    require_ok(gyre_conn_write_pieces(conn, &piece, 1));
    gyre_bytes_release(piece.shared);
    session->receipts_owed++;
    session->written += len;
}

/* The move comes first, so that a connection also writes and closes while it is about to leave. */
static void reply(gyre_conn *conn, enum moment moment) {
    struct session *session = gyre_conn_data(conn);
    size_t owed = GAIN * session->consumed;
    perhaps_move(conn, moment, 30);
    while (session->written < owed && !gyre_conn_congested(conn)) {
        size_t len = 1 + random_below(&session->dice, LARGEST_PIECE);
        write_piece(conn, session, lesser(len, owed - session->written));
    }
    if (session->saw_eof && session->written == owed) {
        gyre_conn_close(conn);
    }
}

/* ---- The connection's callbacks ---- */

static void on_open(gyre_conn *conn) {
    const struct door *door = gyre_conn_context(conn);
    struct server *server = door->server;
    struct session *session = malloc(sizeof *session);
    bool has_room = add(&server->open_now[door->index], 1) <= door->capacity;
    require(session && (has_room || count_of(&server->drains) > 0)); /* that empties the backlog */
    *session = (struct session){
        .server = server,
        .loop = gyre_conn_loop(conn),
        .dice = server->seed * 1000 + add(&server->opens, 1),
    };
    gyre_conn_set_data(conn, session);
    session_called(conn);
    gyre_conn_hold(conn);
    call_soon(conn, tick);
    perhaps_move(conn, IN_ON_OPEN, 50);
}

static void on_ready(gyre_conn *conn) {
    struct session *session = session_called(conn);
    require(!session->is_ready);
    session->is_ready = true;
    perhaps_move(conn, IN_ON_READY, 30);
}

static size_t on_data(gyre_conn *conn, const void *bytes, size_t len) {
    struct session *session = session_called(conn);
    require(session->is_ready && session->pauses == 0 && !session->saw_eof);
    perhaps_move(conn, IN_ON_DATA, 10);
    if (!session->loop) {
        return 0; /* the new loop is offered all of it */
    }
    size_t taken = lesser(len, 1 + random_below(&session->dice, LARGEST_PIECE));
    require(memcmp(bytes, stream_at(session->consumed), taken) == 0);
    session->consumed += taken;
    if (chance(session, 10)) {
        session->pauses = (uint16_t)(1 + random_below(&session->dice, 7));
        gyre_conn_add_pause(conn, session->pauses);
        call_soon(conn, drop_one_pause);
    }
    reply(conn, IN_ON_DATA);
    return taken;
}

static void on_eof(gyre_conn *conn) {
    struct session *session = session_called(conn);
    const void *rest;
    require(!session->saw_eof && session->pauses == 0 && gyre_conn_peek(&rest, conn) == 0);
    session->saw_eof = true;
    reply(conn, IN_ON_EOF);
}

static void on_drain(gyre_conn *conn) {
    session_called(conn);
    reply(conn, IN_ON_DRAIN);
}

static void on_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)error;
    const struct door *door = gyre_conn_context(conn);
    struct server *server = door->server;
    struct session *session = gyre_conn_data(conn);
    require(session->receipts_owed == 0 && session->calls_owed == 0);
    add(&server->bytes_sent, (size_t)gyre_conn_bytes_sent(conn));
    add(&server->bytes_received, (size_t)gyre_conn_bytes_received(conn));
    add(&server->bad_closes, reason != GYRE_CLOSE_DONE);
    add(&server->open_now[door->index], (size_t)-1);
    add(&server->closes, 1);
    free(session);
}

/* ---- The listeners ---- */

static void on_draining(gyre_conn *conn) {
    struct session *session = session_called(conn);
    require(!session->was_noticed && gyre_conn_draining(conn));
    session->was_noticed = true;
    add(&session->server->notices, 1);
    perhaps_move(conn, IN_ON_DRAINING, 70);
}

static void on_drained(gyre_listener *listener, void *context) {
    (void)listener;
    const struct door *door = context;
    add(&door->server->drained, count_of(&door->server->open_now[door->index]) == 0);
}

/* Every loop accepts plain clients. The last loop alone accepts the others. */
static void listen_twice(struct server *server, gyre_conn_options options) {
    static struct door doors[2];
    const gyre_listen_options limited = {
        .on_draining = on_draining, .on_drained = on_drained, .max_connections = MAX_CONNECTIONS};
    gyre_address address;
    doors[0] = (struct door){server, 0, LOOPS * MAX_CONNECTIONS};
    options.context = &doors[0];
    require_ok(gyre_group_listen(&address, server->group, "127.0.0.1:0", &options, &limited));
    gyre_address_format(server->addresses[0], &address);

    gyre_listener *listener;
    doors[1] = (struct door){server, 1, MAX_CONNECTIONS};
    options.context = &doors[1];
    options.filters[0] = tls_is_built ? tls_filter(false) : NULL;
    options.write_bandwidth.rate = options.read_bandwidth.rate = RATE / 10;
    require_ok(gyre_listen(&listener, gyre_group_loop(server->group, LOOPS - 1), "127.0.0.1:0",
                           &options, &limited));
    gyre_address_format(server->addresses[1], gyre_listener_address(listener));
}

void server_start(struct server *server, uint64_t seed) {
    *server = (struct server){.seed = seed, .file = open_stream_file()};
    gyre_conn_options options = {
        .on_open = on_open,
        .on_data = on_data,
        .on_eof = on_eof,
        .on_drain = on_drain,
        .on_close = on_close,
        .on_ready = on_ready,
        .high_mark = 20 * KIB,
        .handshake_timeout = GYRE_NEVER,
        .notsent_lowat = 16 * KIB,
    };
    require_ok(gyre_bucket_new(&options.write_bandwidth.shared, RATE, BURST));
    require_ok(gyre_bucket_new(&options.read_bandwidth.shared, RATE / GAIN, BURST));
    require_ok(gyre_group_new(&server->group, LOOPS, NULL));
    listen_twice(server, options);
    gyre_bucket_release(options.write_bandwidth.shared);
    gyre_bucket_release(options.read_bandwidth.shared);
    require_ok(gyre_group_start(server->group));
}

void server_free(struct server *server) {
    server->is_being_freed = true;
    gyre_group_free(server->group);
    require_ok(close(server->file));
}
