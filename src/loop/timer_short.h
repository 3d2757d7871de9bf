/* Timers with a short delay, in a loop whose tick the user did not choose. Rounding those up to a
 * millisecond would be a large error, so they have a wheel of their own, with a far finer tick. */
#ifndef GYRE_LOOP_TIMER_SHORT_H
#define GYRE_LOOP_TIMER_SHORT_H

#include "wheel/hierarchy.h"

/* A delay is short up to this, which takes in the periods of audio and video frames. */
#define GYRE__SHORT_DELAY GYRE_MS(50)
#define GYRE__SHORT_TICK GYRE_US(1)

/* A zeroed one is unused, and costs a turn a few comparisons. */
struct gyre__short_timers {
    bool in_use; /* it may have entries, or memory to give back */
    bool has_wheel;
    size_t count;
    gyre_ns last_served;   /* the time of the last turn that took one */
    struct gyre__link due; /* at most one entry, taken from the wheel to be looked at */
    struct gyre__hierarchy wheel;
};

/* Here and below, `now` is the turn's time. The entry's deadline is later. */
void gyre__short_add(struct gyre__short_timers *timers, struct gyre__wheel_entry *entry,
                     gyre_ns now);

static inline void gyre__short_remove(struct gyre__short_timers *timers,
                                      struct gyre__wheel_entry *entry) {
    gyre__hierarchy_remove(&timers->wheel, entry);
    timers->count--;
}

/* The rest but the last two are only for one that is in use. */

/* The first entry that is due, which stays until it is removed, or NULL. `moves` is as for
 * gyre__hierarchy_take. */
struct gyre__wheel_entry *gyre__short_first_due(struct gyre__short_timers *timers, gyre_ns now,
                                                size_t *moves);

/* After gyre__short_first_due has given NULL: `now`, or if the moves ran out, an earlier time up to
 * which nothing is due. */
static inline gyre_ns gyre__short_searched_until(const struct gyre__short_timers *timers,
                                                 gyre_ns now) {
    return gyre__ns_min(now, gyre__tick_time(timers->wheel.cursor + 1, timers->wheel.tick) - 1);
}

/* When there will next be work. With `may_gather`, a crowd is made to share wake-ups. */
gyre_ns gyre__short_next(struct gyre__short_timers *timers, gyre_ns now, bool may_gather);

void gyre__short_visit(struct gyre__short_timers *timers, gyre__entry_visitor *visit,
                       void *context);
void gyre__short_clear(struct gyre__short_timers *timers);

#endif
