/* Writing a filter: something that stands between a connection's socket and its user, as TLS does.
 * To use one, see `filters` and gyre_conn_add_filter in conn.h. Loop thread only.
 *
 *     socket <-> layer <-> layer <-> on_data, gyre_conn_write
 *
 * gyre calls a filter with the bytes from either side, and the filter passes its result on. The
 * connection does the rest: it keeps what a filter leaves, holds bytes back while the reader is
 * slow, and keeps every promise in conn.h. A layer is one filter on one connection. */
#ifndef GYRE_FILTER_H
#define GYRE_FILTER_H

#include <gyre/conn.h>

GYRE_BEGIN_DECLS

/* One filter on one connection. Valid until on_stop returns. */
typedef struct gyre_layer {
    gyre_conn *const conn;           /* the connection that this layer is on */
    const gyre_filter *const filter; /* the filter that it runs */
    const char *const host; /* as given to gyre_connect, without brackets or port; else NULL */
    void *state;            /* the filter's own; NULL until it is set */
} gyre_layer;

/* A filter's callbacks, all optional. gyre keeps a pointer to this struct, so it must outlive the
 * listeners and connections that use it. One filter may serve several threads at once, and a
 * connection can move between them, so keep nothing in a layer that belongs to one loop. Once any
 * layer has called gyre_layer_fail, only on_stop runs. */
struct gyre_filter {
    size_t size;      /* ignored; leave it out */
    const char *name; /* for gyre_conn_layer */
    void *context;    /* yours; a callback finds it as layer->filter->context */

    /* Runs first: once there is a socket, the layers below are ready, and what was written before
     * this filter was added has gone past. Without it, the layer is ready at once. */
    void (*on_start)(gyre_layer *layer);

    /* Lends you bytes from below, as on_data does: return how many you consumed, and the rest comes
     * again, up to 128 KiB. Between calls the connection applies back-pressure, so deliver a
     * bounded amount in each. Without it, input passes as it is.
     *
     * Handshakes cannot starve the loop: on_start and on_input of all the layers that are not ready
     * get 1 ms of each turn together. Those that have sent something already go first, then
     * outgoing connections, then new clients. */
    size_t (*on_input)(gyre_layer *layer, const void *bytes, size_t len);

    /* No more input will come from below, and on_input has left `left` bytes unconsumed. Call
     * gyre_layer_end_input or gyre_layer_fail. If you call neither, the input ends, and counts as
     * whole if nothing was left. An input that ends before its layer is ready is a failure. */
    void (*on_eof)(gyre_layer *layer, size_t left);

    /* Lends you up to 64 KiB of output from above. Take all of it, and pass the result to
     * gyre_layer_send. The writer's bytes count as sent once that result has left. This runs only
     * when the layer is ready, and may run inside gyre_layer_deliver. Without it, output passes as
     * it is, so files and relays can still use sendfile and splice. */
    void (*on_output)(gyre_layer *layer, const void *bytes, size_t len);

    /* The stream is whole, all of it has passed this layer, and the EOF is next. Send whatever
     * marks a clean end, as TLS sends close_notify. This does not run for a stream that is cut. */
    void (*on_shutdown)(gyre_layer *layer);

    /* Runs last, after on_close, and exactly once for a layer that has started or has `state`. */
    void (*on_stop)(gyre_layer *layer);
};

/* The layer nearest to the user whose filter has this name, or NULL. */
GYRE_API gyre_layer *gyre_conn_layer(const gyre_conn *conn, const char *name);

/* Passes bytes up; only inside on_input and on_eof, once the layer is ready. on_ready, on_data and
 * the layers above may run inside this call. If memory runs out, the connection ends. */
GYRE_API void gyre_layer_deliver(gyre_layer *layer, const void *bytes, size_t len);

/* Passes EOF up, and no more input comes to this layer. Unless the input is known to be `whole`, a
 * graceful ending is reported as GYRE_CLOSE_TRUNCATED. Writing still works. */
GYRE_API void gyre_layer_end_input(gyre_layer *layer, bool whole);

/* Passes a copy of the bytes down, at any time from on_start until the FIN. It refuses nothing;
 * reading stops while the peer leaves too much of it unread. If memory runs out, the connection
 * ends. */
GYRE_API void gyre_layer_send(gyre_layer *layer, const void *bytes, size_t len);

/* The layer's handshake is over, and the one above it, or the user, may begin. */
GYRE_API void gyre_layer_ready(gyre_layer *layer);

/* As gyre_layer_ready, for a layer that has done its job, such as reading a header. From the next
 * unconsumed byte on, everything passes as it is, and only on_stop is still to run. */
GYRE_API void gyre_layer_step_aside(gyre_layer *layer);

/* Ends the connection with GYRE_CLOSE_FILTER and `error`, a negative errno. `reason` is copied for
 * gyre_conn_failure. The user's output is dropped. An alert that you have just sent is delivered,
 * with the lingering of gyre_conn_close; without one, a stream that had begun is reset. The first
 * call counts. */
GYRE_API void gyre_layer_fail(gyre_layer *layer, int error, const char *reason);

/* Replaces what gyre_conn_peer_address and gyre_conn_local_address give. */
GYRE_API int gyre_layer_set_addresses(gyre_layer *layer, const gyre_address *peer,
                                      const gyre_address *local);

GYRE_END_DECLS

#endif
