/* The way in, from the filters to on_data and on_eof. */
#ifndef GYRE_IO_CONN_STREAM_INPUT_H
#define GYRE_IO_CONN_STREAM_INPUT_H

#include "io/conn/state/conn.h"

/* Runs a callback of the options that takes just the connection, if it is set. */
#define GYRE__CONN_TELL(conn, callback)                                                            \
    gyre__conn_tell(conn, #callback, gyre__conn_options(conn)->callback)

static inline void gyre__conn_tell(gyre_conn *conn, const char *kind,
                                   void (*callback)(gyre_conn *conn)) {
    if (callback) {
        GYRE__TIMED(gyre__conn_loop(conn), kind, callback, callback(conn));
    }
}

/* Runs on_open and on_ready now, as far as they are due. */
static inline void gyre__conn_announce(gyre_conn *conn) {
    if (conn->open_due && !conn->is_moving) {
        conn->open_due = false;
        GYRE__CONN_TELL(conn, on_open);
    }
    if (conn->ready_due && !conn->is_moving) {
        conn->ready_due = false;
        if (gyre__conn_is_open(conn)) {
            GYRE__CONN_TELL(conn, on_ready);
        }
    }
}

/* Input that has passed the filters. */
void gyre__conn_offer(gyre_conn *conn, const void *bytes, size_t len);

/* Offers the inbox, and then EOF, as far as they are due. */
void gyre__conn_offer_due(gyre_conn *conn);

void gyre__conn_drop_input(gyre_conn *conn);

#endif
