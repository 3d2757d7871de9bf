/* A pool of worker threads. A loop has one for users' jobs and one for name lookups. */
#ifndef GYRE_LOOP_POOL_H
#define GYRE_LOOP_POOL_H

#include <gyre/job.h>
#include <pthread.h>

struct gyre__pool {
    gyre_loop *loop;
    pthread_t *threads; /* the loop's own, as are the two counts */
    uint32_t thread_count;
    uint32_t max_threads;

    pthread_mutex_t lock; /* for everything below */
    pthread_cond_t work_or_end;
    struct gyre__link queue;
    size_t unfinished; /* queued or running */
    bool ending;
};

void gyre__pool_init(struct gyre__pool *pool, gyre_loop *loop, uint32_t max_threads);

/* gyre_job_start on a given pool. */
int gyre__pool_start(uint64_t *id, struct gyre__pool *pool, gyre_job_work_fn *work,
                     gyre_job_done_fn *done, void *data);

/* Cancels the queued jobs and tells the workers to leave. */
void gyre__pool_end(struct gyre__pool *pool);

/* After gyre__pool_end: waits for the running jobs, whose completions are then in the mailbox. */
void gyre__pool_join(struct gyre__pool *pool);

/* After the last completion has been delivered. */
void gyre__pool_destroy(struct gyre__pool *pool);

/* pthread_create, with every signal blocked in the new thread. Returns a negative errno. */
int gyre__thread_start(pthread_t *out, void *(*run)(void *), void *argument);

#endif
