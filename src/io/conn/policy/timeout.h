/* All of a connection's timeouts and minimum rates, on its one timer.
 *
 * Activity only notes the time (progress.c). The timer is set when the connection settles, and if
 * it turns out to have been set too early, that merely leads to another settling (timeout.c). */
#ifndef GYRE_IO_CONN_POLICY_TIMEOUT_H
#define GYRE_IO_CONN_POLICY_TIMEOUT_H

#include "io/conn/state/conn.h"

/* Never the turn's cached time, which can be older than the activity. */
static inline gyre_ns gyre__conn_now(const gyre_conn *conn) {
    return gyre__loop_clock(gyre__conn_loop(conn));
}

/* Output that is merely queued is not yet the peer's to take. */
static inline bool gyre__conn_output_outstanding(const gyre_conn *conn) {
    return conn->sender == GYRE__SENDER_SENDING || conn->sender == GYRE__SENDER_BLOCKED ||
           (conn->transport == GYRE__TCP && conn->in_kernel > 0);
}

/* ---- progress.c ---- */

/* Starts the periods of the idle and read timeouts, and of the read rate, afresh. */
void gyre__conn_restart_idle_and_read(gyre_conn *conn);

/* `len` bytes, or with 0 an EOF, have arrived. */
void gyre__conn_time_received(gyre_conn *conn, size_t len, gyre_ns now);

/* A send is about to start; the kernel has taken `len` bytes of it; the FIN has been sent. */
void gyre__conn_time_send(gyre_conn *conn);
void gyre__conn_time_sent(gyre_conn *conn, size_t len, gyre_ns now);
void gyre__conn_time_fin(gyre_conn *conn);

/* The output has been waiting for a disk, which is not the peer's fault. */
void gyre__conn_time_fetched(gyre_conn *conn);

/* These two look for progress that the loop has not heard of. The first is true if it found any. */
bool gyre__conn_look_for_input(gyre_conn *conn);
void gyre__conn_look_at_output(gyre_conn *conn);

/* ---- timeout.c ---- */

void gyre__conn_init_times(gyre_conn *conn);

/* Starts every period afresh, with the lengths of the options. */
void gyre__conn_restart_times(gyre_conn *conn);

/* Starts the handshake timeout, if there are filters. */
void gyre__conn_time_handshake(gyre_conn *conn);

/* Until when gyre_conn_close_when_idle waits for a first request; 0 if one has come. */
gyre_ns gyre__conn_first_request_end(const gyre_conn *conn);

/* Acts on the timeouts that have run out. */
void gyre__conn_check_timeouts(gyre_conn *conn);

/* Starts or ends the lingering when that is due, and sets the timer for the next timeout. */
void gyre__conn_set_timer(gyre_conn *conn);

#endif
