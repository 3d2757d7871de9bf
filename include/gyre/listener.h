/* Listeners: accept connections on a TCP or Unix address. Loop thread only. */
#ifndef GYRE_LISTENER_H
#define GYRE_LISTENER_H

#include <gyre/conn.h>

GYRE_BEGIN_DECLS

/* Accepts connections from listening sockets. Valid until gyre_listener_close or gyre_loop_free. */
typedef struct gyre_listener gyre_listener;

/* The callbacks and settings of a listener. The `context` that its callbacks get is the one in the
 * connection options. */
typedef struct gyre_listen_options {
    /* Accepting has failed, most likely with -EMFILE. That error comes a little before the limit on
     * descriptors, because gyre keeps up to a sixteenth of them free for the clients that it has
     * accepted already. Clients wait in the backlog, and the listener tries again by itself. Runs
     * at most once in 10 s. */
    void (*on_error)(gyre_listener *listener, void *context, int error);

    /* A drain has begun, so finish the replies that this connection owes and close it.
     * gyre_conn_close_when_idle and gyre_conn_close both fit here. It runs once for each connection
     * that is not closing yet, after its filters are ready and on_data has been offered the input
     * that had arrived. gyre_conn_draining tells of the drain sooner. */
    void (*on_draining)(gyre_conn *conn);

    /* A drain is over: the last connection's on_close has run. In a group's drain it also waits for
     * the group's other listeners. gyre_loop_free does not run it. */
    void (*on_drained)(gyre_listener *listener, void *context);

    size_t max_connections; /* further clients wait in the backlog; default no limit */
    int backlog;            /* default, and at most, the system's net.core.somaxconn */
    bool reuse_port;        /* SO_REUSEPORT: several listeners share one TCP address */

    /* A name for the listener's sockets, of up to 255 bytes and without a colon. If this process
     * was started with listening sockets of that name, the listener takes them instead of binding.
     * "*" matches any name. A socket that another listener has taken is left out.
     *
     * A socket from a supervisor (LISTEN_FDS) is taken whatever its address. One that a predecessor
     * bound (see restart.h) is taken only if it is at the address that you ask for; port 0 matches
     * any one port. Only one thread at a time may listen with this option. */
    const char *inherit;

    uint32_t mode;      /* the permissions of a Unix socket's file; default as the umask says */
    bool all_addresses; /* binds every local address that a name has, all on one port */

    /* Sets TCP_DEFER_ACCEPT, which saves a wake-up in protocols where the client speaks first. The
     * kernel holds a client back until its first bytes come, or for about a second. gyre does not
     * know of the client meanwhile, so no timeout runs, and a drain does not wait for it. */
    bool defer_accept;
} gyre_listen_options;

/* Binds `address` and accepts connections, which get the options `conn`. `out` and `options` may be
 * NULL.
 *
 * A host name is looked up inside this call, which may block, and its first usable address is
 * bound. A Unix socket file that nobody has bound is replaced, and the file is removed when
 * accepting ends.
 * -EADDRINUSE, -EACCES, -EADDRNOTAVAIL: from bind. -ENXIO: no such name.
 * -EAGAIN: the resolver failed for now. -EMFILE, -ENFILE: no descriptor for the socket or lookup.
 * -EINVAL: a negative backlog, reuse_port on a Unix address, a mode on anything but a Unix path, a
 * bad name in `inherit`, a supervisor that passed a connection (Accept=yes), or `conn` as for
 * gyre_connect. -EBADMSG: LISTEN_FDS is not a count. See also address.h. */
GYRE_API int gyre_listen(gyre_listener **out, gyre_loop *loop, const char *address,
                         const gyre_conn_options *conn, const gyre_listen_options *options);

/* Like gyre_listen, for a stream socket that is already listening. On success gyre owns `fd`, makes
 * it non-blocking and close-on-exec, and sets the TCP defaults. `inherit` only names the socket,
 * for a hand-over.
 *
 * When this listener ends, gyre leaves the socket's backlog and file alone, so other processes that
 * hold the socket can go on accepting. The same goes for a socket from a supervisor.
 * -EBADF, -ENOTSOCK, -EPROTOTYPE: `fd` is not a stream socket.
 * -EINVAL: it is not listening, or backlog, reuse_port, mode or all_addresses is set. */
GYRE_API int gyre_listener_adopt(gyre_listener **out, gyre_loop *loop, int fd,
                                 const gyre_conn_options *conn, const gyre_listen_options *options);

/* Stops accepting, runs on_draining for each connection and waits for them to close. Those left
 * after `timeout` are reset, with GYRE_CLOSE_DRAIN_TIMEOUT. Then on_drained runs. A second call
 * can shorten the timeout, but not lengthen it.
 *
 * Clients that are already in the backlog are still accepted, even beyond max_connections. If the
 * socket was adopted or has been handed over, they are left to the other process instead. A TCP
 * client that is still in its handshake is reset, unless the socket was handed over.
 *
 * The port is free once the backlog has been accepted. That happens inside this call if fewer than
 * 1,024 clients are waiting and there are descriptors for them. */
GYRE_API void gyre_listener_drain(gyre_listener *listener, gyre_ns timeout);

/* Stops accepting and frees the listener. Its connections stay open and a drain goes on, but
 * on_error and on_drained no longer run. NULL is ignored.
 *
 * The port or path can be bound again at once. An abstract Unix name, or the address of a socket
 * that came from another process, is free after the loop's next turn. */
GYRE_API void gyre_listener_close(gyre_listener *listener);

/* In the background, the listener does not keep gyre_loop_run going. Its connections still do. */
GYRE_API void gyre_listener_set_background(gyre_listener *listener, bool background);

/* The bound address, valid as long as the listener. If it has several sockets, the first one's. */
GYRE_API const gyre_address *gyre_listener_address(const gyre_listener *listener);

/* The port of gyre_listener_address, or 0 for a Unix address. */
GYRE_API int gyre_listener_port(const gyre_listener *listener);

/* The loop that the listener is on. */
GYRE_API gyre_loop *gyre_listener_loop(const gyre_listener *listener);

/* The listener's first socket, for setting options. Do not accept from it or close it.
 * -EBADF: a drain has begun. */
GYRE_API int gyre_listener_fd(const gyre_listener *listener);

GYRE_END_DECLS

#endif
