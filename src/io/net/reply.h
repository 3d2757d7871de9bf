/* Answering a datagram from the address that was asked. Left to itself, a socket on every interface
 * sends from whichever address the route suggests, and a connected client drops the answer.
 *
 * The address that was asked travels in the peer's gyre_address, as its `arrival`. So a reply may
 * come at any later time, and the socket keeps no table that a crowd could fill. */
#ifndef GYRE_IO_NET_REPLY_H
#define GYRE_IO_NET_REPLY_H

#include <gyre/address.h>

/* Room for a datagram's control messages, with those that the user has turned on. */
struct gyre__control {
    _Alignas(struct cmsghdr) unsigned char bytes[256];
};

/* If the socket is bound to every interface, has the kernel tell where each datagram was sent.
 * Returns whether it will. */
bool gyre__reply_enable(int fd, const gyre_address *bound);

/* Notes in `peer` what the control messages of its datagram say. */
void gyre__reply_note(gyre_address *peer, struct msghdr *received, const gyre_address *bound);

/* Gives `message` the control message that picks its source, if `to` has a note that is meant for
 * it and for the port of `bound`. */
void gyre__reply_pick_source(struct msghdr *message, struct gyre__control *control,
                             const gyre_address *to, const gyre_address *bound);

#endif
