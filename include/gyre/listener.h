/* Listeners: accept connections on a TCP or Unix address. Loop thread only.
 *
 * A listener is valid until gyre_listener_close or gyre_loop_free. */
#ifndef GYRE_LISTENER_H
#define GYRE_LISTENER_H

#include <gyre/conn.h>

GYRE_BEGIN_DECLS

/* Accepts connections from a listening socket. */
typedef struct gyre_listener gyre_listener;

/* `context` is that of the connection options. */
typedef struct gyre_listen_options {
    /* Accepting failed, most likely with -EMFILE. The listener backs off and resumes by itself.
     * Runs at most once in 10 s. */
    void (*on_error)(gyre_listener *listener, void *context, int error);

    /* A drain has begun: runs once for each connection that is not closing yet, after its filters
     * are ready and on_data has been offered what had arrived (gyre_conn_draining tells sooner). It
     * should finish what it owes and close: gyre_conn_close_when_idle fits, or gyre_conn_close. */
    void (*on_draining)(gyre_conn *conn);

    /* A drain is over: the last connection's on_close has run. Not in gyre_loop_free. */
    void (*on_drained)(gyre_listener *listener, void *context);

    size_t max_connections; /* further clients wait in the backlog; default no limit */
    int backlog;            /* default, and at most, the system's net.core.somaxconn */
    bool reuse_port;        /* SO_REUSEPORT: several listeners share one TCP address */

    /* A name for the sockets, of up to 255 bytes and without a colon. If this process was started
     * with listening sockets of that name, by a hand-over or by socket activation (LISTEN_FDS), it
     * takes those and binds nothing. "*" takes all that no other listener has. One thread at a
     * time may use this option. */
    const char *inherit;

    uint32_t mode;      /* the permissions of a Unix socket's file; default as the umask says */
    bool all_addresses; /* binds every address of a name that this host has, all on one port */

    /* TCP_DEFER_ACCEPT, for protocols in which the client speaks first; it saves each a wake-up.
     * The kernel holds a client back until its first bytes, or for about a second. Meanwhile it
     * counts as in its handshake: no timeout runs, and a drain does not wait for it. */
    bool defer_accept;
} gyre_listen_options;

/* Binds `address` and accepts connections that use `conn`. `out` and `options` may be NULL.
 *
 * A name is looked up inside this call, which may block, and its first usable address is bound.
 * A Unix socket file that nobody has bound is replaced; the file is removed when accepting ends.
 * -EADDRINUSE, -EACCES, -EADDRNOTAVAIL: from bind. -ENXIO: no such name.
 * -EAGAIN: the resolver failed for now. -EMFILE, -ENFILE: no descriptor, for the lookup either.
 * -EINVAL: a negative backlog, reuse_port on a Unix address, a mode on any but a Unix path, a bad
 * name in `inherit`, or `conn` as for gyre_connect. -EBADMSG: LISTEN_FDS is no count.
 * See also address.h. */
GYRE_API int gyre_listen(gyre_listener **out, gyre_loop *loop, const char *address,
                         const gyre_conn_options *conn, const gyre_listen_options *options);

/* As gyre_listen, on a stream socket that is already listening. On success gyre owns `fd`, which
 * becomes non-blocking and close-on-exec, and gets the TCP defaults. When this listener ends, other
 * processes that hold the socket keep its backlog and its file, and can go on accepting; the same
 * goes for socket activation. `inherit` only names the socket, for a hand-over.
 * -EBADF, -ENOTSOCK, -EPROTOTYPE: `fd` is no stream socket.
 * -EINVAL: it is not listening, or backlog, reuse_port, mode or all_addresses is set. */
GYRE_API int gyre_listener_adopt(gyre_listener **out, gyre_loop *loop, int fd,
                                 const gyre_conn_options *conn, const gyre_listen_options *options);

/* Stops accepting, runs on_draining for each connection and waits for them to close. Those left
 * after `timeout` are reset, with GYRE_CLOSE_DRAIN_TIMEOUT. Then on_drained runs. A second call
 * can only bring the end closer.
 *
 * Clients in the backlog are still accepted, also beyond max_connections, unless the socket was
 * adopted or has been handed over. The port is free on return if up to 1023 were waiting and there
 * were descriptors for them, and otherwise once they have been accepted. A TCP client that is still
 * in its handshake is reset; only a hand-over spares those. */
GYRE_API void gyre_listener_drain(gyre_listener *listener, gyre_ns timeout);

/* Stops accepting and frees the listener. Its connections live on, as does a drain, but on_error
 * and on_drained no longer run. The port or path can be bound again at once; an abstract name, or
 * the address of a socket from another process, as soon as the loop has gone round. NULL is
 * ignored. */
GYRE_API void gyre_listener_close(gyre_listener *listener);

/* In the background, the listener does not keep gyre_loop_run going. Its connections still do. */
GYRE_API void gyre_listener_set_background(gyre_listener *listener, bool background);

/* The bound address, which lives as long as the listener, and its port (0 for Unix). Of several
 * sockets, these two and gyre_listener_fd tell of the first. */
GYRE_API const gyre_address *gyre_listener_address(const gyre_listener *listener);
GYRE_API int gyre_listener_port(const gyre_listener *listener);

/* The loop that the listener is on. */
GYRE_API gyre_loop *gyre_listener_loop(const gyre_listener *listener);

/* The socket, for its options; do not accept from or close it. -EBADF once a drain has begun. */
GYRE_API int gyre_listener_fd(const gyre_listener *listener);

GYRE_END_DECLS

#endif
