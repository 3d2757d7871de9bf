/* A pool of worker threads, which are started as they are needed. A loop has one for its jobs and
 * two for its files, so that no kind of work waits behind another. */
#ifndef GYRE_LOOP_POOL_H
#define GYRE_LOOP_POOL_H

#include "base/list.h"
#include "loop/mailbox.h"
#include "loop/thread.h"

enum gyre__pool_kind {
    GYRE__POOL_JOBS,
    GYRE__POOL_FILES,
    GYRE__POOL_SYNCED_FILES,
    GYRE__POOLS,
};

enum gyre__work_state {
    GYRE__WORK_QUEUED,
    GYRE__WORK_STARTED,
    GYRE__WORK_CANCELLED,
};

/* Its owner embeds it, and sets `run` and the completion's `deliver`. */
struct gyre__work {
    struct gyre__message completion; /* its link serves the pool's queue first */
    void (*run)(struct gyre__work *work);
    enum gyre__work_state state; /* under the pool's lock */
};

struct gyre__pool {
    struct gyre__mailbox *mailbox;
    const char *thread_name;
    pthread_t *threads; /* the loop's own, as are the two counts */
    uint32_t thread_count;
    uint32_t max_threads;

    pthread_mutex_t lock; /* for everything below */
    pthread_cond_t work_or_end;
    struct gyre__link queue;
    size_t unfinished; /* queued or running */
    bool ending;
};

void gyre__pool_init(struct gyre__pool *pool, struct gyre__mailbox *mailbox,
                     const char *thread_name, uint32_t max_threads);

/* Has a worker run `work`, and then send its completion. It fails only if there is no worker and
 * none can be started. */
int gyre__pool_submit(struct gyre__pool *pool, struct gyre__work *work);

/* If the work is still queued, sends its completion without running it. Returns the state that it
 * was in. */
enum gyre__work_state gyre__pool_cancel(struct gyre__pool *pool, struct gyre__work *work);
void gyre__pool_cancel_all(struct gyre__pool *pool);

/* Waits for the work that is left, whose completions are then in the mailbox, and for the workers
 * to leave. */
void gyre__pool_join(struct gyre__pool *pool);

/* After the last completion has been delivered. */
void gyre__pool_destroy(struct gyre__pool *pool);

#endif
