#include "base/ns.h"
#include "loop/loop.h"

#include <errno.h>

/* What a start replaces. */
#define SETTING (GYRE__TIMER_WALL | GYRE__TIMER_SHORT | GYRE__TIMER_PERIOD)

static gyre_ns period_of(const gyre_timer *timer) {
    uint64_t period = timer->mode & GYRE__TIMER_PERIOD;
    return period == GYRE__TIMER_PERIOD ? GYRE_NEVER : (gyre_ns)period;
}

static bool is_background(const gyre_timer *timer) {
    return (timer->mode & GYRE__TIMER_BACKGROUND) != 0;
}

static bool is_internal(const gyre_timer *timer) {
    return (timer->mode & GYRE__TIMER_INTERNAL) != 0;
}

static void count_in(struct gyre__timers *timers, const gyre_timer *timer) {
    gyre__count_up(&timers->pending, 1);
    if (is_background(timer)) {
        timers->in_background++;
    }
}

static void count_out(struct gyre__timers *timers, const gyre_timer *timer) {
    gyre__count_down(&timers->pending, 1);
    if (is_background(timer)) {
        timers->in_background--;
    }
}

static gyre_timer *timer_of(struct gyre__link *link) {
    return GYRE__OWNER(link, gyre_timer, entry.link);
}

static bool is_pending(const gyre_timer *timer) {
    return gyre__linked(&timer->entry.link);
}

static gyre_ns this_tick(const gyre_loop *loop) {
    struct gyre__tick_length tick = loop->timers.wheel.tick;
    return gyre__tick_time(gyre__tick_at(loop->now, tick), tick);
}

gyre_ns gyre__timers_next_tick(const gyre_loop *loop) {
    return gyre__ns_after(this_tick(loop), loop->options.tick);
}

gyre_ns gyre__timers_start_time(gyre_loop *loop, gyre_ns delay) {
    return delay > loop->timers.bounded_over ? gyre__loop_time_bound(loop) : gyre__loop_clock(loop);
}

gyre_ns gyre__timers_resolution(const gyre_loop *loop) {
    return loop->timers.short_up_to > 0 ? GYRE__SHORT_TICK : loop->options.tick;
}

gyre_ns gyre__timers_due_until(const gyre_loop *loop, gyre_ns period) {
    return period <= loop->timers.short_up_to ? loop->now - loop->now % GYRE__SHORT_TICK
                                              : this_tick(loop);
}

gyre_ns gyre__timers_time_left(const gyre_loop *loop, gyre_ns deadline, bool on_wall_clock) {
    if (deadline == GYRE_NEVER) {
        return GYRE_NEVER;
    }
    gyre_ns now = on_wall_clock ? gyre_loop_wall_time(loop) : gyre__loop_clock(loop);
    gyre_ns left = deadline > now ? deadline - now : 0;
    if (!on_wall_clock && left > loop->timers.bounded_over) {
        return gyre__ns_max(left - GYRE__BOUND_MARGIN, loop->timers.bounded_over);
    }
    return left;
}

static inline void unfile(struct gyre__timers *timers, gyre_timer *timer) {
    if ((timer->mode & (GYRE__TIMER_WALL | GYRE__TIMER_SHORT)) == 0) {
        gyre__hierarchy_remove(&timers->wheel, &timer->entry);
    } else if (gyre__timer_is_wall(timer)) {
        gyre__wall_remove(&timers->wall, &timer->entry);
    } else {
        gyre__short_remove(&timers->shorts, &timer->entry);
    }
}

/* Leaves the timer counted as pending, set to fire once, and ready to be filed. */
static inline void prepare_to_start(gyre_loop *loop, gyre_timer *timer, gyre_ns deadline) {
    if (is_pending(timer)) {
        unfile(&loop->timers, timer);
    } else {
        count_in(&loop->timers, timer);
    }
    timer->mode &= ~SETTING;
    timer->entry.deadline = deadline;
    gyre__timer_budget_note_start(&loop->timers.budget, loop->running);
}

static void file_as_overdue(struct gyre__timers *timers, gyre_timer *timer) {
    gyre__list_append(&timers->overdue_next, &timer->entry.link);
    gyre__hierarchy_pin_until(&timers->wheel, timer->entry.deadline);
}

static void file_as_short(gyre_loop *loop, gyre_timer *timer) {
    timer->mode |= GYRE__TIMER_SHORT;
    gyre__short_add(&loop->timers.shorts, &timer->entry, loop->now);
}

/* This and the next two are out of line so that the common cases have no registers to save. */
__attribute__((noinline)) static void start_in_wheel(gyre_loop *loop, gyre_timer *timer,
                                                     gyre_ns deadline) {
    prepare_to_start(loop, timer, deadline);
    gyre__hierarchy_add_quickly(&loop->timers.wheel, &timer->entry);
    gyre__loop_nudge(loop);
}

__attribute__((noinline)) static void start_as_short(gyre_loop *loop, gyre_timer *timer,
                                                     gyre_ns deadline) {
    prepare_to_start(loop, timer, deadline);
    file_as_short(loop, timer);
    gyre__loop_nudge(loop);
}

__attribute__((noinline)) static void start_as_due(gyre_loop *loop, gyre_timer *timer,
                                                   gyre_ns deadline) {
    if (loop->timers.firing && loop->clock.is_virtual) {
        /* Or a timer that restarts itself would keep virtual time from ever moving. */
        start_in_wheel(loop, timer, gyre__timers_next_tick(loop));
        return;
    }
    /* Counts as due now, or timers restarted in the past would always overtake the wheel. */
    prepare_to_start(loop, timer, gyre__ns_max(deadline, loop->now));
    file_as_overdue(&loop->timers, timer);
    loop->timers.started_overdue++;
    gyre__loop_nudge(loop);
}

static inline bool extend(gyre_loop *loop, gyre_timer *timer, gyre_ns deadline) {
    return is_pending(timer) && (timer->mode & SETTING) == 0 &&
           gyre__hierarchy_extend(&loop->timers.wheel, &timer->entry, deadline);
}

/* Left to itself, gcc would put a jump into the path of gyre_timer_start. */
__attribute__((always_inline)) static inline void start_as_long(gyre_loop *loop, gyre_timer *timer,
                                                                gyre_ns deadline) {
    if (!is_pending(timer) && !loop->host_waiting) {
        /* What start_in_wheel comes to, with nothing to unfile and nobody to wake. */
        prepare_to_start(loop, timer, deadline);
        gyre__hierarchy_add_quickly(&loop->timers.wheel, &timer->entry);
    } else if (!extend(loop, timer, deadline)) {
        start_in_wheel(loop, timer, deadline);
    }
}

/* `now` is the latest that the caller knows of the time. */
static inline void schedule(gyre_loop *loop, gyre_timer *timer, gyre_ns deadline, gyre_ns now) {
    if (deadline <= now) {
        start_as_due(loop, timer, deadline);
    } else if (deadline - now <= loop->timers.short_up_to) {
        start_as_short(loop, timer, deadline);
    } else {
        start_as_long(loop, timer, deadline);
    }
}

void gyre_timer_init(gyre_timer *timer, gyre_timer_fn *fn, void *data) {
    *timer = (gyre_timer){.data = data, .fn = fn};
}

void gyre__timer_init_internal(gyre_timer *timer, gyre_timer_fn *fn, void *data) {
    *timer = (gyre_timer){.data = data, .fn = fn, .mode = GYRE__TIMER_INTERNAL};
}

void gyre_timer_set_background(gyre_loop *loop, gyre_timer *timer, bool background) {
    bool counted = is_pending(timer);
    if (counted) {
        count_out(&loop->timers, timer);
    }
    timer->mode =
        background ? timer->mode | GYRE__TIMER_BACKGROUND : timer->mode & ~GYRE__TIMER_BACKGROUND;
    if (counted) {
        count_in(&loop->timers, timer);
    }
}

__attribute__((noinline)) static void start_by_clock(gyre_loop *loop, gyre_timer *timer,
                                                     gyre_ns delay) {
    gyre_ns now = delay > loop->timers.bounded_over ? gyre__clock_renew_bound(&loop->clock)
                                                    : gyre__clock_read(&loop->clock);
    schedule(loop, timer, gyre__ns_after(now, delay), now);
}

void gyre_timer_start(gyre_loop *loop, gyre_timer *timer, gyre_ns delay) {
    /* In a crowd the timer is a cache miss, which can pass while the counter is read. */
    __builtin_prefetch(&timer->entry, 1);
    __builtin_prefetch(&timer->mode, 1);
    if (delay > loop->timers.bounded_over &&
        gyre__clock_bound_holds(&loop->clock.bound, loop->now)) {
        start_as_long(loop, timer, gyre__ns_after(loop->clock.bound.time, delay));
    } else {
        start_by_clock(loop, timer, delay);
    }
}

void gyre_timer_start_at(gyre_loop *loop, gyre_timer *timer, gyre_ns deadline) {
    schedule(loop, timer, deadline, loop->now);
}

void gyre_timer_repeat(gyre_loop *loop, gyre_timer *timer, gyre_ns first, gyre_ns period) {
    gyre_timer_start(loop, timer, first);
    period = period > 0 ? period : loop->options.tick;
    timer->mode |= (uint64_t)gyre__ns_min(period, GYRE__TIMER_PERIOD);
}

void gyre_timer_start_wall(gyre_loop *loop, gyre_timer *timer, gyre_ns time) {
    gyre_ns reached = gyre__loop_wall_reached(loop);
    if (time <= reached) {
        gyre_timer_start(loop, timer, 0);
        return;
    }
    prepare_to_start(loop, timer, time);
    timer->mode |= GYRE__TIMER_WALL;
    gyre__wall_add(loop, &timer->entry, reached);
    loop->timers.started_overdue++;
}

void gyre_timer_stop(gyre_loop *loop, gyre_timer *timer) {
    if (is_pending(timer)) {
        count_out(&loop->timers, timer);
        unfile(&loop->timers, timer);
    }
}

bool gyre_timer_pending(const gyre_timer *timer) {
    return is_pending(timer);
}

int gyre_timer_remaining(gyre_ns *out, const gyre_loop *loop, const gyre_timer *timer) {
    if (!is_pending(timer)) {
        return -ENOENT;
    }
    *out = gyre__timers_time_left(loop, timer->entry.deadline, gyre__timer_is_wall(timer));
    return 0;
}

uint64_t gyre_timer_missed(const gyre_loop *loop) {
    return loop->timers.missed;
}

/* Files a repeating timer for its next period and returns how many it has missed. */
static uint64_t repeat(gyre_loop *loop, gyre_timer *timer) {
    gyre_ns period = period_of(timer);
    gyre_ns due_until = gyre__timers_due_until(loop, period);
    gyre_ns deadline = timer->entry.deadline;
    gyre_ns missed = 0;
    if (!loop->clock.is_virtual && due_until > deadline) {
        missed = (due_until - deadline) / period;
    }
    timer->entry.deadline = gyre__ns_after(deadline + missed * period, period);
    if (timer->entry.deadline <= due_until) {
        file_as_overdue(&loop->timers, timer);
    } else if (period <= loop->timers.short_up_to) {
        file_as_short(loop, timer);
    } else {
        gyre__hierarchy_add(&loop->timers.wheel, &timer->entry);
    }
    return (uint64_t)missed;
}

static void collect_wall_timers(gyre_loop *loop) {
    struct gyre__timers *timers = &loop->timers;
    struct gyre__link *before = timers->overdue.prev;
    size_t moves = timers->budget.moves; /* a budget of their own, or they could starve the wheel */
    gyre__wall_collect(loop, &timers->overdue, timers->budget.firings, &moves);
    for (struct gyre__link *link = before->next; link != &timers->overdue; link = link->next) {
        timer_of(link)->mode &= ~GYRE__TIMER_WALL;
    }
    gyre__hierarchy_pin_until(&timers->wheel, loop->now);
}

/* The first that is due of those outside the main wheel, or NULL. It stays where it is. Lowers
 * `*until` if the short timers ran out of moves before they got that far. */
static gyre_timer *first_beside_wheel(gyre_loop *loop, gyre_ns *until) {
    struct gyre__timers *timers = &loop->timers;
    gyre_timer *first = gyre__list_empty(&timers->overdue) ? NULL : timer_of(timers->overdue.next);
    if (timers->shorts.in_use) {
        struct gyre__wheel_entry *entry =
            gyre__short_first_due(&timers->shorts, loop->now, &timers->budget.short_moves);
        if (!entry) {
            *until = gyre__short_searched_until(&timers->shorts, *until);
        } else if (!first || entry->deadline <= first->entry.deadline) {
            first = timer_of(&entry->link);
        }
    }
    return first && first->entry.deadline <= *until ? first : NULL;
}

/* Merges the two wheels and the overdue list by deadline, so that none can starve another. */
static gyre_timer *take_due(gyre_loop *loop) {
    struct gyre__timers *timers = &loop->timers;
    size_t *moves = &timers->budget.moves;
    gyre_ns until = loop->now;
    gyre_timer *other = first_beside_wheel(loop, &until);
    struct gyre__wheel_entry *entry =
        gyre__hierarchy_take(&timers->wheel, other ? other->entry.deadline : until, moves);
    if (entry) {
        return timer_of(&entry->link);
    }
    if (!other || *moves == 0) {
        return NULL;
    }
    unfile(timers, other);
    other->mode &= ~GYRE__TIMER_SHORT;
    return other;
}

static void fire(gyre_loop *loop, gyre_timer *timer) {
    struct gyre__timers *timers = &loop->timers;
    gyre__count_peak(&timers->worst_lateness, loop->now - timer->entry.deadline);
    gyre__count_up(&timers->fired, 1);
    if (timer->mode & GYRE__TIMER_PERIOD) {
        timers->missed = repeat(loop, timer);
    } else {
        timers->missed = 0;
        count_out(timers, timer);
    }
    if (loop->slow.hook && !is_internal(timer)) {
        GYRE__TIMED(loop, "timer", timer->fn, timer->fn(loop, timer));
    } else {
        timer->fn(loop, timer);
    }
}

size_t gyre__timers_run(gyre_loop *loop) {
    struct gyre__timers *timers = &loop->timers;
    gyre__timer_budget_begin(&timers->budget, &loop->clock);
    if (timers->wall.may_have_timers) {
        collect_wall_timers(loop);
    }
    gyre__list_splice(&timers->overdue, &timers->overdue_next);
    size_t fired = 0;
    timers->firing = true;
    for (gyre_timer *timer;
         gyre__timer_budget_allows(&timers->budget, fired) && (timer = take_due(loop)); fired++) {
        fire(loop, timer);
    }
    timers->firing = false;
    timers->missed = 0;
    gyre__hierarchy_prepare(&timers->wheel, &timers->budget.moves);
    gyre__timer_budget_end(&timers->budget, &loop->clock, fired);
    return fired;
}

gyre_ns gyre__timers_next(gyre_loop *loop) {
    struct gyre__timers *timers = &loop->timers;
    if (!gyre__list_empty(&timers->overdue) || !gyre__list_empty(&timers->overdue_next)) {
        return loop->now;
    }
    gyre_ns next = gyre__ns_min(gyre__hierarchy_next(&timers->wheel), gyre__wall_next(loop));
    if (timers->shorts.in_use) {
        bool may_gather = !loop->clock.is_virtual;
        next = gyre__ns_min(next, gyre__short_next(&timers->shorts, loop->now, may_gather));
    }
    return next;
}

struct visit {
    gyre_loop *loop;
    gyre__timer_visitor *visitor;
    void *context;
};

static void visit_entry(void *context, const struct gyre__wheel_entry *entry) {
    const struct visit *visit = context;
    const gyre_timer *timer = (const void *)((const char *)entry - offsetof(gyre_timer, entry));
    struct gyre__timer_view view = {"timer", (gyre_any_fn *)timer->fn, timer->data,
                                    timer,   entry->deadline,          0};
    if (is_background(timer) || (is_internal(timer) && !gyre__call_describe(&view, timer))) {
        return;
    }
    if (gyre__timer_is_wall(timer) && view.deadline != GYRE_NEVER) {
        gyre_ns left = view.deadline - gyre_loop_wall_time(visit->loop);
        view.deadline = gyre__ns_after(gyre__loop_clock(visit->loop), left);
    }
    visit->visitor(visit->context, &view);
}

static void visit_list(struct gyre__link *list, struct visit *visit) {
    for (struct gyre__link *link = list->next; link != list; link = link->next) {
        visit_entry(visit, gyre__entry_of(link));
    }
}

void gyre__timers_visit(gyre_loop *loop, gyre__timer_visitor *visit, void *context) {
    struct visit each = {loop, visit, context};
    visit_list(&loop->timers.overdue, &each);
    visit_list(&loop->timers.overdue_next, &each);
    gyre__hierarchy_visit(&loop->timers.wheel, visit_entry, &each);
    gyre__short_visit(&loop->timers.shorts, visit_entry, &each);
    gyre__wall_visit(&loop->timers.wall, visit_entry, &each);
}

void gyre__timers_init(gyre_loop *loop, bool user_chose_tick) {
    loop->timers.short_up_to = user_chose_tick ? 0 : GYRE__SHORT_DELAY;
    /* The margin is lost in rounding to a millisecond, but would spoil a finer tick. */
    bool hides_margin = loop->clock.bound.window > 0 && loop->options.tick >= GYRE_MS(1);
    loop->timers.bounded_over = hides_margin ? GYRE__SHORT_DELAY : GYRE_NEVER;
    gyre__list_init(&loop->timers.overdue);
    gyre__list_init(&loop->timers.overdue_next);
    gyre__hierarchy_init(&loop->timers.wheel, loop->options.tick, loop->now);
}

void gyre__timers_clear(struct gyre__timers *timers) {
    gyre__list_clear(&timers->overdue);
    gyre__list_clear(&timers->overdue_next);
    gyre__hierarchy_clear(&timers->wheel);
    gyre__short_clear(&timers->shorts);
    gyre__wall_clear(&timers->wall);
    gyre__count_down(&timers->pending, gyre__count(&timers->pending));
    timers->in_background = 0;
}
