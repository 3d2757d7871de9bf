/* Listeners: accept connections on a TCP or Unix address. Loop thread only.
 *
 * A listener is valid until gyre_listener_close or gyre_loop_free. */
#ifndef GYRE_LISTENER_H
#define GYRE_LISTENER_H

#include <gyre/conn.h>

GYRE_BEGIN_DECLS

typedef struct gyre_listener gyre_listener;

/* `context` is that of the connection options. */
typedef struct gyre_listen_options {
    /* Accepting failed, most likely with -EMFILE. The listener backs off and resumes by itself.
     * Runs at most once in 10 s. */
    void (*on_error)(gyre_listener *listener, void *context, int error);

    /* A drain has begun: runs once for each connection that is not closing yet, which should
     * finish what it owes and close. gyre_conn_close itself fits. */
    void (*on_draining)(gyre_conn *conn);

    /* A drain is over: the last connection's on_close has run. Not in gyre_loop_free. */
    void (*on_drained)(gyre_listener *listener, void *context);

    size_t max_connections; /* further clients wait in the backlog; default no limit */
    int backlog;            /* default, and at most, the system's net.core.somaxconn */
    bool reuse_port;        /* SO_REUSEPORT: several listeners share one TCP address */
    uint8_t padding[3];
} gyre_listen_options;

GYRE_API int gyre_listen_sized(gyre_listener **out, gyre_loop *loop, const char *address,
                               const gyre_conn_options *conn, size_t conn_size,
                               const gyre_listen_options *options, size_t options_size);
GYRE_API int gyre_listener_adopt_sized(gyre_listener **out, gyre_loop *loop, int fd,
                                       const gyre_conn_options *conn, size_t conn_size,
                                       const gyre_listen_options *options, size_t options_size);

/* Binds `address` and accepts connections that use `conn`. `out` and `options` may be NULL.
 *
 * A name is looked up inside this call, which may block, and its first usable address is bound.
 * A Unix socket file that nobody has bound is replaced; the file is removed when accepting ends.
 * -EADDRINUSE, -EACCES, -EADDRNOTAVAIL: from bind. -ENXIO: no such name.
 * -EINVAL: a negative backlog, reuse_port on a Unix address, or `conn` as for gyre_connect.
 * See also address.h. */
static inline int gyre_listen(gyre_listener **out, gyre_loop *loop, const char *address,
                              const gyre_conn_options *conn, const gyre_listen_options *options) {
    return gyre_listen_sized(out, loop, address, conn, sizeof *conn, options, sizeof *options);
}

/* As gyre_listen, on a stream socket that is already listening, as in socket activation. On
 * success gyre owns `fd`, which becomes non-blocking and close-on-exec. When this listener ends,
 * other processes that hold the socket keep its backlog and its file, and can go on accepting.
 * -EBADF, -ENOTSOCK, -EPROTOTYPE: `fd` is no stream socket.
 * -EINVAL: it is not listening, or backlog or reuse_port is set. */
static inline int gyre_listener_adopt(gyre_listener **out, gyre_loop *loop, int fd,
                                      const gyre_conn_options *conn,
                                      const gyre_listen_options *options) {
    return gyre_listener_adopt_sized(out, loop, fd, conn, sizeof *conn, options, sizeof *options);
}

/* Stops accepting, runs on_draining for each connection and waits for them to close. Those left
 * after `timeout` are reset, with GYRE_CLOSE_DRAIN_TIMEOUT. Then on_drained runs. A second call
 * can only bring the end closer. */
GYRE_API void gyre_listener_drain(gyre_listener *listener, gyre_ns timeout);

/* Stops accepting and frees the listener. Its connections live on, as does a drain, but on_error
 * and on_drained no longer run. The port or path can be bound again at once; an abstract name, or
 * the address of an adopted socket, as soon as the loop has gone round. NULL is ignored. */
GYRE_API void gyre_listener_close(gyre_listener *listener);

/* The bound address, which lives as long as the listener, and its port (0 for Unix). */
GYRE_API const gyre_address *gyre_listener_address(const gyre_listener *listener);
GYRE_API int gyre_listener_port(const gyre_listener *listener);

GYRE_API gyre_loop *gyre_listener_loop(const gyre_listener *listener);

/* The socket, for its options; do not accept from or close it. -EBADF once a drain has begun. */
GYRE_API int gyre_listener_fd(const gyre_listener *listener);

GYRE_END_DECLS

#endif
