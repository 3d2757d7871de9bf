#include "io/conn/kept.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    SHRINKS_ABOVE = 64 * 1024
};

/* Leaves as much room again as is kept, so every copy is paid for by the appends before the next.
 */
static int make_room(struct gyre__input **input, size_t len) {
    size_t size = gyre__input_size(*input);
    size_t capacity = 2 * size + len;
    struct gyre__input *roomier = malloc(sizeof *roomier + capacity);
    if (!roomier) {
        return -ENOMEM;
    }
    *roomier = (struct gyre__input){.end = size, .capacity = capacity};
    if (*input) {
        memcpy(roomier->bytes, gyre__input_bytes(*input), size);
        free(*input);
    }
    *input = roomier;
    return 0;
}

int gyre__input_append(struct gyre__input **input, const void *bytes, size_t len) {
    if ((!*input || (*input)->capacity - (*input)->end < len) && make_room(input, len) < 0) {
        return -ENOMEM;
    }
    memcpy((*input)->bytes + (*input)->end, bytes, len);
    (*input)->end += len;
    return 0;
}

void gyre__input_consume(struct gyre__input **input, size_t len) {
    if (len < gyre__input_size(*input)) {
        (*input)->start += len;
        /* Limits count bytes kept, so a few of them must not pin the memory of a burst. */
        size_t capacity = (*input)->capacity;
        if (capacity > SHRINKS_ABOVE && gyre__input_size(*input) < capacity / 8) {
            (void)make_room(input, 0);
        }
    } else {
        free(*input);
        *input = NULL;
    }
}
