/* Pipes and terminals. */
#include "io/net/socket.h"
#include "io/transport/sigpipe.h"
#include "io/transport/transport.h"

#include <errno.h>
#include <unistd.h>

/* A terminal says EIO where a pipe would give EOF. */
static ssize_t read_pipe(int fd, void *to, size_t len) {
    ssize_t result = read(fd, to, len);
    if (result < 0) {
        return errno == EIO ? 0 : -errno;
    }
    return result;
}

/* The only error that polling reports is that the reader has gone. */
static int take_error(int fd) {
    (void)fd;
    return -EPIPE;
}

static int no_address(gyre_address *out, int fd) {
    (void)out;
    (void)fd;
    return -ENOTSOCK;
}

static void close_pipe(int fd, enum gyre__parting parting) {
    (void)parting;
    close(fd);
}

const struct gyre__transport gyre__pipe_transport = {
    .read = read_pipe,
    .has_input = gyre__socket_has_input,
    .unread = gyre__socket_unread,
    .send = gyre__quiet_writev,
    .send_file = gyre__quiet_sendfile,
    .splice_out = gyre__quiet_splice,
    .take_error = take_error,
    .local_address = no_address,
    .peer_address = no_address,
    .close = close_pipe,
};
