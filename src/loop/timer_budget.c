#include "loop/timer_budget.h"
#include "base/ns.h"
#include "loop/clock.h"

enum {
    BATCH = 1024,
    /* For each timer that was started. */
    FOLLOW_UPS = 7,
    MOVES = 4,
    /* For each microsecond between two batches that are behind. */
    FIRINGS_PER_US = 1,
    MOVES_PER_US = 8,
};

static size_t lesser(size_t a, size_t b) {
    return a < b ? a : b;
}

/* Starts between runs count only when they recur, as from a loop that embeds this one. A program
 * that loads a million timers once has its turns stay short. */
static size_t take_started(struct gyre__timer_budget *budget) {
    size_t by_host = gyre__budget_begin(&budget->started[false], 0);
    size_t started =
        gyre__budget_begin(&budget->started[true], lesser(by_host, 2 * budget->host_started));
    budget->host_started = by_host > 0 ? by_host : budget->host_started;
    return lesser(started, SIZE_MAX / 16);
}

/* The shorter of the last two gaps, so that losing the processor once does not count. */
static size_t take_microseconds(struct gyre__timer_budget *budget,
                                const struct gyre__clock *clock) {
    gyre_ns gap = budget->is_behind ? gyre__clock_read(clock) - budget->ended : 0;
    gyre_ns lasting = gyre__ns_min(gyre__ns_min(gap, budget->last_gap), GYRE_SEC(1));
    budget->last_gap = gap;
    return (size_t)(lasting / GYRE_US(1));
}

void gyre__timer_budget_begin(struct gyre__timer_budget *budget, const struct gyre__clock *clock) {
    size_t started = take_started(budget);
    size_t microseconds = take_microseconds(budget, clock);
    budget->firings = BATCH + started + FIRINGS_PER_US * microseconds;
    budget->follow_ups = FOLLOW_UPS * started;
    budget->moves = BATCH + MOVES * started + MOVES_PER_US * microseconds;
    budget->short_moves = budget->moves;
}

void gyre__timer_budget_end(struct gyre__timer_budget *budget, const struct gyre__clock *clock,
                            size_t fired) {
    budget->is_behind = !clock->is_virtual && (fired >= budget->firings || budget->moves == 0 ||
                                               budget->short_moves == 0);
    if (budget->is_behind) {
        budget->ended = gyre__clock_read(clock);
    }
    /* What the callbacks started counts towards the next batch only if they added to the whole. */
    gyre__budget_forfeit(&budget->started[true], fired);
}
