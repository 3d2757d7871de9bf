/* A loop's datagram sockets, which it watches through one epoll set. So closing one frees its
 * address at once, and a turn knows how many are ready before it serves the first. */
#ifndef GYRE_IO_NET_UDP_SET_H
#define GYRE_IO_NET_UDP_SET_H

#include "loop/loop.h"

/* A lone socket takes many datagrams in a turn, which saves waits. The sockets of a crowd take few
 * each, which keeps the turn short. */
enum {
    GYRE__LARGEST_DATAGRAM_QUOTA = 64,
    GYRE__DATAGRAMS_PER_TURN = 1024,
};

/* Serves the socket whose handle has `id`, if that still exists. `bits` are for gyre__readiness. */
typedef void gyre__udp_serve_fn(gyre_loop *loop, uint64_t id, unsigned bits, size_t quota);

struct gyre__udp_set {
    struct gyre__handle handle; /* of the epoll set */
    gyre_loop *loop;
    gyre__udp_serve_fn *serve;
    gyre_timer reminder;
};

/* Made on first use, and freed with the loop. -ENOMEM, -ECANCELED, -EMFILE, -ENFILE. */
int gyre__udp_set_get(struct gyre__udp_set **out, gyre_loop *loop, gyre__udp_serve_fn *serve);

#endif
