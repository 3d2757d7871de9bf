/* A gate is one listening socket. It is counted, since the loops of a group and a hand-over may all
 * hold it, and it knows whether other processes do. */
#ifndef GYRE_IO_SERVER_GATE_H
#define GYRE_IO_SERVER_GATE_H

#include "io/net/bind.h"

#include <gyre/listener.h>
#include <stdatomic.h>

enum {
    GYRE__MOST_PASSED = 65536 /* sockets that a process can be started with */
};

enum gyre__gate_origin {
    GYRE__GATE_BOUND,     /* by this process */
    GYRE__GATE_INHERITED, /* by a predecessor, which has left it to us */
    GYRE__GATE_ADOPTED,   /* by somebody else, who may outlive us */
};

struct gyre__gate {
    atomic_size_t references;
    int fd;
    struct gyre__binding binding;
    enum gyre__gate_origin origin;
    bool owns_fd;
    uint32_t early_clients; /* were waiting before it got the TCP defaults */
    atomic_uint offers;     /* hand-overs under way */
    atomic_bool is_handed_over;
    char name[];
};

/* Zeroed, it is empty. It holds a reference to each. */
struct gyre__gates {
    struct gyre__gate **each;
    size_t count, capacity;
};

/* These three append, and after a failure may have appended some. `name` is for a hand-over. A
 * borrowed descriptor stays as it is, and the caller's, until gyre__gates_take. */
int gyre__gates_bind(struct gyre__gates *gates, const char *address,
                     const gyre_listen_options *options);
int gyre__gates_borrow(struct gyre__gates *gates, int fd, enum gyre__gate_origin origin,
                       const char *name, size_t name_len);
int gyre__gates_append(struct gyre__gates *gates, const struct gyre__gates *more);

/* Binds the address of each gate again, until there are `copies` of it. `address` is the text that
 * they were bound by. -EINVAL: a Unix address. */
int gyre__gates_multiply(struct gyre__gates *gates, size_t copies, const char *address,
                         const gyre_listen_options *options);

void gyre__gates_take(const struct gyre__gates *gates);

/* Whether a gate of this process has ever owned a descriptor with that number, if it is low enough
 * to have been passed. Any thread. */
bool gyre__gates_have_owned(int fd);

/* Releases those from `count` on. */
void gyre__gates_truncate(struct gyre__gates *gates, size_t count);

/* Any thread. The last release closes the socket, and removes a file that nobody listens on. */
struct gyre__gate *gyre__gate_retain(struct gyre__gate *gate);
void gyre__gate_release(struct gyre__gate *gate);

bool gyre__gate_is_tcp(const struct gyre__gate *gate);

/* Whether no other process accepts from it. Such a gate serves one listener. */
bool gyre__gate_is_private(const struct gyre__gate *gate);

/* Whether another process is sure to serve the clients that we leave in its backlog. */
bool gyre__gate_has_successor(const struct gyre__gate *gate);

/* Both do nothing unless the gate is private. The first keeps newcomers out of the backlog. The
 * second also resets those who are in it, and frees the port. */
void gyre__gate_bar(struct gyre__gate *gate);
void gyre__gate_shut(struct gyre__gate *gate);

#endif
