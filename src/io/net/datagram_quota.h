/* How many datagrams a socket may take in one turn. A lone socket takes many, which saves waits;
 * the sockets of a crowd take few each, which keeps the turn short. */
#ifndef GYRE_IO_NET_DATAGRAM_QUOTA_H
#define GYRE_IO_NET_DATAGRAM_QUOTA_H

#include <gyre/base.h>

enum {
    GYRE__LARGEST_DATAGRAM_QUOTA = 64,
    GYRE__DATAGRAMS_PER_TURN = 1024, /* divided among the ready sockets, but at least one each */
};

/* Comes before the first gyre__datagram_quota; harmless if repeated. -ENOMEM, -ECANCELED. */
int gyre__datagram_quota_prepare(gyre_loop *loop);

/* Call it once for each socket that is ready. */
size_t gyre__datagram_quota(gyre_loop *loop);

#endif
