/* Input that has not been consumed, in one piece. NULL is the empty buffer, so an idle connection
 * holds none. Its owner bounds its size. */
#ifndef GYRE_IO_CONN_KEPT_H
#define GYRE_IO_CONN_KEPT_H

#include "io/conn/store.h"

struct gyre__kept {
    size_t start, end, capacity;
    bool declined; /* it counts as held, not as waiting */
    unsigned char bytes[];
};

static inline size_t gyre__kept_size(const struct gyre__kept *kept) {
    return kept ? kept->end - kept->start : 0;
}

static inline const unsigned char *gyre__kept_bytes(const struct gyre__kept *kept) {
    return kept ? kept->bytes + kept->start : NULL;
}

/* Amortised linear in `len`, and the buffer is then waiting. -ENOMEM leaves it as it was. */
int gyre__kept_append(struct gyre__kept **kept, struct gyre__store *store, const void *bytes,
                      size_t len);

/* May move the rest, and frees the buffer with its last byte. */
void gyre__kept_consume(struct gyre__kept **kept, struct gyre__store *store, size_t len);

void gyre__kept_set_declined(struct gyre__kept *kept, struct gyre__store *store, bool declined);

#endif
