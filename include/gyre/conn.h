/* Connections: streams with buffers, back-pressure and timeouts. Loop thread only.
 *
 * The loop owns each connection, and the pointer is valid until on_close returns. Work that may
 * outlive the connection keeps gyre_conn_id instead, and looks that up with gyre_conn_find.
 *
 * A clean end means a whole stream. The peer gets an EOF only if gyre has dropped none of the
 * output and you owe it nothing more. Otherwise it gets a reset. You owe more while the connection
 * is held or paused, while you wait for on_drain or on_flush, while it has input that you have not
 * been offered, and after on_eof. To say that the stream is whole, call gyre_conn_close or
 * gyre_conn_shutdown. */
#ifndef GYRE_CONN_H
#define GYRE_CONN_H

#include <gyre/address.h>
#include <gyre/bandwidth.h>
#include <gyre/bytes.h>

GYRE_BEGIN_DECLS

/* A connection. Valid until its on_close returns. */
typedef struct gyre_conn gyre_conn;
typedef struct gyre_filter gyre_filter; /* see filter.h */

/* Why a connection ended, as on_close is told. */
typedef enum {
    GYRE_CLOSE_DONE,            /* a graceful ending: the kernel took all the output */
    GYRE_CLOSE_ERROR,           /* the socket, the connect or a file failed, or memory ran out */
    GYRE_CLOSE_LOOP_FREED,      /* error is -ECANCELED */
    GYRE_CLOSE_IDLE_TIMEOUT,    /* idle_timeout expired; -ETIMEDOUT, as for the next four */
    GYRE_CLOSE_READ_TIMEOUT,    /* read_timeout expired */
    GYRE_CLOSE_WRITE_TIMEOUT,   /* write_timeout expired */
    GYRE_CLOSE_DEADLINE,        /* its deadline came */
    GYRE_CLOSE_CONNECT_TIMEOUT, /* connect_timeout expired */
    GYRE_CLOSE_ABORTED, /* by gyre_conn_abort, or because the other side of its relay was cut */
    GYRE_CLOSE_LOOKUP_FAILED,     /* -ENXIO: no such name; -EAGAIN, -EMFILE, -ENOMEM: try later */
    GYRE_CLOSE_INPUT_LIMIT,       /* on_data declined more than max_input; -EMSGSIZE */
    GYRE_CLOSE_BUFFER_LIMIT,      /* max_buffered was exceeded, and it held most; -ENOBUFS */
    GYRE_CLOSE_DRAIN_TIMEOUT,     /* still open when its listener's drain ran out; -ETIMEDOUT */
    GYRE_CLOSE_TOO_SLOW,          /* the peer fell below a minimum rate; -ETIMEDOUT */
    GYRE_CLOSE_HANDSHAKE_TIMEOUT, /* its filters were not ready in time; -ETIMEDOUT */
    GYRE_CLOSE_FILTER,            /* a filter failed, and gyre_conn_failure says why */
    GYRE_CLOSE_TRUNCATED, /* as DONE, but a filter doubts that the input was whole; -ENODATA */
} gyre_close_reason;

/* A connection's timeouts. None expires early, and each may be late by 1/64 of its length. Time
 * that the peer spends waiting for this loop is never counted against it.
 *
 * Output that leaves the kernel's buffer counts as progress. No event reports that, so gyre looks
 * eight times in each write period while the buffer is full, and otherwise when a timeout expires.
 * A peer that stops reading may therefore last up to two periods. */
typedef enum {
    /* No bytes moved either way. It does not run while held, paused or closing. */
    GYRE_TIMEOUT_IDLE,
    /* No bytes arrived. It does not run while held, paused, throttled or closing, or after EOF. It
     * also waits while the peer works through a backlog of output. */
    GYRE_TIMEOUT_READ,
    /* Output is waiting, and the peer took none of it. */
    GYRE_TIMEOUT_WRITE,
    /* It runs whatever happens, and nothing renews it. */
    GYRE_TIMEOUT_DEADLINE,
    /* It covers the lookup and the attempts on every address. */
    GYRE_TIMEOUT_CONNECT,
    /* After a close has delivered everything: how long a silent peer gets to send its EOF. One
     * that keeps sending gets six times as long. The reason is still GYRE_CLOSE_DONE. */
    GYRE_TIMEOUT_LINGER,
    /* The time that the peer gets, in all, for its steps of the filters' handshakes. */
    GYRE_TIMEOUT_HANDSHAKE,
} gyre_timeout;

/* How many filters a connection can have. */
#define GYRE_MAX_FILTERS 4

/* What a connection does. Every callback is optional, and zero means the default. */
typedef struct gyre_conn_options {
    /* The socket is connected. An accepted or adopted connection always gets this first. */
    void (*on_open)(gyre_conn *conn);

    /* Lends you input; return how much of it you consumed. As long as you consume some and do not
     * pause, you are offered the rest. What you decline is kept, and comes again in one piece with
     * later input, so `len` can pass max_input. Without on_data, input is dropped. */
    size_t (*on_data)(gyre_conn *conn, const void *bytes, size_t len);

    /* The peer has finished sending, and on_data does not run again. You can still write, and must
     * end the connection yourself. Without on_eof, gyre closes it once you owe nothing more. */
    void (*on_eof)(gyre_conn *conn);

    /* The connection is no longer congested, so write more. Not to be confused with a listener's
     * on_draining. */
    void (*on_drain)(gyre_conn *conn);

    /* The idle, read or write timeout expired, or the peer fell below the minimum rate for reading
     * or writing. Return true to keep the connection and restart the period. Otherwise it ends
     * without waiting for the peer, and only what the kernel takes at once is still sent. */
    bool (*on_timeout)(gyre_conn *conn, gyre_timeout which);

    /* Runs exactly once and last, also when connecting failed. `error` is 0 or a negative errno. */
    void (*on_close)(gyre_conn *conn, gyre_close_reason reason, int error);

    /* Zero means the default, and GYRE_NEVER turns a timeout off. Pipes and files have none by
     * default, because their reader would take a timeout for the end of the stream. */
    gyre_ns idle_timeout;    /* default off, but 60 s after the peer's EOF unless it is relayed */
    gyre_ns read_timeout;    /* default off, but 60 s while an accepted peer's input is declined */
    gyre_ns write_timeout;   /* default 60 s */
    gyre_ns connect_timeout; /* default 30 s */

    void *context; /* for gyre_conn_context; shared by all of a listener's connections */

    gyre_ns deadline;       /* counted from the accept or gyre_connect; default off */
    gyre_ns linger_timeout; /* default 5 s */

    size_t max_input;  /* declining more closes the connection; default 1 MiB */
    size_t max_output; /* writes past it are refused; default 64 MiB */
    size_t high_mark;  /* more output is congestion; default 256 KiB, or max_output if less */
    size_t low_mark;   /* congestion ends here; default a quarter of high_mark */

    /* A congested connection is throttled: gyre stops reading it until it drains, and then reads it
     * at least once. That bounds the memory of a peer that sends requests and reads no replies. An
     * accepted connection is throttled whoever wrote to it, an adopted one only if its own on_data
     * did, and an outgoing one never. Set this to turn throttling off. */
    bool no_throttle;

    /* Filters, from the socket up, such as {gyre_proxy_filter(), gyre_tls_filter(tls)}. NULL
     * entries are passed over. Until all are ready, writes wait and on_data does not run. */
    const gyre_filter *filters[GYRE_MAX_FILTERS];

    /* The filters have finished their handshakes, or there are none. It runs after on_open, and
     * again after each gyre_conn_add_filter. */
    void (*on_ready)(gyre_conn *conn);

    /* For gyre_connect: a numeric address to bind first. Port 0 picks one. */
    const char *local_address;

    gyre_ns handshake_timeout; /* default 10 s */

    gyre_ns rate_grace; /* how far a peer may fall behind a minimum rate; default 5 s */

    /* In bytes a second; default off. The connection closes with GYRE_CLOSE_TOO_SLOW when the peer
     * falls rate_grace behind it. Sending fast earlier earns no credit, and a pause or hold only
     * stops the clock. The rate also applies between requests, so set it when a request starts and
     * clear it afterwards. */
    uint32_t min_read_rate;

    /* The same for a peer that reads, while output is waiting for it. The kernel shows a reader's
     * progress only in large steps, so up to 256 KiB that it has read stay to its credit. */
    uint32_t min_write_rate;

    /* TCP_NOTSENT_LOWAT: the kernel takes about this much beyond what is in flight, rather than
     * megabytes, so that congestion is felt early. Default off; at most INT_MAX. */
    uint32_t notsent_lowat;

    /* Keeps the read timeout and min_read_rate running while the connection is held. Set it if the
     * peer has to answer heartbeats while you owe it a reply, as in WebSocket and HTTP/2. */
    bool read_timeout_while_held;

    /* Runs after gyre_conn_flush_soon, just before the connection's output leaves. */
    void (*on_flush)(gyre_conn *conn);

    gyre_bandwidth read_bandwidth;  /* the most that it reads; default no limit */
    gyre_bandwidth write_bandwidth; /* the most that it sends; default no limit */
} gyre_conn_options;

/* Starts to connect; on_open or on_close tells how it went. You can write, shut down and close at
 * once, and that takes effect when it is connected. A name is looked up off the loop's thread, and
 * its addresses are tried 250 ms apart, alternating between IPv6 and IPv4 (RFC 8305). `out` may be
 * NULL. -EINVAL: a bad option, or an address that only suits binding. See also address.h. */
GYRE_API int gyre_connect(gyre_conn **out, gyre_loop *loop, const char *address,
                          const gyre_conn_options *conn);

/* Makes a connection of a connected stream socket. On success gyre owns `fd`, which becomes
 * non-blocking and close-on-exec. `out` may be NULL.
 * -EBADF, -ENOTSOCK, -EPROTOTYPE, -ENOTCONN: `fd` is no such socket. -EINVAL: as above. */
GYRE_API int gyre_conn_adopt(gyre_conn **out, gyre_loop *loop, int fd,
                             const gyre_conn_options *conn);

/* ---- Changing a live connection ---- */

/* Gives the options that the connection has now, with any idle, read, write or linger timeout that
 * gyre_conn_set_timeout has changed. Defaults stay zero, and `local_address` is NULL. */
GYRE_API void gyre_conn_get_options(gyre_conn_options *out, const gyre_conn *conn);

/* Replaces all the options, as for an upgrade to another protocol; also from inside on_data. What
 * you leave out is unset, on_close too, so start from gyre_conn_get_options. Every timeout starts
 * afresh, the deadline too. If the options differ, unconsumed input is offered again. `filters` and
 * `local_address` are ignored. -EINVAL: a bad option. -EPIPE: the connection has ended. */
GYRE_API int gyre_conn_set_options(gyre_conn *conn, const gyre_conn_options *options);

/* Adds a filter on top of any others, as for STARTTLS. Output written before this call does not
 * pass through it. All input that on_data has not consumed does, so inside on_data return just the
 * length of the request that asked for the switch.
 * -EINVAL: `filter` is NULL. -ENOSPC: it has GYRE_MAX_FILTERS already.
 * -EPIPE: it is shut down or closing, or the peer has sent EOF. */
GYRE_API GYRE_MUST_CHECK int gyre_conn_add_filter(gyre_conn *conn, const gyre_filter *filter);

/* Joins two connections of one loop until they close, also while either is still connecting. What
 * one receives the other sends, starting with unconsumed input and after anything written so far.
 * Both are resumed, and their on_data, on_eof and on_drain no longer run. A congested side holds
 * the other up, an EOF is passed on as a shutdown, and traffic on either side renews both idle
 * timeouts.
 *
 * If you close one, both close. So do both at an idle timeout, unless either has seen an EOF. Any
 * other ending of one side resets the other, which first gets what the relay had read for it unless
 * the ending was an abort or a drain's timeout. Each gets its own on_close.
 * -EINVAL: they are the same, or on different loops. -EBUSY: one is relayed already, or moving.
 * -EPIPE: one is shut down, closing or closed. */
GYRE_API GYRE_MUST_CHECK int gyre_conn_relay(gyre_conn *one, gyre_conn *other);

/* Moves the connection to the loop `to`, which may run on another thread. You may call this inside
 * on_data, and `to` may be the loop that it is on already: the same steps follow. It keeps its
 * pointer, data, options, filters, unconsumed input, queued output, timeouts, delayed calls, holds
 * and pauses, and its place in its listener's max_connections and drain. It gets a new id, and the
 * old one finds nothing from now on, so first let work finish that keeps the id. What the on_data
 * that moves it does not consume is offered again on `to`.
 *
 * You may use it until the current callback returns, and after that only on `to`. There `on_moved`,
 * unless NULL, runs before any other callback. If the connection ends before it arrives, on_close
 * runs instead, on either loop; the reason is GYRE_CLOSE_LOOP_FREED if one of them ended first. So
 * take it off this loop's lists now, and put it on the other's in on_moved.
 * -EBUSY: it is relayed, connecting or moving already. -EPIPE: it is closing or closed.
 * -ECANCELED: `to` has ended. -EINVAL: it is a file, or `to` has another kind of clock. */
GYRE_API GYRE_MUST_CHECK int gyre_conn_move(gyre_conn *conn, gyre_loop *to,
                                            void (*on_moved)(gyre_conn *conn));

/* In the background, the connection, with its timeouts and delayed calls, does not keep
 * gyre_loop_run going. This does nothing to a file that is being written; see file.h. */
GYRE_API void gyre_conn_set_background(gyre_conn *conn, bool background);

/* ---- Output ---- */

/* Queues a copy of all the bytes, or none. A turn's writes are sent together at its end, and count
 * against max_output until then, however fast the peer reads.
 * -ENOBUFS: no room under max_output or the loop's max_buffered; the connection is now congested.
 * -EMSGSIZE: there could never be room. -EPIPE: it is shut down, closing or closed. */
GYRE_API GYRE_MUST_CHECK int gyre_conn_write(gyre_conn *conn, const void *bytes, size_t len);

/* Hands back what was lent to a write. `error` is 0 if the kernel took all the bytes, or -ECANCELED
 * if the connection ended first. gyre_conn_sync uses this type too, with errors of its own. */
typedef void gyre_written_fn(gyre_conn *conn, void *data, int error);

/* As gyre_conn_write, without the copy: the bytes must stay as they are until `done` runs, which
 * after a successful call it does exactly once, before on_close. `done` may be NULL for bytes that
 * outlive the connection. */
GYRE_API GYRE_MUST_CHECK int gyre_conn_write_borrowed(gyre_conn *conn, const void *bytes,
                                                      size_t len, gyre_written_fn *done,
                                                      void *data);

/* Where the bytes of a gyre_piece are, and so which of its fields count. */
typedef enum {
    GYRE_PIECE_COPY,     /* `bytes` and `len`, as in gyre_conn_write */
    GYRE_PIECE_BORROWED, /* `bytes` and `len`, as in gyre_conn_write_borrowed */
    GYRE_PIECE_SHARED,   /* all of `shared`, which gyre retains; leave `offset` and `len` 0 */
    GYRE_PIECE_FILE,     /* `len` bytes from `offset` of the regular file `fd` */
} gyre_piece_kind;

/* Shared bytes count in full against each connection's marks and max_output, and once against the
 * loop's max_buffered.
 *
 * A file is lent: keep it open until `done` runs. Its position is not used. It counts towards
 * congestion, but takes no room under either limit. What might have to come from a disk is first
 * read by one of the loop's job threads. If the file turns out too short, the connection is reset
 * with GYRE_CLOSE_ERROR and -ENODATA.
 *
 * A range of up to 64 KiB is copied, so you may overwrite it once `done` has run. A longer one may
 * go by sendfile, and then the kernel reads it until the peer has it, which can be after `done` and
 * on_close. To replace such a file, rename another over it. */
typedef struct gyre_piece {
    gyre_piece_kind kind;  /* says which of the other fields count */
    int fd;                /* the file */
    const void *bytes;     /* to be copied or borrowed */
    gyre_bytes *shared;    /* to be retained */
    uint64_t offset;       /* within the file */
    uint64_t len;          /* in bytes */
    gyre_written_fn *done; /* optional, for any kind; as in gyre_conn_write_borrowed */
    void *data;            /* passed to `done` */
} gyre_piece;

/* Queues all the pieces, in order, or none. Errors as for gyre_conn_write, and
 * -EINVAL: an unknown kind, no `shared` or a range of it, a negative `fd`, or a range past 2^63. */
GYRE_API GYRE_MUST_CHECK int gyre_conn_write_pieces(gyre_conn *conn, const gyre_piece *pieces,
                                                    size_t count);

/* Has on_flush run once, before any more of this connection's output leaves. That is at the end of
 * this turn, after its input and timers, however often you ask. So a protocol library can turn all
 * of a turn's work into one write. It does not run if the connection is closed first. */
GYRE_API void gyre_conn_flush_soon(gyre_conn *conn);

/* Which limit refused a write. */
typedef enum {
    GYRE_LIMIT_NONE,         /* no limit did */
    GYRE_LIMIT_MAX_OUTPUT,   /* the connection's max_output */
    GYRE_LIMIT_MAX_BUFFERED, /* the loop's max_buffered */
} gyre_limit;

/* The limit behind the latest write's -ENOBUFS or -EMSGSIZE; otherwise GYRE_LIMIT_NONE. */
GYRE_API gyre_limit gyre_conn_refused_by(const gyre_conn *conn);

/* Whether output passed high_mark or a write was refused for lack of room. If so, stop producing:
 * on_drain will follow, unless the connection is closed first. */
GYRE_API bool gyre_conn_congested(const gyre_conn *conn);

/* Bytes written but not yet handed to the kernel. */
GYRE_API size_t gyre_conn_output_size(const gyre_conn *conn);

/* ---- Input ---- */

/* Stops on_data and on_eof until gyre_conn_resume. One resume ends any number of these calls. New
 * input waits in the kernel, except that one read which was under way is kept; that never closes
 * the connection. A filter's handshake goes on, and an error still ends the connection. */
GYRE_API void gyre_conn_pause(gyre_conn *conn);

/* Ends a pause. Unconsumed input is offered again, from the loop. */
GYRE_API void gyre_conn_resume(gyre_conn *conn);

/* Pause and resume for independent reasons. Each bit of `reasons` is one, and input flows only
 * while none is left. Bit 0 is the reason that gyre_conn_pause and gyre_conn_resume use. */
GYRE_API void gyre_conn_add_pause(gyre_conn *conn, uint16_t reasons);
GYRE_API void gyre_conn_remove_pause(gyre_conn *conn, uint16_t reasons);

/* Gives the input that on_data has not consumed, such as a last line without its newline in on_eof,
 * and returns its size. If an error ends a paused connection, on_close finds here all the input
 * that came before the error, up to max_input. `*bytes` is valid until the current callback
 * returns. Do not call it inside on_data. */
GYRE_API size_t gyre_conn_peek(const void **bytes, const gyre_conn *conn);

/* ---- Time ---- */

/* Hold a connection while you owe the peer a reply, and release it when you have written that.
 * Unlike a pause, a hold does not stop the input. While the connection is held, the idle and read
 * timeouts do not run, and the peer's EOF does not close it. Holds are counted, and the last
 * release restarts both timeouts. More than 16 million holds end the connection with -EOVERFLOW. */
GYRE_API void gyre_conn_hold(gyre_conn *conn);
GYRE_API void gyre_conn_release(gyre_conn *conn);

/* Sets one timeout to `length`, counting from now. GYRE_NEVER turns it off. Unlike in the options,
 * zero means now. If memory runs out, the connection ends with -ENOMEM. */
GYRE_API void gyre_conn_set_timeout(gyre_conn *conn, gyre_timeout which, gyre_ns length);

/* A delayed call on a connection. */
typedef void gyre_conn_fn(gyre_conn *conn, void *data);

/* Calls `fn` once, `delay` after this call, unless the connection ends first. Either way
 * `release`, unless NULL, gets `data` exactly once, before on_close. This does not hold the
 * connection. -EINVAL: no `fn`. -EPIPE: the connection has ended. */
GYRE_API int gyre_conn_call_after(gyre_conn *conn, gyre_ns delay, gyre_conn_fn *fn, void *data,
                                  gyre_release_fn *release);

/* Cancels the latest pending call of `fn` with `data`. The search takes a step for each call that
 * was added since. The loop runs its `release` later. -ENOENT: there is none. */
GYRE_API int gyre_conn_call_cancel(gyre_conn *conn, gyre_conn_fn *fn, void *data);

/* ---- Endings, each harmless to repeat ---- */

/* Sends the output and then EOF, and keeps reading. With the peer's EOF, the connection closes. */
GYRE_API void gyre_conn_shutdown(gyre_conn *conn);

/* Discards input from now on, sends the output and then EOF, and lingers for the peer's EOF so
 * that late input cannot reset the reply away. on_data, on_eof and on_drain no longer run. With no
 * output to send, a filter's handshake is given up. */
GYRE_API void gyre_conn_close(gyre_conn *conn);

/* Closes the connection once it is between requests, which suits a listener's on_draining. It is
 * between requests when you owe it nothing, no output is waiting, and no input is unconsumed, here
 * or in the kernel. So hold it while you have consumed only part of a request. A client that always
 * sends its next request before it has the last reply may never be idle; pause that one, and call
 * gyre_conn_close after your last reply. A peer that has sent nothing yet first gets a second to do
 * so, and a relayed connection is never idle. */
GYRE_API void gyre_conn_close_when_idle(gyre_conn *conn);

/* Drops the output and resets the connection in this turn. Unix sockets have no reset, so their
 * peers may see a plain EOF. */
GYRE_API void gyre_conn_abort(gyre_conn *conn);

/* ---- Facts ---- */

/* The loop that the connection is on. */
GYRE_API gyre_loop *gyre_conn_loop(const gyre_conn *conn);

/* The `context` of its options. */
GYRE_API void *gyre_conn_context(const gyre_conn *conn);

/* A pointer of your own for this one connection, at first NULL. gyre never looks at it. */
GYRE_API void *gyre_conn_data(const gyre_conn *conn);
GYRE_API void gyre_conn_set_data(gyre_conn *conn, void *data);

/* Whether its listener's drain has begun. Requests that had arrived by then reach on_data before
 * on_draining runs, so use this to let their replies say that they are the last. */
GYRE_API bool gyre_conn_draining(const gyre_conn *conn);

/* A number, never 0, that finds this connection on its loop and never finds any other. */
GYRE_API uint64_t gyre_conn_id(const gyre_conn *conn);

/* The connection with this id. NULL once it has ended, which may be shortly before its on_close,
 * or has been told to move. */
GYRE_API gyre_conn *gyre_conn_find(gyre_loop *loop, uint64_t id);

/* How many bytes it has read from its socket, and how many the kernel has taken from it. With a
 * filter, these count what is on the wire. */
GYRE_API uint64_t gyre_conn_bytes_received(const gyre_conn *conn);
GYRE_API uint64_t gyre_conn_bytes_sent(const gyre_conn *conn);

/* The socket, for setting its options; do not read, write or close it. TCP sockets start with
 * TCP_NODELAY, and with a keep-alive that finds a vanished peer within eight minutes. It is there
 * from on_open through on_close; for a file, see file.h. -ENOTCONN: there is no socket yet, or
 * never was. */
GYRE_API int gyre_conn_fd(const gyre_conn *conn);

/* The addresses of our end and of the peer's, or those that a PROXY header named. -ENOTCONN: as
 * above. -ENOTSOCK: it is a pipe or a file. */
GYRE_API int gyre_conn_local_address(gyre_address *out, const gyre_conn *conn);
GYRE_API int gyre_conn_peer_address(gyre_address *out, const gyre_conn *conn);

/* Why a filter failed or doubts the input, in printable ASCII for a person to read; else NULL.
 * Valid until on_close returns. */
GYRE_API const char *gyre_conn_failure(const gyre_conn *conn);

/* A fixed name such as "idle_timeout", or "unknown". Any thread. */
GYRE_API const char *gyre_close_reason_name(gyre_close_reason reason);

GYRE_END_DECLS

#endif
