/* One named task. */
#ifndef GYRE_TASK_TASK_H
#define GYRE_TASK_TASK_H

#include "base/list.h"
#include "table/table.h"

#include <gyre/task.h>
#include <gyre/timer.h>

/* A task waits on a timer until it is due. If it cannot run then, it waits in a backlog. Both
 * timers here have the set for their data, and are in the background, as the set keeps the loop
 * alive. */
struct gyre__task {
    union {
        gyre_timer timer; /* if `has_timer` */
        struct {          /* if `in_backlog` */
            struct gyre__task *parent, *children[2];
            uint64_t arrival;
        } node;
    };
    gyre_ns deadline; /* of the next run; may be negative */
    gyre_task_fn *fn;
    void *data;
    gyre_release_fn *release; /* NULL once it has run or been passed on */
    uint64_t next_run;
    struct gyre__task *next_queued;
    struct gyre__table_entry entry;
    bool has_timer : 1;
    bool in_backlog : 1;
    bool repeats : 1;  /* a gyre__repetition follows the id */
    bool pending : 1;  /* in the table */
    bool last_run : 1; /* no longer pending, but its own callback may change that */
    bool background : 1;
    bool on_wall_clock : 1; /* `deadline` is a wall time */
    bool at_once : 1;       /* it had no delay, so its deadline must not be rounded up */
    bool backdated : 1;     /* its delay was negative */
    bool queued : 1;        /* this and the rest each keep it allocated */
    bool running : 1;
    bool handing_back : 1;
    bool being_shown : 1;
    char id[];
};

_Static_assert(offsetof(struct gyre__task, id) + 17 <= 136,
               "a task with a 16-byte id fits a 144-byte chunk of malloc");

/* What only a task with more than one run needs. */
struct gyre__repetition {
    gyre_ns nominal; /* the deadline without its jitter */
    gyre_ns period;  /* the wait after the next run */
    gyre_ns max_period;
    double jitter;
    double backoff;
    int32_t runs_left; /* or GYRE_TASK_FOREVER */

    /* For the wall clock, which may be wrong. */
    bool from_date; /* the deadline was worked out from the date, not chosen by the user */
    gyre_ns chosen; /* the last one that the user chose */
    gyre_ns chosen_at;
    gyre_timer watchdog; /* fires if the deadline has not come when it should have */
    struct gyre__task *task;
};

static inline size_t gyre__repetition_offset(size_t id_len) {
    size_t align = _Alignof(struct gyre__repetition);
    return (offsetof(struct gyre__task, id) + id_len + align) / align * align;
}

/* NULL for a task that was added for one run. */
static inline struct gyre__repetition *gyre__task_repetition(struct gyre__task *task) {
    size_t offset = gyre__repetition_offset(task->entry.key_len);
    return task->repeats ? (void *)((char *)task + offset) : NULL;
}

static inline struct gyre__task *gyre__task_of(struct gyre__table_entry *entry) {
    return entry ? GYRE__OWNER(entry, struct gyre__task, entry) : NULL;
}

#endif
