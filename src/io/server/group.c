/* The life of a group: its loops, their threads, and the ways in which they end. */
#include "io/server/group.h"
#include "base/invalid.h"
#include "io/server/listener.h"
#include "io/server/members.h"
#include "loop/thread.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_LOOPS = 1024
};

static struct gyre__group_member *member_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, struct gyre__group_member, handle);
}

/* ---- Ending ---- */

void gyre_group_stop(gyre_group *group) {
    group->enders++;
    for (size_t i = 0; i < group->size; i++) {
        gyre_loop_stop(group->members[i].loop);
    }
    group->enders--;
}

void gyre__group_take_over_ended(struct gyre__group_member *member) {
    gyre_group *group = member->group;
    pthread_mutex_lock(&group->lock);
    for (size_t i = 0; i < group->size; i++) {
        const struct gyre__group_member *ended = &group->members[i];
        if (!ended->has_ended) {
            continue;
        }
        for (size_t j = 0; j < group->listener_count && !member->has_ended; j++) {
            gyre__listener_take_over(member->listeners[j], ended->listeners[j]);
        }
        if (group->draining) {
            gyre__listener_set_abandon(ended->set);
        }
    }
    pthread_mutex_unlock(&group->lock);
}

static void hear_of_end(gyre_loop *loop, struct gyre__message *message) {
    gyre_group *group = GYRE__OWNER(message, struct gyre__group_member, end_notice)->group;
    for (size_t i = 0; i < group->size && !gyre__loop_is_freeing(loop); i++) {
        if (group->members[i].loop == loop) {
            gyre__group_take_over_ended(&group->members[i]);
        }
    }
}

static gyre_loop *next_running_loop(const struct gyre__group_member *member) {
    const gyre_group *group = member->group;
    for (size_t i = 1; i < group->size; i++) {
        const struct gyre__group_member *next =
            &group->members[((size_t)(member - group->members) + i) % group->size];
        if (!next->has_ended) {
            return next->loop;
        }
    }
    return NULL;
}

/* If the one who is told ends before it has heard, its own notice stands for both. */
static void announce_end(struct gyre__group_member *member) {
    pthread_mutex_lock(&member->group->lock);
    member->has_ended = true;
    gyre_loop *hearer = next_running_loop(member);
    if (hearer) {
        member->end_notice.deliver = hear_of_end;
        gyre__loop_send(hearer, &member->end_notice);
    }
    pthread_mutex_unlock(&member->group->lock);
    if (!hearer) {
        gyre__group_take_over_ended(member);
    }
}

bool gyre__group_end_hand_overs(gyre_group *group) {
    pthread_mutex_lock(&group->lock);
    bool is_first = !group->draining;
    group->draining = true;
    gyre__listen_sockets_truncate(&group->sockets, 0);
    pthread_mutex_unlock(&group->lock);
    return is_first;
}

/* ---- Running ---- */

static void *run_member(void *argument) {
    struct gyre__group_member *member = argument;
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
        announce_end(member);
        gyre__group_drain_leave(member);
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
        struct gyre__group_member *member = &group->members[group->threads];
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
};

static size_t usable_cpus(void) {
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : MAX_LOOPS;
}

static int add_member(gyre_group *group, const gyre_loop_options *options) {
    struct gyre__group_member *member = &group->members[group->size];
    int error = gyre_loop_new(&member->loop, options);
    if (error < 0) {
        return error;
    }
    member->group = group;
    group->size++;
    error = gyre__listener_set_get(&member->set, member->loop);
    if (error == 0) {
        member->set->group = group;
        error = gyre__handle_add(member->loop, &member->handle, &member_type, -1);
    }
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
    (void)gyre__group_end_hand_overs(group);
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
