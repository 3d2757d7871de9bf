/* Datagram sockets: UDP, and Unix datagram sockets. Loop thread only.
 *
 * A socket is valid, and keeps the loop alive, until gyre_udp_close or gyre_loop_free. gyre queues
 * no datagrams in either direction: the kernel's socket buffers are the only queues.
 *
 * A turn takes at most 64 datagrams from one socket. When many sockets are ready, they take turns
 * and share 1,024 datagrams equally. */
#ifndef GYRE_UDP_H
#define GYRE_UDP_H

#include <gyre/address.h>

GYRE_BEGIN_DECLS

/* A datagram socket on a loop. */
typedef struct gyre_udp gyre_udp;

/* A received datagram. It and its bytes are valid until on_datagram returns. Later releases may add
 * fields at the end. */
typedef struct gyre_datagram {
    const void *bytes; /* the payload */
    size_t len;        /* 0 for an empty datagram */
    size_t full_len;   /* as it was sent: more than `len` if max_datagram truncated it */

    /* The sender. To reply later, copy the whole struct: it also records which local address the
     * datagram was sent to. To compare two peers, compare `length` bytes of `storage`. */
    gyre_address peer;
} gyre_datagram;

/* The callbacks and settings of a datagram socket. */
typedef struct gyre_udp_options {
    /* Runs for each datagram that arrives. Without it the socket only sends. */
    void (*on_datagram)(gyre_udp *udp, const gyre_datagram *datagram);

    void *context;       /* for gyre_udp_context */
    size_t max_datagram; /* longer ones are truncated; default, and at most, 64 KiB */
    bool reuse_port;     /* SO_REUSEPORT: several sockets share one UDP address */

    /* Runs once after gyre_udp_send has returned -ENOBUFS, when the socket has room again. The
     * kernel does not report when a Unix receiver has room, so on a Unix socket this runs after a
     * pause of 1 to 64 ms, and the send may be refused again. */
    void (*on_room)(gyre_udp *udp);

    bool reuse_address; /* SO_REUSEADDR: several sockets hear one multicast or broadcast address */
} gyre_udp_options;

/* Binds `address` as gyre_listen does, with the same errors. `out` and `options` may be NULL.
 * -EINVAL: max_datagram is too large, or a reuse_ option is set on a Unix address. */
GYRE_API int gyre_udp_open(gyre_udp **out, gyre_loop *loop, const char *address,
                           const gyre_udp_options *options);

/* Takes over a UDP or Unix datagram socket, such as one from a supervisor, and makes it
 * non-blocking and close-on-exec. Its file, if it has one, is never removed. After an error `fd` is
 * still yours. -EBADF, -ENOTSOCK, -EPROTOTYPE: it is no such socket. -EINVAL: max_datagram is too
 * large, or a reuse_ option is set, which works only before binding. */
GYRE_API int gyre_udp_adopt(gyre_udp **out, gyre_loop *loop, int fd,
                            const gyre_udp_options *options);

/* Hands one datagram, which may be empty, to the kernel inside this call. `to` is a datagram's
 * `peer`, or comes from gyre_address_parse. A reply to a `peer`, now or later, leaves from the
 * local address that the peer sent to.
 * -ENOBUFS: there is no room for it now; see on_room. -EMSGSIZE: it is too long.
 * -EINVAL: no `to`.
 * Otherwise the kernel's error, such as -ENETUNREACH. The socket stays usable after any of them. */
GYRE_API GYRE_MUST_CHECK int gyre_udp_send(gyre_udp *udp, const gyre_address *to, const void *bytes,
                                           size_t len);

/* A background socket works like any other, but does not keep gyre_loop_run going. */
GYRE_API void gyre_udp_set_background(gyre_udp *udp, bool background);

/* Closes and frees the socket; no callback will run again. Its address can be bound again at once,
 * and a Unix socket's file is removed. NULL is ignored. */
GYRE_API void gyre_udp_close(gyre_udp *udp);

/* The address that was bound when the socket was opened or adopted. Valid as long as the socket. */
GYRE_API const gyre_address *gyre_udp_address(const gyre_udp *udp);

/* The socket, for options such as SO_RCVBUF or a multicast group. Do not read or close it, nor
 * turn on its error queue. */
GYRE_API int gyre_udp_fd(const gyre_udp *udp);

/* The loop that the socket is on. */
GYRE_API gyre_loop *gyre_udp_loop(const gyre_udp *udp);

/* The `context` of its options. */
GYRE_API void *gyre_udp_context(const gyre_udp *udp);

GYRE_END_DECLS

#endif
