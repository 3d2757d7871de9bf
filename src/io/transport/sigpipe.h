/* The writing system calls that take no MSG_NOSIGNAL, made so that they raise no SIGPIPE. They fit
 * the functions of a transport. */
#ifndef GYRE_IO_TRANSPORT_SIGPIPE_H
#define GYRE_IO_TRANSPORT_SIGPIPE_H

#include <gyre/base.h>
#include <sys/uio.h>

ssize_t gyre__quiet_writev(int fd, const struct iovec *pieces, size_t count, bool more);
ssize_t gyre__quiet_sendfile(int fd, int file, uint64_t offset, size_t len);
ssize_t gyre__quiet_splice(int fd, int pipe, size_t len);

#endif
