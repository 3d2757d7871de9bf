/* The loop's side of a set of tasks: timers, runs, releases, and the set's own life. */
#include "task/set.h"
#include "base/ns.h"
#include "base/sized.h"

#include <errno.h>
#include <stdlib.h>

/* Of other threads' changes, for each of a turn's few settling passes. */
enum {
    CHANGE_BUDGET = 256
};

static gyre_tasks *tasks_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, gyre_tasks, handle);
}

/* Releases and frees an ended task, as far as nothing still uses it. Drops the lock meanwhile. */
static void dispose(gyre_tasks *tasks, struct gyre__task *task) {
    gyre_timer_stop(tasks->loop, &task->timer);
    if (task->running || task->handing_back) {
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
        release(data);
        pthread_mutex_lock(&tasks->lock);
    }
}

/* ---- Changes ---- */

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
    if (task->queued) {
        return;
    }
    if (!tasks->knows_loop_thread || !pthread_equal(tasks->loop_thread, pthread_self())) {
        /* While there is a queue, the loop is already bound to come back to it. */
        if (!tasks->queue && !tasks->message_sent) {
            tasks->message_sent = true;
            gyre__loop_send(tasks->loop, &tasks->message);
        }
        enqueue(tasks, task);
    } else if (task->pending) {
        gyre_timer_start_at(tasks->loop, &task->timer, task->deadline);
    } else if (!task->release) {
        dispose(tasks, task);
    } else {
        enqueue(tasks, task);
        tasks->queued_by_loop++;
        gyre__handle_unsettle(tasks->loop, &tasks->handle);
    }
}

static void apply_changes(gyre_tasks *tasks, size_t budget) {
    for (; budget > 0 && tasks->queue; budget--) {
        struct gyre__task *task = dequeue(tasks);
        if (task->pending) {
            gyre_timer_start_at(tasks->loop, &task->timer, task->deadline);
        } else {
            dispose(tasks, task);
        }
    }
}

static void message_arrived(gyre_loop *loop, struct gyre__message *message) {
    gyre_tasks *tasks = GYRE__OWNER(message, gyre_tasks, message);
    pthread_mutex_lock(&tasks->lock);
    tasks->message_sent = false;
    pthread_mutex_unlock(&tasks->lock);
    gyre__handle_unsettle(loop, &tasks->handle);
}

/* What was set up in advance goes to the wheel whole. In batches it would be overtaken by later
 * tasks, and those that fell due meanwhile would run in the order they were added. */
static void owner_arrived(gyre_loop *loop, struct gyre__message *message) {
    (void)loop;
    gyre_tasks *tasks = GYRE__OWNER(message, gyre_tasks, owner_message);
    pthread_mutex_lock(&tasks->lock);
    tasks->knows_loop_thread = true;
    tasks->loop_thread = pthread_self();
    apply_changes(tasks, tasks->queue_length);
    pthread_mutex_unlock(&tasks->lock);
}

/* ---- Runs ---- */

/* Keeps the phase. As for timers, a period is missed only once its own tick has come. */
static void schedule_next_run(gyre_tasks *tasks, struct gyre__task *task) {
    gyre_loop *loop = tasks->loop;
    gyre_ns tick_start = gyre__timers_this_tick(loop);
    gyre_ns wait =
        gyre__jitter_apply(&tasks->jitter, task->period, task->jitter / GYRE__TASK_FULL_JITTER);
    gyre_ns next = gyre__ns_after(task->deadline ? task->deadline : gyre_loop_now(loop), wait);
    if (next <= tick_start) {
        next = gyre__ns_after(tick_start - (tick_start - next) % task->period, task->period);
    }
    task->deadline = next;
    gyre_timer_start_at(loop, &task->timer, gyre__ns_max(next, gyre_loop_now(loop) + 1));
}

static void run(gyre_tasks *tasks, struct gyre__task *task) {
    if (task->runs_left == 1) {
        gyre__table_remove(&tasks->table, &task->entry);
        task->pending = false;
        task->last_run = true;
    } else {
        task->runs_left -= task->runs_left != GYRE_TASK_FOREVER;
        schedule_next_run(tasks, task);
    }
    struct gyre__task_call outer = tasks->call;
    tasks->call = (struct gyre__task_call){task, pthread_self()};
    task->running = true;
    pthread_mutex_unlock(&tasks->lock);
    task->fn(tasks, task->id, task->data);
    pthread_mutex_lock(&tasks->lock);
    task->running = false;
    task->last_run = false;
    tasks->call = outer;
    if (!task->pending) {
        dispose(tasks, task);
    }
}

void gyre__task_fire(gyre_loop *loop, gyre_timer *timer) {
    gyre_tasks *tasks = timer->data;
    struct gyre__task *task = GYRE__OWNER(timer, struct gyre__task, timer);
    pthread_mutex_lock(&tasks->lock);
    if (task->pending &&
        task->deadline <= gyre_loop_now(loop)) { /* otherwise the task is in the queue */
        run(tasks, task);
    }
    pthread_mutex_unlock(&tasks->lock);
}

/* ---- Handing back ---- */

static size_t hand_back_all(gyre_tasks *tasks, gyre_tasks_drain_fn *fn, void *context) {
    size_t count = tasks->table.count;
    struct gyre__task *first = gyre__task_of(gyre__table_take_all(&tasks->table));
    for (struct gyre__task *task = first; task; task = gyre__task_of(task->entry.next)) {
        task->pending = false;
        task->handing_back = true;
    }
    gyre_ns now = gyre__loop_clock(tasks->loop);
    struct gyre__task_call outer = tasks->call;
    for (struct gyre__task *task = first, *next; task; task = next) {
        next = gyre__task_of(task->entry.next);
        if (fn) {
            gyre_ns remaining = gyre__task_remaining(task, now);
            tasks->call = (struct gyre__task_call){task, pthread_self()};
            pthread_mutex_unlock(&tasks->lock);
            fn(tasks, task->id, task->data, remaining, context);
            pthread_mutex_lock(&tasks->lock);
            tasks->call = outer;
        }
        task->handing_back = false;
        gyre__task_pass_data_back(tasks, task);
        dispose(tasks, task);
    }
    return count;
}

size_t gyre_tasks_drain(gyre_tasks *tasks, gyre_tasks_drain_fn *fn, void *context) {
    bool was_running = gyre__loop_begin_callbacks(tasks->loop);
    pthread_mutex_lock(&tasks->lock);
    size_t count = hand_back_all(tasks, fn, context);
    pthread_mutex_unlock(&tasks->lock);
    gyre__loop_end_callbacks(tasks->loop, was_running);
    return count;
}

/* ---- The set's life ---- */

static void close_set(struct gyre__handle *handle) {
    gyre_tasks *tasks = tasks_of(handle);
    pthread_mutex_lock(&tasks->lock);
    tasks->closed = true;
    hand_back_all(tasks, NULL, NULL);
    apply_changes(tasks, SIZE_MAX);
    pthread_mutex_unlock(&tasks->lock);
}

static void destroy(struct gyre__handle *handle) {
    gyre_tasks *tasks = tasks_of(handle);
    gyre__table_destroy(&tasks->table);
    pthread_mutex_destroy(&tasks->lock);
    free(tasks);
}

static void settle(struct gyre__handle *handle) {
    gyre_tasks *tasks = tasks_of(handle);
    pthread_mutex_lock(&tasks->lock);
    /* The loop pays for its own changes in full, or they could pile up from turn to turn. */
    size_t budget = CHANGE_BUDGET + tasks->queued_by_loop;
    tasks->queued_by_loop = 0;
    apply_changes(tasks, budget);
    if (tasks->queue) {
        gyre__handle_unsettle(tasks->loop, handle);
    }
    bool unused = tasks->closed && !tasks->message_sent && !handle->unsettled;
    pthread_mutex_unlock(&tasks->lock);
    if (unused) {
        gyre__handle_remove(tasks->loop, handle);
        destroy(handle);
    }
}

static const struct gyre__handle_type tasks_type = {
    .settle = settle,
    .teardown = close_set,
    .discard = destroy,
};

static int open_set(gyre_tasks *tasks) {
    struct gyre__siphash_key secret;
    int error = gyre__siphash_random_key(&secret);
    if (error == 0) {
        error = gyre__siphash_random_key(&tasks->jitter.key);
    }
    if (error == 0) {
        error = gyre__table_init(&tasks->table, &secret, offsetof(struct gyre__task, entry),
                                 offsetof(struct gyre__task, id));
    }
    return error < 0 ? error : gyre__handle_add(tasks->loop, &tasks->handle, &tasks_type, -1);
}

int gyre_tasks_new_sized(gyre_tasks **out, gyre_loop *loop, const gyre_tasks_options *options,
                         size_t options_size) {
    gyre_tasks_options chosen;
    int error = gyre__sized_options(&chosen, sizeof chosen, options, options_size);
    if (error < 0 || !out) {
        return error < 0 ? error : -EINVAL;
    }
    gyre_tasks *tasks = malloc(sizeof *tasks);
    if (!tasks) {
        return -ENOMEM;
    }
    *tasks = (gyre_tasks){
        .loop = loop,
        .max_tasks = chosen.max_tasks ? chosen.max_tasks : SIZE_MAX,
        .queue_end = &tasks->queue,
        .message.deliver = message_arrived,
        .owner_message.deliver = owner_arrived,
    };
    pthread_mutex_init(&tasks->lock, NULL);
    error = open_set(tasks);
    if (error < 0) {
        destroy(&tasks->handle);
        return error;
    }
    gyre__loop_await_owner(loop, &tasks->owner_message);
    *out = tasks;
    return 0;
}

void gyre_tasks_free(gyre_tasks *tasks) {
    if (tasks) {
        bool was_running = gyre__loop_begin_callbacks(tasks->loop);
        close_set(&tasks->handle);
        gyre__loop_end_callbacks(tasks->loop, was_running);
        gyre__handle_unsettle(tasks->loop, &tasks->handle);
    }
}

gyre_loop *gyre_tasks_loop(const gyre_tasks *tasks) {
    return tasks->loop;
}
