/* The loop's side of a set of tasks: timers that follow the table, runs, and releases. */
#include "base/ns.h"
#include "task/set.h"

#include <stdlib.h>

/* How long after a wall-clock deadline should have come the watchdog looks for it. */
#define WATCHDOG_SLACK GYRE_SEC(1)

static gyre_timer_fn timer_fired;

/* ---- Waiting ---- */

static void init_timer(gyre_tasks *tasks, gyre_timer *timer, gyre_timer_fn *fn) {
    gyre__timer_init_internal(timer, fn, tasks);
    gyre_timer_set_background(tasks->loop, timer, true); /* not started, so any thread may */
}

static void start_timer(gyre_tasks *tasks, struct gyre__task *task) {
    if (!task->has_timer) {
        init_timer(tasks, &task->timer, timer_fired);
        task->has_timer = true;
    }
    if (task->on_wall_clock) {
        gyre_timer_start_wall(tasks->loop, &task->timer, task->deadline);
    } else {
        gyre_timer_start_at(tasks->loop, &task->timer, task->at_once ? 0 : task->deadline);
    }
}

static void stop_timer(gyre_tasks *tasks, struct gyre__task *task) {
    if (task->has_timer) {
        gyre_timer_stop(tasks->loop, &task->timer);
    }
}

/* A deadline that was worked out from a wrong date could be years away. A timer on the loop's own
 * clock notices that, with no need to go through every task when the date is set. */
static void start_watchdog(gyre_tasks *tasks, struct gyre__task *task) {
    struct gyre__repetition *repetition = gyre__task_repetition(task);
    gyre_ns left = gyre__task_remaining(tasks, task);
    /* With all its jitter, a run is under three periods away, unless the date has just been set. */
    gyre_ns wait = left / 3 > repetition->period ? 3 * repetition->period : left;
    gyre_timer_start(tasks->loop, &repetition->watchdog, gyre__ns_after(wait, WATCHDOG_SLACK));
}

/* For a task that is in no backlog, and has turned out not to be due. */
static void wait_again(gyre_tasks *tasks, struct gyre__task *task) {
    if (task->repeats && gyre__task_repetition(task)->from_date) {
        gyre__schedule_follow_date(task, &tasks->jitter, gyre__task_now(tasks, task),
                                   WATCHDOG_SLACK);
        start_watchdog(tasks, task);
    }
    start_timer(tasks, task);
}

static void watchdog_fired(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    gyre_tasks *tasks = timer->data;
    const struct gyre__repetition *repetition =
        GYRE__OWNER(timer, struct gyre__repetition, watchdog);
    struct gyre__task *task = repetition->task;
    pthread_mutex_lock(&tasks->lock);
    if (task->pending && repetition->from_date && !task->in_backlog) {
        wait_again(tasks, task);
    }
    pthread_mutex_unlock(&tasks->lock);
}

void gyre__task_init_repetition(gyre_tasks *tasks, struct gyre__task *task) {
    struct gyre__repetition *repetition = gyre__task_repetition(task);
    *repetition = (struct gyre__repetition){.task = task};
    init_timer(tasks, &repetition->watchdog, watchdog_fired);
}

static void join_backlog(gyre_tasks *tasks, struct gyre__task *task) {
    gyre__backlog_add(&tasks->backlogs[task->on_wall_clock], task);
    if (!tasks->paused) {
        bool by_callback = gyre__tasks_on_loop(tasks) && gyre__loop_is_running(tasks->loop);
        gyre__budget_earn(&tasks->backlog_budget, by_callback);
        gyre__tasks_wake(tasks);
    }
}

/* Whether a task that has just been given its deadline belongs in the backlog, for the sake of the
 * order. Not if its own run did that: one that kept doing so would starve the others. */
static bool is_overdue(const gyre_tasks *tasks, const struct gyre__task *task) {
    const struct gyre__task_call *call = tasks->call;
    bool has_passed = task->on_wall_clock ? task->deadline <= gyre__loop_wall_reached(tasks->loop)
                                          : task->backdated;
    return has_passed && !(call && call->run && strcmp(call->task->id, task->id) == 0);
}

static void follow_deadline(gyre_tasks *tasks, struct gyre__task *task) {
    if (task->in_backlog) {
        return;
    }
    if (is_overdue(tasks, task)) {
        stop_timer(tasks, task);
        join_backlog(tasks, task);
    } else {
        start_timer(tasks, task);
    }
}

/* ---- Changes ---- */

void gyre__task_dispose(gyre_tasks *tasks, struct gyre__task *task) {
    stop_timer(tasks, task);
    if (task->repeats) {
        gyre_timer_stop(tasks->loop, &gyre__task_repetition(task)->watchdog);
    }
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

void gyre__tasks_wake(gyre_tasks *tasks) {
    if (gyre__tasks_on_loop(tasks)) {
        gyre__handle_unsettle(tasks->loop, &tasks->handle);
    } else if (!tasks->message_sent) {
        tasks->message_sent = true;
        gyre__loop_send(tasks->loop, &tasks->message);
    }
}

static void changed_elsewhere(gyre_tasks *tasks, struct gyre__task *task) {
    /* The queue is served in batches, so later tasks could overtake one that waited in it. */
    if (task->pending && !task->has_timer && !task->in_backlog && is_overdue(tasks, task)) {
        join_backlog(tasks, task);
    }
    if (!task->queued) {
        if (!tasks->queue) { /* otherwise the loop is already bound to come back */
            gyre__tasks_wake(tasks);
        }
        enqueue(tasks, task);
        tasks->queued_by_others++;
    }
}

void gyre__task_changed(gyre_tasks *tasks, struct gyre__task *task) {
    if (!gyre__tasks_on_loop(tasks)) {
        changed_elsewhere(tasks, task);
        return;
    }
    gyre__tasks_update_active(tasks);
    if (task->queued) {
        return;
    }
    if (task->pending) {
        follow_deadline(tasks, task);
    } else if (!task->release) {
        gyre__task_dispose(tasks, task);
    } else {
        enqueue(tasks, task);
        gyre__budget_earn(&tasks->queue_budget, 1);
        gyre__tasks_wake(tasks);
    }
}

void gyre__tasks_apply_changes(gyre_tasks *tasks, size_t most) {
    for (; most > 0 && tasks->queue; most--) {
        struct gyre__task *task = dequeue(tasks);
        if (task->pending) {
            follow_deadline(tasks, task);
        } else {
            gyre__task_dispose(tasks, task);
        }
    }
    gyre__tasks_update_active(tasks);
}

/* ---- Runs ---- */

/* The latest deadline that has come, for a task that repeats. Rounding is not lateness. */
static gyre_ns due_until(const gyre_tasks *tasks, struct gyre__task *task) {
    if (!task->on_wall_clock) {
        return gyre__timers_due_until(tasks->loop, gyre__task_repetition(task)->period);
    }
    gyre_ns now = gyre_loop_wall_time(tasks->loop);
    return now - now % gyre__loop_options(tasks->loop)->tick;
}

/* Counts the run that is beginning, and has the task wait for its next, if there is one. */
static gyre_task_run begin_run(gyre_tasks *tasks, struct gyre__task *task) {
    struct gyre__repetition *repetition = gyre__task_repetition(task);
    bool has_periods = repetition && repetition->backoff == 0;
    gyre_ns until = has_periods ? due_until(tasks, task) : 0;
    gyre_task_run run = {
        .due = task->deadline,
        .number = task->next_run++,
        .missed = has_periods ? gyre__schedule_missed(task, until) : 0,
        .last = !repetition || repetition->runs_left == 1,
    };
    if (run.last) {
        gyre__task_end_pending(tasks, task);
        gyre__tasks_update_active(tasks);
        task->last_run = true;
        return run;
    }
    repetition->runs_left -= repetition->runs_left != GYRE_TASK_FOREVER;
    if (has_periods) {
        gyre__schedule_next_period(task, &tasks->jitter, until);
    } else {
        gyre__schedule_next_retry(task, &tasks->jitter, gyre__loop_clock(tasks->loop));
    }
    if (repetition->from_date) {
        start_watchdog(tasks, task);
    }
    start_timer(tasks, task);
    return run;
}

static void run(gyre_tasks *tasks, struct gyre__task *task) {
    gyre_task_run facts = begin_run(tasks, task);
    struct gyre__task_call call;
    task->running = true;
    gyre__task_begin_call(tasks, &call, task, &facts);
    GYRE__TIMED(tasks->loop, "task", task->fn, task->fn(tasks, task->id, task->data));
    gyre__task_end_call(tasks, &call);
    task->running = false;
    task->last_run = false;
    if (!task->pending) {
        gyre__task_dispose(tasks, task);
    }
}

/* Another thread may have moved the task, or the wall clock may have been set back. */
static bool is_due(const gyre_tasks *tasks, const struct gyre__task *task) {
    if (task->on_wall_clock) {
        return task->deadline <= gyre__loop_wall_reached(tasks->loop);
    }
    return task->at_once || task->deadline <= gyre_loop_now(tasks->loop);
}

static void timer_fired(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    gyre_tasks *tasks = timer->data;
    struct gyre__task *task = GYRE__OWNER(timer, struct gyre__task, timer);
    pthread_mutex_lock(&tasks->lock);
    if (!task->pending) {
        /* The queue has it, and will release it. */
    } else if (!is_due(tasks, task)) {
        wait_again(tasks, task);
    } else if (tasks->paused || gyre__tasks_have_backlog(tasks)) {
        join_backlog(tasks, task);
    } else {
        run(tasks, task);
    }
    pthread_mutex_unlock(&tasks->lock);
}

static struct gyre__task *most_overdue(const gyre_tasks *tasks) {
    struct gyre__task *plain = tasks->backlogs[false].first;
    struct gyre__task *wall = tasks->backlogs[true].first;
    if (!plain || !wall) {
        return plain ? plain : wall;
    }
    gyre_ns wall_lateness = gyre__ns_max(gyre__task_now(tasks, wall) - wall->deadline, 0);
    return gyre__task_now(tasks, plain) - wall_lateness < plain->deadline ? wall : plain;
}

void gyre__tasks_run_backlog(gyre_tasks *tasks, size_t most) {
    for (struct gyre__task *task; most > 0 && !tasks->paused && (task = most_overdue(tasks));
         most--) {
        gyre__task_leave_backlog(tasks, task);
        if (is_due(tasks, task)) {
            run(tasks, task);
        } else {
            wait_again(tasks, task);
        }
    }
}
