/* The wall clock, and the timers that wait for it. They join the loop's others when they are due.
 */
#ifndef GYRE_LOOP_WALL_H
#define GYRE_LOOP_WALL_H

#include "loop/clock.h"
#include "wheel/calendar.h"

/* A zeroed one is unused, and costs a turn one comparison. */
struct gyre__wall {
    bool may_have_timers;
    bool has_calendar;
    bool awaits_second; /* a timer is due but for time(), which has yet to show the new second */
    gyre_ns next;       /* the wall time of the calendar's next work; 0 if it has to be asked */
    gyre_ns offset;     /* of the wall clock from the loop's, at the last look */
    gyre_ns stepped;    /* the loop's time when that was last seen to grow */
    struct gyre__calendar calendar;
};

/* `reached` is from gyre__loop_wall_reached, and the entry's deadline is later. */
void gyre__wall_add(gyre_loop *loop, struct gyre__wheel_entry *entry, gyre_ns reached);

void gyre__wall_remove(struct gyre__wall *wall, struct gyre__wheel_entry *entry);

/* Inside a turn. Moves up to `most` entries that are due to the end of `list`, in order, with
 * deadlines that are now on the loop's clock. */
void gyre__wall_collect(gyre_loop *loop, struct gyre__link *list, size_t most, size_t *moves);

/* The loop's time by which gyre__wall_collect has to be called. GYRE_NEVER if an alarm will see to
 * that. */
gyre_ns gyre__wall_next(const gyre_loop *loop);

void gyre__wall_visit(struct gyre__wall *wall, gyre__entry_visitor *visit, void *context);
void gyre__wall_clear(struct gyre__wall *wall);

#endif
