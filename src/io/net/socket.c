#include "io/net/socket.h"
#include "base/fd.h"
#include "base/ns.h"
#include "io/net/address.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's own take over two hours, and most NATs forget a connection far sooner. */
enum {
    KEEP_ALIVE_IDLE_SECONDS = 300,
    KEEP_ALIVE_INTERVAL_SECONDS = 30,
    KEEP_ALIVE_PROBES = 5,
};

int gyre__socket_open(int family, int type) {
    return gyre__fd_made(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

int gyre__socket_set(int fd, int level, int option, int value) {
    return setsockopt(fd, level, option, &value, sizeof value) < 0 ? -errno : 0;
}

/* For options that are never negative. */
static int get_option(int fd, int level, int option) {
    int value;
    socklen_t length = sizeof value;
    return getsockopt(fd, level, option, &value, &length) < 0 ? -errno : value;
}

void gyre__socket_set_tcp_defaults(int fd) {
    (void)gyre__socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    (void)gyre__socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEP_ALIVE_IDLE_SECONDS);
    (void)gyre__socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEP_ALIVE_INTERVAL_SECONDS);
    (void)gyre__socket_set(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEP_ALIVE_PROBES);
    (void)gyre__socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

void gyre__socket_add_tcp_defaults(int fd) {
    if (get_option(fd, SOL_SOCKET, SO_KEEPALIVE) > 0) {
        (void)gyre__socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    } else {
        gyre__socket_set_tcp_defaults(fd);
    }
}

int gyre__socket_inspect_stream(gyre_address *local, int fd) {
    int error = gyre__socket_local_address(local, fd);
    if (error < 0) {
        return error;
    }
    int family = gyre__address_family(local);
    bool known = family == AF_INET || family == AF_INET6 || family == AF_UNIX;
    return known && get_option(fd, SOL_SOCKET, SO_TYPE) == SOCK_STREAM ? 0 : -EPROTOTYPE;
}

bool gyre__socket_is_listening(int fd) {
    return get_option(fd, SOL_SOCKET, SO_ACCEPTCONN) > 0;
}

void gyre__socket_take_over(int fd) {
    (void)fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
    (void)fcntl(fd, F_SETFD, FD_CLOEXEC);
}

void gyre__socket_push(int fd) {
    if (get_option(fd, IPPROTO_TCP, TCP_CORK) == 0) {
        (void)gyre__socket_set(fd, IPPROTO_TCP, TCP_CORK, 0);
    }
}

int gyre__socket_local_address(gyre_address *out, int fd) {
    gyre_address address = {.length = sizeof address.storage};
    if (getsockname(fd, (struct sockaddr *)&address.storage, &address.length) < 0) {
        return -errno;
    }
    *out = address;
    return 0;
}

int gyre__socket_peer_address(gyre_address *out, int fd) {
    gyre_address address = {.length = sizeof address.storage};
    if (getpeername(fd, (struct sockaddr *)&address.storage, &address.length) < 0) {
        /* SO_PEERNAME survives a reset, but wants the exact length: that of our own address. */
        int error = gyre__socket_local_address(&address, fd);
        if (error < 0) {
            return error;
        }
        if (getsockopt(fd, SOL_SOCKET, SO_PEERNAME, &address.storage, &address.length) < 0) {
            return -errno;
        }
    }
    *out = address;
    return 0;
}

int gyre__socket_error(int fd) {
    int error = get_option(fd, SOL_SOCKET, SO_ERROR);
    return error > 0 ? -error : error;
}

bool gyre__socket_has_input(int fd) {
    struct pollfd probe = {.fd = fd, .events = POLLIN};
    return poll(&probe, 1, 0) != 0;
}

static uint32_t queue_size(int fd, unsigned short request) {
    int size = 0;
    return ioctl(fd, request, &size) < 0 ? 0 : (uint32_t)size;
}

uint32_t gyre__socket_unread(int fd) {
    return queue_size(fd, SIOCINQ);
}

uint32_t gyre__socket_unacknowledged(int fd) {
    return queue_size(fd, SIOCOUTQ);
}

uint32_t gyre__socket_untransmitted(int fd) {
    return queue_size(fd, SIOCOUTQNSD);
}

gyre_ns gyre__socket_since_transmission(int fd) {
    struct tcp_info info;
    socklen_t length = sizeof info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) < 0) {
        return GYRE_NEVER;
    }
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return gyre__ns_max(GYRE_MS(info.tcpi_last_data_sent) - tick.tv_nsec, 0);
}

/* Closing with unread input would turn the peer's EOF into a reset. */
void gyre__socket_close_with_fin(int fd, bool is_tcp) {
    (void)shutdown(fd, is_tcp ? SHUT_WR : SHUT_RDWR);
    if (is_tcp) {
        /* MSG_TRUNC drops input uncopied; checkers that wrap recv object, hence the raw call. */
        (void)syscall(SYS_recvfrom, fd, NULL, (size_t)INT_MAX, MSG_TRUNC | MSG_DONTWAIT, NULL,
                      NULL);
    } else {
        char unread[16 * 1024]; /* after the shutdown no more can come */
        while (recv(fd, unread, sizeof unread, MSG_DONTWAIT) > 0) {
        }
    }
    close(fd);
}

void gyre__socket_close_with_reset(int fd, bool is_tcp) {
    if (is_tcp) {
        const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
        (void)connect(fd, &nowhere, sizeof nowhere);
    } else {
        (void)shutdown(fd, SHUT_RDWR);
    }
    close(fd);
}
