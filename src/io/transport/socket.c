/* TCP and Unix stream sockets. */
#include "io/net/socket.h"
#include "io/transport/sigpipe.h"
#include "io/transport/transport.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

static ssize_t or_errno(ssize_t result) {
    return result < 0 ? -errno : result;
}

static ssize_t receive(int fd, void *to, size_t len) {
    return or_errno(recv(fd, to, len, MSG_DONTWAIT));
}

static ssize_t splice_in(int fd, int pipe, size_t len) {
    return or_errno(splice(fd, NULL, pipe, NULL, len, SPLICE_F_NONBLOCK));
}

static void end_input(int fd) {
    (void)shutdown(fd, SHUT_RD);
}

static ssize_t send_pieces(int fd, const struct iovec *pieces, size_t count, bool more) {
    struct msghdr message = {.msg_iov = (struct iovec *)pieces};
    message.msg_iovlen = (__typeof__(message.msg_iovlen))count; /* an int on musl */
    return or_errno(sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL | (more ? MSG_MORE : 0)));
}

/* This fails only after a reset, which is for the receive or the poll to report. */
static void end_output(int fd) {
    (void)shutdown(fd, SHUT_WR);
}

static void close_socket(int fd, enum gyre__parting parting, bool is_tcp) {
    if (parting == GYRE__PART_SPENT) {
        close(fd);
    } else if (parting == GYRE__PART_EOF) {
        gyre__socket_close_with_fin(fd, is_tcp);
    } else {
        gyre__socket_close_with_reset(fd, is_tcp);
    }
}

void gyre__transport_poll(struct pollfd *probes, size_t count) {
    if (poll(probes, count, 0) < 0) {
        for (size_t i = 0; i < count; i++) {
            probes[i].revents = probes[i].events;
        }
    }
}

/* ---- TCP ---- */

static void limit_unsent_tcp(int fd, uint32_t most) {
    (void)gyre__socket_set(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, (int)most);
}

static void close_tcp(int fd, enum gyre__parting parting) {
    close_socket(fd, parting, true);
}

const struct gyre__transport gyre__tcp_transport = {
    .is_socket = true,
    .can_reset = true,
    .read = receive,
    .splice_in = splice_in,
    .has_input = gyre__socket_has_input,
    .unread = gyre__socket_unread,
    .end_input = end_input,
    .send = send_pieces,
    .send_file = gyre__quiet_sendfile,
    .splice_out = gyre__quiet_splice,
    .push = gyre__socket_push,
    .end_output = end_output,
    .limit_unsent = limit_unsent_tcp,
    .undelivered = gyre__socket_unacknowledged,
    .untransmitted = gyre__socket_untransmitted,
    .since_transmission = gyre__socket_since_transmission,
    .take_error = gyre__socket_error,
    .local_address = gyre__socket_local_address,
    .peer_address = gyre__socket_peer_address,
    .close = close_tcp,
};

/* ---- Unix ---- */

static void close_unix(int fd, enum gyre__parting parting) {
    close_socket(fd, parting, false);
}

const struct gyre__transport gyre__unix_transport = {
    .is_socket = true,
    .read = receive,
    .splice_in = splice_in,
    .has_input = gyre__socket_has_input,
    .unread = gyre__socket_unread,
    .end_input = end_input,
    .send = send_pieces,
    .send_file = gyre__quiet_sendfile,
    .splice_out = gyre__quiet_splice,
    .end_output = end_output,
    .undelivered = gyre__socket_unacknowledged,
    .untransmitted = gyre__socket_unacknowledged,
    .take_error = gyre__socket_error,
    .local_address = gyre__socket_local_address,
    .peer_address = gyre__socket_peer_address,
    .close = close_unix,
};
