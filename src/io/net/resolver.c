#include "io/net/resolver.h"
#include "base/list.h"
#include "loop/loop.h"
#include "loop/thread.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

/* Freeing the loop waits until the youngest lookup is this old. One that is merely under way then
 * leaves nothing behind for a leak checker, and one that hangs is not waited for. */
#define PARTING_GRACE GYRE_MS(100)

/* It outlives its loop if a thread does. */
struct resolver {
    struct gyre__handle handle;
    gyre_loop *loop;
    struct gyre__link queue;  /* of queries that have no lookup yet */
    struct gyre__link wanted; /* of lookups that have queries */
    size_t wanted_count;
    size_t lookup_count; /* started and not yet delivered */
    struct timespec grace_end;

    pthread_mutex_t lock; /* for everything below */
    pthread_cond_t thread_left;
    size_t users;    /* the threads, and the loop */
    bool loop_ended; /* then a thread frees its own lookup */
};

struct gyre__lookup {
    struct resolver *resolver;
    struct gyre__link link; /* in `wanted`, for as long as there are `queries` */
    struct gyre__link queries;

    struct gyre__endpoint endpoint; /* the thread reads this, and writes the rest */
    struct addrinfo *found;
    int error;
    struct gyre__message finished;
};

static struct resolver *resolver_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, struct resolver, handle);
}

static struct gyre__query *query_of(struct gyre__link *link) {
    return GYRE__OWNER(link, struct gyre__query, link);
}

static struct gyre__lookup *lookup_of(struct gyre__link *link) {
    return GYRE__OWNER(link, struct gyre__lookup, link);
}

/* ---- Any thread ---- */

static void free_lookup(struct gyre__lookup *lookup) {
    if (lookup->error == 0) {
        freeaddrinfo(lookup->found);
    }
    free(lookup);
}

static void unlock_and_leave(struct resolver *resolver) {
    bool last = --resolver->users == 0;
    pthread_cond_signal(&resolver->thread_left);
    pthread_mutex_unlock(&resolver->lock);
    if (last) {
        pthread_cond_destroy(&resolver->thread_left);
        pthread_mutex_destroy(&resolver->lock);
        free(resolver);
    }
}

static void *run_lookup(void *argument) {
    struct gyre__lookup *lookup = argument;
    struct resolver *resolver = lookup->resolver;
    gyre__thread_set_name("gyre-lookup");
    lookup->error = gyre__endpoint_look_up(&lookup->found, &lookup->endpoint, SOCK_STREAM);
    pthread_mutex_lock(&resolver->lock);
    if (resolver->loop_ended) {
        free_lookup(lookup);
    } else {
        gyre__loop_send(resolver->loop, &lookup->finished);
    }
    unlock_and_leave(resolver);
    return NULL;
}

/* ---- Lookups ---- */

static void serve_queue_soon(struct resolver *resolver) {
    if (!gyre__list_empty(&resolver->queue)) {
        gyre__handle_unsettle(resolver->loop, &resolver->handle);
    }
}

static void deliver(gyre_loop *loop, struct gyre__message *message) {
    (void)loop;
    struct gyre__lookup *lookup = GYRE__OWNER(message, struct gyre__lookup, finished);
    while (!gyre__list_empty(&lookup->queries)) {
        struct gyre__query *query = query_of(lookup->queries.next);
        gyre__query_cancel(query);
        query->answer(query, lookup->found, lookup->error);
    }
    lookup->resolver->lookup_count--;
    serve_queue_soon(lookup->resolver);
    free_lookup(lookup);
}

static int start_thread(struct gyre__lookup *lookup) {
    struct resolver *resolver = lookup->resolver;
    pthread_t thread;
    pthread_mutex_lock(&resolver->lock);
    int error = gyre__thread_start(&thread, run_lookup, lookup);
    if (error == 0) {
        resolver->users++;
        pthread_detach(thread); /* under the lock, as glibc may crash if the thread is exiting */
    }
    pthread_mutex_unlock(&resolver->lock);
    return error;
}

static void renew_grace(struct resolver *resolver) {
    struct timespec *end = &resolver->grace_end;
    clock_gettime(CLOCK_MONOTONIC, end);
    gyre_ns nanoseconds = end->tv_nsec + PARTING_GRACE;
    end->tv_sec += (time_t)(nanoseconds / GYRE_SEC(1));
    end->tv_nsec = (long)(nanoseconds % GYRE_SEC(1));
}

static int start_lookup(struct gyre__lookup **out, struct resolver *resolver,
                        const struct gyre__endpoint *endpoint) {
    if (resolver->wanted_count == GYRE__MAX_WANTED_LOOKUPS ||
        resolver->lookup_count == GYRE__MAX_LOOKUP_THREADS) {
        return -EAGAIN;
    }
    struct gyre__lookup *lookup = malloc(sizeof *lookup);
    if (!lookup) {
        return -ENOMEM;
    }
    *lookup = (struct gyre__lookup){
        .resolver = resolver, .endpoint = *endpoint, .finished.deliver = deliver};
    gyre__list_init(&lookup->queries);
    int error = start_thread(lookup);
    if (error < 0) {
        free(lookup);
        return error;
    }
    gyre__list_append(&resolver->wanted, &lookup->link);
    resolver->wanted_count++;
    resolver->lookup_count++;
    gyre__loop_expect_message(resolver->loop);
    renew_grace(resolver);
    *out = lookup;
    return 0;
}

/* One that was given up is not shared: it may hang where a fresh one would not. */
static struct gyre__lookup *find_wanted(struct resolver *resolver,
                                        const struct gyre__endpoint *endpoint) {
    for (struct gyre__link *link = resolver->wanted.next; link != &resolver->wanted;
         link = link->next) {
        const struct gyre__endpoint *sought = &lookup_of(link)->endpoint;
        if (sought->port == endpoint->port && strcasecmp(sought->host, endpoint->host) == 0) {
            return lookup_of(link);
        }
    }
    return NULL;
}

/* ---- The resolver ---- */

static void serve_queue(struct gyre__handle *handle) {
    struct resolver *resolver = resolver_of(handle);
    while (!gyre__list_empty(&resolver->queue)) {
        struct gyre__query *query = query_of(resolver->queue.next);
        query->lookup = find_wanted(resolver, query->endpoint);
        int error = query->lookup ? 0 : start_lookup(&query->lookup, resolver, query->endpoint);
        if (error == -EAGAIN && resolver->lookup_count > 0) {
            return; /* until one of those ends or is given up */
        }
        gyre__unlink(&query->link);
        if (error == 0) {
            gyre__list_append(&query->lookup->queries, &query->link);
        } else {
            query->answer(query, NULL, error);
        }
    }
}

static void part_with_threads(struct gyre__handle *handle) {
    struct resolver *resolver = resolver_of(handle);
    gyre__list_clear(&resolver->queue);
    while (!gyre__list_empty(&resolver->wanted)) {
        gyre__query_cancel(query_of(lookup_of(resolver->wanted.next)->queries.next));
    }
    pthread_mutex_lock(&resolver->lock);
    int error = 0;
    while (resolver->users > 1 && error == 0) {
        error =
            pthread_cond_timedwait(&resolver->thread_left, &resolver->lock, &resolver->grace_end);
    }
    resolver->loop_ended = true;
    pthread_mutex_unlock(&resolver->lock);
}

static void discard(struct gyre__handle *handle) {
    struct resolver *resolver = resolver_of(handle);
    gyre__handle_remove(resolver->loop, handle);
    pthread_mutex_lock(&resolver->lock);
    unlock_and_leave(resolver);
}

static const struct gyre__handle_type resolver_type = {
    .settle = serve_queue,
    .teardown = part_with_threads,
    .discard = discard,
};

static int attach_resolver(gyre_loop *loop) {
    struct resolver *resolver = malloc(sizeof *resolver);
    if (!resolver) {
        return -ENOMEM;
    }
    *resolver = (struct resolver){.loop = loop, .users = 1};
    int error = gyre__handle_add(loop, &resolver->handle, &resolver_type, -1);
    if (error < 0) {
        free(resolver);
        return error;
    }
    gyre__list_init(&resolver->queue);
    gyre__list_init(&resolver->wanted);
    pthread_mutex_init(&resolver->lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&resolver->thread_left, &monotonic);
    pthread_condattr_destroy(&monotonic);
    gyre__loop_attach(loop, GYRE__ATTACHED_RESOLVER, &resolver->handle);
    return 0;
}

/* ---- Queries ---- */

int gyre__query_start(struct gyre__query *query, gyre_loop *loop,
                      const struct gyre__endpoint *endpoint, gyre__answer_fn *answer) {
    if (gyre__loop_is_freeing(loop)) {
        return -ECANCELED;
    }
    int error = gyre__loop_attached(loop, GYRE__ATTACHED_RESOLVER) ? 0 : attach_resolver(loop);
    if (error < 0) {
        return error;
    }
    struct resolver *resolver = resolver_of(gyre__loop_attached(loop, GYRE__ATTACHED_RESOLVER));
    struct gyre__lookup *shared = find_wanted(resolver, endpoint);
    *query = (struct gyre__query){.lookup = shared, .endpoint = endpoint, .answer = answer};
    gyre__list_append(shared ? &shared->queries : &resolver->queue, &query->link);
    serve_queue_soon(resolver);
    return 0;
}

bool gyre__query_pending(const struct gyre__query *query) {
    return gyre__linked(&query->link);
}

void gyre__query_cancel(struct gyre__query *query) {
    if (!gyre__query_pending(query)) {
        return;
    }
    gyre__unlink(&query->link);
    struct gyre__lookup *lookup = query->lookup;
    if (lookup && gyre__list_empty(&lookup->queries)) {
        gyre__unlink(&lookup->link);
        lookup->resolver->wanted_count--;
        serve_queue_soon(lookup->resolver);
    }
}
