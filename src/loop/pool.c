#include "loop/pool.h"

#include <errno.h>
#include <stdlib.h>

static struct gyre__work *work_of(struct gyre__link *link) {
    return GYRE__OWNER(link, struct gyre__work, completion.link);
}

/* With the pool's lock held, for work that has left the queue. */
static void hand_back(struct gyre__pool *pool, struct gyre__work *work) {
    pool->unfinished--;
    gyre__mailbox_send(pool->mailbox, &work->completion);
}

static void cancel_queued(struct gyre__pool *pool, struct gyre__work *work) {
    gyre__unlink(&work->completion.link);
    work->state = GYRE__WORK_CANCELLED;
    hand_back(pool, work);
}

static void *run_worker(void *argument) {
    struct gyre__pool *pool = argument;
    gyre__thread_set_name(pool->thread_name);
    pthread_mutex_lock(&pool->lock);
    while (!pool->ending || !gyre__list_empty(&pool->queue)) {
        struct gyre__link *link = gyre__list_pop(&pool->queue);
        if (!link) {
            pthread_cond_wait(&pool->work_or_end, &pool->lock);
            continue;
        }
        struct gyre__work *work = work_of(link);
        work->state = GYRE__WORK_STARTED;
        pthread_mutex_unlock(&pool->lock);
        work->run(work);
        pthread_mutex_lock(&pool->lock);
        hand_back(pool, work);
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

int gyre__pool_submit(struct gyre__pool *pool, struct gyre__work *work) {
    int error = 0;
    pthread_mutex_lock(&pool->lock);
    if (pool->unfinished >= pool->thread_count && pool->thread_count < pool->max_threads) {
        error = add_worker(pool);
    }
    if (pool->thread_count > 0) { /* then the work gets its turn, even with no new worker */
        error = 0;
        pool->unfinished++;
        work->state = GYRE__WORK_QUEUED;
        gyre__list_append(&pool->queue, &work->completion.link);
    }
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->work_or_end);
    return error;
}

enum gyre__work_state gyre__pool_cancel(struct gyre__pool *pool, struct gyre__work *work) {
    pthread_mutex_lock(&pool->lock);
    enum gyre__work_state state = work->state;
    if (state == GYRE__WORK_QUEUED) {
        cancel_queued(pool, work);
    }
    pthread_mutex_unlock(&pool->lock);
    return state;
}

void gyre__pool_cancel_all(struct gyre__pool *pool) {
    pthread_mutex_lock(&pool->lock);
    while (!gyre__list_empty(&pool->queue)) {
        cancel_queued(pool, work_of(pool->queue.next));
    }
    pthread_mutex_unlock(&pool->lock);
}

void gyre__pool_init(struct gyre__pool *pool, struct gyre__mailbox *mailbox,
                     const char *thread_name, uint32_t max_threads) {
    *pool = (struct gyre__pool){
        .mailbox = mailbox, .thread_name = thread_name, .max_threads = max_threads};
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work_or_end, NULL);
    gyre__list_init(&pool->queue);
}

void gyre__pool_join(struct gyre__pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->ending = true;
    pthread_cond_broadcast(&pool->work_or_end);
    pthread_mutex_unlock(&pool->lock);
    for (uint32_t i = 0; i < pool->thread_count; i++) {
        pthread_join(pool->threads[i], NULL);
    }
}

void gyre__pool_destroy(struct gyre__pool *pool) {
    free(pool->threads);
    pthread_cond_destroy(&pool->work_or_end);
    pthread_mutex_destroy(&pool->lock);
}
