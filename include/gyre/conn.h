/* Connections: TCP and Unix streams with buffers, back-pressure and timeouts. Loop thread only.
 *
 * The loop owns each connection. The pointer is valid until on_close returns; work that may
 * outlive it keeps gyre_conn_id instead. */
#ifndef GYRE_CONN_H
#define GYRE_CONN_H

#include <gyre/address.h>

GYRE_BEGIN_DECLS

typedef struct gyre_conn gyre_conn;

typedef enum {
    GYRE_CLOSE_DONE,         /* a graceful ending: the kernel took all the output */
    GYRE_CLOSE_ERROR,        /* the socket or the connect failed, or memory ran out */
    GYRE_CLOSE_LOOP_FREED,   /* error is -ECANCELED */
    GYRE_CLOSE_IDLE_TIMEOUT, /* error is -ETIMEDOUT, as for the next four */
    GYRE_CLOSE_READ_TIMEOUT,
    GYRE_CLOSE_WRITE_TIMEOUT,
    GYRE_CLOSE_DEADLINE,
    GYRE_CLOSE_CONNECT_TIMEOUT,
    GYRE_CLOSE_ABORTED,       /* by gyre_conn_abort */
    GYRE_CLOSE_LOOKUP_FAILED, /* -ENXIO: no such name; -EAGAIN: the resolver failed for now */
    GYRE_CLOSE_INPUT_LIMIT,   /* on_data declined more than max_input; -EMSGSIZE */
    GYRE_CLOSE_BUFFER_LIMIT,  /* kept input did not fit the loop's max_buffered; -ENOBUFS */
    GYRE_CLOSE_DRAIN_TIMEOUT, /* still open when its listener's drain ran out; -ETIMEDOUT */
} gyre_close_reason;

/* Timeouts never expire early, and may be late by 1/64 of their length. A peer is not blamed for
 * a stall of the loop. Output leaving the kernel's buffer counts as progress; since that is only
 * looked at on expiry, a connection with output stuck there can take up to two periods. */
typedef enum {
    /* No bytes moved either way. Does not run while held, paused or closing. */
    GYRE_TIMEOUT_IDLE,
    /* No bytes arrived. Does not run while held, paused, throttled or closing, or after EOF. */
    GYRE_TIMEOUT_READ,
    /* Output is waiting, and the peer took none of it. */
    GYRE_TIMEOUT_WRITE,
    /* Runs whatever happens, and nothing renews it. */
    GYRE_TIMEOUT_DEADLINE,
    /* Covers the lookup and the attempts on every address. */
    GYRE_TIMEOUT_CONNECT,
    /* After a close has delivered everything: how long a silent peer gets to send its EOF. One
     * that keeps sending gets six times as long. The reason is still GYRE_CLOSE_DONE. */
    GYRE_TIMEOUT_LINGER,
} gyre_timeout;

/* Every callback is optional. */
typedef struct gyre_conn_options {
    /* The connection is established. An accepted or adopted one always gets this first. */
    void (*on_open)(gyre_conn *conn);

    /* Lends you input; return how much you consumed. While that is more than 0 and you have not
     * paused, the rest is offered again. What you decline is kept, and comes again in one piece
     * with later input. max_input limits what is kept, not `len`. Without on_data, input is
     * dropped. */
    size_t (*on_data)(gyre_conn *conn, const void *bytes, size_t len);

    /* The peer has finished sending, and on_data has taken all it will and does not run again. You
     * can still write, and must end the connection yourself. Without on_eof it closes as soon as it
     * is not held. */
    void (*on_eof)(gyre_conn *conn);

    /* The connection is no longer congested. For a listener's drain, see on_draining. */
    void (*on_drain)(gyre_conn *conn);

    /* The idle, read or write timeout expired. Return true to keep the connection and restart
     * the period. Otherwise it ends without waiting for the peer: what the kernel takes at once
     * is sent, and if output is left over the peer gets a reset. */
    bool (*on_timeout)(gyre_conn *conn, gyre_timeout which);

    /* Runs exactly once and last, also when connecting failed. `error` is 0 or a negative errno. */
    void (*on_close)(gyre_conn *conn, gyre_close_reason reason, int error);

    /* GYRE_NEVER turns a timeout off. */
    gyre_ns idle_timeout;    /* default off, but 60 s once the peer has sent EOF */
    gyre_ns read_timeout;    /* default off */
    gyre_ns write_timeout;   /* default 60 s */
    gyre_ns connect_timeout; /* default 30 s */

    void *context; /* for gyre_conn_context; shared by all of a listener's connections */

    gyre_ns deadline;       /* counted from the accept or gyre_connect; default off */
    gyre_ns linger_timeout; /* default 5 s */

    size_t max_input;  /* declining more closes the connection; default 1 MiB */
    size_t max_output; /* writes past it are refused; default 64 MiB */
    size_t high_mark;  /* more output is congestion; default 256 KiB, or max_output if less */
    size_t low_mark;   /* congestion ends here; default a quarter of high_mark */

    /* When on_data of an accepted or adopted connection writes to that same connection and leaves
     * it congested, reading is throttled until it drains, which bounds the memory of a peer that
     * sends without reading. This turns that off. */
    bool no_throttle;
    uint8_t padding[7];
} gyre_conn_options;

GYRE_API int gyre_connect_sized(gyre_conn **out, gyre_loop *loop, const char *address,
                                const gyre_conn_options *conn, size_t conn_size);
GYRE_API int gyre_conn_adopt_sized(gyre_conn **out, gyre_loop *loop, int fd,
                                   const gyre_conn_options *conn, size_t conn_size);

/* Starts to connect; on_open or on_close tells how it went. A name is looked up off the loop's
 * thread, and its addresses are tried 250 ms apart, alternating families (RFC 8305). Writing,
 * shutting down and closing work meanwhile, and take effect once connected. `out` may be NULL.
 * -EINVAL: no `conn`, a negative timeout, marks that break low_mark < high_mark <= max_output, or
 * an address that only suits binding. See also address.h. */
static inline int gyre_connect(gyre_conn **out, gyre_loop *loop, const char *address,
                               const gyre_conn_options *conn) {
    return gyre_connect_sized(out, loop, address, conn, sizeof *conn);
}

/* Makes a connection of a connected stream socket. On success gyre owns `fd`, which becomes
 * non-blocking and close-on-exec. `out` may be NULL.
 * -EBADF, -ENOTSOCK, -EPROTOTYPE, -ENOTCONN: `fd` is no such socket. -EINVAL: as above. */
static inline int gyre_conn_adopt(gyre_conn **out, gyre_loop *loop, int fd,
                                  const gyre_conn_options *conn) {
    return gyre_conn_adopt_sized(out, loop, fd, conn, sizeof *conn);
}

/* ---- Output ---- */

/* Queues a copy of all the bytes, or none. A turn's writes are sent together at its end, and count
 * against max_output until then, however fast the peer reads.
 * -ENOBUFS: no room under max_output or the loop's max_buffered; the connection is now congested.
 * -EMSGSIZE: there could never be room. -EPIPE: it is shut down, closing or closed. */
GYRE_API GYRE_MUST_CHECK int gyre_conn_write(gyre_conn *conn, const void *bytes, size_t len);

/* `error` is 0 if the kernel took all the bytes, or -ECANCELED if the connection ended first. */
typedef void gyre_written_fn(gyre_conn *conn, void *data, int error);

/* As gyre_conn_write, without the copy: the bytes must stay as they are until `done` runs, which
 * after a successful call it does exactly once, before on_close. `done` may be NULL for bytes that
 * outlive the connection. */
GYRE_API GYRE_MUST_CHECK int gyre_conn_write_borrowed(gyre_conn *conn, const void *bytes,
                                                      size_t len, gyre_written_fn *done,
                                                      void *data);

/* Whether output passed high_mark or a write was refused for lack of room. If so, stop producing:
 * on_drain will follow, unless the connection is closed first. */
GYRE_API bool gyre_conn_congested(const gyre_conn *conn);

/* Bytes written but not yet handed to the kernel. */
GYRE_API size_t gyre_conn_output_size(const gyre_conn *conn);

/* ---- Input ---- */

/* Stops on_data and on_eof until gyre_conn_resume; not counted. Errors are still noticed. Bytes
 * already on their way are kept, and do not count against max_input: at most twice the loop's
 * receive_buffers * receive_buffer_size. Nor do they take room from writes under max_buffered;
 * all connections together may keep that much plus max_buffered in this way. */
GYRE_API void gyre_conn_pause(gyre_conn *conn);

/* Ends a pause. Kept input is offered again from the loop. */
GYRE_API void gyre_conn_resume(gyre_conn *conn);

/* The size of the input that on_data has not consumed, such as a last line without its newline in
 * on_eof. `*bytes` is valid until the current callback returns. Not for use inside on_data. */
GYRE_API size_t gyre_conn_peek(const void **bytes, const gyre_conn *conn);

/* ---- Time ---- */

/* Says that a reply is owed; counted. While held, the idle and read timeouts do not run and the
 * peer's EOF does not close the connection. The last release restarts both periods. */
GYRE_API void gyre_conn_hold(gyre_conn *conn);
GYRE_API void gyre_conn_release(gyre_conn *conn);

/* Sets one timeout to `length`, counting from now. GYRE_NEVER turns it off; zero or less makes it
 * due by the next tick. */
GYRE_API void gyre_conn_set_timeout(gyre_conn *conn, gyre_timeout which, gyre_ns length);

typedef void gyre_conn_fn(gyre_conn *conn, void *data);

/* Calls `fn` once, `delay` after this call, unless the connection ends first. Either way
 * `release`, unless NULL, gets `data` exactly once, before on_close. This does not hold the
 * connection. -EINVAL: no `fn`. -EPIPE: the connection has ended. */
GYRE_API int gyre_conn_call_after(gyre_conn *conn, gyre_ns delay, gyre_conn_fn *fn, void *data,
                                  gyre_release_fn *release);

/* ---- Endings, each harmless to repeat ---- */

/* Sends the output and then EOF, and keeps reading. With the peer's EOF, the connection closes. */
GYRE_API void gyre_conn_shutdown(gyre_conn *conn);

/* Discards input from now on, sends the output and then EOF, and lingers for the peer's EOF so
 * that late input cannot reset the reply away. on_data, on_eof and on_drain no longer run. */
GYRE_API void gyre_conn_close(gyre_conn *conn);

/* Drops the output and resets the connection in this turn. Unix sockets have no reset, so their
 * peers may see a plain EOF. */
GYRE_API void gyre_conn_abort(gyre_conn *conn);

/* ---- Facts ---- */

GYRE_API gyre_loop *gyre_conn_loop(const gyre_conn *conn);
GYRE_API void *gyre_conn_context(const gyre_conn *conn);
GYRE_API void *gyre_conn_data(const gyre_conn *conn); /* NULL until set */
GYRE_API void gyre_conn_set_data(gyre_conn *conn, void *data);

/* A number, never 0, that no later connection of this loop will be found by. */
GYRE_API uint64_t gyre_conn_id(const gyre_conn *conn);

/* NULL once the connection has ended, which may be shortly before its on_close. */
GYRE_API gyre_conn *gyre_conn_find(gyre_loop *loop, uint64_t id);

/* The socket, for its options; do not read, write or close it. TCP sockets start with TCP_NODELAY
 * and SO_KEEPALIVE on. Like the two calls below, it works from on_open through on_close, and
 * gives -ENOTCONN while there is no socket. */
GYRE_API int gyre_conn_fd(const gyre_conn *conn);
GYRE_API int gyre_conn_local_address(gyre_address *out, const gyre_conn *conn);
GYRE_API int gyre_conn_peer_address(gyre_address *out, const gyre_conn *conn);

/* A fixed name such as "idle_timeout", or "unknown". Any thread. */
GYRE_API const char *gyre_close_reason_name(gyre_close_reason reason);

GYRE_END_DECLS

#endif
