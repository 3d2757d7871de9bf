/* The work that input creates. A backlog of it shows as lateness. */
#include "crowd/crowd.h"

enum {
    MOST_TIMERS = 1 << 15,
    MOST_POSTS = 1 << 13,
};

struct chore {
    gyre_timer timer;
    gyre_ns due;
    struct chore *next_spare;
};

static struct {
    gyre_loop *loop;
    struct chores_report report;
    struct chore timers[MOST_TIMERS];
    struct chore *spare;
    gyre_ns posted_at[MOST_POSTS]; /* a ring */
} chores;

static void fire(gyre_loop *loop, gyre_timer *timer) {
    struct chore *chore = timer->data;
    gyre_ns lateness = gyre_loop_now(loop) - chore->due;
    require(lateness >= 0);
    require_at_most(lateness / TURN, FEW_TURNS);
    if (lateness > chores.report.worst_lateness) {
        chores.report.worst_lateness = lateness;
    }
    chores.report.fired++;
    chore->next_spare = chores.spare;
    chores.spare = chore;
}

static void deliver(gyre_loop *loop, void *data) {
    const gyre_ns *posted_at = data;
    require(posted_at == &chores.posted_at[chores.report.delivered++ % MOST_POSTS]);
    require_at_most(gyre_loop_now(loop) - *posted_at, TURN);
}

void chores_begin(gyre_loop *loop) {
    chores.loop = loop;
    chores.report = (struct chores_report){0};
    chores.spare = NULL;
    for (size_t i = 0; i < MOST_TIMERS; i++) {
        gyre_timer_init(&chores.timers[i].timer, fire, &chores.timers[i]);
        chores.timers[i].next_spare = chores.spare;
        chores.spare = &chores.timers[i];
    }
}

void chores_start_timers(size_t count, gyre_ns delay) {
    for (; count > 0; count--) {
        struct chore *chore = chores.spare;
        require(chore && "timers pile up");
        chores.spare = chore->next_spare;
        chores.report.started++;
        chore->due = gyre_loop_now(chores.loop) + delay;
        gyre_timer_start(chores.loop, &chore->timer, delay);
    }
}

void chores_post(void) {
    require_at_most(chores.report.posted - chores.report.delivered, MOST_POSTS - 1);
    gyre_ns *posted_at = &chores.posted_at[chores.report.posted++ % MOST_POSTS];
    *posted_at = gyre_loop_now(chores.loop);
    require_ok(gyre_loop_post(chores.loop, deliver, posted_at));
}

struct chores_report chores_report(void) {
    return chores.report;
}
