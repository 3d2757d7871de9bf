/* A filter for the connection under test, together with its counterpart at the peer, so that the
 * same tests run through each. */
#ifndef TESTS_CODEC_CODEC_H
#define TESTS_CODEC_CODEC_H

#include "support/suite.h"

enum {
    MAX_FRAME = 16 * 1024, /* of the stream's bytes */
    MAX_FRAME_OVERHEAD = 32,
};

struct peer;

/* The peer's side keeps its state in `coder`, sets `is_ready` and `saw_last_words`, and passes
 * bytes on with peer_put and peer_take. */
struct codec {
    const gyre_filter *(*filter)(bool client);
    void (*open)(struct peer *peer);
    void (*decode)(struct peer *peer, const unsigned char *bytes, size_t len);
    void (*encode)(struct peer *peer, const unsigned char *bytes, size_t len); /* one frame */
    void (*say_last_words)(struct peer *peer);
    void (*close)(struct peer *peer);
};

extern const struct codec frames_codec, tls_codec;

/* NULL, for plain sockets, unless the program has called choose_codec. */
extern const struct codec *codec;

/* Goes by GYRE_CODEC: "frames", "tls", or unset. */
void choose_codec(void);

/* For main. Runs `tests` through the chosen codec; without one, `plain_tests` too. */
#define RUN_THROUGH_CODEC(tests, plain_tests)                                                      \
    (choose_codec(), codec ? RUN_SUITE(tests) : RUN_SUITE(tests) | RUN_SUITE(plain_tests))

/* For a connection's `filters`. */
static inline const gyre_filter *codec_filter(bool client) {
    return codec ? codec->filter(client) : NULL;
}

/* Bytes for the wire; decoded bytes of the stream. */
void peer_put(struct peer *peer, const void *bytes, size_t len);
void peer_take(struct peer *peer, const void *bytes, size_t len);

#endif
