/* Tasks that are due and have yet to run, by deadline and then by arrival.
 *
 * It is a heap that is linked through the tasks, so adding cannot fail. Every operation merges two
 * heaps along a random path, which takes O(log n) steps whatever the order of the deadlines. */
#ifndef GYRE_TASK_BACKLOG_H
#define GYRE_TASK_BACKLOG_H

#include "task/task.h"

/* A zeroed one is empty. */
struct gyre__backlog {
    struct gyre__task *first;
    uint64_t arrivals;
    uint64_t random;
};

/* The task's timer is not pending, and its deadline must not change until it is removed. */
void gyre__backlog_add(struct gyre__backlog *backlog, struct gyre__task *task);

void gyre__backlog_remove(struct gyre__backlog *backlog, struct gyre__task *task);

#endif
