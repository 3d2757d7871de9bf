/* Named tasks: delayed or repeated work that you find again by a string id.
 *
 * Tasks run on the loop's timers, so none runs early and deadlines are rounded as timer.h says.
 * Pending tasks keep gyre_loop_run going, unless they are in the background. gyre_loop_walk shows
 * their set as "tasks".
 *
 * Threads  Every call works from any thread unless it says otherwise, and takes effect before it
 *          returns. Callbacks run on the loop and may use any call here. Set max_tasks if other
 *          threads might add tasks faster than the loop can run them.
 * Ids      are copied, and may come from a peer: they are hashed with a random key. A call gives
 *          -EINVAL for a NULL or empty id, and -ENAMETOOLONG past GYRE_TASK_ID_MAX. */
#ifndef GYRE_TASK_H
#define GYRE_TASK_H

#include <gyre/loop.h>

GYRE_BEGIN_DECLS

/* The longest id, in bytes, without the terminator. */
#define GYRE_TASK_ID_MAX 65536

/* As `times`: the task runs until it is removed. */
#define GYRE_TASK_FOREVER (-1)

/* A set of tasks with ids of their own. Valid until gyre_tasks_free or gyre_loop_free. */
typedef struct gyre_tasks gyre_tasks;

/* Options for gyre_tasks_new. */
typedef struct gyre_tasks_options {
    size_t max_tasks; /* most tasks pending at once; default no limit */
    void *context;    /* yours, for gyre_tasks_context */
    uint64_t seed;    /* makes jitter the same every time, for tests; default random */
} gyre_tasks_options;

/* Runs a task. `id` is valid until the callback returns.
 *
 * A task stops being pending as its last run begins, so its id can be added again. Its own callback
 * can still move it, which gives it one more run.
 *
 * If another thread removes, adds or sets this id while the callback runs, that thread has the last
 * word. The callback can then neither revive its task nor disturb a new one: adding or setting the
 * id gives -EEXIST or -ECANCELED, and any other change gives -ENOENT. */
typedef void gyre_task_fn(gyre_tasks *tasks, const char *id, void *data);

/* What a task does, and when. */
typedef struct gyre_task_options {
    gyre_task_fn *fn; /* required */
    void *data;       /* passed to `fn` and `release` */

    /* Gets `data` exactly once, on the loop, however the task ends, and never during a run. If a
     * callback adds or sets the id that it was called for, with the same `data` and a `release`,
     * the data passes to the new task and only that releases it. */
    gyre_release_fn *release;

    /* From the call to the first run. Zero means now. A negative delay means overdue by that much,
     * and overdue tasks run oldest first. */
    gyre_ns delay;

    /* The time between runs, which do not drift. The default is `delay`, or one tick if there is no
     * delay. */
    gyre_ns period;

    /* From 0 to 1. With 0.05, each run comes up to 5% of the period before or after its nominal
     * time, at random. Nominal times stay a period apart, so jitter does not add up. For a first
     * run it is 5% of the delay, if that is shorter or the runs are not periodic. */
    double jitter;

    /* How many runs, or GYRE_TASK_FOREVER; default 1. Periods that pass while the loop is busy or
     * the set is paused are skipped, and do not count. */
    int32_t times;

    /* In place of `delay`: the first run is at this gyre_loop_wall_time, without jitter, however
     * the clock is set meanwhile. Periods count on that clock too, and have no default. When the
     * clock is set forwards, the task runs once for all that it missed. When it is set back by up
     * to six hours, no run is repeated. A longer step back corrects a wrong date, and the task
     * follows the new date after missing one run at most. */
    gyre_ns wall_time;

    /* For retries: a factor of 1 or more. The first wait between runs is `period`, and each later
     * one is this many times the one before. These waits count from the start of the previous run,
     * on the loop's clock. It needs `times`, and `period` or `delay`. Remove the task when an
     * attempt succeeds. */
    double backoff;

    /* The longest that `backoff` makes a wait, before jitter; default no limit. */
    gyre_ns max_period;

    /* Leave these two zero for a new task. gyre_task_get and gyre_tasks_walk fill them in, so that
     * a task which is added again goes on where it was, and its next run gets no new jitter. */
    uint64_t next_run;     /* the number of the next run */
    gyre_ns jitter_offset; /* how long after its nominal time that run is; may be negative */
} gyre_task_options;

/* Facts about one run of a task. */
typedef struct gyre_task_run {
    gyre_ns due;     /* a wall time if the task waited for one, else on gyre_loop_now's clock */
    uint64_t number; /* 1 for the first run */
    uint64_t missed; /* periods that have passed since `due`, and are skipped */
    bool last;       /* no run follows, unless the callback moves the task */
} gyre_task_run;

/* Makes an empty set. Loop thread only. `options` may be NULL. May fail with getrandom's error. */
GYRE_API int gyre_tasks_new(gyre_tasks **out, gyre_loop *loop, const gyre_tasks_options *options);

/* Ends every task and frees the set. Releases run inside this call; that of a running task follows
 * its run. Loop thread only, once other threads are done with the set. NULL is ignored. */
GYRE_API void gyre_tasks_free(gyre_tasks *tasks);

/* Adds a task. If the call fails, `data` is still yours.
 * -EEXIST: a task with this id is pending.
 * -EINVAL: a bad option, which gyre_strerror names.
 * -ENOBUFS: max_tasks are pending, or the loop has fallen behind by max_tasks + 65536 changes.
 * -ECANCELED: the set is being freed, or see gyre_task_fn. */
GYRE_API int gyre_task_add(gyre_tasks *tasks, const char *id, const gyre_task_options *options);

/* As gyre_task_add, but a pending task with this id is removed to make way. */
GYRE_API int gyre_task_set(gyre_tasks *tasks, const char *id, const gyre_task_options *options);

/* Puts the next run `delay` after this call, without jitter. Zero means now, not off: use
 * GYRE_NEVER to keep a task waiting. Later runs count from there, on the loop's clock.
 * -ENOENT: no such task. -ENOBUFS: it is on its last run, and max_tasks are pending. */
GYRE_API int gyre_task_move(gyre_tasks *tasks, const char *id, gyre_ns delay);

/* The same, to a gyre_loop_wall_time. Later periods count on the wall clock. A time that has
 * passed, such as zero, means now. */
GYRE_API int gyre_task_move_wall(gyre_tasks *tasks, const char *id, gyre_ns time);

/* Removes a task. No further run starts, and the loop calls its `release` later. This call does not
 * wait for a run that has begun, but `release` comes only after that run.
 * -ENOENT: no such task is pending. Another thread also gets this during the task's last run, so
 * there 0 means that the last run never happens. Either way the callback cannot revive the task. */
GYRE_API int gyre_task_remove(gyre_tasks *tasks, const char *id);

/* A task in the background runs as any other, but does not keep gyre_loop_run going. One that is
 * added or set starts in the foreground. -ENOENT: no such task. */
GYRE_API int gyre_task_set_background(gyre_tasks *tasks, const char *id, bool background);

/* Looks a task up, and gives the options that would add it again as it stands: `delay` or
 * `wall_time` is its next run, `times` the runs that are left, and `period` the wait after the
 * next. `data` is not released before you return to the loop, or drain or free the set. On another
 * thread it may be released at any moment.
 * -ENOENT: no such task is pending. */
GYRE_API int gyre_task_get(gyre_task_options *out, gyre_tasks *tasks, const char *id);

/* The time to the next run: 0 if it is due, GYRE_NEVER if that was the delay.
 * -ENOENT: no such task is pending. */
GYRE_API int gyre_task_remaining(gyre_ns *out, gyre_tasks *tasks, const char *id);

/* In a task's callback, describes the run. -ENOENT: the caller is in no such callback. */
GYRE_API int gyre_task_this_run(gyre_task_run *out, gyre_tasks *tasks);

/* Starts no more runs until gyre_tasks_resume, such as while too many requests are in flight. Tasks
 * that come due stay pending, and every other call works as usual. Pauses are not counted. */
GYRE_API void gyre_tasks_pause(gyre_tasks *tasks);

/* Ends a pause. The loop then runs the tasks that have come due, the most overdue first. */
GYRE_API void gyre_tasks_resume(gyre_tasks *tasks);

/* How many tasks are pending. */
GYRE_API size_t gyre_tasks_count(gyre_tasks *tasks);

/* The loop that the set was made on. */
GYRE_API gyre_loop *gyre_tasks_loop(const gyre_tasks *tasks);

/* The `context` from the set's options. */
GYRE_API void *gyre_tasks_context(const gyre_tasks *tasks);

/* `task` is as from gyre_task_get. It and `id` are valid until the callback returns. */
typedef void gyre_tasks_walk_fn(gyre_tasks *tasks, const char *id, const gyre_task_options *task,
                                void *context);

/* Shows `fn` each pending task, inside this call and in no particular order, and leaves them as
 * they are. Tasks may come and go meanwhile: an id that is pending throughout is shown exactly
 * once, and no id twice. Allocates nothing. Loop thread only. */
GYRE_API void gyre_tasks_walk(gyre_tasks *tasks, gyre_tasks_walk_fn *fn, void *context);

/* Gets a task that has been removed. `remaining` is as from gyre_task_remaining. */
typedef void gyre_tasks_drain_fn(gyre_tasks *tasks, const char *id, void *data, gyre_ns remaining,
                                 void *context);

/* Removes all pending tasks at once and hands them back: inside this call and in no particular
 * order, each goes to `fn`, unless that is NULL, and then to its release. Tasks added meanwhile
 * stay. Returns how many it removed. Loop thread only. */
GYRE_API size_t gyre_tasks_drain(gyre_tasks *tasks, gyre_tasks_drain_fn *fn, void *context);

GYRE_END_DECLS

#endif
