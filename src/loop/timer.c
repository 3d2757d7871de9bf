#include "base/ns.h"
#include "loop/loop.h"

_Static_assert(sizeof(gyre_timer) <= 48, "the size of a timer is part of the ABI");

/* For one turn. */
enum {
    FIRE_BUDGET = 1024,
    MOVE_BUDGET = 1024,
};

/* A timer's `mode` is its period, or 0, below these marks. */
#define BACKGROUND (UINT64_C(1) << 63)
#define INTERNAL (UINT64_C(1) << 62)
#define PERIOD_BITS ((UINT64_C(1) << 61) - 1)

static gyre_ns period_of(const gyre_timer *timer) {
    uint64_t period = timer->mode & PERIOD_BITS;
    return period == PERIOD_BITS ? GYRE_NEVER : (gyre_ns)period;
}

static void set_period(gyre_timer *timer, gyre_ns period) {
    timer->mode = (timer->mode & ~PERIOD_BITS) | (uint64_t)gyre__ns_min(period, PERIOD_BITS);
}

static void count_in(struct gyre__timers *timers, const gyre_timer *timer) {
    gyre__count_up(&timers->pending, 1);
    timers->in_background += (timer->mode & BACKGROUND) != 0;
}

static void count_out(struct gyre__timers *timers, const gyre_timer *timer) {
    gyre__count_down(&timers->pending, 1);
    timers->in_background -= (timer->mode & BACKGROUND) != 0;
}

static gyre_timer *timer_of(struct gyre__link *link) {
    return GYRE__OWNER(link, gyre_timer, entry.link);
}

static bool is_pending(const gyre_timer *timer) {
    return gyre__linked(&timer->entry.link);
}

gyre_ns gyre__timers_this_tick(const gyre_loop *loop) {
    struct gyre__tick_length tick = loop->timers.wheel.tick;
    return gyre__tick_time(gyre__tick_at(loop->now, tick), tick);
}

gyre_ns gyre__timers_next_tick(const gyre_loop *loop) {
    return gyre__ns_after(gyre__timers_this_tick(loop), loop->options.tick);
}

/* The timer is about to go into a list. */
static void prepare_to_file(gyre_loop *loop, gyre_timer *timer, gyre_ns deadline) {
    if (is_pending(timer)) {
        gyre__unlink(&timer->entry.link);
    } else {
        count_in(&loop->timers, timer);
    }
    timer->entry.deadline = deadline;
    gyre__loop_nudge(loop);
}

static void file_in_wheel(gyre_loop *loop, gyre_timer *timer, gyre_ns deadline) {
    prepare_to_file(loop, timer, deadline);
    gyre__hierarchy_add(&loop->timers.wheel, &timer->entry);
}

static void file_as_overdue(gyre_loop *loop, gyre_timer *timer, gyre_ns deadline) {
    prepare_to_file(loop, timer, deadline);
    gyre__list_append(&loop->timers.overdue_next, &timer->entry.link);
    loop->timers.overdue_end = gyre__ns_max(loop->timers.overdue_end, deadline);
}

/* `now` is the latest that the caller knows of the time. */
static inline void schedule(gyre_loop *loop, gyre_timer *timer, gyre_ns deadline, gyre_ns now) {
    struct gyre__timers *timers = &loop->timers;
    if (deadline > now) {
        bool in_wheel = is_pending(timer) && timer->entry.deadline > timers->overdue_end;
        if (!in_wheel || !gyre__hierarchy_extend(&timers->wheel, &timer->entry, deadline)) {
            file_in_wheel(loop, timer, deadline);
        }
    } else if (timers->firing && loop->clock.is_virtual) {
        /* Or a timer that restarts itself would keep virtual time from ever moving. */
        file_in_wheel(loop, timer, gyre__timers_next_tick(loop));
    } else {
        /* Counts as due now, or timers restarted in the past would always overtake the wheel. */
        file_as_overdue(loop, timer, gyre__ns_max(deadline, loop->now));
        timers->started_overdue++;
    }
}

void gyre_timer_init(gyre_timer *timer, gyre_timer_fn *fn, void *data) {
    *timer = (gyre_timer){.data = data, .fn = fn};
}

void gyre__timer_init_internal(gyre_timer *timer, gyre_timer_fn *fn, void *data) {
    *timer = (gyre_timer){.data = data, .fn = fn, .mode = INTERNAL};
}

void gyre_timer_set_background(gyre_loop *loop, gyre_timer *timer, bool background) {
    bool counted = is_pending(timer);
    if (counted) {
        count_out(&loop->timers, timer);
    }
    timer->mode = background ? timer->mode | BACKGROUND : timer->mode & ~BACKGROUND;
    if (counted) {
        count_in(&loop->timers, timer);
    }
}

void gyre_timer_start(gyre_loop *loop, gyre_timer *timer, gyre_ns delay) {
    gyre_ns now = gyre__clock_read(&loop->clock);
    set_period(timer, 0);
    schedule(loop, timer, gyre__ns_after(now, delay), now);
}

void gyre_timer_start_at(gyre_loop *loop, gyre_timer *timer, gyre_ns deadline) {
    set_period(timer, 0);
    schedule(loop, timer, deadline, loop->now);
}

void gyre_timer_repeat(gyre_loop *loop, gyre_timer *timer, gyre_ns first, gyre_ns period) {
    gyre_timer_start(loop, timer, first);
    set_period(timer, period > 0 ? period : loop->options.tick);
}

void gyre_timer_stop(gyre_loop *loop, gyre_timer *timer) {
    if (is_pending(timer)) {
        gyre__unlink(&timer->entry.link);
        count_out(&loop->timers, timer);
    }
}

bool gyre_timer_pending(const gyre_timer *timer) {
    return is_pending(timer);
}

uint64_t gyre_timer_missed(const gyre_loop *loop) {
    return loop->timers.missed;
}

/* Files a repeating timer for its next period and returns how many it has missed. A period counts
 * as missed only once its own tick has come, since rounding is not lateness. */
static uint64_t repeat(gyre_loop *loop, gyre_timer *timer) {
    gyre_ns tick_start = gyre__timers_this_tick(loop);
    gyre_ns deadline = timer->entry.deadline;
    gyre_ns missed = 0;
    if (!loop->clock.is_virtual && tick_start > deadline) {
        missed = (tick_start - deadline) / period_of(timer);
    }
    deadline = gyre__ns_after(deadline + missed * period_of(timer), period_of(timer));
    if (deadline > tick_start) {
        file_in_wheel(loop, timer, deadline);
    } else {
        file_as_overdue(loop, timer, deadline);
    }
    return (uint64_t)missed;
}

/* Merges the wheel and the overdue list by deadline, so that neither can starve the other. */
static gyre_timer *take_due(gyre_loop *loop, size_t *moves) {
    struct gyre__timers *timers = &loop->timers;
    gyre_ns overdue_at = gyre__list_empty(&timers->overdue)
                             ? GYRE_NEVER
                             : timer_of(timers->overdue.next)->entry.deadline;
    struct gyre__wheel_entry *entry =
        gyre__hierarchy_take(&timers->wheel, gyre__ns_min(overdue_at, loop->now), moves);
    if (entry) {
        gyre__count_peak(&timers->worst_lateness, loop->now - entry->deadline);
        return timer_of(&entry->link);
    }
    if (*moves > 0 && overdue_at <= loop->now) {
        return timer_of(gyre__list_pop(&timers->overdue));
    }
    return NULL;
}

size_t gyre__timers_run(gyre_loop *loop) {
    struct gyre__timers *timers = &loop->timers;
    gyre__list_splice(&timers->overdue, &timers->overdue_next);
    size_t moves = MOVE_BUDGET;
    size_t count = 0;
    timers->firing = true;
    for (; count < FIRE_BUDGET; count++) {
        gyre_timer *timer = take_due(loop, &moves);
        if (!timer) {
            break;
        }
        count_out(timers, timer);
        gyre__count_up(&timers->fired, 1);
        timers->missed = period_of(timer) > 0 ? repeat(loop, timer) : 0;
        timer->fn(loop, timer);
    }
    timers->firing = false;
    timers->missed = 0;
    gyre__hierarchy_prepare(&timers->wheel, &moves);
    return count;
}

gyre_ns gyre__timers_next(gyre_loop *loop) {
    struct gyre__timers *timers = &loop->timers;
    if (!gyre__list_empty(&timers->overdue) || !gyre__list_empty(&timers->overdue_next)) {
        return loop->now;
    }
    return gyre__hierarchy_next(&timers->wheel);
}

void gyre__timers_init(gyre_loop *loop) {
    gyre__list_init(&loop->timers.overdue);
    gyre__list_init(&loop->timers.overdue_next);
    gyre__hierarchy_init(&loop->timers.wheel, loop->options.tick, loop->now);
}

void gyre__timers_clear(struct gyre__timers *timers) {
    gyre__list_splice(&timers->overdue, &timers->overdue_next);
    gyre__hierarchy_clear(&timers->wheel, &timers->overdue);
    while (gyre__list_pop(&timers->overdue)) {
        gyre__count_down(&timers->pending, 1);
    }
    timers->in_background = 0;
}
