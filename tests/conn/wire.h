/* The far side of a connection under test: plain sockets, and a stream of checkable bytes. */
#ifndef TESTS_CONN_WIRE_H
#define TESTS_CONN_WIRE_H

#include "codec/codec.h"

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

enum transport {
    TCP,
    UNIX,
};

/* The next MiB of an endless stream, from `offset`. */
const unsigned char *stream_at(size_t offset);
bool is_stream(const void *bytes, size_t len, size_t offset);

/* A file that holds the stream. A MiB from any `offset` is at stream_file_offset(offset). */
int open_stream_file(void);
size_t stream_file_offset(size_t offset);

/* A blocking socket bound to a fresh loopback or abstract address, which goes to `address`. */
int bound_socket(gyre_address *address, enum transport transport);
void connect_socket(int fd, const gyre_address *address);

/* Two blocking sockets, connected to each other. The second is for the peer. */
void socket_pair(int ends[2], enum transport transport);

/* None of a peer's calls waits. `sent` and `received` are its offsets in the stream. */
struct peer {
    int fd;
    size_t sent, received;
    bool saw_eof;
    int error;          /* the first errno */
    uint64_t wire_sent; /* what `sent` came to on the wire */

    /* Only with a codec. */
    void *coder;
    size_t undelivered; /* decoded, but beyond what peer_receive was asked for */
    bool is_server, is_ready, said_last_words, saw_last_words;
};

/* Takes any handshake as far as it can go, and tells whether it is over. The next two do so too. */
bool peer_shakes_hands(struct peer *peer);

/* These two move up to `max` bytes of the stream, and return how many. */
size_t peer_send(struct peer *peer, size_t max);
size_t peer_receive(struct peer *peer, size_t max);

/* Receives all there is, and tells whether EOF or an error has come. */
bool peer_reaches_end(struct peer *peer);

/* How many TCP segments with data have come. */
uint32_t peer_segments_received(const struct peer *peer);

/* With a codec, the first two say its last words. */
void peer_shutdown(struct peer *peer);
void peer_close(struct peer *peer);
void peer_reset(struct peer *peer);

static inline size_t lesser(size_t a, size_t b) {
    return a < b ? a : b;
}

#endif
