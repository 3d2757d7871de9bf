/* Input that a connection keeps, in one piece. NULL is the empty buffer, so an idle connection
 * holds none. The connection bounds its size. */
#ifndef GYRE_IO_CONN_KEPT_H
#define GYRE_IO_CONN_KEPT_H

#include <stddef.h>

struct gyre__input {
    size_t start, end, capacity;
    unsigned char bytes[];
};

static inline size_t gyre__input_size(const struct gyre__input *input) {
    return input ? input->end - input->start : 0;
}

static inline const unsigned char *gyre__input_bytes(const struct gyre__input *input) {
    return input ? input->bytes + input->start : NULL;
}

/* Amortised linear in `len`. -ENOMEM leaves the buffer as it was. */
int gyre__input_append(struct gyre__input **input, const void *bytes, size_t len);

/* May move the rest, and frees the buffer with its last byte. */
void gyre__input_consume(struct gyre__input **input, size_t len);

#endif
