#include "io/server/listener_set.h"
#include "base/ns.h"
#include "io/server/listener.h"

#include <errno.h>
#include <stdlib.h>

static struct gyre__listener_set *set_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, struct gyre__listener_set, handle);
}

static void discard(struct gyre__handle *handle) {
    struct gyre__listener_set *set = set_of(handle);
    for (size_t list = 0; list < GYRE__LISTENER_LISTS; list++) {
        gyre__list_clear(&set->lists[list]);
    }
    gyre__handle_remove(set->loop, handle);
    gyre__passed_cache_free(&set->passed);
    pthread_mutex_destroy(&set->lock);
    free(set);
}

static const struct gyre__handle_type set_type = {.discard = discard};

int gyre__listener_set_get(struct gyre__listener_set **out, gyre_loop *loop) {
    struct gyre__handle *attached = gyre__loop_attached(loop, GYRE__ATTACHED_LISTENERS);
    if (attached) {
        *out = set_of(attached);
        return 0;
    }
    struct gyre__listener_set *set = calloc(1, sizeof *set);
    int error = set ? gyre__handle_add(loop, &set->handle, &set_type, -1) : -ENOMEM;
    if (error != 0) {
        free(set);
        return error;
    }
    set->loop = loop;
    pthread_mutex_init(&set->lock, NULL);
    for (size_t list = 0; list < GYRE__LISTENER_LISTS; list++) {
        gyre__list_init(&set->lists[list]);
    }
    gyre__loop_attach(loop, GYRE__ATTACHED_LISTENERS, &set->handle);
    *out = set;
    return 0;
}

static void alert_restart(struct gyre__listener_set *set) {
    if (set->restart) {
        gyre__handle_unsettle(set->loop, set->restart);
    }
}

void gyre__listener_set_file(struct gyre__listener_set *set, struct gyre__link *link,
                             enum gyre__listener_list list) {
    pthread_mutex_lock(&set->lock);
    if (gyre__linked(link)) {
        gyre__unlink(link);
    }
    gyre__list_append(&set->lists[list], link);
    pthread_mutex_unlock(&set->lock);
    alert_restart(set);
}

void gyre__listener_set_remove(struct gyre__listener_set *set, struct gyre__link *link) {
    if (gyre__linked(link)) {
        pthread_mutex_lock(&set->lock);
        gyre__unlink(link);
        pthread_mutex_unlock(&set->lock);
    }
}

void gyre__listener_set_drain(struct gyre__listener_set *set, gyre_ns timeout) {
    set->is_draining = true;
    set->deadline = gyre__ns_after(gyre__loop_clock(set->loop), timeout);
    const struct gyre__link *ending = &set->lists[GYRE__LISTENERS_ENDING];
    for (struct gyre__link *link = ending->next; link != ending; link = link->next) {
        gyre_listener_drain(gyre__listener_in_set(link), timeout);
    }
    while (gyre__listener_set_has(set, GYRE__LISTENERS_ACCEPTING)) {
        struct gyre__link *first = set->lists[GYRE__LISTENERS_ACCEPTING].next;
        gyre_listener_drain(gyre__listener_in_set(first), timeout);
    }
    alert_restart(set);
}

void gyre__listener_set_abandon(struct gyre__listener_set *set) {
    pthread_mutex_lock(&set->lock);
    for (struct gyre__link *list = set->lists; list < set->lists + GYRE__LISTENER_LISTS; list++) {
        for (struct gyre__link *link = list->next; link != list; link = link->next) {
            gyre__listener_abandon(gyre__listener_in_set(link));
            gyre__members_drain_away(&gyre__listener_in_set(link)->members);
        }
    }
    pthread_mutex_unlock(&set->lock);
}

void gyre__listener_set_release_reports(struct gyre__listener_set *set) {
    set->holds_reports = false;
    const struct gyre__link *held = &set->lists[GYRE__LISTENERS_UNREPORTED];
    for (struct gyre__link *link = held->next; link != held; link = link->next) {
        gyre__handle_unsettle(set->loop, &gyre__listener_in_set(link)->handle);
    }
}
