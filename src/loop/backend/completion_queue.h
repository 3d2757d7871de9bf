/* Completions that have left a ring and await their turn, first in, first out. A zeroed queue is
 * empty. The requests in flight bound it, and it shrinks again whenever it runs empty. */
#ifndef GYRE_LOOP_BACKEND_COMPLETION_QUEUE_H
#define GYRE_LOOP_BACKEND_COMPLETION_QUEUE_H

#include <gyre/base.h>

struct gyre__completion {
    uint64_t tag;
    int32_t result;
    uint32_t flags;
};

struct gyre__completion_queue {
    struct gyre__completion *entries;
    size_t first, count;
    size_t capacity; /* a power of two */
};

/* -ENOMEM leaves the queue as it was. Once this has succeeded, an empty queue always has room. */
int gyre__completions_grow(struct gyre__completion_queue *queue);

/* Counting from the oldest. */
static inline struct gyre__completion *
gyre__completion_at(const struct gyre__completion_queue *queue, size_t index) {
    return &queue->entries[(queue->first + index) & (queue->capacity - 1)];
}

/* False without memory. */
static inline bool gyre__completions_push(struct gyre__completion_queue *queue,
                                          struct gyre__completion completion) {
    if (queue->count == queue->capacity && gyre__completions_grow(queue) < 0) {
        return false;
    }
    *gyre__completion_at(queue, queue->count++) = completion;
    return true;
}

/* For a queue that has just run empty. */
void gyre__completions_start_over(struct gyre__completion_queue *queue);

/* The queue must not be empty. */
static inline struct gyre__completion gyre__completions_pop(struct gyre__completion_queue *queue) {
    struct gyre__completion oldest = queue->entries[queue->first];
    queue->first = (queue->first + 1) & (queue->capacity - 1);
    if (--queue->count == 0) {
        gyre__completions_start_over(queue);
    }
    return oldest;
}

/* Makes the completion at `index` the oldest. The others keep their order. */
void gyre__completions_bring_forward(struct gyre__completion_queue *queue, size_t index);

void gyre__completions_destroy(struct gyre__completion_queue *queue);

#endif
