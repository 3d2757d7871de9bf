/* What the rest of the loop needs to know about jobs. */
#ifndef GYRE_LOOP_JOB_H
#define GYRE_LOOP_JOB_H

#include <gyre/job.h>

struct gyre__job_summary {
    uint64_t id;
    gyre_job_work_fn *work;
    void *data;
};

/* Iterates over the jobs that keep the loop alive, from `*cursor`, which starts at 0. Jobs may come
 * and go in between. */
bool gyre__job_next(struct gyre__job_summary *out, const gyre_loop *loop, uint32_t *cursor);

#endif
