#include "base/invalid.h"
#include "loop/loop.h"

#include <errno.h>
#include <stdlib.h>

enum job_state {
    JOB_QUEUED,
    JOB_STARTED,
    JOB_CANCELLED,
};

struct job {
    struct gyre__message completion; /* its link serves the pool's queue first */
    struct gyre__pool *pool;
    gyre_job_work_fn *work;
    gyre_job_done_fn *done;
    void *data;
    uint64_t id;
    enum job_state state; /* under the pool's lock */
    bool foreground;
};

static struct job *job_of(struct gyre__link *link) {
    return GYRE__OWNER(link, struct job, completion.link);
}

static void set_foreground(struct job *job, bool foreground) {
    if (foreground && !job->foreground) {
        job->pool->foreground_jobs++;
        gyre__loop_keep(job->pool->loop);
    } else if (!foreground && job->foreground) {
        job->pool->foreground_jobs--;
        gyre__loop_let_go(job->pool->loop);
    }
    job->foreground = foreground;
}

static void complete(gyre_loop *loop, struct gyre__message *message) {
    struct job *job = job_of(&message->link);
    gyre__id_remove(&loop->jobs, job->id);
    set_foreground(job, false);
    if (job->done) {
        int error = job->state == JOB_CANCELLED ? -ECANCELED : 0;
        GYRE__TIMED(loop, "job", job->done, job->done(loop, job->data, error));
    }
    free(job);
}

/* With the pool's lock held, for a job that has left the queue. */
static void hand_back(struct job *job) {
    job->pool->unfinished--;
    gyre__mailbox_send(&job->pool->loop->mailbox, &job->completion);
}

static void cancel_queued(struct job *job) {
    gyre__unlink(&job->completion.link);
    job->state = JOB_CANCELLED;
    hand_back(job);
}

static void *run_worker(void *argument) {
    struct gyre__pool *pool = argument;
    gyre__thread_set_name("gyre-job");
    pthread_mutex_lock(&pool->lock);
    while (!pool->ending) {
        struct gyre__link *link = gyre__list_pop(&pool->queue);
        if (!link) {
            pthread_cond_wait(&pool->work_or_end, &pool->lock);
            continue;
        }
        struct job *job = job_of(link);
        job->state = JOB_STARTED;
        pthread_mutex_unlock(&pool->lock);
        job->work(job->data);
        pthread_mutex_lock(&pool->lock);
        hand_back(job);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static int add_worker(struct gyre__pool *pool) {
    if (!pool->threads) {
        pool->threads = calloc(pool->max_threads, sizeof *pool->threads);
    }
    if (!pool->threads) {
        return -ENOMEM;
    }
    int error = gyre__thread_start(&pool->threads[pool->thread_count], run_worker, pool);
    if (error == 0) {
        pool->thread_count++;
    }
    return error;
}

static int enqueue(struct gyre__pool *pool, struct job *job) {
    int error = 0;
    pthread_mutex_lock(&pool->lock);
    if (pool->unfinished >= pool->thread_count && pool->thread_count < pool->max_threads) {
        error = add_worker(pool);
    }
    if (pool->thread_count > 0) { /* then the job gets its turn, even with no new worker */
        error = 0;
        pool->unfinished++;
        gyre__list_append(&pool->queue, &job->completion.link);
        pthread_cond_signal(&pool->work_or_end);
    }
    pthread_mutex_unlock(&pool->lock);
    return error;
}

int gyre_job_start(uint64_t *id, gyre_loop *loop, gyre_job_work_fn *work, gyre_job_done_fn *done,
                   void *data) {
    struct gyre__pool *pool = &loop->job_pool;
    if (!work) {
        return gyre__invalid("work must not be NULL");
    }
    if (loop->freeing) {
        return -ECANCELED;
    }
    struct job *job = malloc(sizeof *job);
    if (!job) {
        return -ENOMEM;
    }
    *job = (struct job){
        .completion.deliver = complete, .pool = pool, .work = work, .done = done, .data = data};
    int error = gyre__id_add(&job->id, &loop->jobs, job);
    if (error == 0) {
        error = enqueue(pool, job);
        if (error < 0) {
            gyre__id_remove(&loop->jobs, job->id);
        }
    }
    if (error < 0) {
        free(job);
        return error;
    }
    set_foreground(job, true);
    gyre__loop_expect_message(loop);
    if (id) {
        *id = job->id;
    }
    return 0;
}

int gyre_job_cancel(gyre_loop *loop, uint64_t id) {
    struct job *job = gyre__id_find(&loop->jobs, id);
    if (!job) {
        return -ENOENT;
    }
    pthread_mutex_lock(&job->pool->lock);
    enum job_state state = job->state;
    if (state == JOB_QUEUED) {
        cancel_queued(job);
    }
    pthread_mutex_unlock(&job->pool->lock);
    if (state == JOB_QUEUED) {
        return 0;
    }
    return state == JOB_STARTED ? -EBUSY : -ENOENT;
}

int gyre_job_set_background(gyre_loop *loop, uint64_t id, bool background) {
    struct job *job = gyre__id_find(&loop->jobs, id);
    if (!job) {
        return -ENOENT;
    }
    set_foreground(job, !background);
    return 0;
}

bool gyre__job_next(struct gyre__job_summary *out, const gyre_loop *loop, uint32_t *cursor) {
    for (const struct job *job; (job = gyre__id_next(&loop->jobs, cursor));) {
        if (job->foreground) {
            *out = (struct gyre__job_summary){job->id, job->work, job->data};
            return true;
        }
    }
    return false;
}

void gyre__pool_init(struct gyre__pool *pool, gyre_loop *loop, uint32_t max_threads) {
    *pool = (struct gyre__pool){.loop = loop, .max_threads = max_threads};
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work_or_end, NULL);
    gyre__list_init(&pool->queue);
}

void gyre__pool_end(struct gyre__pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->ending = true;
    while (!gyre__list_empty(&pool->queue)) {
        cancel_queued(job_of(pool->queue.next));
    }
    pthread_cond_broadcast(&pool->work_or_end);
    pthread_mutex_unlock(&pool->lock);
}

void gyre__pool_join(struct gyre__pool *pool) {
    for (uint32_t i = 0; i < pool->thread_count; i++) {
        pthread_join(pool->threads[i], NULL);
    }
}

void gyre__pool_destroy(struct gyre__pool *pool) {
    free(pool->threads);
    pthread_cond_destroy(&pool->work_or_end);
    pthread_mutex_destroy(&pool->lock);
}
