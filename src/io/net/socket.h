/* The system calls on sockets that never wait, and so need no backend. Errors are negative errnos;
 * a call without a result is one whose failure would leave nothing better to do. */
#ifndef GYRE_IO_NET_SOCKET_H
#define GYRE_IO_NET_SOCKET_H

#include <gyre/address.h>

/* A non-blocking, close-on-exec socket. */
int gyre__socket_open(int family, int type);

int gyre__socket_set(int fd, int level, int option, int value);

/* TCP_NODELAY and a keep-alive. Accepted sockets inherit them from their listener. */
void gyre__socket_set_tcp_defaults(int fd);

/* The same for a caller's socket, which keeps any keep-alive of its own. */
void gyre__socket_add_tcp_defaults(int fd);

/* Checks that a caller's descriptor is a TCP or Unix stream socket, and gives its address. */
int gyre__socket_inspect_stream(gyre_address *local, int fd);
bool gyre__socket_is_listening(int fd);

/* Makes a caller's descriptor non-blocking and close-on-exec. */
void gyre__socket_take_over(int fd);

/* Sends what MSG_MORE has held back, unless the user has corked the socket. */
void gyre__socket_push(int fd);

int gyre__socket_local_address(gyre_address *out, int fd);

/* Also after the peer has reset the connection. */
int gyre__socket_peer_address(gyre_address *out, int fd);

/* Takes the pending error, or returns 0. */
int gyre__socket_error(int fd);

/* Whether a receive would return something: bytes, EOF or an error. */
bool gyre__socket_has_input(int fd);

/* Input that is waiting in the kernel. */
uint32_t gyre__socket_unread(int fd);

/* Output that the peer has not acknowledged (TCP) or read (Unix, where overhead counts too). */
uint32_t gyre__socket_unacknowledged(int fd);

/* TCP output that has not even been transmitted. */
uint32_t gyre__socket_untransmitted(int fd);

/* TCP last transmitted data this long ago, or up to two ticks of the kernel's clock longer. */
gyre_ns gyre__socket_since_transmission(int fd);

/* These two close `fd`, and the peer sees the end at once even if a ring or a forked child still
 * holds the socket. The first lets the kernel deliver what it has; the second drops that. */
void gyre__socket_close_with_fin(int fd, bool is_tcp);
void gyre__socket_close_with_reset(int fd, bool is_tcp);

#endif
