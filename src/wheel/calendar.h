/* The hierarchy, for a clock that can be set back as well as forward.
 *
 * Entries are filed under that clock's own time, so a step forward moves none of them, and those
 * that it passes come out in order. After a step back the cursor is too far ahead. That does no
 * harm until an entry belongs behind it; then all are placed anew, a batch at a time. */
#ifndef GYRE_WHEEL_CALENDAR_H
#define GYRE_WHEEL_CALENDAR_H

#include "wheel/hierarchy.h"

struct gyre__calendar {
    struct gyre__slot unplaced;
    gyre_ns unplaced_from; /* none of them is due before */
    struct gyre__hierarchy wheel;
};

/* These are as the hierarchy's, except that `now` may be earlier than it was. */

void gyre__calendar_init(struct gyre__calendar *calendar, gyre_ns tick, gyre_ns now);

/* The entry's deadline is after `now`. */
void gyre__calendar_add(struct gyre__calendar *calendar, struct gyre__wheel_entry *entry,
                        gyre_ns now);

void gyre__calendar_remove(struct gyre__calendar *calendar, struct gyre__wheel_entry *entry);

/* When nothing is due, spends what is left of `*moves` on work ahead of its time. */
struct gyre__wheel_entry *gyre__calendar_take(struct gyre__calendar *calendar, gyre_ns now,
                                              size_t *moves);

gyre_ns gyre__calendar_next(struct gyre__calendar *calendar);
void gyre__calendar_visit(struct gyre__calendar *calendar, gyre__entry_visitor *visit,
                          void *context);
void gyre__calendar_clear(struct gyre__calendar *calendar);

#endif
