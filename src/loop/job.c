#include "loop/job.h"
#include "base/invalid.h"
#include "loop/loop.h"

#include <errno.h>
#include <stdlib.h>

struct job {
    struct gyre__work item;
    gyre_job_work_fn *work;
    gyre_job_done_fn *done;
    void *data;
    uint64_t id;
    bool foreground;
};

static void set_foreground(gyre_loop *loop, struct job *job, bool foreground) {
    if (foreground && !job->foreground) {
        loop->foreground_jobs++;
        gyre__loop_keep(loop);
    } else if (!foreground && job->foreground) {
        loop->foreground_jobs--;
        gyre__loop_let_go(loop);
    }
    job->foreground = foreground;
}

static void run(struct gyre__work *item) {
    const struct job *job = GYRE__OWNER(item, struct job, item);
    job->work(job->data);
}

static void complete(gyre_loop *loop, struct gyre__message *message) {
    struct job *job = GYRE__OWNER(message, struct job, item.completion);
    gyre__id_remove(&loop->jobs, job->id);
    set_foreground(loop, job, false);
    if (job->done) {
        int error = job->item.state == GYRE__WORK_CANCELLED ? -ECANCELED : 0;
        GYRE__TIMED(loop, "job", job->done, job->done(loop, job->data, error));
    }
    free(job);
}

int gyre_job_start(uint64_t *id, gyre_loop *loop, gyre_job_work_fn *work, gyre_job_done_fn *done,
                   void *data) {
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
    *job = (struct job){.item = {.completion.deliver = complete, .run = run},
                        .work = work,
                        .done = done,
                        .data = data};
    int error = gyre__id_add(&job->id, &loop->jobs, job);
    if (error == 0) {
        error = gyre__pool_submit(&loop->pools[GYRE__POOL_JOBS], &job->item);
        if (error < 0) {
            gyre__id_remove(&loop->jobs, job->id);
        }
    }
    if (error < 0) {
        free(job);
        return error;
    }
    set_foreground(loop, job, true);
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
    enum gyre__work_state state = gyre__pool_cancel(&loop->pools[GYRE__POOL_JOBS], &job->item);
    if (state == GYRE__WORK_QUEUED) {
        return 0;
    }
    return state == GYRE__WORK_STARTED ? -EBUSY : -ENOENT;
}

int gyre_job_set_background(gyre_loop *loop, uint64_t id, bool background) {
    struct job *job = gyre__id_find(&loop->jobs, id);
    if (!job) {
        return -ENOENT;
    }
    set_foreground(loop, job, !background);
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
