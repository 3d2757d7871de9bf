/* When a task runs: the arithmetic of periods, jitter and back-off. It reads no clock and starts no
 * timer. Every `now` is on the task's own clock. */
#ifndef GYRE_TASK_SCHEDULE_H
#define GYRE_TASK_SCHEDULE_H

#include "base/jitter.h"
#include "task/task.h"

/* Refuses bad options, with a sentence. */
int gyre__schedule_check(const gyre_task_options *options);

/* Sets a new task's schedule. A period is `tick` by default, and at least `resolution`. */
void gyre__schedule_begin(struct gyre__task *task, const gyre_task_options *options,
                          struct gyre__jitter *jitter, gyre_ns now, gyre_ns tick,
                          gyre_ns resolution);

/* These two put the next run where the user says. */
void gyre__schedule_after(struct gyre__task *task, gyre_ns delay, gyre_ns now);
void gyre__schedule_at_wall(struct gyre__task *task, gyre_ns time, gyre_ns now);

/* For a task that repeats without back-off, as a run begins: the periods that it has missed, where
 * deadlines up to `due_until` have come. */
uint64_t gyre__schedule_missed(struct gyre__task *task, gyre_ns due_until);

/* Moves such a task on to its next run, which is after `due_until`. */
void gyre__schedule_next_period(struct gyre__task *task, struct gyre__jitter *jitter,
                                gyre_ns due_until);

/* The same for one with back-off, which leaves it on the loop's clock. `now` is on that. */
void gyre__schedule_next_retry(struct gyre__task *task, struct gyre__jitter *jitter, gyre_ns now);

/* For a task that should have run about `slack` ago, had the wall clock not been set back. If the
 * step was a long one, brings the next run back too. */
void gyre__schedule_follow_date(struct gyre__task *task, struct gyre__jitter *jitter, gyre_ns now,
                                gyre_ns slack);

/* The options that would add the task again as it stands. */
gyre_task_options gyre__schedule_describe(struct gyre__task *task, gyre_ns now);

#endif
