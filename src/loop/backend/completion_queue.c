#include "loop/backend/completion_queue.h"

#include <errno.h>
#include <stdlib.h>

enum {
    USUAL_CAPACITY = 512
};

static int move_to(struct gyre__completion_queue *queue, size_t capacity) {
    struct gyre__completion *entries = malloc(capacity * sizeof *entries);
    if (!entries) {
        return -ENOMEM;
    }
    for (size_t i = 0; i < queue->count; i++) {
        entries[i] = *gyre__completion_at(queue, i);
    }
    free(queue->entries);
    *queue = (struct gyre__completion_queue){entries, 0, queue->count, capacity};
    return 0;
}

int gyre__completions_grow(struct gyre__completion_queue *queue) {
    return move_to(queue, queue->capacity > 0 ? 2 * queue->capacity : USUAL_CAPACITY);
}

void gyre__completions_start_over(struct gyre__completion_queue *queue) {
    queue->first = 0;
    if (queue->capacity > USUAL_CAPACITY) {
        (void)move_to(queue, USUAL_CAPACITY);
    }
}

void gyre__completions_bring_forward(struct gyre__completion_queue *queue, size_t index) {
    struct gyre__completion moved = *gyre__completion_at(queue, index);
    for (; index > 0; index--) {
        *gyre__completion_at(queue, index) = *gyre__completion_at(queue, index - 1);
    }
    *gyre__completion_at(queue, 0) = moved;
}

void gyre__completions_destroy(struct gyre__completion_queue *queue) {
    free(queue->entries);
}
