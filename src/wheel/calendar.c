#include "wheel/calendar.h"

static gyre_ns cursor_time(const struct gyre__calendar *calendar) {
    return gyre__tick_time(calendar->wheel.cursor, calendar->wheel.tick);
}

static bool is_placing(const struct gyre__calendar *calendar) {
    return !gyre__slot_empty(&calendar->unplaced);
}

/* What is in the wheel came before what is still unplaced from an earlier step, and stays so. */
static void rewind_to(struct gyre__calendar *calendar, gyre_ns now) {
    struct gyre__slot evicted;
    gyre__slot_init(&evicted);
    calendar->unplaced_from = cursor_time(calendar);
    gyre__hierarchy_restart(&calendar->wheel, now, &evicted);
    gyre__slot_splice(&evicted, &calendar->unplaced);
    gyre__slot_splice(&calendar->unplaced, &evicted);
}

static void place_batch(struct gyre__calendar *calendar, size_t *moves) {
    struct gyre__wheel_entry *entry;
    for (; *moves > 0 && (entry = gyre__slot_pop(&calendar->unplaced)); --*moves) {
        gyre__hierarchy_add(&calendar->wheel, entry);
    }
}

void gyre__calendar_init(struct gyre__calendar *calendar, gyre_ns tick, gyre_ns now) {
    gyre__slot_init(&calendar->unplaced);
    gyre__hierarchy_init(&calendar->wheel, tick, now);
}

void gyre__calendar_add(struct gyre__calendar *calendar, struct gyre__wheel_entry *entry,
                        gyre_ns now) {
    struct gyre__tick_length tick = calendar->wheel.tick;
    gyre_ns due = gyre__tick_time(gyre__tick_of(entry->deadline, tick), tick);
    if (due < cursor_time(calendar)) {
        rewind_to(calendar, now);
    }
    if (is_placing(calendar) && due >= calendar->unplaced_from) {
        gyre__slot_append(&calendar->unplaced, entry); /* or it could overtake in its tick */
    } else {
        gyre__hierarchy_add(&calendar->wheel, entry);
    }
}

/* Flushes at once, since the hierarchy would not do so before a use of `unplaced`. */
void gyre__calendar_remove(struct gyre__calendar *calendar, struct gyre__wheel_entry *entry) {
    gyre__hierarchy_remove(&calendar->wheel, entry);
    gyre__removals_flush(&calendar->wheel.removals);
}

struct gyre__wheel_entry *gyre__calendar_take(struct gyre__calendar *calendar, gyre_ns now,
                                              size_t *moves) {
    struct gyre__hierarchy *wheel = &calendar->wheel;
    if (is_placing(calendar)) {
        struct gyre__wheel_entry *entry =
            gyre__hierarchy_take(wheel, gyre__ns_min(now, calendar->unplaced_from - 1), moves);
        if (entry) {
            return entry;
        }
        place_batch(calendar, moves);
        if (is_placing(calendar)) {
            return NULL;
        }
    }
    struct gyre__wheel_entry *entry = gyre__hierarchy_take(wheel, now, moves);
    if (!entry) {
        gyre__hierarchy_prepare(wheel, moves);
    }
    return entry;
}

gyre_ns gyre__calendar_next(struct gyre__calendar *calendar) {
    return is_placing(calendar) ? 0 : gyre__hierarchy_next(&calendar->wheel);
}

void gyre__calendar_visit(struct gyre__calendar *calendar, gyre__entry_visitor *visit,
                          void *context) {
    gyre__slot_visit(&calendar->unplaced, visit, context);
    gyre__hierarchy_visit(&calendar->wheel, visit, context);
}

void gyre__calendar_clear(struct gyre__calendar *calendar) {
    gyre__slot_clear(&calendar->unplaced);
    gyre__hierarchy_clear(&calendar->wheel);
}
