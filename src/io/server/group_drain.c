/* A group's drain, which has two steps.
 *
 * First the listeners of all the loops drain. Only then does any on_drained run, since it may close
 * what a connection on another loop still needs. Then the loops run on until all are idle at once,
 * and end together.
 *
 * A loop looks at itself after each turn. When it declares itself idle, it notes how many messages
 * it has ever been sent. A sender is busy until its message is counted, so if all the loops have
 * declared and no count has moved, no work is on its way between them either. */
#include "io/conn/driver/conns.h"
#include "io/server/group.h"

/* After the timeout a loop still serves the others while they reset their connections. This bounds
 * its wait for one that is stuck. */
#define LONGEST_OVERTIME GYRE_SEC(1)

static bool has_work(const gyre_loop *loop) {
    return gyre__conns_are_at_work(loop) || gyre__loop_has_posts_or_jobs(loop);
}

/* The loops of a group that was never started are run by hand, one after the other. */
static bool drains_alone(const struct gyre__group_member *member) {
    return !member->group->started;
}

/* ---- The listeners ---- */

static bool listeners_are_drained(const struct gyre__group_member *member) {
    return !gyre__listener_set_has(member->set, GYRE__LISTENERS_ACCEPTING) &&
           !gyre__listener_set_has(member->set, GYRE__LISTENERS_ENDING);
}

static bool listeners_have_reported(const struct gyre__group_member *member) {
    return listeners_are_drained(member) && !member->set->holds_reports &&
           !gyre__listener_set_has(member->set, GYRE__LISTENERS_UNREPORTED);
}

static void release_reports(gyre_loop *loop, struct gyre__message *message) {
    if (!gyre__loop_is_freeing(loop)) {
        struct gyre__group_member *member =
            GYRE__OWNER(message, struct gyre__group_member, drain.all_drained);
        gyre__listener_set_release_reports(member->set);
    }
}

/* The news goes by message, so that it comes after whatever the last on_close has posted. */
static void count_as_drained(struct gyre__group_member *member) {
    gyre_group *group = member->group;
    if (member->drain.is_counted) {
        return;
    }
    member->drain.is_counted = true;
    if (++group->drain.drained_loops < group->size) {
        return;
    }
    for (struct gyre__group_member *each = group->members; each < group->members + group->size;
         each++) {
        each->drain.all_drained.deliver = release_reports;
        gyre__loop_send(each->loop, &each->drain.all_drained);
    }
}

/* ---- Ending together ---- */

/* With the lock held. */
static bool all_are_idle(const gyre_group *group) {
    for (size_t i = 0; i < group->size; i++) {
        const struct gyre__group_member *member = &group->members[i];
        if (!member->has_ended && (!member->drain.is_idle ||
                                   member->drain.idle_at != gyre__loop_arrivals(member->loop))) {
            return false;
        }
    }
    return true;
}

static void declare(struct gyre__group_member *member, bool is_idle, size_t arrivals) {
    gyre_group *group = member->group;
    pthread_mutex_lock(&group->lock);
    member->drain.is_idle = is_idle;
    member->drain.idle_at = arrivals;
    if (!group->drain.is_over && all_are_idle(group)) {
        group->drain.is_over = true;
        for (size_t i = 0; i < group->size; i++) {
            gyre__loop_wake(group->members[i].loop);
        }
    }
    pthread_mutex_unlock(&group->lock);
}

/* A timer or another thread can bring new work at the last moment. That loop then goes on alone,
 * so nothing that was accepted is dropped. */
static bool may_end_in_time(struct gyre__group_member *member) {
    gyre_loop *loop = member->loop;
    size_t arrivals = gyre__loop_arrivals(loop);
    bool is_idle = listeners_have_reported(member) && !member->set->restart &&
                   !gyre__loop_has_messages(loop) && !gyre__handles_await_settling(loop) &&
                   !has_work(loop);
    if (is_idle != member->drain.is_idle || (is_idle && arrivals != member->drain.idle_at)) {
        declare(member, is_idle, arrivals);
    }
    return is_idle && (member->group->drain.is_over || drains_alone(member)) &&
           gyre__loop_refuse_posts_if_none(loop);
}

static bool may_end(struct gyre__group_member *member) {
    switch (member->drain.state) {
    case GYRE__DRAIN_IN_TIME:
        return may_end_in_time(member);
    case GYRE__DRAIN_OVERDUE:
        return listeners_have_reported(member);
    default:
        /* A connection that has moved to a loop which no longer runs will not leave. */
        return listeners_have_reported(member) || !gyre__handles_await_settling(member->loop);
    }
}

static void review(gyre_loop *loop, struct gyre__message *hook) {
    struct gyre__group_member *member = GYRE__OWNER(hook, struct gyre__group_member, drain.review);
    if (listeners_are_drained(member)) {
        count_as_drained(member);
    }
    if (may_end(member)) {
        gyre__loop_after_each_turn(loop, NULL);
        gyre_loop_stop(loop);
    }
}

void gyre__group_drain_leave(struct gyre__group_member *member) {
    count_as_drained(member);
    declare(member, true, 0);
}

/* ---- Beginning, and the timeout ---- */

static void time_ran_out(gyre_loop *loop, gyre_timer *timer) {
    struct gyre__group_member *member = timer->data;
    if (member->drain.state == GYRE__DRAIN_OVERDUE) {
        member->drain.state = GYRE__DRAIN_GIVEN_UP;
        gyre__listener_set_release_reports(member->set);
        return;
    }
    member->drain.state = GYRE__DRAIN_OVERDUE;
    if (has_work(loop)) {
        member->group->drain.timed_out = true;
    }
    gyre_timer_start(loop, timer, LONGEST_OVERTIME);
}

static void begin(gyre_loop *loop, struct gyre__message *message) {
    struct gyre__group_member *member =
        GYRE__OWNER(message, struct gyre__group_member, drain.order);
    if (gyre__loop_is_freeing(loop)) {
        return;
    }
    gyre__group_take_over_ended(member);

    /* Before the listeners' timers, so that it sees the connections which they reset. */
    gyre_ns timeout = member->group->drain.timeout;
    gyre__timer_init_internal(&member->drain.timer, time_ran_out, member);
    gyre_timer_set_background(loop, &member->drain.timer, true);
    gyre_timer_start(loop, &member->drain.timer, timeout);

    member->set->holds_reports = !drains_alone(member);
    gyre__listener_set_drain(member->set, timeout);
    member->drain.review.deliver = review;
    gyre__loop_after_each_turn(loop, &member->drain.review);
}

void gyre_group_drain(gyre_group *group, gyre_ns timeout) {
    group->enders++;
    if (gyre__group_end_hand_overs(group)) {
        group->drain.timeout = timeout;
        for (size_t i = 0; i < group->size; i++) {
            group->members[i].drain.order.deliver = begin;
            gyre__loop_send(group->members[i].loop, &group->members[i].drain.order);
        }
    }
    group->enders--;
}

bool gyre_group_timed_out(const gyre_group *group) {
    return group->drain.timed_out;
}
