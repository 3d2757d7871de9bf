#include "io/conn/kept.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    SHRINKS_ABOVE = 1024
};

static struct gyre__tally *tally_of(const struct gyre__kept *kept, struct gyre__store *store) {
    return kept->declined ? &store->held : &store->waiting;
}

static size_t memory_of(const struct gyre__kept *kept) {
    return sizeof *kept + kept->capacity + GYRE__MALLOC_OVERHEAD;
}

/* Every change to a buffer stands between these two. */
static void count_out(const struct gyre__kept *kept, struct gyre__store *store) {
    if (kept) {
        gyre__count_down(&tally_of(kept, store)->bytes, gyre__kept_size(kept));
        gyre__count_down(&tally_of(kept, store)->memory, memory_of(kept));
    }
}

static void count_in(const struct gyre__kept *kept, struct gyre__store *store) {
    if (kept) {
        gyre__count_up(&tally_of(kept, store)->bytes, gyre__kept_size(kept));
        gyre__count_up(&tally_of(kept, store)->memory, memory_of(kept));
    }
}

/* Leaves room for half as much again as is kept, so the appends before the next copy pay for it. */
static int make_room(struct gyre__kept **kept, size_t len) {
    size_t size = gyre__kept_size(*kept);
    size_t capacity = size + size / 2 + len;
    struct gyre__kept *roomier = malloc(sizeof *roomier + capacity);
    if (!roomier) {
        return -ENOMEM;
    }
    *roomier = (struct gyre__kept){.end = size, .capacity = capacity};
    if (*kept) {
        memcpy(roomier->bytes, gyre__kept_bytes(*kept), size);
        free(*kept);
    }
    *kept = roomier;
    return 0;
}

int gyre__kept_append(struct gyre__kept **kept, struct gyre__store *store, const void *bytes,
                      size_t len) {
    count_out(*kept, store);
    int error = *kept && (*kept)->capacity - (*kept)->end >= len ? 0 : make_room(kept, len);
    if (error == 0) {
        memcpy((*kept)->bytes + (*kept)->end, bytes, len);
        (*kept)->end += len;
        (*kept)->declined = false;
    }
    count_in(*kept, store);
    return error;
}

void gyre__kept_consume(struct gyre__kept **kept, struct gyre__store *store, size_t len) {
    count_out(*kept, store);
    if (len < gyre__kept_size(*kept)) {
        (*kept)->start += len;
        /* A few bytes must not pin the memory of a burst. */
        size_t capacity = (*kept)->capacity;
        if (capacity > SHRINKS_ABOVE && gyre__kept_size(*kept) < capacity / 2 && len > 0) {
            (void)make_room(kept, 0);
        }
    } else {
        free(*kept);
        *kept = NULL;
    }
    count_in(*kept, store);
}

void gyre__kept_set_declined(struct gyre__kept *kept, struct gyre__store *store, bool declined) {
    count_out(kept, store);
    kept->declined = declined;
    count_in(kept, store);
}
