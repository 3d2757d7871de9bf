/* The bytes of a stream, and the record that its two ends keep. */
#include "pipeline/scene.h"

#include <string.h>

enum {
    PERIOD = 1000003 /* a prime, so that no lost buffer goes unnoticed */
};

static const uint8_t *bytes_at(const struct stream *stream, size_t offset) {
    static uint8_t pattern[PERIOD + MAX_PIECE];
    static bool is_filled;
    if (!is_filled) {
        uint64_t state = 0;
        for (size_t i = 0; i < sizeof pattern; i++) {
            pattern[i] = i < PERIOD ? (uint8_t)random_next(&state) : pattern[i - PERIOD];
        }
        is_filled = true;
    }
    size_t start = (stream->writer->chain->index * MAX_NODES + stream->writer->index) * 50021;
    return pattern + (start + offset) % PERIOD;
}

size_t stream_next(const void **bytes, const struct stream *stream) {
    size_t left = stream->wanted - stream->written;
    *bytes = bytes_at(stream, stream->written);
    return left < MAX_PIECE ? left : MAX_PIECE;
}

bool stream_should_finish(const struct stream *stream) {
    const struct node *writer = stream->writer;
    bool waits_for_source = writer->chain->plan->is_one_way && writer->index > 0;
    bool wants = waits_for_source ? writer->in->ending != NO_END : stream->wants_finish;
    return wants && stream->written == stream->wanted && !stream->is_finished;
}

void stream_wrote(struct stream *stream, size_t len) {
    stream->written += len;
    stream->writer->chain->scene->moves += len;
}

void stream_finished(struct stream *stream) {
    stream->is_finished = true;
    stream->writer->chain->scene->moves++;
    tell(stream->writer, "has finished, after writing %zu bytes", stream->written);
    health_note_finish(stream);
}

void stream_received(struct stream *stream, const void *bytes, size_t len) {
    for (size_t done = 0, part; done < len; done += part) {
        part = len - done < MAX_PIECE ? len - done : MAX_PIECE;
        if (stream->ending != NO_END || stream->received + part > stream->written ||
            memcmp((const char *)bytes + done, bytes_at(stream, stream->received), part) != 0) {
            blame(stream->reader, "what arrives is a prefix of what was written",
                  "got wrong bytes after the first %zu", stream->received);
        }
        stream->received += part;
    }
    stream->reader->chain->scene->moves++;
}

void stream_ended(struct stream *stream, enum ending ending, const char *how) {
    if (stream->ending == NO_END) {
        stream->ending = ending;
        stream->ended_early = !stream->is_finished;
        stream->health = stream->reader->chain->health;
        stream->ended_at = stream->reader->chain->scene->now;
        stream->reader->chain->scene->moves++;
        tell(stream->reader, "has read %zu bytes, and then: %s", stream->received, how);
    }
}
