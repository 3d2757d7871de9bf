/* The calls on tasks that work from any thread. */
#include "base/invalid.h"
#include "base/ns.h"
#include "task/set.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Ended tasks hold memory until the loop gets to them, so max_tasks limits the queue too. */
enum {
    QUEUE_SLACK = 65536
};

static int hash_id(struct gyre__key *key, const gyre_tasks *tasks, const char *id) {
    size_t len = id ? strnlen(id, GYRE_TASK_ID_MAX + 1) : 0;
    if (len == 0) {
        return gyre__invalid("a task's id must not be NULL or empty");
    }
    if (len > GYRE_TASK_ID_MAX) {
        return -ENAMETOOLONG;
    }
    *key = gyre__table_key(&tasks->table, id, len);
    return 0;
}

static gyre_ns deadline_after(gyre_ns now, gyre_ns delay) {
    return delay > 0 ? gyre__ns_after(now, delay) : 0;
}

static struct gyre__task *find_pending(const gyre_tasks *tasks, struct gyre__key key) {
    return gyre__task_of(gyre__table_find(&tasks->table, key));
}

/* The task with this id whose callback is the caller. */
static struct gyre__task *find_own(const gyre_tasks *tasks, struct gyre__key key) {
    struct gyre__task *task = tasks->call.task;
    bool own = task && pthread_equal(tasks->call.thread, pthread_self()) &&
               gyre__table_matches(&tasks->table, &task->entry, key);
    return own ? task : NULL;
}

static struct gyre__task *find_changeable(const gyre_tasks *tasks, struct gyre__key key) {
    struct gyre__task *task = find_pending(tasks, key);
    if (task) {
        return task;
    }
    task = find_own(tasks, key);
    return task && task->last_run ? task : NULL;
}

static int check_room(const gyre_tasks *tasks, size_t newcomers) {
    if (tasks->closed || gyre__loop_is_freeing(tasks->loop)) {
        return -ECANCELED;
    }
    bool full = tasks->table.count + newcomers > tasks->max_tasks;
    bool behind =
        tasks->queue_length >= QUEUE_SLACK && tasks->queue_length - QUEUE_SLACK >= tasks->max_tasks;
    return full || behind ? -ENOBUFS : 0;
}

static void end(gyre_tasks *tasks, struct gyre__task *task) {
    task->last_run = false;
    if (task->pending) {
        gyre__task_end_pending(tasks, task);
        gyre__task_pass_data_back(tasks, task);
        gyre__task_changed(tasks, task);
    }
}

static struct gyre__task *new_task(gyre_tasks *tasks, struct gyre__key key,
                                   const gyre_task_options *options) {
    struct gyre__task *task = malloc(offsetof(struct gyre__task, id) + key.len + 1);
    if (!task) {
        return NULL;
    }
    gyre_ns period = options->period ? options->period : options->delay;
    *task = (struct gyre__task){
        .fn = options->fn,
        .data = options->data,
        .release = options->release,
        .period = gyre__ns_max(period, gyre__loop_options(tasks->loop)->tick),
        .runs_left = options->times ? options->times : 1,
        .jitter = (uint16_t)(options->jitter * GYRE__TASK_FULL_JITTER),
        .on_wall_clock = options->wall_time > 0,
    };
    gyre__timer_init_internal(&task->timer, gyre__task_fire, tasks);
    gyre_timer_set_background(tasks->loop, &task->timer, true); /* not started, so any thread may */
    gyre__table_set_key(&tasks->table, &task->entry, key);
    task->id[key.len] = '\0';
    return task;
}

/* Makes way for `task`, or says why it cannot be added. */
static int admit(gyre_tasks *tasks, const struct gyre__task *task, struct gyre__key key,
                 bool replace) {
    struct gyre__task *old = find_pending(tasks, key);
    int error = old && !replace ? -EEXIST : check_room(tasks, old ? 0 : 1);
    if (error < 0) {
        return error;
    }
    if (old) {
        end(tasks, old);
    }
    struct gyre__task *own = find_own(tasks, key);
    if (own) {
        own->last_run = false;
        if (own->data == task->data && task->release) {
            own->release = NULL; /* the data passes to the new task */
        }
    }
    return 0;
}

static int check(const gyre_task_options *options) {
    return GYRE__CHECK({options->fn != NULL, "fn must be set"},
                       {options->times >= GYRE_TASK_FOREVER,
                        "times must not be negative, unless it is GYRE_TASK_FOREVER"},
                       {options->period >= 0, "period must not be negative"},
                       {options->wall_time >= 0, "wall_time must not be negative"},
                       {options->wall_time == 0 || options->delay == 0,
                        "wall_time and delay must not both be set"},
                       {gyre__jitter_valid(options->jitter), "jitter must be from 0 to 1"});
}

static int put(gyre_tasks *tasks, const char *id, const gyre_task_options *given, bool replace) {
    gyre_task_options options = given ? *given : (gyre_task_options){0};
    int error = check(&options);
    if (error < 0) {
        return error;
    }
    struct gyre__key key;
    error = hash_id(&key, tasks, id);
    if (error < 0) {
        return error;
    }
    pthread_mutex_lock(&tasks->lock);
    gyre__table_prefetch(&tasks->table, key);
    gyre_ns now = gyre__loop_clock(tasks->loop);
    struct gyre__task *task = new_task(tasks, key, &options);
    error = task ? admit(tasks, task, key, replace) : -ENOMEM;
    if (error == 0) {
        gyre_ns delay = gyre__jitter_apply(&tasks->jitter, options.delay, options.jitter);
        task->deadline = task->on_wall_clock ? options.wall_time : deadline_after(now, delay);
        gyre__task_make_pending(tasks, task);
        gyre__task_changed(tasks, task);
    }
    pthread_mutex_unlock(&tasks->lock);
    if (error < 0) {
        free(task);
    }
    return error;
}

int gyre_task_add(gyre_tasks *tasks, const char *id, const gyre_task_options *options) {
    return put(tasks, id, options, false);
}

int gyre_task_set(gyre_tasks *tasks, const char *id, const gyre_task_options *options) {
    return put(tasks, id, options, true);
}

static int move(gyre_tasks *tasks, struct gyre__task *task, gyre_ns deadline) {
    if (!task->pending) {
        int error = check_room(tasks, 1);
        if (error < 0) {
            return error;
        }
        gyre__task_make_pending(tasks, task);
    }
    task->deadline = deadline;
    task->on_wall_clock = false;
    gyre__task_changed(tasks, task);
    return 0;
}

int gyre_task_move(gyre_tasks *tasks, const char *id, gyre_ns delay) {
    struct gyre__key key;
    int error = hash_id(&key, tasks, id);
    if (error < 0) {
        return error;
    }
    pthread_mutex_lock(&tasks->lock);
    gyre__table_prefetch(&tasks->table, key);
    gyre_ns deadline = deadline_after(gyre__loop_clock(tasks->loop), delay);
    struct gyre__task *task = find_changeable(tasks, key);
    error = task ? move(tasks, task, deadline) : -ENOENT;
    pthread_mutex_unlock(&tasks->lock);
    return error;
}

int gyre_task_remove(gyre_tasks *tasks, const char *id) {
    struct gyre__key key;
    int error = hash_id(&key, tasks, id);
    if (error < 0) {
        return error;
    }
    pthread_mutex_lock(&tasks->lock);
    struct gyre__task *task = find_changeable(tasks, key);
    if (task) {
        end(tasks, task);
    } else {
        error = -ENOENT;
    }
    pthread_mutex_unlock(&tasks->lock);
    return error;
}

static void set_background(gyre_tasks *tasks, struct gyre__task *task, bool background) {
    if (task->background == background) {
        return;
    }
    task->background = background;
    if (task->pending) {
        tasks->in_background = background ? tasks->in_background + 1 : tasks->in_background - 1;
        gyre__task_changed(tasks, task);
    }
}

int gyre_task_set_background(gyre_tasks *tasks, const char *id, bool background) {
    struct gyre__key key;
    int error = hash_id(&key, tasks, id);
    if (error < 0) {
        return error;
    }
    pthread_mutex_lock(&tasks->lock);
    struct gyre__task *task = find_changeable(tasks, key);
    if (task) {
        set_background(tasks, task, background);
    }
    pthread_mutex_unlock(&tasks->lock);
    return task ? 0 : -ENOENT;
}

int gyre_task_remaining(gyre_ns *out, gyre_tasks *tasks, const char *id) {
    struct gyre__key key;
    int error = hash_id(&key, tasks, id);
    if (error < 0) {
        return error;
    }
    pthread_mutex_lock(&tasks->lock);
    const struct gyre__task *task = find_pending(tasks, key);
    if (task) {
        *out = gyre__task_remaining(tasks, task);
    }
    pthread_mutex_unlock(&tasks->lock);
    return task ? 0 : -ENOENT;
}

size_t gyre_tasks_count(gyre_tasks *tasks) {
    pthread_mutex_lock(&tasks->lock);
    size_t count = tasks->table.count;
    pthread_mutex_unlock(&tasks->lock);
    return count;
}
