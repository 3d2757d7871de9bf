/* A relay stands in for the callbacks of the two connections that it joins. */
#ifndef GYRE_IO_RELAY_RELAY_H
#define GYRE_IO_RELAY_RELAY_H

#include "io/conn/state/conn.h"

/* The other side. NULL if there is none, or none any more. */
static inline gyre_conn *gyre__relay_other(const gyre_conn *conn) {
    return conn->extra ? conn->extra->relay : NULL;
}

/* Whether its input goes by splice, and whether its output comes that way. */
static inline bool gyre__relay_splices(const gyre_conn *conn) {
    return conn->extra && conn->extra->splices;
}

static inline bool gyre__relay_is_spliced_into(const gyre_conn *conn) {
    return gyre__relay_other(conn) && gyre__relay_splices(gyre__relay_other(conn));
}

/* Whether ending so would send a FIN that the other side's peer has not sent. An idle pair has
 * nothing under way, and a filter that fails speaks for itself. */
static inline bool gyre__relay_would_be_cut(const gyre_conn *conn, gyre_close_reason reason) {
    return gyre__conn_is_relayed(conn) && conn->output == GYRE__OUTPUT_OPEN &&
           reason != GYRE_CLOSE_IDLE_TIMEOUT && reason != GYRE_CLOSE_FILTER;
}

/* In place of on_data, on_eof and on_drain. */
size_t gyre__relay_forward(gyre_conn *conn, const void *bytes, size_t len);
void gyre__relay_pass_eof(gyre_conn *conn);
void gyre__relay_pass_relief(gyre_conn *conn);

/* The connection has begun to close; has ended, and sent all that it will. Both do nothing to one
 * that is not relayed. */
void gyre__relay_pass_close(gyre_conn *conn);
void gyre__relay_pass_ending(gyre_conn *conn);

/* Starts splicing if a receive of `len` shows the flow to be bulky. */
void gyre__relay_consider_splicing(gyre_conn *conn, size_t len);

static inline void gyre__relay_note_receive(gyre_conn *conn, size_t len) {
    if (gyre__relay_other(conn)) {
        gyre__relay_consider_splicing(conn, len);
    }
}

/* The socket is readable. */
void gyre__relay_splice(gyre_conn *conn);

#endif
