/* Groups of loops, one on each thread. */
#include "base/ns.h"
#include "base/sized.h"
#include "io/net/address.h"
#include "io/net/socket.h"
#include "loop/loop.h"

#include <gyre/group.h>
#include <gyre/stats.h>

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define DRAIN_CHECK_INTERVAL GYRE_MS(10)

enum {
    MAX_LOOPS = 1024
};

struct member {
    gyre_group *group;
    gyre_loop *loop;
    gyre_listener **listeners; /* group->listener_count of them */
    pthread_t thread;
    int result;
    struct gyre__message drain_order;
    gyre_timer drain_check;
    gyre_ns drain_end;
};

struct gyre_group {
    pthread_mutex_t gate; /* holds the threads back until all of them exist */
    bool started;         /* what they find when it opens */
    size_t threads;       /* not yet joined */
    atomic_bool draining;
    gyre_ns drain_timeout;
    size_t listener_count;
    size_t size;
    struct member members[];
};

/* ---- Running ---- */

static void *run_member(void *argument) {
    struct member *member = argument;
    pthread_mutex_lock(&member->group->gate);
    bool started = member->group->started;
    pthread_mutex_unlock(&member->group->gate);
    if (!started) {
        return NULL;
    }
    member->result = gyre_loop_run(member->loop);
    if (member->result < 0) {
        gyre_group_stop(member->group);
    } else {
        gyre__loop_close_backend(member->loop);
    }
    return NULL;
}

int gyre_group_start(gyre_group *group) {
    if (group->started) {
        return -EBUSY;
    }
    int error = 0;
    pthread_mutex_lock(&group->gate);
    while (error == 0 && group->threads < group->size) {
        struct member *member = &group->members[group->threads];
        error = gyre__thread_start(&member->thread, run_member, member);
        group->threads += error == 0;
    }
    group->started = error == 0;
    pthread_mutex_unlock(&group->gate);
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

void gyre_group_stop(gyre_group *group) {
    /* Backwards, so that the stop which lets gyre_group_join get past the first thread is the last
     * thing to touch the group. */
    for (size_t i = group->size; i > 0; i--) {
        gyre_loop_stop(group->members[i - 1].loop);
    }
}

/* ---- Draining ---- */

static void check_drain(gyre_loop *loop, gyre_timer *timer) {
    const struct member *member = timer->data;
    gyre_stats stats;
    gyre_loop_stats(&stats, loop);
    /* Past the end, a further check leaves the listeners time to cut their connections off. */
    if (stats.connections == 0 || gyre_loop_now(loop) - DRAIN_CHECK_INTERVAL >= member->drain_end) {
        gyre_loop_stop(loop);
    }
}

static void begin_drain(gyre_loop *loop, struct gyre__message *message) {
    struct member *member = GYRE__OWNER(message, struct member, drain_order);
    gyre_ns timeout = member->group->drain_timeout;
    for (size_t i = 0; i < member->group->listener_count; i++) {
        gyre_listener_drain(member->listeners[i], timeout);
    }
    member->drain_end = gyre__ns_after(gyre__loop_clock(loop), timeout);
    gyre_timer_init(&member->drain_check, check_drain, member);
    gyre_timer_repeat(loop, &member->drain_check, DRAIN_CHECK_INTERVAL, DRAIN_CHECK_INTERVAL);
}

void gyre_group_drain(gyre_group *group, gyre_ns timeout) {
    if (atomic_exchange(&group->draining, true)) {
        return;
    }
    group->drain_timeout = timeout;
    for (size_t i = group->size; i > 0; i--) { /* backwards, as in gyre_group_stop */
        struct member *member = &group->members[i - 1];
        member->drain_order.deliver = begin_drain;
        gyre__loop_send(member->loop, &member->drain_order);
    }
}

/* ---- Listening ---- */

static int add_listener(struct member *member, const char *address, const gyre_conn_options *conn,
                        size_t conn_size, const gyre_listen_options *options) {
    size_t index = member->group->listener_count;
    gyre_listener **listeners = realloc(member->listeners, (index + 1) * sizeof(gyre_listener *));
    if (!listeners) {
        return -ENOMEM;
    }
    member->listeners = listeners;
    return gyre_listen_sized(&listeners[index], member->loop, address, conn, conn_size, options,
                             sizeof *options);
}

/* The first listener binds alone and offers to share only afterwards. With SO_REUSEPORT from the
 * start it would silently join any other server that had set it too. */
static int offer_to_share(const gyre_listener *first) {
    if (gyre_listener_port(first) == 0) {
        return -EINVAL;
    }
    return gyre__socket_set(gyre_listener_fd(first), SOL_SOCKET, SO_REUSEPORT, 1);
}

/* What the first listener bound, as text. Only `:port` stands for both IP versions at once. */
static const char *address_with_port(char text[GYRE_ADDRESS_TEXT_SIZE], const char *given,
                                     const gyre_listener *first) {
    struct gyre__endpoint endpoint;
    gyre_address_format(text, gyre_listener_address(first));
    bool everywhere = gyre__endpoint_parse(&endpoint, given) == 0 &&
                      endpoint.kind == GYRE__ENDPOINT_EVERY_INTERFACE;
    return everywhere ? strrchr(text, ':') : text;
}

int gyre_group_listen_sized(gyre_address *bound, gyre_group *group, const char *address,
                            const gyre_conn_options *conn, size_t conn_size,
                            const gyre_listen_options *options, size_t options_size) {
    gyre_listen_options shared;
    int error = group->started ? -EBUSY : GYRE__PADDED_OPTIONS(&shared, options, options_size);
    if (error == 0) {
        error = add_listener(&group->members[0], address, conn, conn_size, &shared);
    }
    if (error != 0) {
        return error;
    }
    const gyre_listener *first = group->members[0].listeners[group->listener_count];
    char same_port[GYRE_ADDRESS_TEXT_SIZE];
    const char *again = address_with_port(same_port, address, first);
    shared.reuse_port = true;
    error = group->size > 1 ? offer_to_share(first) : 0;
    size_t listening = 1;
    while (error == 0 && listening < group->size) {
        error = add_listener(&group->members[listening], again, conn, conn_size, &shared);
        listening += error == 0;
    }
    if (error < 0) {
        for (size_t i = 0; i < listening; i++) {
            gyre_listener_close(group->members[i].listeners[group->listener_count]);
        }
        return error;
    }
    group->listener_count++;
    if (bound) {
        *bound = *gyre_listener_address(first);
    }
    return 0;
}

/* ---- Making and freeing ---- */

static size_t usable_cpus(void) {
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : MAX_LOOPS;
}

int gyre_group_new_sized(gyre_group **out, size_t size, const gyre_loop_options *options,
                         size_t options_size) {
    if (!out || size > MAX_LOOPS) {
        return -EINVAL;
    }
    size = size > 0 ? size : usable_cpus();
    gyre_group *group = calloc(1, sizeof *group + size * sizeof *group->members);
    if (!group) {
        return -ENOMEM;
    }
    pthread_mutex_init(&group->gate, NULL);
    for (; group->size < size; group->size++) {
        struct member *member = &group->members[group->size];
        int error = gyre_loop_new_sized(&member->loop, options, options_size);
        if (error < 0) {
            gyre_group_free(group);
            return error;
        }
        member->group = group;
        gyre__loop_keep(member->loop);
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
    /* The callbacks of one loop may still stop, drain or post to the others, so every loop runs
     * its callbacks before any is freed. */
    group->draining = true;
    for (size_t i = 0; i < group->size; i++) {
        gyre__loop_end(group->members[i].loop);
    }
    for (size_t i = 0; i < group->size; i++) {
        gyre__loop_destroy(group->members[i].loop);
        free(group->members[i].listeners);
    }
    pthread_mutex_destroy(&group->gate);
    free(group);
}

size_t gyre_group_size(const gyre_group *group) {
    return group->size;
}

gyre_loop *gyre_group_loop(const gyre_group *group, size_t index) {
    return index < group->size ? group->members[index].loop : NULL;
}
