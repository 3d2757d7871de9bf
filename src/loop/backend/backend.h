/* The seam between the loop and the kernel.
 *
 * Handles state what they want and the backend reports completions. The kernel never holds a
 * pointer to a handle or to its output beyond the next submission, so a handle can be freed as
 * soon as it is forgotten, with no wait for cancellations.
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

struct gyre__backend {
    const struct gyre__backend_ops *ops;
    const struct gyre__id_table *handles;
    int fd;             /* with the `embedded` option, readable while there are completions */
    uint64_t transfers; /* goes up when bytes may have moved, before `received` or `sent` says so */
};

struct gyre__backend_ops {
    /* Comes first, on the thread that is going to take the turns. An error is fatal. */
    int (*start)(struct gyre__backend *backend);

    /* Acts on a change of handle->wanted or ->quota_spent. After an error the handle gets no
     * events. */
    int (*update)(struct gyre__backend *backend, struct gyre__handle *handle);

    /* Sends what the socket takes without waiting. `sent` follows exactly once, with -EAGAIN if
     * that was nothing. One send at a time; `pieces` is copied, the bytes are not. */
    void (*send)(struct gyre__backend *backend, struct gyre__handle *handle,
                 const struct iovec *pieces, size_t count);

    /* Follows a last `update` to no wishes. Afterwards the descriptor may be closed and the bytes
     * of a send freed. */
    void (*forget)(struct gyre__backend *backend, struct gyre__handle *handle);

    /* Whether input has left the handle's socket without having been dispatched yet. */
    bool (*holds_input)(struct gyre__backend *backend, const struct gyre__handle *handle);

    /* Whether a receive is under way, or has yet to be dispatched. */
    bool (*receives)(const struct gyre__handle *handle);

    /* `most` is positive, and no more than gyre__read_quota. */
    void (*limit_share)(struct gyre__backend *backend, size_t most);

    /* Charges to the batch what a handle has read for itself, in `ready`. */
    void (*count_input)(struct gyre__backend *backend, size_t len);

    /* Whether there is something to dispatch without waiting. */
    bool (*busy)(struct gyre__backend *backend);

    /* Submits, waits up to `timeout` for completions, and delivers the results of all sends. An
     * error is fatal. */
    int (*wait)(struct gyre__backend *backend, gyre_ns timeout);

    /* Delivers one batch of what `wait` found, oldest first, and returns its size. */
    size_t (*dispatch)(struct gyre__backend *backend);

    /* Hands everything queued to the kernel, and delivers the results of all sends. An error is
     * fatal. */
    int (*submit)(struct gyre__backend *backend);

    /* Any thread. Delivers outstanding `sent` results, has the kernel let go of every descriptor,
     * and frees the backend. */
    void (*close)(struct gyre__backend *backend);
};

/* A `send` that makes the system call itself. */
void gyre__send_directly(struct gyre__backend *backend, struct gyre__handle *handle,
                         const struct iovec *pieces, size_t count);

/* `options` has its defaults filled in. */
int gyre__uring_open(struct gyre__backend **out, const struct gyre__id_table *handles,
                     const gyre_loop_options *options);
int gyre__epoll_open(struct gyre__backend **out, const struct gyre__id_table *handles,
                     const gyre_loop_options *options);

#endif
