/* A group's listeners: one on each loop, among which the sockets are dealt out. */
#include "base/invalid.h"
#include "io/server/group.h"
#include "io/server/handover.h"
#include "io/server/listener.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static gyre_listener *new_listener(const gyre_group *group, size_t index) {
    return group->members[index].listeners[group->listener_count];
}

static int add_listener(struct gyre__group_member *member, const gyre_conn_options *conn,
                        const gyre_listen_options *options) {
    size_t index = member->group->listener_count;
    gyre_listener **listeners = realloc(member->listeners, (index + 1) * sizeof(gyre_listener *));
    if (!listeners) {
        return -ENOMEM;
    }
    member->listeners = listeners;
    return gyre__listener_new(&listeners[index], member->loop, conn, options);
}

/* How many of the first `count` sockets have the address of `sock`. */
static size_t count_twins(const struct gyre__listen_sockets *sockets, size_t count,
                          const struct gyre__listen_socket *sock) {
    const gyre_address *address = &sock->binding.address;
    size_t twins = 0;
    for (size_t i = 0; i < count; i++) {
        const gyre_address *other = &sockets->each[i]->binding.address;
        twins += other->length == address->length &&
                 memcmp(&other->storage, &address->storage, address->length) == 0;
    }
    return twins;
}

/* Every loop serves every address, and every socket is served. A predecessor may have had more
 * loops or fewer, so a loop can get several sockets of one address, or share one with others. */
static int deal(const gyre_group *group, const struct gyre__listen_sockets *sockets) {
    int error = group->size > 0 ? 0 : gyre__invalid("the group has no loops");
    for (size_t i = 0; i < sockets->count && error == 0; i++) {
        struct gyre__listen_socket *sock = sockets->each[i];
        size_t twins = count_twins(sockets, sockets->count, sock);
        size_t seat = count_twins(sockets, i, sock);
        do {
            error = gyre__listener_add_socket(new_listener(group, seat % group->size), sock);
            seat += twins;
        } while (seat < group->size && error == 0);
    }
    return error;
}

static int open_sockets(gyre_group *group, const char *address,
                        const gyre_listen_options *options) {
    struct gyre__listen_sockets sockets = {0};
    int error = gyre__listen_sockets_inherit_or_bind(&sockets, &group->members[0].set->passed,
                                                     group->size, address, options);
    if (error == 0) {
        error = deal(group, &sockets);
    }
    pthread_mutex_lock(&group->lock);
    if (error == 0 && !group->draining) {
        error = gyre__listen_sockets_append(&group->sockets, &sockets);
    }
    pthread_mutex_unlock(&group->lock);
    if (error == 0) {
        gyre__listen_sockets_take(&sockets);
    }
    gyre__listen_sockets_truncate(&sockets, 0);
    return error;
}

int gyre_group_listen(gyre_address *bound, gyre_group *group, const char *address,
                      const gyre_conn_options *conn, const gyre_listen_options *options) {
    gyre_listen_options chosen;
    int error = group->started ? -EBUSY : gyre__listen_options_read(&chosen, options);
    size_t made = 0;
    while (error == 0 && made < group->size) {
        error = add_listener(&group->members[made], conn, &chosen);
        made += error == 0;
    }
    if (error == 0) {
        error = open_sockets(group, address, &chosen);
    }
    for (size_t i = 0; i < made; i++) {
        if (error == 0) {
            gyre__listener_start(new_listener(group, i), true);
        } else {
            gyre__listener_free(new_listener(group, i));
        }
    }
    if (error == 0 && bound) {
        *bound = *gyre_listener_address(new_listener(group, 0));
    }
    group->listener_count += error == 0;
    return error;
}

int gyre_group_hand_over(gyre_handover **handover, gyre_group *group) {
    pthread_mutex_lock(&group->lock);
    int error = group->draining ? -EBADF : gyre__handover_add(handover, &group->sockets);
    pthread_mutex_unlock(&group->lock);
    return error;
}
