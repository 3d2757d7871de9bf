/* A small protocol with what makes TLS awkward: a handshake, changed bytes, a changed length and
 * last words.
 *
 * A frame is its type, its number, two bytes of length, and a payload masked by the number. So one
 * that is lost, repeated, reordered or sent unfiltered is noticed. Unlike TLS, the filter leaves an
 * incomplete frame for the connection to keep. */
#include "codec/codec.h"
#include "conn/wire.h"

#include <gyre/filter.h>

enum type {
    HELLO,   /* from the client */
    WELCOME, /* from the server */
    THANKS,  /* from the client */
    DATA,
    GOODBYE,
};

enum {
    HEADER = 4
};

/* ---- Both sides ---- */

struct side {
    uint8_t sent, received; /* frames, modulo 256 */
    enum type awaited;      /* DATA once the handshake is over */
    void (*put)(void *sink, const void *bytes, size_t len);
    void *sink;
};

static void mask(unsigned char *restrict out, const unsigned char *restrict bytes, size_t len,
                 uint8_t number) {
    const unsigned char key = (unsigned char)(number << 1 | 1);
    for (size_t i = 0; i < len; i++) {
        out[i] = bytes[i] ^ key;
    }
}

static void send_frame(struct side *side, enum type type, const unsigned char *bytes, size_t len) {
    unsigned char frame[HEADER + MAX_FRAME];
    frame[0] = (unsigned char)type;
    frame[1] = side->sent;
    frame[2] = (unsigned char)(len >> 8);
    frame[3] = (unsigned char)len;
    mask(frame + HEADER, bytes, len, side->sent++);
    side->put(side->sink, frame, HEADER + len);
}

static size_t payload_size(const unsigned char *header) {
    size_t size = (size_t)header[2] << 8 | header[3];
    require(size <= MAX_FRAME);
    return size;
}

static void greet(struct side *side, bool client) {
    side->awaited = client ? WELCOME : HELLO;
    if (client) {
        send_frame(side, HELLO, NULL, 0);
    }
}

/* Checks a frame's header, and answers it if it belongs to the handshake. */
static void accept_header(struct side *side, const unsigned char *header) {
    require(header[0] == side->awaited || (header[0] == GOODBYE && side->awaited == DATA));
    require(header[1] == side->received++);
    if (header[0] < DATA) {
        side->awaited = header[0] == HELLO ? THANKS : DATA;
    }
    if (header[0] < THANKS) {
        send_frame(side, header[0] == HELLO ? WELCOME : THANKS, NULL, 0);
    }
}

/* ---- The filter ---- */

static const gyre_filter *frames_filter(bool client);

static void put_below(void *layer, const void *bytes, size_t len) {
    gyre_layer_send(layer, bytes, len);
}

static void on_start(gyre_layer *layer) {
    struct side *side = test_malloc(sizeof *side);
    *side = (struct side){.put = put_below, .sink = layer};
    layer->state = side;
    greet(side, layer->filter == frames_filter(true));
}

static size_t on_input(gyre_layer *layer, const void *bytes, size_t len) {
    struct side *side = layer->state;
    const unsigned char *frame = bytes;
    if (len < HEADER || len < HEADER + payload_size(frame)) {
        return 0;
    }
    size_t size = payload_size(frame);
    accept_header(side, frame);
    if (frame[0] == DATA) {
        unsigned char payload[MAX_FRAME];
        mask(payload, frame + HEADER, size, frame[1]);
        gyre_layer_deliver(layer, payload, size);
    } else if (frame[0] == GOODBYE) {
        gyre_layer_end_input(layer, true);
    } else if (side->awaited == DATA) {
        gyre_layer_ready(layer);
    }
    return HEADER + size;
}

static void on_eof(gyre_layer *layer, size_t left) {
    (void)left;
    gyre_layer_end_input(layer, false);
}

static void on_output(gyre_layer *layer, const void *bytes, size_t len) {
    struct side *side = layer->state;
    require(side->awaited == DATA && len <= 64 * KIB);
    for (size_t at = 0; at < len; at += MAX_FRAME) {
        send_frame(side, DATA, (const unsigned char *)bytes + at, lesser(len - at, MAX_FRAME));
    }
}

static void on_shutdown(gyre_layer *layer) {
    send_frame(layer->state, GOODBYE, NULL, 0);
}

static void on_stop(gyre_layer *layer) {
    test_free(layer->state);
}

#define FRAMES_FILTER                                                                              \
    {                                                                                              \
        .name = "frames", .on_start = on_start, .on_input = on_input, .on_eof = on_eof,            \
        .on_output = on_output, .on_shutdown = on_shutdown, .on_stop = on_stop,                    \
    }

static const gyre_filter *frames_filter(bool client) {
    static const gyre_filter by_role[2] = {FRAMES_FILTER, FRAMES_FILTER};
    return &by_role[client];
}

/* ---- The peer ---- */

struct coder {
    struct side side;
    unsigned char header[HEADER];
    size_t header_len;
    size_t payload_left;
};

static void put_on_wire(void *peer, const void *bytes, size_t len) {
    peer_put(peer, bytes, len);
}

static void open_coder(struct peer *peer) {
    struct coder *coder = test_malloc(sizeof *coder);
    *coder = (struct coder){.side = {.put = put_on_wire, .sink = peer}};
    peer->coder = coder;
    greet(&coder->side, !peer->is_server);
}

static void decode(struct peer *peer, const unsigned char *bytes, size_t len) {
    struct coder *coder = peer->coder;
    for (size_t at = 0; at < len;) {
        require(!peer->saw_last_words);
        if (coder->payload_left > 0) {
            unsigned char payload[MAX_FRAME];
            size_t part = lesser(len - at, coder->payload_left);
            mask(payload, bytes + at, part, coder->header[1]);
            peer_take(peer, payload, part);
            coder->payload_left -= part;
            at += part;
            continue;
        }
        coder->header[coder->header_len++] = bytes[at++];
        if (coder->header_len == HEADER) {
            accept_header(&coder->side, coder->header);
            coder->header_len = 0;
            coder->payload_left = payload_size(coder->header);
            peer->is_ready = coder->side.awaited == DATA;
            peer->saw_last_words = coder->header[0] == GOODBYE;
        }
    }
}

static void encode(struct peer *peer, const unsigned char *bytes, size_t len) {
    send_frame(&((struct coder *)peer->coder)->side, DATA, bytes, len);
}

static void say_last_words(struct peer *peer) {
    send_frame(&((struct coder *)peer->coder)->side, GOODBYE, NULL, 0);
}

static void close_coder(struct peer *peer) {
    test_free(peer->coder);
}

const struct codec frames_codec = {
    frames_filter, open_coder, decode, encode, say_last_words, close_coder,
};
