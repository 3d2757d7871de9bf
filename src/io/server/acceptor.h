/* An acceptor takes one listener's clients from one socket. Its listener settles and frees it. */
#ifndef GYRE_IO_SERVER_ACCEPTOR_H
#define GYRE_IO_SERVER_ACCEPTOR_H

#include "io/server/fd_reserve.h"
#include "io/server/listen_socket.h"
#include "io/server/members.h"
#include "loop/loop.h"

enum gyre__acceptor_state {
    GYRE__ACCEPTOR_SERVING,    /* takes clients as the backend reports them */
    GYRE__ACCEPTOR_COLLECTING, /* empties the backlog, for a drain */
    GYRE__ACCEPTOR_LEAVING,    /* takes no more from the socket */
};

struct gyre__acceptor {
    struct gyre__handle handle;
    struct gyre__acceptor *next;
    gyre_loop *loop;
    struct gyre__members *members;
    struct gyre__listen_socket *sock; /* NULL once it has let go */
    enum gyre__acceptor_state state;
    bool is_tcp;
    bool outwaits_ring;    /* see ring_may_hold_socket */
    uint64_t withdrawn_in; /* the turn */
    struct gyre__fd_headroom headroom;
    uint64_t admitted;
    uint32_t early_clients;
    uint32_t allowance; /* of clients to collect */

    /* Accepted by gyre__acceptor_drain, and not admitted yet. */
    int *queue;
    size_t queue_start, queue_end;
};

/* `type` has `accept` and `accepted` alone. It takes a reference to the socket. -ENOMEM,
 * -ECANCELED.
 */
int gyre__acceptor_new(struct gyre__acceptor **out, gyre_loop *loop,
                       const struct gyre__handle_type *type, struct gyre__members *members,
                       struct gyre__listen_socket *sock);

/* Inside a turn or the teardown, unless it has never been settled. */
void gyre__acceptor_free(struct gyre__acceptor *acceptor);

/* For the type's `accept`. */
int gyre__acceptor_accept(struct gyre__handle *handle);

/* Makes a connection of an accepted socket, or resets it. */
int gyre__acceptor_admit(struct gyre__acceptor *acceptor, int fd);

/* These two end the serving, and run no callback. After the first, the clients in the backlog are
 * still to be admitted, unless they are a successor's. The second gives up on them. */
void gyre__acceptor_drain(struct gyre__acceptor *acceptor);
void gyre__acceptor_stop(struct gyre__acceptor *acceptor);

/* For one that is no longer serving, inside a turn. The first runs no callback, and lets go of the
 * socket if it can. The second also admits a batch of clients; it returns 0 once the acceptor can
 * be freed, 1 if it has to be called again, or the error that holds it up. */
void gyre__acceptor_withdraw(struct gyre__acceptor *acceptor);
int gyre__acceptor_wind_down(struct gyre__acceptor *acceptor);

/* For one whose loop has closed its backend: lets go of the socket, and leaves it open. */
void gyre__acceptor_abandon(struct gyre__acceptor *acceptor);

#endif
