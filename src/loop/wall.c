#include "base/invalid.h"
#include "loop/loop.h"

#include <errno.h>

/* The offset also varies by the time between reading the two clocks. */
#define LEAST_STEP ((uint64_t)GYRE_MS(1))

/* How often to look at the clock while there is no descriptor for its alarm. */
#define POLL_INTERVAL GYRE_SEC(1)

/* And while time() lags. No alarm can be set on its clock. */
#define LAG_INTERVAL GYRE_US(500)

gyre_ns gyre_loop_wall_time(const gyre_loop *loop) {
    return gyre__clock_read_wall(&loop->clock);
}

static void ask_calendar_again(gyre_loop *loop) {
    loop->timers.wall.next = 0;
    gyre__loop_nudge(loop);
}

int gyre_loop_set_wall_time(gyre_loop *loop, gyre_ns time) {
    if (!loop->clock.is_virtual || time < 0 || time == GYRE_NEVER) {
        return gyre__invalid(
            loop->clock.is_virtual
                ? "time must not be negative or GYRE_NEVER"
                : "only a loop with GYRE_CLOCK_VIRTUAL can have its wall time set");
    }
    loop->clock.virtual_wall_offset = time - loop->now;
    ask_calendar_again(loop);
    return 0;
}

/* The wall clock is read first, so the offset errs on the side of no timer being early. */
static void note_offset(gyre_loop *loop) {
    struct gyre__wall *wall = &loop->timers.wall;
    gyre_ns wall_time = gyre_loop_wall_time(loop);
    gyre_ns offset = wall_time - gyre__clock_read(&loop->clock);
    if (offset > wall->offset && (uint64_t)offset - (uint64_t)wall->offset >= LEAST_STEP) {
        wall->stepped = loop->now;
    }
    wall->offset = offset;
}

void gyre__wall_add(gyre_loop *loop, struct gyre__wheel_entry *entry, gyre_ns reached) {
    struct gyre__wall *wall = &loop->timers.wall;
    note_offset(loop);
    if (!wall->has_calendar) {
        gyre__calendar_init(&wall->calendar, loop->options.tick, reached);
        wall->has_calendar = true;
    }
    gyre__calendar_add(&wall->calendar, entry, reached);
    wall->may_have_timers = true;
    ask_calendar_again(loop);
}

void gyre__wall_remove(struct gyre__wall *wall, struct gyre__wheel_entry *entry) {
    gyre__calendar_remove(&wall->calendar, entry);
    wall->next = 0; /* it may have memory to give back */
}

void gyre__wall_collect(gyre_loop *loop, struct gyre__link *list, size_t most, size_t *moves) {
    struct gyre__wall *wall = &loop->timers.wall;
    note_offset(loop);
    gyre_ns now = gyre__ns_max(loop->now + wall->offset, 0);
    gyre_ns reached = gyre__clock_wall_reached(&loop->clock, now);
    if (wall->next <= reached) {
        struct gyre__wheel_entry *entry;
        for (; most > 0 && (entry = gyre__calendar_take(&wall->calendar, reached, moves)); most--) {
            /* What a step passes over becomes due with the step: the loop was not late for it. */
            entry->deadline = gyre__ns_max(loop->now - (now - entry->deadline), wall->stepped);
            gyre__list_append(list, &entry->link);
        }
        wall->next = gyre__calendar_next(&wall->calendar);
        wall->may_have_timers = wall->next < GYRE_NEVER;
    }
    wall->awaits_second = reached < wall->next && wall->next <= now;
    if (wall->next > now) {
        gyre__clock_wake_by_wall(loop, wall->next);
    }
}

gyre_ns gyre__wall_next(const gyre_loop *loop) {
    const struct gyre__wall *wall = &loop->timers.wall;
    if (!wall->may_have_timers) {
        return GYRE_NEVER;
    }
    if (wall->next == 0) {
        return loop->now;
    }
    if (wall->awaits_second) {
        return loop->now + LAG_INTERVAL;
    }
    if (gyre__alarm_rings_by(&loop->clock.wall_alarm, wall->next)) {
        return GYRE_NEVER;
    }
    gyre_ns time;
    if (__builtin_sub_overflow(wall->next, wall->offset, &time)) {
        time = GYRE_NEVER;
    }
    return loop->clock.is_virtual ? time
                                  : gyre__ns_min(time, gyre__ns_after(loop->now, POLL_INTERVAL));
}

void gyre__wall_visit(struct gyre__wall *wall, gyre__entry_visitor *visit, void *context) {
    if (wall->has_calendar) {
        gyre__calendar_visit(&wall->calendar, visit, context);
    }
}

void gyre__wall_clear(struct gyre__wall *wall) {
    if (wall->has_calendar) {
        gyre__calendar_clear(&wall->calendar);
    }
}
