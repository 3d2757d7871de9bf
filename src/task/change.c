/* The calls on tasks that work from any thread. */
#include "base/invalid.h"
#include "base/lesser.h"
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

/* The time to count `delay` from. */
static gyre_ns start_time(const gyre_tasks *tasks, gyre_ns delay) {
    return gyre__tasks_on_loop(tasks) ? gyre__timers_start_time(tasks->loop, delay)
                                      : gyre__loop_clock(tasks->loop);
}

static struct gyre__task *find_pending(const gyre_tasks *tasks, struct gyre__key key) {
    return gyre__task_of(gyre__table_find(&tasks->table, key));
}

/* ---- Calls that are made during a callback ---- */

static bool is_caller(const struct gyre__task_call *call) {
    return pthread_equal(call->thread, pthread_self());
}

static bool is_for(const gyre_tasks *tasks, const struct gyre__task_call *call,
                   struct gyre__key key) {
    return gyre__table_matches(&tasks->table, &call->task->entry, key);
}

/* The task with this id whose callback is the caller. */
static struct gyre__task *find_own(const gyre_tasks *tasks, struct gyre__key key) {
    const struct gyre__task_call *call = tasks->call;
    return call && is_caller(call) && is_for(tasks, call, key) ? call->task : NULL;
}

/* Keeps another thread's callback for this id from undoing what the caller does to it. */
static void overrule(gyre_tasks *tasks, struct gyre__key key) {
    for (struct gyre__task_call *call = tasks->call; call; call = call->outer) {
        call->overruled |= !is_caller(call) && is_for(tasks, call, key);
    }
}

static bool is_overruled(const gyre_tasks *tasks, struct gyre__key key) {
    for (const struct gyre__task_call *call = tasks->call; call; call = call->outer) {
        if (call->overruled && is_caller(call) && is_for(tasks, call, key)) {
            return true;
        }
    }
    return false;
}

static struct gyre__task *find_changeable(const gyre_tasks *tasks, struct gyre__key key) {
    if (is_overruled(tasks, key)) {
        return NULL;
    }
    struct gyre__task *task = find_pending(tasks, key);
    if (task) {
        return task;
    }
    task = find_own(tasks, key);
    return task && task->last_run ? task : NULL;
}

int gyre_task_this_run(gyre_task_run *out, gyre_tasks *tasks) {
    pthread_mutex_lock(&tasks->lock);
    const struct gyre__task_call *call = tasks->call;
    while (call && !call->run) {
        call = call->outer;
    }
    bool found = call && is_caller(call);
    if (found) {
        *out = *call->run;
    }
    pthread_mutex_unlock(&tasks->lock);
    return found ? 0 : -ENOENT;
}

/* ---- Adding ---- */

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
    bool repeats = options->times != 0 && options->times != 1;
    struct gyre__task *task =
        malloc(repeats ? gyre__repetition_offset(key.len) + sizeof(struct gyre__repetition)
                       : (size_t)gyre__greater(offsetof(struct gyre__task, id) + key.len + 1,
                                               sizeof *task));
    if (!task) {
        return NULL;
    }
    *task = (struct gyre__task){
        .fn = options->fn, .data = options->data, .release = options->release, .repeats = repeats};
    gyre__table_set_key(&tasks->table, &task->entry, key);
    task->id[key.len] = '\0';
    if (repeats) {
        gyre__task_init_repetition(tasks, task);
    }
    return task;
}

/* Makes way for `task`, or says why it cannot be added. */
static int admit(gyre_tasks *tasks, const struct gyre__task *task, struct gyre__key key,
                 bool replace) {
    struct gyre__task *old = find_pending(tasks, key);
    if (old && !replace) {
        return -EEXIST;
    }
    int error = is_overruled(tasks, key) ? -ECANCELED : check_room(tasks, old ? 0 : 1);
    if (error < 0) {
        return error;
    }
    overrule(tasks, key);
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

static int put(gyre_tasks *tasks, const char *id, const gyre_task_options *given, bool replace) {
    gyre_task_options options = given ? *given : (gyre_task_options){0};
    int error = gyre__schedule_check(&options);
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
    gyre_ns now =
        options.wall_time > 0 ? gyre_loop_wall_time(tasks->loop) : start_time(tasks, options.delay);
    struct gyre__task *task = new_task(tasks, key, &options);
    error = task ? admit(tasks, task, key, replace) : -ENOMEM;
    if (error == 0) {
        gyre__schedule_begin(task, &options, &tasks->jitter, now,
                             gyre__loop_options(tasks->loop)->tick,
                             gyre__timers_resolution(tasks->loop));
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

/* ---- Changing ---- */

/* Finds a task that is about to get a new deadline, and revives it if it is on its last run. */
static int take_up(struct gyre__task **out, gyre_tasks *tasks, struct gyre__key key) {
    struct gyre__task *task = find_changeable(tasks, key);
    if (!task) {
        return -ENOENT;
    }
    if (!task->pending) {
        int error = check_room(tasks, 1);
        if (error < 0) {
            return error;
        }
        gyre__task_make_pending(tasks, task);
    }
    gyre__task_leave_backlog(tasks, task);
    *out = task;
    return 0;
}

/* `when` is a wall time or a delay. */
static int move(gyre_tasks *tasks, const char *id, gyre_ns when, bool on_wall_clock) {
    struct gyre__key key;
    int error = hash_id(&key, tasks, id);
    if (error < 0) {
        return error;
    }
    pthread_mutex_lock(&tasks->lock);
    gyre__table_prefetch(&tasks->table, key);
    gyre_ns now = on_wall_clock ? gyre_loop_wall_time(tasks->loop) : start_time(tasks, when);
    struct gyre__task *task;
    error = take_up(&task, tasks, key);
    if (error == 0) {
        (on_wall_clock ? gyre__schedule_at_wall : gyre__schedule_after)(task, when, now);
        gyre__task_changed(tasks, task);
    }
    pthread_mutex_unlock(&tasks->lock);
    return error;
}

int gyre_task_move(gyre_tasks *tasks, const char *id, gyre_ns delay) {
    return move(tasks, id, delay, false);
}

int gyre_task_move_wall(gyre_tasks *tasks, const char *id, gyre_ns time) {
    return move(tasks, id, time, true);
}

int gyre_task_remove(gyre_tasks *tasks, const char *id) {
    struct gyre__key key;
    int error = hash_id(&key, tasks, id);
    if (error < 0) {
        return error;
    }
    pthread_mutex_lock(&tasks->lock);
    struct gyre__task *task = find_changeable(tasks, key);
    overrule(tasks, key);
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

void gyre_tasks_pause(gyre_tasks *tasks) {
    pthread_mutex_lock(&tasks->lock);
    tasks->paused = true;
    pthread_mutex_unlock(&tasks->lock);
}

void gyre_tasks_resume(gyre_tasks *tasks) {
    pthread_mutex_lock(&tasks->lock);
    if (tasks->paused && gyre__tasks_have_backlog(tasks)) {
        gyre__tasks_wake(tasks);
    }
    tasks->paused = false;
    pthread_mutex_unlock(&tasks->lock);
}

/* ---- Looking ---- */

int gyre_task_get(gyre_task_options *out, gyre_tasks *tasks, const char *id) {
    struct gyre__key key;
    int error = hash_id(&key, tasks, id);
    if (error < 0) {
        return error;
    }
    pthread_mutex_lock(&tasks->lock);
    struct gyre__task *task = find_pending(tasks, key);
    if (task) {
        *out = gyre__schedule_describe(task, gyre__task_now(tasks, task));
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
