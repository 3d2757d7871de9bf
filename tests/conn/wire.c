#include "conn/wire.h"

#include <errno.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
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

int open_stream_file(void) {
    int fd = memfd_create("stream", MFD_CLOEXEC);
    require(fd >= 0 && write(fd, stream_at(0), PERIOD + MIB) == PERIOD + MIB);
    return fd;
}

size_t stream_file_offset(size_t offset) {
    return offset % PERIOD;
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

/* ---- The peer ---- */

const struct codec *codec;

/* The byte count of a call, after noting its error. */
static size_t outcome(struct peer *peer, ssize_t result) {
    if (result < 0 && errno != EAGAIN && peer->error == 0) {
        peer->error = errno;
    }
    return result < 0 ? 0 : (size_t)result;
}

static size_t send_some(struct peer *peer, const void *bytes, size_t len) {
    size_t sent = outcome(peer, send(peer->fd, bytes, len, MSG_DONTWAIT | MSG_NOSIGNAL));
    peer->wire_sent += sent;
    return sent;
}

/* Frames begin only while half of the socket's buffer is free, so none is ever left half sent. */
static bool has_room(const struct peer *peer) {
    int queued = 0;
    int size = 0;
    require_ok(ioctl(peer->fd, SIOCOUTQ, &queued));
    require_ok(getsockopt(peer->fd, SOL_SOCKET, SO_SNDBUF, &size, &(socklen_t){sizeof size}));
    return queued < size / 2;
}

void peer_put(struct peer *peer, const void *bytes, size_t len) {
    require(send_some(peer, bytes, len) == len || peer->error != 0);
}

void peer_take(struct peer *peer, const void *bytes, size_t len) {
    require(is_stream(bytes, len, peer->received + peer->undelivered));
    peer->undelivered += len;
}

/* Returns whether anything came. */
static bool receive_some(struct peer *peer, size_t max) {
    static unsigned char bytes[256 * KIB];
    ssize_t result = recv(peer->fd, bytes, lesser(max, sizeof bytes), MSG_DONTWAIT);
    peer->saw_eof |= result == 0 && peer->error == 0;
    size_t len = outcome(peer, result);
    if (len > 0 && codec) {
        codec->decode(peer, bytes, len);
    } else if (len > 0) {
        peer_take(peer, bytes, len);
    }
    return len > 0;
}

bool peer_shakes_hands(struct peer *peer) {
    if (codec && !peer->coder) {
        codec->open(peer);
    }
    while (codec && !peer->is_ready && receive_some(peer, KIB)) {
    }
    return !codec || peer->is_ready;
}

static size_t send_frames(struct peer *peer, size_t max) {
    size_t total = 0;
    while (total < max && has_room(peer)) {
        size_t len = lesser(max - total, MAX_FRAME);
        uint64_t before = peer->wire_sent;
        codec->encode(peer, stream_at(peer->sent + total), len);
        if (peer->wire_sent - before < len) {
            break;
        }
        total += len;
    }
    return total;
}

size_t peer_send(struct peer *peer, size_t max) {
    size_t len = 0;
    if (!codec) {
        len = send_some(peer, stream_at(peer->sent), lesser(max, MIB));
    } else if (peer_shakes_hands(peer) && peer->error == 0) {
        len = send_frames(peer, lesser(max, MIB));
    }
    peer->sent += len;
    return len;
}

size_t peer_receive(struct peer *peer, size_t max) {
    if (peer_shakes_hands(peer)) {
        while (peer->undelivered < max && receive_some(peer, max - peer->undelivered)) {
        }
    }
    size_t len = lesser(peer->undelivered, max);
    peer->undelivered -= len;
    peer->received += len;
    return len;
}

bool peer_reaches_end(struct peer *peer) {
    peer_receive(peer, SIZE_MAX);
    return peer->saw_eof || peer->error != 0;
}

/* An error is the test's to find, so one that comes of last words to a closed socket is not noted.
 */
static void say_last_words(struct peer *peer) {
    if (peer->is_ready && !peer->said_last_words) {
        int error = peer->error;
        peer->said_last_words = true;
        codec->say_last_words(peer);
        peer->error = error == 0 && peer->error == EPIPE ? 0 : peer->error;
    }
}

uint32_t peer_segments_received(const struct peer *peer) {
    struct tcp_info info;
    require(getsockopt(peer->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0);
    return info.tcpi_data_segs_in;
}

void peer_shutdown(struct peer *peer) {
    say_last_words(peer);
    require(shutdown(peer->fd, SHUT_WR) == 0 || errno == ENOTCONN);
}

static void hang_up(struct peer *peer) {
    if (peer->coder) {
        codec->close(peer);
        peer->coder = NULL;
    }
    require_ok(close(peer->fd));
    peer->fd = -1;
}

void peer_close(struct peer *peer) {
    if (peer->fd >= 0) {
        say_last_words(peer);
        hang_up(peer);
    }
}

void peer_reset(struct peer *peer) {
    const struct linger at_once = {.l_onoff = 1};
    require_ok(setsockopt(peer->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once));
    hang_up(peer);
}
