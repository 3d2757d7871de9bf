/* One listening socket. It is reference-counted, since the loops of a group and a hand-over may all
 * hold it, and it knows whether other processes do. */
#ifndef GYRE_IO_SERVER_LISTEN_SOCKET_H
#define GYRE_IO_SERVER_LISTEN_SOCKET_H

#include "io/net/bind.h"

#include <gyre/listener.h>
#include <stdatomic.h>

enum {
    GYRE__MOST_PASSED = 65536 /* sockets that a process can be started with */
};

enum gyre__listen_socket_origin {
    GYRE__SOCKET_BOUND,     /* by this process */
    GYRE__SOCKET_INHERITED, /* by a predecessor, which has left it to us */
    GYRE__SOCKET_ADOPTED,   /* by somebody else, who may outlive us */
};

struct gyre__listen_socket {
    atomic_size_t references;
    int fd;
    struct gyre__binding binding;
    enum gyre__listen_socket_origin origin;
    bool owns_fd;
    uint32_t early_clients; /* were waiting before it got the TCP defaults */
    atomic_uint offers;     /* hand-overs under way */
    atomic_bool is_handed_over;
    char name[];
};

/* Zeroed, it is empty. It holds a reference to each. */
struct gyre__listen_sockets {
    struct gyre__listen_socket **each;
    size_t count, capacity;
};

/* These three append, and after a failure may have appended some. `name` is for a hand-over. A
 * borrowed descriptor stays as it is, and the caller's, until gyre__listen_sockets_take. */
int gyre__listen_sockets_bind(struct gyre__listen_sockets *sockets, const char *address,
                              const gyre_listen_options *options);
int gyre__listen_sockets_borrow(struct gyre__listen_sockets *sockets, int fd,
                                enum gyre__listen_socket_origin origin, const char *name,
                                size_t name_len);
int gyre__listen_sockets_append(struct gyre__listen_sockets *sockets,
                                const struct gyre__listen_sockets *more);

/* Binds the address of each socket again, until there are `copies` of it. `address` is the text
 * that they were bound by. -EINVAL: a Unix address. */
int gyre__listen_sockets_multiply(struct gyre__listen_sockets *sockets, size_t copies,
                                  const char *address, const gyre_listen_options *options);

void gyre__listen_sockets_take(const struct gyre__listen_sockets *sockets);

/* Whether a socket of this process has ever owned a descriptor with that number, if it is low
 * enough to have been passed. Any thread. */
bool gyre__listen_sockets_have_owned(int fd);

/* Releases those from `count` on. */
void gyre__listen_sockets_truncate(struct gyre__listen_sockets *sockets, size_t count);

/* Any thread. The last release closes the socket, and removes a file that nobody listens on. */
struct gyre__listen_socket *gyre__listen_socket_retain(struct gyre__listen_socket *sock);
void gyre__listen_socket_release(struct gyre__listen_socket *sock);

bool gyre__listen_socket_is_tcp(const struct gyre__listen_socket *sock);

/* Whether no other process accepts from it. Such a socket serves one listener. */
bool gyre__listen_socket_is_private(const struct gyre__listen_socket *sock);

/* Whether another process is sure to serve the clients that we leave in its backlog. */
bool gyre__listen_socket_has_successor(const struct gyre__listen_socket *sock);

/* Both do nothing unless the socket is private. The first keeps newcomers out of the backlog. The
 * second also resets those who are in it, and frees the port. */
void gyre__listen_socket_refuse_newcomers(struct gyre__listen_socket *sock);
void gyre__listen_socket_shut(struct gyre__listen_socket *sock);

#endif
