#include "conn/rig.h"

#include <errno.h>

enum transport transports[2] = {TCP, UNIX};

enum transport transport_of(void **state) {
    return *(enum transport *)*state;
}

/* ---- Callbacks ---- */

struct rig *rig_of(const gyre_conn *conn) {
    struct rig *rig = gyre_conn_context(conn);
    require(rig->closes == 0);
    return rig;
}

size_t take(gyre_conn *conn, const void *bytes, size_t len, size_t wanted) {
    struct rig *rig = rig_of(conn);
    require(rig->opens == 1 && rig->eofs == 0 && len > 0);
    require(is_stream(bytes, len, rig->consumed));
    rig->offers++;
    rig->offered = len;
    rig->consumed += wanted;
    return wanted;
}

size_t take_all(gyre_conn *conn, const void *bytes, size_t len) {
    return take(conn, bytes, len, len);
}

size_t take_none(gyre_conn *conn, const void *bytes, size_t len) {
    return take(conn, bytes, len, 0);
}

size_t take_tens(gyre_conn *conn, const void *bytes, size_t len) {
    return take(conn, bytes, len, len < 10 ? 0 : 10);
}

size_t echo(gyre_conn *conn, const void *bytes, size_t len) {
    size_t piece = lesser(len, 16 * KIB);
    int error = gyre_conn_write(conn, bytes, piece);
    require(error == 0 || error == -ENOBUFS);
    piece = error == 0 ? piece : 0;
    rig_of(conn)->written += piece;
    return take(conn, bytes, lesser(len, 16 * KIB), piece);
}

static void note_open(gyre_conn *conn) {
    rig_of(conn)->opens++;
}

static void note_ready(gyre_conn *conn) {
    require(rig_of(conn)->readies++ == 0);
}

void note_eof(gyre_conn *conn) {
    rig_of(conn)->eofs++;
}

static void note_drain(gyre_conn *conn) {
    require(!gyre_conn_congested(conn));
    rig_of(conn)->drains++;
}

void note_call(gyre_conn *conn, void *data) {
    require(data == rig_of(conn) && rig_of(conn)->opens == 1);
    rig_of(conn)->calls++;
}

void note_release(void *rig) {
    require(((struct rig *)rig)->closes == 0);
    ((struct rig *)rig)->releases++;
}

static void note_loan(gyre_conn *conn, void *data, int error) {
    struct rig *rig = rig_of(conn);
    require(data == rig && (error == 0 || error == -ECANCELED));
    rig->loans_sent += error == 0;
    rig->loans_cancelled += error != 0;
}

static void note_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    struct rig *rig = rig_of(conn);
    rig->closes++;
    rig->conn = NULL;
    rig->reason = reason;
    rig->error = error;
    rig->closed_at = gyre_loop_now(gyre_conn_loop(conn));
}

/* ---- Setting up ---- */

gyre_conn_options recorded(struct rig *rig, gyre_conn_options options) {
    options.context = rig;
    options.on_open = options.on_open ? options.on_open : note_open;
    options.on_data = options.on_data ? options.on_data : take_all;
    options.on_drain = options.on_drain ? options.on_drain : note_drain;
    options.on_close = options.on_close ? options.on_close : note_close;
    if (codec) {
        options.on_ready = note_ready;
        options.filters[0] = codec_filter(rig->peer.is_server);
    }
    return options;
}

void shake_hands(struct rig *rig) {
    if (!codec) {
        return;
    }
    for (gyre_ns limit = real_now() + GYRE_SEC(30);
         !peer_shakes_hands(&rig->peer) || rig->readies == 0;) {
        require(real_now() < limit && rig->closes == 0);
        require_ok(gyre_loop_step(rig->loop, 0));
    }
    require_ok(gyre_loop_step(rig->loop, 0));
    peer_receive(&rig->peer, rig->written == 0 ? SIZE_MAX : 0); /* such as session tickets */
}

void join_rig(struct rig *rig, gyre_loop *loop, enum transport transport,
              gyre_conn_options options) {
    int ends[2];
    socket_pair(ends, transport);
    *rig = (struct rig){.loop = loop, .peer.fd = ends[1]};
    options = recorded(rig, options);
    require_ok(gyre_conn_adopt(&rig->conn, loop, ends[0], &options));
    shake_hands(rig);
}

void open_rig(struct rig *rig, void **state, gyre_conn_options options) {
    join_rig(rig, new_loop(GYRE_CLOCK_VIRTUAL), transport_of(state), options);
    pass(rig, 0);
    require(rig->opens == 1);
}

void close_rig(struct rig *rig) {
    gyre_loop_free(rig->loop);
    assert_int_equal(rig->closes, 1);
    peer_close(&rig->peer);
}

/* ---- Acting ---- */

void write_stream(struct rig *rig, size_t len) {
    for (size_t piece; len > 0; len -= piece) {
        piece = lesser(len, MIB);
        require_ok(gyre_conn_write(rig->conn, stream_at(rig->written), piece));
        rig->written += piece;
    }
}

void lend_stream(struct rig *rig, size_t len) {
    require_ok(gyre_conn_write_borrowed(rig->conn, stream_at(rig->written), len, note_loan, rig));
    rig->written += len;
}

void pass(const struct rig *rig, gyre_ns amount) {
    require_ok(gyre_loop_advance(rig->loop, amount));
}

gyre_stats stats_of(const gyre_loop *loop) {
    gyre_stats stats;
    gyre_loop_stats(&stats, loop);
    return stats;
}

void feed(struct rig *rig, size_t len) {
    size_t end = rig->peer.sent + len;
    uint64_t others = stats_of(rig->loop).bytes_received - rig->peer.wire_sent;
    STEP_UNTIL(rig->loop, (peer_send(&rig->peer, end - rig->peer.sent),
                           rig->peer.sent == end &&
                               stats_of(rig->loop).bytes_received == others + rig->peer.wire_sent));
}

/* ---- Expecting ---- */

void expect_close(struct rig *rig, gyre_close_reason reason, int error) {
    STEP_UNTIL(rig->loop, rig->closes > 0);
    assert_string_equal(gyre_close_reason_name(rig->reason), gyre_close_reason_name(reason));
    assert_int_equal(-rig->error, -error);
}

void expect_close_at(struct rig *rig, gyre_ns time, gyre_close_reason reason) {
    pass(rig, time - gyre_loop_now(rig->loop));
    assert_int_equal(rig->closes, 1);
    assert_int_equal(rig->closed_at, time);
    expect_close(rig, reason, reason == GYRE_CLOSE_DONE ? 0 : -ETIMEDOUT);
}

static void read_to_the_end(struct rig *rig) {
    for (gyre_ns limit = real_now() + GYRE_SEC(30); !peer_reaches_end(&rig->peer);) {
        require(real_now() < limit);
        require(!rig->loop || gyre_loop_step(rig->loop, 0) == 0);
    }
}

void expect_whole_stream(struct rig *rig) {
    read_to_the_end(rig);
    assert_int_equal(rig->peer.error, 0);
    assert_int_equal(rig->peer.received, rig->written);
    assert_int_equal(rig->peer.saw_last_words, codec != NULL);
}

void expect_cut_stream(struct rig *rig, void **state) {
    read_to_the_end(rig);
    assert_true(rig->peer.received < rig->written);
    assert_false(rig->peer.saw_last_words);
    if (transport_of(state) == TCP) {
        assert_int_equal(rig->peer.error, ECONNRESET);
    }
}

/* Advancing ends with the first turn that finds nothing, and gives up after thousands. */
void expect_rest(gyre_loop *loop) {
    require_ok(gyre_loop_advance(loop, 0));
    uint64_t turns = stats_of(loop).turns;
    require_ok(gyre_loop_advance(loop, 0));
    assert_in_range(stats_of(loop).turns - turns, 1, 50);
}
