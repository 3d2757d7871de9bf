#include "loop/timer_short.h"

/* A wake-up costs microseconds, so a crowd that got one for each timer would keep a core busy.
 * After serving short timers, the loop may sleep this long for each that is pending. */
#define GATHER_PER_TIMER GYRE_US(1)
enum {
    MOST_TO_GATHER = 250
};

void gyre__short_add(struct gyre__short_timers *timers, struct gyre__wheel_entry *entry,
                     gyre_ns now) {
    if (!timers->has_wheel) {
        gyre__list_init(&timers->due);
        gyre__hierarchy_init(&timers->wheel, GYRE__SHORT_TICK, now);
        timers->has_wheel = true;
    } else if (!timers->in_use) {
        gyre__hierarchy_begin_at(&timers->wheel, now);
    }
    timers->in_use = true;
    timers->count++;
    gyre__hierarchy_add(&timers->wheel, entry);
}

struct gyre__wheel_entry *gyre__short_first_due(struct gyre__short_timers *timers, gyre_ns now,
                                                size_t *moves) {
    if (gyre__list_empty(&timers->due)) {
        struct gyre__wheel_entry *entry = gyre__hierarchy_take(&timers->wheel, now, moves);
        if (!entry) {
            gyre__hierarchy_prepare(&timers->wheel, moves);
            return NULL;
        }
        gyre__list_append(&timers->due, &entry->link);
        timers->last_served = now;
    }
    return gyre__entry_of(timers->due.next);
}

gyre_ns gyre__short_next(struct gyre__short_timers *timers, gyre_ns now, bool may_gather) {
    if (!gyre__list_empty(&timers->due)) {
        return now;
    }
    gyre_ns next = gyre__hierarchy_next_due(&timers->wheel);
    timers->in_use = timers->count > 0 || next != GYRE_NEVER;
    if (next <= now || !may_gather) {
        return next;
    }
    gyre_ns crowd = timers->count < MOST_TO_GATHER ? (gyre_ns)timers->count : MOST_TO_GATHER;
    return gyre__ns_max(next, timers->last_served + crowd * GATHER_PER_TIMER);
}

void gyre__short_visit(struct gyre__short_timers *timers, gyre__entry_visitor *visit,
                       void *context) {
    if (timers->in_use) {
        if (!gyre__list_empty(&timers->due)) {
            visit(context, gyre__entry_of(timers->due.next));
        }
        gyre__hierarchy_visit(&timers->wheel, visit, context);
    }
}

void gyre__short_clear(struct gyre__short_timers *timers) {
    if (timers->has_wheel) {
        gyre__list_clear(&timers->due);
        gyre__hierarchy_clear(&timers->wheel);
        timers->count = 0;
    }
}
