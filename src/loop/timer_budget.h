/* How much one turn may do for the timers: a batch, credit for each timer that was started, and,
 * while work is left over, more for the time that the rest of the loop takes. */
#ifndef GYRE_LOOP_TIMER_BUDGET_H
#define GYRE_LOOP_TIMER_BUDGET_H

#include "base/budget.h"

#include <gyre/base.h>

/* A zeroed one is ready. */
struct gyre__timer_budget {
    struct gyre__budget started[2]; /* [true] while the loop ran, [false] between runs */
    size_t firings;                 /* in the batch under way; see gyre__timer_budget_allows */
    size_t follow_ups;
    size_t moves;
    size_t short_moves;  /* the same for the wheel of short timers, so that neither starves */
    size_t host_started; /* the last `started[false]` that was not 0 */
    bool is_behind;      /* the last batch used up its firings or its moves */
    gyre_ns ended;       /* when that was */
    gyre_ns last_gap;    /* between it and the batch before, if that was behind too */
};

static inline void gyre__timer_budget_note_start(struct gyre__timer_budget *budget,
                                                 bool loop_is_running) {
    gyre__budget_earn(&budget->started[loop_is_running], 1);
}

/* These go around a batch. */
struct gyre__clock;
void gyre__timer_budget_begin(struct gyre__timer_budget *budget, const struct gyre__clock *clock);
void gyre__timer_budget_end(struct gyre__timer_budget *budget, const struct gyre__clock *clock,
                            size_t fired);

/* Whether one more may fire. A timer whose callback starts a timer has retired nothing, so some of
 * those are not counted. */
static inline bool gyre__timer_budget_allows(const struct gyre__timer_budget *budget,
                                             size_t fired) {
    return fired < budget->firings || (fired - budget->firings < budget->started[true].credit &&
                                       fired - budget->firings < budget->follow_ups);
}

#endif
