/* The seam between the loop and the kernel.
 *
 * A backend moves bytes and reports events. What a turn takes in, and from whom, is decided above
 * it, in loop/intake.c, and reaches it as `limits` and as each handle's `traffic`.
 *
 * The kernel never holds a pointer to a handle or to its output beyond the next submission, so a
 * handle can be freed as soon as it is forgotten, with no wait for cancellations.
 *
 * Apart from `close`, and `update` on a fresh backend, these run only inside a turn: an io_uring
 * takes submissions from the loop's thread alone. */
#ifndef GYRE_LOOP_BACKEND_BACKEND_H
#define GYRE_LOOP_BACKEND_BACKEND_H

#include "base/id_table.h"
#include "loop/backend/handle.h"

#include <gyre/loop.h>
#include <sys/uio.h>

enum {
    GYRE__MAX_SEND_PIECES = 128
};

/* For a backend that takes input out of the sockets before it reports it. The loop may change them
 * at any time, and they hold from the next wait on. */
struct gyre__input_limits {
    size_t events, bytes; /* a wait stops collecting once it has this many of either */
    size_t read_quota;    /* the most to receive from one handle unasked */
};

enum gyre__event_kind {
    GYRE__EVENT_NONE,     /* a request has ended with nothing to tell */
    GYRE__EVENT_RECEIVED, /* the backend has made a receive */
    GYRE__EVENT_INPUT,    /* there may be input, which is the loop's to read */
    GYRE__EVENT_CLIENTS,  /* there may be clients, which are the loop's to accept */
    GYRE__EVENT_READY,
};

struct gyre__event {
    enum gyre__event_kind kind;
    struct gyre__handle *handle; /* NULL if it has gone; the kind is then NONE */
    unsigned readiness;          /* READY */

    /* RECEIVED. The bytes are valid until the next call of `next`, `wait` or `submit`. */
    const unsigned char *bytes;
    ssize_t result;
    bool socket_has_more; /* not every kind of socket says so */
    bool continues;       /* the next event is the same receive's, and has to be taken now */
};

struct gyre__backend {
    const struct gyre__backend_ops *ops;
    const struct gyre__id_table *handles;
    int fd; /* with the `embedded` option, readable while there are completions */
    struct gyre__input_limits limits;
};

struct gyre__backend_ops {
    /* Comes first, on the thread that is going to take the turns. An error is fatal. */
    int (*start)(struct gyre__backend *backend);

    /* Acts on a change of handle->wanted or ->quota_spent, and asks for the handle's next event
     * once the last has been served. After an error the handle gets no events. */
    int (*update)(struct gyre__backend *backend, struct gyre__handle *handle);

    /* Sends what the socket takes without waiting. `sent` follows exactly once, with -EAGAIN if
     * that was nothing. One send at a time; `pieces` is copied, the bytes are not. With `may_batch`
     * the send can be put off until the next wait or submit. */
    void (*send)(struct gyre__backend *backend, struct gyre__handle *handle,
                 const struct iovec *pieces, size_t count, bool may_batch);

    /* Follows a last `update` to no wishes. Afterwards the descriptor may be closed and the bytes
     * of a send freed. */
    void (*forget)(struct gyre__backend *backend, struct gyre__handle *handle);

    /* Whether input has left the handle's socket without having been reported yet. */
    bool (*holds_input)(struct gyre__backend *backend, const struct gyre__handle *handle);

    /* Whether there is something to report without waiting. */
    bool (*busy)(struct gyre__backend *backend);

    /* Submits, waits up to `timeout` for events, and delivers the results of all sends. An error is
     * fatal. */
    int (*wait)(struct gyre__backend *backend, gyre_ns timeout);

    /* Takes the oldest event that was there when the last wait ended. False if none is left. */
    bool (*next)(struct gyre__event *out, struct gyre__backend *backend);

    /* Hands everything queued to the kernel, and delivers the results of all sends. An error is
     * fatal. */
    int (*submit)(struct gyre__backend *backend);

    /* Any thread. Delivers outstanding `sent` results, has the kernel let go of every descriptor,
     * and frees the backend. */
    void (*close)(struct gyre__backend *backend);
};

/* A send that makes the system call itself. */
void gyre__send_directly(struct gyre__handle *handle, const struct iovec *pieces, size_t count);

/* `options` has its defaults filled in. The caller sets `limits` before it uses the backend. */
int gyre__uring_open(struct gyre__backend **out, const struct gyre__id_table *handles,
                     const gyre_loop_options *options);
int gyre__epoll_open(struct gyre__backend **out, const struct gyre__id_table *handles);

#endif
