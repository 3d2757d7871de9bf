/* A transport is what a connection runs over: one table of functions for each kind of descriptor.
 * Apart from the backend's receives and sends, these are the only system calls that are made on a
 * connection's descriptor. None raises a signal, only `perform` waits, and errors are negative
 * errnos. One that is marked optional is NULL where there is nothing to do. */
#ifndef GYRE_IO_TRANSPORT_TRANSPORT_H
#define GYRE_IO_TRANSPORT_TRANSPORT_H

#include "io/transport/disk_request.h"

#include <gyre/address.h>
#include <poll.h>
#include <sys/uio.h>

enum gyre__transport_kind {
    GYRE__TCP,
    GYRE__UNIX,
    GYRE__PIPE, /* or a terminal */
    GYRE__FILE,
    GYRE__TRANSPORT_KINDS,
};

/* How a descriptor is closed. */
enum gyre__parting {
    GYRE__PART_SPENT, /* both sides have sent their EOF, so closing takes no precautions */
    GYRE__PART_EOF,
    GYRE__PART_RESET, /* where there is no such thing, the peer sees an EOF */
};

struct gyre__transport {
    /* The backend receives and sends for a socket, and for the rest only says when they are ready.
     * Only a socket lingers after a close. */
    bool is_socket;
    /* The kernel keeps output until the peer has acknowledged it, and a reset drops that. Other
     * transports hand output straight to the peer, and have no reset. */
    bool can_reset;

    /* Returns 0 at EOF, and -EAGAIN if there is nothing yet. */
    ssize_t (*read)(int fd, void *to, size_t len);
    /* As `read`, into a pipe. NULL unless it is a socket. */
    ssize_t (*splice_in)(int fd, int pipe, size_t len);
    /* Whether a read would return bytes or an ending, and how many bytes are waiting. */
    bool (*has_input)(int fd);
    uint32_t (*unread)(int fd);
    /* Makes the input end after what has arrived. Optional. */
    void (*end_input)(int fd);

    /* With `more`, a partial packet may wait for the next send, for `push` or for `end_output`. */
    ssize_t (*send)(int fd, const struct iovec *pieces, size_t count, bool more);
    /* -ENODATA: the file ends before `offset`. */
    ssize_t (*send_file)(int fd, int file, uint64_t offset, size_t len);
    ssize_t (*splice_out)(int fd, int pipe, size_t len);
    /* Optional, as are the next two. */
    void (*push)(int fd);
    /* Sends EOF, where that is possible without closing. */
    void (*end_output)(int fd);
    /* Has the kernel take about `most` bytes beyond those in flight; 0 is the system's default. */
    void (*limit_unsent)(int fd, uint32_t most);

    /* The output that the peer has not taken, and the part of it that has not even left. Both are
     * NULL unless it is a socket, and only exact if it can reset. */
    uint32_t (*undelivered)(int fd);
    uint32_t (*untransmitted)(int fd);
    /* How long ago output last left. NULL unless it can reset. */
    gyre_ns (*since_transmission)(int fd);

    /* The error that polling has reported, or 0 if that is stale. */
    int (*take_error)(int fd);
    int (*local_address)(gyre_address *out, int fd);
    int (*peer_address)(gyre_address *out, int fd);
    void (*close)(int fd, enum gyre__parting parting);

    /* NULL unless the descriptor waits for a disk. Then it cannot be polled, `read` gives only what
     * is cached, and this stands in for every call that sends or closes. For a worker thread. */
    void (*perform)(int fd, struct gyre__disk_request *request);
};

extern const struct gyre__transport gyre__tcp_transport;
extern const struct gyre__transport gyre__unix_transport;
extern const struct gyre__transport gyre__pipe_transport;
extern const struct gyre__transport gyre__file_transport;

/* Polls many descriptors in one call. If that fails, all seem to be ready. */
void gyre__transport_poll(struct pollfd *probes, size_t count);

static inline const struct gyre__transport *gyre__transport_of(enum gyre__transport_kind kind) {
    static const struct gyre__transport *const transports[GYRE__TRANSPORT_KINDS] = {
        [GYRE__TCP] = &gyre__tcp_transport,
        [GYRE__UNIX] = &gyre__unix_transport,
        [GYRE__PIPE] = &gyre__pipe_transport,
        [GYRE__FILE] = &gyre__file_transport,
    };
    return transports[kind];
}

#endif
