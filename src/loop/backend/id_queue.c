#include "loop/backend/id_queue.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool make_room(struct gyre__id_queue *queue) {
    size_t count = queue->end - queue->first;
    if (queue->first > count) {
        memmove(queue->ids, queue->ids + queue->first, count * sizeof *queue->ids);
        queue->first = 0;
        queue->end = count;
        return true;
    }
    size_t capacity = queue->capacity * 2 + 64;
    uint64_t *ids = realloc(queue->ids, capacity * sizeof *ids);
    if (ids) {
        queue->ids = ids;
        queue->capacity = capacity;
    }
    return ids != NULL;
}

int gyre__id_queue_push(struct gyre__id_queue *queue, uint64_t id) {
    if (queue->end == queue->capacity && !make_room(queue)) {
        return -ENOMEM;
    }
    queue->ids[queue->end++] = id;
    return 0;
}

void gyre__id_queue_destroy(struct gyre__id_queue *queue) {
    free(queue->ids);
}
