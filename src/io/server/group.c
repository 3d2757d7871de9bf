/* The life of a group: its loops, their threads, and the ways in which they end. */
#include "io/server/group.h"
#include "base/invalid.h"
#include "io/conn/roster.h"
#include "io/server/listener.h"
#include "loop/thread.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_LOOPS = 1024
};

static struct gyre__member *member_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, struct gyre__member, handle);
}

/* ---- Ending ---- */

void gyre_group_stop(gyre_group *group) {
    group->enders++;
    for (size_t i = 0; i < group->size; i++) {
        gyre_loop_stop(group->members[i].loop);
    }
    group->enders--;
}

/* The kernel goes on sending clients to the sockets of a loop that has ended. `member` takes them
 * over, unless a drain has left nobody to do so. */
static void relieve_ended_members(struct gyre__member *member) {
    gyre_group *group = member->group;
    pthread_mutex_lock(&group->lock);
    for (size_t i = 0; i < group->size; i++) {
        for (size_t j = 0; j < group->listener_count && group->members[i].has_ended; j++) {
            gyre_listener *ended = group->members[i].listeners[j];
            if (!member->has_ended) {
                gyre__listener_relieve(member->listeners[j], ended);
            }
            if (group->draining) {
                gyre__listener_abandon(ended);
            }
        }
    }
    pthread_mutex_unlock(&group->lock);
}

static void hear_farewell(gyre_loop *loop, struct gyre__message *message) {
    gyre_group *group = GYRE__OWNER(message, struct gyre__member, farewell)->group;
    for (size_t i = 0; i < group->size && !gyre__loop_is_freeing(loop); i++) {
        if (group->members[i].loop == loop) {
            relieve_ended_members(&group->members[i]);
        }
    }
}

static gyre_loop *next_running_loop(const struct gyre__member *member) {
    const gyre_group *group = member->group;
    for (size_t i = 1; i < group->size; i++) {
        const struct gyre__member *next =
            &group->members[((size_t)(member - group->members) + i) % group->size];
        if (!next->has_ended) {
            return next->loop;
        }
    }
    return NULL;
}

/* If the one who is told ends before it has heard, its own farewell stands for both. */
static void say_farewell(struct gyre__member *member) {
    pthread_mutex_lock(&member->group->lock);
    member->has_ended = true;
    gyre_loop *hearer = next_running_loop(member);
    if (hearer) {
        member->farewell.deliver = hear_farewell;
        gyre__loop_send(hearer, &member->farewell);
    }
    pthread_mutex_unlock(&member->group->lock);
    if (!hearer) {
        relieve_ended_members(member);
    }
}

/* ---- Draining ---- */

static void end_roll_call(gyre_loop *loop, struct gyre__message *message) {
    struct gyre__member *member = GYRE__OWNER(message, struct gyre__member, roll_call_over);
    if (!gyre__loop_is_freeing(loop)) {
        gyre__handle_unsettle(loop, &member->handle);
    }
}

/* A drained loop waits for every other to answer: to begin its own drain, or to end. Otherwise one
 * that still serves as usual would find its siblings gone, and its posts to them refused. */
static void answer_roll_call(struct gyre__member *member) {
    gyre_group *group = member->group;
    if (member->has_answered) {
        return;
    }
    member->has_answered = true;
    if (++group->answers < group->size) {
        return;
    }
    for (size_t i = 0; i < group->size; i++) {
        group->members[i].roll_call_over.deliver = end_roll_call;
        gyre__loop_send(group->members[i].loop, &group->members[i].roll_call_over);
    }
}

static bool may_end_early(struct gyre__member *member) {
    const gyre_group *group = member->group;
    bool awaits_others = group->started && group->answers < group->size;
    return !awaits_others && gyre__conns_await_last(member->loop, &member->handle);
}

static void settle(struct gyre__handle *handle) {
    struct gyre__member *member = member_of(handle);
    if (member->state != GYRE__MEMBER_DRAINING && member->state != GYRE__MEMBER_OVERDUE) {
        return;
    }
    answer_roll_call(member); /* only now, after the on_draining calls that were ready to run */
    for (size_t i = 0; i < member->group->listener_count; i++) {
        if (!gyre__listener_is_drained(member->listeners[i])) {
            return;
        }
    }
    if (member->state == GYRE__MEMBER_OVERDUE || may_end_early(member)) {
        member->state = GYRE__MEMBER_FINISHED;
        gyre_loop_stop(member->loop);
    }
}

static void drain_ran_out(gyre_loop *loop, gyre_timer *timer) {
    struct gyre__member *member = timer->data;
    if (member->state == GYRE__MEMBER_DRAINING) {
        member->state = GYRE__MEMBER_OVERDUE;
        gyre__handle_unsettle(loop, &member->handle);
    }
}

static void begin_drain(gyre_loop *loop, struct gyre__message *message) {
    struct gyre__member *member = GYRE__OWNER(message, struct gyre__member, drain_order);
    if (gyre__loop_is_freeing(loop)) {
        return;
    }
    relieve_ended_members(member);
    gyre_ns timeout = member->group->drain_timeout;
    for (size_t i = 0; i < member->group->listener_count; i++) {
        gyre_listener_drain(member->listeners[i], timeout);
    }
    member->state = GYRE__MEMBER_DRAINING;
    gyre__timer_init_internal(&member->drain_timer, drain_ran_out, member);
    gyre_timer_set_background(loop, &member->drain_timer, true);
    gyre_timer_start(loop, &member->drain_timer, timeout);
    gyre__handle_unsettle(loop, &member->handle);
}

/* Returns whether this call has ended them. */
static bool end_hand_overs(gyre_group *group) {
    pthread_mutex_lock(&group->lock);
    bool is_first = !group->draining;
    group->draining = true;
    gyre__gates_truncate(&group->gates, 0);
    pthread_mutex_unlock(&group->lock);
    return is_first;
}

void gyre_group_drain(gyre_group *group, gyre_ns timeout) {
    group->enders++;
    if (end_hand_overs(group)) {
        group->drain_timeout = timeout;
        for (size_t i = 0; i < group->size; i++) {
            group->members[i].drain_order.deliver = begin_drain;
            gyre__loop_send(group->members[i].loop, &group->members[i].drain_order);
        }
    }
    group->enders--;
}

/* ---- Running ---- */

static void *run_member(void *argument) {
    struct gyre__member *member = argument;
    gyre_group *group = member->group;
    pthread_mutex_lock(&group->lock);
    bool started = group->started;
    pthread_mutex_unlock(&group->lock);
    if (!started) {
        return NULL;
    }
    char name[sizeof "gyre-loop-65535"];
    (void)snprintf(name, sizeof name, "gyre-loop-%u", (uint16_t)(member - group->members));
    gyre__thread_set_name(name);
    int error = gyre_loop_run(member->loop);
    int late_error = gyre__loop_finish_posts(member->loop);
    member->result = error < 0 ? error : late_error;
    gyre__broadcasts_leave(group->broadcasts, (size_t)(member - group->members));
    if (member->result < 0) {
        gyre_group_stop(group);
    } else {
        gyre__loop_close_backend(member->loop);
        answer_roll_call(member);
        say_farewell(member);
    }
    return NULL;
}

int gyre_group_start(gyre_group *group) {
    if (group->started) {
        return -EBUSY;
    }
    int error = 0;
    pthread_mutex_lock(&group->lock);
    while (error == 0 && group->threads < group->size) {
        struct gyre__member *member = &group->members[group->threads];
        error = gyre__thread_start(&member->thread, run_member, member);
        group->threads += error == 0;
    }
    group->started = error == 0;
    pthread_mutex_unlock(&group->lock);
    if (error < 0) {
        (void)gyre_group_join(group);
    }
    return error;
}

int gyre_group_join(gyre_group *group) {
    int error = 0;
    for (size_t i = 0; i < group->threads; i++) {
        pthread_join(group->members[i].thread, NULL);
        error = error < 0 ? error : group->members[i].result;
    }
    group->threads = 0;
    return error;
}

/* ---- Making and freeing ---- */

static void *group_of(struct gyre__handle *handle) {
    return member_of(handle)->group;
}

static const struct gyre__handle_type member_type = {
    .name = "group",
    .object = group_of,
    .settle = settle,
};

static size_t usable_cpus(void) {
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : MAX_LOOPS;
}

static int add_member(gyre_group *group, const gyre_loop_options *options) {
    struct gyre__member *member = &group->members[group->size];
    int error = gyre_loop_new(&member->loop, options);
    if (error < 0) {
        return error;
    }
    member->group = group;
    group->size++;
    error = gyre__handle_add(member->loop, &member->handle, &member_type, -1);
    if (error == 0) {
        gyre__handle_set_active(member->loop, &member->handle, true);
    }
    return error;
}

static gyre_loop *last_loop(const gyre_group *group) {
    return group->members[group->size - 1].loop;
}

/* Stops early at a loop that has fallen back to epoll. */
static int make_group(gyre_group **out, size_t size, const gyre_loop_options *options) {
    gyre_group *group = calloc(1, sizeof *group + size * sizeof *group->members);
    if (!group) {
        return -ENOMEM;
    }
    pthread_mutex_init(&group->lock, NULL);
    int error;
    do {
        error = add_member(group, options);
    } while (error == 0 && group->size < size && gyre_loop_fallback_error(last_loop(group)) == 0);
    if (error < 0) {
        gyre_group_free(group);
        return error;
    }
    *out = group;
    return 0;
}

/* Rings can run out half way, as where they count against RLIMIT_MEMLOCK. Then the whole group is
 * made again on epoll. */
int gyre_group_new(gyre_group **out, size_t size, const gyre_loop_options *options) {
    if (!out || size > MAX_LOOPS) {
        return gyre__invalid(out ? "a group's size must be at most 1024" : "out must not be NULL");
    }
    size = size > 0 ? size : usable_cpus();
    gyre_group *group;
    int error = make_group(&group, size, options);
    int fallback_error = error == 0 ? gyre_loop_fallback_error(last_loop(group)) : 0;
    if (fallback_error < 0) {
        gyre_loop_options on_epoll = options ? *options : (gyre_loop_options){0};
        on_epoll.backend = GYRE_BACKEND_EPOLL;
        gyre_group_free(group);
        error = make_group(&group, size, &on_epoll);
    }
    if (error < 0) {
        return error;
    }
    for (size_t i = 0; i < size; i++) {
        gyre__loop_set_fallback_error(group->members[i].loop, fallback_error);
    }
    *out = group;
    return 0;
}

void gyre_group_free(gyre_group *group) {
    if (!group) {
        return;
    }
    gyre_group_stop(group);
    (void)gyre_group_join(group);
    while (group->enders > 0) { /* the call that ended the loops may not have returned yet */
        sched_yield();
    }
    (void)end_hand_overs(group);
    /* The callbacks of one loop may still stop, drain or post to the others, so every loop runs
     * its callbacks before any is freed. */
    for (size_t i = 0; i < group->size; i++) {
        gyre__broadcasts_leave(group->broadcasts, i);
        gyre__loop_end(group->members[i].loop);
    }
    for (size_t i = 0; i < group->size; i++) {
        gyre__loop_destroy(group->members[i].loop);
        free(group->members[i].listeners);
    }
    gyre__broadcasts_free(group->broadcasts);
    pthread_mutex_destroy(&group->lock);
    free(group);
}

size_t gyre_group_size(const gyre_group *group) {
    return group->size;
}

gyre_loop *gyre_group_loop(const gyre_group *group, size_t index) {
    return index < group->size ? group->members[index].loop : NULL;
}
