/* Datagram sockets: UDP, and its like on a Unix address. Loop thread only.
 *
 * A socket is valid, and keeps the loop alive, until gyre_udp_close or gyre_loop_free. gyre queues
 * no datagrams in either direction: the kernel's socket buffers are the only queues.
 *
 * A turn takes at most 64 datagrams from one socket. When many are ready they get equal shares of
 * about 1,024, and a few times as many in the turn in which the crowd appears. */
#ifndef GYRE_UDP_H
#define GYRE_UDP_H

#include <gyre/address.h>

GYRE_BEGIN_DECLS

/* A datagram socket on a loop. */
typedef struct gyre_udp gyre_udp;

/* Lent to on_datagram, bytes and all. Later releases may add fields at the end. */
typedef struct gyre_datagram {
    const void *bytes; /* the payload */
    size_t len;        /* 0 for an empty datagram */
    size_t full_len;   /* as it was sent: more than `len` if max_datagram truncated it */

    /* On a socket that is bound to every interface, this also notes which address was asked. So
     * copy it whole, and to compare two peers, compare `length` bytes of `storage`. */
    gyre_address peer;
} gyre_datagram;

/* The callbacks and settings of a datagram socket. */
typedef struct gyre_udp_options {
    /* Without it the socket only sends. */
    void (*on_datagram)(gyre_udp *udp, const gyre_datagram *datagram);

    void *context;       /* for gyre_udp_context */
    size_t max_datagram; /* longer ones are truncated; default, and at most, 64 KiB */
    bool reuse_port;     /* SO_REUSEPORT: several sockets share one UDP address */

    /* Runs once after gyre_udp_send has returned -ENOBUFS, when the socket has room again. Nothing
     * tells when a Unix receiver has, so there it follows a pause, of 1 ms at first and 64 ms at
     * most, and the send may be refused again. */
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
 * large, or a reuse_ option is set, for which it is too late. */
GYRE_API int gyre_udp_adopt(gyre_udp **out, gyre_loop *loop, int fd,
                            const gyre_udp_options *options);

/* Hands one datagram, which may be empty, to the kernel inside this call. `to` is a datagram's
 * `peer`, or comes from gyre_address_parse. A reply to a `peer`, now or later, leaves from the
 * address that the peer asked.
 * -ENOBUFS: there is no room for it now; see on_room. -EMSGSIZE: there never will be.
 * -EINVAL: no `to`.
 * Otherwise the kernel's error, such as -ENETUNREACH. The socket stays usable after any of them. */
GYRE_API GYRE_MUST_CHECK int gyre_udp_send(gyre_udp *udp, const gyre_address *to, const void *bytes,
                                           size_t len);

/* A background socket works like any other, but does not keep gyre_loop_run going. */
GYRE_API void gyre_udp_set_background(gyre_udp *udp, bool background);

/* Frees the socket; no callback will run again. A Unix path is removed at once, and any other
 * address is free as soon as the loop has gone round. NULL is ignored. */
GYRE_API void gyre_udp_close(gyre_udp *udp);

/* The address that was bound when the socket was opened or adopted; it lives as long. */
GYRE_API const gyre_address *gyre_udp_address(const gyre_udp *udp);

/* The socket, for options such as SO_RCVBUF or a multicast group. Do not read or close it, nor
 * turn on its error queue. */
GYRE_API int gyre_udp_fd(const gyre_udp *udp);

/* The loop that the socket is on. */
GYRE_API gyre_loop *gyre_udp_loop(const gyre_udp *udp);
GYRE_API void *gyre_udp_context(const gyre_udp *udp);

GYRE_END_DECLS

#endif
