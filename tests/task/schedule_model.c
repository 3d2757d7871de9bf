/* Tasks against a model of what task.h promises, under steps of the wall clock, jitter, back-off,
 * pauses, and calls from another thread, also in the middle of a run. */
#include "support/suite.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define MINUTE GYRE_SEC(60)
#define WRONG_DATE (360 * MINUTE)
#define ROUNDING GYRE_MS(2)

enum {
    IDS = 40,
    STEPS = 6000,
};

static gyre_loop *loop;
static gyre_tasks *tasks;
static uint64_t seed;
static bool paused;
static gyre_ns disturbed; /* when the clock was last set or the set resumed */
static struct { size_t added, released, runs, skips, rewinds, retries, overruled, ordered; } counts;

static struct slot {
    char id[8];
    gyre_task_options options; /* with the period and the times that are left */
    gyre_ns nominal, deadline, chosen;
    gyre_ns last_run;
    uint64_t number;
    bool present, on_wall, from_date, may_rewind;
    bool held; /* it came due in a pause, and has not changed since */
} slots[IDS];

static bool one_in(uint64_t n) {
    return random_below(&seed, n) == 0;
}

static gyre_ns random_length(void) {
    return MINUTE + (gyre_ns)random_below(&seed, (uint64_t)((one_in(2) ? 20 : 300) * MINUTE));
}

static gyre_ns clock_of(const struct slot *slot) {
    return slot->on_wall ? gyre_loop_wall_time(loop) : gyre_loop_now(loop);
}

static gyre_ns lateness_of(const struct slot *slot) {
    return clock_of(slot) - slot->deadline;
}

/* Learns the deadline that jitter gave, and checks it against the nominal time. */
static void learn_deadline(struct slot *slot, gyre_ns wait) {
    gyre_task_options now;
    require_ok(gyre_task_get(&now, tasks, slot->id));
    require((now.wall_time > 0) == slot->on_wall);
    slot->deadline = slot->on_wall ? now.wall_time : gyre_loop_now(loop) + now.delay;
    require((double)llabs(slot->deadline - slot->nominal) <= slot->options.jitter * (double)wait);
    require(now.times == slot->options.times && now.next_run == slot->number);
    slot->held = slot->may_rewind = false;
}

/* ---- Changes ---- */

static gyre_task_fn run_task;

static void release(void *data) {
    free(data);
    counts.released++;
}

static void choose_time(struct slot *slot, bool on_wall, gyre_ns wait) {
    slot->on_wall = on_wall;
    slot->from_date = false;
    slot->nominal = slot->chosen = clock_of(slot) + wait;
}

static int try_put(struct slot *slot, gyre_task_options *options, bool replace) {
    options->fn = run_task;
    options->release = release;
    options->data = malloc(1);
    int error = (replace ? gyre_task_set : gyre_task_add)(tasks, slot->id, options);
    if (error < 0) {
        free(options->data);
    }
    counts.added += error == 0;
    return error;
}

static void put(struct slot *slot, bool replace) {
    static const double jitters[] = {0, 1e-6, 0.3, 1};
    bool on_wall = one_in(2);
    gyre_ns wait = random_length() * (on_wall && one_in(4) ? -1 : 1);
    gyre_task_options options = {
        .delay = on_wall ? 0 : wait,
        .period = random_length(),
        .jitter = jitters[random_below(&seed, on_wall ? 3 : 4)],
        .times = one_in(3) ? GYRE_TASK_FOREVER : 1 + (int32_t)random_below(&seed, 5),
        .wall_time = on_wall ? gyre_loop_wall_time(loop) + wait : 0,
        .backoff = one_in(4) ? 2 : 0,
    };
    options.max_period = options.backoff > 0 ? 3 * options.period : 0;
    int expected = slot->present && !replace ? -EEXIST : 0;
    require(try_put(slot, &options, replace) == expected);
    if (expected == 0) {
        slot->present = true;
        slot->options = options;
        slot->number = 1;
        choose_time(slot, on_wall, wait);
        learn_deadline(slot, options.delay);
    }
}

/* `revives` is for the callback of a last run. */
static void move(struct slot *slot, bool revives) {
    bool on_wall = slot->options.jitter < 1 && one_in(2);
    gyre_ns wait = random_length();
    int error = on_wall ? gyre_task_move_wall(tasks, slot->id, gyre_loop_wall_time(loop) + wait)
                        : gyre_task_move(tasks, slot->id, wait);
    slot->present |= revives;
    require(error == (slot->present ? 0 : -ENOENT));
    if (slot->present) {
        choose_time(slot, on_wall, wait);
        learn_deadline(slot, 0);
    }
}

static void *remove_task(void *argument) {
    struct slot *slot = argument;
    require(gyre_task_remove(tasks, slot->id) == (slot->present ? 0 : -ENOENT));
    slot->present = false;
    return NULL;
}

static void *set_task(void *slot) {
    put(slot, true);
    return NULL;
}

static void *change(void *slot) {
    uint64_t choice = random_below(&seed, 6);
    if (choice == 0) {
        remove_task(slot);
    } else if (choice == 1) {
        move(slot, false);
    } else {
        put(slot, choice == 2);
    }
    return NULL;
}

static void *toggle_pause(void *unused) {
    for (struct slot *slot = slots; paused && slot < slots + IDS; slot++) {
        slot->held &= slot->present && lateness_of(slot) > ROUNDING;
    }
    paused = !paused;
    (paused ? gyre_tasks_pause : gyre_tasks_resume)(tasks);
    disturbed = gyre_loop_now(loop);
    return unused;
}

static void on_any_thread(void *(*act)(void *), void *argument) {
    if (one_in(8)) {
        join_thread(start_thread(act, argument));
    } else {
        act(argument);
    }
}

static void step_clock(void) {
    gyre_ns step = random_length() * (one_in(4) ? 1000 : 1) * (one_in(2) ? 1 : -1);
    require_ok(gyre_loop_set_wall_time(loop, gyre_loop_wall_time(loop) + step));
    disturbed = gyre_loop_now(loop);
    for (struct slot *slot = slots; slot < slots + IDS; slot++) {
        slot->may_rewind |= slot->from_date && -lateness_of(slot) > WRONG_DATE;
        slot->held = false;
    }
}

/* ---- Runs ---- */

static void check_facts(struct slot *slot, const gyre_task_run *run) {
    gyre_ns period = slot->options.period;
    if (run->due != slot->deadline) {
        require(slot->may_rewind);
        slot->nominal -= (slot->nominal - run->due + period / 2) / period * period;
        slot->deadline = run->due;
        require((double)llabs(run->due - slot->nominal) <= slot->options.jitter * (double)period);
        counts.rewinds++;
    }
    gyre_ns lateness = lateness_of(slot);
    require(slot->present && !paused && lateness >= 0);
    require(run->number == slot->number++ && run->last == (slot->options.times == 1));
    if (slot->options.backoff > 0 || lateness < period) {
        require(run->missed == 0);
    } else if (!run->last) {
        require(run->missed >= (uint64_t)((lateness - ROUNDING) / period));
        require(run->missed <= (uint64_t)(lateness / period) + 1);
    }
    counts.skips += run->missed > 0;
    for (const struct slot *other = slots; other < slots + IDS; other++) {
        if (other->present && other->held && other != slot) {
            require(lateness_of(other) <= lateness);
            counts.ordered++;
        }
    }
}

static void expect_next_run(struct slot *slot, const gyre_task_run *run) {
    gyre_task_options *options = &slot->options;
    gyre_ns wait = options->period;
    options->times -= options->times != GYRE_TASK_FOREVER;
    if (options->backoff > 0) {
        slot->on_wall = false;
        slot->nominal = gyre_loop_now(loop) + wait;
        options->period = 2 * wait < options->max_period ? 2 * wait : options->max_period;
        counts.retries++;
    } else {
        slot->nominal += ((gyre_ns)run->missed + 1) * wait;
    }
    slot->from_date = slot->on_wall;
    slot->last_run = gyre_loop_now(loop);
    learn_deadline(slot, wait);
}

static void be_overruled(struct slot *slot) {
    join_thread(start_thread(one_in(2) ? remove_task : set_task, slot));
    gyre_task_options again = {.delay = MINUTE};
    require(gyre_task_move(tasks, slot->id, 0) == -ENOENT);
    require(gyre_task_move_wall(tasks, slot->id, 0) == -ENOENT);
    require(gyre_task_set_background(tasks, slot->id, true) == -ENOENT);
    require(gyre_task_remove(tasks, slot->id) == -ENOENT);
    require(try_put(slot, &again, false) == (slot->present ? -EEXIST : -ECANCELED));
    require(try_put(slot, &again, true) == -ECANCELED);
    counts.overruled++;
}

static void run_task(gyre_tasks *set, const char *id, void *data) {
    (void)data;
    struct slot *slot = &slots[strtoul(id, NULL, 10)];
    gyre_task_run run;
    require_ok(gyre_task_this_run(&run, set));
    check_facts(slot, &run);
    counts.runs++;
    slot->present = !run.last;
    if (!run.last) {
        expect_next_run(slot, &run);
    }
    struct slot *other = &slots[random_below(&seed, IDS)];
    if (one_in(50)) {
        be_overruled(slot);
    } else if (one_in(20)) {
        move(slot, run.last);
    } else if (one_in(20)) {
        put(slot, one_in(2));
    } else if (one_in(10) && other != slot) {
        on_any_thread(change, other);
    } else if (one_in(100)) {
        toggle_pause(NULL);
    }
}

static void check_that_nothing_is_left_waiting(void) {
    size_t present = 0;
    for (struct slot *slot = slots; slot < slots + IDS; slot++) {
        if (!slot->present) {
            continue;
        }
        present++;
        slot->held = lateness_of(slot) > ROUNDING;
        require(paused || !slot->held);
        slot->held &= !slot->may_rewind;
        if (!paused && slot->from_date && clock_of(slot) > slot->chosen) {
            gyre_ns since = slot->last_run > disturbed ? slot->last_run : disturbed;
            require(gyre_loop_now(loop) - since <= WRONG_DATE + 5 * slot->options.period);
        }
    }
    require(gyre_tasks_count(tasks) == present && counts.added - counts.released == present);
}

static void tasks_keep_their_promises_under_every_disturbance(void **state) {
    (void)state;
    seed = test_seed();
    loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(gyre_loop_set_wall_time(loop, GYRE_SEC(4000000000)));
    require_ok(gyre_tasks_new(&tasks, loop, &(gyre_tasks_options){.seed = seed}));
    for (unsigned i = 0; i < IDS; i++) {
        (void)snprintf(slots[i].id, sizeof slots[i].id, "%u", i);
    }
    for (int step = 0; step < STEPS; step++) {
        if (one_in(3)) {
            on_any_thread(change, &slots[random_below(&seed, IDS)]);
        }
        if (one_in(100)) {
            step_clock();
        }
        if (one_in(paused ? 10 : 100)) {
            on_any_thread(toggle_pause, NULL);
        }
        require_ok(gyre_loop_advance(loop, random_length() / 10));
        check_that_nothing_is_left_waiting();
    }
    gyre_loop_free(loop);
    assert_int_equal(counts.released, counts.added);
    assert_true(counts.runs > STEPS && counts.skips > 0 && counts.rewinds > 0);
    assert_true(counts.retries > 0 && counts.overruled > 0 && counts.ordered > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_keep_their_promises_under_every_disturbance),
    };
    return RUN_SUITE(tests);
}
