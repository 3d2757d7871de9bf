/* A first-in, first-out queue of handle ids. A zeroed queue is empty; its owner bounds it. */
#ifndef GYRE_LOOP_BACKEND_ID_QUEUE_H
#define GYRE_LOOP_BACKEND_ID_QUEUE_H

#include <gyre/base.h>

struct gyre__id_queue {
    uint64_t *ids;
    size_t first, end, capacity;
};

static inline bool gyre__id_queue_empty(const struct gyre__id_queue *queue) {
    return queue->first == queue->end;
}

/* -ENOMEM leaves the queue as it was. */
int gyre__id_queue_push(struct gyre__id_queue *queue, uint64_t id);

/* The queue must not be empty. */
static inline uint64_t gyre__id_queue_pop(struct gyre__id_queue *queue) {
    return queue->ids[queue->first++];
}

void gyre__id_queue_destroy(struct gyre__id_queue *queue);

#endif
