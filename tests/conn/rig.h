/* One connection under test, its peer, and a record of its callbacks. */
#ifndef TESTS_CONN_RIG_H
#define TESTS_CONN_RIG_H

#include "conn/wire.h"

/* Entries for a list of tests. A test finds its transport with transport_of(state). */
extern enum transport transports[2];
#define OVER(transport, test)                                                                      \
    {                                                                                              \
        .name = #test " over " #transport, .test_func = (test),                                    \
        .initial_state = &transports[transport]                                                    \
    }
#define OVER_BOTH(test) OVER(TCP, test), OVER(UNIX, test)
enum transport transport_of(void **state);

struct rig {
    gyre_loop *loop;
    gyre_conn *conn; /* NULL after on_close */
    struct peer peer;
    size_t written, consumed; /* offsets in the stream */
    size_t offered;           /* by the last on_data */
    int opens, offers, eofs, drains, closes, calls, releases;
    int readies, loans_sent, loans_cancelled;
    int timeouts[GYRE_TIMEOUT_WRITE + 1];
    gyre_close_reason reason;
    int error;
    gyre_ns closed_at;
};

/* Has the rig record on_open, on_drain and on_close, and makes on_data take_all, where `options`
 * leaves them unset. Adds the codec's filter, in the role that the rig's peer does not play. */
gyre_conn_options recorded(struct rig *rig, gyre_conn_options options);

/* Adopts one end of a new pair. The connection opens in the loop's next turn; but with a codec,
 * this takes turns until the handshake is over. */
void join_rig(struct rig *rig, gyre_loop *loop, enum transport transport,
              gyre_conn_options options);

/* With a codec, takes turns until both sides are ready and nothing is on its way. */
void shake_hands(struct rig *rig);

/* An open connection on a loop of its own, with the virtual clock. */
void open_rig(struct rig *rig, void **state, gyre_conn_options options);

/* Frees the loop, if any, checks that on_close has run once, and closes the peer. */
void close_rig(struct rig *rig);

struct rig *rig_of(const gyre_conn *conn);

/* Callbacks. Those for input check it against the stream. */
size_t take(gyre_conn *conn, const void *bytes, size_t len, size_t wanted);
size_t take_all(gyre_conn *conn, const void *bytes, size_t len);
size_t take_none(gyre_conn *conn, const void *bytes, size_t len);
size_t take_tens(gyre_conn *conn, const void *bytes, size_t len);
size_t echo(gyre_conn *conn, const void *bytes, size_t len);
void note_eof(gyre_conn *conn);
void note_call(gyre_conn *conn, void *data);
void note_release(void *rig);

/* These two queue the next `len` bytes of the stream; a loan is a MiB at most. */
void write_stream(struct rig *rig, size_t len);
void lend_stream(struct rig *rig, size_t len);

/* Advances the virtual clock; 0 serves what is ready. */
void pass(const struct rig *rig, gyre_ns amount);

/* The peer sends `len` bytes, and the loop receives them. */
void feed(struct rig *rig, size_t len);

/* Takes turns until on_close has run, and checks its arguments. */
void expect_close(struct rig *rig, gyre_close_reason reason, int error);

/* The connection lasts until the virtual clock shows `time`, and no longer. */
void expect_close_at(struct rig *rig, gyre_ns time, gyre_close_reason reason);

/* The peer gets all that was written, any codec's last words, then EOF. */
void expect_whole_stream(struct rig *rig);

/* The peer gets a part, then on TCP a reset. */
void expect_cut_stream(struct rig *rig, void **state);

/* The loop has nothing to do, and would sleep. */
void expect_rest(gyre_loop *loop);

gyre_stats stats_of(const gyre_loop *loop);

#endif
