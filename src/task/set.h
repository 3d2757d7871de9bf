/* A set of named tasks. The table, under the lock, is the truth, and any thread may change it. The
 * wheel is the loop thread's alone, so a task's timer only follows the truth: at once if the loop's
 * thread made the change, and otherwise by way of a queue. A timer that fires checks first. */
#ifndef GYRE_TASK_SET_H
#define GYRE_TASK_SET_H

#include "base/jitter.h"
#include "loop/loop.h"
#include "table/table.h"

#include <gyre/task.h>
#include <string.h>

/* A jitter of 1, as a task stores it. */
#define GYRE__TASK_FULL_JITTER ((double)UINT16_MAX)

struct gyre__task {
    gyre_timer timer; /* its data is the set; in the background, as the set keeps the loop alive */
    gyre_task_fn *fn;
    void *data;
    gyre_ns period;
    gyre_release_fn *release; /* NULL once it has run or been passed on */
    gyre_ns deadline;         /* 0 for no delay, which must not be rounded up to a tick */
    struct gyre__task *next_queued;
    struct gyre__table_entry entry;
    int32_t runs_left; /* or GYRE_TASK_FOREVER */
    uint16_t jitter;
    bool pending : 1;  /* in the table */
    bool last_run : 1; /* no longer pending, but its own callback may change that */
    bool background : 1;
    bool on_wall_clock : 1; /* `deadline` is a wall time */
    bool queued : 1;        /* this and the rest each keep it allocated */
    bool running : 1;
    bool handing_back : 1;
    bool being_shown : 1;
    char id[];
};

_Static_assert(offsetof(struct gyre__task, id) + 17 <= 136,
               "a task with a 16-byte id fits a 144-byte chunk of malloc");

struct gyre_tasks {
    struct gyre__handle handle;
    gyre_loop *loop;
    size_t max_tasks;

    pthread_mutex_t lock; /* guards the rest, and all of a task but its timer */
    struct gyre__table table;
    size_t in_background; /* of the tasks in the table */
    struct gyre__jitter jitter;
    bool closed; /* it takes no more tasks, and goes as soon as the loop lets go of it */

    /* Tasks whose timer or release the loop has yet to see to. */
    struct gyre__task *queue;
    struct gyre__task **queue_end;
    size_t queue_length;
    size_t queued_by_loop; /* this and the next count from the last batch */
    size_t queued_by_others;
    bool behind; /* that batch left some over */
    struct gyre__message message;
    bool message_sent;

    /* Until the loop has an owner, every caller counts as another thread. */
    struct gyre__message owner_message;
    bool knows_loop_thread;
    pthread_t loop_thread;

    /* The task that the innermost callback was called for, if any. */
    struct gyre__task_call {
        struct gyre__task *task;
        pthread_t thread;
    } call;
};

static inline struct gyre__task *gyre__task_of(struct gyre__table_entry *entry) {
    return entry ? GYRE__OWNER(entry, struct gyre__task, entry) : NULL;
}

static inline gyre_ns gyre__task_remaining(const gyre_tasks *tasks, const struct gyre__task *task) {
    if (task->deadline == GYRE_NEVER) {
        return GYRE_NEVER;
    }
    gyre_ns now =
        task->on_wall_clock ? gyre_loop_wall_time(tasks->loop) : gyre__loop_clock(tasks->loop);
    return task->deadline > now ? task->deadline - now : 0;
}

static inline void gyre__task_make_pending(gyre_tasks *tasks, struct gyre__task *task) {
    task->pending = true;
    task->last_run = false;
    tasks->in_background += task->background;
    gyre__table_insert(&tasks->table, &task->entry);
}

static inline void gyre__task_end_pending(gyre_tasks *tasks, struct gyre__task *task) {
    task->pending = false;
    tasks->in_background -= task->background;
    gyre__table_remove(&tasks->table, &task->entry);
}

/* For a task that is ending. If it has its data from a callback that is still under way, that
 * callback's task takes the release back: the data is in use, and may yet be passed on again. */
static inline void gyre__task_pass_data_back(gyre_tasks *tasks, struct gyre__task *task) {
    struct gyre__task *giver = tasks->call.task;
    if (giver && !giver->release && giver->data == task->data && strcmp(giver->id, task->id) == 0) {
        giver->release = task->release;
        task->release = NULL;
    }
}

/* The callback of a task's timer. */
void gyre__task_fire(gyre_loop *loop, gyre_timer *timer);

/* A task has been changed, or is no longer pending and may be freed by this call. Any thread,
 * with the lock held; runs no callback. */
void gyre__task_changed(gyre_tasks *tasks, struct gyre__task *task);

/* The rest are for the loop's thread, with the lock held, which they drop around releases. */

static inline void gyre__tasks_update_active(gyre_tasks *tasks) {
    bool active = tasks->table.count > tasks->in_background;
    if (active != tasks->handle.active) {
        gyre__handle_set_active(tasks->loop, &tasks->handle, active);
    }
}

/* Releases and frees an ended task, as far as nothing still uses it. */
void gyre__task_dispose(gyre_tasks *tasks, struct gyre__task *task);

/* Sees to the first `budget` tasks in the queue. */
void gyre__tasks_apply_changes(gyre_tasks *tasks, size_t budget);

#endif
