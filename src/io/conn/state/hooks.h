/* How the code above a connection hooks in. The layers below know it only through these structs. */
#ifndef GYRE_IO_CONN_STATE_HOOKS_H
#define GYRE_IO_CONN_STATE_HOOKS_H

#include <gyre/conn.h>

/* An owner, such as a listener, has many connections and outlives them.
 *
 * To tell them something it raises its `stage` and calls gyre__owner_has_news. Each connection then
 * calls `settle` whenever it settles, until that has set its `owner_stage` to the same. */
struct gyre__owner {
    const struct gyre__owner_ops *ops;
    uint8_t stage;          /* 0 to 3 */
    bool awaits_departures; /* it is short of room or ending, so a connection's end is urgent */
};

struct gyre__owner_ops {
    void (*settle)(gyre_conn *conn);
    void (*left)(struct gyre__owner *owner); /* after a connection's on_close */
    /* A connection is about to move: gives the owner that it will have on `to`. -ENOMEM. */
    int (*follow)(struct gyre__owner **out, struct gyre__owner *owner, gyre_loop *to);
    /* A connection has moved away from this owner, or is not coming to it after all. */
    void (*moved_on)(struct gyre__owner *owner);
};

/* A handler, such as a relay, stands in for on_data, on_eof and on_drain of one connection. Only
 * `closing` runs inside a public call, and none runs a user's callback. */
struct gyre__handler_ops {
    size_t (*data)(gyre_conn *conn, const void *bytes, size_t len);
    void (*eof)(gyre_conn *conn);
    void (*drained)(gyre_conn *conn);
    void (*readable)(gyre_conn *conn); /* while `reads_itself` */
    void (*failed)(gyre_conn *conn);   /* it can send nothing more, but may still deliver input */
    void (*closing)(gyre_conn *conn);  /* by gyre_conn_close */
    void (*ended)(gyre_conn *conn);    /* it has sent all that it will, and on_close is next */
};

/* It stands first in memory from malloc, which the connection frees. */
struct gyre__handler {
    const struct gyre__handler_ops *ops;
    gyre_conn *partner;  /* whose traffic keeps this connection from being idle, or NULL */
    bool is_half_closed; /* so even an idle connection is owed the rest of its stream */
    bool reads_itself;
    bool awaits_empty_queue; /* congestion ends only then, not at the low mark */
};

#endif
