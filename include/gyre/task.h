/* Named tasks: delayed work that is found by a string id. It runs on the loop's wheel, so nothing
 * runs early and deadlines round up to a tick. Pending tasks keep gyre_loop_run going, unless
 * they are in the background; gyre_loop_walk shows their set, as "tasks".
 *
 * The gyre_task_ calls, gyre_tasks_count and gyre_tasks_loop work from any thread, and take effect
 * before they return. Callbacks run on the loop and may use any call here. A turn sees to about a
 * thousand of other threads' changes and, while it is behind, to as many again as they have made
 * since the last. Only max_tasks stops threads that outrun the loop for good.
 *
 * Ids are copied, and may come from a peer: they are hashed with a random key. Every call that
 * takes one gives -EINVAL if it is NULL or empty, and -ENAMETOOLONG past GYRE_TASK_ID_MAX. */
#ifndef GYRE_TASK_H
#define GYRE_TASK_H

#include <gyre/loop.h>

GYRE_BEGIN_DECLS

/* In bytes, without the terminator. */
#define GYRE_TASK_ID_MAX 65536

/* For `times`. */
#define GYRE_TASK_FOREVER (-1)

/* A set of tasks with ids of their own. Valid until gyre_tasks_free or gyre_loop_free. */
typedef struct gyre_tasks gyre_tasks;

typedef struct gyre_tasks_options {
    size_t max_tasks; /* pending at once; default no limit */
} gyre_tasks_options;

/* `id` is valid until the callback returns.
 *
 * A task stops being pending as its last run begins, so its id can be added again. Only its own
 * callback can then still remove it, or move it for one more run. */
typedef void gyre_task_fn(gyre_tasks *tasks, const char *id, void *data);

typedef struct gyre_task_options {
    gyre_task_fn *fn;
    void *data;

    /* Gets `data` exactly once, on the loop, however the task ends, and never during a run. If a
     * callback adds or sets the id that it was called for, with the same `data` and a `release`,
     * the data passes to the new task and only that releases it. */
    gyre_release_fn *release;

    gyre_ns delay;  /* from the call to the first run; zero or less means due at once */
    gyre_ns period; /* between runs, without drift; default `delay`, and at least one tick */
    double jitter;  /* from 0 to 1: 0.05 changes each wait by a random amount within 5% */

    /* How many runs; default 1. Periods that a busy loop misses are skipped, and not counted. */
    int32_t times;

    /* In place of `delay`: the first run is at this gyre_loop_wall_time, without jitter, however
     * the clock is set meanwhile. Periods count on that clock too, so after a step forwards the
     * task runs once for all that it missed, and after one backwards no run is repeated. */
    gyre_ns wall_time;
} gyre_task_options;

/* Makes an empty set. Loop thread only. `options` may be NULL. May fail with getrandom's error. */
GYRE_API int gyre_tasks_new(gyre_tasks **out, gyre_loop *loop, const gyre_tasks_options *options);

/* Ends every task and frees the set. Releases run inside this call; that of a running task follows
 * its run. Loop thread only, once other threads are done with the set. NULL is ignored. */
GYRE_API void gyre_tasks_free(gyre_tasks *tasks);

/* Adds a task. If the call fails, `data` is still yours.
 * -EEXIST: a task with this id is pending.
 * -EINVAL: no `fn`, `times` below -1, a negative `period` or `wall_time`, both a `delay` and a
 *          `wall_time`, or `jitter` out of range.
 * -ENOBUFS: max_tasks are pending, or the loop is behind by 65536 more changes than that. */
GYRE_API int gyre_task_add(gyre_tasks *tasks, const char *id, const gyre_task_options *options);

/* As gyre_task_add, but a pending task with this id is removed to make way. */
GYRE_API int gyre_task_set(gyre_tasks *tasks, const char *id, const gyre_task_options *options);

/* Puts the next run `delay` after this call, without jitter. Later runs count from there, and no
 * longer follow the wall clock.
 * -ENOENT: no such task. -ENOBUFS: it is on its last run, and max_tasks are pending. */
GYRE_API int gyre_task_move(gyre_tasks *tasks, const char *id, gyre_ns delay);

/* No further run starts, and the release follows from the loop. The call does not wait for a run
 * of a repeating task that the loop has already taken up; the release does.
 * -ENOENT: no such task, so to another thread 0 means that the last run never happens. */
GYRE_API int gyre_task_remove(gyre_tasks *tasks, const char *id);

/* A task in the background runs as any other, but does not keep gyre_loop_run going. One that is
 * added or set starts in the foreground. -ENOENT: no such task. */
GYRE_API int gyre_task_set_background(gyre_tasks *tasks, const char *id, bool background);

/* The time to the next run: 0 if it is due, GYRE_NEVER if that was the delay.
 * -ENOENT: no such task is pending. */
GYRE_API int gyre_task_remaining(gyre_ns *out, gyre_tasks *tasks, const char *id);

/* How many tasks are pending. */
GYRE_API size_t gyre_tasks_count(gyre_tasks *tasks);

GYRE_API gyre_loop *gyre_tasks_loop(const gyre_tasks *tasks);

/* `task` holds the options that would add the task again as it stands: `delay` or `wall_time` is
 * its next run, and `times` the runs that are left. It and `id` are valid until the callback
 * returns.
 */
typedef void gyre_tasks_walk_fn(gyre_tasks *tasks, const char *id, const gyre_task_options *task,
                                void *context);

/* Shows `fn` each pending task, inside this call and in no particular order, and leaves them as
 * they are. Tasks may come and go meanwhile: an id that is pending throughout is shown exactly
 * once, and no id twice. Allocates nothing. Loop thread only. */
GYRE_API void gyre_tasks_walk(gyre_tasks *tasks, gyre_tasks_walk_fn *fn, void *context);

typedef void gyre_tasks_drain_fn(gyre_tasks *tasks, const char *id, void *data, gyre_ns remaining,
                                 void *context);

/* Removes all pending tasks at once and hands them back: inside this call and in no particular
 * order, each goes to `fn`, unless that is NULL, and then to its release. Tasks added meanwhile
 * stay. Returns how many it removed. Loop thread only. */
GYRE_API size_t gyre_tasks_drain(gyre_tasks *tasks, gyre_tasks_drain_fn *fn, void *context);

GYRE_END_DECLS

#endif
