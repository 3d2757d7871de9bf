/* An inbox is the input that a reader has not consumed yet, in one piece. on_data has one, and so
 * has each filter. NULL is the empty inbox, so an idle connection holds no memory for it. Whoever
 * feeds an inbox limits its size. */
#ifndef GYRE_IO_BUFFER_INBOX_H
#define GYRE_IO_BUFFER_INBOX_H

#include "io/buffer/block_pool.h"

struct gyre__inbox {
    size_t start, end, capacity;
    bool is_due;  /* the reader was not ready for it; otherwise the reader has declined it */
    bool is_held; /* the pool counts it as held, not as waiting */
    unsigned char bytes[];
};

struct gyre__reader {
    bool (*is_ready)(void *who);
    /* Returns how many bytes it consumed, at most `len`. */
    size_t (*take)(void *who, const unsigned char *bytes, size_t len);
};

static inline size_t gyre__inbox_size(const struct gyre__inbox *inbox) {
    return inbox ? inbox->end - inbox->start : 0;
}

static inline const unsigned char *gyre__inbox_bytes(const struct gyre__inbox *inbox) {
    return inbox ? inbox->bytes + inbox->start : NULL;
}

static inline bool gyre__inbox_is_due(const struct gyre__inbox *inbox) {
    return inbox && inbox->is_due;
}

/* Whether its reader is waiting for the rest of a message. */
static inline bool gyre__inbox_is_declined(const struct gyre__inbox *inbox) {
    return inbox && !inbox->is_due;
}

/* Amortised linear in `len`, and the inbox then counts as waiting. -ENOMEM leaves it as it was. */
int gyre__inbox_append(struct gyre__inbox **inbox, struct gyre__block_pool *pool, const void *bytes,
                       size_t len);

/* May move the rest, and frees the inbox with its last byte. */
void gyre__inbox_consume(struct gyre__inbox **inbox, struct gyre__block_pool *pool, size_t len);

void gyre__inbox_set_held(struct gyre__inbox *inbox, struct gyre__block_pool *pool, bool is_held);

/* Adds the inbox to a pool's counts, or takes it out, as it goes to another. NULL is ignored. */
void gyre__inbox_transfer(const struct gyre__inbox *inbox, struct gyre__block_pool *pool,
                          bool enters);

/* Offers the reader what the inbox has and then `len` new bytes, for as long as it is ready and
 * consumes some. The rest stays in the inbox, and counts as waiting. `len` may be 0.
 * -ENOMEM: new bytes were lost. */
static inline int gyre__inbox_feed(struct gyre__inbox **inbox, struct gyre__block_pool *pool,
                                   struct gyre__reader reader, void *who,
                                   const unsigned char *bytes, size_t len) {
    bool had_input = *inbox != NULL;
    if (had_input) {
        int error = len > 0 ? gyre__inbox_append(inbox, pool, bytes, len) : 0;
        if (error < 0) {
            return error;
        }
        gyre__inbox_set_held(*inbox, pool, false); /* or it would take the room of its reply */
        (*inbox)->is_due = false;
        bytes = gyre__inbox_bytes(*inbox);
        len = gyre__inbox_size(*inbox);
    }
    size_t taken = 0;
    bool is_ready = true;
    for (size_t consumed = 1; taken < len && (is_ready = reader.is_ready(who)) && consumed > 0;) {
        consumed = reader.take(who, bytes + taken, len - taken);
        taken += consumed;
    }
    int error = 0;
    if (had_input) {
        gyre__inbox_consume(inbox, pool, taken);
    } else if (taken < len) {
        error = gyre__inbox_append(inbox, pool, bytes + taken, len - taken);
    }
    if (*inbox) {
        (*inbox)->is_due = !is_ready;
    }
    return error;
}

#endif
