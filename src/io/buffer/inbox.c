#include "io/buffer/inbox.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    SHRINKS_ABOVE = 1024
};

static struct gyre__tally *tally_of(const struct gyre__inbox *inbox,
                                    struct gyre__block_pool *pool) {
    return inbox->is_held ? &pool->held : &pool->waiting;
}

static size_t memory_of(const struct gyre__inbox *inbox) {
    return sizeof *inbox + inbox->capacity + GYRE__MALLOC_OVERHEAD;
}

/* Every change to a buffer stands between these two. */
static void count_out(const struct gyre__inbox *inbox, struct gyre__block_pool *pool) {
    if (inbox) {
        gyre__count_down(&tally_of(inbox, pool)->bytes, gyre__inbox_size(inbox));
        gyre__count_down(&tally_of(inbox, pool)->memory, memory_of(inbox));
    }
}

static void count_in(const struct gyre__inbox *inbox, struct gyre__block_pool *pool) {
    if (inbox) {
        gyre__count_up(&tally_of(inbox, pool)->bytes, gyre__inbox_size(inbox));
        gyre__count_up(&tally_of(inbox, pool)->memory, memory_of(inbox));
    }
}

/* Leaves room in proportion to the size, so the appends before the next copy pay for it. */
static int make_room(struct gyre__inbox **inbox, const struct gyre__block_pool *pool, size_t len) {
    size_t size = gyre__inbox_size(*inbox);
    size_t capacity = size + size / (pool->is_tight ? 16 : 2) + len;
    struct gyre__inbox *roomier = malloc(sizeof *roomier + capacity);
    if (!roomier) {
        return -ENOMEM;
    }
    *roomier = (struct gyre__inbox){.end = size, .capacity = capacity};
    if (*inbox) {
        memcpy(roomier->bytes, gyre__inbox_bytes(*inbox), size);
        free(*inbox);
    }
    *inbox = roomier;
    return 0;
}

int gyre__inbox_append(struct gyre__inbox **inbox, struct gyre__block_pool *pool, const void *bytes,
                       size_t len) {
    count_out(*inbox, pool);
    int error =
        *inbox && (*inbox)->capacity - (*inbox)->end >= len ? 0 : make_room(inbox, pool, len);
    if (error == 0) {
        memcpy((*inbox)->bytes + (*inbox)->end, bytes, len);
        (*inbox)->end += len;
        (*inbox)->is_held = false;
    }
    count_in(*inbox, pool);
    return error;
}

void gyre__inbox_consume(struct gyre__inbox **inbox, struct gyre__block_pool *pool, size_t len) {
    count_out(*inbox, pool);
    if (len < gyre__inbox_size(*inbox)) {
        (*inbox)->start += len;
        /* A few bytes must not pin the memory of a burst. */
        size_t capacity = (*inbox)->capacity;
        if (capacity > SHRINKS_ABOVE && gyre__inbox_size(*inbox) < capacity / 2 && len > 0) {
            (void)make_room(inbox, pool, 0);
        }
    } else {
        free(*inbox);
        *inbox = NULL;
    }
    count_in(*inbox, pool);
}

void gyre__inbox_set_held(struct gyre__inbox *inbox, struct gyre__block_pool *pool, bool is_held) {
    count_out(inbox, pool);
    inbox->is_held = is_held;
    count_in(inbox, pool);
}

void gyre__inbox_transfer(const struct gyre__inbox *inbox, struct gyre__block_pool *pool,
                          bool enters) {
    (enters ? count_in : count_out)(inbox, pool);
}
