/* The worker threads that run a loop's jobs. */
#ifndef GYRE_LOOP_POOL_H
#define GYRE_LOOP_POOL_H

#include "loop/thread.h"

#include <gyre/job.h>

struct gyre__pool {
    gyre_loop *loop;
    pthread_t *threads; /* the loop's own, as are the three counts */
    uint32_t thread_count;
    uint32_t max_threads;
    size_t foreground_jobs; /* until their `done` */

    pthread_mutex_t lock; /* for everything below */
    pthread_cond_t work_or_end;
    struct gyre__link queue;
    size_t unfinished; /* queued or running */
    bool ending;
};

void gyre__pool_init(struct gyre__pool *pool, gyre_loop *loop, uint32_t max_threads);

/* Cancels the queued jobs and tells the workers to leave. */
void gyre__pool_end(struct gyre__pool *pool);

/* After gyre__pool_end: waits for the running jobs, whose completions are then in the mailbox. */
void gyre__pool_join(struct gyre__pool *pool);

/* After the last completion has been delivered. */
void gyre__pool_destroy(struct gyre__pool *pool);

struct gyre__job_summary {
    uint64_t id;
    gyre_job_work_fn *work;
    void *data;
};

/* Iterates over the jobs that keep the loop alive, from `*cursor`, which starts at 0. Jobs may come
 * and go in between. */
bool gyre__job_next(struct gyre__job_summary *out, const gyre_loop *loop, uint32_t *cursor);

#endif
