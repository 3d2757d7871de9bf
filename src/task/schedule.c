#include "task/schedule.h"
#include "base/invalid.h"
#include "base/ns.h"

/* A shorter step back adjusts the time, and repeating a run would be the greater harm. */
#define WRONG_DATE GYRE_SEC(6 * 3600)

/* No deadline is earlier, so that differences between them fit. */
#define LONG_AGO (-GYRE_NEVER / 4)

/* `time` plus a `change` of either sign, from LONG_AGO to GYRE_NEVER, which stays as it is. */
static gyre_ns shifted(gyre_ns time, gyre_ns change) {
    gyre_ns sum;
    if (time == GYRE_NEVER || change == GYRE_NEVER || __builtin_add_overflow(time, change, &sum)) {
        return time > 0 || change > 0 ? GYRE_NEVER : LONG_AGO;
    }
    return gyre__ns_max(sum, LONG_AGO);
}

static gyre_ns difference(gyre_ns a, gyre_ns b) {
    return shifted(a, -b);
}

static gyre_ns draw_offset(struct gyre__jitter *jitter, gyre_ns wait, double fraction) {
    return fraction > 0 ? gyre__jitter_apply(jitter, wait, fraction) - wait : 0;
}

int gyre__schedule_check(const gyre_task_options *options) {
    bool repeats = options->times != 0 && options->times != 1;
    bool has_period = options->period > 0 || options->delay > 0;
    bool backs_off = options->backoff != 0;
    return GYRE__CHECK(
        {options->fn != NULL, "fn must be set"},
        {options->times >= GYRE_TASK_FOREVER,
         "times must not be negative, unless it is GYRE_TASK_FOREVER"},
        {options->period >= 0, "period must not be negative"},
        {options->wall_time >= 0, "wall_time must not be negative"},
        {options->wall_time == 0 || options->delay == 0,
         "wall_time and delay must not both be set"},
        {options->wall_time == 0 || !repeats || has_period,
         "period must be set for a task that repeats from a wall_time"},
        {gyre__jitter_valid(options->jitter), "jitter must be from 0 to 1"},
        {!backs_off || options->backoff >= 1, "backoff must be 1 or more"},
        {!backs_off || options->times != 0, "times must be set for a task with backoff"},
        {!backs_off || has_period, "period must be set for a task with backoff and no delay"},
        {options->max_period >= 0, "max_period must not be negative"},
        {options->max_period == 0 || backs_off, "max_period needs backoff"});
}

static void set_deadline(struct gyre__task *task, gyre_ns deadline, bool on_wall_clock) {
    task->deadline = deadline;
    task->on_wall_clock = on_wall_clock;
    task->at_once = false;
    task->backdated = false;
}

void gyre__schedule_after(struct gyre__task *task, gyre_ns delay, gyre_ns now) {
    set_deadline(task, shifted(now, delay), false);
    task->at_once = delay <= 0;
    task->backdated = delay < 0;
    struct gyre__repetition *repetition = gyre__task_repetition(task);
    if (repetition) {
        repetition->nominal = task->deadline;
        repetition->from_date = false;
    }
}

void gyre__schedule_at_wall(struct gyre__task *task, gyre_ns time, gyre_ns now) {
    set_deadline(task, gyre__ns_max(time, 1), true); /* 0 would read as no wall_time */
    struct gyre__repetition *repetition = gyre__task_repetition(task);
    if (repetition) {
        repetition->nominal = repetition->chosen = task->deadline;
        repetition->chosen_at = now;
        repetition->from_date = false;
    }
}

/* The wait that the first run's jitter is a share of. Were it longer than the period, the runs that
 * follow would come in a burst, or after a gap, to get back to their nominal times. */
static gyre_ns first_wait(const struct gyre__task *task, const gyre_task_options *options) {
    bool has_periods = task->repeats && options->backoff == 0 && options->period > 0;
    return has_periods ? gyre__ns_min(options->delay, options->period) : options->delay;
}

void gyre__schedule_begin(struct gyre__task *task, const gyre_task_options *options,
                          struct gyre__jitter *jitter, gyre_ns now, gyre_ns tick,
                          gyre_ns resolution) {
    bool is_new = options->next_run == 0;
    task->next_run = is_new ? 1 : options->next_run;
    gyre_ns offset = is_new ? draw_offset(jitter, first_wait(task, options), options->jitter) : 0;
    if (options->wall_time > 0) {
        gyre__schedule_at_wall(task, options->wall_time, now);
    } else {
        gyre__schedule_after(task, shifted(options->delay, offset), now);
    }
    struct gyre__repetition *repetition = gyre__task_repetition(task);
    if (!repetition) {
        return;
    }
    gyre_ns period = options->period ? options->period : options->delay;
    repetition->max_period = options->max_period ? options->max_period : GYRE_NEVER;
    period = gyre__ns_min(period > 0 ? period : tick, repetition->max_period);
    repetition->period = gyre__ns_max(period, resolution);
    if (!is_new) { /* the user may have shortened the period since the offset was drawn */
        offset = gyre__ns_min(gyre__ns_max(options->jitter_offset, -repetition->period),
                              repetition->period);
    }
    repetition->nominal = repetition->chosen = difference(task->deadline, offset);
    repetition->jitter = options->jitter;
    repetition->backoff = options->backoff;
    repetition->runs_left = options->times;
}

/* Jitter is not lateness, so a run that is less than a period past its own deadline has missed
 * nothing. One that is later stands in for every period that may have come. */
uint64_t gyre__schedule_missed(struct gyre__task *task, gyre_ns due_until) {
    const struct gyre__repetition *repetition = gyre__task_repetition(task);
    if (difference(due_until, task->deadline) < repetition->period) {
        return 0;
    }
    gyre_ns since = gyre__ns_min(task->deadline, repetition->nominal);
    return (uint64_t)(difference(due_until, since) / repetition->period);
}

/* Puts the next run around its nominal time, but after `time`. */
static void place_after(struct gyre__task *task, struct gyre__jitter *jitter, gyre_ns time) {
    const struct gyre__repetition *repetition = gyre__task_repetition(task);
    gyre_ns offset = draw_offset(jitter, repetition->period, repetition->jitter);
    set_deadline(task, gyre__ns_max(shifted(repetition->nominal, offset), time + 1),
                 task->on_wall_clock);
}

void gyre__schedule_next_period(struct gyre__task *task, struct gyre__jitter *jitter,
                                gyre_ns due_until) {
    struct gyre__repetition *repetition = gyre__task_repetition(task);
    gyre_ns skipped = (gyre_ns)gyre__schedule_missed(task, due_until) * repetition->period;
    repetition->nominal = shifted(shifted(repetition->nominal, skipped), repetition->period);
    repetition->from_date = task->on_wall_clock;
    place_after(task, jitter, due_until);
}

void gyre__schedule_next_retry(struct gyre__task *task, struct gyre__jitter *jitter, gyre_ns now) {
    struct gyre__repetition *repetition = gyre__task_repetition(task);
    task->on_wall_clock = false;
    repetition->nominal = shifted(now, repetition->period);
    place_after(task, jitter, now);
    double longer = (double)repetition->period * repetition->backoff;
    repetition->period = gyre__ns_max(repetition->period, longer < (double)repetition->max_period
                                                              ? (gyre_ns)longer
                                                              : repetition->max_period);
}

void gyre__schedule_follow_date(struct gyre__task *task, struct gyre__jitter *jitter, gyre_ns now,
                                gyre_ns slack) {
    struct gyre__repetition *repetition = gyre__task_repetition(task);
    if (task->deadline - now <= WRONG_DATE) {
        return;
    }
    /* The run that was due just now is still wanted. */
    gyre_ns since = now - gyre__ns_min(2 * slack, repetition->period);
    gyre_ns periods = (difference(repetition->nominal, since) - 1) / repetition->period;
    gyre_ns nominal = repetition->nominal - periods * repetition->period;
    /* Not before the start that the user chose, unless that was chosen under the wrong date. */
    if (now >= repetition->chosen_at) {
        nominal = gyre__ns_max(nominal, repetition->chosen);
    }
    if (nominal < repetition->nominal) {
        repetition->nominal = nominal;
        place_after(task, jitter, gyre__ns_max(since, 0));
    }
}

gyre_task_options gyre__schedule_describe(struct gyre__task *task, gyre_ns now) {
    gyre_task_options options = {
        .fn = task->fn,
        .data = task->data,
        .release = task->release,
        .delay = task->on_wall_clock ? 0 : difference(task->deadline, now),
        .times = 1,
        .wall_time = task->on_wall_clock ? task->deadline : 0,
        .next_run = task->next_run,
    };
    const struct gyre__repetition *repetition = gyre__task_repetition(task);
    if (repetition && repetition->runs_left != 1) {
        options.period = repetition->period;
        options.jitter = repetition->jitter;
        options.times = repetition->runs_left;
        options.backoff = repetition->backoff;
        options.max_period = repetition->max_period < GYRE_NEVER ? repetition->max_period : 0;
        options.jitter_offset =
            task->deadline < GYRE_NEVER ? difference(task->deadline, repetition->nominal) : 0;
    }
    return options;
}
