/* A set's life, and the calls that go through all of its tasks. */
#include "task/set.h"
#include "base/invalid.h"

#include <errno.h>
#include <stdlib.h>

enum {
    /* Of changes, and of runs from the backlog, for each of a turn's few settling passes. */
    BATCH = 256,
    MOST_TO_CATCH_UP = 65536,
};

static gyre_tasks *tasks_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, gyre_tasks, handle);
}

/* ---- Walking ---- */

static void show(gyre_tasks *tasks, struct gyre__task *task, gyre_tasks_walk_fn *fn,
                 void *context) {
    gyre_task_options shown = gyre__schedule_describe(task, gyre__task_now(tasks, task));
    struct gyre__task_call call;
    gyre__task_begin_call(tasks, &call, task, NULL);
    GYRE__TIMED(tasks->loop, "tasks_walk", fn, fn(tasks, task->id, &shown, context));
    gyre__task_end_call(tasks, &call);
}

void gyre_tasks_walk(gyre_tasks *tasks, gyre_tasks_walk_fn *fn, void *context) {
    bool was_running = gyre__loop_begin_callbacks(tasks->loop);
    pthread_mutex_lock(&tasks->lock);
    struct gyre__task *task = gyre__task_of(gyre__table_after(&tasks->table, NULL));
    while (task) {
        bool was_being_shown = task->being_shown; /* walks may nest */
        task->being_shown = true;
        show(tasks, task, fn, context);
        task->being_shown = was_being_shown;

        struct gyre__task *next = gyre__task_of(gyre__table_after(&tasks->table, &task->entry));
        if (!task->pending) {
            gyre__task_changed(tasks, task);
        }
        task = next;
    }
    pthread_mutex_unlock(&tasks->lock);
    gyre__loop_end_callbacks(tasks->loop, was_running);
}

/* ---- Handing back ---- */

static size_t hand_back_all(gyre_tasks *tasks, gyre_tasks_drain_fn *fn, void *context) {
    size_t count = tasks->table.count;
    struct gyre__task *first = gyre__task_of(gyre__table_take_all(&tasks->table));
    for (struct gyre__task *task = first; task; task = gyre__task_of(task->entry.next)) {
        task->pending = false;
        task->in_backlog = false;
        task->handing_back = true;
    }
    tasks->backlogs[false].first = tasks->backlogs[true].first = NULL;
    tasks->in_background = 0;
    gyre__tasks_update_active(tasks);
    for (struct gyre__task *task = first, *next; task; task = next) {
        next = gyre__task_of(task->entry.next);
        if (fn) {
            gyre_ns remaining = gyre__task_remaining(tasks, task);
            struct gyre__task_call call;
            gyre__task_begin_call(tasks, &call, task, NULL);
            GYRE__TIMED(tasks->loop, "tasks_drain", fn,
                        fn(tasks, task->id, task->data, remaining, context));
            gyre__task_end_call(tasks, &call);
        }
        task->handing_back = false;
        gyre__task_pass_data_back(tasks, task);
        gyre__task_dispose(tasks, task);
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
    gyre__tasks_apply_changes(tasks, tasks->queue_length);
    pthread_mutex_unlock(&tasks->lock);
}

static void close_set(struct gyre__handle *handle) {
    gyre_tasks *tasks = tasks_of(handle);
    pthread_mutex_lock(&tasks->lock);
    tasks->closed = true;
    hand_back_all(tasks, NULL, NULL);
    gyre__tasks_apply_changes(tasks, SIZE_MAX);
    pthread_mutex_unlock(&tasks->lock);
}

static void destroy(struct gyre__handle *handle) {
    gyre_tasks *tasks = tasks_of(handle);
    gyre__table_destroy(&tasks->table);
    pthread_mutex_destroy(&tasks->lock);
    free(tasks);
}

/* A burst from other threads is spread over turns. But while some of it is left, the loop also
 * takes as many changes as have come since, so that the queue gets shorter. */
static void apply_batch(gyre_tasks *tasks) {
    size_t others = tasks->behind ? tasks->queued_by_others : 0;
    tasks->queued_by_others = 0;
    gyre__budget_earn(&tasks->queue_budget, others < MOST_TO_CATCH_UP ? others : MOST_TO_CATCH_UP);
    gyre__tasks_apply_changes(tasks, gyre__budget_begin(&tasks->queue_budget, BATCH));
    tasks->behind = tasks->queue != NULL;
}

static void settle(struct gyre__handle *handle) {
    gyre_tasks *tasks = tasks_of(handle);
    pthread_mutex_lock(&tasks->lock);
    apply_batch(tasks);
    gyre__tasks_run_backlog(tasks, gyre__budget_begin(&tasks->backlog_budget, BATCH));
    if (tasks->queue || (!tasks->paused && gyre__tasks_have_backlog(tasks))) {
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
    .name = "tasks",
    .settle = settle,
    .teardown = close_set,
    .discard = destroy,
};

static int open_set(gyre_tasks *tasks, uint64_t seed) {
    struct gyre__siphash_key secret;
    int error = gyre__siphash_random_key(&secret);
    if (error == 0) {
        error = gyre__jitter_init(&tasks->jitter, seed);
    }
    if (error == 0) {
        error = gyre__table_init(&tasks->table, &secret, offsetof(struct gyre__task, entry),
                                 offsetof(struct gyre__task, id));
    }
    return error < 0 ? error : gyre__handle_add(tasks->loop, &tasks->handle, &tasks_type, -1);
}

int gyre_tasks_new(gyre_tasks **out, gyre_loop *loop, const gyre_tasks_options *options) {
    gyre_tasks_options chosen = options ? *options : (gyre_tasks_options){0};
    if (!out) {
        return gyre__invalid("out must not be NULL");
    }
    gyre_tasks *tasks = malloc(sizeof *tasks);
    if (!tasks) {
        return -ENOMEM;
    }
    *tasks = (gyre_tasks){
        .loop = loop,
        .max_tasks = chosen.max_tasks ? chosen.max_tasks : SIZE_MAX,
        .context = chosen.context,
        .queue_end = &tasks->queue,
        .message.deliver = message_arrived,
        .owner_message.deliver = owner_arrived,
    };
    pthread_mutex_init(&tasks->lock, NULL);
    int error = open_set(tasks, chosen.seed);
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

void *gyre_tasks_context(const gyre_tasks *tasks) {
    return tasks->context;
}
