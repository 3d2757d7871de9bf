#include "io/conn/state/conns.h"
#include "io/conn/policy/buffer_limit.h"
#include "io/conn/state/stack.h"
#include "io/server/members.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SPARE_PIPE_LIFE GYRE_MS(100)

static struct gyre__conns *conns_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, struct gyre__conns, handle);
}

static void close_spare_pipe(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    gyre__block_pool_stop_keeping_pipe(timer->data);
}

void gyre__conns_keep_pipe(struct gyre__conns *conns) {
    conns->pool.keeps_pipe = true;
    gyre_timer_start_at(conns->loop, &conns->pipe_timer,
                        gyre_loop_now(conns->loop) + SPARE_PIPE_LIFE);
}

static void settle(struct gyre__handle *handle) {
    gyre__limit_settle(conns_of(handle));
    gyre__handshakes_serve_line(conns_of(handle));
}

static void discard(struct gyre__handle *handle) {
    if (conns_of(handle)->latest_profile) { /* a listener may be discarded later */
        conns_of(handle)->latest_profile->is_latest = false;
    }
    gyre__block_pool_destroy(&conns_of(handle)->pool);
    free(conns_of(handle));
}

static const struct gyre__handle_type conns_type = {.settle = settle, .discard = discard};

static int attach_conns(gyre_loop *loop) {
    struct gyre__conns *conns = malloc(sizeof *conns);
    if (!conns) {
        return -ENOMEM;
    }
    memset(conns, 0, offsetof(struct gyre__conns, scratch));
    if (gyre__handle_add(loop, &conns->handle, &conns_type, -1) < 0) {
        free(conns);
        return -ENOMEM;
    }
    size_t max_buffered = gyre__loop_options(loop)->max_buffered;
    conns->loop = loop;
    gyre__block_pool_init(&conns->pool, max_buffered);
    gyre__limit_init(&conns->room, max_buffered);
    gyre__list_init(&conns->handshakes.line);
    gyre__timer_init_internal(&conns->pipe_timer, close_spare_pipe, &conns->pool);
    gyre_timer_set_background(loop, &conns->pipe_timer, true);
    gyre__loop_attach(loop, GYRE__ATTACHED_CONNS, &conns->handle);
    return 0;
}

int gyre__conns_get(struct gyre__conns **out, gyre_loop *loop) {
    if (gyre__loop_is_freeing(loop)) {
        return -ECANCELED;
    }
    if (!gyre__loop_attached(loop, GYRE__ATTACHED_CONNS) && attach_conns(loop) < 0) {
        return -ENOMEM;
    }
    *out = conns_of(gyre__loop_attached(loop, GYRE__ATTACHED_CONNS));
    return 0;
}

void gyre__conns_count_departure(struct gyre__conns *conns) {
    gyre__count_down(&conns->connections, 1);
    if (conns->awaits_last && gyre__count(&conns->connections) == 0) {
        gyre__handle_unsettle(conns->loop, conns->awaits_last);
        conns->awaits_last = NULL;
    }
}

bool gyre__conns_await_last(gyre_loop *loop, struct gyre__handle *waiter) {
    struct gyre__handle *conns = gyre__loop_attached(loop, GYRE__ATTACHED_CONNS);
    if (!conns || gyre__count(&conns_of(conns)->connections) == 0) {
        return true;
    }
    conns_of(conns)->awaits_last = waiter;
    return false;
}

static void add_stats(gyre_stats *stats, const struct gyre__conns *conns) {
    const struct gyre__block_pool *pool = &conns->pool;
    stats->connections = gyre__count(&conns->connections);
    stats->bytes_received = gyre__count(&conns->bytes_received);
    stats->bytes_sent = gyre__count(&conns->bytes_sent);
    stats->bytes_buffered = gyre__count(&pool->held.bytes) + gyre__count(&pool->waiting.bytes);
    stats->buffer_memory = gyre__count(&pool->held.memory) + gyre__count(&pool->waiting.memory) +
                           gyre__count(&pool->spare_memory);
    stats->accept_errors = gyre__count(&conns->accept_errors);
    for (size_t reason = 0; reason < GYRE_STATS_CLOSE_REASONS; reason++) {
        stats->closes[reason] = gyre__count(&conns->closes[reason]);
    }
}

void gyre_loop_stats(gyre_stats *out, const gyre_loop *loop) {
    *out = (gyre_stats){0};
    gyre__loop_add_stats(out, loop);
    struct gyre__handle *conns = gyre__loop_attached(loop, GYRE__ATTACHED_CONNS);
    if (conns) {
        add_stats(out, conns_of(conns));
    }
}
