/* What a connection runs over, and the system calls that differ by it. None waits or raises
 * SIGPIPE, and errors are negative errnos. */
#ifndef GYRE_IO_TRANSPORT_TRANSPORT_H
#define GYRE_IO_TRANSPORT_TRANSPORT_H

#include <gyre/base.h>
#include <sys/uio.h>

enum gyre__transport {
    GYRE__TCP,
    GYRE__UNIX,
    GYRE__PIPE, /* or a terminal: no socket, so the backend only says when it is ready */
};

/* With `more`, TCP holds a partial segment back for what the caller sends next. */
ssize_t gyre__transport_send(int fd, enum gyre__transport transport, const struct iovec *pieces,
                             size_t count, bool more);

/* -ENODATA: the file ends before `offset`. */
ssize_t gyre__transport_send_file(int fd, int file, uint64_t offset, size_t len);

/* `from` is a pipe. */
ssize_t gyre__transport_splice(int to, int from, size_t len);

/* The error that polling has reported, or 0 if that is stale. */
int gyre__transport_error(int fd, enum gyre__transport transport);

/* Closes `fd` so that the peer sees a reset, where there is such a thing, or else EOF. */
void gyre__transport_close(int fd, enum gyre__transport transport, bool resets);

#endif
