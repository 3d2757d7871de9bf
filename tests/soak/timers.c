/* A million timers, each restarted when it fires and sometimes before. Timers fire in tick order,
 * so one is known to be lost as soon as a later one has fired, however late the loop is running. */
#include "soak/soak.h"

#include <stdlib.h>

#define TICK GYRE_MS(1)
#define LONGEST_DELAY GYRE_SEC(60)
#define LONGEST_LAST_DELAY GYRE_SEC(1)

struct entry {
    gyre_timer timer;
    gyre_ns deadline; /* 0 after its last firing */
};

static struct {
    struct entry *entries;
    uint64_t random;
    uint64_t fired;
    gyre_ns latest_tick; /* in which one has fired */
    gyre_ns lateness;
    bool winding_down;
} timers;

static gyre_ns tick_of(const struct entry *entry) {
    return (entry->deadline + TICK - 1) / TICK;
}

static void check_not_passed_over(const struct entry *entry) {
    check(tick_of(entry) >= timers.latest_tick, "timer %td was passed over by one %lld ms later",
          entry - timers.entries, (long long)(timers.latest_tick - tick_of(entry)));
}

static void start(gyre_loop *loop, struct entry *entry, gyre_ns longest_delay) {
    gyre_ns delay = 1 + (gyre_ns)random_below(&timers.random, (uint64_t)longest_delay);
    entry->deadline = gyre_loop_now(loop) + delay;
    gyre_timer_start_at(loop, &entry->timer, entry->deadline);
}

static void move(gyre_loop *loop, struct entry *entry, gyre_ns longest_delay) {
    check(gyre_timer_pending(&entry->timer), "timer %td is lost", entry - timers.entries);
    check_not_passed_over(entry);
    if (random_below(&timers.random, 2) == 0) {
        gyre_timer_stop(loop, &entry->timer);
    }
    start(loop, entry, longest_delay);
}

/* A second firing for one start shows as an early one for the next. */
static void fire(gyre_loop *loop, gyre_timer *timer) {
    struct entry *entry = timer->data;
    gyre_ns early_by = entry->deadline - real_now();
    check(entry->deadline != 0, "timer %td fired twice", entry - timers.entries);
    check(early_by <= 0, "timer %td fired twice, or %lld ns early", entry - timers.entries,
          (long long)early_by);
    check_not_passed_over(entry);
    timers.latest_tick = tick_of(entry);
    timers.lateness = -early_by;
    timers.fired++;
    if (timers.winding_down) {
        entry->deadline = 0;
        return;
    }
    start(loop, entry, LONGEST_DELAY);
    if (timers.fired % 2 == 0) {
        move(loop, &timers.entries[random_below(&timers.random, TIMERS)], LONGEST_DELAY);
    }
}

void timers_begin(gyre_loop *loop, uint64_t seed) {
    timers.random = seed;
    timers.entries = calloc(TIMERS, sizeof *timers.entries);
    check(timers.entries, "no memory for the timers");
    for (struct entry *entry = timers.entries; entry < timers.entries + TIMERS; entry++) {
        gyre_timer_init(&entry->timer, fire, entry);
        start(loop, entry, LONGEST_DELAY);
    }
}

void timers_wind_down(gyre_loop *loop) {
    timers.winding_down = true;
    for (size_t i = 0; i < TIMERS; i++) {
        move(loop, &timers.entries[i], LONGEST_LAST_DELAY);
    }
}

void timers_end(void) {
    for (size_t i = 0; i < TIMERS; i++) {
        check(timers.entries[i].deadline == 0, "timer %zu is lost", i);
    }
    free(timers.entries);
}

gyre_ns timers_lateness(void) {
    return timers.lateness;
}

uint64_t timers_fired(void) {
    return timers.fired;
}
