/* Input that has not been consumed, in one piece. NULL is the empty buffer, so an idle connection
 * holds none. Its owner bounds its size. */
#ifndef GYRE_IO_BUFFER_INBOX_H
#define GYRE_IO_BUFFER_INBOX_H

#include "io/buffer/block_pool.h"

struct gyre__inbox {
    size_t start, end, capacity;
    bool declined; /* it counts as held, not as waiting */
    unsigned char bytes[];
};

static inline size_t gyre__inbox_size(const struct gyre__inbox *inbox) {
    return inbox ? inbox->end - inbox->start : 0;
}

static inline const unsigned char *gyre__inbox_bytes(const struct gyre__inbox *inbox) {
    return inbox ? inbox->bytes + inbox->start : NULL;
}

/* Amortised linear in `len`, and the buffer is then waiting. -ENOMEM leaves it as it was. */
int gyre__inbox_append(struct gyre__inbox **inbox, struct gyre__block_pool *pool, const void *bytes,
                       size_t len);

/* May move the rest, and frees the buffer with its last byte. */
void gyre__inbox_consume(struct gyre__inbox **inbox, struct gyre__block_pool *pool, size_t len);

void gyre__inbox_set_declined(struct gyre__inbox *inbox, struct gyre__block_pool *pool,
                              bool declined);

#endif
