#include "io/net/fd_queue.h"
#include "loop/loop.h"
#include "loop/reminder.h"

#include <errno.h>
#include <stdlib.h>

#define RETRY_DELAY GYRE_MS(5)

enum {
    RETRIES_IN_BATCH = 64
};

struct queue {
    struct gyre__handle handle;
    gyre_loop *loop;
    struct gyre__link waiters;
    gyre_timer reminder;
};

static struct queue *queue_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, struct queue, handle);
}

static void settle(struct gyre__handle *handle) {
    struct queue *queue = queue_of(handle);
    for (int i = 0; !gyre__list_empty(&queue->waiters); i++) {
        struct gyre__fd_waiter *first =
            GYRE__OWNER(queue->waiters.next, struct gyre__fd_waiter, link);
        if (i == RETRIES_IN_BATCH) {
            gyre__handle_unsettle(queue->loop, handle);
            return;
        }
        if (!first->retry(first)) {
            gyre_timer_start(queue->loop, &queue->reminder, RETRY_DELAY);
            return;
        }
        gyre__fd_queue_leave(first);
    }
}

static void discard(struct gyre__handle *handle) {
    struct queue *queue = queue_of(handle);
    gyre__list_clear(&queue->waiters);
    gyre_timer_stop(queue->loop, &queue->reminder);
    gyre__handle_remove(queue->loop, handle);
    free(queue);
}

static const struct gyre__handle_type queue_type = {.settle = settle, .discard = discard};

static int attach(gyre_loop *loop) {
    struct queue *queue = malloc(sizeof *queue);
    int error = queue ? gyre__handle_add(loop, &queue->handle, &queue_type, -1) : -ENOMEM;
    if (error != 0) {
        free(queue);
        return error;
    }
    queue->loop = loop;
    gyre__list_init(&queue->waiters);
    gyre__reminder_init(loop, &queue->reminder, &queue->handle);
    gyre__loop_attach(loop, GYRE__ATTACHED_FD_QUEUE, &queue->handle);
    return 0;
}

bool gyre__is_fd_shortage(int error) {
    return error == -EMFILE || error == -ENFILE;
}

bool gyre__fd_queue_is_busy(const gyre_loop *loop) {
    struct gyre__handle *attached = gyre__loop_attached(loop, GYRE__ATTACHED_FD_QUEUE);
    return attached && !gyre__list_empty(&queue_of(attached)->waiters);
}

int gyre__fd_queue_join(gyre_loop *loop, struct gyre__fd_waiter *waiter) {
    int error = gyre__loop_attached(loop, GYRE__ATTACHED_FD_QUEUE) ? 0 : attach(loop);
    if (error < 0 || gyre__linked(&waiter->link)) {
        return error;
    }
    struct queue *queue = queue_of(gyre__loop_attached(loop, GYRE__ATTACHED_FD_QUEUE));
    if (gyre__list_empty(&queue->waiters)) {
        gyre_timer_start(loop, &queue->reminder, RETRY_DELAY);
    }
    gyre__list_append(&queue->waiters, &waiter->link);
    return 0;
}

void gyre__fd_queue_leave(struct gyre__fd_waiter *waiter) {
    if (gyre__linked(&waiter->link)) {
        gyre__unlink(&waiter->link);
    }
}
