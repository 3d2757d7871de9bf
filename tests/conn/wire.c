#include "conn/wire.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    PERIOD = 65521 /* a prime, so that no lost or repeated buffer goes unnoticed */
};

const unsigned char *stream_at(size_t offset) {
    static unsigned char stream[PERIOD + MIB];
    static bool filled;
    if (!filled) {
        filled = true;
        uint64_t random = 0;
        for (size_t i = 0; i < sizeof stream; i++) {
            stream[i] = i < PERIOD ? (unsigned char)random_next(&random) : stream[i - PERIOD];
        }
    }
    return stream + offset % PERIOD;
}

bool is_stream(const void *bytes, size_t len, size_t offset) {
    for (size_t at = 0; at < len; at += MIB) {
        if (memcmp((const char *)bytes + at, stream_at(offset + at), lesser(len - at, MIB)) != 0) {
            return false;
        }
    }
    return true;
}

int bound_socket(gyre_address *address, enum transport transport) {
    int fd = socket(transport == TCP ? AF_INET : AF_UNIX, SOCK_STREAM, 0);
    require(fd >= 0);
    if (transport == TCP) {
        struct sockaddr_in any_port = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        require_ok(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
        require_ok(bind(fd, (struct sockaddr *)&any_port, sizeof any_port));
    } else {
        require_ok(bind(fd, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)));
    }
    *address = (gyre_address){.length = sizeof address->storage};
    require_ok(getsockname(fd, (struct sockaddr *)&address->storage, &address->length));
    return fd;
}

void connect_socket(int fd, const gyre_address *address) {
    while (connect(fd, (const struct sockaddr *)&address->storage, address->length) < 0) {
        require(errno == EINTR);
    }
}

void socket_pair(int ends[2], enum transport transport) {
    if (transport == UNIX) {
        require_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
        return;
    }
    gyre_address address;
    int door = bound_socket(&address, TCP);
    /* Left to tune itself, the buffer can swallow a whole reply, and a slow reader looks done. */
    require_ok(setsockopt(door, SOL_SOCKET, SO_RCVBUF, &(int){128 * 1024}, sizeof(int)));
    require_ok(listen(door, 1));
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    connect_socket(ends[0], &address);
    ends[1] = accept(door, NULL, NULL);
    require(ends[1] >= 0);
    close(door);
}

/* The byte count of a call, after noting its error. */
static size_t outcome(struct peer *peer, ssize_t result) {
    if (result < 0 && errno != EAGAIN && peer->error == 0) {
        peer->error = errno;
    }
    return result < 0 ? 0 : (size_t)result;
}

size_t peer_send(struct peer *peer, size_t max) {
    size_t len = outcome(
        peer, send(peer->fd, stream_at(peer->sent), lesser(max, MIB), MSG_DONTWAIT | MSG_NOSIGNAL));
    peer->sent += len;
    return len;
}

size_t peer_receive(struct peer *peer, size_t max) {
    static unsigned char bytes[256 * KIB];
    size_t total = 0;
    for (size_t len = 1; total < max && len > 0; total += len) {
        ssize_t result = recv(peer->fd, bytes, lesser(max - total, sizeof bytes), MSG_DONTWAIT);
        peer->saw_eof |= result == 0 && peer->error == 0;
        len = outcome(peer, result);
        require(is_stream(bytes, len, peer->received));
        peer->received += len;
    }
    return total;
}

bool peer_reaches_end(struct peer *peer) {
    peer_receive(peer, SIZE_MAX);
    return peer->saw_eof || peer->error != 0;
}

void peer_shutdown(const struct peer *peer) {
    require(shutdown(peer->fd, SHUT_WR) == 0 || errno == ENOTCONN);
}

void peer_close(struct peer *peer) {
    if (peer->fd >= 0) {
        require_ok(close(peer->fd));
        peer->fd = -1;
    }
}

void peer_reset(struct peer *peer) {
    const struct linger at_once = {.l_onoff = 1};
    require_ok(setsockopt(peer->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once));
    peer_close(peer);
}
