/* Jobs: blocking or slow work on a worker thread, completed on the loop. Loop thread only.
 *
 * Each loop starts its workers as they are needed, up to its option job_threads. Name lookups and
 * files have threads of their own, so slow jobs delay neither connecting nor a sync.
 *
 * Every thread that gyre starts, a group's too, has a stack of 8 MiB, or of libc's default size if
 * that is larger. It blocks every signal but those of faults and profiling, for which it inherits
 * the mask: SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, SIGPROF and SIGVTALRM.
 * Workers are named gyre-job, lookups gyre-lookup, and the threads of files gyre-file. */
#ifndef GYRE_JOB_H
#define GYRE_JOB_H

#include <gyre/base.h>

GYRE_BEGIN_DECLS

/* Runs on a worker, so it may call only those gyre functions that work from any thread. */
typedef void gyre_job_work_fn(void *data);

/* Runs on the loop and sees all that the work wrote. `error` is 0, or -ECANCELED if the work never
 * ran: it was cancelled, or the loop was freed first. */
typedef void gyre_job_done_fn(gyre_loop *loop, void *data, int error);

/* Queues `work`; `done`, unless NULL, then runs exactly once. Jobs start in order. The queue has no
 * limit, so bound it yourself: it holds one small record for each unfinished job. `*id`, unless
 * `id` is NULL, receives the job's id, which is never 0 and finds nothing on any other loop.
 * -EINVAL: no `work`. -EAGAIN: there is no worker and none can be started. */
GYRE_API int gyre_job_start(uint64_t *id, gyre_loop *loop, gyre_job_work_fn *work,
                            gyre_job_done_fn *done, void *data);

/* Cancels a job that has not started. Its `done` runs later, with -ECANCELED.
 * -EBUSY: the work has started. -ENOENT: the job is done or already cancelled. */
GYRE_API int gyre_job_cancel(gyre_loop *loop, uint64_t id);

/* A background job runs like any other, but does not keep gyre_loop_run or a group's drain going.
 * gyre_loop_free still waits for work that has started, and runs `done`.
 * -ENOENT: the job is done. */
GYRE_API int gyre_job_set_background(gyre_loop *loop, uint64_t id, bool background);

GYRE_END_DECLS

#endif
