/* The loop's side of a set of tasks: timers that follow the table, runs, and releases. */
#include "base/ns.h"
#include "task/set.h"

#include <stdlib.h>

void gyre__task_dispose(gyre_tasks *tasks, struct gyre__task *task) {
    gyre_timer_stop(tasks->loop, &task->timer);
    if (task->running || task->handing_back || task->being_shown) {
        return;
    }
    gyre_release_fn *release = task->release;
    void *data = task->data;
    task->release = NULL;
    if (!task->queued) {
        free(task);
    }
    if (release) {
        pthread_mutex_unlock(&tasks->lock);
        GYRE__TIMED(tasks->loop, "task_release", release, release(data));
        pthread_mutex_lock(&tasks->lock);
    }
}

/* ---- Changes ---- */

static void start_timer(gyre_tasks *tasks, struct gyre__task *task) {
    if (task->on_wall_clock) {
        gyre_timer_start_wall(tasks->loop, &task->timer, task->deadline);
    } else {
        gyre_timer_start_at(tasks->loop, &task->timer, task->deadline);
    }
}

static void enqueue(gyre_tasks *tasks, struct gyre__task *task) {
    task->queued = true;
    task->next_queued = NULL;
    *tasks->queue_end = task;
    tasks->queue_end = &task->next_queued;
    tasks->queue_length++;
}

static struct gyre__task *dequeue(gyre_tasks *tasks) {
    struct gyre__task *task = tasks->queue;
    tasks->queue = task->next_queued;
    if (!tasks->queue) {
        tasks->queue_end = &tasks->queue;
    }
    tasks->queue_length--;
    task->queued = false;
    return task;
}

void gyre__task_changed(gyre_tasks *tasks, struct gyre__task *task) {
    bool on_loop = tasks->knows_loop_thread && pthread_equal(tasks->loop_thread, pthread_self());
    if (on_loop) {
        gyre__tasks_update_active(tasks);
    }
    if (task->queued) {
        return;
    }
    if (!on_loop) {
        /* While there is a queue, the loop is already bound to come back to it. */
        if (!tasks->queue && !tasks->message_sent) {
            tasks->message_sent = true;
            gyre__loop_send(tasks->loop, &tasks->message);
        }
        enqueue(tasks, task);
        tasks->queued_by_others++;
    } else if (task->pending) {
        start_timer(tasks, task);
    } else if (!task->release) {
        gyre__task_dispose(tasks, task);
    } else {
        enqueue(tasks, task);
        tasks->queued_by_loop++;
        gyre__handle_unsettle(tasks->loop, &tasks->handle);
    }
}

void gyre__tasks_apply_changes(gyre_tasks *tasks, size_t budget) {
    for (; budget > 0 && tasks->queue; budget--) {
        struct gyre__task *task = dequeue(tasks);
        if (task->pending) {
            start_timer(tasks, task);
        } else {
            gyre__task_dispose(tasks, task);
        }
    }
    gyre__tasks_update_active(tasks);
}

/* ---- Runs ---- */

static gyre_ns this_wall_tick(const gyre_loop *loop) {
    gyre_ns now = gyre_loop_wall_time(loop);
    return now - now % gyre__loop_options(loop)->tick;
}

/* Keeps the phase. As for timers, a period is missed only once its own tick has come. */
static void schedule_next_run(gyre_tasks *tasks, struct gyre__task *task) {
    gyre_loop *loop = tasks->loop;
    gyre_ns tick_start = task->on_wall_clock ? this_wall_tick(loop) : gyre__timers_this_tick(loop);
    gyre_ns wait =
        gyre__jitter_apply(&tasks->jitter, task->period, task->jitter / GYRE__TASK_FULL_JITTER);
    gyre_ns next = gyre__ns_after(task->deadline ? task->deadline : gyre_loop_now(loop), wait);
    if (next <= tick_start) {
        next = gyre__ns_after(tick_start - (tick_start - next) % task->period, task->period);
    }
    task->deadline = next;
    if (task->on_wall_clock) {
        gyre_timer_start_wall(loop, &task->timer, next);
    } else {
        gyre_timer_start_at(loop, &task->timer, gyre__ns_max(next, gyre_loop_now(loop) + 1));
    }
}

static void run(gyre_tasks *tasks, struct gyre__task *task) {
    if (task->runs_left == 1) {
        gyre__task_end_pending(tasks, task);
        gyre__tasks_update_active(tasks);
        task->last_run = true;
    } else {
        task->runs_left -= task->runs_left != GYRE_TASK_FOREVER;
        schedule_next_run(tasks, task);
    }
    struct gyre__task_call outer = tasks->call;
    tasks->call = (struct gyre__task_call){task, pthread_self()};
    task->running = true;
    pthread_mutex_unlock(&tasks->lock);
    GYRE__TIMED(tasks->loop, "task", task->fn, task->fn(tasks, task->id, task->data));
    pthread_mutex_lock(&tasks->lock);
    task->running = false;
    task->last_run = false;
    tasks->call = outer;
    if (!task->pending) {
        gyre__task_dispose(tasks, task);
    }
}

void gyre__task_fire(gyre_loop *loop, gyre_timer *timer) {
    gyre_tasks *tasks = timer->data;
    struct gyre__task *task = GYRE__OWNER(timer, struct gyre__task, timer);
    pthread_mutex_lock(&tasks->lock);
    /* A task that is not due, or no longer pending, has a change waiting in the queue. */
    bool due = task->on_wall_clock ? !task->queued : task->deadline <= gyre_loop_now(loop);
    if (task->pending && due) {
        run(tasks, task);
    }
    pthread_mutex_unlock(&tasks->lock);
}
