/* A set of named tasks. The table, under the lock, is the truth, and any thread may change it. The
 * wheel is the loop thread's alone, so a task's timer only follows the truth: at once if the loop's
 * thread made the change, and otherwise by way of a queue. A timer that fires checks first. */
#ifndef GYRE_TASK_SET_H
#define GYRE_TASK_SET_H

#include "base/budget.h"
#include "loop/loop.h"
#include "task/backlog.h"
#include "task/schedule.h"

#include <string.h>

/* A callback that is under way for a task: a run, or that of a walk or a drain. */
struct gyre__task_call {
    struct gyre__task *task;
    const gyre_task_run *run; /* or NULL */
    pthread_t thread;
    bool overruled; /* another thread has removed, added or set the id meanwhile */
    struct gyre__task_call *outer;
};

struct gyre_tasks {
    struct gyre__handle handle;
    gyre_loop *loop;
    size_t max_tasks;
    void *context;

    pthread_mutex_t lock; /* guards the rest, and all of a task but its timers */
    struct gyre__table table;
    size_t in_background; /* of the tasks in the table */
    struct gyre__jitter jitter;
    bool paused;
    bool closed; /* it takes no more tasks, and goes as soon as the loop lets go of it */

    /* Tasks that were overdue from the start, or came due during a pause or behind such others. */
    struct gyre__backlog backlogs[2]; /* [true] for the wall clock */
    struct gyre__budget backlog_budget;

    /* Tasks whose timer or release the loop has yet to see to. */
    struct gyre__task *queue;
    struct gyre__task **queue_end;
    size_t queue_length;
    struct gyre__budget queue_budget;
    size_t queued_by_others; /* since the last batch */
    bool behind;             /* that batch left some over */
    bool message_sent;
    struct gyre__message message;

    /* Until the loop has an owner, every caller counts as another thread. */
    struct gyre__message owner_message;
    bool knows_loop_thread;
    pthread_t loop_thread;

    struct gyre__task_call *call; /* the innermost, or NULL */
};

/* ---- For any thread, with the lock held. These run no callback. ---- */

static inline bool gyre__tasks_on_loop(const gyre_tasks *tasks) {
    return tasks->knows_loop_thread && pthread_equal(tasks->loop_thread, pthread_self());
}

/* The time right now, on the task's clock. */
static inline gyre_ns gyre__task_now(const gyre_tasks *tasks, const struct gyre__task *task) {
    return task->on_wall_clock ? gyre_loop_wall_time(tasks->loop) : gyre__loop_clock(tasks->loop);
}

static inline gyre_ns gyre__task_remaining(const gyre_tasks *tasks, const struct gyre__task *task) {
    return gyre__timers_time_left(tasks->loop, task->deadline, task->on_wall_clock);
}

static inline bool gyre__tasks_have_backlog(const gyre_tasks *tasks) {
    return tasks->backlogs[false].first || tasks->backlogs[true].first;
}

/* Call it before a task's deadline changes. */
static inline void gyre__task_leave_backlog(gyre_tasks *tasks, struct gyre__task *task) {
    if (task->in_backlog) {
        gyre__backlog_remove(&tasks->backlogs[task->on_wall_clock], task);
    }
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
    gyre__task_leave_backlog(tasks, task);
}

/* For a task that is ending. If it has its data from a callback that is still under way, that
 * callback's task takes the release back: the data is in use, and may yet be passed on again. */
static inline void gyre__task_pass_data_back(gyre_tasks *tasks, struct gyre__task *task) {
    struct gyre__task *giver = tasks->call ? tasks->call->task : NULL;
    if (giver && !giver->release && giver->data == task->data && strcmp(giver->id, task->id) == 0) {
        giver->release = task->release;
        task->release = NULL;
    }
}

/* Readies the repetition of a new task. */
void gyre__task_init_repetition(gyre_tasks *tasks, struct gyre__task *task);

/* A task has been changed, or is no longer pending and may be freed by this call. */
void gyre__task_changed(gyre_tasks *tasks, struct gyre__task *task);

/* Has the loop settle the set. */
void gyre__tasks_wake(gyre_tasks *tasks);

/* ---- For the loop's thread, with the lock held, which they drop around callbacks. ---- */

/* These two go around a callback for `task`, and drop the lock in between. */
static inline void gyre__task_begin_call(gyre_tasks *tasks, struct gyre__task_call *call,
                                         struct gyre__task *task, const gyre_task_run *run) {
    *call = (struct gyre__task_call){task, run, pthread_self(), false, tasks->call};
    tasks->call = call;
    pthread_mutex_unlock(&tasks->lock);
}

static inline void gyre__task_end_call(gyre_tasks *tasks, const struct gyre__task_call *call) {
    pthread_mutex_lock(&tasks->lock);
    tasks->call = call->outer;
}

static inline void gyre__tasks_update_active(gyre_tasks *tasks) {
    bool active = tasks->table.count > tasks->in_background;
    if (active != tasks->handle.active) {
        gyre__handle_set_active(tasks->loop, &tasks->handle, active);
    }
}

/* Releases and frees an ended task, as far as nothing still uses it. */
void gyre__task_dispose(gyre_tasks *tasks, struct gyre__task *task);

/* Sees to the first `most` tasks in the queue. */
void gyre__tasks_apply_changes(gyre_tasks *tasks, size_t most);

/* Runs up to `most` tasks of the backlog, stopping at a pause. */
void gyre__tasks_run_backlog(gyre_tasks *tasks, size_t most);

#endif
