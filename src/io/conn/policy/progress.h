/* Notes a connection's progress, for its timeouts and minimum rates. Only evidence about this very
 * connection counts, and a peer's clock runs only while it is the peer's turn. */
#ifndef GYRE_IO_CONN_POLICY_PROGRESS_H
#define GYRE_IO_CONN_POLICY_PROGRESS_H

#include "io/conn/state/stack.h"

enum {
    GYRE__SLACK_DIVISOR = 64 /* a timeout may be late by one part in this many */
};

/* The times of a connection that cannot share all of its profile's. */
struct gyre__own_times {
    struct gyre__lengths lengths;
    gyre_ns deadline;
    gyre_ns connect_end;
    /* The time that the bytes so far would have taken until, at the minimum rates. */
    struct gyre__peer_clock read_paid;
    gyre_ns write_paid_until;
};

/* Never the turn's cached time, which can be older than the activity. */
static inline gyre_ns gyre__conn_now(const gyre_conn *conn) {
    return gyre__loop_time_bound(gyre__conn_loop(conn));
}

/* ---- Whose turn it is ---- */

/* Whether the peer has output to take. What is merely queued is not yet the peer's. */
static inline bool gyre__conn_output_outstanding(const gyre_conn *conn) {
    return !conn->failed &&
           (conn->sender == GYRE__SENDER_SENDING || conn->sender == GYRE__SENDER_BLOCKED ||
            (conn->in_kernel > 0 && gyre__conn_transport(conn)->can_reset));
}

static inline bool gyre__conn_is_paced(const gyre_conn *conn) {
    return conn->input_is_paced || conn->sender == GYRE__SENDER_PACED;
}

/* Whether the idle, read or write timeout runs, and with the last two their minimum rate. */
bool gyre__period_runs(const gyre_conn *conn, gyre_timeout which);

/* ---- Events ---- */

/* Starts the idle and read periods afresh. The minimum rates go on from where they stood. */
void gyre__progress_restart(gyre_conn *conn);

/* Stops or starts the peer's clocks, after a change to whose turn it is. */
void gyre__progress_sync_clocks(gyre_conn *conn);

static inline void gyre__progress_sync(gyre_conn *conn) {
    if (conn->parts) {
        gyre__progress_sync_clocks(conn);
    }
}

/* `len` bytes, or with 0 an EOF, have arrived. */
void gyre__progress_received(gyre_conn *conn, size_t len);

/* A send is about to start; the kernel has taken `len` bytes of it; the FIN has been sent. */
void gyre__progress_sending(gyre_conn *conn);
void gyre__progress_sent(gyre_conn *conn, size_t len);
void gyre__progress_sent_fin(gyre_conn *conn);

/* The output has been waiting for a disk, which is not the peer's fault. */
void gyre__progress_fetched(gyre_conn *conn);

/* The output has been waiting for a bandwidth limit, since then. */
void gyre__progress_paced(gyre_conn *conn, gyre_ns since);

/* These two look for progress that the loop has not heard of, and are true if they found any. */
bool gyre__progress_look_for_input(gyre_conn *conn);
bool gyre__progress_look_at_output(gyre_conn *conn);

/* Sets a clock's mark to `length` from now, whether it is running or not. */
void gyre__peer_clock_set(struct gyre__peer_clock *clock, gyre_ns now, gyre_ns length);

#endif
